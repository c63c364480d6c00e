//! Views of `ndarray`'s arrays.

use ndarray::{ArrayView, ArrayViewMut, Dimension};

use super::{Layout, View, ViewMut, Window};
use crate::{Element, Result};

impl<'a, T: Element> View<'a, T> {
    /// Views an `ndarray` array, given by reference, or a view of one. It copies nothing, whatever the strides.
    ///
    /// Like a [host slice](Self::from_slice), it suits the CPU and the reference device. Fails if it has more than 8
    /// dimensions. This needs the feature `ndarray`.
    pub fn from_ndarray<D: Dimension>(array: impl Into<ArrayView<'a, T, D>>) -> Result<Self> {
        let array = array.into();
        let window =
            Window::on_host(array.as_ptr().cast_mut(), Layout::strided(array.shape(), array.strides())?)?;
        // SAFETY: these are the elements of a view that borrows them for `'a`.
        Ok(unsafe { Self::new(window) })
    }
}

impl<'a, T: Element> ViewMut<'a, T> {
    /// As [`View::from_ndarray`], for kernels to write to.
    pub fn from_ndarray<D: Dimension>(array: impl Into<ArrayViewMut<'a, T, D>>) -> Result<Self> {
        let mut array = array.into();
        let window = Window::on_host(array.as_mut_ptr(), Layout::strided(array.shape(), array.strides())?)?;
        // SAFETY: a mutable view's elements are distinct, and it borrows them exclusively for `'a`.
        Ok(unsafe { Self::new(window) })
    }
}
