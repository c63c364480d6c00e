//! Families of element types, for kernels that are generic over them.

use tegula_ir::Scalar;

use super::sealed::Sealed;
use crate::{Element, bf16, f8e4m3, f8e5m2, f16};

/// An element type with arithmetic: every one but `bool` and those that are for reading only.
///
/// This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no arithmetic",
    note = "`cast` the tile to an integer or float type, or bound the type by `Number`"
)]
pub trait Number: Element {
    /// The type in which [`mma`](crate::mma) adds up products: `f32` for the narrower floats, `i32` for integers
    /// of 8 and 16 bits, and otherwise the type itself.
    type Acc: Number;
}

/// `f8e4m3`, `f8e5m2`, `f16`, `bf16`, `f32` or `f64`.
///
/// This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a float type",
    note = "`cast` the tile to `f16`, `bf16`, `f32` or `f64`, or bound the type by `Float`"
)]
pub trait Float: Number<Acc = <Self as Float>::Wide> {
    /// The same type as [`Acc`](Number::Acc), known to be a float. `Float<Wide = f32>` leaves out `f64`.
    type Wide: Float;
}

/// A signed or unsigned integer type of 8 to 64 bits.
///
/// This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an integer type",
    note = "`cast` the tile to an integer type, or bound the type by `Integer`"
)]
pub trait Integer: Number + Bitwise {}

/// An element type with `&`, `|`, `^` and `!`: an integer or `bool`.
///
/// This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no bitwise operations",
    note = "they take integers and `bool`; `bitcast` reaches the bits of a float"
)]
pub trait Bitwise: Element {}

/// A plain Rust integer of at most 64 bits, which is known while tracing.
///
/// This trait is sealed.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a plain integer")]
pub trait Count: Sealed + Copy {
    #[doc(hidden)]
    fn written(self) -> Scalar;
}

macro_rules! floats {
    ($($float:ty => $wide:ty),*) => {$(
        impl Number for $float {
            type Acc = $wide;
        }

        impl Float for $float {
            type Wide = $wide;
        }
    )*};
}

macro_rules! integers {
    ($($integer:ty => $acc:ty),*) => {$(
        impl Number for $integer {
            type Acc = $acc;
        }

        impl Integer for $integer {}

        impl Bitwise for $integer {}

        impl Count for $integer {
            fn written(self) -> Scalar {
                self.into()
            }
        }
    )*};
}

floats!(f8e4m3 => f32, f8e5m2 => f32, f16 => f32, bf16 => f32, f32 => f32, f64 => f64);
integers!(i8 => i32, i16 => i32, i32 => i32, i64 => i64, u8 => i32, u16 => i32, u32 => u32, u64 => u64);

impl Bitwise for bool {}

impl Count for usize {
    fn written(self) -> Scalar {
        (self as u64).into()
    }
}

impl Count for isize {
    fn written(self) -> Scalar {
        (self as i64).into()
    }
}
