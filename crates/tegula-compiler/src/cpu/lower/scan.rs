//! Inclusive scans. Along the lanes they work in registers, by doubling shifts.

use tegula_ir::{Axis, AxisSet, BinaryOp, Elementwise, OpId, OpKind, UnaryOp, Value};

use super::access::Streaming;
use super::cursor::Cursor;
use super::loops::LaneLoop;
use super::sweep::{Point, Writes};
use super::{Binding, Destination, Lowering};
use crate::machine::{Control, Reg};

struct Scan<'a> {
    axis: Axis,
    reverse: bool,
    combiner: BinaryOp,
    identity: Reg,
    operand: Value,
    result: Value,
    writes: Writes<'a>,
}

impl<'a> Lowering<'a> {
    pub(super) fn scan(&mut self, id: OpId, destination: &Destination) {
        let (op, lane) = (&self.kernel.ops[id], self.plan.stages[id].lane);
        let OpKind::Scan { op: reduction, axis, reverse, value: operand } = op.kind else { return };
        let Some(combiner) = reduction.combiner() else { return };
        let (result, dtype) = (op.results[0], self.kernel.dtype(operand));
        let mut identity = self.code.literal(reduction.identity(dtype));
        if combiner == BinaryOp::Add {
            // −0 leaves every float as it is. It also keeps LLVM from shifting with `vexpand`, which on Zen
            // waits for its destination.
            identity = self.code.map(Elementwise::Unary(UnaryOp::Neg), &[identity]);
        }
        let mut writes = match destination {
            Destination::Store(store) => self.writes_of(*store),
            Destination::Buffer(buffer) => {
                Writes { fills: vec![(result, buffer.clone())], ..Writes::default() }
            }
        };
        // Aligning the store shifts the vectors, which must not make a result depend on an address.
        let can_align = !reverse && !self.survey.rounds(&op.kind);
        if lane == Some(axis) {
            self.stream_where_possible(
                &mut writes,
                axis,
                if can_align { Streaming::Always } else { Streaming::IfAligned },
            );
        }
        let scan = Scan { axis, reverse, combiner, identity, operand, result, writes };
        let Some(lane) = lane else { return self.scan_in_order(&scan, &[Cursor::default()]) };

        let roots = [scan.writes.values(), vec![operand]].concat();
        let mut lanes =
            self.with_binding(result, Binding::Register(identity), |this| this.lanes_for(&roots, lane));
        lanes.accesses.extend(scan.writes.stores.iter().map(|store| store.access));
        lanes.aligned = scan
            .writes
            .stores
            .first()
            .filter(|store| store.streaming == Streaming::Always)
            .map(|store| store.access);
        self.fetch_ahead(id, &mut lanes);
        let others = self.survey.live_axes(result).without(lane).without(axis);
        self.for_each(&others, &Cursor::default(), |this, cursor| {
            if lane == axis {
                lanes.unroll = lanes.unroll.min(2);
                this.unroll_to_lines(&scan.writes, &mut lanes, cursor);
                return this.scan_in_lanes(&scan, &lanes, cursor);
            }
            this.lane_loop(&lanes, std::slice::from_ref(cursor), Vec::new(), &mut |this, vectors, carry| {
                this.scan_in_order(&scan, &vectors.concat());
                carry
            });
        });
    }

    /// One position of the scanned axis at a time, for each of `cursors`.
    fn scan_in_order(&mut self, scan: &Scan<'a>, cursors: &[Cursor]) {
        let init = cursors.iter().map(|cursor| self.code.splat(scan.identity, cursor.width())).collect();
        let (start, end) = self.range(scan.axis, &cursors[0]);
        self.fold_each(&AxisSet::of(scan.axis), &Cursor::default(), init, &mut |this, step, totals| {
            let forwards = this.position(scan.axis, &step);
            let position = if scan.reverse { this.mirrored(forwards, (start, end)) } else { forwards };
            let advance = |(cursor, total): (&Cursor, Reg)| {
                let cursor = cursor.at(scan.axis, position);
                let element = this.evaluate(scan.operand, &cursor);
                let total = this.code.binary(scan.combiner, total, element);
                this.deliver(scan, total, &cursor);
                total
            };
            cursors.iter().zip(totals).map(advance).collect()
        });
    }

    fn scan_in_lanes(&mut self, scan: &Scan<'a>, lanes: &LaneLoop<'a>, cursor: &Cursor) {
        let init = vec![self.code.splat(scan.identity, lanes.width)];
        if !scan.reverse {
            self.lane_loop(lanes, std::slice::from_ref(cursor), init, &mut |this, vectors, carry| {
                let (mut total, mut points) = (carry[0], Vec::new());
                for vector in vectors.iter().flatten() {
                    let (scanned, next) = this.scan_vector(scan, total, vector);
                    points.push(this.point_of(scan, scanned, vector));
                    total = next;
                }
                this.write_points(&scan.writes, &points);
                vec![total]
            });
            return;
        }
        self.fold_vectors_backwards(lanes, cursor, init, |this, vector, carry| {
            let (scanned, total) = this.scan_vector(scan, carry[0], vector);
            this.deliver(scan, scanned, vector);
            vec![total]
        });
    }

    /// Visits the vectors of a row from the last, which alone may be short.
    pub(super) fn fold_vectors_backwards(
        &mut self,
        lanes: &LaneLoop<'a>,
        cursor: &Cursor,
        init: Vec<Reg>,
        body: impl FnOnce(&mut Self, &Cursor, Vec<Reg>) -> Vec<Reg>,
    ) {
        let (start, end) = self.range(lanes.axis, cursor);
        let (length, width, zero, one) =
            (self.code.sub(end, start), self.code.size(lanes.width), self.code.int(0), self.code.int(1));
        let vectors = self.code.div_ceil(length, width);
        self.fold_range((zero, vectors), one, init, |this, step, carry| {
            let number = this.mirrored(step, (zero, vectors));
            let distance = this.code.mul(number, width);
            let position = this.code.add(start, distance);
            let vector = this.partial_vector(cursor, lanes.axis, (position, end), lanes.width);
            body(this, &vector, carry)
        });
    }

    /// Scans one vector on from `before`, the total so far in every lane. Returns it, and the next such total.
    fn scan_vector(&mut self, scan: &Scan<'a>, before: Reg, cursor: &Cursor) -> (Reg, Reg) {
        let width = cursor.width();
        let (elements, identity) =
            (self.evaluate(scan.operand, cursor), self.code.splat(scan.identity, width));
        let mut local = match self.existing_lanes(cursor) {
            Some(existing) => self.code.select(existing, elements, identity),
            None => self.code.splat(elements, width),
        };
        for shift in (0..width.ilog2()).map(|power| 1 << power) {
            let earlier = match scan.reverse {
                false => self.code.shuffle(identity, local, width - shift..2 * width - shift),
                true => self.code.shuffle(local, identity, shift..width + shift),
            };
            local = self.code.binary(scan.combiner, earlier, local);
        }
        let scanned = self.code.binary(scan.combiner, before, local);
        // From `local`, so that only one operation a vector waits for the vector before.
        let total =
            self.code.shuffle(local, local, (0..width).map(|_| if scan.reverse { 0 } else { width - 1 }));
        (scanned, self.code.binary(scan.combiner, before, total))
    }

    fn deliver(&mut self, scan: &Scan<'a>, elements: Reg, cursor: &Cursor) {
        let point = self.point_of(scan, elements, cursor);
        self.write_points(&scan.writes, &[point]);
    }

    fn point_of<'c>(&mut self, scan: &Scan<'a>, elements: Reg, cursor: &'c Cursor) -> Point<'c> {
        self.with_binding(scan.result, Binding::Register(elements), |this| this.point(&scan.writes, cursor))
    }

    /// As far from the last position of `range` as `position` is from the first.
    pub(super) fn mirrored(&mut self, position: Reg, (start, end): (Reg, Reg)) -> Reg {
        let last = self.code.add_int(end, -1);
        let both_ends = self.code.add(start, last);
        self.code.sub(both_ends, position)
    }
}
