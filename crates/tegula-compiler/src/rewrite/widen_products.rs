//! Casts the operands of `mma` to the accumulator's type, for targets that multiply in that type.
//!
//! The cast becomes part of the operand, so it happens once, where the operand is packed.

use tegula_ir::{Elementwise, Kernel, OpKind};

use super::edit::{Appender, rewrite_regions};

pub(crate) fn widen_products(kernel: &mut Kernel) {
    rewrite_regions(kernel, &mut |kernel, old_ops| {
        let mut ops = Vec::new();
        for id in old_ops {
            if let OpKind::Mma { a, b, acc } = kernel.ops[id].kind {
                let (wide, location) = (kernel.dtype(acc), kernel.ops[id].location.clone());
                let mut before = Appender { kernel, ops: &mut ops, location };
                let [a, b] = [a, b].map(|operand| match before.kernel.dtype(operand) == wide {
                    true => operand,
                    false => before.map(Elementwise::Cast(wide), &[operand]),
                });
                kernel.ops[id].kind = OpKind::Mma { a, b, acc };
            }
            ops.push(id);
        }
        ops
    });
}
