//! Reads rows as `docs/exchange-formats.md` specifies them.

use super::timeline::Timeline;
use super::{Instruction, Program, broken, cycles};
use crate::error::{Result, Rule};
use crate::rows::Rows;

/// Decodes every row, and demands that it says what the starts say.
pub(super) fn decode_as(rows: &Rows, timeline: &Timeline<'_>) -> Result<Vec<Program>> {
    let (count, tiles) = (rows.iter().len(), timeline.tile_count());
    if count != tiles as usize {
        return broken(Rule::Rows, format_args!("there are {count} rows for {tiles} tiles"));
    }
    let programs = (0..).zip(rows.iter()).map(|(tile, row)| {
        let wanted = timeline.program(tile);
        let mut bytes = row.iter();
        let sends = decode_port(&mut bytes, &wanted.sends, "send");
        let program = sends.and_then(|sends| {
            Ok(Program { sends, receives: decode_port(&mut bytes, &wanted.receives, "receive")? })
        });
        match program {
            Ok(program) if bytes.len() == 0 => Ok(program),
            Ok(_) => broken(Rule::Rows, format_args!("the row of tile {tile} goes on after its receives")),
            Err(problem) => broken(Rule::Rows, format_args!("the row of tile {tile} {problem}")),
        }
    });
    programs.collect()
}

type Bytes<'a> = std::slice::Iter<'a, u8>;

/// Stops at the first instruction that is not the one wanted, so a short row cannot unfold into a huge one.
fn decode_port(
    bytes: &mut Bytes<'_>,
    wanted: &[Instruction],
    kind: &str,
) -> Result<Vec<Instruction>, String> {
    let mut port = Port::default();
    let mut decoded = Vec::with_capacity(wanted.len());
    while let Some(&opcode) = bytes.next() {
        let (flags, count) = match opcode {
            0x01..=0x1f => (opcode, 1),
            0x40 if kind == "send" => break,
            0x80.. => (0, opcode - 0x7f),
            _ => return Err(format!("has the unknown opcode {opcode:#04x}")),
        };
        for _ in 0..count {
            let place = decoded.len();
            let found = port.step(flags, bytes).ok_or_else(|| format!("is malformed in {kind} {place}"))?;
            match wanted.get(place) {
                None => return Err(format!("has more than its {place} {kind}s")),
                Some(wanted) if *wanted == found => decoded.push(found),
                Some(wanted) => {
                    return Err(format!("differs in {kind} {place}: {}", difference(&found, wanted)));
                }
            }
        }
    }
    if decoded.len() < wanted.len() {
        return Err(format!("has {} of its {} {kind}s", decoded.len(), wanted.len()));
    }
    Ok(decoded)
}

fn difference(found: &Instruction, wanted: &Instruction) -> String {
    if found.time != wanted.time {
        format!("it is at cycle {}, and the starts give {}", found.time, wanted.time)
    } else if found.addresses != wanted.addresses {
        format!("its addresses are {:?}, and the capture has {:?}", found.addresses, wanted.addresses)
    } else {
        "it has another length, width or source".to_owned()
    }
}

/// The registers of one port. Addresses are in words.
#[derive(Default)]
struct Port {
    clock: i64,
    length: u64,
    source: u64,
    address: i64,
    stride: i64,
    passes: Vec<i64>,
}

impl Port {
    fn step(&mut self, flags: u8, bytes: &mut Bytes<'_>) -> Option<Instruction> {
        if flags & 0x01 != 0 {
            self.clock = self.clock.checked_add_unsigned(unsigned(bytes)?)?;
        }
        if flags & 0x02 != 0 {
            self.length = unsigned(bytes)?;
        }
        if flags & 0x04 != 0 {
            self.source = unsigned(bytes)?;
        }
        if flags & 0x08 != 0 {
            self.stride = signed(bytes)?;
        }
        if flags & 0x10 != 0 {
            self.passes = (0..unsigned(bytes)?).map(|_| signed(bytes)).collect::<Option<_>>()?;
        }
        self.address = self.address.checked_add(self.stride)?;
        let in_bytes = |&offset: &i64| u64::try_from(self.address.checked_add(offset)?.checked_mul(4)?).ok();
        let instruction = Instruction {
            time: self.clock,
            words: (self.length / 2).try_into().ok()?,
            is_paired: self.length % 2 == 1,
            source: self.source.try_into().ok()?,
            addresses: [0].iter().chain(&self.passes).map(in_bytes).collect::<Option<_>>()?,
        };
        self.clock = self.clock.checked_add(cycles(instruction.words, instruction.is_paired))?;
        Some(instruction)
    }
}

fn unsigned(bytes: &mut Bytes<'_>) -> Option<u64> {
    let mut value = 0;
    for place in 0..9 {
        let byte = bytes.next()?;
        value += u64::from(byte % 128) << (7 * place);
        if *byte < 128 {
            return Some(value);
        }
    }
    None
}

fn signed(bytes: &mut Bytes<'_>) -> Option<i64> {
    let folded = unsigned(bytes)? as i64;
    Some(if folded % 2 == 0 { folded / 2 } else { -(folded / 2) - 1 })
}
