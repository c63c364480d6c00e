//! The worker threads, and how they join a nest.
//!
//! One caller at a time leads the team, as thread 0. It posts a nest, opens the gate, and works. A worker
//! that arrives while the gate is open counts itself in, works, and counts itself out. When no chunk is
//! left to take, the leader closes the gate and waits only for those inside, so a worker that is slow to
//! wake delays nobody.

use std::cell::UnsafeCell;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::{Duration, Instant};

use super::arena::Arena;
use super::nest::Nest;
use super::placement::{current_core, leave_core};
use super::shares::{Deal, Shares};
use super::sleeper::{Sleeper, spin_until};

/// How long a thread waits before it sleeps: enough to span the gap between launches from Python.
const SPIN: Duration = Duration::from_micros(200);
/// How often an idle worker checks that it is not keeping the leader from its core.
const SPIN_BETWEEN_CHECKS: Duration = Duration::from_micros(10);
/// Less work than this is over before a sleeping worker could repay the cost of waking it.
const WAKE_NANOSECONDS: u64 = 100_000;
const STACK_BYTES: usize = 8 << 20;

pub(super) struct Team {
    post: Post,
    shares: Shares,
    /// One for each thread; the first is the leader's.
    sleepers: Box<[Sleeper]>,
    lead: Lead,
    /// Where the leader last ran.
    leader_core: AtomicUsize,
    disbanded: AtomicBool,
}

/// The gate and the nest behind it share a cache line, so that one miss fetches both.
#[repr(C, align(128))]
struct Post {
    gate: AtomicU64,
    deal: UnsafeCell<Option<Deal>>,
}

// SAFETY: the leader writes `deal` only while the gate is closed and nobody is inside, and workers read
// it only while inside. Whoever launches a nest promises that other threads may run it.
unsafe impl Sync for Post {}
// SAFETY: as above.
unsafe impl Send for Post {}

/// From the low bits up: workers inside (15), open (1), threads wanted (16), the nest's number (32).
#[derive(Clone, Copy)]
struct Gate(u64);

impl Gate {
    const OPEN: u64 = 1 << 15;

    fn opened_after(self, threads: usize) -> Self {
        Self(u64::from(self.number().wrapping_add(1)) << 32 | (threads as u64) << 16 | Self::OPEN)
    }

    fn inside(self) -> u64 {
        self.0 % Self::OPEN
    }

    fn is_open(self) -> bool {
        self.0 & Self::OPEN != 0
    }

    fn wants(self, thread: usize) -> bool {
        thread < usize::from((self.0 >> 16) as u16)
    }

    fn number(self) -> u32 {
        (self.0 >> 32) as u32
    }
}

#[repr(align(128))]
struct Lead(Mutex<Roster>);

/// What only the leader touches.
struct Roster {
    /// Threads that exist, counting the leader.
    started: usize,
    /// The work done alone in the current burst of launches, and when the last of it ended.
    burst: Option<(u64, Instant)>,
}

/// The right to post a nest.
pub(super) struct Leader<'a> {
    team: &'a Arc<Team>,
    roster: MutexGuard<'a, Roster>,
}

impl Team {
    /// A team that will start its `threads - 1` workers as they are needed.
    pub(super) fn new(threads: usize) -> Self {
        Self {
            post: Post { gate: AtomicU64::new(0), deal: UnsafeCell::new(None) },
            shares: Shares::new(threads),
            sleepers: (0..threads).map(|_| Sleeper::default()).collect(),
            lead: Lead(Mutex::new(Roster { started: 1, burst: None })),
            leader_core: AtomicUsize::new(usize::MAX),
            disbanded: AtomicBool::new(false),
        }
    }

    /// Takes the lead, unless another caller has it.
    pub(super) fn try_lead(self: &Arc<Self>) -> Option<Leader<'_>> {
        self.lead.0.try_lock().ok().map(|roster| Leader { team: self, roster })
    }

    /// Tells the workers to exit.
    pub(super) fn disband(&self) {
        self.disbanded.store(true, SeqCst);
        self.sleepers.iter().for_each(Sleeper::wake);
    }

    fn gate(&self) -> Gate {
        Gate(self.post.gate.load(SeqCst))
    }

    fn core_shared_with_leader(&self) -> Option<usize> {
        current_core().filter(|&core| core == self.leader_core.load(Relaxed))
    }

    /// Each thread wakes two more, so that no one thread pays for waking many.
    fn wake_helpers_of(&self, thread: usize, gate: Gate) {
        for helper in [2 * thread + 1, 2 * thread + 2] {
            if gate.wants(helper) {
                self.sleepers[helper].wake();
            }
        }
    }

    /// A worker's life. It inherits the default floating-point mode from the launch that started it.
    fn serve(&self, thread: usize) {
        let mut scratch = Arena::default();
        let mut last_seen = 0;
        while let Some(gate) = self.next_nest(thread, last_seen) {
            last_seen = gate.number();
            self.wake_helpers_of(thread, gate);
            if let Some(core) = self.core_shared_with_leader() {
                leave_core(core);
            }
            self.help(thread, last_seen, &mut scratch);
            scratch.release_if_large();
        }
    }

    /// Waits for a new nest that wants this worker, or for the team's end.
    fn next_nest(&self, thread: usize, last_seen: u32) -> Option<Gate> {
        let is_new = |gate: Gate| gate.number() != last_seen && gate.wants(thread);
        let ready = || is_new(self.gate()) || self.disbanded.load(SeqCst);
        let mut idle = Duration::ZERO;
        while !spin_until(SPIN_BETWEEN_CHECKS, ready) {
            idle += SPIN_BETWEEN_CHECKS;
            if idle >= SPIN {
                self.sleepers[thread].sleep_unless(ready);
                idle = Duration::ZERO;
            } else if self.core_shared_with_leader().is_some() {
                // Yielding to any other thread could lose the core for milliseconds.
                thread::yield_now();
            }
        }
        (!self.disbanded.load(SeqCst)).then(|| self.gate())
    }

    fn help(&self, thread: usize, number: u32, scratch: &mut Arena) {
        let enter = |word| {
            let gate = Gate(word);
            (gate.is_open() && gate.number() == number && gate.wants(thread)).then_some(word + 1)
        };
        if self.post.gate.fetch_update(SeqCst, SeqCst, enter).is_err() {
            return;
        }
        // SAFETY: this worker is inside, so the deal stays as it is and its launch cannot end.
        unsafe {
            // A worker that gets no scratch leaves its share to the others.
            if let Some(deal) = *self.post.deal.get()
                && let Some(scratch) = scratch.reserve(deal.nest.scratch_bytes)
            {
                self.shares.work(&deal, thread, scratch);
            }
        }
        let before = Gate(self.post.gate.fetch_sub(1, SeqCst));
        if before.inside() == 1 && !before.is_open() {
            self.sleepers[0].wake();
        }
    }
}

impl Leader<'_> {
    /// Runs a nest on up to `threads` threads: at least two, and no more than the team has.
    ///
    /// # Safety
    /// As for [`Nest::run`], for all of the nest's programs.
    pub(super) unsafe fn run(mut self, nest: Nest, threads: usize, scratch: *mut u8) {
        if self.roster.started == 1 || self.team.sleepers[1].is_asleep() {
            // Small nests in quick succession are worth waking for, though no single one is.
            let earlier = self.roster.burst.take().filter(|(_, ended)| ended.elapsed() < SPIN);
            let work = earlier.map_or(0, |(work, _)| work).saturating_add(nest.nanoseconds);
            if work < WAKE_NANOSECONDS {
                // SAFETY: the caller's promise.
                unsafe { nest.run(scratch, nest.first, nest.end) };
                self.roster.burst = Some((work, Instant::now()));
                return;
            }
        }

        let team = self.team;
        let threads = self.start_workers(threads);
        if let Some(core) = current_core().filter(|&core| core != team.leader_core.load(Relaxed)) {
            team.leader_core.store(core, Relaxed);
        }
        let deal = team.shares.deal(nest, threads);
        // SAFETY: the last leader closed the gate and saw everyone out.
        unsafe { *team.post.deal.get() = Some(deal) };
        let gate = team.gate().opened_after(threads);
        team.post.gate.store(gate.0, SeqCst);
        team.wake_helpers_of(0, gate);

        // SAFETY: the deal is the latest; the rest is the caller's promise.
        unsafe { team.shares.work(&deal, 0, scratch) };

        team.post.gate.fetch_and(!Gate::OPEN, SeqCst);
        let all_out = || team.gate().inside() == 0;
        while !spin_until(SPIN, all_out) {
            team.sleepers[0].sleep_unless(all_out);
        }
    }

    /// Returns how many of the `wanted` threads exist, which is fewer if the system refuses more.
    fn start_workers(&mut self, wanted: usize) -> usize {
        while self.roster.started < wanted {
            let (team, thread) = (Arc::clone(self.team), self.roster.started);
            let builder = thread::Builder::new().name(format!("tegula-{thread}")).stack_size(STACK_BYTES);
            if builder.spawn(move || team.serve(thread)).is_err() {
                return thread;
            }
            self.roster.started += 1;
        }
        wanted
    }
}
