//! The elementwise methods of number, integer and float tiles.

use tegula_ir::Elementwise::{Binary, Compare, Math, MulAdd, Unary};
use tegula_ir::{BinaryOp, CompareOp, Division, MathFn, UnaryOp};

use super::tile::binary;
use super::{Float, Integer, Number, Operand, Tile};

macro_rules! unary_methods {
    ($($(#[$doc:meta])* $name:ident => $op:expr;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        #[must_use]
        pub fn $name(self) -> Self {
            self.unary($op)
        }
    )*};
}

macro_rules! binary_methods {
    ($($(#[$doc:meta])* $name:ident -> $result:ty => $op:expr;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        #[must_use]
        pub fn $name(self, other: impl Operand<T>) -> Tile<$result> {
            binary($op, self, other)
        }
    )*};
}

macro_rules! division_methods {
    ($($(#[$doc:meta])* $name:ident => $division:ident;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        #[must_use]
        pub fn $name(self, divisor: impl Operand<T>) -> Self {
            Self::record(|trace| {
                let (dividend, divisor) = (self.value(trace), divisor.value(trace));
                trace.builder.divide(Division::$division, dividend, divisor)
            })
        }
    )*};
}

impl<T: Number> Tile<T> {
    unary_methods! {
        /// The absolute value. The most negative integer wraps to itself.
        abs => Unary(UnaryOp::Abs);
    }

    binary_methods! {
        /// The lesser of the two. NaN wins.
        minimum -> T => Binary(BinaryOp::Minimum);
        /// The greater of the two. NaN wins.
        maximum -> T => Binary(BinaryOp::Maximum);
        /// `self < other`. False for NaN.
        lt -> bool => Compare(CompareOp::Lt);
        /// `self <= other`. False for NaN.
        le -> bool => Compare(CompareOp::Le);
        /// `self > other`. False for NaN.
        gt -> bool => Compare(CompareOp::Gt);
        /// `self >= other`. False for NaN.
        ge -> bool => Compare(CompareOp::Ge);
    }

    /// `self.maximum(low).minimum(high)`. NaN wins, and `high` wins over a greater `low`.
    #[track_caller]
    #[must_use]
    pub fn clamp(self, low: impl Operand<T>, high: impl Operand<T>) -> Self {
        Self::record(|trace| {
            let (value, low, high) = (self.value(trace), low.value(trace), high.value(trace));
            trace.builder.clamp(value, low, high)
        })
    }

    /// `self * factor + addend`, with no rounding of the product.
    #[track_caller]
    #[must_use]
    pub fn mul_add(self, factor: impl Operand<T>, addend: impl Operand<T>) -> Self {
        Self::record(|trace| {
            let operands = [self.value(trace), factor.value(trace), addend.value(trace)];
            trace.builder.map(MulAdd, &operands)
        })
    }
}

/// Like `/` and `%`, all of these give a quotient of 0 and the dividend as remainder when dividing by zero.
impl<T: Integer> Tile<T> {
    division_methods! {
        /// The quotient that leaves a remainder that is not negative.
        div_euclid => DivEuclid;
        /// The remainder of [`div_euclid`](Self::div_euclid).
        rem_euclid => RemEuclid;
        /// The quotient, rounded up.
        div_ceil => DivCeil;
        /// The quotient, rounded down.
        div_floor => DivFloor;
        /// The remainder of [`div_floor`](Self::div_floor), which has the sign of the divisor.
        mod_floor => ModFloor;
    }
}

/// `f16` and `bf16` are computed in `f32` and rounded after each operation.
impl<T: Float> Tile<T> {
    unary_methods! {
        /// The greatest integer that is not above the value.
        floor => Unary(UnaryOp::Floor);
        /// The least integer that is not below the value.
        ceil => Unary(UnaryOp::Ceil);
        /// The nearest integer, or the even one of two that are as near.
        round_ties_even => Unary(UnaryOp::RoundTiesEven);
        /// The square root.
        sqrt => Unary(UnaryOp::Sqrt);
        /// `1 / √x`.
        rsqrt => Math(MathFn::Rsqrt);
        /// `eˣ`.
        exp => Math(MathFn::Exp);
        /// `2ˣ`.
        exp2 => Math(MathFn::Exp2);
        /// `eˣ − 1`, accurate near zero.
        exp_m1 => Math(MathFn::ExpM1);
        /// The natural logarithm.
        ln => Math(MathFn::Ln);
        /// The logarithm to base 2.
        log2 => Math(MathFn::Log2);
        /// `ln(1 + x)`, accurate near zero.
        ln_1p => Math(MathFn::Ln1p);
        /// The hyperbolic tangent.
        tanh => Math(MathFn::Tanh);
        /// `1 / (1 + e⁻ˣ)`.
        sigmoid => Math(MathFn::Sigmoid);
        /// The error function.
        erf => Math(MathFn::Erf);
        /// The sine of an angle in radians.
        sin => Math(MathFn::Sin);
        /// The cosine of an angle in radians.
        cos => Math(MathFn::Cos);
        /// A faster [`exp2`](Self::exp2) with a looser error bound, which may flush subnormal results to zero.
        exp2_approx => Math(MathFn::Exp2Approx);
        /// A faster [`tanh`](Self::tanh) with a looser error bound, which may flush subnormal results to zero.
        tanh_approx => Math(MathFn::TanhApprox);
    }

    binary_methods! {
        /// `self` to the power `other`.
        powf -> T => Math(MathFn::Pow);
    }

    /// Whether each element is NaN.
    #[track_caller]
    #[must_use]
    pub fn is_nan(self) -> Tile<bool> {
        Tile::record(|trace| {
            let value = self.value(trace);
            trace.builder.is_nan(value)
        })
    }
}
