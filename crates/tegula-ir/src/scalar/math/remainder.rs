//! The exact remainder, in a fixed number of steps.
//!
//! With integer significands, `X·2^d mod Y` is `(X·2^j)·(2^k)^(2^s) mod Y` where `d = k·2^s + j`. So `s`
//! modular squarings replace long division, however far apart the exponents are.

use super::pair::Pair;
use super::parts::{Exponent, Reach, decompose};
use super::{by_precision, two_to};
use crate::scalar::Arithmetic;
use crate::scalar::term::Term;

/// The remainder of truncating division, with the sign of the dividend. Exact.
pub(super) fn rem<'a, A: Arithmetic>(dividend: Term<'a, A>, divisor: Term<'a, A>) -> Term<'a, A> {
    let (dividend_size, divisor_size) = (dividend.abs(), divisor.abs());
    let is_defined = dividend_size.lt(f64::INFINITY) & divisor_size.gt(0.0);
    let remainder = rem_of_larger(dividend_size, divisor_size).copysign(dividend);
    dividend.literal(f64::NAN).unless(is_defined, remainder).unless(dividend_size.lt(divisor_size), dividend)
}

/// For finite `dividend >= divisor > 0`.
fn rem_of_larger<'a, A: Arithmetic>(dividend: Term<'a, A>, divisor: Term<'a, A>) -> Term<'a, A> {
    let (dividend, dividend_exponent) = decompose(dividend, 1.0);
    let (divisor, divisor_exponent) = decompose(divisor, 1.0);
    let fraction_bits = divisor.format().fraction_bits;
    let modulus = divisor * two_to(fraction_bits);

    // The residue nearest to zero. It is exact while the quotient is well within the precision.
    let reduce = |x: Term<'a, A>| (-(x / modulus).round()).mul_add(modulus, x);
    let multiply = |left, right| {
        let product = Pair::product(left, right);
        reduce(reduce(product.high) + product.low)
    };

    // Enough that the first power of two, at most 2³⁴ or 2⁶⁵, has such a quotient.
    let squarings = by_precision(divisor, 3, 5);
    let gap = dividend_exponent - divisor_exponent;
    let coarse = (gap * two_to(-squarings)).floor();
    let fine = coarse.mul_add(-two_to(squarings), gap);
    let root = reduce(Exponent::nearest(coarse, Reach::Normal { offset: 0 }).power());
    let power = (0..squarings).fold(root, |power, _| multiply(power, power));
    let shifted = dividend * Exponent::nearest(fine, Reach::Normal { offset: fraction_bits }).power();
    let residue = multiply(power, reduce(shifted));

    let residue = residue.unless(residue.lt(0.0), residue + modulus) * two_to(-fraction_bits);
    Exponent::nearest(divisor_exponent, Reach::Extended).scale(residue, divisor_exponent)
}
