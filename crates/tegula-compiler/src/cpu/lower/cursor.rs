//! A place in a stage's loops.

use std::rc::Rc;

use smallvec::SmallVec;
use tegula_ir::{Axis, AxisSet, CompareOp, DType, Value};

use super::Lowering;
use crate::machine::Reg;

/// Indices, each with the extent that it lies within.
pub(super) type Bounds = Rc<[(Value, Value)]>;

/// Each axis is fixed at a position, narrowed to a window, or still whole.
#[derive(Clone, Default)]
pub(super) struct Cursor {
    positions: SmallVec<[(Axis, Reg); 6]>,
    windows: SmallVec<[Window; 3]>,
    pub(super) lanes: Option<Lanes>,
}

#[derive(Clone, Copy)]
struct Window {
    axis: Axis,
    range: (Reg, Reg),
    /// The most positions that it has.
    size: u64,
}

/// The cursor stands for several positions of one axis at once, from the fixed one on.
#[derive(Clone)]
pub(super) struct Lanes {
    pub(super) axis: Axis,
    pub(super) width: u32,
    /// How many lanes exist, if maybe not all. At least one does.
    pub(super) count: Option<Reg>,
    /// What the loop has shown to hold.
    pub(super) inside: Bounds,
}

impl Cursor {
    pub(super) fn at(&self, axis: Axis, position: Reg) -> Self {
        let mut cursor = self.clone();
        cursor.positions.push((axis, position));
        cursor
    }

    pub(super) fn within(&self, axis: Axis, range: (Reg, Reg), size: u64) -> Self {
        let mut cursor = self.clone();
        cursor.windows.push(Window { axis, range, size });
        cursor
    }

    /// The most positions that the cursor's windows leave of `axis`.
    pub(super) fn window_size(&self, axis: Axis) -> Option<u64> {
        self.windows.iter().filter(|window| window.axis == axis).map(|window| window.size).min()
    }

    pub(super) fn vector_at(&self, axis: Axis, position: Reg, width: u32, count: Option<Reg>) -> Self {
        Self { lanes: Some(Lanes { axis, width, count, inside: Rc::new([]) }), ..self.at(axis, position) }
    }

    /// The same vector, whose loop has shown these indices to lie within these extents.
    pub(super) fn knowing(mut self, inside: &Bounds) -> Self {
        self.lanes.iter_mut().for_each(|lanes| lanes.inside = Rc::clone(inside));
        self
    }

    /// At the position that `leader` has along `axis`.
    pub(super) fn following(mut self, leader: &Self, axis: Axis) -> Self {
        self.positions.extend(leader.fixed(axis).map(|position| (axis, position)));
        self
    }

    pub(super) fn fixed(&self, axis: Axis) -> Option<Reg> {
        self.positions.iter().rev().find(|fixed| fixed.0 == axis).map(|fixed| fixed.1)
    }

    pub(super) fn width(&self) -> u32 {
        self.lanes.as_ref().map_or(1, |lanes| lanes.width)
    }

    /// Whether all its lanes are known to exist.
    pub(super) fn is_whole(&self) -> bool {
        self.lanes.as_ref().is_none_or(|lanes| lanes.count.is_none())
    }

    pub(super) fn lane(&self) -> Option<Axis> {
        self.lanes.as_ref().map(|lanes| lanes.axis)
    }
}

impl Lowering<'_> {
    /// The part of `axis` that the cursor has yet to visit.
    pub(super) fn range(&mut self, axis: Axis, cursor: &Cursor) -> (Reg, Reg) {
        match cursor.windows.iter().rev().find(|window| window.axis == axis) {
            Some(window) => window.range,
            None => (self.scalar(self.kernel.axes[axis].start), self.scalar(self.kernel.axes[axis].end)),
        }
    }

    /// An axis that no loop has fixed has only one position.
    pub(super) fn position(&mut self, axis: Axis, cursor: &Cursor) -> Reg {
        cursor.fixed(axis).unwrap_or_else(|| self.scalar(self.kernel.axes[axis].start))
    }

    /// Those of `axes` that still need loops.
    pub(super) fn open_axes(&self, axes: &AxisSet, cursor: &Cursor) -> AxisSet {
        self.survey.lengths.live(axes).iter().filter(|&axis| cursor.fixed(axis).is_none()).collect()
    }

    /// `offset` steps on from `position`, but no further than the last position before `end`.
    pub(super) fn clamped(&mut self, position: Reg, offset: u32, end: Reg) -> Reg {
        if offset == 0 {
            return position;
        }
        let (ahead, last) = (self.code.add_int(position, offset.into()), self.code.add_int(end, -1));
        self.code.min(ahead, last)
    }

    /// The length of each run, if `range` is cut into `runs` of them and only the last may be short.
    pub(super) fn run_length(&mut self, (start, end): (Reg, Reg), runs: u32) -> Reg {
        let (length, runs) = (self.code.sub(end, start), self.code.size(runs));
        self.code.div_ceil(length, runs)
    }

    /// The cursor, with at most `size` positions of `axis` from `start` left to visit.
    pub(super) fn narrowed(&mut self, cursor: &Cursor, axis: Axis, start: Reg, size: u64) -> Cursor {
        let (end, length) = (self.range(axis, cursor).1, self.code.size(size));
        let full_end = self.code.add(start, length);
        cursor.within(axis, (start, self.code.min(full_end, end)), size)
    }

    /// Whether the cursor's window of `axis` has all of its `size` positions.
    pub(super) fn fills_window(&mut self, axis: Axis, size: u64, cursor: &Cursor) -> Reg {
        let (start, end) = self.range(axis, cursor);
        let whole_end = self.code.add_int(start, size.cast_signed());
        self.code.compare(CompareOp::Eq, end, whole_end)
    }

    /// A vector of the positions from `position` that come before `end`.
    pub(super) fn partial_vector(
        &mut self,
        cursor: &Cursor,
        axis: Axis,
        (position, end): (Reg, Reg),
        width: u32,
    ) -> Cursor {
        let (left, lanes) = (self.code.sub(end, position), self.code.size(width));
        cursor.vector_at(axis, position, width, Some(self.code.min(left, lanes)))
    }

    /// Which lanes exist, if maybe not all.
    pub(super) fn existing_lanes(&mut self, cursor: &Cursor) -> Option<Reg> {
        let lanes = cursor.lanes.as_ref()?;
        let (count, numbers) =
            (self.code.cast(lanes.count?, DType::I32), self.code.iota(DType::I32, lanes.width));
        Some(self.code.compare(CompareOp::Lt, numbers, count))
    }
}
