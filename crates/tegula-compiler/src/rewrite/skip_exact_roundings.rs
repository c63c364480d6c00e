//! Removes a round trip from `f32` through `bf16` that provably changes nothing.
//!
//! Weights are dequantised to `bf16` for the sake of matrix units, and other products widen them again. An `f4e2m1`
//! has two significant bits, and times an `e8m0` it is zero or at least 2⁻¹²⁸, so `bf16` holds whatever `f32` makes of it.

use std::collections::HashMap;

use tegula_ir::{BinaryOp, DType, Elementwise, Kernel, OpId, OpKind, Value};

use super::edit::{expand_ops, replace_uses};
use super::widen_products::widen_some_products;

pub(crate) fn skip_exact_roundings(kernel: &mut Kernel, spared: &[Value]) {
    let unrounded = |value| {
        let narrow = cast_from(kernel, value, DType::BF16).filter(|_| kernel.dtype(value) == DType::F32)?;
        cast_from(kernel, narrow, DType::F32)
            .filter(|&wide| fits_bf16(kernel, wide))
            .map(|wide| (value, wide))
    };
    let replacements: HashMap<Value, Value> =
        kernel.values.keys().filter(|value| !spared.contains(value)).filter_map(unrounded).collect();
    replace_uses(kernel, &replacements);
}

/// Where such a value is still needed as a `bf16`, that is just its upper half.
pub(crate) fn cut_exact_roundings(kernel: &mut Kernel) {
    expand_ops(kernel, |before, id| {
        if let OpKind::Map(Elementwise::Cast(DType::BF16), operands) = &before.kernel.ops[id].kind
            && let wide = operands[0]
            && before.kernel.dtype(wide) == DType::F32
            && fits_bf16(before.kernel, wide)
        {
            let (bits, half) =
                (before.map(Elementwise::Bitcast(DType::U32), &[wide]), before.constant(16_u32));
            let lowered = before.binary(BinaryOp::Shr, bits, half);
            let upper = before.cast(lowered, DType::U16);
            before.kernel.ops[id].kind = OpKind::Map(Elementwise::Bitcast(DType::BF16), [upper][..].into());
        }
    });
}

/// Skips them for a target that widens only as it multiplies, in those of `products` that gain by it.
pub(crate) fn skip_roundings_of_operands(kernel: &mut Kernel, products: &[OpId]) {
    let is_exact =
        |&operand: &Value| cast_from(kernel, operand, DType::F32).is_some_and(|wide| fits_bf16(kernel, wide));
    let gains = |id: &OpId| kernel.ops[*id].kind.operands()[..2].iter().any(is_exact);
    let chosen: Vec<OpId> = products.iter().copied().filter(gains).collect();
    widen_some_products(kernel, |id| chosen.contains(&id));
    skip_exact_roundings(kernel, &[]);
}

fn fits_bf16(kernel: &Kernel, value: Value) -> bool {
    let Some(OpKind::Map(Elementwise::Binary(BinaryOp::Mul), factors)) = kernel.definition(value) else {
        return false;
    };
    let has_factor = |dtype| factors.iter().any(|&factor| cast_from(kernel, factor, dtype).is_some());
    has_factor(DType::F4E2M1) && has_factor(DType::E8M0)
}

/// The operand, if `value` is a cast from `from`.
pub(super) fn cast_from(kernel: &Kernel, value: Value, from: DType) -> Option<Value> {
    match kernel.definition(value)? {
        OpKind::Map(Elementwise::Cast(_), operands) if kernel.dtype(operands[0]) == from => Some(operands[0]),
        _ => None,
    }
}
