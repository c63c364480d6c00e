//! Where the elements of an argument lie in its buffer.

use fastrand::Rng;

use crate::chance::Chance;

/// Unused elements at each end of a buffer: a whole number of cache lines, and more than any vector holds.
const GUARD: usize = 128;

/// All counts are in elements.
#[derive(Clone, Debug)]
pub(crate) struct Layout {
    pub(crate) shape: Vec<usize>,
    pub(crate) strides: Vec<isize>,
    /// The place of the element at index zero.
    pub(crate) origin: usize,
    /// The length of the whole buffer.
    pub(crate) capacity: usize,
}

impl Layout {
    pub(crate) fn dense(shape: Vec<usize>) -> Self {
        let order: Vec<usize> = (0..shape.len()).rev().collect();
        Self::arrange(shape, &order, GUARD, |_| Spacing::DENSE)
    }

    /// Rows start at multiples of eight elements, and the last two dimensions may be exchanged.
    pub(crate) fn aligned(shape: Vec<usize>, rng: &mut Rng) -> Self {
        let mut order: Vec<usize> = (0..shape.len()).rev().collect();
        if order.len() >= 2 && rng.percent(30) {
            order.swap(0, 1);
        }
        let mut unit = 8;
        Self::arrange(shape, &order, GUARD, |length| {
            // Only the innermost dimension needs padding.
            Spacing { step: 1, padding: length.next_multiple_of(std::mem::replace(&mut unit, 1)) - length }
        })
    }

    pub(crate) fn random(shape: Vec<usize>, may_broadcast: bool, rng: &mut Rng) -> Self {
        if rng.percent(45) {
            return Self::dense(shape);
        }
        let mut order: Vec<usize> = (0..shape.len()).rev().collect();
        if rng.percent(40) {
            rng.shuffle(&mut order);
        }
        let start = GUARD + if rng.bool() { rng.usize(1..8) } else { 0 };
        Self::arrange(shape, &order, start, |length| Spacing {
            step: rng.weighted(&[(74, 1), (10, -1), (6, 2), (2, -3), (8 * u32::from(may_broadcast), 0)]),
            padding: rng.weighted(&[
                (6, 0),
                (2, 1),
                (1, 3),
                (1, (length.next_multiple_of(8) - length).min(length)),
            ]),
        })
    }

    /// `order` lists the dimensions from the innermost.
    fn arrange(
        shape: Vec<usize>,
        order: &[usize],
        start: usize,
        mut spacing: impl FnMut(usize) -> Spacing,
    ) -> Self {
        let (mut strides, mut origin, mut span) = (vec![0; shape.len()], start, 1);
        for &dimension in order {
            let length = shape[dimension].max(1);
            let Spacing { step, padding } = spacing(length);
            strides[dimension] = step * span as isize;
            if step < 0 {
                origin += (length - 1) * strides[dimension].unsigned_abs();
            }
            span *= (length * step.unsigned_abs()).max(1) + padding;
        }
        Self { shape, strides, origin, capacity: start + span + GUARD }
    }

    /// The place of each element, in row-major order of the indices.
    pub(crate) fn places(&self) -> Vec<usize> {
        self.shape.iter().zip(&self.strides).fold(vec![self.origin], |outer, (&length, &stride)| {
            let row =
                |first: usize| (0..length).map(move |at| first.wrapping_add_signed(at as isize * stride));
            outer.into_iter().flat_map(row).collect()
        })
    }

    /// The index of the element at `place`, unless that is padding or a guard.
    pub(crate) fn index_at(&self, place: usize) -> Option<Vec<usize>> {
        let mut ordinal = self.places().iter().position(|&other| other == place)?;
        let mut index = vec![0; self.shape.len()];
        for (position, &length) in index.iter_mut().zip(&self.shape).rev() {
            (*position, ordinal) = (ordinal % length, ordinal / length);
        }
        Some(index)
    }
}

struct Spacing {
    step: isize,
    padding: usize,
}

impl Spacing {
    const DENSE: Self = Self { step: 1, padding: 0 };
}
