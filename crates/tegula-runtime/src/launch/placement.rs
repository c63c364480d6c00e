//! Keeps a worker off its leader's core.
//!
//! When no core is idle, perhaps only because another library's threads are spinning, Linux tends to wake
//! a thread on its waker's core and leave it there. The two then take turns, and the worker is no help.

pub(super) use system::{current_core, leave_core};

#[cfg(target_os = "linux")]
mod system {
    use std::mem;

    pub(crate) fn current_core() -> Option<usize> {
        // SAFETY: the call has no preconditions.
        usize::try_from(unsafe { libc::sched_getcpu() }).ok()
    }

    /// Moves this thread to any other core that it may use, without pinning it there.
    pub(crate) fn leave_core(core: usize) {
        const BYTES: usize = size_of::<libc::cpu_set_t>();
        // SAFETY: a set is plain bits, `core` is checked to be among them, and the calls are told its size.
        unsafe {
            let mut allowed: libc::cpu_set_t = mem::zeroed();
            if core >= 8 * BYTES || libc::sched_getaffinity(0, BYTES, &mut allowed) != 0 {
                return;
            }
            let mut others = allowed;
            libc::CPU_CLR(core, &mut others);
            if libc::sched_setaffinity(0, BYTES, &others) == 0 {
                libc::sched_setaffinity(0, BYTES, &allowed);
            }
        }
    }
}

/// macOS neither tells nor lets a thread choose.
#[cfg(target_os = "macos")]
mod system {
    pub(crate) fn current_core() -> Option<usize> {
        None
    }

    pub(crate) fn leave_core(_: usize) {}
}
