//! Kernels on the tensors of [candle](candle_core), with no copies.
//!
//! This needs the feature `candle`, and `candle-cuda` for tensors on an NVIDIA card. There a launch is queued on
//! candle's own stream. An [`Error`] converts to candle's, so `?` works in a model's `forward`. No gradient flows
//! through a kernel.
//!
//! ```
//! use candle_core::{Device, Tensor};
//! use tegula::Arg;
//! use tegula::prelude::{kernel, parallel};
//!
//! #[kernel]
//! fn scale(x: &[f32; n], y: &mut [f32; n], factor: f32) {
//!     parallel(n, |i| y.store(i, x.load(i) * factor));
//! }
//!
//! let x = Tensor::new(&[1.0f32, 2.0], &Device::Cpu)?;
//! let y = tegula::candle::apply(&scale_kernel(), &[&x], &[Arg::scalar(3.0f32)])?.remove(0);
//! assert_eq!(y.to_vec1::<f32>()?, [3.0, 6.0]);
//! # candle_core::Result::<()>::Ok(())
//! ```

#[cfg(feature = "candle-cuda")]
mod cuda;
mod locks;

use candle_core::{DType as CandleType, Tensor};
use tegula_ir::Argument;

use self::locks::Borrowed;
use crate::{Arg, DType, Device, Error, ErrorKind, Kernel, Known, Parameter, Result, Role, Stream};

/// Where two of Tegula's types share one of candle's, the parameter decides.
const TYPES: [(DType, CandleType); 12] = [
    (DType::U8, CandleType::U8),
    (DType::Bool, CandleType::U8),
    (DType::U32, CandleType::U32),
    (DType::I16, CandleType::I16),
    (DType::I32, CandleType::I32),
    (DType::I64, CandleType::I64),
    (DType::F16, CandleType::F16),
    (DType::BF16, CandleType::BF16),
    (DType::F32, CandleType::F32),
    (DType::F64, CandleType::F64),
    (DType::F8E4M3, CandleType::F8E4M3),
    (DType::E8M0, CandleType::F8E8M0),
];

/// Launches `kernel` on its `inputs` and `scalars`, each in the order of its parameters, and gives its outputs.
///
/// They are new tensors on the inputs' device, which start as zeros. Where the arguments do not decide their shapes,
/// use [`launch`].
pub fn apply(kernel: &Kernel, inputs: &[&Tensor], scalars: &[Arg<'_>]) -> Result<Vec<Tensor>> {
    let (name, parameters) = (kernel.name()?, kernel.parameters()?);
    check_count(kernel, "input", inputs.len(), |role| role == Role::Input)?;
    check_scalars(kernel, scalars)?;
    let (mut next_input, mut next_scalar) = (inputs.iter(), scalars.iter());
    let known = parameters.iter().map(|parameter| match parameter.role() {
        Role::Input => next_input.next().map(|input| Known::shape(input.dims())),
        Role::Scalar => next_scalar.next().map(Known::from),
        Role::Output => None,
    });
    let shapes =
        kernel.infer_shapes(&Vec::from_iter(known.map(|known| known.unwrap_or_else(Known::nothing))))?;

    let device = inputs.first().map_or(&candle_core::Device::Cpu, |input| input.device());
    let mut outputs = Vec::new();
    for (output, shape) in parameters.iter().zip(shapes).filter(|(each, _)| each.role() == Role::Output) {
        let refuse = |problem: String| Error::argument(format!("`{name}`: {problem}"));
        let shape = shape.ok_or_else(|| {
            refuse(format!("the other arguments do not decide the shape of `{}`", output.name()))
                .with_help("make the outputs yourself, and call `launch`")
        })?;
        let (_, dtype) = TYPES.into_iter().find(|&(ours, _)| ours == output.dtype()).ok_or_else(|| {
            refuse(format!("`{}` is {}, which candle does not have", output.name(), output.dtype()))
        })?;
        outputs.push(Tensor::zeros(shape, dtype, device).map_err(from_candle)?);
    }

    let (mut next_input, mut next_output) = (inputs.iter().copied(), outputs.iter());
    let tensors = parameters.iter().filter_map(|parameter| match parameter.role() {
        Role::Input => next_input.next(),
        Role::Output => next_output.next(),
        Role::Scalar => None,
    });
    launch(kernel, &Vec::from_iter(tensors), scalars)?;
    Ok(outputs)
}

/// Launches `kernel` on its `tensors`, both inputs and outputs, and its `scalars`, each in the order of its parameters.
///
/// Outputs are written in place, as by candle's `slice_set`, so their clones and views change too. An output cannot
/// share its storage with another argument. A `u8` tensor serves as a `bool` one.
pub fn launch(kernel: &Kernel, tensors: &[&Tensor], scalars: &[Arg<'_>]) -> Result<()> {
    check_count(kernel, "tensor", tensors.len(), |role| role != Role::Scalar)?;
    check_scalars(kernel, scalars)?;
    let (name, parameters) = (kernel.name()?, kernel.parameters()?);
    let named = parameters.iter().filter(|parameter| parameter.role() != Role::Scalar);
    let named = Vec::from_iter(named.zip(tensors.iter().copied()));
    let dtypes: Vec<DType> =
        named.iter().map(|&(each, tensor)| dtype_of(name, each, tensor)).collect::<Result<_>>()?;
    let strides = Vec::from_iter(
        tensors
            .iter()
            .map(|tensor| Vec::from_iter(tensor.stride().iter().map(|stride| stride.cast_signed()))),
    );
    let (device, stream) = place_of(name, &named)?;

    locks::with_memory(name, &named, &mut |memory: &[Borrowed]| {
        let (mut next_tensor, mut next_scalar) = (0..tensors.len(), scalars.iter());
        let args = parameters.iter().filter_map(|parameter| match parameter.role() {
            Role::Scalar => next_scalar.next().map(|scalar| Arg { ..*scalar }),
            role => next_tensor.next().map(|number| {
                let (address, shape) = (memory[number].address, tensors[number].dims());
                // SAFETY: the elements lie within the tensor's storage, on this device. It stays locked during this
                // call, exclusively for an output, and on a card candle orders its later uses after `stream`'s work.
                unsafe {
                    Arg::from_raw_parts(
                        &device,
                        address,
                        dtypes[number],
                        shape,
                        &strides[number],
                        role == Role::Output,
                    )
                }
            }),
        });
        let mut args = Vec::from_iter(args);
        match stream {
            // SAFETY: the tensors keep candle's stream alive, which is in the primary context and has waited for them.
            Some(stream) => unsafe { kernel.launch_on(stream, &mut args) },
            None => kernel.launch(&mut args),
        }
    })
}

fn check_count(kernel: &Kernel, kind: &str, given: usize, is_counted: impl Fn(Role) -> bool) -> Result<()> {
    let counted = kernel.parameters()?.iter().filter(|parameter| is_counted(parameter.role()));
    let names = Vec::from_iter(counted.map(Parameter::name));
    if names.len() == given {
        return Ok(());
    }
    let (expected, plural) = (names.len(), if names.len() == 1 { "" } else { "s" });
    Err(Error::argument(format!("`{}`: expected {expected} {kind}{plural}, but got {given}", kernel.name()?))
        .with_help(format!("pass ({}), in that order", names.join(", "))))
}

fn check_scalars(kernel: &Kernel, scalars: &[Arg<'_>]) -> Result<()> {
    check_count(kernel, "scalar", scalars.len(), |role| role == Role::Scalar)?;
    if scalars.iter().all(|scalar| matches!(scalar.argument, Argument::Scalar(_))) {
        return Ok(());
    }
    Err(Error::argument(format!("`{}`: a tensor is among the scalars", kernel.name()?))
        .with_help("make each with `Arg::scalar`"))
}

fn dtype_of(kernel: &str, parameter: &Parameter, tensor: &Tensor) -> Result<DType> {
    let alike = TYPES.into_iter().filter(|&(_, theirs)| theirs == tensor.dtype()).map(|(ours, _)| ours);
    alike.min_by_key(|&ours| ours != parameter.dtype()).ok_or_else(|| {
        let (name, dtype) = (parameter.name(), tensor.dtype());
        Error::argument(format!(
            "`{kernel}`: `{name}` has candle's type {dtype:?}, which kernels cannot take"
        ))
    })
}

/// The device of all the tensors, and candle's stream if that is a card.
fn place_of(kernel: &str, tensors: &[(&Parameter, &Tensor)]) -> Result<(Device, Option<Stream>)> {
    let Some(&(first, tensor)) = tensors.first() else { return Ok((Device::cpu()?, None)) };
    if let Some((second, _)) = tensors.iter().find(|(_, other)| !other.device().same_device(tensor.device()))
    {
        let (first, second) = (first.name(), second.name());
        return Err(Error::argument(format!(
            "`{kernel}`: `{first}` and `{second}` are on different devices"
        ))
        .with_help("put all tensors of a launch on one device"));
    }
    match tensor.device() {
        candle_core::Device::Cpu => Ok((Device::cpu()?, None)),
        #[cfg(feature = "candle-cuda")]
        candle_core::Device::Cuda(card) => cuda::place_of(card),
        other => Err(unreachable_device(other)),
    }
}

fn unreachable_device(device: &candle_core::Device) -> Error {
    let help =
        if device.is_cuda() { "turn on Tegula's feature `candle-cuda`" } else { "move them to the CPU" };
    Error::new(ErrorKind::Device, format!("kernels cannot reach candle's tensors on {:?}", device.location()))
        .with_help(help)
}

fn from_candle(cause: candle_core::Error) -> Error {
    Error::new(ErrorKind::Device, format!("candle failed: {cause}"))
}

impl From<Error> for candle_core::Error {
    fn from(error: Error) -> Self {
        Self::wrap(error)
    }
}
