//! A dense array in host memory.

use std::fmt;
use std::ops::Range;

use tegula::{DType, View};

use crate::bytes::Bytes;
use crate::error::{Result, error};
use crate::progress::{CHUNK_BYTES, Progress};
use crate::shape;

/// Which index runs fastest in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Order {
    /// The last, as in C.
    RowMajor,
    /// The first, as in Fortran.
    ColumnMajor,
    /// As in C, but with the last two dimensions swapped.
    Transposed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ByteOrder {
    Little,
    Big,
}

impl ByteOrder {
    pub(crate) const NATIVE: Self = if cfg!(target_endian = "big") { Self::Big } else { Self::Little };
}

/// What an array is, apart from its elements.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Layout {
    pub(crate) dtype: DType,
    pub(crate) shape: Vec<usize>,
    pub(crate) order: Order,
}

impl Layout {
    pub(crate) fn row_major(dtype: DType, shape: Vec<usize>) -> Self {
        Self { dtype, shape, order: Order::RowMajor }
    }

    pub(crate) fn byte_count(&self) -> Result<usize> {
        shape::byte_count(self.dtype, &self.shape)
    }

    /// In elements.
    pub(crate) fn strides(&self) -> Result<Vec<isize>> {
        self.byte_count()?;
        let mut fastest_first: Vec<usize> = (0..self.shape.len()).rev().collect();
        match self.order {
            Order::ColumnMajor => fastest_first.reverse(),
            Order::Transposed if self.shape.len() >= 2 => fastest_first.swap(0, 1),
            Order::RowMajor | Order::Transposed => {}
        }
        let mut strides = vec![0; self.shape.len()];
        let mut stride = 1;
        for dimension in fastest_first {
            strides[dimension] = stride;
            stride *= self.shape[dimension].max(1).cast_signed();
        }
        Ok(strides)
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.dtype, shape::spell(&self.shape))
    }
}

/// Its elements are aligned and in this machine's byte order, and each `bool` is 0 or 1.
#[derive(Clone)]
pub(crate) struct Array {
    layout: Layout,
    data: Bytes,
}

impl Array {
    /// Uses `data` in place if it can, and otherwise a mended copy.
    pub(crate) fn new(layout: Layout, data: Bytes, byte_order: ByteOrder) -> Result<Self> {
        let needed = layout.byte_count()?;
        if data.len() != needed {
            return Err(error!("{layout} takes {needed} bytes, but there are {}", data.len()));
        }
        let width = shape::element_bytes(layout.dtype);
        let swapped = width > 1 && byte_order != ByteOrder::NATIVE;
        let loose_bools = layout.dtype == DType::Bool && data.iter().any(|&byte| byte > 1);
        if !swapped && !loose_bools && data.as_ptr().addr().is_multiple_of(width) {
            return Ok(Self { layout, data });
        }

        let progress = Progress::counted(format!("preparing {layout}"), needed);
        let data = Bytes::build(needed, |copy| {
            for (chunk, source) in copy.chunks_mut(CHUNK_BYTES).zip(data.chunks(CHUNK_BYTES)) {
                chunk.copy_from_slice(source);
                if swapped {
                    chunk.chunks_exact_mut(width).for_each(<[u8]>::reverse);
                } else if loose_bools {
                    chunk.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
                }
                progress.advance(chunk.len());
            }
            Ok(())
        })?;
        Ok(Self { layout, data })
    }

    pub(crate) fn layout(&self) -> &Layout {
        &self.layout
    }

    pub(crate) fn bytes(&self) -> &Bytes {
        &self.data
    }

    /// A row-major copy of the elements whose indices are in `ranges`.
    pub(crate) fn window(&self, ranges: &[Range<usize>]) -> Result<Self> {
        if self.layout.dtype.bits() == 4 {
            return match (self.layout.order, self.layout.shape.split_last(), ranges.split_last()) {
                // Whole rows of whole bytes need no unpacking.
                (Order::RowMajor, Some((&length, rows)), Some((last, outer)))
                    if length % 2 == 0 && *last == (0..length) && outer.len() == rows.len() =>
                {
                    let bytes = Layout::row_major(DType::U8, [rows, &[length / 2]].concat());
                    Self::new(bytes, self.data.clone(), ByteOrder::NATIVE)?
                        .window(outer)?
                        .reinterpreted(self.layout.dtype)
                }
                _ => Self::packed(self.layout.dtype, &self.unpacked()?.window(ranges)?),
            };
        }
        // The bytes of an element are one more dimension, which spares a copy of this code for each type.
        let width = shape::element_bytes(self.layout.dtype);
        let shape = [&self.layout.shape[..], &[width]].concat();
        let strides = self.layout.strides()?.into_iter().map(|stride| stride * width.cast_signed());
        let mut view = View::from_strided_slice(&self.data, 0, shape, Vec::from_iter(strides.chain([1])))?;
        for (dimension, range) in ranges.iter().enumerate() {
            view = view.slice(dimension, range.clone())?;
        }
        let layout = Layout::row_major(self.layout.dtype, view.shape()[..self.layout.shape.len()].to_vec());
        Self::new(layout, Bytes::new(view.to_vec()?), ByteOrder::NATIVE)
    }

    /// The low halves of `bytes`, as elements of a 4-bit type.
    pub(crate) fn packed(dtype: DType, bytes: &Self) -> Result<Self> {
        let layout = Layout { dtype, ..bytes.layout.clone() };
        let data = Bytes::build(layout.byte_count()?, |packed| {
            for (byte, pair) in packed.iter_mut().zip(bytes.data.chunks(2)) {
                *byte = pair.iter().rfold(0, |high, element| high << 4 | element & 0xf);
            }
            Ok(())
        })?;
        Self::new(layout, data, ByteOrder::NATIVE)
    }

    /// Each 4-bit element as a `u8`.
    fn unpacked(&self) -> Result<Self> {
        let layout = Layout { dtype: DType::U8, ..self.layout.clone() };
        let data = Bytes::build(layout.byte_count()?, |elements| {
            let halves = self.data.iter().flat_map(|byte| [byte & 0xf, byte >> 4]);
            elements.iter_mut().zip(halves).for_each(|(element, half)| *element = half);
            Ok(())
        })?;
        Self::new(layout, data, ByteOrder::NATIVE)
    }

    /// The same bits as another type. Bytes that become 4-bit elements double the last dimension.
    pub(crate) fn reinterpreted(self, dtype: DType) -> Result<Self> {
        if dtype.bits() == self.layout.dtype.bits() {
            return Self::new(Layout { dtype, ..self.layout }, self.data, ByteOrder::NATIVE);
        }
        let mut shape = if self.layout.shape.is_empty() { vec![1] } else { self.layout.shape.clone() };
        let dense = self.reshaped(shape.clone())?;
        shape.iter_mut().rev().take(1).for_each(|last| *last *= 2);
        Self::new(Layout::row_major(dtype, shape), dense.data, ByteOrder::NATIVE)
    }

    /// The same elements, in the same row-major order.
    pub(crate) fn reshaped(self, shape: Vec<usize>) -> Result<Self> {
        let dense = if self.layout.order == Order::RowMajor { self } else { self.window(&[])? };
        Self::new(Layout::row_major(dense.layout.dtype, shape), dense.data, ByteOrder::NATIVE)
    }
}
