//! Intervals of integers, which may be unbounded on either side.

use crate::DType;

/// A lower bound this far below zero, or an upper bound this far above, is no bound at all.
const INFINITY: i128 = 1 << 100;

/// Includes both ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Interval {
    pub(super) low: i128,
    pub(super) high: i128,
}

impl Interval {
    pub(super) const I64: Self = Self { low: i64::MIN as i128, high: i64::MAX as i128 };

    pub(super) fn new(low: impl Into<i128>, high: impl Into<i128>) -> Self {
        Self { low: low.into().clamp(-INFINITY, INFINITY), high: high.into().clamp(-INFINITY, INFINITY) }
    }

    pub(super) fn point(value: i64) -> Self {
        Self::new(value, value)
    }

    pub(super) fn at_least(low: impl Into<i128>) -> Self {
        Self::new(low, INFINITY)
    }

    /// What a cast from `dtype` to `i64` can give.
    pub(super) fn of_cast(dtype: DType) -> Self {
        let count = 1i128 << dtype.bits();
        match dtype {
            DType::Bool => Self::new(0, 1),
            DType::U8 | DType::U16 | DType::U32 => Self::new(0, count - 1),
            DType::I8 | DType::I16 | DType::I32 => Self::new(-count / 2, count / 2 - 1),
            _ => Self::I64,
        }
    }

    pub(super) fn plus(self, other: Self) -> Self {
        let low = if self.low.min(other.low) == -INFINITY { -INFINITY } else { self.low + other.low };
        let high = if self.high.max(other.high) == INFINITY { INFINITY } else { self.high + other.high };
        Self::new(low, high)
    }

    pub(super) fn times(self, other: Self) -> Self {
        let corners =
            [(self.low, other.low), (self.low, other.high), (self.high, other.low), (self.high, other.high)]
                .map(|(left, right)| left.saturating_mul(right));
        Self::new(
            corners.into_iter().fold(i128::MAX, i128::min),
            corners.into_iter().fold(i128::MIN, i128::max),
        )
    }

    pub(super) fn intersection(self, other: Self) -> Self {
        Self { low: self.low.max(other.low), high: self.high.min(other.high) }
    }

    pub(super) fn hull(self, other: Self) -> Self {
        Self { low: self.low.min(other.low), high: self.high.max(other.high) }
    }

    /// Whether no member of this is greater than any member of `other`.
    pub(super) fn is_below(self, other: Self) -> bool {
        self.high < INFINITY && -INFINITY < other.low && self.high <= other.low
    }

    pub(super) fn fits_i64(self) -> bool {
        Self::I64.low <= self.low && self.high <= Self::I64.high
    }

    /// Both ends, each brought within `i64`.
    pub(super) fn ends(self) -> (i64, i64) {
        let narrow = |end: i128| end.clamp(Self::I64.low, Self::I64.high) as i64;
        (narrow(self.low), narrow(self.high))
    }
}
