//! What both kinds of view are made of.

use std::sync::Arc;

use super::layout::Part;
use super::{Layout, Parts};
use crate::memory::Allocation;
use crate::{Device, Element, Error, Result};

/// Where some elements are, without the right to touch them.
#[derive(Clone, Copy)]
pub(super) struct Window<'a> {
    /// A host slice has none.
    pub(super) device: Option<&'a Device>,
    /// Only a tensor's memory has one.
    owner: Option<&'a Arc<Allocation>>,
    /// The element at index zero. It may dangle if there are no elements.
    pub(super) address: *mut u8,
    pub(super) layout: Layout,
}

// SAFETY: a window only describes memory. The view that holds it acts as a reference to the elements.
unsafe impl Send for Window<'_> {}
// SAFETY: as above.
unsafe impl Sync for Window<'_> {}

impl<'a> Window<'a> {
    pub(super) fn of(parts: Parts<'a>) -> Self {
        Self { device: parts.device, owner: parts.owner, address: parts.address, layout: *parts.layout }
    }

    /// Checks that every element is within `slice`.
    pub(super) fn in_slice<T: Element>(slice: *mut [T], offset: usize, layout: Layout) -> Result<Self> {
        if let Some(reach) = layout.reach() {
            let [first, last] = [reach.start(), reach.end()].map(|&end| offset as i128 + end as i128);
            if first < 0 || last >= slice.len() as i128 {
                let (shape, strides, length) = (layout.shape(), layout.strides(), slice.len());
                return Err(Error::argument(format!(
                    "the shape {shape:?} with strides {strides:?} from offset {offset} covers the elements \
                     {first}..={last}, but the slice has {length}"
                )));
            }
        }
        Self::on_host(slice.cast::<T>().wrapping_add(offset), layout)
    }

    /// The layout counts Rust's values, of which a 4-bit one takes a whole byte.
    pub(super) fn on_host<T: Element>(address: *mut T, layout: Layout) -> Result<Self> {
        let layout = if T::DTYPE.is_packed() { layout.low_halves()? } else { layout };
        Ok(Self { device: None, owner: None, address: address.cast(), layout })
    }

    pub(super) fn on_device<T>(device: &'a Device, address: *mut T, layout: Layout) -> Result<Self> {
        if layout.len() > 0 && !address.is_aligned() {
            let alignment = align_of::<T>();
            return Err(Error::argument(format!(
                "the address {address:p} is not aligned to {alignment} bytes"
            )));
        }
        Ok(Self { device: Some(device), owner: None, address: address.cast(), layout })
    }

    #[inline]
    pub(super) fn parts(&self) -> Parts<'_> {
        Parts { device: self.device, owner: self.owner, address: self.address, layout: &self.layout }
    }

    /// The window on a part of this one's layout, whose elements are `T`s.
    pub(super) fn narrowed<T: Element>(self, (layout, offset): Part) -> Result<Self> {
        let is_packed = T::DTYPE.is_packed();
        if is_packed && offset & 1 != 0 && layout.len() > 0 {
            return Err(Error::argument(format!(
                "this part of a {} view would start in the middle of a byte",
                T::DTYPE
            ))
            .with_help("start at an even index, or add the odd one to the index in the kernel"));
        }
        let address = self.address.cast::<T>().wrapping_offset(offset >> u32::from(is_packed));
        Ok(Self { address: address.cast(), layout, ..self })
    }
}
