//! Conversions between `f32` and the floats of 8 and 4 bits, in integer operations.
//!
//! Widening goes through `f16`, whose subnormals every processor converts at full speed.

use super::Arithmetic;
use super::format::Format;
use super::math::two_to;
use super::term::Term;
use crate::DType;

pub(super) fn widen_f8e5m2<A: Arithmetic>(x: Term<A>) -> Term<A> {
    from_f16_bits(x.bits().cast(DType::U16) << 8)
}

pub(super) fn widen_f8e4m3<A: Arithmetic>(x: Term<A>) -> Term<A> {
    // The sign lands in the top two bits. Adding one to the magnitude carries into the lower of them only for NaN,
    // so that bit ends up set for NaN alone, and completes its exponent.
    let shifted = x.bitcast(DType::I8).cast(DType::I16) << 7;
    from_f16_bits(shifted ^ ((shifted + 0x80) & 0x4000)) * two_to(8)
}

pub(super) fn widen_f4e2m1<A: Arithmetic>(x: Term<A>) -> Term<A> {
    let on_top = x.bits().cast(DType::I16) << 12;
    from_f16_bits((on_top >> 3) & 0x8e00) * two_to(14)
}

pub(super) fn widen_e8m0<A: Arithmetic>(x: Term<A>) -> Term<A> {
    let exponent = x.bits().cast(DType::U32);
    // The top bit of the fraction makes 2⁻¹²⁷ of a zero, and NaN of an infinity.
    let is_extreme = ((exponent + 1) & 0xfe).eq(0);
    let power = exponent << 23;
    power.unless(is_extreme, power | (1 << 22)).bitcast(DType::F32)
}

/// Rounds an `f32` to `f8e4m3` or `f8e5m2`.
pub(super) fn round_to_f8<A: Arithmetic>(x: Term<A>, to: DType) -> Term<A> {
    let (wide, narrow, size) = (x.format(), Format::of(to), x.abs());
    let dropped = i128::from(wide.fraction_bits - narrow.fraction_bits);
    let rebias = i128::from(wide.bias - narrow.bias) << wide.fraction_bits;
    let odd = (size.bits() >> dropped) & 1;
    let normal = (size.bits() + ((1_i128 << (dropped - 1)) - 1 - rebias) + odd) >> dropped;

    // Beside this number, the last bit of an `f32` is the narrow type's least subnormal.
    let anchor = size.literal(two_to(narrow.least_normal_exponent() + dropped as i32));
    let subnormal = (size + anchor).bits() - anchor.bits();

    let magnitude = normal
        .minimum(i128::from(narrow.overflow()))
        .unless(size.lt(two_to(narrow.least_normal_exponent())), subnormal)
        .unless(x.ne(x), i128::from(narrow.quiet_nan()));
    (magnitude | ((x.bits() >> 24) & 0x80)).cast(DType::U8).bitcast(to)
}

fn from_f16_bits<A: Arithmetic>(bits: Term<A>) -> Term<A> {
    bits.bitcast(DType::F16).cast(DType::F32)
}
