//! The normal form of a product: its axes grouped into rows, columns, depth and batch.

use cranelift_entity::EntitySet;
use tegula_ir::{Axis, AxisSet, OpId, OpKind, Value};

use crate::rewrite::{Splitting, values_along};
use crate::survey::Survey;

/// The deepest product that shared memory takes in one step, in bytes along the depth.
const MAX_DEPTH_BYTES: u64 = 512;
/// An axis of this many positions fills a step's depth well enough by itself.
const LEAST_RUN: u64 = 32;

#[derive(Clone, Debug)]
pub(super) struct Sides {
    /// The operand with the rows, then that with the columns.
    pub(super) operands: [Value; 2],
    pub(super) rows: AxisSet,
    pub(super) columns: AxisSet,
    pub(super) depth: AxisSet,
    /// The axes of the totals that both operands have, or neither.
    pub(super) batch: AxisSet,
}

impl Sides {
    /// None unless each operand is used many times, which is what makes tiling pay.
    pub(super) fn of(survey: &Survey<'_>, op: &OpKind) -> Option<Self> {
        let &OpKind::Mma { a, b, acc } = op else { return None };
        let [first, second, totals] = [a, b, acc].map(|value| survey.live_axes(value));
        let (rows, columns) = (first.difference(&second), second.difference(&first));
        let (depth, batch) = (first.difference(&totals), totals.difference(&rows.union(&columns)));
        [&rows, &columns, &depth].iter().all(|side| !side.is_empty()).then(|| Self {
            operands: [a, b],
            rows,
            columns,
            depth,
            batch,
        })
    }

    pub(super) fn swapped(self) -> Self {
        Self {
            operands: [self.operands[1], self.operands[0]],
            rows: self.columns,
            columns: self.rows,
            ..self
        }
    }
}

/// The tiled products of two plain loads, with at least `least_work` multiplications in the whole launch.
pub(in crate::gpu) fn large_products_of_loads(survey: &Survey<'_>, least_work: u64) -> Vec<OpId> {
    let (kernel, mut products) = (survey.kernel, Vec::new());
    kernel.walk(&kernel.body, &mut |id, op| {
        let Some(Sides { operands, .. }) = Sides::of(survey, &op.kind) else { return };
        let are_loads =
            operands.iter().all(|&operand| matches!(kernel.definition(operand), Some(OpKind::Load { .. })));
        products.extend(
            (are_loads && survey.whole_volume(&kernel.union_of_axes(operands)) >= least_work).then_some(id),
        );
    });
    products
}

/// The products that run as reductions, whatever their blocks.
pub(in crate::gpu) fn untiled_products(survey: &Survey<'_>) -> Vec<OpId> {
    let mut products = Vec::new();
    survey.kernel.walk(&survey.kernel.body, &mut |id, op| {
        products.extend(
            (matches!(op.kind, OpKind::Mma { .. }) && Sides::of(survey, &op.kind).is_none()).then_some(id),
        );
    });
    products
}

/// The `serial`s that should stay loops because they walk a tiled product's depth, unless it is better split.
pub(in crate::gpu) fn pipelined_loops(survey: &Survey<'_>, splitting: Splitting) -> Vec<OpId> {
    let (kernel, mut loops) = (survey.kernel, Vec::new());
    kernel.walk(&kernel.body, &mut |id, op| {
        let OpKind::Serial { split, body, .. } = &op.kind else { return };
        let mut products = body.ops.iter().filter_map(|&inner| Sides::of(survey, &kernel.ops[inner].kind));
        let depth = survey.lengths.estimate(split.span);
        if products
            .any(|sides| !splitting.may_cut(depth, survey.whole_volume(&sides.rows.union(&sides.columns))))
        {
            loops.push(id);
        }
    });
    loops
}

/// The tiled products that are too deep for one step, each with the axes to walk. Beside an axis that is walked already,
/// those are all the others, such as a filter's window: whole, they would leave it only short runs.
pub(in crate::gpu) fn deep_products(
    survey: &Survey<'_>,
    snapshots: &EntitySet<Value>,
) -> Vec<(OpId, Vec<Axis>)> {
    let (kernel, lengths, mut products) = (survey.kernel, &survey.lengths, Vec::new());
    let mut walked = EntitySet::new();
    kernel.walk(&kernel.body, &mut |id, op| {
        walked.extend(
            op.kind
                .splits()
                .iter()
                .map(|split| split.block)
                .filter(|&block| lengths.block_size(block).is_none()),
        );
        let Some(sides) = Sides::of(survey, &op.kind) else { return };
        let length =
            |axis: Axis| if walked.contains(axis) { 1 } else { lengths.bound(axis).unwrap_or(u64::MAX) };
        let bytes = sides
            .depth
            .iter()
            .map(length)
            .fold(kernel.dtype(sides.operands[0]).bytes() as u64, u64::saturating_mul);
        let can_repeat = |&axis: &Axis| {
            let values = values_along(kernel, sides.operands, axis);
            values.into_iter().all(|value| survey.is_pointwise(value) && !snapshots.contains(value))
        };
        let is_long = |axis: Axis| walked.contains(axis) && lengths.estimate(kernel.root(axis)) >= LEAST_RUN;
        let axes: Vec<Axis> = match sides.depth.iter().any(is_long) {
            true => sides
                .depth
                .iter()
                .filter(|&axis| !walked.contains(axis) && lengths.block_size(axis).is_none())
                .collect(),
            false => Vec::from_iter(
                sides.depth.iter().max_by_key(|&axis| length(axis)).filter(|_| bytes > MAX_DEPTH_BYTES),
            ),
        };
        products.push((id, axes.into_iter().filter(can_repeat).collect()));
    });
    products
}
