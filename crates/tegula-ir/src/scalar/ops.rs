//! The elementwise operations.
//!
//! Narrow floats reach only `Cast`, `SaturatingCast`, `Bitcast` and `Select`: the builder computes everything
//! else in `f32` and casts back.

use crate::DType;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Elementwise {
    Unary(UnaryOp),
    Binary(BinaryOp),
    /// Gives `bool`. Only `Ne` holds when an operand is NaN.
    Compare(CompareOp),
    /// `a · b + c`, rounded once.
    MulAdd,
    /// Operands: the condition, the value where it holds, the value elsewhere. Keeps bits.
    Select,
    Cast(DType),
    SaturatingCast(DType),
    Bitcast(DType),
    /// On `f32` and `f64`. Defined by its expansion into the other operations.
    Math(MathFn),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum UnaryOp {
    Neg,
    /// Bitwise on integers, logical on `bool`.
    Not,
    Abs,
    Floor,
    Ceil,
    RoundTiesEven,
    Sqrt,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BinaryOp {
    Add,
    Sub,
    Mul,
    /// Integers truncate, `x / 0` is 0, and `MIN / -1` wraps.
    Div,
    /// Integers only, and `x % 0` is `x`. The float remainder is [`MathFn::Rem`].
    Rem,
    And,
    Or,
    Xor,
    /// The count has the type of the value, and wraps at its width.
    Shl,
    /// Arithmetic for signed types, logical for unsigned ones.
    Shr,
    /// NaN wins.
    Minimum,
    /// NaN wins.
    Maximum,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CompareOp {
    Lt,
    Le,
    Gt,
    Ge,
    Eq,
    Ne,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MathFn {
    Rsqrt,
    Exp,
    Exp2,
    ExpM1,
    Ln,
    Log2,
    Ln1p,
    Tanh,
    Sigmoid,
    Erf,
    Sin,
    Cos,
    Exp2Approx,
    TanhApprox,
    /// To 10 fraction bits, with ties away from zero: an operand of `mma_tf32`.
    RoundToTf32,
    /// Two operands.
    Pow,
    /// Two operands: the exact remainder of truncating division, as Rust's `%`.
    Rem,
}

impl Elementwise {
    pub fn arity(self) -> usize {
        match self {
            Self::MulAdd | Self::Select => 3,
            Self::Binary(_) | Self::Compare(_) | Self::Math(MathFn::Pow | MathFn::Rem) => 2,
            _ => 1,
        }
    }

    /// Whether the last operand may have this type.
    pub fn is_defined_on(self, dtype: DType) -> bool {
        use {BinaryOp as B, Elementwise as E, UnaryOp as U};
        match self {
            E::Select | E::Cast(_) | E::SaturatingCast(_) => true,
            E::Bitcast(to) => to.bits() == dtype.bits() && to != DType::Bool,
            _ if dtype.is_narrow_float() => false,
            E::Compare(_) | E::Binary(B::Minimum | B::Maximum) => true,
            E::Unary(U::Not) | E::Binary(B::And | B::Or | B::Xor) => !dtype.is_float(),
            E::Binary(B::Rem | B::Shl | B::Shr) => dtype.is_integer(),
            E::Unary(U::Floor | U::Ceil | U::RoundTiesEven | U::Sqrt) | E::Math(_) => dtype.is_float(),
            E::Unary(U::Neg | U::Abs) | E::Binary(B::Add | B::Sub | B::Mul | B::Div) | E::MulAdd => {
                dtype != DType::Bool
            }
        }
    }

    /// The result's type, given the type of the last operand.
    pub fn result_dtype(self, last_operand: DType) -> DType {
        match self {
            Self::Compare(_) => DType::Bool,
            Self::Cast(to) | Self::SaturatingCast(to) | Self::Bitcast(to) => to,
            _ => last_operand,
        }
    }
}
