//! Tells a process from its parent.

use std::sync::Once;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

static FORKS: AtomicU64 = AtomicU64::new(0);

/// A number that differs between a process and its descendants, and is cheaper to get than its id.
pub fn forks() -> u64 {
    FORKS.load(Relaxed)
}

/// Makes [`forks`] count from now on.
pub fn count_forks() {
    extern "C" fn in_child() {
        FORKS.fetch_add(1, Relaxed);
    }
    static REGISTERED: Once = Once::new();
    // SAFETY: the handler only adds to an atomic, which is allowed straight after `fork`.
    REGISTERED.call_once(|| unsafe {
        libc::pthread_atfork(None, None, Some(in_child));
    });
}
