//! How each float type lays out its bits.

use crate::DType;

#[derive(Clone, Copy)]
pub(super) struct Format {
    /// The stored bits of the significand.
    pub(super) fraction_bits: i32,
    pub(super) bias: i32,
    pub(super) sign_bit: u64,
    has_infinity: bool,
}

impl Format {
    /// Not for `e8m0`, which has neither a sign nor a zero.
    pub(super) fn of(dtype: DType) -> Self {
        let (fraction_bits, bias) = match dtype {
            DType::F4E2M1 => (1, 1),
            DType::F8E4M3 => (3, 7),
            DType::F8E5M2 => (2, 15),
            DType::F16 => (10, 15),
            DType::BF16 => (7, 127),
            DType::F32 => (23, 127),
            DType::F64 => (52, 1023),
            _ => unreachable!("{dtype} is not a float"),
        };
        let has_infinity = !matches!(dtype, DType::F4E2M1 | DType::F8E4M3);
        Self { fraction_bits, bias, sign_bit: 1 << (dtype.bits() - 1), has_infinity }
    }

    pub(super) fn least_normal_exponent(self) -> i32 {
        1 - self.bias
    }

    pub(super) fn infinity(self) -> u64 {
        self.sign_bit - (1 << self.fraction_bits)
    }

    /// What comes after the greatest finite number of a writable type: infinity, or else NaN.
    pub(super) fn overflow(self) -> u64 {
        if self.has_infinity { self.infinity() } else { self.sign_bit - 1 }
    }

    pub(super) fn quiet_nan(self) -> u64 {
        self.overflow() | 1 << (self.fraction_bits - 1)
    }
}
