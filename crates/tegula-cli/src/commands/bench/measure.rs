//! Checks and times one call.

use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use fastrand::Rng;
use tegula::{Benchmark, Device, Floor, Timing, Work};

use super::{check, elements};
use crate::array::Array;
use crate::call::{Call, Operand, Slot};
use crate::error::Result;

pub(crate) const SEED: u64 = 1;

pub(super) struct Measurement {
    /// Includes compiling, or loading from the cache.
    pub(super) first: Duration,
    pub(super) timing: Timing,
    pub(super) work: Work,
    pub(super) floor: Floor,
    pub(super) benchmark: Option<Benchmark>,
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

/// Random elements for an input, and for an output those that show whether it was written.
pub(crate) fn made_up(call: &Call, slot: &Slot, random: &mut Rng) -> Result<Array> {
    match index_range(call, slot) {
        _ if slot.is_output => elements::poisoned(&slot.layout),
        Some(range) => elements::indices(&slot.layout, range, random),
        None => elements::random(&slot.layout, random),
    }
}

/// Explaining compiles the kernel once more, so it is done only if `explains`.
pub(super) fn measure(call: &Call, device: &Device, budget: Duration, explains: bool) -> Result<Measurement> {
    let random = &mut Rng::with_seed(SEED);
    let (mut inputs, mut operands) = (Vec::new(), Vec::new());
    for slot in &call.tensors {
        let array = made_up(call, slot, random)?;
        operands.push(Operand::copy_of(device, &array)?);
        inputs.extend((!slot.is_output).then_some(array));
    }

    let start = Instant::now();
    call.kernel.launch(&mut call.arguments(&mut operands)?)?;
    device.synchronize()?;
    let first = start.elapsed();
    let work = call.kernel.work(&call.arguments(&mut operands)?)?;

    let outputs: Vec<_> = operands[inputs.len()..].iter().map(Operand::to_array).collect::<Result<_>>()?;
    check::check((call, device), work.bytes().max(work.product_operations()), &inputs, &outputs, random)?;
    drop((inputs, outputs));

    let arguments = call.arguments(&mut operands)?;
    let benchmark = explains.then(|| call.kernel.bench_for(&arguments, budget)).transpose()?;
    let (timing, floor) = match &benchmark {
        Some(benchmark) => (*benchmark.timing(), *benchmark.floor()),
        None => (call.kernel.time(&arguments, budget)?, device.floor(&work)?),
    };
    Ok(Measurement { first, timing, work, floor, benchmark })
}
