//! Two kernels that the library lacks, checked and then timed beside the ones that they vary.
//!
//! `cargo run --release -p tegula-kernels --example variations [DEVICE]`

mod product;
mod window;

use tegula::prelude::*;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

const ROUNDS: usize = 9;
const CALLS: usize = 5;

fn main() -> Outcome {
    let device = Device::from_name(std::env::args().nth(1).as_deref().unwrap_or("best"))?;
    println!("{}, in bf16", device.description());
    let is_gpu = device.is_gpu();
    let product = product::run(&device, if is_gpu { 4096 } else { 1024 });
    let window =
        if is_gpu { window::run(&device, 32, 16384, 4096) } else { window::run(&device, 4, 4096, 1024) };
    product.and(window)
}

/// Values between −1 and 1, on the host and on the device.
fn random(device: &Device, shape: &[usize], seed: u64) -> Outcome<(Vec<bf16>, Tensor<bf16>)> {
    let mut generator = fastrand::Rng::with_seed(seed);
    let values: Vec<_> =
        (0..shape.iter().product()).map(|_| bf16::from_f32(2.0 * generator.f32() - 1.0)).collect();
    let tensor = Tensor::from_slice(device, &values, shape)?;
    Ok((values, tensor))
}

/// Allows the rounding of the result to bf16, and `slack` for what came before.
fn check(kernel: &str, index: &[usize], found: bf16, expected: f64, slack: f64) -> Outcome {
    if (found.to_f64() - expected).abs() <= bf16::EPSILON.to_f64() * expected.abs() + slack {
        return Ok(());
    }
    Err(format!("`{kernel}` gave {found} at {index:?}, and not {expected}").into())
}

struct Contender<'a> {
    name: &'a str,
    operations: usize,
    launch: &'a mut dyn FnMut() -> tegula::Result<()>,
}

impl Contender<'_> {
    /// In operations a second.
    fn rate(&mut self, device: &Device) -> Outcome<f64> {
        // This warms the kernel, and keeps a GPU busy while the timed launches are queued.
        (self.launch)()?;
        let elapsed = device.time(|| (0..CALLS).try_for_each(|_| (self.launch)()))?;
        Ok((CALLS * self.operations) as f64 / elapsed.as_secs_f64())
    }
}

/// Times the two in alternating order, and prints the median round.
fn compare(device: &Device, mut variation: Contender<'_>, mut library: Contender<'_>) -> Outcome {
    let mut rounds = Vec::new();
    for round in 0..ROUNDS {
        let rates = if round % 2 == 0 {
            (variation.rate(device)?, library.rate(device)?)
        } else {
            let library_rate = library.rate(device)?;
            (variation.rate(device)?, library_rate)
        };
        rounds.push(rates);
    }
    rounds.sort_by(|left, right| (left.0 / left.1).total_cmp(&(right.0 / right.1)));
    let (variation_rate, library_rate) = rounds[ROUNDS / 2];
    println!("  {:20} {:8.3} TFLOP/s", library.name, library_rate / 1e12);
    let share = variation_rate / library_rate;
    println!(
        "  {:20} {:8.3} TFLOP/s, {share:.2} of the library's rate",
        variation.name,
        variation_rate / 1e12
    );
    Ok(())
}
