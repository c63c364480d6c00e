//! Counted work, and how it adds up in sequences and loops.
//!
//! Traffic follows from footprints. A loop finds again what its last trip touched if all of one trip fits the cache:
//!
//! ```text
//! for each of 100 rows:      one trip touches 4 KiB of `x` and 4 KiB of `w`, which fit the first cache,
//!     y[row] = x[row] · w    so `x` is fetched 100 times, since it moves with the loop, and `w` once
//! ```

use smallvec::SmallVec;
use tegula_ir::{Axis, AxisSet, TensorId, Value};

use super::rates::*;

/// The first cache, the second and the last.
pub(super) const LEVELS: usize = 3;
/// Addresses this far apart compete for one set of the near caches.
const SET_PERIOD_BYTES: u64 = 4096;
const LINE_BYTES: f64 = 64.0;

/// The bytes that each level holds.
pub(super) type Caches = [f64; LEVELS];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Data {
    Tensor(TensorId),
    /// A buffer or a packed copy, which every program uses again.
    Scratch(Value),
}

/// One visit to some data.
pub(super) struct Touch {
    pub(super) data: Data,
    pub(super) bytes: f64,
    /// The size of all there is.
    pub(super) limit: f64,
    /// Loops over these visit other elements in each trip.
    pub(super) movers: AxisSet,
    pub(super) runs: Option<Runs>,
    /// The share of the time that it waits for which nothing else can run.
    pub(super) exposure: f64,
    /// How many times each line that misses is moved.
    pub(super) moves: f64,
}

/// The runs of adjacent elements, if there are gaps between them.
#[derive(Clone, Copy)]
pub(super) struct Runs {
    pub(super) along: Option<Axis>,
    pub(super) bytes: f64,
    /// The length that the processor's own prefetching sees.
    pub(super) followed_bytes: f64,
    pub(super) pitch_bytes: u64,
}

#[derive(Clone)]
struct Flow {
    data: Data,
    bytes: f64,
    limit: f64,
    movers: AxisSet,
    runs: Option<Runs>,
    /// The cycles that misses of each level take, and those of them in which nothing else runs.
    stalls: [[f64; 2]; LEVELS],
}

#[derive(Clone, Default)]
pub(super) struct Work {
    /// The cycles that instructions take.
    pub(super) cycles: f64,
    /// The cycles that stores take to go around the caches.
    pub(super) streaming: f64,
    flows: SmallVec<[Flow; 4]>,
}

impl Flow {
    /// What it keeps from other data. Short runs fill whole lines, and at a round pitch they fall into few sets.
    fn room(&self, level: usize) -> f64 {
        let Some(runs) = self.runs else { return self.bytes };
        let period = 1 << (runs.pitch_bytes | SET_PERIOD_BYTES).trailing_zeros();
        let each = if level + 1 < LEVELS { LINE_BYTES.max(period as f64) } else { LINE_BYTES };
        (self.bytes * (each / runs.bytes).max(1.0)).min(self.limit.max(self.bytes))
    }

    fn scale(&mut self, level: usize, factor: f64) {
        self.stalls[level] = self.stalls[level].map(|cycles| cycles * factor);
    }
}

impl Work {
    /// Adds a visit that is interleaved with the others, so that data which they share is fetched once.
    pub(super) fn touch(&mut self, touch: Touch) {
        let Touch { data, bytes, limit, movers, runs, exposure, moves } = touch;
        let rates = [L2_BYTES_PER_CYCLE, L3_BYTES_PER_CYCLE, MEMORY_BYTES_PER_CYCLE];
        let starts = [L2_RUN_BYTES, L3_RUN_BYTES, MEMORY_RUN_BYTES];
        let stalls = std::array::from_fn(|level| {
            let waste = runs.map_or(0.0, |runs| starts[level] / runs.followed_bytes);
            let cycles = moves * bytes * (1.0 + waste) / rates[level];
            [cycles, cycles * exposure]
        });
        let flow = Flow { data, bytes, limit, movers, runs, stalls };
        match self.flows.iter_mut().find(|known| known.data == data) {
            Some(known) if known.stalls[0][0] < flow.stalls[0][0] => *known = flow,
            Some(_) => {}
            None => self.flows.push(flow),
        }
    }

    pub(super) fn then(mut self, later: Self, caches: &Caches) -> Self {
        self.cycles += later.cycles;
        self.streaming += later.streaming;
        let missed = later.missed(caches);
        for flow in later.flows {
            let Some(known) = self.flows.iter_mut().find(|known| known.data == flow.data) else {
                self.flows.push(flow);
                continue;
            };
            let seen = (known.bytes / flow.bytes).min(1.0);
            for (level, missed) in missed.into_iter().enumerate() {
                let again = 1.0 - seen * (1.0 - missed);
                known.stalls[level] =
                    [0, 1].map(|kind| known.stalls[level][kind] + again * flow.stalls[level][kind]);
            }
            known.movers = known.movers.union(&flow.movers);
            if flow.bytes > known.bytes {
                (known.bytes, known.runs) = (flow.bytes, flow.runs);
            }
        }
        self
    }

    /// A loop over `axis`, or over nothing that any data has.
    pub(super) fn repeat(mut self, trips: f64, axis: Option<Axis>, caches: &Caches) -> Self {
        let missed = self.missed(caches);
        self.cycles *= trips;
        self.streaming *= trips;
        for flow in &mut self.flows {
            let moves = axis.is_some_and(|axis| flow.movers.contains(axis));
            let growth = if moves { trips.min((flow.limit / flow.bytes).max(1.0)) } else { 1.0 };
            (0..LEVELS).for_each(|level| flow.scale(level, growth + (trips - growth) * missed[level]));
            flow.bytes *= growth;
            if let Some(runs) = flow.runs.as_mut().filter(|runs| moves && runs.along == axis) {
                runs.bytes *= growth;
            }
        }
        self
    }

    /// From here on, each trip of a loop uses the same memory for `data` again.
    pub(super) fn reusing(mut self, is_reused: impl Fn(Data) -> bool) -> Self {
        self.flows
            .iter_mut()
            .filter(|flow| is_reused(flow.data))
            .for_each(|flow| flow.movers = AxisSet::new());
        self
    }

    /// What the busiest of `threads` does, if that is `share` of it all. They share the way to memory.
    pub(super) fn shared(mut self, share: f64, threads: f64) -> Self {
        let contention = threads.powf(0.3);
        self.cycles *= share;
        self.streaming *= share * contention;
        for flow in &mut self.flows {
            (0..LEVELS).for_each(|level| {
                flow.scale(level, if level + 1 < LEVELS { share } else { share * contention })
            });
        }
        self
    }

    /// The cycles of a launch that follows others like it, and so finds in each cache what fits there.
    pub(super) fn launch_cycles(&self, caches: &Caches) -> f64 {
        let missed = self.missed(caches);
        let stalls = |kind: usize| {
            let of_flow =
                |flow: &Flow| (0..LEVELS).map(|level| flow.stalls[level][kind] * missed[level]).sum::<f64>();
            self.flows.iter().map(of_flow).sum::<f64>()
        };
        let (running, moving) = (self.cycles + stalls(1), stalls(0) + self.streaming);
        (running.powi(4) + moving.powi(4)).powf(0.25)
    }

    /// The share of its data that each cache has lost by the time that it is done.
    fn missed(&self, caches: &Caches) -> [f64; LEVELS] {
        std::array::from_fn(|level| {
            let fullness = self.flows.iter().map(|flow| flow.room(level)).sum::<f64>() / caches[level];
            ((fullness - CACHE_FITS) / (CACHE_OVERFLOWS - CACHE_FITS)).clamp(0.0, 1.0)
        })
    }
}
