//! The maths functions, as straight-line code without tables.
//!
//! Each is written once for `f32` and `f64`, in operations that IEEE 754 defines exactly, so every device gets
//! the same bits. Errors are in ULPs of the exact result. They hold for every input, subnormal ones included,
//! unless a function says otherwise.

mod by_integers;
mod coefficients;
mod exponential;
mod logarithm;
mod pair;
mod parts;
mod power;
mod remainder;
mod saturating;
mod trigonometric;
mod unfused;

use std::cell::RefCell;

use super::term::Term;
use super::{Arithmetic, MathFn};
use crate::DType;

/// Applies `function` to `f32` or `f64` operands, through operations that are not `Math`.
///
/// The only casts are between `f32` and `f64`, and only `Sin` and `Cos` have them.
pub fn expand_math<A: Arithmetic>(arithmetic: &mut A, function: MathFn, operands: &[A::Value]) -> A::Value {
    let arithmetic = RefCell::new(arithmetic);
    let operand = |place: usize| Term::new(&arithmetic, operands[place]);
    let x = operand(0);
    let result = match function {
        MathFn::Rsqrt => power::rsqrt(x),
        MathFn::Exp => exponential::exp(x),
        MathFn::Exp2 => exponential::exp2(x),
        MathFn::Exp2Approx => exponential::exp2_approx(x),
        MathFn::ExpM1 => exponential::exp_m1(x),
        MathFn::Ln => logarithm::ln(x),
        MathFn::Log2 => logarithm::log2(x),
        MathFn::Ln1p => logarithm::ln_1p(x),
        MathFn::Tanh => saturating::tanh(x),
        MathFn::TanhApprox => saturating::tanh_approx(x),
        MathFn::Sigmoid => saturating::sigmoid(x),
        MathFn::Erf => saturating::erf(x),
        MathFn::Sin => trigonometric::sin(x),
        MathFn::Cos => trigonometric::cos(x),
        MathFn::RoundToTf32 => round_to_tf32(x),
        MathFn::Pow => power::pow(x, operand(1)),
        MathFn::Rem => remainder::rem(x, operand(1)),
    };
    result.value()
}

/// As [`expand_math`], for a device that may lack `f64`, and whose multiply-add may not fuse.
pub fn expand_math_portably<A: Arithmetic>(
    arithmetic: &mut A,
    function: MathFn,
    operands: &[A::Value],
) -> A::Value {
    let is_single = arithmetic.dtype(operands[0]) == DType::F32;
    match function {
        MathFn::Sin | MathFn::Cos | MathFn::Rem if is_single => {}
        MathFn::Sin | MathFn::Cos | MathFn::Rem | MathFn::Pow if !is_single => {
            let operands: Vec<_> = operands.iter().copied().map(unfused::Marked::from).collect();
            return expand_math(&mut unfused::Unfused(arithmetic), function, &operands).value;
        }
        _ => return expand_math(arithmetic, function, operands),
    }
    let arithmetic = RefCell::new(arithmetic);
    let operand = |place: usize| Term::new(&arithmetic, operands[place]);
    match function {
        MathFn::Sin => by_integers::sin(operand(0)),
        MathFn::Cos => by_integers::cos(operand(0)),
        _ => by_integers::rem(operand(0), operand(1)),
    }
    .value()
}

fn round_to_tf32<A: Arithmetic>(x: Term<A>) -> Term<A> {
    let unit = 1_i128 << (x.format().fraction_bits - 10);
    ((x.bits() + unit / 2) & -unit).bitcast(x.dtype()).unless(x.ne(x), f64::NAN)
}

/// A polynomial for each precision.
struct Series {
    single: &'static [f64],
    double: &'static [f64],
}

impl Series {
    #[inline]
    fn at<'a, A: Arithmetic>(&self, x: Term<'a, A>) -> Term<'a, A> {
        polynomial(x, by_precision(x, self.single, self.double))
    }
}

/// Horner's rule: one fused multiply-add for each coefficient but the last.
#[inline]
fn polynomial<'a, A: Arithmetic>(x: Term<'a, A>, coefficients: &[f64]) -> Term<'a, A> {
    let (lower, leading) = coefficients.split_at(coefficients.len() - 1);
    lower.iter().rfold(x.literal(leading[0]), |sum, &coefficient| sum.mul_add(x, coefficient))
}

#[inline]
fn by_precision<A: Arithmetic, T>(x: Term<A>, single: T, double: T) -> T {
    if x.dtype() == DType::F32 { single } else { double }
}

/// `2^exponent`, which must be a normal `f64`.
pub(super) const fn two_to(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}
