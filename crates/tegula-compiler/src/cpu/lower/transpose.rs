//! Operands that lie across a stage's lanes. They are read along their own grain, transposed in registers, and
//! left in a small buffer for the stage.

use tegula_ir::{Axis, AxisSet, CompareOp, OpKind, Value};

use super::access::Streaming;
use super::buffer::{Buffer, stored_as};
use super::cursor::Cursor;
use super::sweep::Writes;
use super::{Binding, Lowering};
use crate::cpu::vectors;
use crate::machine::{Control, Place, Reg, Type};
use crate::survey::Step;

/// The side of the square of elements that a stage transposes before it uses them.
const PANE: u64 = 64;
/// Along a shorter grain, gathering is no dearer.
const LEAST_GRAIN: u64 = 8;
const MAX_SIDE: u32 = 16;
/// The shuffles of a large square take LLVM longer than a rare transposition can repay.
const COLD_SIDE: u32 = 4;
/// The work of a whole square is written out if a vector of it takes no more than this.
const LIGHT_SLOTS: u32 = 6;

/// The values that a stage reads along `grain`, although its lanes run along `lane`.
pub(super) struct Crossing {
    values: Vec<Value>,
    grain: Axis,
    lane: Axis,
}

impl<'a> Lowering<'a> {
    pub(super) fn find_crossing(&self, roots: &[Value], lane: Axis, cursor: &Cursor) -> Option<Crossing> {
        let mut values = self.inputs(roots.iter().copied());
        let grain = values.iter().find_map(|&value| self.crossing(value, lane, cursor))?;
        values.retain(|&value| self.crossing(value, lane, cursor) == Some(grain));
        Some(Crossing { values, grain, lane })
    }

    pub(super) fn sweep_crossed(
        &mut self,
        writes: &Writes<'a>,
        crossing: &Crossing,
        axes: &AxisSet,
        cursor: &Cursor,
    ) {
        let Crossing { grain, lane, .. } = *crossing;
        let roots = writes.values();
        let side = self.lanes_for(&roots, lane).width.min(self.largest_side());
        let is_light = !self.is_cold
            && crossing.values.len() == 1
            && writes.fills.is_empty()
            && self.slots_along(&roots, lane) <= LIGHT_SLOTS;
        // Streamed lines are written whole, so the loads get the long runs. Otherwise the stores need them more.
        let streams = writes.streams();
        let [outer, inner] = if streams && is_light { [lane, grain] } else { [grain, lane] };
        let size = if is_light { side.into() } else { PANE };
        let visit = |this: &mut Self, cursor: &Cursor| {
            let is_whole = if is_light {
                this.fills_square(cursor, [grain, lane], side)
            } else {
                this.code.literal(false)
            };
            this.branch(is_whole, |this, is_whole| {
                if is_whole {
                    this.sweep_square(writes, crossing, side, cursor)
                } else if is_light {
                    this.sweep_partial_square(writes, crossing, side, cursor)
                } else {
                    this.sweep_pane(writes, crossing, size, cursor)
                }
                Vec::new()
            });
        };
        self.with_temporaries(|this| {
            this.for_each(&axes.without(grain).without(lane), cursor, |this, cursor| {
                this.for_windows(outer, size, cursor, |this, cursor| {
                    this.for_windows(inner, size, cursor, visit)
                });
            });
        });
    }

    /// Stores one whole square straight from the registers in which it is transposed.
    fn sweep_square(&mut self, writes: &Writes<'a>, crossing: &Crossing, side: u32, cursor: &Cursor) {
        let (grain, lane, value) = (crossing.grain, crossing.lane, crossing.values[0]);
        let mut writes = writes.clone();
        for store in writes.stores.iter_mut().filter(|store| store.streaming == Streaming::Always) {
            store.streaming = Streaming::IfAligned;
        }
        let rows = self.whole_square(value, cursor, [lane, grain], side);
        let (grain_start, lane_start) = (self.range(grain, cursor).0, self.range(lane, cursor).0);
        for (number, column) in self.transpose(rows).into_iter().enumerate() {
            let (position, column) = (
                self.code.add_int(grain_start, number as i64),
                self.code.cast(column, self.kernel.dtype(value)),
            );
            let cursor = cursor.at(grain, position).vector_at(lane, lane_start, side, None);
            self.with_binding(value, Binding::Register(column), |this| this.write_point(&writes, &cursor));
        }
    }

    /// A sliver of a square is quicker an element at a time.
    fn sweep_partial_square(&mut self, writes: &Writes<'a>, crossing: &Crossing, side: u32, cursor: &Cursor) {
        let axes = [crossing.grain, crossing.lane];
        let [rows, columns] = axes.map(|axis| {
            let (start, end) = self.range(axis, cursor);
            self.code.sub(end, start)
        });
        let (area, sliver) = (self.code.mul(rows, columns), self.code.size(2 * side));
        let is_sliver = self.code.compare(CompareOp::Le, area, sliver);
        let mut scalar_writes = writes.clone();
        scalar_writes.stores.iter_mut().for_each(|store| store.streaming = Streaming::Never);
        self.branch(is_sliver, |this, is_sliver| {
            if is_sliver {
                this.for_each(&axes.into_iter().collect(), cursor, |this, point| {
                    this.write_point(&scalar_writes, point)
                });
            } else {
                this.sweep_pane(writes, crossing, side.into(), cursor);
            }
            Vec::new()
        });
    }

    /// Transposes the cursor's windows into buffers, and runs the stage on those.
    fn sweep_pane(&mut self, writes: &Writes<'a>, crossing: &Crossing, size: u64, cursor: &Cursor) {
        let Crossing { grain, lane, .. } = *crossing;
        let copy = |&value: &Value| {
            let buffer = self.allocate(&self.shape(value, Some(lane), cursor), cursor);
            self.transpose_into(value, &buffer, grain, size > MAX_SIDE.into(), cursor);
            (value, Binding::Buffer(buffer))
        };
        let copies = crossing.values.iter().map(copy).collect();
        self.code.begin_stable_memory();
        self.with_bindings(copies, |this| this.sweep_rows(writes, &AxisSet::of(grain), lane, cursor));
    }

    /// The grain of all that `value` reads along `lane`, if they share one that is another axis.
    pub(super) fn common_crossing(&self, value: Value, lane: Axis, cursor: &Cursor) -> Option<Axis> {
        let is_read = |value: Value| match self.bindings[value] {
            Binding::Unbound => matches!(self.kernel.definition(value), Some(OpKind::Load { .. })),
            _ => true,
        };
        let reads = self
            .inputs([value])
            .into_iter()
            .filter(|&value| is_read(value) && self.kernel.axes_of(value).contains(lane));
        // An index that is loaded along the lanes alone is one scalar for each vector of the other axis.
        let mut crossings = reads
            .filter(|&read| self.open_axes(self.kernel.axes_of(read), cursor).len() > 1)
            .map(|read| self.crossing(read, lane, cursor));
        crossings.next()?.filter(|&grain| crossings.all(|other| other == Some(grain)))
    }

    /// The grain of a load or a buffer, if it is better read along that than along `lane`.
    fn crossing(&self, value: Value, lane: Axis, cursor: &Cursor) -> Option<Axis> {
        let grain = match (&self.bindings[value], self.kernel.definition(value)) {
            _ if !self.kernel.axes_of(value).contains(lane) => None,
            (Binding::Buffer(buffer), _) => buffer.grain(),
            (Binding::Unbound, Some(OpKind::Load { access, .. }))
                if self.survey.step(access, lane) == Step::Far =>
            {
                self.survey.grain(access).or_else(|| self.survey.shared_axis(access))
            }
            _ => None,
        };
        grain.filter(|&grain| {
            grain != lane
                && cursor.fixed(grain).is_none()
                && self.survey.lengths.estimate(grain) >= LEAST_GRAIN
        })
    }

    /// Works out `value` with lanes along `grain`, and writes it to `buffer` a transposed square at a time.
    pub(super) fn transpose_into(
        &mut self,
        value: Value,
        buffer: &Buffer,
        grain: Axis,
        expects_whole: bool,
        cursor: &Cursor,
    ) {
        let Some(lane) = buffer.grain() else { return };
        let side = self
            .lanes_for(&[value], grain)
            .width
            .min(vectors::lanes_for(self.isa, buffer.dtype.bytes()))
            .min(self.largest_side());
        let others = self.open_axes(self.kernel.axes_of(value), cursor).without(lane).without(grain);
        let unrolls = expects_whole && !self.is_cold && self.slots_along(&[value], grain) <= LIGHT_SLOTS;
        self.with_temporaries(|this| {
            let bytes = this.code.size(side * side * buffer.dtype.bytes() as u32);
            let staging = this.arena.take(&mut this.code, bytes);
            let square = |this: &mut Self, cursor: &Cursor| {
                let is_whole = if unrolls {
                    this.fills_square(cursor, [lane, grain], side)
                } else {
                    this.code.literal(false)
                };
                let rows = this.branch(is_whole, |this, is_whole| match is_whole {
                    true => {
                        this.prefetch_next_square(value, cursor, [lane, grain], side);
                        this.whole_square(value, cursor, [lane, grain], side)
                    }
                    false => this.staged_square(value, cursor, [lane, grain], side, staging),
                });
                let (lane_start, (grain_start, grain_end)) =
                    (this.range(lane, cursor).0, this.range(grain, cursor));
                // Columns that do not exist land on the last that does, before it.
                for (number, column) in this.transpose(rows).into_iter().enumerate().rev() {
                    let position = this.clamped(grain_start, number as u32, grain_end);
                    this.write(
                        buffer,
                        &cursor.at(grain, position).vector_at(lane, lane_start, side, None),
                        column,
                    );
                }
            };
            this.for_each(&others, cursor, |this, cursor| {
                this.for_windows(lane, side.into(), cursor, |this, cursor| {
                    this.for_windows(grain, side.into(), cursor, square)
                });
            });
        });
    }

    /// Rows are read only a short way, so the processor would find each too late.
    fn prefetch_next_square(&mut self, value: Value, cursor: &Cursor, [rows, columns]: [Axis; 2], side: u32) {
        let (first_row, first_column) = (self.range(rows, cursor).0, self.range(columns, cursor).0);
        for access in self.loads_in(&self.inputs([value])) {
            if self.can_prefetch(access, columns, &[rows]) {
                for number in side..2 * side {
                    let row = self.code.add_int(first_row, number.into());
                    let pointer = self.address(access, &cursor.at(rows, row).at(columns, first_column));
                    self.prefetch_bytes(pointer, 1);
                }
            }
        }
    }

    fn largest_side(&self) -> u32 {
        if self.is_cold { COLD_SIDE } else { MAX_SIDE }
    }

    fn fills_square(&mut self, cursor: &Cursor, axes: [Axis; 2], side: u32) -> Reg {
        let [first, second] = axes.map(|axis| self.fills_window(axis, side.into(), cursor));
        self.code.and(first, second)
    }

    /// A vector along the second axis for each position of the first, as `value` is stored.
    fn whole_square(
        &mut self,
        value: Value,
        cursor: &Cursor,
        [rows, columns]: [Axis; 2],
        side: u32,
    ) -> Vec<Reg> {
        self.code.begin_stable_memory();
        let (first_row, first_column) = (self.range(rows, cursor).0, self.range(columns, cursor).0);
        let row = |number: u32| {
            let position = self.code.add_int(first_row, number.into());
            self.stored_vector(value, &cursor.at(rows, position).vector_at(columns, first_column, side, None))
        };
        (0..side).map(row).collect()
    }

    /// The same from a loop, which suits any size of window and of expression. What does not exist is unspecified.
    fn staged_square(
        &mut self,
        value: Value,
        cursor: &Cursor,
        [rows, columns]: [Axis; 2],
        side: u32,
        staging: Reg,
    ) -> Vec<Reg> {
        self.code.begin_stable_memory();
        let ty = Type::Data { dtype: stored_as(self.kernel.dtype(value)), lanes: side };
        let row_bytes = self.code.size(side * ty.dtype().bytes() as u32);
        let (row_range, column_range) = (self.range(rows, cursor), self.range(columns, cursor));
        self.for_range(row_range, 1, |this, position| {
            let cursor = this.partial_vector(&cursor.at(rows, position), columns, column_range, side);
            let (row, number) = (this.stored_vector(value, &cursor), this.code.sub(position, row_range.0));
            let pointer = this.indexed(staging, &[(number, row_bytes)]);
            this.code.store(Place::at(pointer), row);
        });
        let row = |number: u32| {
            let number = self.code.size(number);
            let pointer = self.indexed(staging, &[(number, row_bytes)]);
            self.code.load_latest(ty, Place::at(pointer))
        };
        (0..side).map(row).collect()
    }

    fn stored_vector(&mut self, value: Value, cursor: &Cursor) -> Reg {
        let elements = self.evaluate(value, cursor);
        let stored = self.code.cast(elements, stored_as(self.kernel.dtype(value)));
        self.code.splat(stored, cursor.width())
    }

    /// Swaps ever smaller blocks across the diagonal.
    pub(super) fn transpose(&mut self, mut rows: Vec<Reg>) -> Vec<Reg> {
        let side = rows.len() as u32;
        for block in (0..side.ilog2()).rev().map(|power| 1 << power) {
            for upper in (0..side).filter(|row| row & block == 0) {
                let (first, second) = (rows[upper as usize], rows[(upper + block) as usize]);
                for half in [0, block] {
                    let pick =
                        |lane: u32| if lane & block == 0 { lane + half } else { side + lane - block + half };
                    rows[(upper + half) as usize] = self.code.shuffle(first, second, (0..side).map(pick));
                }
            }
        }
        rows
    }
}
