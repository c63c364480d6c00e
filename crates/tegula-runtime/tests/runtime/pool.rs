//! How programs are shared between threads.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::{Barrier, Mutex};
use std::thread;
use std::time::Duration;

use tegula_runtime::Pool;

use crate::launch::launch_closure;
use crate::support::in_new_process;

const SCRATCH_BYTES: u64 = 64;
const LONG: u64 = 1_000_000_000;

/// Runs a nest whose task is `body`, which is given a chunk of programs and its scratch.
fn run_nest(pool: &Pool, programs: u64, nanoseconds: u64, body: impl Fn(Range<u64>, *mut u8) + Sync) {
    type Body<'a> = &'a (dyn Fn(Range<u64>, *mut u8) + Sync);
    unsafe extern "C" fn task(environment: *const u64, scratch: *mut u8, first: u64, end: u64) {
        // SAFETY: the environment is the closure.
        unsafe { (*environment.cast::<Body<'_>>())(first..end, scratch) };
    }
    let body: Body<'_> = &body;
    launch_closure(pool, |services| {
        let environment = (&raw const body).cast();
        // SAFETY: this is the environment that `task` takes.
        let status =
            unsafe { ((*services).run)(services, task, environment, programs, SCRATCH_BYTES, nanoseconds) };
        assert_eq!(status, 0);
    });
}

/// Runs one program on each thread of the pool: none returns until all have begun.
pub(crate) fn on_every_thread(pool: &Pool, body: impl Fn(u64) + Sync) {
    let barrier = Barrier::new(pool.threads());
    run_nest(pool, pool.threads() as u64, LONG, |programs, _| {
        barrier.wait();
        body(programs.start);
    });
}

/// Checks that a nest's chunks cover its programs exactly, and returns how many there were.
fn check_coverage(pool: &Pool, programs: u64, nanoseconds: u64) -> usize {
    let chunks = Mutex::new(Vec::new());
    run_nest(pool, programs, nanoseconds, |chunk, _| chunks.lock().unwrap().push(chunk));
    let mut chunks = chunks.into_inner().unwrap();
    chunks.sort_by_key(|chunk| chunk.start);
    let covered = chunks.iter().fold(0, |next, chunk| {
        assert!(chunk.start == next && !chunk.is_empty(), "{chunks:?}");
        chunk.end
    });
    assert_eq!(covered, programs);
    chunks.len()
}

#[test]
fn every_program_runs_once() {
    for pool in [1, 2, 3, 7].map(Pool::new) {
        for programs in (0..20).chain([127, 128, 129, 1000, 1 << 40, u64::MAX]) {
            for nanoseconds in [0, 4_000, 30_000, LONG, u64::MAX] {
                assert!(check_coverage(&pool, programs, nanoseconds) <= 16 * pool.threads());
            }
        }
    }
}

#[test]
fn a_small_nest_is_one_call_on_the_caller() {
    let caller = thread::current().id();
    run_nest(&Pool::new(4), 1000, 500, |programs, _| {
        assert_eq!((programs, thread::current().id()), (0..1000, caller));
    });
}

#[test]
fn a_burst_of_middling_nests_brings_the_workers_in() {
    let pool = Pool::new(2);
    assert_eq!(check_coverage(&pool, 100, 10_000), 1);
    assert!((0..10_000).any(|_| check_coverage(&pool, 100, 10_000) > 1));
}

#[test]
fn each_thread_keeps_its_share_and_wakes_from_sleep() {
    let pool = Pool::new(6);
    let owners = || {
        let owners = Mutex::new([None; 6]);
        on_every_thread(&pool, |program| {
            owners.lock().unwrap()[program as usize] = Some(thread::current().id())
        });
        owners.into_inner().unwrap()
    };
    let first = owners();
    assert_eq!(first[0], Some(thread::current().id()));
    for pause in [0, 0, 20, 0, 20] {
        thread::sleep(Duration::from_millis(pause));
        assert_eq!(owners(), first);
    }
}

#[test]
fn each_thread_has_its_own_scratch() {
    let (barrier, blocks) = (Barrier::new(4), Mutex::new(HashSet::new()));
    run_nest(&Pool::new(4), 4, LONG, |_, scratch| {
        barrier.wait();
        assert_eq!(scratch.addr() % 64, 0);
        blocks.lock().unwrap().insert(scratch.addr());
    });
    assert_eq!(blocks.into_inner().unwrap().len(), 4);
}

#[test]
fn a_stalled_thread_has_its_share_stolen() {
    // Program 0 waits for program 1, which is in the same share.
    let stolen = Barrier::new(2);
    run_nest(&Pool::new(2), 8, LONG, |programs, _| {
        if programs.start < 2 {
            stolen.wait();
        }
    });
}

#[test]
fn the_launch_waits_for_a_slow_worker() {
    let finished = Mutex::new(0);
    on_every_thread(&Pool::new(2), |program| {
        thread::sleep(Duration::from_millis(20 * program));
        *finished.lock().unwrap() += 1;
    });
    assert_eq!(finished.into_inner().unwrap(), 2);
}

#[test]
fn a_launch_does_not_wait_for_a_busy_pool() {
    let pool = Pool::new(2);
    on_every_thread(&pool, |_| {
        thread::scope(|scope| scope.spawn(|| check_coverage(&pool, 1000, LONG)).join().unwrap());
    });
}

#[test]
fn many_threads_launch_at_once() {
    let pool = Pool::new(3);
    thread::scope(|scope| {
        for caller in 0..5 {
            let pool = &pool;
            scope.spawn(move || {
                for round in 0..1000 {
                    check_coverage(pool, round % 50 + caller, round * round);
                }
            });
        }
    });
}

#[test]
fn the_pool_survives_fork() {
    in_new_process(&[], || {
        let pool = Pool::new(3);
        on_every_thread(&pool, |_| ());
        // SAFETY: the child only launches and exits, and an alarm ends it if it hangs.
        unsafe {
            let child = libc::fork();
            if child == 0 {
                libc::alarm(60);
                on_every_thread(&pool, |_| ());
                drop(pool);
                libc::_exit(0);
            }
            let mut status = -1;
            assert_eq!(libc::waitpid(child, &mut status, 0), child);
            assert_eq!(status, 0);
        }
        on_every_thread(&pool, |_| ());
    });
}
