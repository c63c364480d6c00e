//! Axes and blocks.

use std::ops::Deref;

use tegula_ir::{Builder, Value};

use super::sealed::Sealed;
use super::trace::{Handle, Trace, record};
use super::{Position, Tile};

pub(super) type AxisHandle = Handle<tegula_ir::Axis>;

/// A run of positions that tiles can be a function of.
///
/// [`#[kernel]`](crate::kernel) binds one to each name in the signature. In indices, arithmetic and comparisons
/// an axis stands for its [`index`](Self::index).
#[derive(Clone, Copy, Debug)]
pub struct Axis {
    pub(super) handle: AxisHandle,
    positions: Tile<i64>,
}

/// The positions that one step of a [`parallel`](crate::parallel) or [`serial`](crate::serial) covers.
///
/// A block is an axis of the tiles made from it, distinct from the axis that it was cut from. It is never empty,
/// and positions past the end of a short last block do not exist. In indices, arithmetic and comparisons it
/// stands for its [`index`](Self::index).
#[derive(Clone, Copy, Debug)]
pub struct Block {
    pub(super) handle: AxisHandle,
    positions: Tile<i64>,
}

/// A new axis over `0..extent`, which is empty if `extent` is negative.
///
/// Literals, other extents and scalar arguments must decide `extent`.
#[track_caller]
pub fn axis(extent: impl Position) -> Axis {
    Axis::record(|trace| {
        let extent = extent.integer(trace);
        trace.builder.axis(extent)
    })
}

impl Axis {
    /// How many positions there are, as a tile with no axes.
    #[track_caller]
    pub fn len(self) -> Tile<i64> {
        query(self, Builder::len)
    }

    /// A new axis over those of this one's positions that lie in `start..end`. It is empty if `end <= start`.
    ///
    /// The bounds are integers with no axes, and may be loaded. Positions keep their numbers: the first is
    /// `start`, not 0.
    #[track_caller]
    #[must_use]
    pub fn range(self, start: impl Position, end: impl Position) -> Self {
        Self::record(|trace| {
            let (axis, start, end) = (self.resolve(trace), start.integer(trace), end.integer(trace));
            trace.builder.range(axis, start, end)
        })
    }

    /// The same axis, which errors now call `name`.
    #[track_caller]
    #[must_use]
    pub fn named(self, name: &str) -> Self {
        Self::record(|trace| {
            let axis = self.resolve(trace);
            trace.builder.name_axis(axis, name);
            axis
        })
    }
}

impl Block {
    /// The first position, as a tile with no axes.
    ///
    /// For a `parallel` block whose size is not pinned, it may feed only [`Axis::range`] and conditions.
    #[track_caller]
    pub fn start(self) -> Tile<i64> {
        query(self, Builder::start)
    }

    /// One past the last position, with the same limits as [`start`](Self::start).
    #[track_caller]
    pub fn end(self) -> Tile<i64> {
        query(self, Builder::end)
    }

    /// Which block of its span this is, from 0 at the span's start. The size must be pinned with `tile`.
    #[track_caller]
    pub fn number(self) -> Tile<i64> {
        query(self, Builder::number)
    }
}

/// An [`Axis`] or a [`Block`].
///
/// This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an axis or a block",
    note = "an index from `each()` is a single position, so tiles do not have it as an axis"
)]
pub trait OneAxis: Axes {
    #[doc(hidden)]
    fn resolve(self, trace: &mut Trace) -> tegula_ir::Axis;
}

/// The axes of a tile, in any order: `()`, an [`Axis`], a [`Block`], or a tuple of these.
///
/// This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an axis, a block, or a tuple of them",
    note = "an index from `each()` is a single position, so tiles do not have it as an axis"
)]
pub trait Axes: Sealed + Copy {
    #[doc(hidden)]
    fn list(self, trace: &mut Trace) -> Vec<tegula_ir::Axis>;
}

macro_rules! axis_like {
    ($($kind:ident),*) => {$(
        impl $kind {
            /// The positions, as a tile over this one axis.
            #[track_caller]
            pub fn index(self) -> Tile<i64> {
                query(self, Builder::index)
            }

            /// A second identity over the same positions, so that one tile can have both as axes.
            #[track_caller]
            #[must_use]
            pub fn alias(self) -> Self {
                Self::record(|trace| {
                    let axis = self.resolve(trace);
                    trace.builder.alias(axis)
                })
            }

            pub(super) fn from_handle(handle: AxisHandle) -> Self {
                Self { handle, positions: Tile::from_handle(handle) }
            }

            #[track_caller]
            pub(super) fn record(step: impl FnOnce(&mut Trace) -> tegula_ir::Axis) -> Self {
                record(|trace| {
                    let axis = step(trace);
                    Self::from_handle(trace.handle(axis))
                })
            }
        }

        impl Deref for $kind {
            type Target = Tile<i64>;

            fn deref(&self) -> &Tile<i64> {
                &self.positions
            }
        }

        impl OneAxis for $kind {
            fn resolve(self, trace: &mut Trace) -> tegula_ir::Axis {
                trace.resolve(self.handle, "axis")
            }
        }

        impl Axes for $kind {
            fn list(self, trace: &mut Trace) -> Vec<tegula_ir::Axis> {
                vec![self.resolve(trace)]
            }
        }
    )*};
}

axis_like!(Axis, Block);

impl Axes for () {
    fn list(self, _: &mut Trace) -> Vec<tegula_ir::Axis> {
        Vec::new()
    }
}

macro_rules! tuple_of_axes {
    ($($member:ident $name:ident),*) => {
        impl<$($member: Axes),*> Axes for ($($member,)*) {
            fn list(self, trace: &mut Trace) -> Vec<tegula_ir::Axis> {
                let ($($name,)*) = self;
                [$($name.list(trace)),*].concat()
            }
        }
    };
}

for_each_tuple!(tuple_of_axes);

#[track_caller]
fn query(axis: impl OneAxis, ask: fn(&mut Builder, tegula_ir::Axis) -> Value) -> Tile<i64> {
    Tile::record(|trace| {
        let axis = axis.resolve(trace);
        ask(&mut trace.builder, axis)
    })
}
