//! The memory that a strided view touches.

use std::ops::{Range, RangeInclusive};

use super::subset_sum::{Term, Terms, is_solvable};
use crate::TensorArgument;

/// Whether some byte belongs to two elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overlap {
    None,
    Certain,
    /// The strides are too tangled to tell.
    Possible,
}

impl Overlap {
    fn of(terms: Terms, target: i128) -> Self {
        match is_solvable(terms, target) {
            Some(false) => Self::None,
            Some(true) => Self::Certain,
            None => Self::Possible,
        }
    }
}

/// The least and greatest offset, in elements, of a view that is not empty.
///
/// `None` if their distance, or the number of elements, does not fit an `isize`.
#[inline]
pub fn reach(shape: &[usize], strides: &[isize]) -> Option<RangeInclusive<isize>> {
    let (mut least, mut greatest, mut count) = (0isize, 0isize, 1isize);
    for (&length, &stride) in shape.iter().zip(strides) {
        let length = isize::try_from(length).ok()?;
        count = count.checked_mul(length)?;
        let travel = stride.checked_mul(length - 1)?;
        least = least.checked_add(travel.min(0))?;
        greatest = greatest.checked_add(travel.max(0))?;
    }
    greatest.checked_sub(least)?;
    Some(least..=greatest)
}

/// The addresses from a tensor's lowest byte to its highest, if they can exist. An empty tensor spans `0..0`.
#[inline]
pub(super) fn span(tensor: &TensorArgument<'_>) -> Option<Range<usize>> {
    if tensor.shape.contains(&0) {
        return Some(0..0);
    }
    let (least, greatest) = reach(tensor.shape, tensor.strides)?.into_inner();
    let halving = u32::from(tensor.dtype.is_packed());
    let (least, greatest, width) =
        (least >> halving, greatest >> halving, tensor.dtype.bytes().cast_signed());
    let bytes = (greatest - least).checked_add(1)?.checked_mul(width)?;
    let start = tensor.address.addr().checked_add_signed(least * width)?;
    Some(start..start.checked_add_signed(bytes)?)
}

/// Whether every stride of a 4-bit tensor is a whole number of bytes, but for one that may be 1.
pub(super) fn has_whole_byte_rows(tensor: &TensorArgument<'_>) -> bool {
    let moving = tensor.shape.iter().zip(tensor.strides).filter(|&(&length, _)| length > 1);
    let mut odd = moving.map(|(_, &stride)| stride).filter(|stride| stride & 1 != 0);
    matches!((odd.next(), odd.next()), (None | Some(1), None))
}

/// Whether two tensors, each aligned to its own elements, share a byte.
pub fn overlap(first: &TensorArgument<'_>, second: &TensorArgument<'_>) -> Overlap {
    let (Some(first_span), Some(second_span)) = (span(first), span(second)) else {
        return Overlap::Possible;
    };
    if first_span.start >= second_span.end || second_span.start >= first_span.end {
        return Overlap::None;
    }
    // Walk up from the first tensor's lowest element and down from the second's highest, to meet between them.
    let unit = first.dtype.bytes().min(second.dtype.bytes());
    let mut terms = Terms::new();
    for tensor in [first, second] {
        let width = (tensor.dtype.bytes() / unit) as i128;
        terms.push(Term { step: 1, limit: width - 1 });
        terms.extend(steps(tensor.shape, tensor.strides).map(|Term { step, limit }| match step {
            _ if !tensor.dtype.is_packed() => Term { step: step * width, limit },
            1 => Term { step, limit: limit / 2 },
            _ => Term { step: step / 2, limit },
        }));
    }
    Overlap::of(terms, ((second_span.end - first_span.start) / unit - 1) as i128)
}

/// Whether two indices of a view lead to one element. The view is not empty, and has a [`reach`].
#[inline]
pub fn self_overlap(shape: &[usize], strides: &[isize]) -> Overlap {
    let mut covered = 0;
    for (&length, &stride) in shape.iter().zip(strides).rev().filter(|&(&length, _)| length > 1) {
        if stride.unsigned_abs() <= covered {
            return self_overlap_in_any_order(shape, strides);
        }
        covered += stride.unsigned_abs() * (length - 1);
    }
    Overlap::None
}

/// Two different indices differ first in some dimension, and the finer dimensions must make up for that.
fn self_overlap_in_any_order(shape: &[usize], strides: &[isize]) -> Overlap {
    let mut dimensions: Terms = steps(shape, strides).collect();
    dimensions.sort_unstable_by_key(|term| term.step);
    let mut covered = 0;
    for (place, &Term { step, limit }) in dimensions.iter().enumerate() {
        if step <= covered {
            // This dimension differs by `1..=limit`, and each finer one by `-limit..=limit`.
            let finer = dimensions[..place].iter().map(|&term| Term { limit: 2 * term.limit, ..term });
            let terms = finer.chain([Term { step, limit: limit - 1 }]).collect();
            match Overlap::of(terms, covered - step) {
                Overlap::None => {}
                found => return found,
            }
        }
        covered += step * limit;
    }
    Overlap::None
}

fn steps(shape: &[usize], strides: &[isize]) -> impl Iterator<Item = Term> {
    let moving = shape.iter().zip(strides).filter(|&(&length, _)| length > 1);
    moving.map(|(&length, &stride)| Term { step: stride.unsigned_abs() as i128, limit: length as i128 - 1 })
}
