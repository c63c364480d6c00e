//! Prints how the time to compile grows with a kernel's size, in seconds of processor time.
//!
//! `compile_times [DEVICE [GROWTH [OPERATIONS…]]]`, where a device is `cpu` or a simulated one such as `sm_90`.

#[path = "../tests/tegula/large/kernels.rs"]
mod kernels;

use kernels::Growth;
use tegula::{Arg, Result, Tensor};

const SIDE: usize = 64;

fn processor_seconds() -> f64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call only writes `time`.
    unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &raw mut time) };
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}

fn main() -> Result<()> {
    // SAFETY: there is no other thread yet. No cache can be made there, so everything is compiled.
    unsafe { std::env::set_var("TEGULA_CACHE_DIR", "/dev/null") };
    let words = Vec::from_iter(std::env::args().skip(1));
    let device =
        tegula_testing::device(words.first().map_or("cpu", String::as_str)).expect("a device of the tests");
    let is_chosen =
        |growth: &Growth| words.get(1).is_none_or(|word| word.eq_ignore_ascii_case(&format!("{growth:?}")));
    let sizes =
        Vec::from_iter(words.iter().skip(2).map(|word| word.parse().expect("a number of operations")));
    let sizes = if sizes.is_empty() { vec![1000, 10_000] } else { sizes };

    let (x, mut y) = (Tensor::<f32>::zeros(&device, [SIDE; 2])?, Tensor::<f32>::zeros(&device, [SIDE; 2])?);
    for growth in Growth::ALL.into_iter().filter(is_chosen) {
        for &operations in &sizes {
            let start = processor_seconds();
            let kernel = growth.kernel(operations);
            let traced = processor_seconds();
            device.record(|| kernel.launch(&mut [Arg::input(&x), Arg::output(&mut y)]))?;
            let (tracing, compiling) = (traced - start, processor_seconds() - traced);
            println!(
                "{:12} {operations:6} operations: {tracing:7.3} to trace, {compiling:7.3} to compile",
                format!("{growth:?}")
            );
        }
    }
    Ok(())
}
