//! Checks and times one call.

use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use fastrand::Rng;
use tegula::{Device, Floor, Timing, Work};

use super::{check, elements};
use crate::call::{Call, Operand, Slot};
use crate::error::Result;

const SEED: u64 = 1;

pub(super) struct Measurement {
    /// Includes compiling, or loading from the cache.
    pub(super) first: Duration,
    pub(super) timing: Timing,
    pub(super) work: Work,
    pub(super) floor: Floor,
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

pub(super) fn measure(call: &Call, device: &Device, budget: Duration) -> Result<Measurement> {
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
    let first = start.elapsed();
    let work = call.kernel.work(&call.arguments(&mut operands)?)?;

    let outputs: Vec<_> = operands[inputs.len()..].iter().map(Operand::to_array).collect::<Result<_>>()?;
    check::check(call, work.bytes().max(work.product_operations()), &inputs, &outputs, random)?;
    drop((inputs, outputs));

    let timing = call.kernel.time(&call.arguments(&mut operands)?, budget)?;
    drop(operands);
    Ok(Measurement { first, timing, floor: device.floor(&work)?, work })
}
