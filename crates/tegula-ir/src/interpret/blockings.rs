//! Finds broken promises: results that depend on a block size that the compiler chooses.

use super::debug::{as_f64, show};
use super::{InterpretOptions, interpret};
use crate::{
    Argument, DType, Diagnostic, DiagnosticKind, Kernel, Param, Scalar, TensorArgument, TensorDef, TensorRole,
};

/// A dense copy of an output.
struct Output<'a> {
    definition: &'a TensorDef,
    parameter: usize,
    shape: &'a [usize],
    strides: Vec<isize>,
    bytes: Vec<u8>,
}

/// Runs `kernel` with blocks of 1, of 3 and of whole spans, each time on copies of the outputs, and compares them.
///
/// # Safety
///
/// For the whole call, every element of every tensor argument must be readable and written by nobody else.
pub unsafe fn compare_blockings(
    kernel: &Kernel,
    arguments: &[Argument],
    extents: &[i64],
) -> Result<(), Diagnostic> {
    let run = |options: InterpretOptions| -> Result<Vec<Output<'_>>, Diagnostic> {
        let mut outputs = Vec::new();
        for (parameter, pair) in kernel.params.iter().zip(arguments).enumerate() {
            if let (&Param::Tensor(tensor), Argument::Tensor(view)) = pair
                && kernel.tensors[tensor].role == TensorRole::Output
            {
                // SAFETY: the caller vouches for the view.
                outputs.push(unsafe { Output::copy(&kernel.tensors[tensor], parameter, view) }?);
            }
        }
        let mut arguments = arguments.to_vec();
        for Output { definition, parameter, shape, strides, bytes } in &mut outputs {
            let (address, dtype) = (bytes.as_mut_ptr(), definition.dtype);
            arguments[*parameter] = Argument::Tensor(TensorArgument { address, dtype, shape, strides });
        }
        // SAFETY: the caller vouches for the inputs, and the outputs are ours. The interpreter needs no alignment.
        unsafe { interpret(kernel, &arguments, extents, &options) }?;
        Ok(outputs)
    };
    let whole = run(InterpretOptions::WHOLE)?;
    for size in [1, 3] {
        for (whole, cut) in whole.iter().zip(run(InterpretOptions::with_block_size(size))?) {
            let Some((place, [expected, found])) =
                first_difference(whole.definition.dtype, &whole.bytes, &cut.bytes)
            else {
                continue;
            };
            let message = format!(
                "`{}` depends on the block size: `{}{:?}` is {expected} with whole spans, but {found} with blocks of {size}",
                kernel.name,
                whole.definition.name,
                index_of(place, whole.shape),
            );
            return Err(Diagnostic::new(DiagnosticKind::Kernel, message).at(&whole.definition.location).with_help(
                "make each carry, merge and range right for any blocks, or pin their size with `.tile(n)`",
            ));
        }
    }
    Ok(())
}

impl<'a> Output<'a> {
    /// # Safety
    ///
    /// The view's elements must be readable.
    unsafe fn copy(
        definition: &'a TensorDef,
        parameter: usize,
        view: &TensorArgument<'a>,
    ) -> Result<Self, Diagnostic> {
        let (shape, size) = (view.shape, view.dtype.bytes());
        let volume =
            |lengths: &[usize]| lengths.iter().fold(1_usize, |count, &length| count.saturating_mul(length));
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(volume(shape).saturating_mul(size)).map_err(|_| {
            Diagnostic::new(
                DiagnosticKind::OutOfMemory,
                format!("there is no memory to copy `{}`", definition.name),
            )
        })?;
        for place in 0..volume(shape) {
            let steps = index_of(place, shape).into_iter().zip(view.strides);
            let offset: isize = steps.map(|(index, stride)| index.cast_signed() * stride).sum();
            let element = view.address.wrapping_offset(offset * size.cast_signed());
            // SAFETY: the index lies within the shape, so this is one of the view's elements.
            bytes.extend_from_slice(unsafe { std::slice::from_raw_parts(element, size) });
        }
        let strides = (1..=shape.len()).map(|inner| volume(&shape[inner..]).cast_signed()).collect();
        Ok(Self { definition, parameter, shape, strides, bytes })
    }
}

/// The place and the text of the first two elements that differ by more than rounding explains.
///
/// Regrouping a sum moves it by a share of its terms, for which the greatest element has to stand.
pub fn first_difference(dtype: DType, expected: &[u8], found: &[u8]) -> Option<(usize, [String; 2])> {
    if expected == found {
        return None;
    }
    let magnitudes = elements(dtype, expected).map(|element| as_f64(element).abs());
    let tolerance =
        magnitudes.filter(|size| size.is_finite()).fold(0.0, f64::max) * relative_tolerance(dtype);
    let is_close =
        |ours: f64, theirs: f64| (ours - theirs).abs() <= tolerance || (ours.is_nan() && theirs.is_nan());
    let (place, pair) =
        elements(dtype, expected).zip(elements(dtype, found)).enumerate().find(|&(_, (ours, theirs))| {
            ours != theirs && !(dtype.is_float() && is_close(as_f64(ours), as_f64(theirs)))
        })?;
    Some((place, <[Scalar; 2]>::from(pair).map(show)))
}

fn elements(dtype: DType, bytes: &[u8]) -> impl Iterator<Item = Scalar> {
    bytes.chunks(dtype.bytes()).map(move |bytes| {
        Scalar::from_bits(dtype, bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte)))
    })
}

fn relative_tolerance(dtype: DType) -> f64 {
    match dtype {
        DType::F64 => 1e-9,
        DType::F32 => 1e-3,
        DType::F16 => 1e-2,
        DType::BF16 => 3e-2,
        _ => 0.25,
    }
}

/// The index of the element at `place` in row-major order.
fn index_of(mut place: usize, shape: &[usize]) -> Vec<usize> {
    let mut index = vec![0; shape.len()];
    for (position, &length) in index.iter_mut().zip(shape).rev() {
        (*position, place) = (place % length, place / length);
    }
    index
}
