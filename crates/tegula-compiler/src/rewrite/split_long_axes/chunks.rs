//! Builds the nests that carry out one operation a chunk at a time.

use std::collections::HashMap;

use tegula_ir::{
    Access, Axis, AxisDef, AxisOrigin, AxisSet, BinaryOp, CompareOp, DType, Elementwise, OpId, OpKind,
    ReduceOp, Region, Scalar, Split, TensorId, Value,
};

use crate::rewrite::cut::{Cut, values_along};
use crate::rewrite::edit::{Appender, element_of, replace_uses};

/// One way of cutting `axis`.
pub(super) struct Chunks {
    axis: Axis,
    size: u64,
    /// The numbers of the chunks.
    numbers: Axis,
    /// The blocks of the `parallel`s around, whose programs each need partial results of their own.
    around: Vec<Split>,
    /// For each scan along the axis, its value at the far end of every chunk.
    carried: HashMap<Value, Partials>,
}

/// A scratch tensor with a result for each chunk. Its dimensions are `programs`, `kept` and the chunks.
struct Partials {
    tensor: TensorId,
    /// The numbers of the blocks around that are not among `kept`.
    programs: Vec<Value>,
    kept: AxisSet,
}

impl Chunks {
    /// `prologue` takes launch-uniform operations.
    pub(super) fn new(
        out: &mut Appender<'_>,
        prologue: &mut Vec<OpId>,
        axis: Axis,
        size: u64,
        around: &[Split],
    ) -> Self {
        let root = out.kernel.root(axis);
        let mut uniform = Appender { kernel: out.kernel, ops: prologue, location: out.location.clone() };
        let mut numbers = number_chunks(&mut uniform, root, size, AxisOrigin::Whole);
        if root != axis {
            numbers = number_chunks(out, axis, size, AxisOrigin::Range(numbers));
        }
        Self { axis, size, numbers, around: around.to_vec(), carried: HashMap::new() }
    }

    /// Appends what takes the place of the store, reduction or product `id`.
    pub(super) fn distribute(mut self, out: &mut Appender<'_>, id: OpId) {
        let op = out.kernel.ops[id].clone();
        let &[result] = &op.results[..] else {
            return self.nest(out, vec![op.kind], |body, _, stores| {
                stores.into_iter().for_each(|store| body.effect(store))
            });
        };
        let (dtype, kept) = (out.kernel.dtype(result), out.kernel.axes_of(result).clone());
        let total = match op.kind {
            OpKind::Reduce { op: locate @ (ReduceOp::ArgMax | ReduceOp::ArgMin), axes, value } => {
                let extreme = if locate == ReduceOp::ArgMax { ReduceOp::Max } else { ReduceOp::Min };
                let steps = [(extreme, out.kernel.dtype(value)), (locate, dtype)];
                let steps =
                    steps.map(|(op, dtype)| (OpKind::Reduce { op, axes: axes.clone(), value }, dtype));
                let [extremes, positions] = self.collect(out, steps, &kept);
                let best_chunk = self.reduce(out, locate, &extremes, dtype);
                let (access, missing) = (positions.access(out, best_chunk), out.constant(-1_i64));
                out.load(access, Some(missing))
            }
            OpKind::Mma { a, b, acc } => {
                let zero = out.constant(Scalar::zero(dtype));
                let zeros = out.value(OpKind::Broadcast(zero), dtype, kept.clone());
                let [sums] = self.collect(out, [(OpKind::Mma { a, b, acc: zeros }, dtype)], &kept);
                let sum = self.reduce(out, ReduceOp::Sum, &sums, dtype);
                out.binary(BinaryOp::Add, acc, sum)
            }
            OpKind::Reduce { op: reduction, .. } => {
                let [totals] = self.collect(out, [(op.kind, dtype)], &kept);
                self.reduce(out, reduction, &totals, dtype)
            }
            _ => return out.ops.push(id),
        };
        replace_uses(out.kernel, &HashMap::from([(result, total)]));
    }

    /// Appends what takes the place of the order `id`, which has few ranks: the order of each chunk's first ranks.
    ///
    /// Only the last chunk can have too few positions. So its gaps come last among the candidates, and ties keep their order.
    pub(super) fn select(mut self, out: &mut Appender<'_>, prologue: &mut Vec<OpId>, id: OpId) {
        let op = out.kernel.ops[id].clone();
        let OpKind::Order { keys, ranks, .. } = op.kind else { return out.ops.push(id) };
        let (dtype, axes) = (out.kernel.dtype(keys), out.kernel.axes_of(op.results[0]).clone());
        let (chunks, count, rows) =
            (out.kernel.axes[self.numbers].clone(), out.kernel.axes[ranks].end, axes.without(ranks));
        let mut uniform = Appender { kernel: out.kernel, ops: prologue, location: out.location.clone() };
        let end = uniform.binary(BinaryOp::Mul, chunks.end, count);
        let candidates = out.kernel.axes.push(AxisDef { name: "candidates".to_owned(), end, ..chunks });
        let [best_keys, positions] =
            [dtype, DType::I64].map(|dtype| self.partials(out, dtype, &rows, candidates));

        self.nest(out, vec![op.kind], |body, split, orders| {
            let (keys, axis) = (orders[0].operands()[0], split.block);
            let index = body.value(OpKind::Order { keys, axis, ranks }, DType::I64, axes.clone());
            let found = body.value(OpKind::Gather { value: keys, axis, index }, dtype, axes.clone());
            let (zero, last) = (body.constant(0_i64), body.constant(ReduceOp::Min.identity(dtype)));
            let is_gap = body.compare(CompareOp::Lt, index, zero);
            let found = body.map(Elementwise::Select, &[is_gap, last, found]);
            let first = body.binary(BinaryOp::Mul, split.number, count);
            let rank = body.positions(ranks);
            let place = body.binary(BinaryOp::Add, first, rank);
            for (partials, value) in [(&best_keys, found), (&positions, index)] {
                let access = partials.access(body, place);
                body.store(access, value);
            }
        });
        let (_, keys) = best_keys.load_all(out, candidates);
        let chosen = out.value(OpKind::Order { keys, axis: candidates, ranks }, DType::I64, axes);
        let (access, missing) = (positions.access(out, chosen), out.constant(-1_i64));
        let result = out.load(access, Some(missing));
        replace_uses(out.kernel, &HashMap::from([(op.results[0], result)]));
    }

    fn partials(&self, out: &mut Appender<'_>, dtype: DType, kept: &AxisSet, last: Axis) -> Partials {
        let apart = self.around.iter().filter(|split| !kept.contains(split.block));
        let axes = apart.clone().map(|split| split.span).chain(kept.iter()).chain([last]);
        Partials {
            tensor: out.scratch("partial", dtype, axes),
            programs: apart.map(|split| split.number).collect(),
            kept: kept.clone(),
        }
    }

    /// Runs operations that remove the axis on each chunk, and stores their results.
    fn collect<const N: usize>(
        &mut self,
        out: &mut Appender<'_>,
        steps: [(OpKind, DType); N],
        kept: &AxisSet,
    ) -> [Partials; N] {
        let partials = steps.each_ref().map(|&(_, dtype)| self.partials(out, dtype, kept, self.numbers));
        self.nest(out, steps.into_iter().map(|(kind, _)| kind).collect(), |body, split, kinds| {
            for (kind, partial) in kinds.into_iter().zip(&partials) {
                let value = body.value(kind, body.kernel.tensors[partial.tensor].dtype, kept.clone());
                let access = partial.access(body, split.number);
                body.store(access, value);
            }
        });
        partials
    }

    fn reduce(&self, out: &mut Appender<'_>, op: ReduceOp, partials: &Partials, dtype: DType) -> Value {
        let (_, value) = partials.load_all(out, self.numbers);
        out.value(OpKind::Reduce { op, axes: AxisSet::of(self.numbers), value }, dtype, partials.kept.clone())
    }

    /// Appends a nest over the chunks. `finish` gets `roots` as they apply to one chunk.
    fn nest(
        &mut self,
        out: &mut Appender<'_>,
        roots: Vec<OpKind>,
        finish: impl FnOnce(&mut Appender<'_>, Split, Vec<OpKind>),
    ) {
        let values = values_along(out.kernel, roots.iter().flat_map(OpKind::operands), self.axis);
        values.iter().for_each(|&value| self.prepare_scan(out, value));
        let split = out.kernel.add_split(self.axis, Some(self.size), out.location.clone());
        let mut cut = Cut::new(split);
        for value in values {
            cut.copy(out.kernel, value, |body, copy| {
                self.continue_scan(body, value, copy, split).unwrap_or(copy)
            });
        }
        let roots = roots.into_iter().map(|root| cut.on_block(root)).collect();
        finish(
            &mut Appender { kernel: out.kernel, ops: &mut cut.ops, location: out.location.clone() },
            split,
            roots,
        );
        out.effect(OpKind::Parallel {
            splits: vec![split],
            body: Region { ops: cut.ops, ..Region::default() },
        });
    }

    /// If `scan` runs along the axis, totals each chunk and scans the totals.
    fn prepare_scan(&mut self, out: &mut Appender<'_>, scan: Value) {
        let Some(&OpKind::Scan { op, axis, reverse, value }) = out.kernel.definition(scan) else { return };
        if axis != self.axis || self.carried.contains_key(&scan) {
            return;
        }
        let (dtype, kept) = (out.kernel.dtype(scan), out.kernel.axes_of(scan).without(axis));
        let [totals] =
            self.collect(out, [(OpKind::Reduce { op, axes: AxisSet::of(axis), value }, dtype)], &kept);
        let (access, value) = totals.load_all(out, self.numbers);
        let axes = out.kernel.axes_of(value).clone();
        let value = out.value(OpKind::Scan { op, axis: self.numbers, reverse, value }, dtype, axes);
        out.store(access, value);
        self.carried.insert(scan, totals);
    }

    /// `local`, the scan of one chunk, combined with all that came before the chunk.
    fn continue_scan(
        &self,
        body: &mut Appender<'_>,
        scan: Value,
        local: Value,
        split: Split,
    ) -> Option<Value> {
        let (carried, dtype) = (self.carried.get(&scan)?, body.kernel.dtype(scan));
        let Some(&OpKind::Scan { op, reverse, .. }) = body.kernel.definition(scan) else { return None };
        let step = body.constant(if reverse { 1_i64 } else { -1 });
        let previous = body.binary(BinaryOp::Add, split.number, step);
        let exists = body.compare(CompareOp::Lt, previous, body.kernel.axes[self.numbers].end);
        let access = Access { mask: Some(exists), ..carried.access(body, previous) };
        let fill = Some(body.constant(op.identity(dtype)));
        let before = body.load(access, fill);
        Some(body.binary(op.combiner()?, before, local))
    }
}

impl Partials {
    fn load_all(&self, out: &mut Appender<'_>, last: Axis) -> (Access, Value) {
        let numbers = out.positions(last);
        let access = self.access(out, numbers);
        (access.clone(), out.load(access, None))
    }

    fn access(&self, out: &mut Appender<'_>, chunk: Value) -> Access {
        let positions = self.kept.iter().map(|axis| out.positions(axis));
        element_of(self.tensor, self.programs.iter().copied().chain(positions).chain([chunk]))
    }
}

/// An axis from 0 to the number of chunks that `axis` has.
fn number_chunks(out: &mut Appender<'_>, axis: Axis, size: u64, origin: AxisOrigin) -> Axis {
    let AxisDef { start, end, .. } = out.kernel.axes[axis];
    let ([zero, size], length) =
        ([0, size].map(|size| out.size(size)), out.binary(BinaryOp::Sub, end, start));
    let count = out.div_ceil(length, size);
    let (name, location) = ("chunks".to_owned(), out.location.clone());
    out.kernel.axes.push(AxisDef { name, start: zero, end: count, origin, location })
}
