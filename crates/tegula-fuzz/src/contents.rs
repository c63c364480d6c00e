//! The elements of arguments and constants.

use fastrand::Rng;
use tegula_ir::scalar::evaluate;
use tegula_ir::{DType, Elementwise, Scalar};

use crate::chance::Chance;

/// The greatest magnitude of [`Contents::Small`].
pub(crate) const SMALL: i64 = 4;

/// Values at which some conversion or function changes its behaviour.
const SPECIAL_FLOATS: &[f64] = &[
    1e-40,
    5e-324,
    0.0,
    0.5,
    1.0,
    2.5,
    88.8,
    257.0,
    2049.0,
    65504.0,
    65520.0,
    2_147_483_648.0,
    1e19,
    6e-8,
    f32::MAX as f64,
    f64::MAX,
    f64::INFINITY,
    f64::NAN,
];
/// How many of them, from the first, are subnormal in `f32`.
const SUBNORMALS: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Contents {
    /// Whole numbers, whose sums are exact in any order.
    Small,
    /// Finite and moderate, with every bit of precision in use.
    Ordinary,
    /// Ordinary, with special values and arbitrary bits among them.
    Wild,
    /// Ordinary, with the special values that are not subnormal among them.
    Special,
    /// Mostly positions of an axis of this length; some fall outside it.
    Positions(usize),
}

pub(crate) fn convert(value: impl Into<Scalar>, dtype: DType) -> Scalar {
    evaluate(Elementwise::Cast(dtype), &[value.into()])
}

impl Contents {
    /// The bits of one element. Those of a `bool` may be any byte.
    pub(crate) fn bits(self, dtype: DType, rng: &mut Rng) -> u64 {
        let has_sign = dtype.is_float() || dtype.is_signed_integer();
        let element = match self {
            Self::Wild | Self::Positions(_) if rng.percent(4) => return rng.u64(..),
            Self::Wild if rng.percent(12) => special(dtype, SPECIAL_FLOATS, rng),
            Self::Special if rng.percent(12) => special(dtype, &SPECIAL_FLOATS[SUBNORMALS..], rng),
            _ if dtype == DType::Bool => rng.bool().into(),
            Self::Small => convert(rng.i64(if has_sign { -SMALL } else { 0 }..=SMALL), dtype),
            Self::Positions(length) => convert(rng.i64(-1..=length as i64), dtype),
            _ if dtype.is_float() => convert((rng.f64() - 0.5) * 8.0, dtype),
            _ => convert(rng.i64(-40..=100), dtype),
        };
        element.bits()
    }

    pub(crate) fn scalar(self, dtype: DType, rng: &mut Rng) -> Scalar {
        Scalar::from_bits(dtype, self.bits(dtype, rng))
    }

    /// The greatest magnitude, if all are whole numbers.
    pub(crate) fn bound(self) -> Option<f64> {
        (self == Self::Small).then_some(SMALL as f64)
    }
}

fn special(dtype: DType, floats: &[f64], rng: &mut Rng) -> Scalar {
    if dtype.is_float() {
        return convert(rng.pick(floats) * rng.pick(&[1.0, -1.0]), dtype);
    }
    let top_bit = 1 << (dtype.bits() - 1);
    Scalar::from_bits(dtype, rng.pick(&[0, 1, u64::MAX, top_bit, top_bit - 1, u64::from(dtype.bits())]))
}
