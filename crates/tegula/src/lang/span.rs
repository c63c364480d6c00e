//! Spans: what loops walk, and how.

use tegula_ir::Cut;

use super::axis::AxisHandle;
use super::sealed::Sealed;
use super::trace::Trace;
use super::{Axis, Block, Count, Tile};

/// What [`parallel`](crate::parallel) and [`serial`](crate::serial) walk: an [`Axis`] or a [`Block`], perhaps
/// followed by `each()`, `tile(size)` or `rev()`; or a tuple of spans.
///
/// This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "a loop cannot walk `{Self}`",
    note = "a span is an axis, a block, or a tuple of them; `axis(n)` makes an axis over `0..n`"
)]
pub trait Span: Sealed + Copy {
    /// What each step sees: a [`Block`], a `Tile<i64>` with no axes for `each()`, or a tuple of these.
    type At;

    #[doc(hidden)]
    fn spans(self, trace: &mut Trace) -> Vec<tegula_ir::Span>;

    /// Takes one block for each of [`spans`](Self::spans).
    #[doc(hidden)]
    fn at(next_block: &mut dyn FnMut() -> AxisHandle) -> Self::At;
}

/// The way that a scan runs: along an [`Axis`] or a [`Block`], or backwards along its `rev()`.
///
/// This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "a scan cannot run along `{Self}`",
    note = "it takes one axis or block, or its `rev()`"
)]
pub trait Direction: Sealed + Copy {
    #[doc(hidden)]
    fn span(self, trace: &mut Trace) -> tegula_ir::Span;
}

/// An axis walked backwards. Made by [`Axis::rev`].
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Reversed(Walk);

/// An axis walked one index at a time. Made by [`Axis::each`].
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Each(Walk);

/// An axis walked in blocks of a pinned size. Made by [`Axis::tile`].
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Tiled(Walk);

#[derive(Clone, Copy, Debug)]
struct Walk {
    axis: AxisHandle,
    cut: Cut,
    reverse: bool,
}

impl Walk {
    fn over(axis: AxisHandle) -> Self {
        Self { axis, cut: Cut::Free, reverse: false }
    }

    fn reversed(self) -> Self {
        Self { reverse: !self.reverse, ..self }
    }

    fn resolve(self, trace: &mut Trace) -> tegula_ir::Span {
        tegula_ir::Span { axis: trace.resolve(self.axis, "axis"), cut: self.cut, reverse: self.reverse }
    }
}

/// The spans whose cut is still open.
macro_rules! uncut_spans {
    ($($kind:ident: |$span:ident| $walk:expr;)*) => {$(
        impl $kind {
            /// Walks one index at a time. Each step sees its position as a tile with no axes.
            pub fn each(self) -> Each {
                Each(Walk { cut: Cut::Each, ..self.walk() })
            }

            /// Walks in blocks of `size` positions, cut from the start. Only the last may be shorter.
            pub fn tile(self, size: impl Count) -> Tiled {
                // No axis is longer than `i64::MAX`, so any greater size cuts as that one does.
                let size = size.written().as_integer().and_then(|size| i64::try_from(size).ok());
                Tiled(Walk { cut: Cut::Pinned(size.unwrap_or(i64::MAX)), ..self.walk() })
            }

            fn walk(self) -> Walk {
                let $span = self;
                $walk
            }
        }

        impl Direction for $kind {
            fn span(self, trace: &mut Trace) -> tegula_ir::Span {
                self.walk().resolve(trace)
            }
        }
    )*};
}

uncut_spans! {
    Axis: |axis| Walk::over(axis.handle);
    Block: |block| Walk::over(block.handle);
    Reversed: |reversed| reversed.0;
}

impl Each {
    fn walk(self) -> Walk {
        self.0
    }
}

impl Tiled {
    fn walk(self) -> Walk {
        self.0
    }
}

macro_rules! spans {
    ($($kind:ident => $at:ty, reversed as $reversed:ident;)*) => {$(
        impl $kind {
            /// Walks in the opposite order. Blocks are cut as before, and their positions still ascend.
            pub fn rev(self) -> $reversed {
                $reversed(self.walk().reversed())
            }
        }

        impl Span for $kind {
            type At = $at;

            fn spans(self, trace: &mut Trace) -> Vec<tegula_ir::Span> {
                vec![self.walk().resolve(trace)]
            }

            fn at(next_block: &mut dyn FnMut() -> AxisHandle) -> $at {
                <$at>::from_handle(next_block())
            }
        }
    )*};
}

spans! {
    Axis => Block, reversed as Reversed;
    Block => Block, reversed as Reversed;
    Reversed => Block, reversed as Reversed;
    Tiled => Block, reversed as Tiled;
    Each => Tile<i64>, reversed as Each;
}

macro_rules! tuple_of_spans {
    ($($member:ident $name:ident),*) => {
        impl<$($member: Span),*> Span for ($($member,)*) {
            type At = ($($member::At,)*);

            fn spans(self, trace: &mut Trace) -> Vec<tegula_ir::Span> {
                let ($($name,)*) = self;
                [$($name.spans(trace)),*].concat()
            }

            fn at(next_block: &mut dyn FnMut() -> AxisHandle) -> Self::At {
                ($($member::at(next_block),)*)
            }
        }
    };
}

for_each_tuple!(tuple_of_spans);
