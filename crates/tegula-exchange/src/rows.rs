//! Each tile's timed program, as bytes. `docs/exchange-formats.md` specifies them.
//!
//! An instruction spells out only what differs from a prediction: no wait, and the last length, source and
//! address stride. A strided copy of any length therefore takes two instructions and a count.

use crate::agenda::Agenda;
use crate::phase::{Phase, Transfer, WORD_BYTES, Width};
use crate::timing::{self, Time};

pub(crate) const VERSION: u32 = 1;

const WAIT: u8 = 1;
const LENGTH: u8 = 2;
const SOURCE: u8 = 4;
const STRIDE: u8 = 8;
const PASSES: u8 = 16;
/// Ends the sends, and starts the receives.
const RECEIVES: u8 = 0x40;
/// The low bits count predicted instructions, less one.
const RUN: u8 = 0x80;

/// One program for each tile. They are Tegula's own encoding, and do not load on any hardware.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rows {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Rows {
    /// The row of each tile in turn. An idle tile's is empty.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        (0..self.ends.len()).map(|tile| {
            let start = tile.checked_sub(1).map_or(0, |previous| self.ends[previous]);
            &self.bytes[start..self.ends[tile]]
        })
    }

    /// The size of all rows together.
    pub fn total_bytes(&self) -> usize {
        self.bytes.len()
    }

    /// The size of the largest row.
    pub fn largest_bytes(&self) -> usize {
        self.iter().map(<[u8]>::len).max().unwrap_or(0)
    }

    pub(crate) fn push(&mut self, row: &[u8]) {
        self.bytes.extend_from_slice(row);
        self.ends.push(self.bytes.len());
    }

    pub(crate) fn encode(phase: &Phase, widths: &[Width], agenda: &Agenda) -> Self {
        let transfer = |index: u32| phase.transfer(index as usize).with_width(widths[index as usize]);
        let mut rows = Self::default();
        // Gathering a port's steps before encoding them lets their cache misses overlap.
        let mut steps = Vec::new();
        for tile in agenda.sends.keys() {
            steps.extend(agenda.sends[tile].iter().map(|event| {
                let transfer = transfer(event.transfer);
                let (address, passes) = (transfer.source_addresses[0], &transfer.source_addresses[1..]);
                Step {
                    time: event.time,
                    words: transfer.words,
                    width: transfer.width,
                    source: 0,
                    address,
                    passes,
                }
            }));
            Encoder::encode(&mut rows.bytes, steps.drain(..));
            steps.extend(agenda.receives[tile].iter().map(|event| {
                let Transfer { source, destinations, words, width, .. } = transfer(event.transfer);
                let (_, address) = destinations[event.destination as usize];
                Step { time: event.time, words, width, source, address, passes: &[] }
            }));
            if !steps.is_empty() {
                rows.bytes.push(RECEIVES);
            }
            Encoder::encode(&mut rows.bytes, steps.drain(..));
            rows.ends.push(rows.bytes.len());
        }
        rows
    }
}

/// One send or receive.
struct Step<'a> {
    time: Time,
    words: u32,
    width: Width,
    /// 0 in a send.
    source: u32,
    address: u64,
    /// The addresses of a send after its first.
    passes: &'a [u64],
}

/// The state of one port's program. All but the first field are what a decoder remembers.
#[derive(Default)]
struct Encoder {
    is_in_run: bool,
    clock: Time,
    length: u64,
    source: u32,
    address: i64,
    stride: i64,
    /// From the first source address to each further one.
    passes: Vec<i64>,
}

impl Encoder {
    fn encode<'a>(bytes: &mut Vec<u8>, steps: impl Iterator<Item = Step<'a>>) {
        let mut encoder = Self::default();
        steps.for_each(|step| encoder.push(bytes, step));
    }

    fn push(&mut self, bytes: &mut Vec<u8>, step: Step<'_>) {
        let Step { time, words, width, source, .. } = step;
        let in_words = |address: u64| (address / WORD_BYTES) as i64;
        let address = in_words(step.address);
        let passes = step.passes.iter().map(|&later| in_words(later) - address);
        let length = u64::from(words) << 1 | u64::from(width == Width::Paired64);
        let (wait, stride) = (time - self.clock, address - self.address);
        let flag = |differs: bool, flag: u8| if differs { flag } else { 0 };
        let flags = flag(wait != 0, WAIT)
            | flag(length != self.length, LENGTH)
            | flag(source != self.source, SOURCE)
            | flag(stride != self.stride, STRIDE)
            | flag(!passes.clone().eq(self.passes.iter().copied()), PASSES);
        self.clock = time + Time::from(timing::cycles(words, width));
        (self.length, self.source, self.address, self.stride) = (length, source, address, stride);

        match (flags, bytes.last_mut()) {
            (0, Some(run)) if self.is_in_run && *run < u8::MAX => *run += 1,
            (0, _) => bytes.push(RUN),
            _ => bytes.push(flags),
        }
        self.is_in_run = flags == 0;
        let fields =
            [(WAIT, wait as u64), (LENGTH, length), (SOURCE, source.into()), (STRIDE, zigzag(stride))];
        for (field, value) in fields {
            if flags & field != 0 {
                push_number(bytes, value);
            }
        }
        if flags & PASSES != 0 {
            self.passes = passes.collect();
            push_number(bytes, self.passes.len() as u64);
            self.passes.iter().for_each(|&offset| push_number(bytes, zigzag(offset)));
        }
    }
}

fn zigzag(value: i64) -> u64 {
    (value << 1 ^ value >> 63) as u64
}

/// LEB128.
fn push_number(bytes: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
}
