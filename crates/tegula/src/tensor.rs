//! Arrays that own their memory.

use std::fmt;
use std::marker::PhantomData;

use crate::memory::{Allocation, out_of_memory};
use crate::view::{Layout, Parts, Sealed};
use crate::{AsView, AsViewMut, Device, Element, Result, View, ViewMut};

/// An array of up to 8 dimensions that owns its memory on a [`Device`].
///
/// Its elements are in row-major order, with no gaps, from an address that is a multiple of 64. For another
/// order, or a part, take a [`view`](Self::view).
///
/// ```
/// use tegula::{Device, Tensor};
///
/// let matrix = Tensor::from_slice(&Device::best()?, &[1, 2, 3, 4, 5, 6], [2, 3])?;
/// assert_eq!(matrix.view().permute([1, 0])?.to_vec()?, [1, 4, 2, 5, 3, 6]);
/// # tegula::Result::<()>::Ok(())
/// ```
pub struct Tensor<T> {
    device: Device,
    memory: Allocation,
    layout: Layout,
    element: PhantomData<T>,
}

impl<T: Element> Tensor<T> {
    /// A tensor of zeros. Fails if there is not enough memory.
    pub fn zeros(device: &Device, shape: impl AsRef<[usize]>) -> Result<Self> {
        Self::with_layout(device, Layout::row_major(shape.as_ref())?)
    }

    /// A copy of `elements`, which are in row-major order and must fill `shape` exactly.
    pub fn from_slice(device: &Device, elements: &[T], shape: impl AsRef<[usize]>) -> Result<Self> {
        let mut tensor = Self::with_layout(device, Layout::filled_by(shape.as_ref(), elements.len())?)?;
        tensor.copy_from_slice(elements)?;
        Ok(tensor)
    }

    fn with_layout(device: &Device, layout: Layout) -> Result<Self> {
        let bytes = layout.len() as u128 * size_of::<T>() as u128;
        let memory = Allocation::zeroed(usize::try_from(bytes).map_err(|_| out_of_memory(bytes))?)?;
        Ok(Self { device: device.clone(), memory, layout, element: PhantomData })
    }

    /// Replaces every element with those of a slice of the same length, in row-major order.
    pub fn copy_from_slice(&mut self, elements: &[T]) -> Result<()> {
        Layout::filled_by(self.shape(), elements.len())?;
        // SAFETY: the memory holds just that many aligned elements, and `self` is borrowed exclusively.
        unsafe {
            self.memory.start().cast::<T>().copy_from_nonoverlapping(elements.as_ptr(), elements.len())
        };
        Ok(())
    }

    /// Copies the elements to the host, in row-major order.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        self.view().to_vec()
    }

    /// Borrows the whole tensor.
    pub fn view(&self) -> View<'_, T> {
        AsView::view(self)
    }

    /// Borrows the whole tensor, to write to.
    pub fn view_mut(&mut self) -> ViewMut<'_, T> {
        AsViewMut::view_mut(self)
    }

    /// The device that holds the elements.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The length of each dimension.
    pub fn shape(&self) -> &[usize] {
        self.layout.shape()
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.layout.len()
    }

    /// Whether some dimension has length zero.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

impl<T: Element> Sealed for Tensor<T> {
    #[inline]
    fn parts(&self) -> Parts<'_> {
        Parts { device: Some(&self.device), address: self.memory.start(), layout: &self.layout }
    }
}

impl<T: Element> AsView<T> for Tensor<T> {}

impl<T: Element> AsViewMut<T> for Tensor<T> {}

impl<T: Element> fmt::Debug for Tensor<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.parts().describe("Tensor", T::DTYPE, f)
    }
}
