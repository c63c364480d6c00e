//! Random kernels, exported for random coverages that include their arguments, against the interpreter.
//!
//! Exported code runs on arguments that no launch would give it: shorter, emptier and less dense than its class.

use std::ops::Range;

use fastrand::Rng;
use tegula::__private::{kernel_from_trace, scalar_argument};
use tegula::{Arg, Bundle, Coverage, Device, Result, Tensor};
use tegula_fuzz::{Buffers, Case, Feature};
use tegula_ir::binding::parameter_name;
use tegula_ir::{Argument, InterpretOptions};

use crate::seeds;

#[test]
fn bundles_agree_with_the_interpreter_on_the_cpu() {
    check("cpu", if cfg!(target_arch = "x86_64") { "avx2" } else { "neon" }, 6000..6010);
}

#[test]
fn bundles_agree_with_the_interpreter_on_sm_80() {
    check("sm_80", "sm_80", 7000..7008);
}

#[test]
fn bundles_agree_with_the_interpreter_on_sm_90() {
    check("sm_90", "sm_90", 8009..8016);
}

fn check(device: &str, target: &str, usual_seeds: Range<u64>) {
    let Some(device) = tegula_testing::device(device) else { return };
    let case = |seed| Case::generate_with(seed, &seeds::options_of(seed).without(Feature::Exp2Approx));
    seeds::check(target, usual_seeds, case, |seed, case| {
        let (coverage, mut actual) = (coverage(case, &mut Rng::with_seed(seed)), case.buffers());
        let report = |error: &dyn std::fmt::Display| format!("{error}\n{coverage:?}");
        let bytes =
            kernel_from_trace(Ok(case.kernel().clone())).export(target, std::slice::from_ref(&coverage));
        // SAFETY: the bundle was made just now.
        let bundle = bytes.and_then(|bytes| unsafe { Bundle::from_bytes(&bytes) });
        let outcome = bundle.and_then(|bundle| launch(&bundle, &device, &mut actual));
        outcome.map_err(|error| report(&format!("{error}\n{case}")))?;
        case.compare(&case.interpret(&InterpretOptions::WHOLE), &actual).map_err(|error| report(&error))
    });
}

fn coverage(case: &Case, random: &mut Rng) -> Coverage {
    let (kernel, mut coverage) = (case.kernel(), Coverage::new());
    for (name, &length) in kernel.extents.values().zip(case.extents()) {
        let length = length as usize;
        coverage = match random.u8(..5) {
            0 => coverage,
            1 | 2 if length > 0 => coverage.up_to(name, length),
            3 => coverage.up_to(name, (length + 1).next_multiple_of(16)),
            _ => coverage.up_to(name, length + random.usize(2..3000)),
        };
    }
    for (place, argument) in case.buffers().arguments().iter().enumerate() {
        let (name, Argument::Tensor(tensor)) = (parameter_name(kernel, place), argument) else { continue };
        coverage = match tensor.strides.iter().rposition(|&stride| stride == 1) {
            Some(dimension) if random.u8(..8) > 0 => coverage.adjacent_along(name, dimension),
            _ => coverage.strided(name),
        };
    }
    coverage
}

/// Launches on copies of the buffers, and copies them back.
fn launch(bundle: &Bundle, device: &Device, buffers: &mut Buffers) -> Result<()> {
    let copy =
        |bytes: &&mut [u8]| Ok((bytes.as_ptr().addr(), Tensor::from_slice(device, bytes, [bytes.len()])?));
    let mut copies: Vec<(usize, Tensor<u8>)> = buffers.memory().iter().map(copy).collect::<Result<_>>()?;
    let mut next = copies.iter_mut();
    let args = buffers.arguments().into_iter().map(|argument| match argument {
        Argument::Scalar(scalar) => scalar_argument(scalar),
        Argument::Tensor(tensor) => {
            let (start, copy) = next.next().expect("one for each tensor");
            let address = copy.view_mut().as_mut_ptr().wrapping_add(tensor.address.addr() - *start);
            // SAFETY: the copy holds all of the tensor's buffer, and outlives the launch.
            unsafe { Arg::from_raw_parts(device, address, tensor.dtype, tensor.shape, tensor.strides, true) }
        }
    });
    bundle.launch(&mut Vec::from_iter(args))?;
    for (bytes, (_, copy)) in buffers.memory().into_iter().zip(&copies) {
        bytes.copy_from_slice(&copy.to_vec()?);
    }
    Ok(())
}
