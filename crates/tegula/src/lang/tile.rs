//! Tiles, what can stand for one, and the operations that take any element type.

use std::marker::PhantomData;

use tegula_ir::{CompareOp, Elementwise, Subscript, Value};

use super::sealed::Sealed;
use super::trace::{Handle, Trace, record};
use super::{Axes, Axis, Block, Float};
use crate::{Element, bf16, e8m0, f4e2m1, f8e4m3, f8e5m2, f16, u4};

/// One value of type `T` for each combination of positions along some axes. With no axes, it is a scalar.
///
/// A tile is a handle into the kernel that is being traced, and its methods record operations. Elementwise ones
/// take one element type and give a tile over the axes of all their operands. Axes match by identity, never by
/// order or length.
#[derive(Clone, Copy, Debug)]
pub struct Tile<T> {
    /// An axis stands for its positions, which are recorded only where they are used.
    handle: Handle<Subscript>,
    element: PhantomData<T>,
}

/// What can stand for a `Tile<T>`:
///
/// - the tile itself;
/// - an integer, `bool` or narrow float for its own type;
/// - an `f32` or `f64` for any float, rounded once;
/// - an [`Axis`] or [`Block`] for `i64`, as its positions.
///
/// This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be used as a tile of `{T}`",
    label = "expected a tile or literal of `{T}`",
    note = "there are no implicit conversions: write `.cast()` on a tile, and `1.0` for a float literal"
)]
pub trait Operand<T: Element>: Sealed + Copy {
    #[doc(hidden)]
    fn value(self, trace: &mut Trace) -> Value;
}

impl<T: Element> Operand<T> for Tile<T> {
    fn value(self, trace: &mut Trace) -> Value {
        match trace.resolve(self.handle, "tile") {
            Subscript::Tile(value) => value,
            Subscript::Axis(axis) => trace.builder.index(axis),
        }
    }
}

impl Operand<i64> for Axis {
    fn value(self, trace: &mut Trace) -> Value {
        (*self).value(trace)
    }
}

impl Operand<i64> for Block {
    fn value(self, trace: &mut Trace) -> Value {
        (*self).value(trace)
    }
}

macro_rules! float_literals {
    ($($written:ty),*) => {$(
        impl<T: Float> Operand<T> for $written {
            fn value(self, trace: &mut Trace) -> Value {
                trace.builder.literal(self, T::DTYPE)
            }
        }
    )*};
}

macro_rules! exact_literals {
    ($($element:ty),*) => {$(
        impl Operand<$element> for $element {
            fn value(self, trace: &mut Trace) -> Value {
                trace.builder.constant(self.to_scalar())
            }
        }
    )*};
}

float_literals!(f32, f64);
exact_literals!(bool, i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f8e4m3, f8e5m2, f4e2m1, u4, e8m0);

/// A tile of zeros over `axes`: `()`, one axis or block, or a tuple of them.
#[track_caller]
#[must_use]
pub fn zeros<T: Element>(axes: impl Axes) -> Tile<T> {
    Tile::record(|trace| {
        let axes = axes.list(trace);
        trace.builder.zeros(T::DTYPE, &axes)
    })
}

/// A tile over `axes` that holds `value`, which may be a tile over some of them.
#[track_caller]
#[must_use]
pub fn full<T: Element>(axes: impl Axes, value: impl Operand<T>) -> Tile<T> {
    Tile::record(|trace| {
        let (axes, value) = (axes.list(trace), value.value(trace));
        trace.builder.full(&axes, value)
    })
}

impl<T: Element> Tile<T> {
    /// Converts each element to `U`.
    ///
    /// To a float it rounds once, to nearest even, and overflows to infinity, or to NaN in `f8e4m3`. To an
    /// integer it is Rust's `as`. To `bool` it is "not zero". Nothing converts to `f4e2m1`, `u4` or `e8m0`.
    #[track_caller]
    #[must_use]
    pub fn cast<U: Element>(self) -> Tile<U> {
        self.unary(Elementwise::Cast(U::DTYPE))
    }

    /// Like [`cast`](Self::cast), but a value beyond the finite range of `U` becomes the nearest one within it.
    #[track_caller]
    #[must_use]
    pub fn saturating_cast<U: Element>(self) -> Tile<U> {
        self.unary(Elementwise::SaturatingCast(U::DTYPE))
    }

    /// The same bits as a `U`, which must have the same width and must not be `bool`.
    #[track_caller]
    #[must_use]
    pub fn bitcast<U: Element>(self) -> Tile<U> {
        self.unary(Elementwise::Bitcast(U::DTYPE))
    }

    /// `self == other`. False for NaN.
    #[track_caller]
    #[must_use]
    pub fn eq(self, other: impl Operand<T>) -> Tile<bool> {
        binary(Elementwise::Compare(CompareOp::Eq), self, other)
    }

    /// `self != other`. True for NaN.
    #[track_caller]
    #[must_use]
    pub fn ne(self, other: impl Operand<T>) -> Tile<bool> {
        binary(Elementwise::Compare(CompareOp::Ne), self, other)
    }

    pub(super) fn from_handle(handle: Handle<impl Into<Subscript>>) -> Self {
        Self { handle: handle.map(Into::into), element: PhantomData }
    }

    /// The result of `step`, which runs on the current trace.
    #[track_caller]
    pub(super) fn record(step: impl FnOnce(&mut Trace) -> Value) -> Self {
        record(|trace| {
            let value = step(trace);
            Self::from_handle(trace.handle(value))
        })
    }

    #[track_caller]
    pub(super) fn unary<U: Element>(self, op: Elementwise) -> Tile<U> {
        Tile::record(|trace| {
            let operand = self.value(trace);
            trace.builder.map(op, &[operand])
        })
    }
}

impl Tile<bool> {
    /// `chosen` where this mask is true and `otherwise` elsewhere, with their bits kept.
    #[track_caller]
    #[must_use]
    pub fn select<T: Element>(self, chosen: impl Operand<T>, otherwise: impl Operand<T>) -> Tile<T> {
        Tile::record(|trace| {
            let (mask, chosen, otherwise) = (self.value(trace), chosen.value(trace), otherwise.value(trace));
            trace.builder.select(mask, chosen, otherwise)
        })
    }
}

#[track_caller]
pub(super) fn binary<T: Element, U: Element>(
    op: Elementwise,
    left: impl Operand<T>,
    right: impl Operand<T>,
) -> Tile<U> {
    Tile::record(|trace| {
        let operands = [left.value(trace), right.value(trace)];
        trace.builder.map(op, &operands)
    })
}
