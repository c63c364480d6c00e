//! Arguments whose types are checked at run time.

use std::sync::Arc;

use tegula_ir::{Argument, Scalar, TensorArgument};

use crate::memory::Allocation;
use crate::view::Parts;
use crate::{AsView, AsViewMut, DType, Device, Element};

/// One argument of [`Kernel::launch`](crate::Kernel::launch): a borrowed tensor or view, or a scalar.
#[derive(Debug)]
pub struct Arg<'a> {
    pub(crate) argument: Argument<'a>,
    /// Scalars and host slices have none.
    pub(crate) device: Option<&'a Device>,
    /// Only a tensor's memory has one.
    pub(crate) owner: Option<&'a Arc<Allocation>>,
    pub(crate) writable: bool,
}

// SAFETY: an `Arg` acts as a shared or exclusive reference to elements, which are all `Send` and `Sync`.
unsafe impl Send for Arg<'_> {}
// SAFETY: as above. Only a launch writes the elements, and it borrows the `Arg` mutably.
unsafe impl Sync for Arg<'_> {}

/// A scalar whose type is known only at run time.
#[inline]
pub fn scalar_argument<'a>(value: Scalar) -> Arg<'a> {
    Arg { argument: Argument::Scalar(value), device: None, owner: None, writable: false }
}

impl<'a> Arg<'a> {
    /// A tensor or view that the kernel reads.
    #[inline]
    pub fn input<T: Element>(tensor: &'a (dyn AsView<T> + '_)) -> Self {
        Self::tensor(tensor.parts(), T::DTYPE, false)
    }

    /// A tensor or view that the kernel may write.
    #[inline]
    pub fn output<T: Element>(tensor: &'a mut (dyn AsViewMut<T> + '_)) -> Self {
        Self::tensor((*tensor).parts(), T::DTYPE, true)
    }

    /// A scalar, which must have exactly its parameter's type.
    #[inline]
    pub fn scalar(value: impl Element) -> Self {
        scalar_argument(value.to_scalar())
    }

    /// Foreign memory whose element type is known only at run time.
    ///
    /// `address` is that of the element at index zero, and strides count elements. The launch checks the
    /// alignment, that only a `writable` argument is an output, and that no output overlaps another argument.
    ///
    /// # Safety
    ///
    /// Every element must be in one allocation that `device` can read, and write if `writable`. It must be
    /// initialised, unless the kernel writes it before any read. For `'a`, the memory must stay allocated, and
    /// while a launch runs nothing else may write it, or read it if it is an output. A `bool` may be any byte.
    ///
    /// On a GPU a launch runs after it returns, so these promises hold in the order of the stream that it is given
    /// to: the memory may be freed, written or read only by work that is ordered after it.
    #[inline]
    pub unsafe fn from_raw_parts(
        device: &'a Device,
        address: *mut u8,
        dtype: DType,
        shape: &'a [usize],
        strides: &'a [isize],
        writable: bool,
    ) -> Self {
        let argument = Argument::Tensor(TensorArgument { address, dtype, shape, strides });
        Self { argument, device: Some(device), owner: None, writable }
    }

    pub(crate) fn is_host_slice(&self) -> bool {
        self.device.is_none() && matches!(self.argument, Argument::Tensor(_))
    }

    #[inline]
    fn tensor(Parts { device, owner, address, layout }: Parts<'a>, dtype: DType, writable: bool) -> Self {
        let tensor = TensorArgument { address, dtype, shape: layout.shape(), strides: layout.strides() };
        Self { argument: Argument::Tensor(tensor), device, owner, writable }
    }
}
