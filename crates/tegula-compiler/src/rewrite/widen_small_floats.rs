//! Casts the 8-bit float operands of `mma` to `f16`, which holds them all, for matrix units that take nothing less.

use tegula_ir::{DType, Elementwise, Kernel, OpId, OpKind};

use super::edit::{Appender, rewrite_regions};

pub(crate) fn widen_small_floats(kernel: &mut Kernel, spared: &[OpId]) {
    rewrite_regions(kernel, &mut |kernel, old_ops| {
        let mut ops = Vec::new();
        for id in old_ops {
            if let OpKind::Mma { a, b, acc } = kernel.ops[id].kind
                && matches!(kernel.dtype(a), DType::F8E4M3 | DType::F8E5M2)
                && !spared.contains(&id)
            {
                let location = kernel.ops[id].location.clone();
                let mut before = Appender { kernel, ops: &mut ops, location };
                let [a, b] = [a, b].map(|operand| before.map(Elementwise::Cast(DType::F16), &[operand]));
                kernel.ops[id].kind = OpKind::Mma { a, b, acc };
            }
            ops.push(id);
        }
        ops
    });
}
