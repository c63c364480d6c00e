//! Exponentials: `2^n` times a polynomial in what is left of the argument.

use std::f64::consts::LOG2_E;

use super::coefficients::{EXP, EXP_M1, EXP2, EXP2_APPROX, LN_2_PARTS};
use super::pair::parts_for;
use super::parts::{Exponent, Reach};
use super::{by_precision, polynomial, two_to};
use crate::DType;
use crate::scalar::Arithmetic;
use crate::scalar::term::Term;

/// `e^x`, within 1 ULP. In `f32` it takes 18 operations, or 13 with an instruction that scales.
pub(super) fn exp<A: Arithmetic>(x: Term<A>) -> Term<A> {
    within_reach(x, LOG2_E, |x| {
        let exponent = Exponent::nearest_to_product(x, LOG2_E, Reach::Extended);
        let whole = exponent.value();
        let rest = add_multiple_of_ln_2(x, whole, -1.0);
        exponent.scale(EXP.at(rest).mul_add(rest, 1.0).mul_add(rest, 1.0), whole)
    })
}

/// `2^x`, within 1 ULP, and exact for integers.
pub(super) fn exp2<A: Arithmetic>(x: Term<A>) -> Term<A> {
    within_reach(x, 1.0, |x| {
        let exponent = Exponent::nearest(x, Reach::Extended);
        let whole = exponent.value();
        let rest = x - whole;
        exponent.scale(EXP2.at(rest).mul_add(rest, 1.0), whole)
    })
}

/// `power(x)`, which is `2^(x · factor)` but takes only arguments within [`binary_limit`].
#[inline]
fn within_reach<'a, A: Arithmetic>(
    x: Term<'a, A>,
    factor: f64,
    power: impl FnOnce(Term<'a, A>) -> Term<'a, A>,
) -> Term<'a, A> {
    let limit = binary_limit(x) / factor;
    if !x.underflows_slowly() {
        return power(x.clamp(-limit, limit));
    }
    // Masked scores are −∞, and there are many. With the test this way round, AVX-512 folds both choices into masks.
    let least = -f64::from(x.format().bias + x.format().fraction_bits + 1) / factor;
    let (counts, zero) = (!x.lt(least), x.literal(0.0));
    zero.unless(counts, power(zero.unless(counts, x.minimum(limit))))
}

/// `2^x` in 12 operations, with a relative error under 2⁻²² and exact for integers. A subnormal result becomes
/// zero. In `f64` it is [`exp2`].
pub(super) fn exp2_approx<A: Arithmetic>(x: Term<A>) -> Term<A> {
    if x.dtype() == DType::F64 {
        return exp2(x);
    }
    let x = x.clamp(-127.0, 128.0);
    // Rounding down puts the step to zero and the step to infinity just where the normal numbers end.
    let whole = x.floor();
    let rest = x - whole;
    let power = Exponent::nearest(whole, Reach::Normal { offset: 0 }).power();
    polynomial(rest, EXP2_APPROX).mul_add(rest, 1.0) * power
}

/// `e^x − 1`, within 2 ULP in `f32` and 3 in `f64`.
pub(super) fn exp_m1<A: Arithmetic>(x: Term<A>) -> Term<A> {
    let clamped = x.clamp(-40.0, by_precision(x, 89.0, 710.0));
    // Half of the power stays finite for the largest finite results.
    let exponent = Exponent::nearest_to_product(clamped, LOG2_E, Reach::Normal { offset: -1 });
    let rest = add_multiple_of_ln_2(clamped, exponent.value(), -1.0);
    let half_power = exponent.power();
    let half = EXP_M1.at(rest).mul_add(rest * rest, rest).mul_add(half_power, half_power - 0.5);
    (half + half).unless(x.abs().lt(two_to(-60)), x)
}

/// `x + sign · count · ln 2`, rounded once where the terms nearly cancel.
#[inline]
pub(super) fn add_multiple_of_ln_2<'a, A: Arithmetic>(
    x: Term<'a, A>,
    count: Term<'a, A>,
    sign: f64,
) -> Term<'a, A> {
    let [high, low] = parts_for(x, LN_2_PARTS);
    count.mul_add(sign * low, count.mul_add(sign * high, x))
}

/// An exponent far past both overflow and underflow, yet within reach of [`Exponent::scale`].
#[inline]
pub(super) fn binary_limit<A: Arithmetic>(x: Term<A>) -> f64 {
    f64::from(2 * x.format().bias - 14)
}
