//! Element types.

use std::fmt;

/// The type of a tensor's or tile's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum DType {
    /// One byte in memory. Any non-zero byte reads as true.
    Bool,
    /// Signed 8-bit integer.
    I8,
    /// Signed 16-bit integer.
    I16,
    /// Signed 32-bit integer.
    I32,
    /// Signed 64-bit integer.
    I64,
    /// Unsigned 8-bit integer.
    U8,
    /// Unsigned 16-bit integer.
    U16,
    /// Unsigned 32-bit integer.
    U32,
    /// Unsigned 64-bit integer.
    U64,
    /// IEEE 754 binary16.
    F16,
    /// bfloat16: the upper half of an `f32`.
    BF16,
    /// IEEE 754 binary32.
    F32,
    /// IEEE 754 binary64.
    F64,
    /// An 8-bit float with 3 fraction bits, up to 448. It has NaN but no infinity.
    F8E4M3,
    /// An 8-bit float with 2 fraction bits: the upper half of an `f16`.
    F8E5M2,
    /// A 4-bit float, up to 6, with neither NaN nor infinity. Kernels only read it.
    F4E2M1,
    /// Unsigned 4-bit integer. Kernels only read it.
    U4,
    /// A power of two from 2⁻¹²⁷ to 2¹²⁷, or NaN. Kernels only read it.
    E8M0,
}

impl DType {
    /// Every element type. Later releases may add to it.
    pub const ALL: &[Self] = &[
        Self::Bool,
        Self::I8,
        Self::I16,
        Self::I32,
        Self::I64,
        Self::U8,
        Self::U16,
        Self::U32,
        Self::U64,
        Self::F16,
        Self::BF16,
        Self::F32,
        Self::F64,
        Self::F8E4M3,
        Self::F8E5M2,
        Self::F4E2M1,
        Self::U4,
        Self::E8M0,
    ];

    /// The name that kernels use, such as `"bf16"`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Bool => "bool",
            Self::I8 => "i8",
            Self::I16 => "i16",
            Self::I32 => "i32",
            Self::I64 => "i64",
            Self::U8 => "u8",
            Self::U16 => "u16",
            Self::U32 => "u32",
            Self::U64 => "u64",
            Self::F16 => "f16",
            Self::BF16 => "bf16",
            Self::F32 => "f32",
            Self::F64 => "f64",
            Self::F8E4M3 => "f8e4m3",
            Self::F8E5M2 => "f8e5m2",
            Self::F4E2M1 => "f4e2m1",
            Self::U4 => "u4",
            Self::E8M0 => "e8m0",
        }
    }

    /// The type with this [name](Self::name).
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|dtype| dtype.name() == name)
    }

    /// The bits that one element takes in memory.
    pub const fn bits(self) -> u32 {
        match self {
            Self::F4E2M1 | Self::U4 => 4,
            Self::Bool | Self::I8 | Self::U8 | Self::F8E4M3 | Self::F8E5M2 | Self::E8M0 => 8,
            Self::I16 | Self::U16 | Self::F16 | Self::BF16 => 16,
            Self::I32 | Self::U32 | Self::F32 => 32,
            Self::I64 | Self::U64 | Self::F64 => 64,
        }
    }

    /// Whether this is a floating-point type.
    pub fn is_float(self) -> bool {
        self.is_narrow_float() || matches!(self, Self::F32 | Self::F64)
    }

    /// Whether this is a signed or unsigned integer type. `bool` is not one.
    pub fn is_integer(self) -> bool {
        !self.is_float() && self != Self::Bool
    }

    /// Whether kernels can compute and write this type, which is true of all but `f4e2m1`, `u4` and `e8m0`.
    pub fn is_writable(self) -> bool {
        !matches!(self, Self::F4E2M1 | Self::U4 | Self::E8M0)
    }

    // The rest serve Tegula's own crates.

    /// The room that one element takes by itself, as in a register or a tile's buffer.
    #[doc(hidden)]
    pub fn bytes(self) -> usize {
        self.bits().div_ceil(8) as usize
    }

    /// Whether a tensor holds two elements in each byte, the first in the low half.
    #[doc(hidden)]
    pub fn is_packed(self) -> bool {
        self.bits() == 4
    }

    #[doc(hidden)]
    pub fn is_signed_integer(self) -> bool {
        matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::I64)
    }

    /// A float that is stored narrow and computed in `f32`.
    #[doc(hidden)]
    pub fn is_narrow_float(self) -> bool {
        self.is_half_float() || matches!(self, Self::F8E4M3 | Self::F8E5M2 | Self::F4E2M1 | Self::E8M0)
    }

    /// A float of 16 bits.
    #[doc(hidden)]
    pub fn is_half_float(self) -> bool {
        matches!(self, Self::F16 | Self::BF16)
    }

    /// The unsigned integer of the same width.
    #[doc(hidden)]
    pub fn as_unsigned(self) -> Self {
        match self.bits() {
            4 => Self::U4,
            8 => Self::U8,
            16 => Self::U16,
            32 => Self::U32,
            _ => Self::U64,
        }
    }

    /// The type in which `mma` accumulates products of this one.
    #[doc(hidden)]
    pub fn accumulator(self) -> Self {
        match self {
            _ if self.is_narrow_float() => Self::F32,
            Self::I8 | Self::U8 | Self::I16 | Self::U16 => Self::I32,
            other => other,
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
