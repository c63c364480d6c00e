//! Copies of arguments, so that measuring leaves the caller's tensors alone.

use std::ops::Range;

use tegula_ir::binding::reach;
use tegula_ir::{Argument, TensorArgument};

use crate::memory::out_of_memory;
use crate::view::Sealed;
use crate::{Arg, Device, Element, Kernel, Result, Role, Tensor, View};

/// A copy keeps its address modulo this, since speed and a GPU's code depend on alignment.
pub(crate) const ALIGNMENT: usize = 64;

/// A launch's arguments, with a copy in place of each tensor that it writes.
pub(crate) struct Copies<'a> {
    args: &'a [Arg<'a>],
    /// For each output, its memory and the offset of the element at index zero.
    copies: Vec<Option<(Tensor<u8>, usize)>>,
}

impl<'a> Copies<'a> {
    /// The copies have the same strides and alignment. They start as zeros, unless the kernel reads them.
    pub(crate) fn of(kernel: &Kernel, args: &'a [Arg<'a>]) -> Result<Self> {
        let traced = kernel.traced()?;
        let copies = traced.with_call(args, |device, call| {
            let pairs = traced.parameters.iter().zip(call.arguments).enumerate();
            let copies = pairs.map(|(place, (parameter, argument))| match (parameter.role(), argument) {
                (Role::Output, Argument::Tensor(tensor)) => {
                    // SAFETY: the tensors of a call are borrowed, on its device.
                    unsafe { copy(device, *tensor, traced.reads(place)) }.map(Some)
                }
                _ => Ok(None),
            });
            copies.collect()
        })?;
        Ok(Self { args, copies })
    }

    pub(crate) fn args(&mut self) -> Vec<Arg<'_>> {
        let pairs = self.args.iter().zip(&self.copies);
        Vec::from_iter(pairs.map(|(arg, copy)| match (arg.argument, copy) {
            (Argument::Tensor(tensor), Some((memory, offset))) => {
                let parts = memory.parts();
                let tensor = TensorArgument { address: parts.address.wrapping_add(*offset), ..tensor };
                Arg {
                    argument: Argument::Tensor(tensor),
                    device: parts.device,
                    owner: parts.owner,
                    writable: true,
                }
            }
            _ => Arg { writable: false, ..*arg },
        }))
    }
}

/// # Safety
///
/// As for [`dense_bytes`].
unsafe fn copy(device: &Device, tensor: TensorArgument<'_>, is_read: bool) -> Result<(Tensor<u8>, usize)> {
    let span = span(tensor);
    let lead = span.start % ALIGNMENT;
    let origin = lead + (tensor.address.addr() - span.start);
    if !is_read {
        return Ok((Tensor::zeros(device, [lead + span.len()])?, origin));
    }
    let mut image = Vec::new();
    image.try_reserve_exact(lead + span.len()).map_err(|_| out_of_memory(span.len() as u128))?;
    image.resize(lead + span.len(), 0);
    // SAFETY: the caller's promise is the same.
    let elements = unsafe { dense_bytes(device, Argument::Tensor(tensor)) }?;
    spread(&elements, tensor, &mut image, origin);
    Ok((Tensor::from_slice(device, &image, [image.len()])?, origin))
}

/// Lays out row-major `elements` with the strides of `tensor`, the first at `origin`.
pub(crate) fn spread(elements: &[u8], tensor: TensorArgument<'_>, image: &mut [u8], origin: usize) {
    if !elements.is_empty() {
        let steps =
            tensor.strides.iter().map(|stride| stride.wrapping_mul(tensor.dtype.bytes().cast_signed()));
        spread_by_steps(elements, tensor.shape, &Vec::from_iter(steps), image, origin);
    }
}

fn spread_by_steps(elements: &[u8], shape: &[usize], steps: &[isize], image: &mut [u8], origin: usize) {
    match (shape, steps) {
        ([length, shape @ ..], [step, steps @ ..])
            if !shape.is_empty() || *step != (elements.len() / length).cast_signed() =>
        {
            for (index, part) in elements.chunks_exact(elements.len() / length).enumerate() {
                spread_by_steps(
                    part,
                    shape,
                    steps,
                    image,
                    origin.wrapping_add_signed(index.cast_signed() * step),
                );
            }
        }
        _ => image[origin..][..elements.len()].copy_from_slice(elements),
    }
}

/// The addresses from a tensor's lowest byte to its highest.
pub(crate) fn span(tensor: TensorArgument<'_>) -> Range<usize> {
    let origin = tensor.address.addr();
    let Some(reach) = (!tensor.shape.contains(&0)).then(|| reach(tensor.shape, tensor.strides)).flatten()
    else {
        return origin..origin;
    };
    let (width, halving) = (tensor.dtype.bytes(), u32::from(tensor.dtype.is_packed()));
    let address = |offset: isize| origin.wrapping_add_signed((offset >> halving) * width.cast_signed());
    address(*reach.start())..address(*reach.end()) + width
}

/// The bytes of a tensor's elements in row-major order. A scalar and a tensor of 4-bit elements give none.
///
/// # Safety
///
/// The elements must be readable on `device`.
pub(crate) unsafe fn dense_bytes(device: &Device, argument: Argument<'_>) -> Result<Vec<u8>> {
    unsafe fn read<T: Element>(device: &Device, tensor: TensorArgument<'_>) -> Result<Vec<u8>> {
        // SAFETY: the caller vouches for the elements, and any bits are an unsigned integer.
        let view =
            unsafe { View::<T>::from_raw_parts(device, tensor.address.cast(), tensor.shape, tensor.strides) };
        let elements = view?.to_vec()?;
        // SAFETY: integers have no padding.
        Ok(unsafe { std::slice::from_raw_parts(elements.as_ptr().cast(), size_of_val(&*elements)) }.to_vec())
    }

    let Argument::Tensor(tensor) = argument else { return Ok(Vec::new()) };
    // SAFETY: the caller's promise is the same.
    unsafe {
        match tensor.dtype.bits() {
            8 => read::<u8>(device, tensor),
            16 => read::<u16>(device, tensor),
            32 => read::<u32>(device, tensor),
            64 => read::<u64>(device, tensor),
            _ => Ok(Vec::new()),
        }
    }
}
