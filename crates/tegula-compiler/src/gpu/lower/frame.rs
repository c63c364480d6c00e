//! Which positions a thread's registers stand for.

use tegula_ir::{Axis, AxisSet, BinaryOp, CompareOp, DType};

use super::Lowering;
use crate::gpu::layout::{Bit, Layout};
use crate::machine::Reg;

/// A layout, moved along the axes that are longer than it is.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Frame {
    pub(super) layout: Layout,
    /// Distances from the axes' starts. They share no bit with the layout.
    pub(super) shifts: Vec<(Axis, Reg)>,
}

impl Frame {
    pub(super) fn of(layout: Layout) -> Self {
        Self { layout, shifts: Vec::new() }
    }

    pub(super) fn keeping(&self, axes: &AxisSet) -> Self {
        let shifts = self.shifts.iter().copied().filter(|&(axis, _)| axes.contains(axis)).collect();
        Self { layout: self.layout.keeping(axes), shifts }
    }

    pub(super) fn with_layout(&self, layout: Layout) -> Self {
        Self { layout, shifts: self.shifts.clone() }
    }

    pub(super) fn shifted(&self, axis: Axis, distance: Reg) -> Self {
        Self {
            layout: self.layout.clone(),
            shifts: self.shifts.iter().copied().chain([(axis, distance)]).collect(),
        }
    }

    pub(super) fn shift(&self, axis: Axis) -> Option<Reg> {
        self.shifts.iter().find(|&&(own, _)| own == axis).map(|&(_, distance)| distance)
    }
}

/// A part of a swept axis that is known to lie inside it.
pub(super) struct WholePiece {
    axis: Axis,
    start: Reg,
    width: u64,
}

impl WholePiece {
    fn holds(&self, frame: &Frame, axis: Axis) -> bool {
        let is_inside = |bit: Bit| bit.axis != axis || 1 << bit.place < self.width;
        axis == self.axis && frame.shift(axis) == Some(self.start) && frame.layout.bits().all(is_inside)
    }
}

impl Lowering<'_> {
    /// An `i64` in which the second bit of each pair is the first bit of `source`, and all others are zero.
    pub(super) fn move_bits(&mut self, source: Reg, moves: &[(u32, u32)]) -> Reg {
        let mut result = self.code.literal(0_i32);
        let source =
            if self.code.type_of(source).dtype() == DType::I64 { self.code.low_half(source) } else { source };
        for run in moves.chunk_by(|first, second| (first.0 + 1, first.1 + 1) == *second) {
            let (from, to) = run[0];
            let mask = self.code.literal(((1_i32 << run.len()) - 1) << from);
            let (taken, distance) =
                (self.code.and(source, mask), self.code.literal(from.abs_diff(to).cast_signed()));
            let moved = match from.cmp(&to) {
                std::cmp::Ordering::Less => self.code.binary(BinaryOp::Shl, taken, distance),
                std::cmp::Ordering::Equal => taken,
                std::cmp::Ordering::Greater => self.code.binary(BinaryOp::Shr, taken, distance),
            };
            result = self.code.or(result, moved);
        }
        self.code.cast(result, DType::I64)
    }

    /// The thread's number, with each of its bits moved to where `place` puts the layout's bit.
    pub(super) fn thread_part(&mut self, layout: &Layout, place: impl Fn(Bit) -> Option<u32>) -> Reg {
        let moves: Vec<(u32, u32)> =
            (0..).zip(&layout.threads).filter_map(|(from, bit)| Some((from, place((*bit)?)?))).collect();
        self.move_bits(self.entry.thread, &moves)
    }

    /// Each register's distance from the start of `axis`.
    pub(super) fn distances(&mut self, frame: &Frame, axis: Axis) -> Vec<Reg> {
        let own = self.thread_part(&frame.layout, |bit| (bit.axis == axis).then_some(bit.place));
        let base = frame.shift(axis).map_or(own, |shift| self.code.add(shift, own));
        (0..frame.layout.count())
            .map(|register| self.code.add_int(base, frame.layout.offset(register, axis).cast_signed()))
            .collect()
    }

    /// Whether each register's position exists along all of `axes`.
    pub(super) fn existence(&mut self, frame: &Frame, axes: &AxisSet) -> Vec<Reg> {
        let mut exists = vec![self.code.literal(true); frame.layout.count()];
        for axis in axes.iter() {
            if self.entry.whole_piece.as_ref().is_some_and(|piece| piece.holds(frame, axis)) {
                continue;
            }
            let (along, length) = (frame.keeping(&AxisSet::of(axis)), self.length(axis));
            let distances = self.distances(&along, axis);
            let inside: Vec<Reg> = distances
                .into_iter()
                .map(|distance| self.code.compare(CompareOp::Lt, distance, length))
                .collect();
            for (exists, inside) in exists.iter_mut().zip(frame.layout.spread(&inside, &along.layout)) {
                *exists = self.code.and(*exists, inside);
            }
        }
        exists
    }

    /// Whether the thread is the first of those whose numbers differ only in `bits`.
    pub(super) fn leads(&mut self, bits: u32) -> Reg {
        let (mask, zero) = (self.code.literal(bits.cast_signed()), self.code.literal(0_i32));
        let rank = self.code.and(self.entry.thread, mask);
        self.code.compare(CompareOp::Eq, rank, zero)
    }

    /// The axes along which `layout` must be moved to cover them.
    pub(super) fn uncovered(&self, layout: &Layout, axes: &AxisSet) -> Vec<Axis> {
        axes.iter()
            .filter(|&axis| self.survey.lengths.bound(axis).is_none_or(|bound| bound > layout.width(axis)))
            .collect()
    }

    /// Moves a frame along `axes`, the last of them fastest.
    pub(super) fn sweep(
        &mut self,
        frame: &Frame,
        axes: &[Axis],
        reverse: bool,
        body: &mut dyn FnMut(&mut Self, &Frame),
    ) {
        let Some((&axis, inner)) = axes.split_first() else { return body(self, frame) };
        let (width, length) = (frame.layout.width(axis), self.length(axis));
        let count = self.pieces(length, width);
        self.count_up(count, |this, step| {
            let number = this.in_order(step, count, reverse);
            let distance = this.code.mul_int(number, width.cast_signed());
            this.sweep(&frame.shifted(axis, distance), inner, reverse, body);
        });
    }

    /// Moves a frame along one axis. Only a short last piece needs masks, and it has a body of its own.
    pub(super) fn sweep_whole_pieces(
        &mut self,
        frame: &Frame,
        axis: Axis,
        body: &mut dyn FnMut(&mut Self, &Frame),
    ) {
        let (width, length) = (frame.layout.width(axis), self.length(axis));
        let size = self.code.size(width);
        let count = self.code.div(length, size);
        self.count_up(count, |this, number| {
            let start = this.code.mul(number, size);
            this.entry.whole_piece = Some(WholePiece { axis, start, width });
            body(this, &frame.shifted(axis, start));
            this.entry.whole_piece = None;
        });
        let start = self.code.mul(count, size);
        let is_left = self.code.compare(CompareOp::Lt, start, length);
        self.provided(is_left, |this| body(this, &frame.shifted(axis, start)));
    }
}
