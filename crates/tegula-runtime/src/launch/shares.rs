//! Deals a nest's programs out to threads.
//!
//! The programs are cut into units, and thread `t` always gets the `t`th run of units, so repeated
//! launches find their data in the same core's cache. A thread takes a third of what is left of its
//! share at a time, from the front: 16 units go in chunks of 5, 3, 2, 2, 1, 1, 1, 1. Then it does the
//! same to the other shares, from the back. Large chunks come first, to keep calls few, and small ones
//! last, so that everyone finishes together.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::nest::Nest;

/// Finer units would cost more in atomics and cache misses than they gain in balance.
const UNIT_NANOSECONDS: u64 = 1_000;
const MOST_UNITS_PER_SHARE: u64 = 64;

/// A nest, cut up for a number of threads.
#[derive(Clone, Copy)]
pub(super) struct Deal {
    pub(super) nest: Nest,
    threads: u32,
    units: u32,
}

/// What is left of each thread's share.
pub(super) struct Shares(Box<[Share]>);

impl Shares {
    pub(super) fn new(threads: usize) -> Self {
        Self((0..threads).map(|_| Share::default()).collect())
    }

    /// Refills the shares. No thread may be working on them.
    pub(super) fn deal(&self, nest: Nest, threads: usize) -> Deal {
        let count = threads as u64;
        let per_share = (nest.nanoseconds / count / UNIT_NANOSECONDS).clamp(1, MOST_UNITS_PER_SHARE);
        let units = nest.programs().min(per_share * count);
        for (thread, share) in (0..count).zip(&self.0) {
            share.0.store(pack(thread * units / count..(thread + 1) * units / count), Relaxed);
        }
        Deal { nest, threads: threads as u32, units: units as u32 }
    }

    /// Runs chunks as the thread numbered `thread` until none is left to take.
    ///
    /// # Safety
    /// `deal` must be the latest, and its launch still in progress. `scratch` is as for [`Nest::run`].
    pub(super) unsafe fn work(&self, deal: &Deal, thread: usize, scratch: *mut u8) {
        for owner in (thread..deal.threads as usize).chain(0..thread) {
            while let Some(chunk) = self.0[owner].take(owner == thread) {
                let [first, end] =
                    [chunk.start, chunk.end].map(|unit| deal.nest.boundary(unit, deal.units.into()));
                // SAFETY: each unit is taken once; the rest is the caller's promise.
                unsafe { deal.nest.run(scratch, first, end) };
            }
        }
    }
}

/// A range of units in one word, on cache lines of its own.
#[derive(Default)]
#[repr(align(128))]
struct Share(AtomicU64);

impl Share {
    fn take(&self, from_front: bool) -> Option<Range<u64>> {
        let mut chunk = 0..0;
        // Only the claim must be atomic: joining and leaving the nest order the programs' own accesses.
        let taken = self.0.fetch_update(Relaxed, Relaxed, |word| {
            let Range { start, end } = unpack(word);
            if start == end {
                return None;
            }
            let count = ((end - start) / 3).max(1);
            let rest;
            (chunk, rest) = if from_front {
                (start..start + count, start + count..end)
            } else {
                (end - count..end, start..end - count)
            };
            Some(pack(rest))
        });
        taken.ok().map(|_| chunk)
    }
}

fn pack(units: Range<u64>) -> u64 {
    units.start << 32 | units.end
}

fn unpack(word: u64) -> Range<u64> {
    word >> 32..word & u64::from(u32::MAX)
}
