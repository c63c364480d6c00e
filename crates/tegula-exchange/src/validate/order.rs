//! Checks that transfers which touch the same bytes keep their order.
//!
//! On each tile, two trees remember when every byte was last read and last written. Each access, in input
//! order, must start no sooner than what it conflicts with has finished.

use std::ops::Range;

use super::broken;
use super::timeline::Timeline;
use crate::error::{Result, Rule};
use crate::phase::Phase;

#[derive(Clone)]
struct Access {
    bytes: Range<u64>,
    transfer: u32,
    is_write: bool,
}

/// When a transfer finishes, and which it is.
type Finish = (i64, u32);

pub(super) fn check_dependencies(phase: &Phase, timeline: &Timeline<'_>) -> Result<()> {
    let mut tiles = vec![Vec::new(); timeline.tile_count() as usize];
    for (index, transfer) in (0..).zip(phase.transfers()) {
        let reads = transfer.source_addresses.iter().map(|&address| (transfer.source, address, false));
        let writes = transfer.destinations.iter().map(|&(tile, address)| (tile, address, true));
        for (tile, address, is_write) in reads.chain(writes) {
            let bytes = address..address + 4 * u64::from(transfer.words);
            tiles[tile as usize].push(Access { bytes, transfer: index, is_write });
        }
    }
    for (tile, accesses) in tiles.into_iter().enumerate() {
        let mut cuts =
            Vec::from_iter(accesses.iter().flat_map(|access| [access.bytes.start, access.bytes.end]));
        cuts.sort_unstable();
        cuts.dedup();
        let (mut read, mut written) = (Latest::new(cuts.len()), Latest::new(cuts.len()));
        for Access { bytes, transfer, is_write } in accesses {
            let cell = |address| cuts.partition_point(|&cut| cut < address);
            let cells = cell(bytes.start)..cell(bytes.end);
            let last_read = if is_write { read.over(&cells) } else { Finish::default() };
            let (finish, earlier) = written.over(&cells).max(last_read);
            let start = timeline.schedule.starts[transfer as usize];
            if start < finish {
                let message = format_args!(
                    "transfer {transfer} starts at cycle {start}, but shares bytes of tile {tile} with \
                     transfer {earlier}, which finishes at {finish}"
                );
                return broken(Rule::Dependency, message);
            }
            let tree = if is_write { &mut written } else { &mut read };
            tree.raise(&cells, (timeline.finishes[transfer as usize], transfer));
        }
    }
    Ok(())
}

/// A segment tree of maxima. Node 1 is the root, and node `n` has the children `2n` and `2n + 1`.
struct Latest {
    leaves: usize,
    /// What was recorded for all of a node's cells.
    whole: Vec<Finish>,
    /// What was recorded for any of them, at this node or below.
    any: Vec<Finish>,
}

impl Latest {
    fn new(cells: usize) -> Self {
        let leaves = cells.next_power_of_two();
        Self { leaves, whole: vec![Finish::default(); 2 * leaves], any: vec![Finish::default(); 2 * leaves] }
    }

    fn raise(&mut self, cells: &Range<usize>, finish: Finish) {
        visit(1, 0..self.leaves, cells, &mut |node, is_covered| {
            self.any[node] = self.any[node].max(finish);
            if is_covered {
                self.whole[node] = self.whole[node].max(finish);
            }
        });
    }

    fn over(&self, cells: &Range<usize>) -> Finish {
        let mut latest = Finish::default();
        visit(1, 0..self.leaves, cells, &mut |node, is_covered| {
            latest = latest.max(if is_covered { self.any[node] } else { self.whole[node] });
        });
        latest
    }
}

/// Calls `meet` on each node that touches `cells`, down to those that they cover.
fn visit(node: usize, span: Range<usize>, cells: &Range<usize>, meet: &mut impl FnMut(usize, bool)) {
    let is_covered = cells.start <= span.start && span.end <= cells.end;
    meet(node, is_covered);
    let middle = span.start.midpoint(span.end);
    if !is_covered && cells.start < middle {
        visit(2 * node, span.start..middle, cells, meet);
    }
    if !is_covered && cells.end > middle {
        visit(2 * node + 1, middle..span.end, cells, meet);
    }
}
