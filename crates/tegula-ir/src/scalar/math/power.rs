//! Powers.

use super::coefficients::{EXP_M1, LN_2_PARTS};
use super::exponential::binary_limit;
use super::logarithm::log2_extended;
use super::pair::Pair;
use super::parts::{Exponent, Reach};
use crate::scalar::Arithmetic;
use crate::scalar::term::Term;

/// `1 / √x`, within 2 ULP.
pub(super) fn rsqrt<A: Arithmetic>(x: Term<A>) -> Term<A> {
    x.literal(1.0) / x.sqrt()
}

/// `base^exponent`, within 1 ULP, with the special values of C99.
pub(super) fn pow<'a, A: Arithmetic>(base: Term<'a, A>, exponent: Term<'a, A>) -> Term<'a, A> {
    let magnitude = exp2_extended(&log2_extended(base.abs()).times_float(exponent));

    let half = exponent * 0.5;
    let is_odd = exponent.floor().eq(exponent) & half.floor().ne(half);
    let has_no_real_value = base.lt(0.0) & base.gt(f64::NEG_INFINITY) & exponent.floor().ne(exponent);
    let is_one = exponent.eq(0.0) | base.eq(1.0) | (base.eq(-1.0) & exponent.abs().eq(f64::INFINITY));
    magnitude.unless(is_odd, magnitude.copysign(base)).unless(has_no_real_value, f64::NAN).unless(is_one, 1.0)
}

/// Nearly all of the error is the last rounding, so a power that a float can hold comes out exactly.
fn exp2_extended<'a, A: Arithmetic>(x: &Pair<'a, A>) -> Term<'a, A> {
    let limit = binary_limit(x.high);
    let (high, low) = (x.high.clamp(-limit, limit), x.low.unless(x.high.abs().gt(limit), 0.0));
    let exponent = Exponent::nearest(high, Reach::Extended);
    let whole = exponent.value();
    let rest = Pair::sum(high - whole, low).times(&Pair::constant(high, LN_2_PARTS));

    let curve = rest.high * EXP_M1.at(rest.high).mul_add(rest.high, rest.low);
    let leading = rest.added_to(high.literal(1.0));
    exponent.scale(leading.high + (leading.low + curve), whole)
}
