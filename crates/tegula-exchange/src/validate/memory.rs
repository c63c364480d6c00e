//! Runs the tiles' programs on real bytes, and compares the result with copying the transfers one by one.
//!
//! Only the words that the phase touches exist, packed together. Each starts with a value of its own.

use std::ops::Range;

use super::{Program, broken, delay};
use crate::error::{Result, Rule};
use crate::fabric::Fabric;
use crate::phase::Phase;

/// A phase that touches more words than this, or writes more in a pass, is not run.
const MAX_WORDS_HELD: u64 = 1 << 27;
const MAX_WORDS_WRITTEN: u64 = 1 << 30;
/// Later passes of a loop are not run.
const MAX_PASSES: usize = 8;

/// Where the touched words of each tile lie in one array.
struct Packing {
    /// For each tile, its stretches of touched bytes in order, and where each starts in the array.
    tiles: Vec<Vec<(Range<u64>, u64)>>,
    words: u64,
}

/// A receive, joined to the send that it listens to.
struct Landing<'a> {
    time: i64,
    source: u32,
    source_addresses: &'a [u64],
    tile: u32,
    address: u64,
    words: u32,
}

/// Gives the bytes that the programs wrote, or `None` if the phase is too large to run.
pub(super) fn run(fabric: &Fabric, phase: &Phase, programs: &[Program]) -> Result<Option<u64>> {
    let landings = landings(fabric, programs)?;
    let packing = Packing::new(phase, programs.len());
    let written: u64 = landings.iter().map(|landing| u64::from(landing.words)).sum();
    if packing.words > MAX_WORDS_HELD || written > MAX_WORDS_WRITTEN {
        return Ok(None);
    }
    let passes = phase.transfers().map(|transfer| transfer.source_addresses.len()).max().unwrap_or(0);
    let passes = passes.min(MAX_PASSES);
    let (mut expected, mut actual) = (Vec::new(), Vec::new());
    for pass in 0..passes {
        // A transfer with fewer addresses than the loop has passes keeps its last.
        let in_pass = |addresses: &[u64]| addresses[pass.min(addresses.len() - 1)];
        expected.clear();
        expected.extend((0..packing.words as u32).map(|place| place.wrapping_mul(0x9e37_79b1)));
        actual.clone_from(&expected);
        for transfer in phase.transfers() {
            let from = (transfer.source, in_pass(transfer.source_addresses));
            transfer
                .destinations
                .iter()
                .try_for_each(|&to| packing.copy(&mut expected, from, to, transfer.words))?;
        }
        for landing in &landings {
            let from = (landing.source, in_pass(landing.source_addresses));
            packing.copy(&mut actual, from, (landing.tile, landing.address), landing.words)?;
        }
        if actual != expected {
            return broken(
                Rule::Bytes,
                format_args!("pass {pass} leaves other bytes than copying in order does"),
            );
        }
    }
    Ok(Some(4 * written * passes as u64))
}

/// In order of time.
fn landings<'a>(fabric: &Fabric, programs: &'a [Program]) -> Result<Vec<Landing<'a>>> {
    let mut landings = Vec::new();
    for (tile, program) in (0..).zip(programs) {
        for receive in &program.receives {
            let sent = receive.time - 1 - delay(fabric, receive.source, tile, receive.is_paired);
            let sends = &programs[receive.source as usize].sends;
            let send = sends.binary_search_by_key(&sent, |send| send.time).ok().map(|place| &sends[place]);
            let Some(send) =
                send.filter(|send| (send.words, send.is_paired) == (receive.words, receive.is_paired))
            else {
                let (source, time) = (receive.source, receive.time);
                return broken(
                    Rule::Bytes,
                    format_args!("tile {tile} hears nothing from {source} at cycle {time}"),
                );
            };
            landings.push(Landing {
                // Delays may be negative, but nothing lands before it is sent.
                time: sent.max(receive.time + i64::from(fabric.landings[tile as usize])),
                source: receive.source,
                source_addresses: &send.addresses,
                tile,
                address: receive.addresses[0],
                words: receive.words,
            });
        }
    }
    landings.sort_unstable_by_key(|landing| landing.time);
    Ok(landings)
}

impl Packing {
    fn new(phase: &Phase, tile_count: usize) -> Self {
        let mut touched = vec![Vec::new(); tile_count];
        for transfer in phase.transfers() {
            let reads = transfer.source_addresses.iter().map(|&address| (transfer.source, address));
            for (tile, address) in reads.chain(transfer.destinations.iter().copied()) {
                touched[tile as usize].push(address..address + 4 * u64::from(transfer.words));
            }
        }
        let mut words = 0;
        let tiles = touched.into_iter().map(|mut ranges: Vec<Range<u64>>| {
            ranges.sort_unstable_by_key(|range| range.start);
            ranges.dedup_by(|next, stretch| {
                let adjoins = next.start <= stretch.end;
                if adjoins {
                    stretch.end = stretch.end.max(next.end);
                }
                adjoins
            });
            let placed = ranges.into_iter().map(|stretch| {
                let first = words;
                words += (stretch.end - stretch.start) / 4;
                (stretch, first)
            });
            placed.collect()
        });
        Self { tiles: tiles.collect(), words }
    }

    fn copy(&self, memory: &mut [u32], from: (u32, u64), to: (u32, u64), words: u32) -> Result<()> {
        memory.copy_within(self.find(from, words)?, self.find(to, words)?.start);
        Ok(())
    }

    fn find(&self, (tile, address): (u32, u64), words: u32) -> Result<Range<usize>> {
        let stretches = &self.tiles[tile as usize];
        match stretches.get(stretches.partition_point(|(stretch, _)| stretch.end <= address)) {
            Some((stretch, first))
                if stretch.start <= address && address + 4 * u64::from(words) <= stretch.end =>
            {
                let start = (first + (address - stretch.start) / 4) as usize;
                Ok(start..start + words as usize)
            }
            _ => {
                broken(Rule::Bytes, format_args!("no transfer touches the words at {address} of tile {tile}"))
            }
        }
    }
}

/// The other checks leave no schedule that only this one rejects, so it is tested on its own.
#[cfg(test)]
mod tests {
    use super::super::Instruction;
    use super::*;
    use crate::error::ErrorKind;
    use crate::phase::Transfer;

    /// Tile 0 sends two words to tile 1 at cycle 10, and tile 1 forwards them to tile 2.
    fn forward(sent_at: i64, heard_at: i64) -> Result<Option<u64>, ErrorKind> {
        let mut phase = Phase::new(0);
        phase.push(Transfer::new(0, &[0], &[(1, 0)], 2));
        phase.push(Transfer::new(1, &[0], &[(2, 0)], 2));
        let at = |time, source| {
            vec![Instruction { time, words: 2, is_paired: false, source, addresses: [0].into() }]
        };
        let programs = [
            Program { sends: at(10, 0), receives: vec![] },
            Program { sends: at(sent_at, 0), receives: at(11, 0) },
            Program { sends: vec![], receives: at(heard_at, 1) },
        ];
        run(&Fabric::ranks(3).unwrap(), &phase, &programs).map_err(|error| error.kind())
    }

    #[test]
    fn only_the_right_bytes_pass() {
        assert_eq!(forward(20, 21), Ok(Some(16)));
        assert_eq!(forward(0, 1), Err(ErrorKind::Broken(Rule::Bytes)), "forwarded before they arrived");
        assert_eq!(forward(20, 22), Err(ErrorKind::Broken(Rule::Bytes)), "listened a cycle late");
    }
}
