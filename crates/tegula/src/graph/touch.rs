//! The memory that a step uses.

use std::ops::Range;

use tegula_ir::TensorArgument;

use crate::measure::span;

/// One tensor of a step, as a range of addresses.
pub(crate) struct Touch {
    /// Among the step's arguments.
    pub(crate) place: usize,
    /// Of the element at index zero.
    pub(crate) address: *mut u8,
    pub(crate) span: Range<usize>,
    pub(crate) reads: bool,
    pub(crate) writes: bool,
}

impl Touch {
    pub(crate) fn reading(tensor: TensorArgument<'_>) -> Self {
        Self { place: 0, address: tensor.address, span: span(tensor), reads: true, writes: false }
    }

    pub(crate) fn overlaps(&self, other: &Range<usize>) -> bool {
        self.span.start.max(other.start) < self.span.end.min(other.end)
    }
}
