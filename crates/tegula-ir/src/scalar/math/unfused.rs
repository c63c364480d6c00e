//! Arithmetic whose multiply-add keeps the whole product, on a device where its own may round it.

use std::cell::RefCell;

use crate::scalar::term::Term;
use crate::scalar::{Arithmetic, Elementwise};
use crate::{DType, Scalar};

/// For `f64`.
pub(super) struct Unfused<'a, A>(pub(super) &'a mut A);

#[derive(Clone, Copy)]
pub(super) struct Marked<V> {
    pub(super) value: V,
    is_constant: bool,
}

impl<V> From<V> for Marked<V> {
    fn from(value: V) -> Self {
        Self { value, is_constant: false }
    }
}

impl<A: Arithmetic> Arithmetic for Unfused<'_, A> {
    type Value = Marked<A::Value>;

    fn constant(&mut self, value: Scalar) -> Self::Value {
        Marked { value: self.0.constant(value), is_constant: true }
    }

    fn dtype(&self, marked: Self::Value) -> DType {
        self.0.dtype(marked.value)
    }

    fn apply(&mut self, op: Elementwise, operands: &[Self::Value]) -> Self::Value {
        let values: Vec<A::Value> = operands.iter().map(|operand| operand.value).collect();
        // A step of a polynomial adds a constant, and cancels nothing.
        if op != Elementwise::MulAdd || operands[2].is_constant {
            return self.0.apply(op, &values).into();
        }
        let arithmetic = RefCell::new(&mut *self.0);
        let [left, right, addend] = [0, 1, 2].map(|place| Term::new(&arithmetic, values[place]));
        mul_add(left, right, addend).value().into()
    }
}

/// Dekker's product and Knuth's sum. It is exact whenever the exact result is a float.
fn mul_add<'a, A: Arithmetic>(left: Term<'a, A>, right: Term<'a, A>, addend: Term<'a, A>) -> Term<'a, A> {
    let ((left_high, left_low), (right_high, right_low)) = (halves(left), halves(right));
    let product = left * right;
    let product_error = left_high * right_high - product
        + left_high * right_low
        + left_low * right_high
        + left_low * right_low;
    let sum = product + addend;
    let added = sum - product;
    let result = sum + ((product - (sum - added)) + (addend - added) + product_error);
    // The errors of an infinity are NaN, and those of a zero would lose its sign.
    result.unless(result.ne(result) | result.eq(sum), sum)
}

/// Two parts of 26 bits each.
fn halves<A: Arithmetic>(x: Term<A>) -> (Term<A>, Term<A>) {
    let unit = 1_i128 << 27;
    let high = ((x.bits() + unit / 2) & -unit).bitcast(DType::F64);
    (high, x - high)
}
