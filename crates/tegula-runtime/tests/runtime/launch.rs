//! The launch interface, as generated code sees it.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::hint::black_box;
use std::slice;

use tegula_runtime::{Entry, Error, Pool, Services, launch};

use crate::support::{assert_fails, in_new_process, load};

/// Arguments: an output, a count of programs, and the bytes of workspace and of scratch.
/// Program `p` writes `p + threads + workspace[0]`, by way of its scratch.
const KERNEL: &str = "
define internal void @task(ptr %environment, ptr %scratch, i64 %first, i64 %end) {
start:
  %out = load ptr, ptr %environment
  %bias.at = getelementptr i64, ptr %environment, i64 1
  %bias = load i64, ptr %bias.at
  br label %loop
loop:
  %program = phi i64 [%first, %start], [%next, %loop]
  %sum = add i64 %program, %bias
  store volatile i64 %sum, ptr %scratch
  %kept = load volatile i64, ptr %scratch
  %slot = getelementptr i64, ptr %out, i64 %program
  store i64 %kept, ptr %slot
  %next = add i64 %program, 1
  %more = icmp ult i64 %next, %end
  br i1 %more, label %loop, label %done
done:
  ret void
}
define i32 @entry(ptr %arguments, ptr %services) {
start:
  %environment = alloca [2 x i64]
  %words = load [4 x i64], ptr %arguments
  %out = extractvalue [4 x i64] %words, 0
  %programs = extractvalue [4 x i64] %words, 1
  %workspace.bytes = extractvalue [4 x i64] %words, 2
  %scratch.bytes = extractvalue [4 x i64] %words, 3
  %table = load {ptr, ptr, i64}, ptr %services
  %allocate = extractvalue {ptr, ptr, i64} %table, 0
  %run = extractvalue {ptr, ptr, i64} %table, 1
  %threads = extractvalue {ptr, ptr, i64} %table, 2
  %workspace = call ptr %allocate(ptr %services, i64 %workspace.bytes, i64 8)
  %refused = icmp eq ptr %workspace, null
  br i1 %refused, label %fail, label %work
work:
  %zero = load i64, ptr %workspace
  store i64 77, ptr %workspace
  %bias = add i64 %threads, %zero
  store i64 %out, ptr %environment
  %bias.at = getelementptr i64, ptr %environment, i64 1
  store i64 %bias, ptr %bias.at
  %status = call i32 %run(ptr %services, ptr @task, ptr %environment, i64 %programs, i64 %scratch.bytes, i64 1000000)
  ret i32 %status
fail:
  ret i32 1
}";

fn run_kernel(pool: &Pool, entry: Entry, workspace_bytes: u64, scratch_bytes: u64) -> Result<(), Error> {
    let mut out = [0_u64; 100];
    let arguments = [out.as_mut_ptr() as u64, out.len() as u64, workspace_bytes, scratch_bytes];
    // SAFETY: these are the arguments that `KERNEL` takes.
    unsafe { pool.launch(entry, &arguments) }?;
    assert!(out.into_iter().eq((0..100).map(|program| program + pool.threads() as u64)));
    Ok(())
}

#[test]
fn generated_code_reaches_every_service() {
    let module = load(KERNEL);
    for pool in [Pool::new(1), Pool::new(3)] {
        for bytes in [8, 8, 5000, 3 << 20, 65 << 20, 8] {
            run_kernel(&pool, module.entry("entry").unwrap(), bytes, bytes).unwrap();
        }
    }
}

#[test]
fn absurd_sizes_fail_cleanly() {
    let (module, pool) = (load(KERNEL), Pool::new(2));
    let entry = module.entry("entry").unwrap();
    for bytes in [1 << 60, 1 << 63, u64::MAX - (2 << 20), u64::MAX] {
        assert_eq!(run_kernel(&pool, entry, bytes, 8), Err(Error::OutOfMemory { bytes }));
        assert_eq!(run_kernel(&pool, entry, 8, bytes), Err(Error::OutOfMemory { bytes }));
        run_kernel(&pool, entry, 8, 8).unwrap();
    }
}

thread_local! {
    static ALLOCATIONS: Cell<u64> = const { Cell::new(0) };
}

struct CountingAllocator;

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

// SAFETY: the system's allocator does all the work.
unsafe impl GlobalAlloc for CountingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the same contract.
        unsafe { System.dealloc(block, layout) }
    }
}

#[test]
fn a_warm_launch_allocates_nothing() {
    let (module, pool) = (load(KERNEL), Pool::new(2));
    let entry = module.entry("entry").unwrap();
    run_kernel(&pool, entry, 1000, 1000).unwrap();
    let before = ALLOCATIONS.get();
    for _ in 0..100 {
        run_kernel(&pool, entry, 1000, 1000).unwrap();
    }
    assert_eq!(ALLOCATIONS.get(), before);
}

/// Launches `body` as a kernel's top level.
pub(crate) fn launch_closure(pool: &Pool, mut body: impl FnMut(*mut Services)) {
    type Body<'a> = &'a mut dyn FnMut(*mut Services);
    unsafe extern "C" fn entry(arguments: *const u64, services: *mut Services) -> u32 {
        // SAFETY: the one argument points to the closure.
        unsafe { (*(*arguments as *mut Body<'_>))(services) };
        0
    }
    let mut body: Body<'_> = &mut body;
    // SAFETY: this is the argument that `entry` takes.
    unsafe { pool.launch(entry, &[&raw mut body as u64]) }.unwrap();
}

/// The address of a launch's workspace, and its first `shown` bytes, which are then overwritten with ones.
fn workspace(bytes: u64, zeroed_prefix: u64, shown: usize) -> (usize, Vec<u8>) {
    let mut seen = (0, Vec::new());
    // SAFETY: the service is called once, and no more than `bytes` of its block are used.
    launch_closure(&Pool::new(1), |services| unsafe {
        let start = ((*services).workspace)(services, bytes, zeroed_prefix);
        assert!(!start.is_null() && shown as u64 <= bytes);
        seen = (start.addr(), slice::from_raw_parts(start, shown).to_vec());
        start.write_bytes(1, shown);
    });
    seen
}

#[test]
fn the_workspace_is_aligned_and_reused_unless_it_is_very_large() {
    let fresh = if cfg!(debug_assertions) { 0xff } else { 0 };
    assert_eq!(workspace(0, 8, 0).0 % 64, 0);
    let (address, contents) = workspace(100, 2, 4);
    assert_eq!((address % 4096, contents), (0, vec![0, 0, fresh, fresh]));
    assert_eq!(workspace(50, 1, 4), (address, vec![0, 1, 1, 1]));
    assert_eq!(workspace(2 << 20, 0, 0).0 % (2 << 20), 0);
    for _ in 0..2 {
        assert_eq!(workspace(65 << 20, 0, 1).1, [fresh]);
    }
}

fn keeps_subnormals() -> bool {
    black_box(black_box(f32::MIN_POSITIVE) / black_box(2.0)).to_bits() != 0
}

fn flush_subnormals_to_zero() {
    // SAFETY: only this test's thread is affected, and its arithmetic is hidden from the optimiser.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("ldmxcsr [{}]", in(reg) &0x9fc0_u32);
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("msr fpcr, {}", in(reg) 1_u64 << 24);
    }
}

#[test]
fn every_thread_runs_in_the_default_float_mode_and_the_caller_gets_its_own_back() {
    flush_subnormals_to_zero();
    assert!(!keeps_subnormals());
    crate::pool::on_every_thread(&Pool::new(3), |_| assert!(keeps_subnormals()));
    assert!(!keeps_subnormals());
}

#[test]
fn the_setting_sizes_the_global_pool() {
    in_new_process(&[("TEGULA_THREADS", &" 5 ")], || assert_eq!(Pool::global().unwrap().threads(), 5));
}

#[test]
fn a_bad_thread_count_is_an_error() {
    extern "C" fn nothing(_: *const u64, _: *mut Services) -> u32 {
        0
    }
    for value in ["0", "-1", "two", "1.5", "100000"] {
        in_new_process(&[("TEGULA_THREADS", &value)], || {
            // SAFETY: the entry does nothing.
            assert_fails(unsafe { launch(nothing, &[]) }, "TEGULA_THREADS must be a whole number");
        });
    }
}
