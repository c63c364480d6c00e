//! Views to write to.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Bound, RangeBounds};

use tegula_ir::binding::{Overlap, self_overlap};

use super::layout::Part;
use super::{AsView, AsViewMut, Layout, Parts, Sealed, View, Window};
use crate::{Device, Element, Error, Result};

/// A [`View`] that kernels can write to. Each index has its own element, which nothing else can reach.
///
/// Rearranging consumes it; call [`view_mut`](Self::view_mut) first to keep the original.
///
/// ```
/// use tegula::ViewMut;
///
/// let mut elements = [0.0f32; 8];
/// let (left, right) = ViewMut::from_slice(&mut elements, [2, 4])?.split_at(1, 3)?;
/// assert_eq!((left.shape(), right.shape()), (&[2, 3][..], &[2, 1][..]));
/// # tegula::Result::<()>::Ok(())
/// ```
pub struct ViewMut<'a, T> {
    window: Window<'a>,
    elements: PhantomData<&'a mut [T]>,
}

impl<'a, T: Element> ViewMut<'a, T> {
    /// # Safety
    ///
    /// The window's elements must be distinct, writable `T`s that nothing else reaches for `'a`.
    pub(super) unsafe fn new(window: Window<'a>) -> Self {
        Self { window, elements: PhantomData }
    }

    /// As [`View::from_slice`].
    pub fn from_slice(elements: &'a mut [T], shape: impl AsRef<[usize]>) -> Result<Self> {
        let layout = Layout::filled_by(shape.as_ref(), elements.len())?;
        let window = Window::in_slice(elements, 0, layout)?;
        // SAFETY: the window has each element of the slice once, and the slice is borrowed for `'a`.
        Ok(unsafe { Self::new(window) })
    }

    /// As [`View::from_strided_slice`], but also fails if two indices would share an element.
    pub fn from_strided_slice(
        elements: &'a mut [T],
        offset: usize,
        shape: impl AsRef<[usize]>,
        strides: impl AsRef<[isize]>,
    ) -> Result<Self> {
        let window = Window::in_slice(elements, offset, distinct(shape.as_ref(), strides.as_ref())?)?;
        // SAFETY: the window's elements are distinct and within the slice, which is borrowed for `'a`.
        Ok(unsafe { Self::new(window) })
    }

    /// As [`View::from_raw_parts`], but also fails if two indices would share an element.
    ///
    /// # Safety
    ///
    /// For `'a`, every element must be initialised memory of one allocation that `device` can read and write,
    /// and nothing else may read or write it. On a GPU, that also holds until the launches that use the view have
    /// run.
    pub unsafe fn from_raw_parts(
        device: &'a Device,
        address: *mut T,
        shape: impl AsRef<[usize]>,
        strides: impl AsRef<[isize]>,
    ) -> Result<Self> {
        let window = Window::on_device(device, address, distinct(shape.as_ref(), strides.as_ref())?)?;
        // SAFETY: the elements are distinct, and the caller promises the rest.
        Ok(unsafe { Self::new(window) })
    }

    /// Borrows the elements, to read.
    pub fn view(&self) -> View<'_, T> {
        AsView::view(self)
    }

    /// Borrows the elements for a shorter time.
    pub fn view_mut(&mut self) -> ViewMut<'_, T> {
        AsViewMut::view_mut(self)
    }

    /// The device that holds the elements, or `None` for a host slice.
    pub fn device(&self) -> Option<&'a Device> {
        self.window.device
    }

    /// The length of each dimension.
    pub fn shape(&self) -> &[usize] {
        self.window.layout.shape()
    }

    /// As [`View::strides`].
    pub fn strides(&self) -> &[isize] {
        self.window.layout.strides()
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.view().len()
    }

    /// As [`View::is_empty`].
    pub fn is_empty(&self) -> bool {
        self.view().is_empty()
    }

    /// As [`View::as_ptr`], to write through.
    pub fn as_mut_ptr(&mut self) -> *mut T {
        self.window.address.cast()
    }

    /// As [`View::to_vec`].
    pub fn to_vec(&self) -> Result<Vec<T>> {
        self.view().to_vec()
    }

    /// As [`View::slice`].
    pub fn slice(self, dimension: usize, range: impl RangeBounds<usize>) -> Result<Self> {
        self.part(|layout| layout.slice(dimension, range.start_bound(), range.end_bound()))
    }

    /// As [`View::select`].
    pub fn select(self, dimension: usize, index: usize) -> Result<Self> {
        self.part(|layout| layout.select(dimension, index))
    }

    /// As [`View::step_by`].
    pub fn step_by(self, dimension: usize, step: usize) -> Result<Self> {
        self.part(|layout| layout.step_by(dimension, step))
    }

    /// As [`View::flip`].
    pub fn flip(self, dimension: usize) -> Result<Self> {
        self.part(|layout| layout.flip(dimension))
    }

    /// As [`View::permute`].
    pub fn permute(self, order: impl AsRef<[usize]>) -> Result<Self> {
        self.part(|layout| layout.permute(order.as_ref()))
    }

    /// As [`View::reshape`].
    pub fn reshape(self, shape: impl AsRef<[usize]>) -> Result<Self> {
        self.part(|layout| layout.reshape(shape.as_ref()))
    }

    /// Cuts `dimension` into the indices before `index` and the rest. Both halves can go to one launch.
    pub fn split_at(self, dimension: usize, index: usize) -> Result<(Self, Self)> {
        let before = self.window.layout.slice(dimension, Bound::Unbounded, Bound::Excluded(&index))?;
        // SAFETY: each index has its own element, and the other half has none of these indices.
        let before = unsafe { Self::new(self.window.narrowed::<T>(before)?) };
        Ok((before, self.slice(dimension, index..)?))
    }

    /// `rearrange` must repeat no element.
    fn part(self, rearrange: impl FnOnce(Layout) -> Result<Part>) -> Result<Self> {
        Ok(Self { window: self.window.narrowed::<T>(rearrange(self.window.layout)?)?, ..self })
    }
}

fn distinct(shape: &[usize], strides: &[isize]) -> Result<Layout> {
    let layout = Layout::strided(shape, strides)?;
    let verb = match if layout.len() == 0 { Overlap::None } else { self_overlap(shape, strides) } {
        Overlap::None => return Ok(layout),
        Overlap::Certain => "reaches",
        Overlap::Possible => "may reach",
    };
    Err(Error::argument(format!("the shape {shape:?} with strides {strides:?} {verb} an element twice"))
        .with_help("only a read-only `View` can repeat elements"))
}

impl<T: Element> Sealed for ViewMut<'_, T> {
    #[inline]
    fn parts(&self) -> Parts<'_> {
        self.window.parts()
    }
}

impl<T: Element> AsView<T> for ViewMut<'_, T> {}

impl<T: Element> AsViewMut<T> for ViewMut<'_, T> {}

impl<T: Element> fmt::Debug for ViewMut<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.parts().describe("ViewMut", T::DTYPE, f)
    }
}
