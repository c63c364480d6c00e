//! Elements of 4 bits, two to a byte with the first in the low half.
//!
//! Strides count elements, as for every type, and a view starts on a byte. A Rust value has a byte to itself, so
//! a slice of them is viewed with even strides, which pass over the high halves.

use std::ops::Bound;

use super::{Layout, View, Window};
use crate::memory::out_of_memory;
use crate::{DType, Element, Error, Result};

impl<'a> View<'a, u8> {
    /// The same bytes as elements of another type of 8 or 4 bits, such as weights that were loaded as bytes.
    ///
    /// For a 4-bit type the last dimension must be dense, and becomes twice as long. Fails for `bool`.
    ///
    /// ```
    /// use tegula::{View, u4};
    ///
    /// let halves = View::from_slice(&[0x21u8, 0x43], [1, 2])?.reinterpret::<u4>()?;
    /// assert_eq!(halves.shape(), [1, 4]);
    /// assert_eq!(halves.to_vec()?, [1, 2, 3, 4].map(u4::from_bits));
    /// # tegula::Result::<()>::Ok(())
    /// ```
    pub fn reinterpret<T: Element>(self) -> Result<View<'a, T>> {
        let mut window = self.window;
        if T::DTYPE.bits() > 8 || T::DTYPE == DType::Bool {
            return Err(Error::argument(format!("bytes cannot be viewed as {}", T::DTYPE))
                .with_help("`reinterpret` gives numbers of 8 or 4 bits"));
        }
        if T::DTYPE.is_packed() {
            window.layout = window.layout.in_halves()?;
        }
        // SAFETY: the window has the same bytes, and any bits are a `T`.
        Ok(unsafe { View::new(window) })
    }
}

impl Layout {
    /// Row-major, with each row starting on a byte.
    pub(crate) fn packed(shape: &[usize]) -> Result<Self> {
        let mut padded = Self::row_major(shape)?.shape().to_vec();
        if let Some(last) = padded.last_mut() {
            *last += *last % 2;
        }
        Self::strided(shape, Self::row_major(&padded)?.strides())
    }

    /// The bytes that a [`packed`](Self::packed) layout takes.
    pub(crate) fn packed_bytes(&self) -> usize {
        self.reach().map_or(0, |reach| reach.end().cast_unsigned() / 2 + 1)
    }

    /// The low halves of this layout's bytes.
    pub(super) fn low_halves(self) -> Result<Self> {
        let strides: Vec<isize> = self.strides().iter().map(|stride| stride.saturating_mul(2)).collect();
        Self::strided(self.shape(), &strides)
    }

    /// Both halves of this layout's bytes.
    fn in_halves(self) -> Result<Self> {
        let (mut shape, mut strides) = (self.shape().to_vec(), self.low_halves()?.strides().to_vec());
        match (shape.last_mut(), strides.last_mut()) {
            (Some(length), Some(stride)) if *length <= 1 || *stride == 2 || self.len() == 0 => {
                (*length, *stride) = (2 * *length, 1);
                Self::strided(&shape, &strides)
            }
            _ => Err(Error::argument(format!(
                "the shape {:?} with strides {:?} has no dense last dimension to hold 4-bit elements",
                self.shape(),
                self.strides()
            ))
            .with_help("`reinterpret` the bytes as they lie, and `permute` afterwards")),
        }
    }
}

/// The bytes of a [`Layout::packed`] of `shape`, which `elements` fill.
pub(crate) fn pack<T: Element>(elements: &[T], shape: &[usize]) -> Result<Vec<u8>> {
    let row_length = shape.last().map_or(1, |&length| length.max(1));
    let byte =
        |pair: &[T]| pair.iter().rfold(0, |high, element| high << 4 | element.to_scalar().bits() as u8);
    let mut bytes = with_room(Layout::packed(shape)?.packed_bytes())?;
    bytes.extend(elements.chunks(row_length).flat_map(|row| row.chunks(2)).map(byte));
    Ok(bytes)
}

/// Copies the elements to the host in row-major order, each into a byte.
pub(super) fn unpack<T: Element>(view: &View<'_, T>) -> Result<Vec<u8>> {
    let (layout, mut elements) = (view.window.layout, with_room(view.len())?);
    // Whole bytes are fetched for every index, and each element then picked from its own. An odd stride moves
    // by whole bytes only every second step, so that dimension's even and odd indices are fetched apart.
    elements.resize(view.len(), 0);
    if !elements.is_empty() {
        unpack_part(view.window, (layout, 0), (Layout::row_major(layout.shape())?, 0), &mut elements)?;
    }
    Ok(elements)
}

fn unpack_part(
    window: Window<'_>,
    (source, offset): (Layout, isize),
    (target, target_offset): (Layout, isize),
    elements: &mut [u8],
) -> Result<()> {
    let (shape, strides) = (source.shape(), source.strides());
    if let Some(odd) = (0..shape.len()).find(|&dimension| shape[dimension] > 1 && strides[dimension] & 1 != 0)
    {
        for first in [0, 1] {
            let alternate = |layout: Layout, offset: isize| -> Result<_> {
                let (rest, skipped) = layout.slice(odd, Bound::Included(&first), Bound::Unbounded)?;
                Ok((rest.step_by(odd, 2)?.0, offset + skipped))
            };
            unpack_part(window, alternate(source, offset)?, alternate(target, target_offset)?, elements)?;
        }
        return Ok(());
    }
    let byte_strides: Vec<isize> = strides.iter().map(|stride| stride >> 1).collect();
    let bytes = window.narrowed::<u8>((Layout::strided(shape, &byte_strides)?, offset >> 1))?;
    // SAFETY: each of these bytes holds an element of the view.
    let bytes = unsafe { View::<u8>::new(bytes) }.to_vec()?;
    for (mut number, byte) in bytes.into_iter().enumerate() {
        let mut place = target_offset.cast_unsigned();
        for (&length, &stride) in shape.iter().zip(target.strides()).rev() {
            place += number % length * stride.cast_unsigned();
            number /= length;
        }
        elements[place] = byte >> ((offset & 1) * 4) & 0xf;
    }
    Ok(())
}

fn with_room(count: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(count).map_err(|_| out_of_memory(count as u128))?;
    Ok(bytes)
}
