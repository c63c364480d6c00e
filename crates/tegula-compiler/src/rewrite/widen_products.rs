//! Casts the operands of `mma` to the accumulator's type, for targets that multiply in that type.
//!
//! The cast becomes part of the operand, so it happens once, where the operand is packed. A product that sums
//! over no axis becomes elementwise.

use tegula_ir::{BinaryOp, Elementwise, Kernel, OpId, OpKind};

use super::edit::expand_ops;

pub(crate) fn widen_products(kernel: &mut Kernel) {
    widen_some_products(kernel, |_| true);
}

pub(super) fn widen_some_products(kernel: &mut Kernel, is_chosen: impl Fn(OpId) -> bool) {
    expand_ops(kernel, |before, id| {
        if let OpKind::Mma { a, b, acc } = before.kernel.ops[id].kind
            && is_chosen(id)
        {
            let wide = before.kernel.dtype(acc);
            let [a, b] = [a, b].map(|operand| match before.kernel.dtype(operand) == wide {
                true => operand,
                false => before.map(Elementwise::Cast(wide), &[operand]),
            });
            let sums_nothing = before.kernel.axes_of(a).is_subset(before.kernel.axes_of(acc));
            before.kernel.ops[id].kind = match (sums_nothing, wide.is_float()) {
                (false, _) => OpKind::Mma { a, b, acc },
                (true, true) => OpKind::Map(Elementwise::MulAdd, [a, b, acc].into()),
                (true, false) => {
                    let product = before.binary(BinaryOp::Mul, a, b);
                    OpKind::Map(Elementwise::Binary(BinaryOp::Add), [product, acc][..].into())
                }
            };
        }
    });
}
