//! Random kernels under default and random plans, through wgpu, against the interpreter.

use std::ops::Range;

use tegula::__private::{device_from_adapter, kernel_from_trace, scalar_argument};
use tegula::{Arg, Device, Tensor};
use tegula_fuzz::{Buffers, Case, Feature, Options};
use tegula_ir::{Argument, InterpretOptions};
use tegula_runtime::wgpu::Request;

use crate::seeds;

#[test]
fn an_adapter_agrees_with_the_interpreter() {
    check(Request::default(), 6000..6024);
}

#[test]
fn an_adapter_agrees_without_its_features() {
    check(Request { is_least: true, ..Request::default() }, 7000..7024);
}

fn check(request: Request, usual_seeds: Range<u64>) {
    if !tegula_testing::is_selected("wgpu") {
        return;
    }
    let devices = [None, Some(1), Some(2)].map(|plans| device_from_adapter(request, plans).unwrap());
    let case = |seed: u64| {
        let options = if seed.is_multiple_of(4) { Options::products() } else { Options::varied(seed / 4) };
        let options = options.without(Feature::Maths).without(Feature::ExactFloats);
        let options = if request.is_least { options.without(Feature::Doubles) } else { options };
        Case::generate_with(seed, &options)
    };
    seeds::check("wgpu", usual_seeds, case, |seed, case| {
        let mut actual = case.buffers();
        match run(case, &devices[seed as usize % 3], &mut actual) {
            // What an adapter lacks is refused, and the refusals have tests of their own.
            Err(error) if error.message().contains("this adapter") => {
                println!("seed {seed} is skipped: {}", error.message());
                Ok(())
            }
            Err(error) => Err(format!("{error}\n{case}")),
            Ok(wgsl) => case.compare(&case.interpret(&InterpretOptions::WHOLE), &actual).map_err(|error| {
                format!("{error}\nThe WGSL is in {}", seeds::save(&format!("{seed}.wgsl"), &wgsl))
            }),
        }
    });
}

/// Gives the WGSL.
fn run(case: &Case, device: &Device, buffers: &mut Buffers) -> tegula::Result<String> {
    let upload =
        |bytes: &&mut [u8]| Ok((bytes.as_ptr().addr(), Tensor::from_slice(device, bytes, [bytes.len()])?));
    let copies: Vec<(usize, Tensor<u8>)> =
        buffers.memory().iter().map(upload).collect::<tegula::Result<_>>()?;
    let (arguments, mut next_copy) = (buffers.arguments(), copies.iter());
    let on_device = arguments.iter().map(|argument| match argument {
        Argument::Scalar(value) => scalar_argument(*value),
        Argument::Tensor(tensor) => {
            let (start, copy) = next_copy.next().unwrap();
            let address = copy.view().as_ptr().cast_mut().wrapping_add(tensor.address.addr() - start);
            // SAFETY: the copy has all of the tensor's memory, and is read only after the launch.
            unsafe { Arg::from_raw_parts(device, address, tensor.dtype, tensor.shape, tensor.strides, true) }
        }
    });
    let (kernel, mut on_device) = (kernel_from_trace(Ok(case.kernel().clone())), Vec::from_iter(on_device));
    kernel.launch(&mut on_device)?;
    let wgsl = kernel.explain(&on_device)?.assembly().unwrap_or_default().to_owned();
    for ((_, copy), bytes) in copies.iter().zip(buffers.memory()) {
        bytes.copy_from_slice(&copy.to_vec()?);
    }
    Ok(wgsl)
}
