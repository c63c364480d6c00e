//! The normal form of a product: its axes grouped into rows, columns, depth and batch.

use cranelift_entity::{EntitySet, SecondaryMap};
use tegula_ir::{Axis, AxisSet, OpId, OpKind, TensorRole, Value};

use crate::rewrite::{Splitting, count_uses, values_along};
use crate::survey::{Survey, cone, is_cut};

/// The deepest product that shared memory takes in one step, in bytes along the depth.
const MAX_DEPTH_BYTES: u64 = 512;
/// The longest side of a product that is better taken whole.
pub(in crate::gpu) const WIDEST_SIDE: u64 = 256;
/// Each reduction works its operand out anew, so there may be this many of them, with this many operations each.
const MAX_REPEATS: usize = 8;
const MAX_REPEATED: usize = 256;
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

/// The reductions along a side of a tiled product that has more than `widest` positions, each with that axis. It lists
/// none if anything else needs a whole side.
pub(in crate::gpu) fn reductions_of_wide_products(survey: &Survey<'_>, widest: u64) -> Vec<(OpId, Axis)> {
    let (kernel, mut reductions) = (survey.kernel, Vec::<(OpId, Axis)>::new());
    let is_product = |value: &Value| matches!(kernel.definition(*value), Some(OpKind::Mma { .. }));
    let mut sides = AxisSet::new();
    kernel.walk(&kernel.body, &mut |_, op| {
        if let Some(Sides { rows, columns, .. }) = Sides::of(survey, &op.kind) {
            sides = sides.union(&rows).union(&columns);
        }
    });
    let can_repeat = |&value: &Value| match kernel.definition(value) {
        Some(OpKind::Load { access, .. }) => kernel.tensors[access.tensor].role == TensorRole::Input,
        Some(OpKind::Mma { .. } | OpKind::Reduce { .. }) => true,
        _ => survey.is_pointwise(value),
    };
    let (mut repeated, mut uses_within) = (EntitySet::new(), SecondaryMap::<Value, u32>::new());
    kernel.walk(&kernel.body, &mut |id, op| {
        let OpKind::Reduce { axes, value, .. } = &op.kind else { return };
        let is_wide = |&axis: &Axis| {
            sides.contains(axis) && !is_cut(kernel, axis) && survey.lengths.estimate(axis) > widest
        };
        let Some(axis) = axes.iter().find(is_wide).filter(|_| reductions.len() <= MAX_REPEATS) else {
            return;
        };
        let values = values_along(kernel, [*value], axis);
        let is_nested = values
            .iter()
            .any(|&value| reductions.iter().any(|&(inner, _)| kernel.ops[inner].results[0] == value));
        if !is_nested
            && values.len() <= MAX_REPEATED
            && values.iter().any(is_product)
            && values.iter().all(can_repeat)
        {
            reductions.push((id, axis));
            let new = values.into_iter().filter(|&value| repeated.insert(value));
            let operands = new.filter_map(|value| kernel.definition(value)).flat_map(OpKind::operands);
            operands.chain([*value]).for_each(|operand| uses_within[operand] += 1);
        }
    });
    let uses = count_uses(kernel);
    let is_left_over = |value: Value| {
        uses[value] > uses_within[value]
            && cone(kernel, [value], |value| repeated.contains(value)).iter().any(is_product)
    };
    if reductions.len() > MAX_REPEATS || repeated.iter().any(is_left_over) { Vec::new() } else { reductions }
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
