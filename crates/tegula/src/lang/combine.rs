//! Reductions, scans and matrix products.

use tegula_ir::{Elementwise, MathFn, ReduceOp};

use super::{Axes, Direction, Float, Number, OneAxis, Operand, Tile};
use crate::Element;

/// `acc` plus the sum of `a * b` over the axes that both have and `acc` lacks.
///
/// Axes that all three have are batch axes. Products are added up in [`T::Acc`](Number::Acc), in any order.
#[track_caller]
#[must_use]
pub fn mma<T: Number>(a: Tile<T>, b: Tile<T>, acc: Tile<T::Acc>) -> Tile<T::Acc> {
    Tile::record(|trace| {
        let (a, b, acc) = (a.value(trace), b.value(trace), acc.value(trace));
        trace.builder.mma(a, b, acc)
    })
}

/// An [`mma`] whose operands are first rounded to 10 fraction bits, with ties away from zero, as NVIDIA's `tf32` is.
#[track_caller]
#[must_use]
pub fn mma_tf32(a: Tile<f32>, b: Tile<f32>, acc: Tile<f32>) -> Tile<f32> {
    let rounding = Elementwise::Math(MathFn::RoundToTf32);
    mma::<f32>(a.unary(rounding), b.unary(rounding), acc)
}

/// The sum of `a * b` over `axes`, which both must have: an [`mma`] that starts from zero.
#[track_caller]
#[must_use]
pub fn dot<T: Number>(a: Tile<T>, b: Tile<T>, axes: impl Axes) -> Tile<T::Acc> {
    Tile::record(|trace| {
        let (a, b, axes) = (a.value(trace), b.value(trace), axes.list(trace));
        trace.builder.dot(a, b, &axes)
    })
}

macro_rules! reductions {
    ($($(#[$doc:meta])* $name:ident => $op:ident;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        #[must_use]
        pub fn $name(self, axes: impl Axes) -> Self {
            self.reduce_with(ReduceOp::$op, axes)
        }
    )*};
}

/// A reduction takes axes that the tile has, and gives a tile without them. It may combine elements in any
/// order. `f16` and `bf16` are combined in `f32` and rounded once.
impl<T: Number> Tile<T> {
    reductions! {
        /// The sum over `axes`; 0 if they are empty.
        sum => Sum;
        /// The product over `axes`; 1 if they are empty.
        product => Product;
        /// The greatest element over `axes`; the type's least value (−∞ for floats) if they are empty. NaN wins.
        max => Max;
        /// The least element over `axes`; the type's greatest value (∞ for floats) if they are empty. NaN wins.
        min => Min;
    }

    /// The position on `axis` of the first NaN, or else of the first maximum; −1 if the axis is empty.
    #[track_caller]
    #[must_use]
    pub fn argmax(self, axis: impl OneAxis) -> Tile<i64> {
        self.reduce_with(ReduceOp::ArgMax, axis)
    }

    /// The position on `axis` of the first NaN, or else of the first minimum; −1 if the axis is empty.
    #[track_caller]
    #[must_use]
    pub fn argmin(self, axis: impl OneAxis) -> Tile<i64> {
        self.reduce_with(ReduceOp::ArgMin, axis)
    }

    /// The running sum along an axis, or backwards along `axis.rev()`. Each element counts towards its own sum.
    #[track_caller]
    #[must_use]
    pub fn cumsum(self, along: impl Direction) -> Self {
        self.scan_with(ReduceOp::Sum, along)
    }

    /// The running maximum along an axis, or backwards along `axis.rev()`. NaN wins.
    #[track_caller]
    #[must_use]
    pub fn cummax(self, along: impl Direction) -> Self {
        self.scan_with(ReduceOp::Max, along)
    }
}

impl<T: Float> Tile<T> {
    /// The sum over `axes` divided by the number of elements; NaN if there are none.
    #[track_caller]
    #[must_use]
    pub fn mean(self, axes: impl Axes) -> Self {
        Self::record(|trace| {
            let (value, axes) = (self.value(trace), axes.list(trace));
            trace.builder.mean(value, &axes)
        })
    }
}

impl Tile<bool> {
    reductions! {
        /// Whether some element over `axes` is true; false if they are empty.
        any => Any;
        /// Whether every element over `axes` is true; true if they are empty.
        all => All;
    }
}

impl<T: Element> Tile<T> {
    #[track_caller]
    fn reduce_with<U: Element>(self, op: ReduceOp, axes: impl Axes) -> Tile<U> {
        Tile::record(|trace| {
            let (value, axes) = (self.value(trace), axes.list(trace));
            trace.builder.reduce(op, value, &axes)
        })
    }

    #[track_caller]
    fn scan_with(self, op: ReduceOp, along: impl Direction) -> Self {
        Self::record(|trace| {
            let (value, span) = (self.value(trace), along.span(trace));
            trace.builder.scan(op, value, span.axis, span.reverse)
        })
    }
}
