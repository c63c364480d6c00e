//! Gives the operands of 8-bit integer products the types that a processor multiplies several of in each lane.
//!
//! It multiplies two `i16`s, or four unsigned bytes with four signed ones. Flipping the top bit of one operand changes
//! its signedness and moves it by 128, which 128 times the other's sum makes up for.

use tegula_ir::{BinaryOp, DType, Elementwise, Kernel, OpId, OpKind, ReduceOp, Value};

use super::edit::{Appender, expand_ops};
use super::skip_exact_roundings::cast_from;

/// The operands must have been [widened](super::widen_products). `flipped` lists products with the number of the operand
/// to flip. The others go by way of `i16`.
pub(crate) fn shape_byte_products(kernel: &mut Kernel, flipped: &[(OpId, usize)]) {
    expand_ops(kernel, |before, id| {
        if let OpKind::Mma { a, b, acc } = before.kernel.ops[id].kind
            && before.kernel.dtype(acc) == DType::I32
            && let [Some(a), Some(b)] = [a, b].map(|operand| bytes_of(before.kernel, operand))
        {
            before.kernel.ops[id].kind = match flipped.iter().find(|product| product.0 == id) {
                Some(&(_, number)) => with_mixed_signs(before, [a, b], number, acc),
                None => {
                    let halves = [a, b].map(|bytes| before.cast(bytes, DType::I16));
                    product(before, halves, acc)
                }
            };
        }
    });
}

fn bytes_of(kernel: &Kernel, operand: Value) -> Option<Value> {
    cast_from(kernel, operand, DType::I8).or_else(|| cast_from(kernel, operand, DType::U8))
}

fn product(before: &mut Appender<'_>, operands: [Value; 2], acc: Value) -> OpKind {
    let [a, b] = operands.map(|operand| before.cast(operand, DType::I32));
    OpKind::Mma { a, b, acc }
}

fn with_mixed_signs(before: &mut Appender<'_>, mut bytes: [Value; 2], flipped: usize, acc: Value) -> OpKind {
    let (dtype, other) = (before.kernel.dtype(bytes[flipped]), bytes[1 - flipped]);
    if dtype != before.kernel.dtype(other) {
        return product(before, bytes, acc);
    }
    let (opposite, top_bit, shift) = match dtype {
        DType::I8 => (DType::U8, before.constant(128_u8), before.constant(-128_i32)),
        _ => (DType::I8, before.constant(i8::MIN), before.constant(128_i32)),
    };
    let bits = before.map(Elementwise::Bitcast(opposite), &[bytes[flipped]]);
    bytes[flipped] = before.binary(BinaryOp::Xor, bits, top_bit);

    let (kept, own) = (before.kernel.axes_of(acc).clone(), before.kernel.axes_of(other).clone());
    let (value, axes) = (before.cast(other, DType::I32), own.difference(&kept));
    let sum =
        before.value(OpKind::Reduce { op: ReduceOp::Sum, axes, value }, DType::I32, own.intersection(&kept));
    let correction = before.binary(BinaryOp::Mul, sum, shift);
    let shifted = product(before, bytes, acc);
    let shifted = before.value(shifted, DType::I32, kept);
    OpKind::Map(Elementwise::Binary(BinaryOp::Add), [shifted, correction][..].into())
}
