//! Which transfers must wait for which, because they touch the same bytes.
//!
//! Each tile's accesses are replayed in input order over segments that remember their last writer and its
//! readers. A *join* is a node that stands for several others. Joins keep the graph linear where a thousand
//! reads each cover a thousand writes.

use std::collections::BTreeMap;

use crate::buckets::Buckets;
use crate::phase::Phase;
use crate::timing::Time;

/// A read of more segments than this fuses them, so that later accesses to a part wait for the whole.
const MAX_SEGMENTS_READ: usize = 16;

/// An acyclic graph. Its first nodes are the transfers, and the rest are joins.
#[derive(Default)]
pub(crate) struct Dependencies {
    pub(crate) node_count: usize,
    /// From the earlier node to the later.
    pub(crate) edges: Vec<(u32, u32)>,
    /// Whether the graph may order transfers that the rules leave free.
    pub(crate) is_cautious: bool,
}

#[derive(Clone, Copy, Default)]
struct Access {
    start: u64,
    end: u64,
    transfer: u32,
    is_write: bool,
}

#[derive(Clone, Default)]
struct Segment {
    end: u64,
    writer: Option<u32>,
    readers: Vec<u32>,
}

impl Dependencies {
    pub(crate) fn of(phase: &Phase, tiles: u32) -> Self {
        let mut graph = Self { node_count: phase.len(), ..Self::default() };
        let mut by_tile = accesses_by_tile(phase, tiles);
        for tile in 0..tiles {
            let accesses = &mut by_tile[tile];
            accesses.sort_unstable_by_key(|access| access.start);
            let mut reach = 0;
            let overlaps = |earlier: &Access, later: &Access| {
                reach = reach.max(earlier.end);
                later.start < reach
            };
            for cluster in accesses.chunk_by_mut(overlaps) {
                if cluster.len() > 1 && cluster.iter().any(|access| access.is_write) {
                    cluster.sort_unstable_by_key(|access| (access.transfer, access.start));
                    let mut segments = BTreeMap::new();
                    cluster.iter().for_each(|&access| graph.record(&mut segments, access));
                }
            }
        }
        graph.edges.sort_unstable();
        graph.edges.dedup();
        graph.edges.shrink_to_fit();
        graph
    }

    fn record(&mut self, segments: &mut BTreeMap<u64, Segment>, access: Access) {
        let Access { start, end, transfer, .. } = access;
        self.split(segments, start);
        self.split(segments, end);
        let mut covered = Vec::from_iter(segments.extract_if(start..end, |_, _| true));
        if access.is_write {
            for (_, Segment { writer, readers, .. }) in covered {
                // Readers already follow the writer.
                let writer = writer.filter(|_| readers.is_empty());
                self.edges.extend(readers.into_iter().chain(writer).map(|earlier| (earlier, transfer)));
            }
            segments.insert(start, Segment { end, writer: Some(transfer), readers: Vec::new() });
            return;
        }
        if covered.len() > MAX_SEGMENTS_READ {
            self.is_cautious = true;
            let writer = self.join(covered.iter().filter_map(|(_, segment)| segment.writer).collect());
            let readers = self.join(covered.into_iter().flat_map(|(_, segment)| segment.readers).collect());
            covered = vec![(start, Segment { end, writer, readers: Vec::from_iter(readers) })];
        }
        let untouched = |end| Segment { end, writer: None, readers: vec![transfer] };
        let mut next = start;
        for (start, mut segment) in covered {
            if next < start {
                segments.insert(next, untouched(start));
            }
            next = segment.end;
            self.edges.extend(segment.writer.map(|writer| (writer, transfer)));
            segment.readers.push(transfer);
            segments.insert(start, segment);
        }
        if next < end {
            segments.insert(next, untouched(end));
        }
    }

    /// Makes sure that no segment straddles `address`.
    fn split(&mut self, segments: &mut BTreeMap<u64, Segment>, address: u64) {
        if let Some((_, lower)) = segments.range_mut(..address).next_back()
            && lower.end > address
        {
            lower.readers = Vec::from_iter(self.join(std::mem::take(&mut lower.readers)));
            let upper = lower.clone();
            lower.end = address;
            segments.insert(address, upper);
        }
    }

    fn join(&mut self, nodes: Vec<u32>) -> Option<u32> {
        if nodes.len() < 2 {
            return nodes.first().copied();
        }
        let join = self.node_count as u32;
        self.node_count += 1;
        self.edges.extend(nodes.into_iter().map(|node| (node, join)));
        Some(join)
    }

    /// Whether every transfer starts after those before it have finished.
    pub(crate) fn hold(&self, starts: &[Time], finish: impl Fn(usize) -> Time) -> bool {
        // The edges are sorted by their earlier node, and a join's number is above those that it stands for.
        let mut join_times = vec![0; self.node_count - starts.len()];
        self.edges.iter().all(|&(earlier, later)| {
            let time = match (earlier as usize).checked_sub(starts.len()) {
                Some(join) => join_times[join],
                None => finish(earlier as usize),
            };
            match (later as usize).checked_sub(starts.len()) {
                Some(join) => join_times[join] = time.max(join_times[join]),
                None => return time <= starts[later as usize],
            }
            true
        })
    }
}

/// Leaves out the reads that lie outside the span of their tile's writes, which is usually all of them.
fn accesses_by_tile(phase: &Phase, tiles: u32) -> Buckets<Access> {
    let mut written = vec![(u64::MAX, 0); tiles as usize];
    for transfer in phase.transfers() {
        for &(tile, address) in transfer.destinations {
            let (low, high) = &mut written[tile as usize];
            (*low, *high) = (address.min(*low), (address + transfer.bytes()).max(*high));
        }
    }
    let accesses = (0..).zip(phase.transfers()).flat_map(|(index, transfer)| {
        let access =
            move |start, is_write| Access { start, end: start + transfer.bytes(), transfer: index, is_write };
        let (low, high) = written[transfer.source as usize];
        let reads =
            transfer.source_addresses.iter().map(move |&address| (transfer.source, access(address, false)));
        let writes = transfer.destinations.iter().map(move |&(tile, address)| (tile, access(address, true)));
        reads.filter(move |(_, read)| read.start < high && low < read.end).chain(writes)
    });
    Buckets::new(tiles as usize, accesses)
}
