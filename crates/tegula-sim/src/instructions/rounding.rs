//! The float formats as raw bits, and rounding into them.

use half::{bf16, f16};

use crate::ptx::Type;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Rounding {
    Nearest,
    Zero,
    Down,
    Up,
}

impl Rounding {
    pub(super) fn named(name: &str) -> Option<Self> {
        Some(match name {
            "rn" => Self::Nearest,
            "rz" => Self::Zero,
            "rm" => Self::Down,
            "rp" => Self::Up,
            _ => return None,
        })
    }

    pub(super) fn to_integer(self, value: f64) -> f64 {
        match self {
            Self::Nearest => value.round_ties_even(),
            Self::Zero => value.trunc(),
            Self::Down => value.floor(),
            Self::Up => value.ceil(),
        }
    }
}

/// The exact value of the low bits of `raw`.
#[inline]
pub(super) fn widen(ty: Type, raw: u64) -> f64 {
    match ty {
        Type::F16 => from_f16(raw as u16).into(),
        Type::Bf16 => f32::from_bits((raw as u32) << 16).into(),
        Type::F32 => f32::from_bits(raw as u32).into(),
        _ => f64::from_bits(raw),
    }
}

/// Simple enough to become vector code.
#[inline(always)]
pub(super) fn from_f16(bits: u16) -> f32 {
    const LEAST_NORMAL: f32 = f16::MIN_POSITIVE.to_f32_const();
    let moved = u32::from(bits & 0x7fff) << 13;
    let subnormal = (f32::from_bits(moved | LEAST_NORMAL.to_bits()) - LEAST_NORMAL).to_bits();
    let normal = if moved >> 23 == 31 { moved | f32::INFINITY.to_bits() } else { moved + ((127 - 15) << 23) };
    let magnitude = if moved >> 23 == 0 { subnormal } else { normal };
    f32::from_bits(magnitude | u32::from(bits & 0x8000) << 16)
}

/// `raw`, or a zero of its sign if it is subnormal.
pub(super) fn flush(ty: Type, raw: u64) -> u64 {
    let sign = 1 << (ty.bits() - 1);
    if (raw & (sign - 1)) >> fraction_bits(ty) == 0 { raw & sign } else { raw }
}

fn fraction_bits(ty: Type) -> i32 {
    match ty {
        Type::F16 => 10,
        Type::Bf16 => 7,
        Type::F32 => 23,
        _ => 52,
    }
}

/// Rounds once. In 16 and 32 bits the hardware gives the one NaN that has every bit but the sign.
#[inline]
pub(super) fn narrow(ty: Type, value: f64, rounding: Rounding) -> u64 {
    let is_single = f64::from(value as f32) == value;
    let is_simple = is_single && (rounding == Rounding::Nearest || value.is_infinite());
    match ty {
        Type::F64 => value.to_bits(),
        _ if value.is_nan() => (1 << (ty.bits() - 1)) - 1,
        Type::F32 if is_single || rounding == Rounding::Nearest => (value as f32).to_bits().into(),
        Type::F16 if is_simple => f16::from_f32_const(value as f32).to_bits().into(),
        Type::Bf16 if is_simple => bf16::from_f32(value as f32).to_bits().into(),
        _ => {
            let (biased, fraction) =
                ((value.to_bits() >> 52 & 0x7ff) as i32, value.to_bits() & ((1 << 52) - 1));
            let significand = fraction | u64::from(biased != 0) << 52;
            round(ty, value.is_sign_negative(), significand, biased.max(1) - 1075, rounding)
        }
    }
}

/// The float nearest to `±significand · 2^exponent`, in the direction of `rounding`.
pub(super) fn round(ty: Type, negative: bool, significand: u64, exponent: i32, rounding: Rounding) -> u64 {
    let fraction = fraction_bits(ty);
    let exponents: i32 = 1 << (ty.bits() as i32 - 1 - fraction);
    let sign = u64::from(negative) << (ty.bits() - 1);
    let Some(top) = significand.checked_ilog2() else { return sign };
    // The exponents of the last place: of the subnormal numbers, and of the result.
    let least_unit = 2 - exponents / 2 - fraction;
    let unit = (top as i32 + exponent - fraction).max(least_unit);
    let fixed = if unit < exponent {
        u128::from(significand) << (exponent - unit + 64)
    } else {
        (u128::from(significand) << 64 >> (unit - exponent).min(127)) | u128::from(unit - exponent > 64)
    };
    let (kept, dropped) = ((fixed >> 64) as u64, fixed as u64);
    let outwards = rounding == if negative { Rounding::Down } else { Rounding::Up };
    let increment = match rounding {
        Rounding::Nearest => dropped > 1 << 63 || (dropped == 1 << 63 && kept % 2 == 1),
        _ => outwards && dropped != 0,
    };
    let magnitude = (((unit - least_unit) as u64) << fraction) + kept + u64::from(increment);
    let infinity = (exponents as u64 - 1) << fraction;
    sign | magnitude.min(if outwards || rounding == Rounding::Nearest { infinity } else { infinity - 1 })
}
