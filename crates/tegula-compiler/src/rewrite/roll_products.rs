//! Turns a product over a long axis into a `serial` over its blocks, for targets that pipeline such loops.
//!
//! ```text
//! mma(a.load((i, k)), b.load((k, j)), init)   ⟶   serial(k, init, |acc, l| mma(a.load((i, l)), b.load((l, j)), acc))
//! ```

use tegula_ir::{Axis, Kernel, OpId, OpKind, Region, Source, ValueDef};

use super::cut::{Cut, values_along};
use super::edit::Appender;

/// Each product's operands must be pointwise along its axes, and give the same if they are loaded again.
pub(crate) fn roll_products(kernel: &mut Kernel, products: &[(OpId, Vec<Axis>)]) {
    for (id, axes) in products {
        axes.iter().try_fold(*id, |id, &axis| roll(kernel, id, axis));
    }
}

/// Gives the product inside the new loop.
fn roll(kernel: &mut Kernel, id: OpId, axis: Axis) -> Option<OpId> {
    let op = kernel.ops[id].clone();
    let OpKind::Mma { a, b, acc } = op.kind else { return None };
    let mut cut = Cut::new(kernel.add_split(axis, None, op.location.clone()));
    for value in values_along(kernel, [a, b], axis) {
        cut.copy(kernel, value, |_, copy| copy);
    }
    let (dtype, axes) = (kernel.dtype(acc), kernel.axes_of(acc).clone());
    let carry = kernel.values.push(ValueDef { dtype, axes: axes.clone(), source: Source::Carry });
    let step = cut.on_block(OpKind::Mma { a, b, acc: carry });
    let total = Appender { kernel, ops: &mut cut.ops, location: op.location }.value(step, dtype, axes);
    let inner = cut.ops.last().copied();
    let body = Region { params: vec![carry], ops: cut.ops, results: vec![total] };
    kernel.ops[id].kind =
        OpKind::Serial { split: cut.split, reverse: false, init: vec![acc], body, merge: None };
    inner
}
