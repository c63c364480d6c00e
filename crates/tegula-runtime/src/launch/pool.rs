//! Decides how many threads a nest deserves, and keeps a team of them alive across `fork`.

use std::num::NonZeroUsize;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire};
use std::sync::{Arc, OnceLock};
use std::thread;

use super::nest::Nest;
use super::team::Team;
use crate::fork::{count_forks, forks};
use crate::{Error, setting};

/// The least work that repays handing it to a spinning worker.
const NANOSECONDS_PER_THREAD: u64 = 1_500;
/// While the team is taken, a caller works alone for about this long before it asks again.
const RETRY_NANOSECONDS: u64 = 100_000;
/// Each time it does at least one part in this many of what is left, to keep its chunks long.
const MOST_RETRY_PIECES: u64 = 16;

/// Threads that run nests. They start when a nest first needs them, and exit when the pool is dropped.
pub struct Pool {
    threads: usize,
    /// Null at first. Not a lock, which a `fork` could catch held.
    current: AtomicPtr<ProcessTeam>,
}

/// A team, and the process that its threads live in.
struct ProcessTeam {
    team: Arc<Team>,
    forks: u64,
}

impl Pool {
    /// The size of the largest pool.
    pub const MOST_THREADS: usize = 4096;

    /// A pool of `threads` threads, counting the caller; at least 1 and at most [`Self::MOST_THREADS`].
    pub fn new(threads: usize) -> Self {
        Self { threads: threads.clamp(1, Self::MOST_THREADS), current: AtomicPtr::default() }
    }

    /// The process's pool. It has `TEGULA_THREADS` threads, or one for each core that the process may use.
    #[inline]
    pub fn global() -> Result<&'static Self, Error> {
        static GLOBAL: OnceLock<Result<Pool, Error>> = OnceLock::new();
        GLOBAL.get_or_init(|| configured_threads().map(Self::new)).as_ref().map_err(Error::clone)
    }

    /// The most threads that one nest runs on, counting the caller.
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// # Safety
    /// As for [`Nest::run`], for all of the nest's programs. `most_threads` must not exceed the pool's.
    #[inline]
    pub(super) unsafe fn run(&self, mut nest: Nest, most_threads: u64, scratch: *mut u8) {
        // SAFETY: the caller's promise. Programs leave `nest` as they are run, so none runs twice.
        unsafe {
            while let threads @ 2.. = Self::threads_for(&nest, most_threads) {
                if let Some(leader) = self.team().try_lead() {
                    return leader.run(nest, threads, scratch);
                }
                // Another caller has the team. Waiting would leave this core idle.
                let pieces = (nest.nanoseconds / RETRY_NANOSECONDS).min(nest.programs());
                let pieces = pieces.min(MOST_RETRY_PIECES);
                if pieces < 2 {
                    break;
                }
                let middle = nest.boundary(1, pieces);
                nest.run(scratch, nest.first, middle);
                nest.first = middle;
                nest.nanoseconds -= nest.nanoseconds / pieces;
            }
            nest.run(scratch, nest.first, nest.end);
        }
    }

    #[inline]
    fn threads_for(nest: &Nest, most: u64) -> usize {
        (nest.nanoseconds / NANOSECONDS_PER_THREAD).min(nest.programs()).min(most) as usize
    }

    fn team(&self) -> &Arc<Team> {
        loop {
            let seen = self.current.load(Acquire);
            // SAFETY: what is stored there is freed only when the pool is dropped.
            if let Some(current) = unsafe { seen.as_ref() }
                && current.forks == forks()
            {
                return &current.team;
            }
            // A parent's team is leaked: its threads are not here, and its locks may be held for ever.
            count_forks();
            let team = Arc::new(Team::new(self.threads));
            let fresh = Box::into_raw(Box::new(ProcessTeam { team, forks: forks() }));
            if self.current.compare_exchange(seen, fresh, AcqRel, Acquire).is_err() {
                // SAFETY: the box was never shared.
                drop(unsafe { Box::from_raw(fresh) });
            }
        }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        let current = *self.current.get_mut();
        // SAFETY: null or from `Box::into_raw`, and no launch borrows the pool any more.
        unsafe {
            if current.as_ref().is_some_and(|current| current.forks == forks()) {
                Box::from_raw(current).team.disband();
            }
        }
    }
}

fn configured_threads() -> Result<usize, Error> {
    const NAME: &str = "TEGULA_THREADS";
    let Some(value) = setting(NAME) else {
        return Ok(thread::available_parallelism().map_or(1, NonZeroUsize::get));
    };
    let value = value.to_string_lossy().into_owned();
    let threads = value.trim().parse().ok().filter(|threads| (1..=Pool::MOST_THREADS).contains(threads));
    let expected = format!("a whole number from 1 to {}", Pool::MOST_THREADS);
    threads.ok_or(Error::Setting { name: NAME, expected, value })
}
