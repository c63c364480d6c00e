//! One element of any type.

use crate::DType;

/// An element as its type and its bits. Equality is of bits, so a NaN equals itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Scalar {
    dtype: DType,
    bits: u64,
}

impl Scalar {
    /// Keeps the low bits that the type has room for; a `bool` is true if its byte is not zero.
    pub fn from_bits(dtype: DType, bits: u64) -> Self {
        let bits = bits & (u64::MAX >> (64 - dtype.bits()));
        Self { dtype, bits: if dtype == DType::Bool { u64::from(bits != 0) } else { bits } }
    }

    pub fn zero(dtype: DType) -> Self {
        Self { dtype, bits: 0 }
    }

    pub fn dtype(self) -> DType {
        self.dtype
    }

    /// The bits, extended with zeros.
    pub fn bits(self) -> u64 {
        self.bits
    }

    /// The value of an integer or `bool`.
    pub fn as_integer(self) -> Option<i128> {
        let unused = 64 - self.dtype.bits();
        match self.dtype {
            dtype if dtype.is_float() => None,
            dtype if dtype.is_signed_integer() => {
                Some(i128::from((self.bits << unused).cast_signed() >> unused))
            }
            _ => Some(i128::from(self.bits)),
        }
    }
}

macro_rules! scalar_from {
    ($($rust:ty => $dtype:ident, $bits:expr;)*) => {$(
        impl From<$rust> for Scalar {
            fn from(value: $rust) -> Self {
                Self::from_bits(DType::$dtype, $bits(value) as u64)
            }
        }
    )*};
}

scalar_from! {
    bool => Bool, u8::from;
    i8 => I8, i8::cast_unsigned;
    i16 => I16, i16::cast_unsigned;
    i32 => I32, i32::cast_unsigned;
    i64 => I64, i64::cast_unsigned;
    u8 => U8, u8::from;
    u16 => U16, u16::from;
    u32 => U32, u32::from;
    u64 => U64, u64::from;
    half::f16 => F16, half::f16::to_bits;
    half::bf16 => BF16, half::bf16::to_bits;
    f32 => F32, f32::to_bits;
    f64 => F64, f64::to_bits;
}
