//! Operator notation over any [`Arithmetic`], so that an expansion reads as its formula.
//!
//! Each operator or method applies one primitive operation, unless it says otherwise. A literal takes the type
//! of the term beside it.

use std::cell::RefCell;
use std::ops;

use super::convert::{from_float, from_integer};
use super::format::Format;
use super::{Arithmetic, BinaryOp, CompareOp, Elementwise, Scalar, UnaryOp};
use crate::DType;

pub(super) struct Term<'a, A: Arithmetic> {
    arithmetic: &'a RefCell<&'a mut A>,
    value: A::Value,
}

impl<A: Arithmetic> Clone for Term<'_, A> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<A: Arithmetic> Copy for Term<'_, A> {}

/// A term, or a literal that becomes one.
pub(super) trait Operand<'a, A: Arithmetic>: Copy {
    fn beside(self, other: Term<'a, A>) -> Term<'a, A>;
}

impl<'a, A: Arithmetic> Operand<'a, A> for Term<'a, A> {
    #[inline]
    fn beside(self, _: Self) -> Self {
        self
    }
}

impl<'a, A: Arithmetic> Operand<'a, A> for f64 {
    #[inline]
    fn beside(self, other: Term<'a, A>) -> Term<'a, A> {
        other.constant(from_float(self, other.dtype()))
    }
}

impl<'a, A: Arithmetic> Operand<'a, A> for i128 {
    #[inline]
    fn beside(self, other: Term<'a, A>) -> Term<'a, A> {
        other.constant(from_integer(self, other.dtype()))
    }
}

macro_rules! unary_methods {
    ($($name:ident => $op:ident),*) => {$(
        #[inline]
        pub(super) fn $name(self) -> Self {
            self.apply(Elementwise::Unary(UnaryOp::$op), [self])
        }
    )*};
}

macro_rules! binary_methods {
    ($($name:ident => $op:expr),* $(,)?) => {$(
        #[inline]
        pub(super) fn $name(self, other: impl Operand<'a, A>) -> Self {
            self.apply($op, [self, other.beside(self)])
        }
    )*};
}

impl<'a, A: Arithmetic> Term<'a, A> {
    pub(super) fn new(arithmetic: &'a RefCell<&'a mut A>, value: A::Value) -> Self {
        Self { arithmetic, value }
    }

    pub(super) fn value(self) -> A::Value {
        self.value
    }

    #[inline]
    pub(super) fn dtype(self) -> DType {
        self.arithmetic.borrow().dtype(self.value)
    }

    #[inline]
    pub(super) fn format(self) -> Format {
        Format::of(self.dtype())
    }

    /// A constant of the same type.
    #[inline]
    pub(super) fn literal(self, value: impl Operand<'a, A>) -> Self {
        value.beside(self)
    }

    #[inline]
    fn constant(self, value: Scalar) -> Self {
        Self { value: self.arithmetic.borrow_mut().constant(value), ..self }
    }

    #[inline(always)]
    fn apply<const ARITY: usize>(self, op: Elementwise, operands: [Self; ARITY]) -> Self {
        Self { value: self.arithmetic.borrow_mut().apply(op, &operands.map(Self::value)), ..self }
    }

    unary_methods!(abs => Abs, floor => Floor, round => RoundTiesEven, sqrt => Sqrt);

    binary_methods! {
        minimum => Elementwise::Binary(BinaryOp::Minimum),
        maximum => Elementwise::Binary(BinaryOp::Maximum),
        lt => Elementwise::Compare(CompareOp::Lt),
        gt => Elementwise::Compare(CompareOp::Gt),
        ge => Elementwise::Compare(CompareOp::Ge),
        eq => Elementwise::Compare(CompareOp::Eq),
        ne => Elementwise::Compare(CompareOp::Ne),
    }

    /// Two operations. Keeps NaN.
    #[inline]
    pub(super) fn clamp(self, least: f64, greatest: f64) -> Self {
        self.maximum(least).minimum(greatest)
    }

    #[inline]
    pub(super) fn mul_add(self, factor: impl Operand<'a, A>, addend: impl Operand<'a, A>) -> Self {
        self.apply(Elementwise::MulAdd, [self, factor.beside(self), addend.beside(self)])
    }

    /// `replacement` where `condition` holds, and `self` elsewhere.
    #[inline]
    pub(super) fn unless(self, condition: Self, replacement: impl Operand<'a, A>) -> Self {
        self.apply(Elementwise::Select, [condition, replacement.beside(self), self])
    }

    /// No operation if the type is already `to`.
    #[inline]
    pub(super) fn cast(self, to: DType) -> Self {
        if self.dtype() == to { self } else { self.apply(Elementwise::Cast(to), [self]) }
    }

    #[inline]
    pub(super) fn bitcast(self, to: DType) -> Self {
        self.apply(Elementwise::Bitcast(to), [self])
    }

    /// The bits as an unsigned integer.
    #[inline]
    pub(super) fn bits(self) -> Self {
        self.bitcast(self.dtype().as_unsigned())
    }

    /// Three operations, or one where the target can select bits.
    #[inline]
    pub(super) fn copysign(self, sign: Self) -> Self {
        (self.abs().bits() | (sign.bits() & i128::from(self.format().sign_bit))).bitcast(self.dtype())
    }

    #[inline]
    pub(super) fn scale_in_one_instruction(self, exponent: Self) -> Option<Self> {
        let value = self.arithmetic.borrow_mut().scale_by_power_of_two(self.value, exponent.value)?;
        Some(Self { value, ..self })
    }

    #[inline]
    pub(super) fn underflows_slowly(self) -> bool {
        self.arithmetic.borrow().underflows_slowly()
    }

    /// `1 / self`, where both are normal or NaN.
    #[inline]
    pub(super) fn normal_reciprocal(self) -> Self {
        let value = self.arithmetic.borrow_mut().normal_reciprocal(self.value);
        value.map_or_else(|| self.literal(1.0) / self, |value| Self { value, ..self })
    }
}

impl<A: Arithmetic> ops::Neg for Term<'_, A> {
    type Output = Self;

    #[inline]
    fn neg(self) -> Self {
        self.apply(Elementwise::Unary(UnaryOp::Neg), [self])
    }
}

impl<A: Arithmetic> ops::Not for Term<'_, A> {
    type Output = Self;

    #[inline]
    fn not(self) -> Self {
        self.apply(Elementwise::Unary(UnaryOp::Not), [self])
    }
}

macro_rules! operators {
    ($($operator:ident :: $method:ident => $op:ident),* $(,)?) => {$(
        impl<'a, A: Arithmetic, Other: Operand<'a, A>> ops::$operator<Other> for Term<'a, A> {
            type Output = Self;

            #[inline]
            fn $method(self, other: Other) -> Self {
                self.apply(Elementwise::Binary(BinaryOp::$op), [self, other.beside(self)])
            }
        }
    )*};
}

operators! {
    Add::add => Add,
    Sub::sub => Sub,
    Mul::mul => Mul,
    Div::div => Div,
    BitAnd::bitand => And,
    BitOr::bitor => Or,
    BitXor::bitxor => Xor,
    Shl::shl => Shl,
    Shr::shr => Shr,
}
