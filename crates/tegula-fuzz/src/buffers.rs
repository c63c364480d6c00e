//! The memory of one run.

use fastrand::Rng;
use tegula_ir::{Argument, DType, Scalar, TensorArgument};

use crate::contents::Contents;
use crate::layout::Layout;

/// Around an input: a NaN of every float type, so that a stray read spoils a result.
const INPUT_POISON: u8 = 0xFF;
/// Around an output: something else, so that a stray copy shows too.
const OUTPUT_POISON: u8 = 0xFE;

const LINE_BYTES: usize = 64;

/// The arguments of a case, with their padding and guard elements.
#[derive(Clone, Debug)]
pub struct Buffers {
    /// One for each parameter.
    pub(crate) slots: Vec<Slot>,
}

#[derive(Clone, Debug)]
pub(crate) enum Slot {
    Scalar(Scalar),
    Tensor(Buffer),
}

#[derive(Clone, Debug)]
pub(crate) struct Buffer {
    pub(crate) dtype: DType,
    pub(crate) layout: Layout,
    lines: Vec<Line>,
}

/// Aligned, so that a seed always gives its arguments the same alignment.
#[derive(Clone, Copy, Debug)]
#[repr(C, align(64))]
struct Line([u8; LINE_BYTES]);

impl Buffers {
    /// What to launch the kernel with.
    pub fn arguments(&mut self) -> Vec<Argument<'_>> {
        let arguments = self.slots.iter_mut().map(|slot| match slot {
            Slot::Scalar(scalar) => Argument::Scalar(*scalar),
            Slot::Tensor(Buffer { dtype, layout, lines }) => Argument::Tensor(TensorArgument {
                address: lines.as_mut_ptr().cast::<u8>().wrapping_add(layout.origin * dtype.bytes()),
                dtype: *dtype,
                shape: &layout.shape,
                strides: &layout.strides,
            }),
        });
        arguments.collect()
    }

    /// All the memory of each tensor, padding and guards included.
    pub fn memory(&mut self) -> Vec<&mut [u8]> {
        let tensors = self.slots.iter_mut().filter_map(|slot| match slot {
            Slot::Scalar(_) => None,
            Slot::Tensor(Buffer { lines, .. }) => Some(lines.as_mut_slice()),
        });
        // SAFETY: a `Line` is an array of bytes with no padding, and the slice keeps its borrow.
        let bytes = |lines: &mut [Line]| unsafe {
            std::slice::from_raw_parts_mut(lines.as_mut_ptr().cast(), size_of_val(lines))
        };
        tensors.map(bytes).collect()
    }
}

impl Buffer {
    pub(crate) fn new(
        dtype: DType,
        layout: Layout,
        contents: Contents,
        is_output: bool,
        rng: &mut Rng,
    ) -> Self {
        let (width, poison) = (dtype.bytes(), if is_output { OUTPUT_POISON } else { INPUT_POISON });
        let mut lines = vec![Line([poison; LINE_BYTES]); (layout.capacity * width).div_ceil(LINE_BYTES)];
        for first in layout.places().into_iter().map(|place| place * width) {
            let element = &mut lines[first / LINE_BYTES].0[first % LINE_BYTES..][..width];
            element.copy_from_slice(&contents.bits(dtype, rng).to_le_bytes()[..width]);
        }
        Self { dtype, layout, lines }
    }

    /// The bits at every place of the buffer.
    pub(crate) fn elements(&self) -> impl Iterator<Item = u64> + '_ {
        let elements = self.lines.iter().flat_map(|line| line.0.chunks(self.dtype.bytes()));
        elements.map(|bytes| bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte)))
    }
}
