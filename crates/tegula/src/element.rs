//! The Rust types that tensors and tiles hold.

use half::{bf16, f16};
use tegula_ir::{DType, Scalar};

/// A type that tensors and tiles can hold: `bool`, the integers of 8 to 64 bits, [`f16`](struct@f16),
/// [`bf16`], `f32` and `f64`.
///
/// This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an element type",
    note = "the element types are `bool`, `i8` to `i64`, `u8` to `u64`, `f16`, `bf16`, `f32` and `f64`"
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
    ($($rust:ty => $dtype:ident),* $(,)?) => {$(
        impl sealed::Sealed for $rust {}

        impl Element for $rust {
            const DTYPE: DType = DType::$dtype;

            #[inline]
            fn to_scalar(self) -> Scalar {
                Scalar::from(self)
            }
        }
    )*};
}

elements! {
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
