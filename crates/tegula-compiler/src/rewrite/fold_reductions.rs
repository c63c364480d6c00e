//! Turns a reduction along one side of a product into a fold over that side's blocks, whose totals fit in registers.
//!
//! ```text
//! dot(x.load((i, d)), w.load((n, d)), d).max(n)   ⟶   fold(n, −∞, |top, j| top.maximum(dot(…, w.load((j, d)), d).max(j)), maximum)
//! ```

use tegula_ir::{
    Axis, BinaryOp, CompareOp, DType, Elementwise, Kernel, OpId, OpKind, ReduceOp, Region, Source, Value,
    ValueDef,
};

use super::cut::{Cut, values_along};
use super::edit::{Appender, expand_ops};

/// The position that a search of nothing gives.
const NOWHERE: i64 = -1;

/// What each reduction is made from along its axis must give the same if it is worked out again.
pub(crate) fn fold_reductions(kernel: &mut Kernel, reductions: &[(OpId, Axis)]) {
    expand_ops(kernel, |before, id| {
        if let Some(&(_, axis)) = reductions.iter().find(|reduction| reduction.0 == id) {
            fold(before, id, axis);
        }
    });
}

/// Appends the fold, and leaves the reduction as a copy of its result. A search carries its best element and the position.
fn fold(before: &mut Appender<'_>, id: OpId, axis: Axis) {
    let OpKind::Reduce { op, axes: removed, value } = before.kernel.ops[id].kind.clone() else { return };
    let (dtype, kept) = (before.kernel.dtype(value), before.kernel.axes_of(value).difference(&removed));
    let parts = match op {
        ReduceOp::ArgMax => vec![(ReduceOp::Max, dtype), (op, DType::I64)],
        ReduceOp::ArgMin => vec![(ReduceOp::Min, dtype), (op, DType::I64)],
        _ => vec![(op, dtype)],
    };
    let firsts = [before.constant(parts[0].0.identity(dtype)), before.constant(NOWHERE)];
    let spread = |(first, &(_, dtype))| before.value(OpKind::Broadcast(first), dtype, kept.clone());
    let init = Vec::from_iter(firsts.into_iter().zip(&parts).map(spread));

    let (kernel, location) = (&mut *before.kernel, before.location.clone());
    let [carry, first, second] = [(); 3].map(|()| {
        let param = |&(_, dtype): &_| {
            kernel.values.push(ValueDef { dtype, axes: kept.clone(), source: Source::Carry })
        };
        Vec::from_iter(parts.iter().map(param))
    });
    let mut cut = Cut::new(kernel.add_split(axis, None, location.clone()));
    for value in values_along(kernel, [value], axis) {
        cut.copy(kernel, value, |_, copy| copy);
    }
    let on_block =
        |&(op, dtype): &_| (cut.on_block(OpKind::Reduce { op, axes: removed.clone(), value }), dtype);
    let reductions = Vec::from_iter(parts.iter().map(on_block));
    let mut step = Appender { kernel, ops: &mut cut.ops, location: location.clone() };
    let of_block =
        Vec::from_iter(reductions.into_iter().map(|(kind, dtype)| step.value(kind, dtype, kept.clone())));
    let results = join(&mut step, op, &carry, &of_block);
    let body = Region { params: carry, ops: cut.ops, results };

    let mut merge = Region { params: [&first[..], &second].concat(), ..Region::default() };
    merge.results =
        join(&mut Appender { kernel, ops: &mut merge.ops, location: location.clone() }, op, &first, &second);
    let serial = OpKind::Serial { split: cut.split, reverse: false, init, body, merge: Some(merge) };
    let serial = kernel.add_op(serial, parts.iter().map(|&(_, dtype)| (dtype, kept.clone())), location);
    kernel.ops[id].kind = OpKind::Broadcast(kernel.ops[serial].results[parts.len() - 1]);
    before.ops.push(serial);
}

/// In a search, NaN is best of all, and the earlier wins a tie.
fn join(body: &mut Appender<'_>, op: ReduceOp, earlier: &[Value], later: &[Value]) -> Vec<Value> {
    if let Some(combiner) = op.combiner() {
        return vec![body.binary(combiner, earlier[0], later[0])];
    }
    let no_better = if op == ReduceOp::ArgMax { CompareOp::Le } else { CompareOp::Ge };
    let (loses, is_unbeatable) =
        (body.compare(no_better, later[0], earlier[0]), body.compare(CompareOp::Ne, earlier[0], earlier[0]));
    let (holds, nowhere) = (body.binary(BinaryOp::Or, loses, is_unbeatable), body.constant(NOWHERE));
    let exists = body.compare(CompareOp::Ne, earlier[1], nowhere);
    let stays = body.binary(BinaryOp::And, holds, exists);
    Vec::from_iter(
        earlier
            .iter()
            .zip(later)
            .map(|(&earlier, &later)| body.map(Elementwise::Select, &[stays, earlier, later])),
    )
}
