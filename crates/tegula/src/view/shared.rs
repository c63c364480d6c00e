//! Views to read from.

use std::fmt;
use std::marker::PhantomData;
use std::ops::RangeBounds;

use super::gather::{download, gather};
use super::layout::Part;
use super::packed::unpack;
use super::{AsView, Layout, Parts, Sealed, Window};
use crate::memory::out_of_memory;
use crate::{DType, Device, Element, Result, graph};

/// Borrowed elements of a [`Tensor`](crate::Tensor) or a host slice, with any strides and up to 8 dimensions.
///
/// Making or rearranging a view neither copies nor allocates.
///
/// ```
/// use tegula::View;
///
/// let matrix = View::from_slice(&[1, 2, 3, 4, 5, 6], [2, 3])?;
/// assert_eq!(matrix.slice(1, 1..)?.flip(0)?.to_vec()?, [5, 6, 2, 3]);
/// # tegula::Result::<()>::Ok(())
/// ```
#[derive(Clone, Copy)]
pub struct View<'a, T> {
    pub(super) window: Window<'a>,
    elements: PhantomData<&'a [T]>,
}

impl<'a, T: Element> View<'a, T> {
    /// # Safety
    ///
    /// The window's elements must be `T`s that stay readable and unchanged for `'a`.
    pub(super) unsafe fn new(window: Window<'a>) -> Self {
        Self { window, elements: PhantomData }
    }

    /// Views a host slice, whose elements are in row-major order and must fill `shape` exactly.
    ///
    /// Such a view suits the CPU and the reference device. It joins whichever the other arguments of a launch
    /// are on, and runs on the CPU if they are host slices too.
    pub fn from_slice(elements: &'a [T], shape: impl AsRef<[usize]>) -> Result<Self> {
        Self::in_slice(elements, 0, Layout::filled_by(shape.as_ref(), elements.len())?)
    }

    /// Views a host slice so that the index `[i, j]` is `elements[offset + i * strides[0] + j * strides[1]]`.
    ///
    /// Strides may be negative or zero. Fails if any element would be outside the slice.
    pub fn from_strided_slice(
        elements: &'a [T],
        offset: usize,
        shape: impl AsRef<[usize]>,
        strides: impl AsRef<[isize]>,
    ) -> Result<Self> {
        Self::in_slice(elements, offset, Layout::strided(shape.as_ref(), strides.as_ref())?)
    }

    fn in_slice(elements: &'a [T], offset: usize, layout: Layout) -> Result<Self> {
        let window = Window::in_slice(std::ptr::from_ref(elements).cast_mut(), offset, layout)?;
        // SAFETY: the window is within the slice, which is borrowed for `'a`.
        Ok(unsafe { Self::new(window) })
    }

    /// Views foreign memory. `address` is that of the element at index zero, and strides count elements.
    ///
    /// # Safety
    ///
    /// For `'a`, every element must be initialised memory of one allocation that `device` can read, and nothing
    /// may write to it. A `bool` may be any byte. On a GPU, that also holds until the launches that use the view
    /// have run.
    pub unsafe fn from_raw_parts(
        device: &'a Device,
        address: *const T,
        shape: impl AsRef<[usize]>,
        strides: impl AsRef<[isize]>,
    ) -> Result<Self> {
        let layout = Layout::strided(shape.as_ref(), strides.as_ref())?;
        let window = Window::on_device(device, address.cast_mut(), layout)?;
        // SAFETY: the caller promises just this.
        Ok(unsafe { Self::new(window) })
    }

    /// The device that holds the elements, or `None` for a host slice.
    pub fn device(&self) -> Option<&'a Device> {
        self.window.device
    }

    /// The length of each dimension.
    pub fn shape(&self) -> &[usize] {
        self.window.layout.shape()
    }

    /// The distance, in elements, between neighbours along each dimension.
    pub fn strides(&self) -> &[isize] {
        self.window.layout.strides()
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.window.layout.len()
    }

    /// Whether some dimension has length zero.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The address, on the view's device, of the element at index zero. It may dangle if the view is empty.
    ///
    /// A [`Graph`](crate::Graph) that writes the elements does so whenever it is replayed, despite this borrow.
    pub fn as_ptr(&self) -> *const T {
        self.window.address.cast()
    }

    /// Keeps the indices of `dimension` that are in `range`, which must lie within it.
    pub fn slice(self, dimension: usize, range: impl RangeBounds<usize>) -> Result<Self> {
        self.part(self.window.layout.slice(dimension, range.start_bound(), range.end_bound()))
    }

    /// Keeps one index of `dimension`, and drops that dimension.
    pub fn select(self, dimension: usize, index: usize) -> Result<Self> {
        self.part(self.window.layout.select(dimension, index))
    }

    /// Keeps the indices 0, `step`, `2 * step` and so on of `dimension`.
    pub fn step_by(self, dimension: usize, step: usize) -> Result<Self> {
        self.part(self.window.layout.step_by(dimension, step))
    }

    /// Reverses `dimension`.
    pub fn flip(self, dimension: usize) -> Result<Self> {
        self.part(self.window.layout.flip(dimension))
    }

    /// Makes dimension `order[i]` the new dimension `i`, so `[1, 0]` transposes a matrix.
    pub fn permute(self, order: impl AsRef<[usize]>) -> Result<Self> {
        self.part(self.window.layout.permute(order.as_ref()))
    }

    /// Gives the same elements, in the same row-major order, another shape. Fails if that would take a copy.
    pub fn reshape(self, shape: impl AsRef<[usize]>) -> Result<Self> {
        self.part(self.window.layout.reshape(shape.as_ref()))
    }

    /// Repeats the view along its dimensions of length 1 and along new leading ones, as NumPy does.
    pub fn broadcast(self, shape: impl AsRef<[usize]>) -> Result<Self> {
        self.part(self.window.layout.broadcast(shape.as_ref()))
    }

    /// Cuts `dimension` into the indices before `index` and the rest.
    pub fn split_at(self, dimension: usize, index: usize) -> Result<(Self, Self)> {
        Ok((self.slice(dimension, ..index)?, self.slice(dimension, index..)?))
    }

    fn part(self, part: Result<Part>) -> Result<Self> {
        Ok(Self { window: self.window.narrowed::<T>(part?)?, ..self })
    }

    /// Copies the elements to the host, in row-major order.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        let gpu = self.device().map(Device::backend).filter(|backend| !backend.is_host());
        self.device().map_or(Ok(()), |device| graph::refuse_while_recording(device, "a copy to the host"))?;
        let count = self.len();
        let mut elements = Vec::<T>::new();
        elements
            .try_reserve_exact(count)
            .map_err(|_| out_of_memory(count as u128 * size_of::<T>() as u128))?;
        if count == 0 {
            gpu.map_or(Ok(()), |gpu| gpu.synchronize())?;
            return Ok(elements);
        }
        let flat = self.reshape([count]).unwrap_or(*self);
        let copy = elements.as_mut_ptr();
        // SAFETY: the view's elements are readable on its device, and the vector has room for them. Each becomes a
        // valid `T` before the length is set: any bits are one, except for `bool`, whose bytes are made 0 or 1.
        unsafe {
            if T::DTYPE.is_packed() {
                copy.cast::<u8>().copy_from_nonoverlapping(unpack(self)?.as_ptr(), count);
            } else if let Some(gpu) = gpu {
                download(gpu, flat.as_ptr(), flat.shape(), flat.strides(), copy)?;
            } else {
                let _turn = graph::host_turn();
                gather(flat.as_ptr(), flat.shape(), flat.strides(), copy)?;
            }
            if T::DTYPE == DType::Bool {
                for byte in std::slice::from_raw_parts_mut(copy.cast::<u8>(), count) {
                    *byte = u8::from(*byte != 0);
                }
            }
            elements.set_len(count);
        }
        Ok(elements)
    }
}

impl<T: Element> Sealed for View<'_, T> {
    #[inline]
    fn parts(&self) -> Parts<'_> {
        self.window.parts()
    }
}

impl<T: Element> AsView<T> for View<'_, T> {}

impl<T: Element> fmt::Debug for View<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.parts().describe("View", T::DTYPE, f)
    }
}
