//! Logarithms: the exponent, plus `ln m = 2·atanh((m − 1) / (m + 1))` for a significand `m` near 1.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

use super::coefficients::{LN, LN_EXTENDED, LOG2_E_PARTS, TWO_THIRDS_PARTS};
use super::pair::Pair;
use super::parts::decompose;
use crate::scalar::Arithmetic;
use crate::scalar::term::Term;

/// The natural logarithm, within 2 ULP.
pub(super) fn ln<A: Arithmetic>(x: Term<A>) -> Term<A> {
    let (significand, exponent) = decompose(x, FRAC_1_SQRT_2);
    with_special_values(exponent.mul_add(LN_2, ln_near_one(significand)), x)
}

/// The base-2 logarithm, within 2 ULP, and exact for powers of two.
pub(super) fn log2<A: Arithmetic>(x: Term<A>) -> Term<A> {
    let (significand, exponent) = decompose(x, FRAC_1_SQRT_2);
    with_special_values(ln_near_one(significand).mul_add(LOG2_E, exponent), x)
}

/// `ln(1 + x)`, within 2 ULP.
pub(super) fn ln_1p<A: Arithmetic>(x: Term<A>) -> Term<A> {
    let sum = x + 1.0;
    let lost = x - (sum - 1.0);
    let (significand, exponent) = decompose(sum, FRAC_1_SQRT_2);
    let logarithm = exponent.mul_add(LN_2, ln_near_one(significand) + lost / sum);
    with_special_values(logarithm, sum).unless(x.eq(0.0), x)
}

/// The base-2 logarithm with at least 10 more bits than a float has. `low` means nothing if `high` is not
/// finite.
pub(super) fn log2_extended<A: Arithmetic>(x: Term<A>) -> Pair<A> {
    let (significand, exponent) = decompose(x, FRAC_1_SQRT_2);
    let (numerator, denominator) = (significand - 1.0, Pair::sum(x.literal(1.0), significand));
    let quotient = numerator / denominator.high;
    let remainder = (-quotient).mul_add(denominator.low, (-quotient).mul_add(denominator.high, numerator));
    let ratio = Pair { high: quotient, low: remainder / denominator.high };

    let square = ratio.times(&ratio);
    let two_thirds = Pair::constant(x, TWO_THIRDS_PARTS);
    let series =
        Pair::sum(two_thirds.high, square.high * LN_EXTENDED.at(square.high)).plus_small(two_thirds.low);
    let natural = series.times(&square).added_to(x.literal(2.0)).times(&ratio);
    let Pair { high, low } = natural.times(&Pair::constant(x, LOG2_E_PARTS)).added_to(exponent);
    Pair { high: with_special_values(high, x), low }
}

fn ln_near_one<A: Arithmetic>(significand: Term<A>) -> Term<A> {
    let excess = significand - 1.0;
    let ratio = excess / (significand + 1.0);
    let square = ratio * ratio;
    // `2·ratio` is `excess − ratio·excess`, so the largest term is exact.
    ratio.mul_add(LN.at(square).mul_add(square, -excess), excess)
}

fn with_special_values<'a, A: Arithmetic>(logarithm: Term<'a, A>, x: Term<'a, A>) -> Term<'a, A> {
    x.unless(x.lt(f64::INFINITY), logarithm).unless(x.lt(0.0), f64::NAN).unless(x.eq(0.0), f64::NEG_INFINITY)
}
