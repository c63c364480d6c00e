//! The meaning of each elementwise operation.

use super::convert::{cast, saturating_cast};
use super::{Arithmetic, BinaryOp, CompareOp, Elementwise, Scalar, UnaryOp, expand_math};
use crate::DType;

/// The result of `op`.
///
/// # Panics
///
/// May panic on operands that the verifier would refuse.
#[inline]
pub fn evaluate(op: Elementwise, operands: &[Scalar]) -> Scalar {
    let first = operands[0];
    match op {
        Elementwise::Select => operands[if first.bits() != 0 { 1 } else { 2 }],
        Elementwise::Cast(to) => cast(first, to),
        Elementwise::SaturatingCast(to) => saturating_cast(first, to),
        Elementwise::Bitcast(to) => Scalar::from_bits(to, first.bits()),
        Elementwise::Math(function) => expand_math(&mut Evaluator, function, operands),
        _ => match first.dtype() {
            DType::F32 => on_f32(op, operands),
            DType::F64 => on_f64(op, operands),
            _ => on_integers(op, operands),
        },
    }
}

/// Carries out operations at once, on single elements.
#[derive(Clone, Copy, Debug, Default)]
pub struct Evaluator;

impl Arithmetic for Evaluator {
    type Value = Scalar;

    #[inline]
    fn constant(&mut self, value: Scalar) -> Scalar {
        value
    }

    #[inline]
    fn dtype(&self, value: Scalar) -> DType {
        value.dtype()
    }

    #[inline]
    fn apply(&mut self, op: Elementwise, operands: &[Scalar]) -> Scalar {
        evaluate(op, operands)
    }
}

macro_rules! float_operations {
    ($name:ident, $float:ty) => {
        #[inline]
        fn $name(op: Elementwise, operands: &[Scalar]) -> Scalar {
            let operand = |place: usize| <$float>::from_bits(operands[place].bits() as _);
            let x = operand(0);
            Scalar::from(match op {
                Elementwise::Compare(comparison) => return compare(comparison, x, operand(1)),
                Elementwise::MulAdd => x.mul_add(operand(1), operand(2)),
                Elementwise::Unary(UnaryOp::Neg) => -x,
                Elementwise::Unary(UnaryOp::Abs) => x.abs(),
                Elementwise::Unary(UnaryOp::Floor) => x.floor(),
                Elementwise::Unary(UnaryOp::Ceil) => x.ceil(),
                Elementwise::Unary(UnaryOp::RoundTiesEven) => x.round_ties_even(),
                Elementwise::Unary(UnaryOp::Sqrt) => x.sqrt(),
                Elementwise::Binary(BinaryOp::Add) => x + operand(1),
                Elementwise::Binary(BinaryOp::Sub) => x - operand(1),
                Elementwise::Binary(BinaryOp::Mul) => x * operand(1),
                Elementwise::Binary(BinaryOp::Div) => x / operand(1),
                Elementwise::Binary(BinaryOp::Minimum) if x.is_nan() || x < operand(1) => x,
                Elementwise::Binary(BinaryOp::Maximum) if x.is_nan() || x > operand(1) => x,
                Elementwise::Binary(BinaryOp::Minimum | BinaryOp::Maximum) => operand(1),
                _ => ill_typed(op, operands),
            })
        }
    };
}

float_operations!(on_f32, f32);
float_operations!(on_f64, f64);

/// Works in `i128`, which holds every integer type, and wraps the result.
#[inline]
fn on_integers(op: Elementwise, operands: &[Scalar]) -> Scalar {
    let operand = |place: usize| operands[place].as_integer().unwrap_or_else(|| ill_typed(op, operands));
    let (x, dtype) = (operand(0), operands[0].dtype());
    let result = match op {
        Elementwise::Compare(comparison) => return compare(comparison, x, operand(1)),
        Elementwise::MulAdd => x.wrapping_mul(operand(1)).wrapping_add(operand(2)),
        Elementwise::Unary(UnaryOp::Neg) => -x,
        Elementwise::Unary(UnaryOp::Abs) => x.abs(),
        Elementwise::Unary(UnaryOp::Not) if dtype == DType::Bool => x ^ 1,
        Elementwise::Unary(UnaryOp::Not) => !x,
        Elementwise::Binary(op) => integer_binary(op, x, operand(1), dtype.bits()),
        _ => ill_typed(op, operands),
    };
    Scalar::from_bits(dtype, result as u64)
}

#[inline]
fn integer_binary(op: BinaryOp, x: i128, y: i128, width: u32) -> i128 {
    match op {
        BinaryOp::Add => x + y,
        BinaryOp::Sub => x - y,
        BinaryOp::Mul => x.wrapping_mul(y),
        BinaryOp::Div => x.checked_div(y).unwrap_or(0),
        BinaryOp::Rem => x.checked_rem(y).unwrap_or(x),
        BinaryOp::And => x & y,
        BinaryOp::Or => x | y,
        BinaryOp::Xor => x ^ y,
        BinaryOp::Shl => x << (y as u32 & (width - 1)),
        BinaryOp::Shr => x >> (y as u32 & (width - 1)),
        BinaryOp::Minimum => x.min(y),
        BinaryOp::Maximum => x.max(y),
    }
}

#[inline]
fn compare<T: PartialOrd>(comparison: CompareOp, x: T, y: T) -> Scalar {
    Scalar::from(match comparison {
        CompareOp::Lt => x < y,
        CompareOp::Le => x <= y,
        CompareOp::Gt => x > y,
        CompareOp::Ge => x >= y,
        CompareOp::Eq => x == y,
        CompareOp::Ne => x != y,
    })
}

#[cold]
fn ill_typed(op: Elementwise, operands: &[Scalar]) -> ! {
    unreachable!("{op:?} is not defined on {}", operands[0].dtype())
}
