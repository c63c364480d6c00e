//! Removes what no store depends on. Requirements go too: the host has checked them before any code runs.

use cranelift_entity::EntitySet;
use tegula_ir::{Kernel, OpId, OpKind, Region, Value};

use super::edit::rewrite_regions;

pub(crate) fn remove_dead_code(kernel: &mut Kernel) {
    kernel.requirements.clear();
    let (mut used, mut live) = (EntitySet::new(), EntitySet::new());
    used.extend(kernel.tensors.values().flat_map(|tensor| tensor.shape.iter().copied()));
    mark(kernel, &kernel.body, &mut used, &mut live);
    rewrite_regions(kernel, &mut |_, ops| ops.into_iter().filter(|&op| live.contains(op)).collect());
}

fn mark(kernel: &Kernel, region: &Region, used: &mut EntitySet<Value>, live: &mut EntitySet<OpId>) {
    used.extend(region.results.iter().copied());
    for &id in region.ops.iter().rev() {
        let op = &kernel.ops[id];
        if !op.results.iter().any(|&result| used.contains(result)) && !stores(kernel, &op.kind) {
            continue;
        }
        live.insert(id);
        for inner in op.kind.regions() {
            mark(kernel, inner, used, live);
        }
        used.extend(op.kind.operands());
        let axes = kernel.union_of_axes(op.results.iter().copied());
        for axis in axes.iter().chain(op.kind.splits().iter().map(|split| split.span)) {
            used.extend(
                kernel.lineage(axis).flat_map(|axis| [kernel.axes[axis].start, kernel.axes[axis].end]),
            );
        }
    }
}

fn stores(kernel: &Kernel, op: &OpKind) -> bool {
    matches!(op, OpKind::Store { .. })
        || op
            .regions()
            .iter()
            .flat_map(|region| &region.ops)
            .any(|&inner| stores(kernel, &kernel.ops[inner].kind))
}
