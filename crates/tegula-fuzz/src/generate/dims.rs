//! Axes, their lengths, and the views of them that loops and ranges give.

use tegula_ir::{Axis, BinaryOp, Cut, DType, Span, Value};

use super::Generator;
use crate::chance::Chance;
use crate::contents::Contents;
use crate::options::{Favourite, Feature};

/// A launch-uniform length, and what it is in this case's launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Length {
    pub(super) value: Value,
    pub(super) count: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Whole {
    pub(super) axis: Axis,
    pub(super) length: Length,
}

/// One use of a whole axis, as it is seen at some point of the kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Dim {
    /// The same for all views of this use.
    pub(super) id: usize,
    pub(super) axis: Axis,
    pub(super) whole: Whole,
    /// A step of `each()`: a position, and no axis of any tile.
    pub(super) is_single: bool,
    /// Some `parallel` cuts it.
    pub(super) is_parallel: bool,
    /// Which positions it holds does not depend on a block size that a device chooses.
    pub(super) is_stable: bool,
    /// Its size, if it is a pinned block and no other loop cuts the axis.
    pub(super) numbered: Option<i64>,
}

impl Dim {
    pub(super) fn count(self) -> usize {
        self.whole.length.count
    }
}

/// Those of `dims` that tiles can have.
pub(super) fn without_singles(dims: &[Dim]) -> Vec<Dim> {
    dims.iter().copied().filter(|dim| !dim.is_single).collect()
}

pub(super) fn axes(dims: &[Dim]) -> Vec<Axis> {
    without_singles(dims).iter().map(|dim| dim.axis).collect()
}

/// `first`, and then the dims of `second` that it lacks.
pub(super) fn joined(first: &[Dim], second: &[Dim]) -> Vec<Dim> {
    let is_new = |dim: &&Dim| first.iter().all(|other| other.id != dim.id);
    first.iter().chain(second.iter().filter(is_new)).copied().collect()
}

/// The most positions that `dims` have together.
pub(super) fn volume(dims: &[Dim]) -> usize {
    dims.iter().map(|dim| dim.count().max(1)).product()
}

impl Generator<'_> {
    /// How many times larger a tile with `dims` may grow here.
    pub(super) fn room(&self, dims: &[Dim]) -> usize {
        self.options.work / volume(&joined(&self.loops, dims))
    }

    pub(super) fn singles(&self) -> Vec<Dim> {
        self.loops.iter().copied().filter(|dim| dim.is_single).collect()
    }

    /// `count` dims that differ from each other and from `taken`, with at most `room` positions together.
    pub(super) fn new_dims(&mut self, count: usize, taken: &[Dim], mut room: usize) -> Vec<Dim> {
        let mut dims = Vec::new();
        for remaining in (1..=count).rev() {
            let share =
                (room as f64).powf(1.0 / remaining as f64) * self.rng.pick(&[1.0, 1.0, 1.5, 2.0, 30.0]);
            let whole = self.whole((share as usize).min(room).max(1));
            let dim = self.dim_of(whole, &joined(taken, &dims));
            room /= dim.count().max(1);
            dims.push(dim);
        }
        self.rng.shuffle(&mut dims);
        dims
    }

    /// Dims to combine over, for a tile that has `taken` too. Some are ranges.
    pub(super) fn inner_dims(&mut self, count: usize, taken: &[Dim], room: usize) -> Vec<Dim> {
        let dims = self.new_dims(count, taken, room);
        dims.into_iter()
            .map(|dim| if self.tries(Feature::Spans, 15) { self.range(dim) } else { dim })
            .collect()
    }

    pub(super) fn dim_of(&mut self, whole: Whole, taken: &[Dim]) -> Dim {
        let is_taken = taken.iter().any(|dim| dim.axis == whole.axis);
        let axis = if is_taken { self.builder.alias(whole.axis) } else { whole.axis };
        self.dim_count += 1;
        Dim {
            id: self.dim_count,
            axis,
            whole,
            is_single: false,
            is_parallel: false,
            is_stable: true,
            numbered: None,
        }
    }

    fn whole(&mut self, limit: usize) -> Whole {
        let least = if self.options.favours(Favourite::Products) && limit >= 8 { 8 } else { 0 };
        let fitting: Vec<Whole> =
            self.wholes.iter().copied().filter(|old| (least..=limit).contains(&old.length.count)).collect();
        if !fitting.is_empty() && self.rng.percent(25) {
            return self.rng.pick(&fitting);
        }
        let (extent, count) = if self.rng.percent(80) {
            (None, self.count(limit))
        } else if fitting.is_empty() || self.rng.percent(70) {
            let count = self.count(limit);
            (Some(self.uniform(count as i64)), count)
        } else {
            let Length { value, count } = self.rng.pick(&fitting).length;
            match self.rng.bool() {
                true => (Some(self.with_literal(BinaryOp::Div, value, 2)), count / 2),
                false => (Some(self.with_literal(BinaryOp::Sub, value, 1)), count.saturating_sub(1)),
            }
        };
        let axis = match extent {
            Some(extent) => self.builder.axis(extent),
            None => self.builder.extent(&format!("n{}", self.wholes.len())),
        };
        let whole = Whole { axis, length: Length { value: self.builder.len(axis), count } };
        self.wholes.push(whole);
        self.unbound.extend(extent.is_none().then_some(whole));
        whole
    }

    fn count(&mut self, limit: usize) -> usize {
        if self.options.favours(Favourite::Products) && limit >= 8 {
            let count = self.rng.usize(8..=limit.min(300));
            let unit = self.rng.weighted(&[(2, 1), (5, 8), (3, 64)]);
            return if count < unit { count / 8 * 8 } else { count / unit * unit };
        }
        let count = match self.rng.u32(if self.wants_long { 48..100 } else { 0..100 }) {
            0..2 => 0,
            2..7 => 1,
            7..30 => self.rng.usize(2..10),
            30..48 => self.rng.pick(&[4, 8, 16, 32, 64]),
            48..88 => self.rng.usize(10..=70),
            _ => self.rng.usize(100..=limit.clamp(100, 5000)),
        };
        if count <= limit { count } else { self.rng.usize(limit.div_ceil(2)..=limit).min(count) }
    }

    pub(super) fn scaled(&mut self, length: Length, factor: usize) -> Length {
        Length {
            value: self.with_literal(BinaryOp::Mul, length.value, factor as i64),
            count: length.count * factor,
        }
    }

    pub(super) fn divided_up(&mut self, length: Length, divisor: i64) -> Length {
        let padded = self.with_literal(BinaryOp::Add, length.value, divisor - 1);
        let count = length.count.div_ceil(divisor as usize);
        Length { value: self.with_literal(BinaryOp::Div, padded, divisor), count }
    }

    /// A part of `dim`, which is not a single position.
    pub(super) fn range(&mut self, dim: Dim) -> Dim {
        let count = dim.count() as i64;
        let start =
            if self.rng.percent(60) { self.bound(-2, count / 3) } else { self.builder.constant(0_i64) };
        let end = self.bound(count / 2, count + 2);
        let range = Dim { axis: self.builder.range(dim.axis, start, end), numbered: None, ..dim };
        self.loops.iter_mut().filter(|open| open.id == dim.id).for_each(|open| *open = range);
        range
    }

    /// A bound that is most often in `low..=high`.
    fn bound(&mut self, low: i64, high: i64) -> Value {
        let near = self.rng.i64(low..=high);
        if self.rng.percent(30) {
            let dtype = self.index_dtype();
            return self.plain_load(dtype, &[], Contents::Positions(high as usize)).value;
        }
        match self.loop_scalar().filter(|_| self.rng.percent(60)) {
            Some(scalar) => self.with_literal(BinaryOp::Add, scalar, near / 2),
            None => self.uniform(near),
        }
    }

    pub(super) fn index_dtype(&mut self) -> DType {
        if self.rng.bool() { self.dtype_where(DType::is_integer) } else { DType::I64 }
    }

    /// An `i64` with no axes that an open loop defines, and that no choice of block size changes.
    pub(super) fn loop_scalar(&mut self) -> Option<Value> {
        let usable: Vec<Dim> =
            self.loops.iter().copied().filter(|dim| dim.is_single || dim.is_stable).collect();
        let dim = self.rng.choice(usable)?;
        Some(match self.rng.u8(..3) {
            _ if dim.is_single => self.builder.index(dim.axis),
            0 if dim.numbered.is_some() => self.builder.number(dim.axis),
            1 => self.builder.end(dim.axis),
            _ => self.builder.start(dim.axis),
        })
    }

    pub(super) fn span(&mut self, dim: Dim) -> Span {
        let cut = if self.tries(Feature::Spans, 50) { self.fixed_cut() } else { Cut::Free };
        Span { axis: dim.axis, cut, reverse: self.rng.percent(25) }
    }

    pub(super) fn fixed_cut(&mut self) -> Cut {
        if self.rng.bool() { Cut::Each } else { Cut::Pinned(self.rng.pick(&[1, 2, 3, 4, 7, 8, 16, 32, 100])) }
    }

    /// Notes that an open loop has cut `dim` into `block`, and gives that view.
    pub(super) fn enter(&mut self, dim: Dim, span: Span, block: Axis, is_parallel: bool) -> Dim {
        let is_first_loop = self.loops.iter().all(|open| open.id != dim.id);
        let view = Dim {
            axis: block,
            is_single: span.cut == Cut::Each,
            is_parallel: dim.is_parallel || is_parallel,
            is_stable: dim.is_stable && span.cut != Cut::Free,
            numbered: if let (Cut::Pinned(size), true) = (span.cut, is_first_loop) {
                Some(size)
            } else {
                None
            },
            ..dim
        };
        self.loops = joined(&[view], &self.loops);
        view
    }

    /// Writes a `serial`. `body` gets the block and the carry, and gives the next carry.
    pub(super) fn serial(
        &mut self,
        dim: Dim,
        span: Span,
        init: &[Value],
        body: impl FnOnce(&mut Self, Dim, Vec<Value>) -> Vec<Value>,
    ) -> Vec<Value> {
        let (block, carry) = self.builder.open_serial(span, init);
        let next = self.scoped(|inside| {
            let view = inside.enter(dim, span, block, false);
            body(inside, view, carry)
        });
        self.builder.close_serial(&next)
    }
}
