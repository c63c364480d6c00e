//! The S-shaped functions. None leaves its range, and each reaches its limits exactly.

use std::f64::consts::{LN_2, LOG2_E};

use super::coefficients::{
    ERF_CENTRE, ERF_DENOMINATOR, ERF_NUMERATOR, ERF_TAIL, SIGMOID, TANH, TANH_APPROX_DENOMINATOR,
    TANH_APPROX_NUMERATOR,
};
use super::exponential::{add_multiple_of_ln_2, exp};
use super::parts::{Exponent, Reach};
use super::{by_precision, polynomial, two_to};
use crate::DType;
use crate::scalar::Arithmetic;
use crate::scalar::term::Term;

// The least `f32` at which each rational function, as rounded, gives 1.
const TANH_APPROX_LIMIT: f64 = 7.028_470_993_041_992;
const ERF_LIMIT: f64 = 3.861_819_028_854_37;

/// `1 / (1 + e^−x)`, within 4 ULP in `f32`, where it takes 15 operations, and 3 in `f64`.
pub(super) fn sigmoid<A: Arithmetic>(x: Term<A>) -> Term<A> {
    // Both sides of the fraction are scaled down, so `e^−x` stays finite until the result underflows.
    const SCALE: i32 = -64;
    let x = x.clamp(by_precision(x, -130.0, -750.0), 40.0);
    let exponent = Exponent::nearest_to_product(x, -LOG2_E, Reach::Normal { offset: SCALE });
    let rest = add_multiple_of_ln_2(x, exponent.value(), 1.0);
    let one = x.literal(two_to(SCALE));
    SIGMOID.at(rest).mul_add(rest, 1.0).mul_add(exponent.power(), one).normal_reciprocal() * one
}

/// The hyperbolic tangent, within 3 ULP, as `−m / (m + 2)` with `m = e^−2|x| − 1`. In `f32` it takes 19
/// operations.
pub(super) fn tanh<A: Arithmetic>(x: Term<A>) -> Term<A> {
    let size = x.abs().minimum(20.0);
    let exponent = Exponent::nearest_to_product(size, -2.0 * LOG2_E, Reach::Normal { offset: 0 });
    // One part of ln 2 is enough: the result stops depending on the exponential as its error grows.
    let rest = exponent.value().mul_add(LN_2 / 2.0, size);
    let power = exponent.power();
    let decay = TANH.at(rest).mul_add(rest * power, power - 1.0);
    (decay / (decay + 2.0)).copysign(x)
}

/// The hyperbolic tangent in 11 operations, within 32 ULP. In `f64` it is [`tanh`].
pub(super) fn tanh_approx<A: Arithmetic>(x: Term<A>) -> Term<A> {
    if x.dtype() == DType::F64 {
        return tanh(x);
    }
    let x = x.clamp(-TANH_APPROX_LIMIT, TANH_APPROX_LIMIT);
    let square = x * x;
    x * polynomial(square, TANH_APPROX_NUMERATOR) / polynomial(square, TANH_APPROX_DENOMINATOR)
}

/// The error function, within 3 ULP in `f32`, where it takes 16 operations, and 2 in `f64`.
pub(super) fn erf<A: Arithmetic>(x: Term<A>) -> Term<A> {
    if x.dtype() == DType::F64 {
        return double_erf(x);
    }
    let x = x.clamp(-ERF_LIMIT, ERF_LIMIT);
    let square = x * x;
    // The exact `x / 4` takes over from the quotient just as rounding errors in the polynomials grow.
    x.mul_add(polynomial(square, ERF_NUMERATOR) / polynomial(square, ERF_DENOMINATOR), x * 0.25)
}

fn double_erf<A: Arithmetic>(x: Term<A>) -> Term<A> {
    let size = x.abs().minimum(6.0);
    let square = size * size;
    let centre = polynomial(square, ERF_CENTRE).mul_add(size, size);
    let tail = polynomial((size - 2.0) / (size + 2.0), ERF_TAIL).mul_add(-exp(-square), 1.0);
    tail.unless(size.lt(1.0), centre).copysign(x)
}
