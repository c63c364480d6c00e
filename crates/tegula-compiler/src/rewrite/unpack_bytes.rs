//! Replaces the 4-bit types by bytes, for targets whose loads know nothing smaller.
//!
//! ```text
//! w.load((j, l))   ⟶   (bytes.load((j, l >> 1)) >> (l & 1) * 4) & 15
//! ```

use tegula_ir::scalar::{Arithmetic, expand_cast};
use tegula_ir::{Access, BinaryOp, CompareOp, DType, Elementwise, Kernel, OpKind, Scalar, Value};

use super::edit::{Appender, rewrite_regions};
use crate::Class;
use crate::survey::Survey;

pub(crate) fn unpack_bytes(kernel: &mut Kernel, class: &Class) {
    if !kernel.values.values().any(|value| value.dtype.is_packed()) {
        return;
    }
    let original = kernel.clone();
    let survey = Survey::new(&original, class);
    rewrite_regions(kernel, &mut |kernel, old_ops| {
        let mut ops = Vec::new();
        for id in old_ops {
            let (kind, location) = (kernel.ops[id].kind.clone(), kernel.ops[id].location.clone());
            let mut before = Appender { kernel, ops: &mut ops, location };
            let replacement = match kind {
                OpKind::Load { access, fill } if original.tensors[access.tensor].dtype.is_packed() => {
                    Some(load_half(&mut before, &survey, access, fill))
                }
                OpKind::Map(op @ (Elementwise::Cast(_) | Elementwise::SaturatingCast(_)), operands)
                    if original.dtype(operands[0]) == DType::F4E2M1 =>
                {
                    let wide = expand_cast(&mut before, Elementwise::Cast(DType::F32), operands[0]);
                    Some(OpKind::Map(op, [wide][..].into()))
                }
                _ => None,
            };
            if let Some(replacement) = replacement {
                kernel.ops[id].kind = replacement;
            }
            ops.push(id);
        }
        ops
    });
    count_bytes(kernel, class);
    retype(kernel);
}

/// Gives the last operation, which takes the load's place.
fn load_half(out: &mut Appender<'_>, survey: &Survey<'_>, mut access: Access, fill: Option<Value>) -> OpKind {
    let mut shift = None;
    if let Some(dimension) = survey.class.packed_dimension(survey.kernel, access.tensor) {
        let (index, length) =
            (access.index[dimension], survey.kernel.tensors[access.tensor].shape[dimension]);
        // The last byte of an odd length has a half that is outside the tensor.
        if !survey.is_within(index, length) {
            let inside = out.map(Elementwise::Compare(CompareOp::Lt), &[index, length]);
            let both = access.mask.map(|mask| out.map(Elementwise::Binary(BinaryOp::And), &[mask, inside]));
            access.mask = both.or(Some(inside));
        }
        access.index[dimension] = with_constant(out, BinaryOp::Shr, index, 1_i64);
        let low_bits = out.map(Elementwise::Cast(DType::U8), &[index]);
        let half = with_constant(out, BinaryOp::And, low_bits, 1_u8);
        shift = Some(with_constant(out, BinaryOp::Shl, half, 2_u8));
    }
    let fill = fill.map(|fill| {
        let byte = out.map(Elementwise::Bitcast(DType::U8), &[fill]);
        with_constant(out, BinaryOp::Mul, byte, 0x11_u8)
    });
    let load = OpKind::Load { access, fill };
    let axes = out.kernel.union_of_axes(load.operands());
    let byte = out.value(load, DType::U8, axes);
    let low = shift.map_or(byte, |shift| out.map(Elementwise::Binary(BinaryOp::Shr), &[byte, shift]));
    OpKind::Map(Elementwise::Binary(BinaryOp::And), [low, out.constant(0xf_u8)][..].into())
}

/// Halves the length of each packed dimension, just after the top level has worked it out.
fn count_bytes(kernel: &mut Kernel, class: &Class) {
    for tensor in kernel.tensors.keys() {
        let Some(dimension) = class.packed_dimension(kernel, tensor) else { continue };
        let (length, location) =
            (kernel.tensors[tensor].shape[dimension], kernel.tensors[tensor].location.clone());
        let place = kernel.body.ops.iter().position(|&id| kernel.ops[id].results.contains(&length));
        let mut ops = Vec::new();
        let mut out = Appender { kernel, ops: &mut ops, location };
        let padded = with_constant(&mut out, BinaryOp::Add, length, 1_i64);
        kernel.tensors[tensor].shape[dimension] = with_constant(&mut out, BinaryOp::Div, padded, 2_i64);
        let after = place.map_or(0, |place| place + 1);
        kernel.body.ops.splice(after..after, ops);
    }
}

fn retype(kernel: &mut Kernel) {
    let mut dtypes: Vec<&mut DType> = kernel.values.values_mut().map(|value| &mut value.dtype).collect();
    dtypes.extend(kernel.tensors.values_mut().map(|tensor| &mut tensor.dtype));
    dtypes.extend(kernel.scalars.values_mut().map(|scalar| &mut scalar.dtype));
    for op in kernel.ops.values_mut() {
        match &mut op.kind {
            OpKind::Constant(constant) if constant.dtype().is_packed() => {
                *constant = Scalar::from_bits(DType::U8, constant.bits());
            }
            OpKind::Map(Elementwise::Bitcast(to), _) => dtypes.push(to),
            _ => {}
        }
    }
    dtypes.into_iter().filter(|dtype| dtype.is_packed()).for_each(|dtype| *dtype = DType::U8);
}

fn with_constant(out: &mut Appender<'_>, op: BinaryOp, left: Value, right: impl Into<Scalar>) -> Value {
    let right = out.constant(right);
    out.map(Elementwise::Binary(op), &[left, right])
}

impl Arithmetic for Appender<'_> {
    type Value = Value;

    fn constant(&mut self, value: Scalar) -> Value {
        Appender::constant(self, value)
    }

    fn dtype(&self, value: Value) -> DType {
        self.kernel.dtype(value)
    }

    fn apply(&mut self, op: Elementwise, operands: &[Value]) -> Value {
        self.map(op, operands)
    }
}
