//! Shapes and strides, and the ways to rearrange them.

use std::ops::{Bound, RangeInclusive};

use tegula_ir::binding::reach;

use crate::{Error, Result};

pub(super) const MAX_RANK: usize = 8;

/// Every length fits an `isize`. Unless one is zero, so do the number of elements and the offset of each.
///
/// The strides of an empty layout, or of a dimension of length 1, mean nothing, and arithmetic on them wraps.
#[derive(Clone, Copy)]
pub(crate) struct Layout {
    rank: usize,
    shape: [usize; MAX_RANK],
    strides: [isize; MAX_RANK],
}

/// A part of a layout, and the offset of its first element in the whole.
pub(super) type Part = (Layout, isize);

impl Layout {
    pub(crate) fn row_major(shape: &[usize]) -> Result<Self> {
        let mut layout = Self::without_strides(shape)?;
        let mut stride = 1isize;
        for dimension in (0..layout.rank).rev() {
            layout.strides[dimension] = stride;
            stride = stride.wrapping_mul(shape[dimension].cast_signed());
        }
        Ok(layout)
    }

    /// The row-major layout of exactly `count` elements.
    pub(crate) fn filled_by(shape: &[usize], count: usize) -> Result<Self> {
        let layout = Self::row_major(shape)?;
        match layout.len() {
            needed if needed == count => Ok(layout),
            needed => Err(Error::argument(format!("the shape {shape:?} has {needed} elements, not {count}"))),
        }
    }

    pub(super) fn strided(shape: &[usize], strides: &[isize]) -> Result<Self> {
        let mut layout = Self::without_strides(shape)?;
        if strides.len() != shape.len() {
            return Err(Error::argument(format!(
                "the shape {shape:?} and strides {strides:?} differ in rank"
            )));
        }
        layout.strides[..strides.len()].copy_from_slice(strides);
        if layout.len() > 0 && layout.reach().is_none() {
            return Err(Error::argument(format!(
                "the strides {strides:?} are too large for the shape {shape:?}"
            )));
        }
        Ok(layout)
    }

    fn without_strides(shape: &[usize]) -> Result<Self> {
        let rank = shape.len();
        if rank > MAX_RANK {
            return Err(Error::argument(format!("the shape {shape:?} has more than {MAX_RANK} dimensions")));
        }
        let count = shape.iter().fold(1usize, |count, &length| count.saturating_mul(length));
        if shape.iter().chain([&count]).any(|&length| isize::try_from(length).is_err()) {
            return Err(Error::argument(format!("the shape {shape:?} has too many elements")));
        }
        let mut layout = Self { rank, shape: [0; MAX_RANK], strides: [0; MAX_RANK] };
        layout.shape[..rank].copy_from_slice(shape);
        Ok(layout)
    }

    #[inline]
    pub(crate) fn shape(&self) -> &[usize] {
        &self.shape[..self.rank]
    }

    #[inline]
    pub(crate) fn strides(&self) -> &[isize] {
        &self.strides[..self.rank]
    }

    pub(crate) fn len(&self) -> usize {
        self.shape().iter().fold(1, |count, &length| count.wrapping_mul(length))
    }

    /// The least and greatest offset of an element, if there are any.
    pub(super) fn reach(&self) -> Option<RangeInclusive<isize>> {
        if self.len() == 0 { None } else { reach(self.shape(), self.strides()) }
    }

    /// The length of a dimension that the caller chose.
    fn length(&self, dimension: usize) -> Result<usize> {
        let missing =
            || Error::argument(format!("the shape {:?} has no dimension {dimension}", self.shape()));
        self.shape().get(dimension).copied().ok_or_else(missing)
    }

    fn offset(&self, dimension: usize, index: usize) -> isize {
        self.strides[dimension].wrapping_mul(index.cast_signed())
    }

    fn outside(&self, dimension: usize, what: std::fmt::Arguments<'_>) -> Error {
        Error::argument(format!("{what} is not within dimension {dimension} of the shape {:?}", self.shape()))
    }

    pub(super) fn slice(
        mut self,
        dimension: usize,
        start: Bound<&usize>,
        end: Bound<&usize>,
    ) -> Result<Part> {
        let length = self.length(dimension)?;
        let start = match start {
            Bound::Included(&first) => first,
            Bound::Excluded(&before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match end {
            Bound::Included(&last) => last.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => length,
        };
        if start > end || end > length {
            return Err(self.outside(dimension, format_args!("the range {start}..{end}")));
        }
        self.shape[dimension] = end - start;
        Ok((self, self.offset(dimension, start)))
    }

    pub(super) fn select(mut self, dimension: usize, index: usize) -> Result<Part> {
        if index >= self.length(dimension)? {
            return Err(self.outside(dimension, format_args!("the index {index}")));
        }
        let offset = self.offset(dimension, index);
        self.shape.copy_within(dimension + 1.., dimension);
        self.strides.copy_within(dimension + 1.., dimension);
        self.rank -= 1;
        Ok((self, offset))
    }

    pub(super) fn step_by(mut self, dimension: usize, step: usize) -> Result<Part> {
        let length = self.length(dimension)?;
        if step == 0 {
            return Err(
                Error::argument("a step must be at least 1").with_help("`broadcast` repeats elements")
            );
        }
        self.shape[dimension] = length.div_ceil(step);
        if step < length {
            self.strides[dimension] = self.offset(dimension, step);
        }
        Ok((self, 0))
    }

    pub(super) fn flip(mut self, dimension: usize) -> Result<Part> {
        let last = self.length(dimension)?.saturating_sub(1);
        let offset = self.offset(dimension, last);
        self.strides[dimension] = self.strides[dimension].wrapping_neg();
        Ok((self, offset))
    }

    pub(super) fn permute(self, order: &[usize]) -> Result<Part> {
        if order.len() != self.rank || !(0..self.rank).all(|dimension| order.contains(&dimension)) {
            let shape = self.shape();
            return Err(Error::argument(format!("{order:?} is not an order of the dimensions of {shape:?}"))
                .with_help(format!("name each number in 0..{} once", self.rank)));
        }
        let mut permuted = self;
        for (to, &from) in order.iter().enumerate() {
            (permuted.shape[to], permuted.strides[to]) = (self.shape[from], self.strides[from]);
        }
        Ok((permuted, 0))
    }

    /// From the last dimension on, joins old dimensions into evenly spaced runs and cuts new ones from those.
    pub(super) fn reshape(self, shape: &[usize]) -> Result<Part> {
        let mut reshaped = Self::filled_by(shape, self.len())?;
        if self.len() == 0 {
            return Ok((reshaped, 0));
        }
        let mut old = self.shape().iter().zip(self.strides()).rev().filter(|&(&length, _)| length > 1);
        let (mut run, mut stride) = (1usize, 1isize);
        for (dimension, &length) in shape.iter().enumerate().rev() {
            while run % length != 0 {
                (run, stride) = match old.next() {
                    Some((&old_length, &old_stride)) if run == 1 => (old_length, old_stride),
                    Some((&old_length, &old_stride))
                        if stride.checked_mul(run.cast_signed()) == Some(old_stride) =>
                    {
                        (run * old_length, stride)
                    }
                    _ => return Err(self.needs_a_copy(shape)),
                };
            }
            reshaped.strides[dimension] = stride;
            (run, stride) = (run / length, stride.wrapping_mul(length.cast_signed()));
        }
        Ok((reshaped, 0))
    }

    fn needs_a_copy(&self, target: &[usize]) -> Error {
        let (shape, strides) = (self.shape(), self.strides());
        Error::argument(format!("no strides give the shape {target:?} to {shape:?} with strides {strides:?}"))
            .with_help("copy the view to a tensor first")
    }

    pub(super) fn broadcast(self, target: &[usize]) -> Result<Part> {
        let mismatch = || {
            Error::argument(format!("the shape {:?} cannot be broadcast to {target:?}", self.shape()))
                .with_help("counting from the last dimension, each length must be 1 or stay the same")
        };
        let mut broadcast = Self::without_strides(target)?;
        let added = target.len().checked_sub(self.rank).ok_or_else(mismatch)?;
        for (dimension, &length) in self.shape().iter().enumerate() {
            if length == target[added + dimension] {
                broadcast.strides[added + dimension] = self.strides[dimension];
            } else if length != 1 {
                return Err(mismatch());
            }
        }
        Ok((broadcast, 0))
    }
}
