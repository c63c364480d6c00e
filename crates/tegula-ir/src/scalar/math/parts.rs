//! Taking floats apart and putting them together, with no conversion to or from an integer.
//!
//! Adding `1.5·2^23` to a small `f32` rounds it to an integer, and leaves that integer in the low bits of the
//! sum. With the exponent's bias added too, one shift turns those bits into a power of two.

use super::two_to;
use crate::scalar::Arithmetic;
use crate::scalar::convert::from_float;
use crate::scalar::term::Term;

/// A small integer `n`, in a form from which `2^n` is cheap to make.
pub(super) struct Exponent<'a, A: Arithmetic> {
    /// `n + shifter`, whose low bits hold `n` plus a bias.
    shifted: Term<'a, A>,
    shifter: f64,
}

/// How the power of two will be made.
#[derive(Clone, Copy)]
pub(super) enum Reach {
    /// By [`Exponent::power`], which gives `2^(n + offset)`.
    Normal { offset: i32 },
    /// By [`Exponent::scale`], which reaches nearly twice as far as normal numbers do.
    Extended,
}

impl<'a, A: Arithmetic> Exponent<'a, A> {
    /// The integer nearest to `x`.
    #[inline]
    pub(super) fn nearest(x: Term<'a, A>, reach: Reach) -> Self {
        let shifter = Self::shifter(x, reach);
        Self { shifted: x + shifter, shifter }
    }

    /// The integer nearest to `x · factor`.
    #[inline]
    pub(super) fn nearest_to_product(x: Term<'a, A>, factor: f64, reach: Reach) -> Self {
        let shifter = Self::shifter(x, reach);
        Self { shifted: x.mul_add(factor, shifter), shifter }
    }

    #[inline]
    fn shifter(x: Term<'a, A>, reach: Reach) -> f64 {
        let bias = match reach {
            Reach::Normal { offset } => x.format().bias + offset,
            Reach::Extended => 2 * x.format().bias,
        };
        rounding_shifter(x) + f64::from(bias)
    }

    /// `n` as a float.
    #[inline]
    pub(super) fn value(&self) -> Term<'a, A> {
        self.shifted - self.shifter
    }

    /// Just below the normal range this is zero, and just above it infinity.
    #[inline]
    pub(super) fn power(&self) -> Term<'a, A> {
        self.power_from_field(self.shifted.bits())
    }

    /// `x · 2^n`, rounded once. `value` is [`Self::value`], and `x · 2^(n/2)` must be zero or normal.
    #[inline]
    pub(super) fn scale(&self, x: Term<'a, A>, value: Term<'a, A>) -> Term<'a, A> {
        x.scale_in_one_instruction(value).unwrap_or_else(|| {
            let whole = self.shifted.bits();
            let half = whole >> 1;
            x * self.power_from_field(half) * self.power_from_field(whole - half)
        })
    }

    #[inline]
    fn power_from_field(&self, field: Term<'a, A>) -> Term<'a, A> {
        (field << i128::from(self.shifted.format().fraction_bits)).bitcast(self.shifted.dtype())
    }
}

/// The number that rounds a small float of `x`'s type to an integer when it is added.
#[inline]
pub(super) fn rounding_shifter<A: Arithmetic>(x: Term<A>) -> f64 {
    1.5 * two_to(x.format().fraction_bits)
}

/// `(significand, exponent)` of a positive finite `x`, with `least <= significand < 2·least`.
/// `least` is at most 1.
#[inline]
pub(super) fn decompose<'a, A: Arithmetic>(x: Term<'a, A>, least: f64) -> (Term<'a, A>, Term<'a, A>) {
    let (format, dtype) = (x.format(), x.dtype());
    let subnormal = x.lt(two_to(format.least_normal_exponent()));
    let normal = x.unless(subnormal, x * two_to(format.fraction_bits));

    // Moving `least` to 1 makes the exponent field step where the significand wraps.
    let least_bits = i128::from(from_float(least, dtype).bits());
    let moved = normal.bits() + ((i128::from(format.bias) << format.fraction_bits) - least_bits);
    let significand = (moved & ((1_i128 << format.fraction_bits) - 1)) + least_bits;

    let shifter = rounding_shifter(x);
    let field = (moved >> i128::from(format.fraction_bits)) | x.literal(shifter).bits();
    let offset = shifter + f64::from(format.bias);
    let offset = x.literal(offset).unless(subnormal, offset + f64::from(format.fraction_bits));
    (significand.bitcast(dtype), field.bitcast(dtype) - offset)
}
