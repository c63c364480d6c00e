//! Numbers with nearly twice the precision, as the unevaluated sum of two floats.

use super::by_precision;
use crate::scalar::Arithmetic;
use crate::scalar::term::Term;

pub(super) struct Pair<'a, A: Arithmetic> {
    pub(super) high: Term<'a, A>,
    /// A few ULPs of `high` at most.
    pub(super) low: Term<'a, A>,
}

/// Splits a constant, given as two `f64`, into two floats of `x`'s type.
#[inline]
pub(super) fn parts_for<A: Arithmetic>(x: Term<A>, [high, low]: [f64; 2]) -> [f64; 2] {
    let short = f64::from(high as f32);
    by_precision(x, [short, high - short], [high, low])
}

impl<'a, A: Arithmetic> Pair<'a, A> {
    pub(super) fn constant(like: Term<'a, A>, parts: [f64; 2]) -> Self {
        let [high, low] = parts_for(like, parts).map(|part| like.literal(part));
        Self { high, low }
    }

    /// Exact if `larger` is zero or has at least the exponent of `smaller`.
    pub(super) fn sum(larger: Term<'a, A>, smaller: Term<'a, A>) -> Self {
        let high = larger + smaller;
        Self { high, low: (larger - high) + smaller }
    }

    /// Exact unless it overflows or underflows.
    pub(super) fn product(left: Term<'a, A>, right: Term<'a, A>) -> Self {
        let high = left * right;
        Self { high, low: left.mul_add(right, -high) }
    }

    /// `larger` is as in [`Self::sum`].
    pub(super) fn added_to(&self, larger: Term<'a, A>) -> Self {
        Self::sum(larger, self.high).plus_small(self.low)
    }

    pub(super) fn plus_small(&self, small: Term<'a, A>) -> Self {
        Self { high: self.high, low: self.low + small }
    }

    pub(super) fn times_float(&self, factor: Term<'a, A>) -> Self {
        let Self { high, low } = Self::product(self.high, factor);
        Self { high, low: self.low.mul_add(factor, low) }
    }

    pub(super) fn times(&self, factor: &Self) -> Self {
        let Self { high, low } = self.times_float(factor.high);
        Self { high, low: self.high.mul_add(factor.low, low) }
    }
}
