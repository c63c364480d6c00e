//! Keeps a replay in host memory from racing with other threads.
//!
//! A graph touches tensors that it does not borrow. On a GPU the stream orders that with all other uses. On the
//! host a lock does: a replay holds it alone, and launches and copies share it.
//!
//! They need it only while a graph exists. A graph is counted before it records anything, and it records a read
//! or a write while it holds the borrow that allows one. So any use that could conflict with a replay begins after
//! that borrow has ended, and sees the count.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire};
use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use tegula_runtime::fork::{count_forks, forks};

static HOST_GRAPHS: AtomicUsize = AtomicUsize::new(0);

/// Counts as one of the graphs in host memory.
pub(super) struct HostGraph(());

impl HostGraph {
    pub(super) fn new() -> Self {
        count_forks();
        HOST_GRAPHS.fetch_add(1, AcqRel);
        Self(())
    }

    /// Until the result is dropped, nothing else touches a tensor in host memory that a graph has.
    pub(super) fn turn(&self) -> RwLockWriteGuard<'static, ()> {
        lock().write().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for HostGraph {
    fn drop(&mut self) {
        HOST_GRAPHS.fetch_sub(1, AcqRel);
    }
}

/// Until the result is dropped, no replay conflicts with what the caller has borrowed in host memory.
#[inline]
pub(crate) fn host_turn() -> Option<RwLockReadGuard<'static, ()>> {
    (HOST_GRAPHS.load(Acquire) > 0).then(|| lock().read().unwrap_or_else(PoisonError::into_inner))
}

/// A forked child takes the next lock, since its parent's may be held by a thread that it does not have.
fn lock() -> &'static RwLock<()> {
    static LOCKS: [RwLock<()>; 64] = [const { RwLock::new(()) }; 64];
    &LOCKS[forks() as usize % LOCKS.len()]
}
