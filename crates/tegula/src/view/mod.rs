//! Borrowed arrays with any strides.

mod exclusive;
mod gather;
mod layout;
#[cfg(feature = "ndarray")]
mod ndarray;
mod packed;
mod shared;
mod window;

pub use exclusive::ViewMut;
pub(crate) use layout::Layout;
pub(crate) use packed::pack;
pub(crate) use sealed::{Parts, Sealed};
pub use shared::View;
use window::Window;

use crate::Element;

/// What a kernel can read: a [`Tensor`](crate::Tensor), a [`View`], a [`ViewMut`], or a reference to one.
///
/// This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a tensor or view of `{T}`",
    note = "a host slice becomes a view through `View::from_slice(&elements, shape)?`"
)]
pub trait AsView<T: Element>: Sealed {
    /// Borrows all of it.
    fn view(&self) -> View<'_, T> {
        // SAFETY: the parts of every implementor describe elements of `T` that it may read.
        unsafe { View::new(Window::of(self.parts())) }
    }
}

/// What a kernel can write: a [`Tensor`](crate::Tensor), a [`ViewMut`], or a mutable reference to one.
///
/// This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a tensor or mutable view of `{T}`",
    note = "a host slice becomes one through `ViewMut::from_slice(&mut elements, shape)?`"
)]
pub trait AsViewMut<T: Element>: AsView<T> {
    /// Borrows all of it, to write to.
    fn view_mut(&mut self) -> ViewMut<'_, T> {
        // SAFETY: the parts of every implementor describe distinct elements of `T` that only it can reach.
        unsafe { ViewMut::new(Window::of((*self).parts())) }
    }
}

impl<V: Sealed + ?Sized> Sealed for &V {
    fn parts(&self) -> Parts<'_> {
        V::parts(self)
    }
}

impl<V: Sealed + ?Sized> Sealed for &mut V {
    fn parts(&self) -> Parts<'_> {
        V::parts(self)
    }
}

impl<T: Element, V: AsView<T> + ?Sized> AsView<T> for &V {}

impl<T: Element, V: AsView<T> + ?Sized> AsView<T> for &mut V {}

impl<T: Element, V: AsViewMut<T> + ?Sized> AsViewMut<T> for &mut V {}

mod sealed {
    use std::fmt;
    use std::sync::Arc;

    use super::Layout;
    use crate::memory::Allocation;
    use crate::{DType, Device};

    pub trait Sealed {
        fn parts(&self) -> Parts<'_>;
    }

    /// Where the elements of a tensor or view are.
    pub struct Parts<'a> {
        /// A host slice has none.
        pub(crate) device: Option<&'a Device>,
        /// Only a tensor's memory has one.
        pub(crate) owner: Option<&'a Arc<Allocation>>,
        pub(crate) address: *mut u8,
        pub(crate) layout: &'a Layout,
    }

    impl Parts<'_> {
        pub(crate) fn describe(&self, name: &str, dtype: DType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.debug_struct(name)
                .field("dtype", &dtype)
                .field("shape", &self.layout.shape())
                .field("strides", &self.layout.strides())
                .field("device", &self.device.map_or("host", Device::name))
                .finish()
        }
    }
}
