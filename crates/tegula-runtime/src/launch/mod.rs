//! The interface between generated code and the runtime.
//!
//! A kernel's [`Entry`] runs its top level on the calling thread. It calls back through [`Services`] to
//! get a workspace, and to run each parallel nest, a [`Task`], on the [`Pool`].

mod arena;
mod nest;
mod placement;
mod pool;
mod shares;
mod sleeper;
mod team;

use std::cell::Cell;
use std::ptr;

use crate::Error;
use crate::float_mode::DefaultFloatMode;
use arena::Arena;
use nest::Nest;
pub use pool::Pool;

/// A compiled kernel. It returns 0 when it is done, and 1 if a service ran out of memory.
pub type Entry = unsafe extern "C" fn(arguments: *const u64, services: *mut Services) -> u32;

/// Runs the programs `first..end` of a nest, which are never none. `scratch` is this thread's alone, is
/// aligned to 64 bytes, and holds whatever was left there. A task fences its own non-temporal stores.
pub type Task = unsafe extern "C" fn(environment: *const u64, scratch: *mut u8, first: u64, end: u64);

/// What an [`Entry`] may ask for. Generated code knows the layout of the public fields.
#[repr(C)]
pub struct Services {
    /// Gives `bytes` of memory, aligned to 64, that lasts until the launch ends and begins with
    /// `zeroed_prefix` zeros; or null if there is not enough. It may be called once in a launch.
    pub workspace: unsafe extern "C" fn(services: *mut Services, bytes: u64, zeroed_prefix: u64) -> *mut u8,
    /// Runs the programs `0..programs` of `task`, each once, and returns 0 when all are done; or runs
    /// none and returns 1 if there is no memory for scratch. `nanoseconds` is a rough estimate of the
    /// whole nest's time on one core, and decides how many threads help.
    pub run: unsafe extern "C" fn(
        services: *mut Services,
        task: Task,
        environment: *const u64,
        programs: u64,
        scratch_bytes: u64,
        nanoseconds: u64,
    ) -> u32,
    /// The most threads that a nest gets, counting the caller.
    pub threads: u64,
    pool: *const Pool,
    memory: Box<Memory>,
    /// The size of the request that failed, if one did.
    refused_bytes: u64,
}

/// What a launching thread keeps from one launch to the next.
#[derive(Default)]
struct Memory {
    workspace: Arena,
    scratch: Arena,
}

thread_local! {
    static MEMORY: Cell<Option<Box<Memory>>> = const { Cell::new(None) };
}

/// Runs a kernel to its end on the [global pool](Pool::global).
///
/// # Safety
/// As for [`Pool::launch`].
#[inline]
pub unsafe fn launch(entry: Entry, arguments: &[u64]) -> Result<(), Error> {
    // SAFETY: the caller's promise.
    unsafe { Pool::global()?.launch(entry, arguments) }
}

impl Pool {
    /// Runs a kernel to its end, in the default floating-point mode.
    ///
    /// # Safety
    /// `entry` must be live code that keeps the rules of [`Services`] and whose programs can run at the
    /// same time. `arguments` must be what it expects, and the memory that they point to must be valid
    /// for what it does.
    pub unsafe fn launch(&self, entry: Entry, arguments: &[u64]) -> Result<(), Error> {
        // SAFETY: the caller's promise.
        unsafe { self.launch_on_threads(entry, arguments, usize::MAX) }
    }

    /// As [`launch`](Self::launch), on no more than `most` threads.
    ///
    /// # Safety
    /// As for [`launch`](Self::launch).
    pub unsafe fn launch_on_threads(
        &self,
        entry: Entry,
        arguments: &[u64],
        most: usize,
    ) -> Result<(), Error> {
        // A thread that is exiting may have lost its locals, and then makes do with fresh memory.
        let memory = MEMORY.try_with(Cell::take).ok().flatten().unwrap_or_default();
        let threads = most.clamp(1, self.threads()) as u64;
        let mut services = Services { workspace, run, threads, pool: self, memory, refused_bytes: 0 };

        let mode = DefaultFloatMode::enter();
        // SAFETY: the caller's promise.
        let status = unsafe { entry(arguments.as_ptr(), &mut services) };
        drop(mode);

        let Services { mut memory, refused_bytes, .. } = services;
        memory.workspace.release_if_large();
        memory.scratch.release_if_large();
        let _ = MEMORY.try_with(|kept| kept.set(Some(memory)));
        if status == 0 { Ok(()) } else { Err(Error::OutOfMemory { bytes: refused_bytes }) }
    }
}

unsafe extern "C" fn workspace(services: *mut Services, bytes: u64, zeroed_prefix: u64) -> *mut u8 {
    // SAFETY: the entry passes back the pointer that it was given, on the launching thread.
    let services = unsafe { &mut *services };
    let Some(start) = services.memory.workspace.reserve(bytes) else {
        services.refused_bytes = bytes;
        return ptr::null_mut();
    };
    // SAFETY: the arena holds at least `bytes`.
    unsafe { start.write_bytes(0, zeroed_prefix.min(bytes) as usize) };
    start
}

unsafe extern "C" fn run(
    services: *mut Services,
    task: Task,
    environment: *const u64,
    programs: u64,
    scratch_bytes: u64,
    nanoseconds: u64,
) -> u32 {
    if programs == 0 {
        return 0;
    }
    // SAFETY: the entry passes back the pointer that it was given, on the launching thread.
    let services = unsafe { &mut *services };
    let Some(scratch) = services.memory.scratch.reserve(scratch_bytes) else {
        services.refused_bytes = scratch_bytes;
        return 1;
    };
    let nest = Nest { task, environment, first: 0, end: programs, scratch_bytes, nanoseconds };
    // SAFETY: the pool is borrowed for the launch, whose caller vouches for the task.
    unsafe { (*services.pool).run(nest, services.threads, scratch) };
    0
}
