//! Reductions and scans of tuples. The joining region is elementwise, so it is worked out on whole vectors.

use tegula_ir::{Axis, AxisSet, Combination, CompareOp, DType, OpId, OpKind, Region, Scalar, Value};

use super::buffer::Buffer;
use super::cursor::Cursor;
use super::loops::LaneLoop;
use super::{Binding, Lowering};
use crate::machine::{Control, Reg};

struct Tuples<'a> {
    values: &'a [Value],
    axis: Axis,
    join: &'a Region,
    results: Vec<Buffer>,
}

impl<'a> Lowering<'a> {
    pub(super) fn combine_tuples(&mut self, id: OpId) {
        let (op, lane) = (&self.kernel.ops[id], self.plan.stages[id].lane);
        let OpKind::Combine { values, axis, form, join } = &op.kind else { return };
        let results = op.results.iter().map(|&result| self.buffer_for(result)).collect();
        let tuples = Tuples { values, axis: *axis, join, results };
        let in_order = |this: &mut Self, cursor: &Cursor| match form {
            Combination::Reduce { identity } => this.reduce_tuples_in_order(&tuples, identity, cursor),
            Combination::Scan { reverse } => this.scan_tuples_in_order(&tuples, *reverse, cursor),
        };
        match lane.map(|lane| self.lanes_for(values, lane)) {
            None => in_order(self, &Cursor::default()),
            Some(mut lanes) => {
                if lanes.axis != *axis || matches!(form, Combination::Scan { .. }) {
                    lanes.unroll = 1;
                }
                let others = self.survey.live_axes(values[0]).without(lanes.axis).without(*axis);
                self.for_each(&others, &Cursor::default(), |this, row| match form {
                    _ if lanes.axis != *axis => {
                        this.lane_loop(
                            &lanes,
                            std::slice::from_ref(row),
                            Vec::new(),
                            &mut |this, vectors, carry| {
                                vectors.iter().flatten().for_each(|vector| in_order(this, vector));
                                carry
                            },
                        );
                    }
                    Combination::Reduce { identity } => {
                        this.reduce_tuples_in_lanes(&tuples, identity, &lanes, row)
                    }
                    Combination::Scan { reverse } => {
                        this.scan_tuples_in_lanes(&tuples, *reverse, &lanes, row)
                    }
                });
            }
        }
        op.results.iter().zip(tuples.results).for_each(|(&result, buffer)| self.bind_buffer(result, buffer));
    }

    fn reduce_tuples_in_order(&mut self, tuples: &Tuples<'a>, identity: &[Value], cursor: &Cursor) {
        let (init, axes) = (self.tuple(identity, cursor), AxisSet::of(tuples.axis));
        let total = self.fold_each(&axes, cursor, init, &mut |this, point, total| {
            let next = this.tuple(tuples.values, &point);
            this.join(tuples, &total, &next)
        });
        self.write_tuple(tuples, &total, cursor);
    }

    fn reduce_tuples_in_lanes(
        &mut self,
        tuples: &Tuples<'a>,
        identity: &[Value],
        lanes: &LaneLoop<'a>,
        row: &Cursor,
    ) {
        let identity = self.tuple(identity, row);
        let identity: Vec<Reg> =
            identity.into_iter().map(|member| self.code.splat(member, lanes.width)).collect();
        let mut total = self.lane_loop(
            lanes,
            std::slice::from_ref(row),
            identity.clone(),
            &mut |this, vectors, total| {
                // The step's vectors are joined first, so that only one join waits for the step before.
                let mut step: Option<Vec<Reg>> = None;
                for vector in vectors.iter().flatten() {
                    let mut next = this.tuple(tuples.values, vector);
                    if let Some(existing) = this.existing_lanes(vector) {
                        next = this.choose(existing, &next, &identity);
                    }
                    step = Some(step.map_or(next.clone(), |earlier| this.join(tuples, &earlier, &next)));
                }
                step.map_or(total.clone(), |step| this.join(tuples, &total, &step))
            },
        );
        for half in (0..lanes.width.ilog2()).rev().map(|power| 1 << power) {
            let partners = self.shuffle_tuple(&total, (0..lanes.width).map(|lane| lane ^ half));
            total = self.join(tuples, &total, &partners);
        }
        let total = self.shuffle_tuple(&total, 0..1);
        self.write_tuple(tuples, &total, row);
    }

    fn scan_tuples_in_order(&mut self, tuples: &Tuples<'a>, reverse: bool, cursor: &Cursor) {
        let (range, one, init) =
            (self.range(tuples.axis, cursor), self.code.int(1), self.nothing_yet(tuples, cursor.width()));
        self.fold_range(range, one, init, |this, forwards, before| {
            let position = if reverse { this.mirrored(forwards, range) } else { forwards };
            let point = cursor.at(tuples.axis, position);
            let next = this.tuple(tuples.values, &point);
            let running = this.continue_scan(tuples, &before, &next, &point);
            [vec![this.code.literal(true)], running].concat()
        });
    }

    fn scan_tuples_in_lanes(
        &mut self,
        tuples: &Tuples<'a>,
        reverse: bool,
        lanes: &LaneLoop<'a>,
        row: &Cursor,
    ) {
        let init = self.nothing_yet(tuples, lanes.width);
        if reverse {
            return self.fold_vectors_backwards(lanes, row, init, |this, vector, before| {
                this.scan_tuple_vector(tuples, true, &before, vector)
            });
        }
        self.lane_loop(lanes, std::slice::from_ref(row), init, &mut |this, vectors, before| {
            vectors
                .iter()
                .flatten()
                .fold(before, |before, vector| this.scan_tuple_vector(tuples, false, &before, vector))
        });
    }

    /// With no identity to shift in, a lane that has no partner keeps what it has.
    fn scan_tuple_vector(
        &mut self,
        tuples: &Tuples<'a>,
        reverse: bool,
        before: &[Reg],
        vector: &Cursor,
    ) -> Vec<Reg> {
        let (width, mut local) = (vector.width(), self.tuple(tuples.values, vector));
        let count =
            vector.lanes.as_ref().and_then(|lanes| lanes.count).unwrap_or_else(|| self.code.size(width));
        let numbers = self.code.iota(DType::I32, width);
        for shift in (0..width.ilog2()).map(|power| 1_u32 << power) {
            let (comparison, limit) = match reverse {
                false => (CompareOp::Ge, self.code.size(shift)),
                true => (CompareOp::Lt, self.code.add_int(count, -i64::from(shift))),
            };
            let limit = self.code.cast(limit, DType::I32);
            let has_partner = self.code.compare(comparison, numbers, limit);
            let partner =
                |lane: u32| if reverse { (lane + shift).min(width - 1) } else { lane.saturating_sub(shift) };
            let earlier = self.shuffle_tuple(&local, (0..width).map(partner));
            let joined = self.join(tuples, &earlier, &local);
            local = self.choose(has_partner, &joined, &local);
        }
        let running = self.continue_scan(tuples, before, &local, vector);
        let last = self.shuffle_tuple(&running, (0..width).map(|_| if reverse { 0 } else { width - 1 }));
        [vec![self.code.literal(true)], last].concat()
    }

    /// A scan's first carry. A carry says whether anything came before, and then what that joins to.
    fn nothing_yet(&mut self, tuples: &Tuples<'a>, width: u32) -> Vec<Reg> {
        let mut carry = vec![self.code.literal(false)];
        for buffer in &tuples.results {
            let zero = self.code.literal(Scalar::zero(buffer.dtype));
            carry.push(self.code.splat(zero, width));
        }
        carry
    }

    /// Joins `local` to the carry `before`, and writes the result.
    fn continue_scan(
        &mut self,
        tuples: &Tuples<'a>,
        before: &[Reg],
        local: &[Reg],
        cursor: &Cursor,
    ) -> Vec<Reg> {
        let joined = self.join(tuples, &before[1..], local);
        let running = self.choose(before[0], &joined, local);
        self.write_tuple(tuples, &running, cursor);
        running
    }

    fn join(&mut self, tuples: &Tuples<'a>, earlier: &[Reg], later: &[Reg]) -> Vec<Reg> {
        let (width, regs) = (self.code.lanes(later[0]), earlier.iter().chain(later).copied());
        let bindings = tuples.join.params.iter().copied().zip(regs.map(Binding::Register)).collect();
        let joined = self.with_bindings(bindings, |this| {
            this.tuple_of_any_width(&tuples.join.results, &Cursor::default())
        });
        joined.into_iter().map(|member| self.code.splat(member, width)).collect()
    }

    fn tuple(&mut self, values: &[Value], cursor: &Cursor) -> Vec<Reg> {
        let members = self.tuple_of_any_width(values, cursor);
        members.into_iter().map(|member| self.code.splat(member, cursor.width())).collect()
    }

    fn tuple_of_any_width(&mut self, values: &[Value], cursor: &Cursor) -> Vec<Reg> {
        let evaluated = self.evaluate_all(values.iter().copied(), cursor);
        values.iter().map(|value| self.plain(evaluated[value], cursor)).collect()
    }

    fn shuffle_tuple(&mut self, tuple: &[Reg], picks: impl Iterator<Item = u32> + Clone) -> Vec<Reg> {
        tuple.iter().map(|&member| self.code.shuffle(member, member, picks.clone())).collect()
    }

    fn write_tuple(&mut self, tuples: &Tuples<'a>, tuple: &[Reg], cursor: &Cursor) {
        tuples.results.iter().zip(tuple).for_each(|(buffer, &member)| self.write(buffer, cursor, member));
    }
}
