//! What a launch passes, in a form that every device understands.

use crate::{DType, Scalar};

/// One argument, at the place of its [parameter](crate::Kernel::params).
#[derive(Clone, Copy, Debug)]
pub enum Argument<'a> {
    Tensor(TensorArgument<'a>),
    Scalar(Scalar),
}

/// A strided view of device memory.
#[derive(Clone, Copy, Debug)]
pub struct TensorArgument<'a> {
    /// The element at index zero, aligned to its own size or to a byte. It need not be readable if the view is empty.
    pub address: *mut u8,
    pub dtype: DType,
    pub shape: &'a [usize],
    /// In elements. Any sign. Those of a 4-bit type are even, but for one that may be 1.
    pub strides: &'a [isize],
}
