//! Moves work earlier: out of `serial` loops that do not change it, and each reduction to just after its operand,
//! where one pass can make the operand and reduce it.

use cranelift_entity::{EntitySet, SecondaryMap};
use tegula_ir::{Kernel, Op, OpId, OpKind, Source, TensorRole, Value};

use super::edit::{region_mut, rewrite_regions};

pub(crate) fn hoist_invariants(kernel: &mut Kernel) {
    rewrite_regions(kernel, &mut |kernel, old_ops| {
        let mut ops = Vec::new();
        for id in old_ops {
            ops.extend(take_invariants(kernel, id));
            ops.push(id);
        }
        reduce_early(kernel, &ops)
    });
}

/// Removes and returns the operations of a `serial` body that are the same in every step.
fn take_invariants(kernel: &mut Kernel, id: OpId) -> Vec<OpId> {
    let OpKind::Serial { split, body, .. } = &kernel.ops[id].kind else { return Vec::new() };
    let block = &kernel.axes[split.block];
    let mut varying = EntitySet::new();
    varying.extend(body.params.iter().copied().chain([block.start, block.end, split.number]));
    let (invariant, rest) = body.ops.iter().partition(|&&inner| {
        let op = &kernel.ops[inner];
        let is_invariant = is_movable(kernel, &op.kind) && !reads_any(kernel, op, &varying);
        if !is_invariant {
            varying.extend(op.results.iter().copied());
        }
        is_invariant
    });
    region_mut(kernel, id, 0).ops = rest;
    invariant
}

fn is_movable(kernel: &Kernel, op: &OpKind) -> bool {
    let only_reads_inputs =
        op.access().is_none_or(|access| kernel.tensors[access.tensor].role == TensorRole::Input);
    only_reads_inputs && op.regions().is_empty()
}

fn reads_any(kernel: &Kernel, op: &Op, values: &EntitySet<Value>) -> bool {
    let axes = kernel.union_of_axes(op.results.iter().copied());
    let ancestors = axes.iter().flat_map(|axis| kernel.lineage(axis));
    let bounds = ancestors.flat_map(|axis| [kernel.axes[axis].start, kernel.axes[axis].end]);
    op.kind.operands().into_iter().chain(bounds).any(|value| values.contains(value))
}

fn reduce_early(kernel: &Kernel, ops: &[OpId]) -> Vec<OpId> {
    let mut here = EntitySet::new();
    here.extend(ops.iter().copied());
    let mut followers = SecondaryMap::<OpId, Vec<OpId>>::new();
    let mut pending = Vec::new();
    for &id in ops.iter().rev() {
        match kernel.ops[id].kind {
            OpKind::Reduce { value, .. }
                if let Source::Result(source) = kernel.values[value].source
                    && here.contains(source) =>
            {
                followers[source].push(id);
            }
            _ => pending.push(id),
        }
    }
    let mut ordered = Vec::new();
    while let Some(id) = pending.pop() {
        ordered.push(id);
        pending.extend(&followers[id]);
    }
    ordered
}
