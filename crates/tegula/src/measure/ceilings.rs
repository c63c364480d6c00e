//! The best rates that a device reaches, measured with plain kernels when they are first needed.

use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use super::Stopwatch;
use crate::prelude::*;
use crate::{Arg, DType, Kernel, Result};

/// For each size of each probe.
const BUDGET: Duration = Duration::from_millis(20);
/// The base-2 logarithms of the bytes that a probe may move. The largest overflows every cache.
const SMALLEST_POWER: u32 = 3;
const LARGEST_POWER: u32 = 30;
const ROW: usize = 4096;
/// A product is grown until it takes this many seconds.
const LONG_PRODUCT: f64 = 1e-3;
const LARGEST_SIDE: usize = 8192;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stream {
    /// As many bytes are written as read.
    Copy,
    Read,
    Write,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Probe {
    /// It moves two to this power bytes.
    Memory(Stream, u32),
    Product(DType),
}

/// The bytes a second of a stream of about so many. That depends on how much of it the caches hold.
pub(super) fn bandwidth(device: &Device, stream: Stream, bytes: f64) -> Result<f64> {
    // A launch's fixed cost favours the larger size, and the caches the smaller.
    let [smaller, larger] = [bytes.log2().floor(), bytes.log2().ceil()]
        .map(|power| Probe::Memory(stream, (power as u32).clamp(SMALLEST_POWER, LARGEST_POWER)));
    Ok(rate(device, smaller)?.max(rate(device, larger)?))
}

/// The operations a second of the fastest product whose operands can hold a `dtype`.
pub(super) fn peak(device: &Device, dtype: DType) -> Result<f64> {
    let candidates: &[DType] = match dtype {
        DType::F64 => &[DType::F64],
        DType::F16 => &[DType::F16, DType::F32],
        _ if dtype == DType::BF16 || dtype.bits() <= 8 => &[DType::BF16, DType::F32],
        _ => &[DType::F32],
    };
    candidates.iter().try_fold(0.0, |best, &dtype| Ok(rate(device, Probe::Product(dtype))?.max(best)))
}

/// Each probe runs once in a process.
fn rate(device: &Device, probe: Probe) -> Result<f64> {
    type Rates = Vec<(DeviceKey, Probe, f64)>;
    static RATES: Mutex<Rates> = Mutex::new(Vec::new());
    // A forked child may have inherited the lock held, so nobody waits for it.
    let rates = || -> Option<MutexGuard<'static, Rates>> { RATES.try_lock().ok() };

    let key = DeviceKey::of(device);
    let known =
        rates().and_then(|rates| rates.iter().find(|entry| (entry.0, entry.1) == (key, probe)).copied());
    if let Some((.., rate)) = known {
        return Ok(rate);
    }
    let rate = match probe {
        Probe::Memory(stream, power) => time_stream(device, stream, 1 << power)?,
        Probe::Product(DType::F64) => time_products::<f64>(device)?,
        Probe::Product(DType::F16) => time_products::<f16>(device)?,
        Probe::Product(DType::BF16) => time_products::<bf16>(device)?,
        Probe::Product(_) => time_products::<f32>(device)?,
    };
    if let Some(mut rates) = rates() {
        rates.push((key, probe, rate));
    }
    Ok(rate)
}

/// Tells devices apart without keeping them alive.
#[derive(Clone, Copy, PartialEq, Eq)]
struct DeviceKey(u64);

impl DeviceKey {
    fn of(device: &Device) -> Self {
        use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
        Self(BuildHasherDefault::<DefaultHasher>::default().hash_one(device))
    }
}

fn time_stream(device: &Device, stream: Stream, bytes: usize) -> Result<f64> {
    let count = bytes / size_of::<f32>() / if stream == Stream::Copy { 2 } else { 1 };
    let (rows, cols) = (count.div_ceil(ROW), count.min(ROW));
    let mut source = Tensor::<f32>::zeros(device, [rows, cols])?;
    // Pages that were never written all share one page of the system's, which stays in the cache.
    fill(&mut source)?;
    let seconds = match stream {
        Stream::Copy => {
            let mut target = Tensor::<f32>::zeros(device, [rows, cols])?;
            best_time(&copy_kernel(), vec![Arg::input(&source), Arg::output(&mut target)])
        }
        Stream::Read => {
            let mut sums = Tensor::<f32>::zeros(device, [rows])?;
            best_time(&sum_kernel(), vec![Arg::input(&source), Arg::output(&mut sums)])
        }
        Stream::Write => best_time(&fill_kernel(), vec![Arg::output(&mut source)]),
    };
    Ok(bytes as f64 / seconds?)
}

fn time_products<T: Float>(device: &Device) -> Result<f64> {
    let (mut side, mut best) = (32, 0.0);
    loop {
        let (operand, mut result) =
            (Tensor::<T>::zeros(device, [side; 2])?, Tensor::<T>::zeros(device, [side; 2])?);
        let args = vec![Arg::input(&operand), Arg::input(&operand), Arg::output(&mut result)];
        let seconds = best_time(&product_kernel::<T>(), args)?;
        best = f64::max(best, 2.0 * (side as f64).powi(3) / seconds);
        if seconds >= LONG_PRODUCT || side >= LARGEST_SIDE {
            return Ok(best);
        }
        side = LARGEST_SIDE.min(side * if seconds < LONG_PRODUCT / 16.0 { 4 } else { 2 });
    }
}

fn best_time<'a>(kernel: &'a Kernel, args: Vec<Arg<'a>>) -> Result<f64> {
    Ok(Stopwatch::of_kernel(kernel, args)?.run(BUDGET)?.best.max(1e-9))
}

#[kernel]
fn copy(x: &[f32; (rows, cols)], y: &mut [f32; (rows, cols)]) {
    parallel((rows, cols), |at| y.store(at, x.load(at)));
}

#[kernel]
fn sum(x: &[f32; (rows, cols)], y: &mut [f32; rows]) {
    parallel(rows, |row| y.store(row, x.load((row, cols)).sum(cols)));
}

#[kernel]
fn fill(y: &mut [f32; (rows, cols)]) {
    parallel((rows, cols), |at| y.store(at, full((), 1.0)));
}

#[kernel]
fn product<T: Float>(a: &[T; (m, k)], b: &[T; (k, n)], c: &mut [T; (m, n)]) {
    parallel((m, n), |(i, j)| {
        let acc = serial(k, zeros::<T::Acc>((i, j)), |acc, l| mma(a.load((i, l)), b.load((l, j)), acc));
        c.store((i, j), acc.cast());
    });
}
