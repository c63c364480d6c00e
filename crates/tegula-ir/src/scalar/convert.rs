//! What casts mean. [`expand_cast`](super::expand_cast) is how code carries them out.

use half::f16;

use super::Scalar;
use super::format::Format;
use super::math::two_to;
use crate::DType;

pub(super) fn cast(x: Scalar, to: DType) -> Scalar {
    if x.dtype() == to {
        return x;
    }
    match x.as_integer() {
        Some(integer) => from_integer(integer, to),
        None => from_float(widen(x), to),
    }
}

pub(super) fn saturating_cast(x: Scalar, to: DType) -> Scalar {
    if to.is_float() {
        let rounded = cast(x, to);
        let was_nan = x.dtype().is_float() && widen(x).is_nan();
        let overflows = !was_nan && !widen(rounded).is_finite();
        // The largest finite number comes just before what an overflow gives.
        return Scalar::from_bits(to, rounded.bits() - u64::from(overflows));
    }
    match x.as_integer() {
        Some(integer) if to.is_integer() => clamp_integer(integer, to),
        _ => cast(x, to),
    }
}

/// The least and the greatest value of an integer type or `bool`.
pub(super) fn integer_range(dtype: DType) -> (i128, i128) {
    let count = if dtype == DType::Bool { 2 } else { 1 << dtype.bits() };
    let least = if dtype.is_signed_integer() { -count / 2 } else { 0 };
    (least, least + count - 1)
}

/// Any float as `f64`, exactly.
pub(super) fn widen(x: Scalar) -> f64 {
    match x.dtype() {
        DType::E8M0 if x.bits() == 0xff => f64::NAN,
        DType::E8M0 => two_to(x.bits() as i32 - 127),
        DType::F8E4M3 if x.bits() & 0x7f == 0x7f => f64::NAN,
        DType::F8E4M3 | DType::F4E2M1 => widen_finite(x),
        DType::F8E5M2 => f16::from_bits((x.bits() as u16) << 8).to_f32().into(),
        DType::F16 => f16::from_bits(x.bits() as u16).to_f32().into(),
        DType::BF16 => f32::from_bits((x.bits() as u32) << 16).into(),
        DType::F32 => f32::from_bits(x.bits() as u32).into(),
        _ => f64::from_bits(x.bits()),
    }
}

fn widen_finite(x: Scalar) -> f64 {
    let format = Format::of(x.dtype());
    let magnitude = x.bits() & !format.sign_bit;
    let field = (magnitude >> format.fraction_bits).max(1);
    let significand = magnitude - ((field - 1) << format.fraction_bits);
    let size = significand as f64 * two_to(field as i32 - format.bias - format.fraction_bits);
    if magnitude == x.bits() { size } else { -size }
}

pub(super) fn from_integer(x: i128, to: DType) -> Scalar {
    match to {
        DType::Bool => (x != 0).into(),
        DType::F32 => (x as f32).into(),
        DType::F64 => (x as f64).into(),
        _ if to.is_float() => round_to_narrow(x < 0, x.unsigned_abs(), 0, to),
        _ => Scalar::from_bits(to, x as u64),
    }
}

pub(super) fn from_float(x: f64, to: DType) -> Scalar {
    match to {
        DType::Bool => (x != 0.0).into(),
        DType::F32 => (x as f32).into(),
        DType::F64 => x.into(),
        _ if to.is_float() && x.is_nan() => Scalar::from_bits(to, Format::of(to).quiet_nan()),
        _ if to.is_float() => {
            let wide = Format::of(DType::F64);
            let bits = x.abs().to_bits();
            // Subnormals have the exponent of the least normal number, and no hidden bit.
            let field = (bits >> wide.fraction_bits).max(1);
            let significand = bits - ((field - 1) << wide.fraction_bits);
            let exponent = field as i32 - wide.bias - wide.fraction_bits;
            round_to_narrow(x.is_sign_negative(), significand.into(), exponent, to)
        }
        _ => clamp_integer(x as i128, to),
    }
}

fn clamp_integer(x: i128, to: DType) -> Scalar {
    let (least, greatest) = integer_range(to);
    Scalar::from_bits(to, x.clamp(least, greatest) as u64)
}

/// The nearest number to `±significand · 2^exponent`, the even one of two.
fn round_to_narrow(negative: bool, significand: u128, exponent: i32, to: DType) -> Scalar {
    let format = Format::of(to);
    let sign = if negative { format.sign_bit } else { 0 };
    let Some(leading_bit) = significand.checked_ilog2() else {
        return Scalar::from_bits(to, sign);
    };
    let binade = (exponent + leading_bit as i32).max(format.least_normal_exponent());
    let dropped_bits = binade - format.fraction_bits - exponent;
    let units = if dropped_bits <= 0 {
        significand << -dropped_bits
    } else {
        // A significand has at most 64 bits, so any longer shift gives zero too.
        let dropped_bits = dropped_bits.min(66);
        let odd = (significand >> dropped_bits) & 1;
        (significand + (1 << (dropped_bits - 1)) - 1 + odd) >> dropped_bits
    };
    // The hidden bit of `units`, and any carry, go into the exponent field.
    let bits = (((binade - format.least_normal_exponent()) as u64) << format.fraction_bits) + units as u64;
    Scalar::from_bits(to, sign | bits.min(format.overflow()))
}
