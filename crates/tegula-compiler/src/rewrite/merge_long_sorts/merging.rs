//! Builds the nests of a merge sort of rows in memory.
//!
//! Each chunk is sorted by itself. A pass then merges the runs in groups, with two nests. The first finds, for each chunk
//! of the result, where it starts in each run of its group. The second lays those pieces end to end, and sorts them.
//! The pieces come in the order of their runs, so equal keys keep theirs.

use tegula_ir::BinaryOp::{Add, And, Div, Maximum, Minimum, Mul, Or, Shl, Sub};
use tegula_ir::{
    Access, Axis, AxisSet, CompareOp, DType, Elementwise, OpKind, ReduceOp, Scalar, TensorId, Value,
};

use super::{LongSort, Merging};
use crate::rewrite::edit::{Appender, element_of};

/// The shape of the work. Its axes are whole.
pub(super) struct Rows {
    rows: Axis,
    columns: Axis,
    chunks: Axis,
    /// The runs of a group.
    ways: Axis,
    key_bits: Axis,
    chunk: u64,
    way_count: u64,
    passes: Vec<Pass>,
}

#[derive(Clone, Copy)]
struct Pass {
    /// The length of the runs that it merges, and the bits of that length.
    run: u64,
    bits: Axis,
}

/// Sorted runs of keys, and the column that each came from.
#[derive(Clone, Copy)]
struct Runs {
    keys: TensorId,
    positions: TensorId,
}

/// The runs of a chunk's group, along `ways`.
struct Group {
    starts: Value,
    ends: Value,
    /// Of the chunk's first element, among those of the group.
    rank: Value,
}

impl Rows {
    pub(super) fn new(uniform: &mut Appender<'_>, count: Value, sort: &LongSort, merging: Merging) -> Self {
        let (axis, key_bits) = (sort.axis, uniform.kernel.dtype(sort.keys).bits());
        let doublings = sort.bound.div_ceil(merging.chunk).next_power_of_two().ilog2();
        let passes = doublings.div_ceil(merging.ways.ilog2()).max(1);
        let way_count: u64 = 1 << doublings.div_ceil(passes);
        let [chunk, ways, key_bits] =
            [merging.chunk, way_count, key_bits.into()].map(|size| uniform.size(size));
        let chunks = uniform.div_ceil(uniform.kernel.axes[axis].end, chunk);
        let [rows, chunks, ways, key_bits] =
            [("sorted", count), ("chunks", chunks), ("ways", ways), ("bits", key_bits)]
                .map(|(name, end)| uniform.whole_axis(name, end));
        let pass = |number| {
            let run = merging.chunk * way_count.pow(number);
            let bits = uniform.size((run.ilog2() + 1).into());
            Pass { run, bits: uniform.whole_axis("bits", bits) }
        };
        let passes = (0..passes).map(pass).collect();
        Self { rows, columns: axis, chunks, ways, key_bits, chunk: merging.chunk, way_count, passes }
    }

    pub(super) fn tensor(&self, out: &mut Appender<'_>, name: &str, dtype: DType) -> TensorId {
        out.scratch(name, dtype, [self.rows, self.columns])
    }

    /// Gives the `i32` positions of each row in the order of its `keys`, which it overwrites.
    pub(super) fn sort(&self, out: &mut Appender<'_>, keys: TensorId) -> TensorId {
        let dtype = out.kernel.tensors[keys].dtype;
        let [mut spare, mut runs] = [keys, self.tensor(out, "keys", dtype)]
            .map(|keys| Runs { keys, positions: self.tensor(out, "positions", DType::I32) });
        let cuts = out.scratch("cuts", DType::I32, [self.rows, self.chunks, self.ways]);
        self.sort_chunks(out, keys, runs);
        for (done, &pass) in (1..).zip(&self.passes) {
            self.find_cuts(out, runs.keys, pass, cuts);
            self.merge(out, (runs, pass.run), cuts, spare, done == self.passes.len());
            std::mem::swap(&mut runs, &mut spare);
        }
        runs.positions
    }

    fn sort_chunks(&self, out: &mut Appender<'_>, keys: TensorId, sorted: Runs) {
        out.parallel([(self.rows, 1), (self.columns, self.chunk)], |out, [row, chunk]| {
            let (row, axis, columns) = (row.number, chunk.block, out.positions(chunk.block));
            let unsorted = out.load(element_of(keys, [row, columns]), None);
            let order = order_along(out, unsorted, axis);
            let (keys, positions) =
                (out.load(element_of(keys, [row, order]), None), out.cast(order, DType::I32));
            out.store(element_of(sorted.keys, [row, columns]), keys);
            out.store(element_of(sorted.positions, [row, columns]), positions);
        });
    }

    fn group_of(&self, out: &mut Appender<'_>, chunk_number: Value, run: u64) -> Group {
        let [chunk, run, group] = [self.chunk, run, run * self.way_count].map(|size| out.size(size));
        let (first, length) = (out.binary(Mul, chunk_number, chunk), out.kernel.axes[self.columns].end);
        let number = out.binary(Div, first, group);
        let (start, ways) = (out.binary(Mul, number, group), out.positions(self.ways));
        let distances = out.binary(Mul, ways, run);
        let starts = out.binary(Add, start, distances);
        let ends = out.binary(Add, starts, run);
        let [starts, ends] = [starts, ends].map(|bound| out.binary(Minimum, bound, length));
        Group { starts, ends, rank: out.binary(Sub, first, start) }
    }

    /// Finds the key of each chunk's first element a bit at a time, from the highest. In each run, `low..high` holds the
    /// keys that start with the bits found so far.
    fn find_cuts(&self, out: &mut Appender<'_>, keys: TensorId, pass: Pass, cuts: TensorId) {
        let dtype = out.kernel.tensors[keys].dtype;
        out.parallel([(self.rows, 1), (self.chunks, 1)], |out, [row, chunk]| {
            let Group { starts, ends, rank } = self.group_of(out, chunk.number, pass.run);
            let remainder = |out: &mut Appender<'_>, cuts: Value| {
                let (value, axes) = (out.binary(Sub, cuts, starts), AxisSet::of(self.ways));
                let taken =
                    out.value(OpKind::Reduce { op: ReduceOp::Sum, axes, value }, DType::I64, AxisSet::new());
                out.binary(Sub, rank, taken)
            };
            let (zero, [no_bits, one]) =
                (out.size(0), [0, 1].map(|bits| out.constant(Scalar::from_bits(dtype, bits))));
            let init = [no_bits, starts, ends];
            let [_, low, high] = out.count_down(self.key_bits, init, |out, place, [key, low, high]| {
                let place = out.cast(place, dtype);
                let bit = out.binary(Shl, one, place);
                let trial = out.binary(Or, key, bit);
                let middle = first_not_below(out, (keys, row.number), (low, high), pass, trial);
                let left = remainder(out, middle);
                let has_bit = out.compare(CompareOp::Ge, left, zero);
                [[trial, key], [middle, low], [high, middle]]
                    .map(|[set, clear]| out.map(Elementwise::Select, &[has_bit, set, clear]))
            });
            // Of the keys that equal it, those of earlier runs come first.
            let (left, ties) = (remainder(out, low), out.binary(Sub, high, low));
            let earlier = self.sum_of_earlier(out, ties);
            let share = out.binary(Sub, left, earlier);
            let share = out.binary(Maximum, share, zero);
            let share = out.binary(Minimum, share, ties);
            let (cut, ways) = (out.binary(Add, low, share), out.positions(self.ways));
            let cut = out.cast(cut, DType::I32);
            out.store(element_of(cuts, [row.number, chunk.number, ways]), cut);
        });
    }

    fn merge(
        &self,
        out: &mut Appender<'_>,
        (runs, run): (Runs, u64),
        cuts: TensorId,
        merged: Runs,
        is_last: bool,
    ) {
        out.parallel([(self.rows, 1), (self.columns, self.chunk)], |out, [row, chunk]| {
            let (row, axis, columns) = (row.number, chunk.block, out.positions(chunk.block));
            let (from, to) = self.pieces(out, cuts, (row, chunk.number), run);
            let unsorted = self.end_to_end(out, (from, to), axis);
            let sources = out.cast(unsorted, DType::I64);
            let keys = out.load(element_of(runs.keys, [row, sources]), None);
            let order = order_along(out, keys, axis);
            let sorted = gather(out, unsorted, axis, order);
            let sources = out.cast(sorted, DType::I64);
            let copies = [(runs.positions, merged.positions)].into_iter();
            for (old, new) in copies.chain((!is_last).then_some((runs.keys, merged.keys))) {
                let elements = out.load(element_of(old, [row, sources]), None);
                out.store(element_of(new, [row, columns]), elements);
            }
        });
    }

    /// The `i32` bounds of what a chunk takes from each run.
    fn pieces(
        &self,
        out: &mut Appender<'_>,
        cuts: TensorId,
        (row, chunk): (Value, Value),
        run: u64,
    ) -> (Value, Value) {
        let (ends, ways) = (self.group_of(out, chunk, run).ends, out.positions(self.ways));
        let [zero, one, others] = [0, 1, run * self.way_count / self.chunk - 1].map(|size| out.size(size));
        let next = out.binary(Add, chunk, one);
        let place_in_group = out.binary(And, next, others);
        let (mask, ends) =
            (Some(out.compare(CompareOp::Ne, place_in_group, zero)), out.cast(ends, DType::I32));
        let from = out.load(element_of(cuts, [row, chunk, ways]), None);
        (from, out.load(Access { mask, ..element_of(cuts, [row, next, ways]) }, Some(ends)))
    }

    /// The positions of all pieces one after another, along `axis`.
    fn end_to_end(&self, out: &mut Appender<'_>, (from, to): (Value, Value), axis: Axis) -> Value {
        let (lengths, columns) = (out.binary(Sub, to, from), out.positions(axis));
        let (offsets, slots) =
            (self.sum_of_earlier(out, lengths), out.binary(Sub, columns, out.kernel.axes[axis].start));
        let (slots, mut way) = (out.cast(slots, DType::I32), out.size(0));
        for place in (0..self.way_count.ilog2()).rev() {
            let bit = out.size(1 << place);
            let trial = out.binary(Or, way, bit);
            let offset = gather(out, offsets, self.ways, trial);
            let is_reached = out.compare(CompareOp::Le, offset, slots);
            way = out.map(Elementwise::Select, &[is_reached, trial, way]);
        }
        let shifts = out.binary(Sub, from, offsets);
        let shift = gather(out, shifts, self.ways, way);
        out.binary(Add, slots, shift)
    }

    fn sum_of_earlier(&self, out: &mut Appender<'_>, value: Value) -> Value {
        let scan = OpKind::Scan { op: ReduceOp::Sum, axis: self.ways, reverse: false, value };
        let inclusive = out.value(scan, out.kernel.dtype(value), AxisSet::of(self.ways));
        out.binary(Sub, inclusive, value)
    }
}

/// The first position of `low..high` whose key is at least `bound`, or else `high`.
fn first_not_below(
    out: &mut Appender<'_>,
    (keys, row): (TensorId, Value),
    (low, high): (Value, Value),
    pass: Pass,
    bound: Value,
) -> Value {
    let one = out.size(1);
    let [found] = out.count_down(pass.bits, [low], |out, place, [reached]| {
        let step = out.binary(Shl, one, place);
        let beyond = out.binary(Add, reached, step);
        let (last, exists) = (out.binary(Sub, beyond, one), out.compare(CompareOp::Le, beyond, high));
        let key = out.load(Access { mask: Some(exists), ..element_of(keys, [row, last]) }, None);
        let is_below = out.compare(CompareOp::Lt, key, bound);
        let advances = out.binary(And, exists, is_below);
        [out.map(Elementwise::Select, &[advances, beyond, reached])]
    });
    found
}

fn order_along(out: &mut Appender<'_>, keys: Value, axis: Axis) -> Value {
    out.value(OpKind::Order { keys, axis, ranks: axis }, DType::I64, AxisSet::of(axis))
}

/// `value` has no other axis.
fn gather(out: &mut Appender<'_>, value: Value, axis: Axis, index: Value) -> Value {
    out.value(
        OpKind::Gather { value, axis, index },
        out.kernel.dtype(value),
        out.kernel.axes_of(index).clone(),
    )
}
