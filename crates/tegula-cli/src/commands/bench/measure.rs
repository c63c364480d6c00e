//! Checks and times one call.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use fastrand::Rng;
use tegula::{Arg, Device, Graph, Kernel};

use super::work::Work;
use super::{check, elements};
use crate::call::typical::{self, Size};
use crate::call::{Call, Operand, Request, Slot, words};
use crate::error::Result;

const SEED: u64 = 1;
/// Quick launches are timed in batches of at least this long, beside which reading the clock is nothing.
const SHORTEST_BATCH: Duration = Duration::from_micros(50);
/// Long enough for the host to queue the next batch meanwhile, and to hide the start of a graph.
const SHORTEST_GPU_BATCH: Duration = Duration::from_millis(1);
/// Launches with nothing to do never fill a batch.
const LARGEST_GPU_BATCH: u32 = 1024;
const FEWEST_BATCHES: usize = 3;

/// In seconds.
#[derive(Clone, Copy)]
pub(super) struct Timing {
    /// Includes compiling, or loading from the cache.
    pub(super) first: f64,
    pub(super) median: f64,
    pub(super) best: f64,
}

/// What an input of indices or lengths must hold, or the kernel would skip most of its work.
fn index_range(call: &Call, slot: &Slot) -> Option<RangeInclusive<i64>> {
    let extent = |name| call.extent(name).map(|length| length as i64);
    let below = |name| Some(0..=extent(name)?.max(1) - 1);
    match (call.entry.name(), slot.name) {
        ("embedding", "ids") => below("vocabulary"),
        ("cross_entropy", "target") => below("cols"),
        ("paged_attention", "table") => below("pages"),
        ("paged_attention", "lengths") => extent("slots")?.checked_mul(extent("page")?).map(|all| all..=all),
        _ => None,
    }
}

pub(super) fn measure(call: &Call, device: &Device, budget: Duration) -> Result<Timing> {
    let random = &mut Rng::with_seed(SEED);
    let (mut inputs, mut operands) = (Vec::new(), Vec::new());
    for slot in &call.tensors {
        let array = if slot.is_output {
            elements::poisoned(&slot.layout)?
        } else if let Some(range) = index_range(call, slot) {
            elements::indices(&slot.layout, range, random)?
        } else {
            elements::random(&slot.layout, random)?
        };
        operands.push(Operand::copy_of(device, &array)?);
        inputs.extend((!slot.is_output).then_some(array));
    }

    let start = Instant::now();
    call.kernel.launch(&mut call.arguments(&mut operands)?)?;
    device.synchronize()?;
    let first = start.elapsed().as_secs_f64();

    let outputs: Vec<_> = operands[inputs.len()..].iter().map(Operand::to_array).collect::<Result<_>>()?;
    check::check(call, &inputs, &outputs, random)?;
    drop((inputs, outputs));

    let mut arguments = call.arguments(&mut operands)?;
    let mut times = match device.cuda_index() {
        Some(_) => time_on_gpu(device, budget, &call.kernel, &mut arguments)?,
        None => time(budget, || call.kernel.launch(&mut arguments))?,
    };
    times.sort_by(f64::total_cmp);
    Ok(Timing { first, median: times[times.len() / 2], best: times[0] })
}

/// The mean time of a launch in each of several batches.
fn time(budget: Duration, mut launch: impl FnMut() -> tegula::Result<()>) -> Result<Vec<f64>> {
    let start = Instant::now();
    let (mut times, mut batch_size) = (Vec::new(), 1_u32);
    while times.len() < FEWEST_BATCHES || start.elapsed() < budget {
        let batch_start = Instant::now();
        (0..batch_size).try_for_each(|_| launch())?;
        match batch_start.elapsed() {
            short if short < SHORTEST_BATCH => batch_size = batch_size.saturating_mul(2),
            elapsed => times.push(elapsed.as_secs_f64() / f64::from(batch_size)),
        }
    }
    Ok(times)
}

/// As [`time`], on the GPU's clock. A batch is one graph, so that the host's cost of a launch is left out.
fn time_on_gpu(
    device: &Device,
    budget: Duration,
    kernel: &Kernel,
    arguments: &mut [Arg],
) -> Result<Vec<f64>> {
    let mut batch_size = 1;
    let batch = loop {
        // SAFETY: the graph does not outlive this function, which borrows the arguments and waits for each replay.
        let batch = unsafe {
            device.record_unchecked(|| (0..batch_size).try_for_each(|_| kernel.launch(arguments)))
        }?;
        if time_replay(&batch)? >= SHORTEST_GPU_BATCH || batch_size >= LARGEST_GPU_BATCH {
            break batch;
        }
        batch_size *= 4;
    };
    let (start, mut times) = (Instant::now(), Vec::new());
    while times.len() < FEWEST_BATCHES || start.elapsed() < budget {
        times.push(time_replay(&batch)?.as_secs_f64() / f64::from(batch_size));
    }
    Ok(times)
}

fn time_replay(batch: &Graph) -> tegula::Result<Duration> {
    // With one replay ahead of it, the timed one is already queued when its clock starts.
    batch.replay()?;
    batch.device().time(|| batch.replay())
}

/// The bandwidth of a plain copy, which depends on how much of it the caches hold.
pub(super) struct CopyRates<'a> {
    device: &'a Device,
    budget: Duration,
    /// In bytes a second, by the base-2 logarithm of the bytes moved.
    rates: HashMap<u32, Option<f64>>,
}

impl<'a> CopyRates<'a> {
    pub(super) fn new(device: &'a Device, budget: Duration) -> Self {
        Self { device, budget, rates: HashMap::new() }
    }

    /// The best rate of a copy that moves about as many bytes, unless copying fails.
    pub(super) fn near(&mut self, bytes: f64) -> Option<f64> {
        let power = (bytes.log2().round() as u32).clamp(3, 30);
        *self.rates.entry(power).or_insert_with(|| {
            let count = (1 << power) / (2 * size_of::<f32>());
            let cols = count.min(4096);
            let lengths = HashMap::from([("rows".to_owned(), count / cols), ("cols".to_owned(), cols)]);
            let call =
                typical::complete(Request::new(words::find_kernel("copy").ok()?), lengths, Size::Large)
                    .ok()?;
            Some(Work::of(&call).amount() / measure(&call, self.device, self.budget).ok()?.best)
        })
    }
}
