//! Replaces the scalars whose values the class tells by constants.

use tegula_ir::{Kernel, OpKind, Scalar};

use crate::Class;
use crate::details::integer_argument;

pub(crate) fn fix_steps(kernel: &mut Kernel, class: &Class) {
    let constant_for = |&id: &_| {
        let result = *kernel.ops[id].results.first()?;
        let scalar = integer_argument(kernel, result)?;
        let &(_, value) = class.steps.iter().find(|step| step.0 == scalar)?;
        Some((id, Scalar::from_bits(kernel.dtype(result), value)))
    };
    for (id, constant) in Vec::from_iter(kernel.body.ops.iter().filter_map(constant_for)) {
        kernel.ops[id].kind = OpKind::Constant(constant);
    }
}
