//! Operations on single elements. Tile IR, the interpreter and every Machine IR share them.

mod convert;
mod evaluate;
mod expand_cast;
mod format;
mod math;
mod ops;
mod reduce;
mod small_floats;
mod term;
mod value;

pub use evaluate::{Evaluator, evaluate};
pub use expand_cast::expand_cast;
pub use math::{expand_math, expand_math_portably};
pub use ops::{BinaryOp, CompareOp, Elementwise, MathFn, UnaryOp};
pub use value::Scalar;

use crate::DType;

/// Something that can carry out primitive elementwise operations: an evaluator, or a code builder.
///
/// Maths functions are written once against this trait, so the interpreter and the generated code agree to
/// the bit.
pub trait Arithmetic {
    type Value: Copy;

    fn constant(&mut self, value: Scalar) -> Self::Value;

    fn dtype(&self, value: Self::Value) -> DType;

    fn apply(&mut self, op: Elementwise, operands: &[Self::Value]) -> Self::Value;

    /// `x · 2^n` rounded once, for a float `n` that holds an integer, if there is an instruction for it.
    /// A NaN in either operand gives NaN.
    fn scale_by_power_of_two(&mut self, _x: Self::Value, _n: Self::Value) -> Option<Self::Value> {
        None
    }

    /// Whether an operation that underflows, even to zero, may take a hundred times as long.
    fn underflows_slowly(&self) -> bool {
        false
    }

    /// `1 / x` rounded once, if there is a faster way than dividing when both are normal or NaN.
    fn normal_reciprocal(&mut self, _x: Self::Value) -> Option<Self::Value> {
        None
    }
}
