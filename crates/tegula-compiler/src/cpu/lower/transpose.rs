//! Operands that lie across a stage's lanes. They are read along their own grain, transposed in registers, and
//! left in a small buffer for the stage.

use smallvec::smallvec;
use tegula_ir::{Axis, AxisSet, CompareOp, OpKind, Value};

use super::buffer::{Buffer, Shape, stored_as};
use super::cursor::Cursor;
use super::{Binding, Lowering};
use crate::cpu::vectors;
use crate::machine::{Control, Place, Reg, Type};
use crate::survey::Step;

/// The side of the square of elements that a stage transposes before it uses them.
const PANE: u64 = 64;
/// Along a shorter grain, gathering is no dearer.
const LEAST_GRAIN: u64 = 8;
const MAX_SIDE: u32 = 16;
/// The work of a whole square is written out if a vector of it takes no more than this.
const UNROLLED_SLOTS: u32 = 4;

impl Lowering<'_> {
    /// Calls `body` for the parts of `axes`, with what `roots` read across the lanes bound to transposed copies.
    pub(super) fn with_crossings_transposed(
        &mut self,
        roots: &[Value],
        axes: &AxisSet,
        lane: Axis,
        cursor: &Cursor,
        mut body: impl FnMut(&mut Self, &AxisSet, &Cursor),
    ) {
        let values = self.inputs(roots.iter().copied());
        let Some(grain) = values.iter().find_map(|&value| self.crossing(value, lane, cursor)) else {
            return body(self, axes, cursor);
        };
        let crossed: Vec<Value> =
            values.into_iter().filter(|&value| self.crossing(value, lane, cursor) == Some(grain)).collect();
        let pane: AxisSet = [grain, lane].into_iter().collect();
        let mut visit_pane = |this: &mut Self, cursor: &Cursor| {
            let mut copy = |&value: &Value| {
                let shape = Shape {
                    windows: smallvec![(grain, PANE), (lane, PANE)],
                    ..this.shape(value, Some(lane), cursor)
                };
                let buffer = this.allocate(&shape, cursor);
                this.transpose_into(value, &buffer, grain, cursor);
                this.code.begin_stable_memory();
                (value, Binding::Buffer(buffer))
            };
            let copies = crossed.iter().map(&mut copy).collect();
            this.with_bindings(copies, |this| body(this, &pane, cursor));
        };
        self.with_temporaries(|this| {
            this.for_each(&axes.difference(&pane), cursor, |this, cursor| {
                this.for_windows(grain, PANE, cursor, |this, cursor| {
                    this.for_windows(lane, PANE, cursor, &mut visit_pane)
                });
            });
        });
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
                self.survey.grain(access)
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
    pub(super) fn transpose_into(&mut self, value: Value, buffer: &Buffer, grain: Axis, cursor: &Cursor) {
        let Some(lane) = buffer.grain() else { return };
        let side = self
            .lanes_for(&[value], None, grain)
            .width
            .min(vectors::lanes_for(self.isa, buffer.dtype.bytes()))
            .min(MAX_SIDE);
        let others = self.open_axes(self.kernel.axes_of(value), cursor).without(lane).without(grain);
        let (lane_range, grain_range) = (self.range(lane, cursor), self.range(grain, cursor));
        self.with_temporaries(|this| {
            let bytes = this.code.size(side * side * buffer.dtype.bytes() as u32);
            let staging = this.arena.take(&mut this.code, bytes);
            let square = |this: &mut Self, cursor: &Cursor, lane_start, grain_start| {
                let rows = this.window(lane_start, side.into(), lane_range.1);
                let columns = this.window(grain_start, side.into(), grain_range.1);
                let vectors =
                    this.read_square(value, cursor, [(lane, rows), (grain, columns)], side, staging);
                // Columns that do not exist land on the last that does, before it.
                for (number, column) in this.transpose(vectors).into_iter().enumerate().rev() {
                    let position = this.clamped(grain_start, number as u32, grain_range.1);
                    this.write(
                        buffer,
                        &cursor.at(grain, position).vector_at(lane, lane_start, side, None),
                        column,
                    );
                }
            };
            this.for_each(&others, cursor, |this, cursor| {
                this.for_range(lane_range, side.into(), |this, lane_start| {
                    this.for_range(grain_range, side.into(), |this, grain_start| {
                        square(this, cursor, lane_start, grain_start)
                    });
                });
            });
        });
    }

    /// A vector along the second axis for each position of the first. What does not exist is unspecified.
    fn read_square(
        &mut self,
        value: Value,
        cursor: &Cursor,
        sides: [(Axis, (Reg, Reg)); 2],
        side: u32,
        staging: Reg,
    ) -> Vec<Reg> {
        let [(row_axis, rows), (column_axis, columns)] = sides;
        let ty = Type::Data { dtype: stored_as(self.kernel.dtype(value)), lanes: side };
        let vector = |this: &mut Self, cursor: &Cursor| {
            let elements = this.evaluate(value, cursor);
            let stored = this.code.cast(elements, ty.dtype());
            this.code.splat(stored, side)
        };
        let staged = |this: &mut Self, number: Reg| {
            let bytes = this.code.mul_int(number, i64::from(side) * ty.dtype().bytes() as i64);
            Place::at(this.code.offset(staging, bytes))
        };
        let is_light = self
            .inputs([value])
            .into_iter()
            .filter(|&value| !self.survey.live_axes(value).is_empty())
            .map(|value| self.slots(value))
            .sum::<u32>()
            <= UNROLLED_SLOTS;
        let mut is_whole = self.code.literal(is_light);
        for (start, end) in [rows, columns] {
            let whole_end = self.code.add_int(start, side.into());
            let reaches = self.code.compare(CompareOp::Eq, end, whole_end);
            is_whole = self.code.and(is_whole, reaches);
        }
        self.branch(is_whole, |this, is_whole| {
            this.code.begin_stable_memory();
            if is_whole {
                let row = |number: u32| {
                    let position = this.code.add_int(rows.0, number.into());
                    vector(this, &cursor.at(row_axis, position).vector_at(column_axis, columns.0, side, None))
                };
                return (0..side).map(row).collect();
            }
            this.for_range(rows, 1, |this, position| {
                let cursor = this.partial_vector(&cursor.at(row_axis, position), column_axis, columns, side);
                let (row, number) = (vector(this, &cursor), this.code.sub(position, rows.0));
                let place = staged(this, number);
                this.code.store(place, row);
            });
            let row = |number: u32| {
                let number = this.code.size(number);
                let place = staged(this, number);
                this.code.load_latest(ty, place)
            };
            (0..side).map(row).collect()
        })
    }

    /// Swaps ever smaller blocks across the diagonal.
    fn transpose(&mut self, mut rows: Vec<Reg>) -> Vec<Reg> {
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
