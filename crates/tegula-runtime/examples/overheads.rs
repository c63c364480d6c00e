//! Measures what the runtime itself costs: starting up, launching, and sharing a nest between threads.
//!
//! `cargo run --release -p tegula-runtime --example overheads`

use std::hint::black_box;
use std::thread;
use std::time::{Duration, Instant};

use tegula_runtime::cache::{Cache, Key};
use tegula_runtime::host::Cpu;
use tegula_runtime::llvm::{CodeGenerator, Llvm, Output, Request};
use tegula_runtime::loader::Module;
use tegula_runtime::{Architecture, Pool, Services};

const PROGRAMS: u64 = 64;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let cpu = once("describe the processor", Cpu::host);
    let pool = once("size the pool", Pool::global)?;
    let llvm = once("find and load LLVM", Llvm::find)?;
    let ir = "define i32 @entry(ptr %arguments, ptr %services) {\n ret i32 0\n}";
    let triple = Architecture::HOST.triple();
    let request = Request { ir, triple, cpu: cpu.tuning, features: "", output: Output::Object };
    once("compile an empty kernel", || llvm.generate(&request))?;
    let object = once("compile it again", || llvm.generate(&request))?;
    once("load it", || Module::load(&object))?;

    let directory = tempfile::tempdir()?;
    let (cache, key) = (Cache::new(directory.path(), Cache::DEFAULT_BYTES), Key::new(&[ir.as_bytes()]));
    once("write it to the cache", || cache.put(&key, &object));
    once("read it from the cache", || cache.get(&key));

    let thousand = median(|| (0..1000).for_each(|_| launch(pool, 0, 0)), Duration::ZERO);
    println!("{:<28}{:>10.1?}", "launch a serial nest", thousand / 1000);
    println!("\n{cpu:?}\n{}, {} threads\n", llvm.describe(), pool.threads());
    compare_with_one_thread(pool);
    Ok(())
}

fn compare_with_one_thread(pool: &Pool) {
    const STEPS: u64 = 10_000;
    let alone = Pool::new(1);
    let calibration = median(|| launch(&alone, STEPS, 0), Duration::ZERO).as_nanos() as u64;
    println!("{:>14}{:>14}{:>14}{:>14}", "one thread", "pool", "one, paused", "pool, paused");
    for microseconds in [1, 2, 3, 5, 10, 25, 50, 100, 200, 1000] {
        let nanoseconds = microseconds * 1000;
        let steps = nanoseconds * STEPS / calibration;
        // The pause is long enough for the workers to fall asleep.
        for pause in [Duration::ZERO, Duration::from_millis(2)] {
            for pool in [&alone, pool] {
                print!("{:>14.1?}", median(|| launch(pool, steps, nanoseconds), pause));
            }
        }
        println!();
    }
}

fn once<T>(name: &str, action: impl FnOnce() -> T) -> T {
    let start = Instant::now();
    let result = action();
    println!("{name:<28}{:>10.1?}", start.elapsed());
    result
}

fn median(action: impl Fn(), pause: Duration) -> Duration {
    let time = |_| {
        if !pause.is_zero() {
            thread::sleep(pause);
        }
        let start = Instant::now();
        action();
        start.elapsed()
    };
    let mut times: Vec<_> = (0..if pause.is_zero() { 501 } else { 51 }).map(time).collect();
    times.sort();
    times[times.len() / 2]
}

/// Launches one nest, each of whose programs does `steps` of dependent arithmetic.
fn launch(pool: &Pool, steps: u64, nanoseconds: u64) {
    unsafe extern "C" fn task(steps: *const u64, _: *mut u8, first: u64, end: u64) {
        // SAFETY: the environment is the arguments.
        let steps = unsafe { *steps } * (end - first);
        black_box((0..steps).fold(first, |value, step| value.wrapping_mul(value) ^ step));
    }
    unsafe extern "C" fn entry(arguments: *const u64, services: *mut Services) -> u32 {
        // SAFETY: there are two arguments, and the services are live.
        unsafe { ((*services).run)(services, task, arguments, PROGRAMS, 64, *arguments.add(1)) }
    }
    // SAFETY: these are the arguments that `entry` takes.
    unsafe { pool.launch(black_box(entry), &[steps, nanoseconds]) }.expect("64 bytes of scratch");
}
