//! The Rust types that tensors and tiles hold.

use half::{bf16, f16};
use tegula_ir::{DType, Scalar};

use crate::{e8m0, f4e2m1, f8e4m3, f8e5m2, u4};

/// A type that tensors and tiles can hold: `bool`, the integers of 8 to 64 bits, [`f16`](struct@f16),
/// [`bf16`], `f32`, `f64`, [`f8e4m3`] and [`f8e5m2`], and for reading only [`f4e2m1`], [`u4`] and [`e8m0`].
///
/// This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an element type",
    note = "the element types are `bool`, `i8` to `i64`, `u8` to `u64`, `f16`, `bf16`, `f32`, `f64`, \
            `f8e4m3`, `f8e5m2`, `f4e2m1`, `u4` and `e8m0`"
)]
pub trait Element: sealed::Sealed + Copy + Send + Sync + 'static {
    /// This type, as a value.
    const DTYPE: DType;

    #[doc(hidden)]
    fn to_scalar(self) -> Scalar;
}

mod sealed {
    pub trait Sealed {}
}

macro_rules! elements {
    ($to_scalar:expr; $($rust:ty => $dtype:ident),* $(,)?) => {$(
        impl sealed::Sealed for $rust {}

        impl Element for $rust {
            const DTYPE: DType = DType::$dtype;

            #[inline]
            fn to_scalar(self) -> Scalar {
                $to_scalar(self)
            }
        }
    )*};
}

elements! { Scalar::from;
    bool => Bool,
    i8 => I8,
    i16 => I16,
    i32 => I32,
    i64 => I64,
    u8 => U8,
    u16 => U16,
    u32 => U32,
    u64 => U64,
    f16 => F16,
    bf16 => BF16,
    f32 => F32,
    f64 => F64,
}

elements! { Self::scalar;
    f8e4m3 => F8E4M3,
    f8e5m2 => F8E5M2,
    f4e2m1 => F4E2M1,
    u4 => U4,
    e8m0 => E8M0,
}
