//! The element types of 8 and 4 bits that Rust lacks.

// They are named like the primitive types, as `f16` and `bf16` are.
#![allow(non_camel_case_types)]

use std::cmp::Ordering;
use std::fmt;

use tegula_ir::scalar::evaluate;
use tegula_ir::{DType, Elementwise, Scalar};

macro_rules! small_types {
    ($($(#[$doc:meta])* $name:ident => $dtype:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Default)]
        #[repr(transparent)]
        pub struct $name(u8);

        impl $name {
            const MASK: u8 = u8::MAX >> (8 - DType::$dtype.bits());

            /// The element with these bits. A 4-bit type takes the low half.
            pub const fn from_bits(bits: u8) -> Self {
                Self(bits & Self::MASK)
            }

            /// Its bits.
            pub const fn to_bits(self) -> u8 {
                self.0 & Self::MASK
            }

            /// Its exact value.
            pub fn to_f32(self) -> f32 {
                f32::from_bits(evaluate(Elementwise::Cast(DType::F32), &[self.scalar()]).bits() as u32)
            }

            pub(crate) fn scalar(self) -> Scalar {
                Scalar::from_bits(DType::$dtype, self.0.into())
            }
        }

        impl From<$name> for f32 {
            fn from(value: $name) -> Self {
                value.to_f32()
            }
        }

        impl From<$name> for f64 {
            fn from(value: $name) -> Self {
                value.to_f32().into()
            }
        }

        impl PartialEq for $name {
            fn eq(&self, other: &Self) -> bool {
                self.to_f32() == other.to_f32()
            }
        }

        impl PartialOrd for $name {
            fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
                self.to_f32().partial_cmp(&other.to_f32())
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(&self.to_f32(), f)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }
    )*};
}

small_types! {
    /// An 8-bit float with 4 exponent and 3 fraction bits, up to 448. It has NaN but no infinity.
    f8e4m3 => F8E4M3;
    /// An 8-bit float with 5 exponent and 2 fraction bits, up to 57,344, with NaN and infinity.
    f8e5m2 => F8E5M2;
    /// A 4-bit float: 0, 0.5, 1, 1.5, 2, 3, 4 or 6, with a sign. Kernels only read it.
    ///
    /// A tensor holds two in each byte, the first in the low half. A Rust value has a byte to itself.
    f4e2m1 => F4E2M1;
    /// An integer from 0 to 15, which is packed as [`f4e2m1`] is. Kernels only read it.
    u4 => U4;
    /// The scale `2^(bits − 127)`, or NaN if every bit is set. Kernels only read it.
    e8m0 => E8M0;
}

macro_rules! roundings {
    ($($name:ident => $dtype:ident),*) => {$(
        impl $name {
            /// The nearest element, as by [`Tile::cast`](crate::Tile::cast).
            pub fn from_f32(value: f32) -> Self {
                Self::from_f64(value.into())
            }

            /// The nearest element, as by [`Tile::cast`](crate::Tile::cast).
            pub fn from_f64(value: f64) -> Self {
                Self(evaluate(Elementwise::Cast(DType::$dtype), &[value.into()]).bits() as u8)
            }
        }
    )*};
}

roundings!(f8e4m3 => F8E4M3, f8e5m2 => F8E5M2);
