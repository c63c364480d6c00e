//! Finds the loads that must be made where they stand, because a store would spoil them before their last use.
//! Every other load is made by the stages that need it.

use cranelift_entity::EntitySet;
use tegula_ir::{Access, Kernel, OpId, OpKind, Region, TensorId, TensorRole, Value};

use crate::survey::Survey;

pub(crate) fn find_snapshots(survey: &Survey<'_>) -> EntitySet<Value> {
    let (kernel, mut snapshots) = (survey.kernel, EntitySet::new());
    let mut regions = vec![&kernel.body];
    kernel.walk(&kernel.body, &mut |_, op| regions.extend(op.kind.regions()));
    for region in regions {
        for (place, &id) in region.ops.iter().enumerate() {
            let op = &kernel.ops[id];
            if let OpKind::Load { access, .. } = &op.kind
                && kernel.tensors[access.tensor].role != TensorRole::Input
                && is_spoiled(survey, (op.results[0], access), &region.ops[place + 1..], &region.results)
            {
                snapshots.insert(op.results[0]);
            }
        }
    }
    snapshots
}

/// The tensors that these operations store to, at any depth.
pub(super) fn stored_by(kernel: &Kernel, ops: &[OpId]) -> EntitySet<TensorId> {
    let mut stored = EntitySet::new();
    kernel.walk(&Region { ops: ops.to_vec(), ..Region::default() }, &mut |_, op| {
        if let OpKind::Store { access, .. } = &op.kind {
            stored.insert(access.tensor);
        }
    });
    stored
}

fn is_spoiled(
    survey: &Survey<'_>,
    (load, access): (Value, &Access),
    later: &[OpId],
    results: &[Value],
) -> bool {
    let kernel = survey.kernel;
    let Some(store) = later.iter().position(|&id| stored_by(kernel, &[id]).contains(access.tensor)) else {
        return false;
    };
    // A scalar may be a bound of an axis, and so be needed wherever the axis is.
    if kernel.axes_of(load).is_empty() {
        return true;
    }
    let mut dependent = EntitySet::new();
    dependent.insert(load);
    let mut is_needed = false;
    for (place, &id) in later.iter().enumerate() {
        // A thread that overwrites just the elements that it has read spoils nothing for itself.
        let updates_in_place = matches!(
            &kernel.ops[id].kind,
            OpKind::Store { access: written, write: tegula_ir::Write::Exclusive, .. } if written.index == access.index
        );
        let comes_after = place > store || (place == store && !updates_in_place);
        kernel.walk(&Region { ops: vec![id], ..Region::default() }, &mut |_, op| {
            match op.results[..] {
                [result] if survey.is_pointwise(result) => {
                    let reads = op.kind.operands().iter().any(|&operand| dependent.contains(operand));
                    dependent.extend(reads.then_some(result));
                    is_needed |= comes_after && reads;
                }
                _ => {
                    let yielded =
                        op.kind.regions().into_iter().flat_map(|region| region.results.iter().copied());
                    is_needed |= comes_after
                        && op
                            .kind
                            .operands()
                            .into_iter()
                            .chain(yielded)
                            .any(|value| dependent.contains(value));
                }
            };
        });
    }
    is_needed || results.iter().any(|&result| dependent.contains(result))
}
