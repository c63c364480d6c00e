//! Turns a `serial` that only accumulates over its block into one step over the whole span.
//!
//! ```text
//! serial(k, init, |acc, l| mma(a.load((i, l)), b.load((l, j)), acc))   ⟶   mma(a.load((i, k)), b.load((k, j)), init)
//! ```
//!
//! The author has promised that any blocking will do. Lowering cuts a long product or reduction up again as suits
//! the target, so the two ways of writing it give the same code.

use std::collections::HashMap;

use cranelift_entity::SecondaryMap;
use tegula_ir::{Axis, AxisOrigin, BinaryOp, Elementwise, Kernel, OpId, OpKind, Value};

use super::edit::{count_uses, replace_uses, rewrite_regions};

/// Leaves the loops of `spared` as they are.
pub(crate) fn merge_accumulating_loops(kernel: &mut Kernel, spared: &[OpId]) {
    let uses = count_uses(kernel);
    rewrite_regions(kernel, &mut |kernel, old_ops| {
        let mut ops = Vec::new();
        for id in old_ops {
            if only_accumulates(kernel, id, &uses) && !spared.contains(&id) {
                ops.extend(inline(kernel, id));
            } else {
                ops.push(id);
            }
        }
        ops
    });
}

fn only_accumulates(kernel: &Kernel, id: OpId, uses: &SecondaryMap<Value, u32>) -> bool {
    let OpKind::Serial { split, body, .. } = &kernel.ops[id].kind else { return false };
    let block = &kernel.axes[split.block];
    // Anything else that has the block's axis would need memory for the whole span.
    let is_light = |&inner: &OpId| match &kernel.ops[inner].kind {
        OpKind::Mma { .. } | OpKind::Reduce { .. } => {
            !kernel.axes_of(kernel.ops[inner].results[0]).contains(split.block)
        }
        OpKind::Store { .. } | OpKind::Scan { .. } | OpKind::Gather { .. } | OpKind::Order { .. } => false,
        other => other.regions().is_empty(),
    };
    let is_chain = |(&param, &result): (&Value, &Value)| {
        std::iter::successors(Some(result), |&value| accumulator_of(kernel, value, split.block))
            .take_while(|&value| uses[value] == 1)
            .any(|value| value == param)
    };
    matches!(block.origin, AxisOrigin::Block { pinned: None, .. })
        && [block.start, block.end, split.number].iter().all(|&bound| uses[bound] == 0)
        && body.ops.iter().all(is_light)
        && body.params.iter().zip(&body.results).all(is_chain)
}

/// What `value` adds a total over `block` to. If the block were empty, that would be `value` itself.
fn accumulator_of(kernel: &Kernel, value: Value, block: Axis) -> Option<Value> {
    let sums_over_block =
        |a: Value, acc: Value| kernel.axes_of(a).contains(block) && !kernel.axes_of(acc).contains(block);
    match kernel.definition(value)? {
        OpKind::Mma { a, acc, .. } => sums_over_block(*a, *acc).then_some(*acc),
        OpKind::Map(Elementwise::Binary(combiner), operands) => {
            let is_total = |total: Value| match kernel.definition(total) {
                Some(OpKind::Reduce { op, axes, .. }) => {
                    op.combiner() == Some(*combiner) && axes.contains(block)
                }
                Some(OpKind::Mma { a, acc, .. }) => {
                    *combiner == BinaryOp::Add && sums_over_block(*a, *acc) && is_zero(kernel, *acc)
                }
                _ => false,
            };
            [(0, 1), (1, 0)]
                .into_iter()
                .find(|&(_, total)| is_total(operands[total]))
                .map(|(acc, _)| operands[acc])
        }
        _ => None,
    }
}

/// Whether every element of `value` is a constant with no bits set.
pub(crate) fn is_zero(kernel: &Kernel, value: Value) -> bool {
    let sources = std::iter::successors(Some(value), |&value| match kernel.definition(value) {
        Some(OpKind::Broadcast(source)) => Some(*source),
        _ => None,
    });
    sources.last().and_then(|source| kernel.as_constant(source)).is_some_and(|constant| constant.bits() == 0)
}

/// Makes the block an alias of its span, and returns the operations that take the loop's place.
fn inline(kernel: &mut Kernel, id: OpId) -> Vec<OpId> {
    let OpKind::Serial { split, init, body, .. } = kernel.ops[id].kind.clone() else { return vec![id] };
    let (block, span) = (&kernel.axes[split.block], &kernel.axes[split.span]);
    let mut replacements = HashMap::from([(block.start, span.start), (block.end, span.end)]);
    replacements.extend(body.params.into_iter().zip(init));
    replacements.extend(kernel.ops[id].results.iter().copied().zip(body.results));
    kernel.axes[split.block].origin = AxisOrigin::Alias(split.span);
    replace_uses(kernel, &replacements);
    body.ops
}
