//! Casts the operands of `mma` to the accumulator's type, for targets that multiply in that type.
//!
//! The cast becomes part of the operand, so it happens once, where the operand is packed. A product that sums
//! over no axis becomes elementwise.

use tegula_ir::{BinaryOp, Elementwise, Kernel, OpId, OpKind};

use super::edit::{Appender, rewrite_regions};

pub(crate) fn widen_products(kernel: &mut Kernel) {
    widen_some_products(kernel, |_| true);
}

pub(super) fn widen_some_products(kernel: &mut Kernel, is_chosen: impl Fn(OpId) -> bool) {
    rewrite_regions(kernel, &mut |kernel, old_ops| {
        let mut ops = Vec::new();
        for id in old_ops {
            if let OpKind::Mma { a, b, acc } = kernel.ops[id].kind
                && is_chosen(id)
            {
                let (wide, location) = (kernel.dtype(acc), kernel.ops[id].location.clone());
                let mut before = Appender { kernel, ops: &mut ops, location };
                let [a, b] = [a, b].map(|operand| match before.kernel.dtype(operand) == wide {
                    true => operand,
                    false => before.map(Elementwise::Cast(wide), &[operand]),
                });
                let sums_nothing = before.kernel.axes_of(a).is_subset(before.kernel.axes_of(acc));
                kernel.ops[id].kind = match (sums_nothing, wide.is_float()) {
                    (false, _) => OpKind::Mma { a, b, acc },
                    (true, true) => OpKind::Map(Elementwise::MulAdd, [a, b, acc].into()),
                    (true, false) => {
                        let product = before.binary(BinaryOp::Mul, a, b);
                        OpKind::Map(Elementwise::Binary(BinaryOp::Add), [product, acc][..].into())
                    }
                };
            }
            ops.push(id);
        }
        ops
    });
}
