//! Moving the elements of a tile along one of its axes.

use super::control::handles;
use super::trace::record;
use super::{Carry, Number, OneAxis, Operand, Position, Tile};
use crate::Element;

impl<T: Element> Tile<T> {
    /// The elements at the positions `index` of `axis`, and zero where it has no such position.
    ///
    /// The result has the axes of `index` in place of `axis`.
    #[track_caller]
    #[must_use]
    pub fn at(self, axis: impl OneAxis, index: impl Position) -> Self {
        Self::record(|trace| {
            let (value, axis, index) = (self.value(trace), axis.resolve(trace), index.integer(trace));
            trace.builder.at(value, axis, index)
        })
    }

    /// The same elements, with `alias` in place of `axis`. Both must cover the same positions.
    #[track_caller]
    #[must_use]
    pub fn rename(self, axis: impl OneAxis, alias: impl OneAxis) -> Self {
        Self::record(|trace| {
            let (value, axis, alias) = (self.value(trace), axis.resolve(trace), alias.resolve(trace));
            trace.builder.rename(value, axis, alias)
        })
    }
}

impl<T: Number> Tile<T> {
    /// The elements along `axis` in ascending order, and the position that each came from.
    ///
    /// Equal elements keep their order. The two zeros are equal, and NaN is greatest.
    #[track_caller]
    #[must_use]
    pub fn sort(self, axis: impl OneAxis) -> (Self, Tile<i64>) {
        record(|trace| {
            let (value, axis) = (self.value(trace), axis.resolve(trace));
            let sorted = trace.builder.sort(value, axis);
            Carry::rebuild(&mut handles(trace, &sorted))
        })
    }

    /// The greatest elements along `axis` in descending order, and the position that each came from. The results
    /// have `ranks` in place of `axis`, and its length says how many there are.
    ///
    /// Equal elements keep their order, and NaN is greatest. If there are too few, the last ranks get the type's
    /// least value (−∞ for floats) and the position −1.
    #[track_caller]
    #[must_use]
    pub fn top_k(self, axis: impl OneAxis, ranks: impl OneAxis) -> (Self, Tile<i64>) {
        record(|trace| {
            let (value, axis, ranks) = (self.value(trace), axis.resolve(trace), ranks.resolve(trace));
            let greatest = trace.builder.top_k(value, axis, ranks);
            Carry::rebuild(&mut handles(trace, &greatest))
        })
    }
}
