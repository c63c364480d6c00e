//! How the builder's values, axes and spans cross to Python: as numbers.

use pyo3::prelude::*;
use pyo3::types::{PyBool, PyFloat};
use tegula_ir::{Axis, Cut, Scalar, Span, Subscript, Value};

/// An axis, the size of its blocks if that is pinned, whether it is `each()`, and whether it runs backwards.
pub(super) type SpanFields = (u32, Option<i64>, bool, bool);

/// A number, and whether it is that of an axis.
pub(super) type SubscriptFields = (u32, bool);

/// The builder refuses a number that it has not given out. The greatest is its own poison.
fn checked(number: u32) -> u32 {
    number.min(u32::MAX - 1)
}

pub(super) fn value(number: u32) -> Value {
    Value::from_u32(checked(number))
}

pub(super) fn axis(number: u32) -> Axis {
    Axis::from_u32(checked(number))
}

pub(super) fn tensor(number: u32) -> tegula_ir::TensorId {
    tegula_ir::TensorId::from_u32(checked(number))
}

pub(super) fn values(numbers: Vec<u32>) -> Vec<Value> {
    numbers.into_iter().map(value).collect()
}

pub(super) fn axes(numbers: Vec<u32>) -> Vec<Axis> {
    numbers.into_iter().map(axis).collect()
}

pub(super) fn span((number, size, is_each, reverse): SpanFields) -> Span {
    let cut = if is_each { Cut::Each } else { size.map_or(Cut::Free, Cut::Pinned) };
    Span { axis: axis(number), cut, reverse }
}

pub(super) fn subscripts(index: Vec<SubscriptFields>) -> Vec<Subscript> {
    let subscript = |(number, is_axis)| if is_axis { axis(number).into() } else { value(number).into() };
    index.into_iter().map(subscript).collect()
}

/// A `bool`, a `float`, or an `int` of at most 64 bits.
pub(super) fn written(number: &Bound<'_, PyAny>) -> PyResult<Scalar> {
    if number.is_instance_of::<PyBool>() {
        number.extract::<bool>().map(Scalar::from)
    } else if number.is_instance_of::<PyFloat>() {
        number.extract::<f64>().map(Scalar::from)
    } else {
        number.extract::<i64>().map(Scalar::from).or_else(|_| number.extract::<u64>().map(Scalar::from))
    }
}

/// What a step of the builder gives, as Python sees it.
pub(super) trait Outcome {
    type Numbers;

    fn numbers(self) -> Self::Numbers;
}

macro_rules! numbered {
    ($($entity:ty),*) => {$(
        impl Outcome for $entity {
            type Numbers = u32;

            fn numbers(self) -> u32 {
                self.as_u32()
            }
        }
    )*};
}

numbered!(Value, Axis, tegula_ir::TensorId);

impl Outcome for () {
    type Numbers = ();

    fn numbers(self) {}
}

impl<T: Outcome> Outcome for Vec<T> {
    type Numbers = Vec<T::Numbers>;

    fn numbers(self) -> Self::Numbers {
        self.into_iter().map(T::numbers).collect()
    }
}

impl<A: Outcome, B: Outcome> Outcome for (A, B) {
    type Numbers = (A::Numbers, B::Numbers);

    fn numbers(self) -> Self::Numbers {
        (self.0.numbers(), self.1.numbers())
    }
}
