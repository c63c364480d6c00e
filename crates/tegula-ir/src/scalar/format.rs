//! How each float type lays out its bits.

use crate::DType;

#[derive(Clone, Copy)]
pub(super) struct Format {
    /// The stored bits of the significand.
    pub(super) fraction_bits: i32,
    pub(super) bias: i32,
    pub(super) sign_bit: u64,
}

impl Format {
    pub(super) fn of(dtype: DType) -> Self {
        let (fraction_bits, bias) = match dtype {
            DType::F16 => (10, 15),
            DType::BF16 => (7, 127),
            DType::F32 => (23, 127),
            DType::F64 => (52, 1023),
            _ => unreachable!("{dtype} is not a float"),
        };
        Self { fraction_bits, bias, sign_bit: 1 << (dtype.bits() - 1) }
    }

    pub(super) fn least_normal_exponent(self) -> i32 {
        1 - self.bias
    }

    pub(super) fn infinity(self) -> u64 {
        self.sign_bit - (1 << self.fraction_bits)
    }

    pub(super) fn quiet_nan(self) -> u64 {
        self.infinity() | 1 << (self.fraction_bits - 1)
    }
}
