//! Arrays that own their memory.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use crate::memory::{Allocation, out_of_memory};
use crate::view::{Layout, Parts, Sealed, pack};
use crate::{AsView, AsViewMut, Device, Element, Result, View, ViewMut, graph};

/// An array of up to 8 dimensions that owns its memory on a [`Device`].
///
/// Its elements are in row-major order, with no gaps, from an address that is a multiple of 64. For another
/// order, or a part, take a [`view`](Self::view). Elements of 4 bits lie two to a byte, and each row starts a byte.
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
    /// Shared only with graphs.
    memory: Arc<Allocation>,
    layout: Layout,
    element: PhantomData<T>,
}

impl<T: Element> Tensor<T> {
    /// A tensor of zeros. Fails if there is not enough memory.
    pub fn zeros(device: &Device, shape: impl AsRef<[usize]>) -> Result<Self> {
        let tensor = Self::new(device, Layout::row_major(shape.as_ref())?, Allocation::zeroed)?;
        graph::note_zeros(device, &tensor.memory);
        Ok(tensor)
    }

    /// A copy of `elements`, which are in row-major order and must fill `shape` exactly.
    pub fn from_slice(device: &Device, elements: &[T], shape: impl AsRef<[usize]>) -> Result<Self> {
        let layout = Layout::filled_by(shape.as_ref(), elements.len())?;
        let mut tensor = Self::new(device, layout, Allocation::to_overwrite)?;
        tensor.copy_from_slice(elements)?;
        Ok(tensor)
    }

    fn new(
        device: &Device,
        layout: Layout,
        allocate: fn(&Device, usize) -> Result<Allocation>,
    ) -> Result<Self> {
        let layout = if T::DTYPE.is_packed() { Layout::packed(layout.shape())? } else { layout };
        let count = if T::DTYPE.is_packed() { layout.packed_bytes() } else { layout.len() };
        let bytes = count as u128 * size_of::<T>() as u128;
        let memory = Arc::new(allocate(device, usize::try_from(bytes).map_err(|_| out_of_memory(bytes))?)?);
        Ok(Self { device: device.clone(), memory, layout, element: PhantomData })
    }

    /// Replaces every element with those of a slice of the same length, in row-major order.
    pub fn copy_from_slice(&mut self, elements: &[T]) -> Result<()> {
        Layout::filled_by(self.shape(), elements.len())?;
        graph::refuse_while_recording(&self.device, "a copy from the host")?;
        let packed = T::DTYPE.is_packed().then(|| pack(elements, self.shape())).transpose()?;
        // SAFETY: elements have no padding.
        let plain = unsafe { std::slice::from_raw_parts(elements.as_ptr().cast(), size_of_val(elements)) };
        let bytes = packed.as_deref().unwrap_or(plain);
        // SAFETY: the memory holds just that many bytes, and `self` is borrowed exclusively.
        unsafe { self.device.backend().upload(bytes, self.memory.start()) }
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
        let Self { device, memory, layout, .. } = self;
        Parts { device: Some(device), owner: Some(memory), address: memory.start(), layout }
    }
}

impl<T: Element> AsView<T> for Tensor<T> {}

impl<T: Element> AsViewMut<T> for Tensor<T> {}

impl<T: Element> fmt::Debug for Tensor<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.parts().describe("Tensor", T::DTYPE, f)
    }
}
