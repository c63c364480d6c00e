//! Waiting for another thread: spin first, since waking a sleeper is slow, and then sleep.

use std::hint;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

/// Returns whether `ready` came true within about `limit`.
pub(super) fn spin_until(limit: Duration, ready: impl Fn() -> bool) -> bool {
    const SPINS_BETWEEN_CLOCK_READS: usize = 64;
    let mut start = None;
    loop {
        for _ in 0..SPINS_BETWEEN_CLOCK_READS {
            if ready() {
                return true;
            }
            hint::spin_loop();
        }
        if start.get_or_insert_with(Instant::now).elapsed() >= limit {
            return false;
        }
    }
}

/// Where one thread sleeps. Waking it costs a single load while it is awake.
#[derive(Default)]
#[repr(align(128))]
pub(super) struct Sleeper {
    asleep: AtomicBool,
    lock: Mutex<()>,
    alarm: Condvar,
}

impl Sleeper {
    /// Sleeps until woken, unless `ready` is already true.
    ///
    /// No wake-up is lost if `ready` loads with `SeqCst` what the waker stores with `SeqCst` before
    /// calling [`wake`](Self::wake): one of the two then sees what the other wrote.
    pub(super) fn sleep_unless(&self, ready: impl Fn() -> bool) {
        let guard = self.lock.lock().unwrap_or_else(PoisonError::into_inner);
        self.asleep.store(true, SeqCst);
        if ready() {
            self.asleep.store(false, SeqCst);
        }
        drop(self.alarm.wait_while(guard, |()| self.is_asleep()));
    }

    pub(super) fn is_asleep(&self) -> bool {
        self.asleep.load(SeqCst)
    }

    pub(super) fn wake(&self) {
        if self.is_asleep() {
            let guard = self.lock.lock();
            self.asleep.store(false, SeqCst);
            drop(guard);
            self.alarm.notify_one();
        }
    }
}
