//! Replaces the 4-bit types by bytes, for targets whose loads know nothing smaller. Rows of whole words are loaded so.
//!
//! ```text
//! w.load((j, l))   ⟶   (words.load((j, l >> 3)) >> (l & 7) * 4) & 15
//! ```

use std::collections::HashMap;

use tegula_ir::scalar::{Arithmetic, expand_cast};
use tegula_ir::{Access, BinaryOp, CompareOp, DType, Elementwise, Kernel, OpKind, Scalar, TensorId, Value};

use super::edit::{Appender, rewrite_regions};
use crate::Class;
use crate::class::Alignment;
use crate::survey::Survey;

/// A byte or a word, and the number of the bit at which an element starts in it.
#[derive(Clone, Copy)]
struct Field {
    unit: Value,
    shift: Value,
}

/// `keeps_subnormals` says whether the target multiplies subnormal `f32`s, and at full speed.
pub(crate) fn unpack_bytes(kernel: &mut Kernel, class: &Class, keeps_subnormals: bool) {
    if !kernel.values.values().any(|value| value.dtype.is_packed()) {
        return;
    }
    let (original, mut fields) = (kernel.clone(), HashMap::new());
    let survey = Survey::new(&original, class);
    rewrite_regions(kernel, &mut |kernel, old_ops| {
        let mut ops = Vec::new();
        for id in old_ops {
            let (kind, location) = (kernel.ops[id].kind.clone(), kernel.ops[id].location.clone());
            let mut before = Appender { kernel, ops: &mut ops, location };
            let replacement = match kind {
                OpKind::Load { access, fill } if original.tensors[access.tensor].dtype.is_packed() => {
                    let field = load_field(&mut before, &survey, access, fill);
                    fields.insert(original.ops[id].results[0], field);
                    let low = before.binary(BinaryOp::Shr, field.unit, field.shift);
                    let element = with_constant(&mut before, BinaryOp::And, low, 0xf);
                    Some(OpKind::Map(Elementwise::Cast(DType::U8), [element][..].into()))
                }
                OpKind::Map(op @ (Elementwise::Cast(_) | Elementwise::SaturatingCast(_)), operands)
                    if original.dtype(operands[0]) == DType::F4E2M1 =>
                {
                    let wide = match fields.get(&operands[0]).filter(|_| keeps_subnormals) {
                        Some(&field) => widen_field(&mut before, field),
                        None => expand_cast(&mut before, Elementwise::Cast(DType::F32), operands[0]),
                    };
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
    count_units(kernel, class);
    retype(kernel);
}

/// The type in which a packed tensor is loaded.
fn unit_of(kernel: &Kernel, class: &Class, tensor: TensorId) -> DType {
    let has_whole_words = class.alignment(kernel, tensor) == Alignment::StartsAndEnds;
    if has_whole_words && class.packed_dimension(kernel, tensor).is_some() { DType::U32 } else { DType::U8 }
}

fn load_field(out: &mut Appender<'_>, survey: &Survey<'_>, mut access: Access, fill: Option<Value>) -> Field {
    let dtype = unit_of(survey.kernel, survey.class, access.tensor);
    let (per_unit, mut shift) = (u64::from(dtype.bits() / 4), out.constant(Scalar::zero(dtype)));
    if let Some(dimension) = survey.class.packed_dimension(survey.kernel, access.tensor) {
        let (index, length) =
            (access.index[dimension], survey.kernel.tensors[access.tensor].shape[dimension]);
        // The last byte of an odd length has a half that is outside the tensor.
        if !survey.is_within(index, length) {
            let inside = out.compare(CompareOp::Lt, index, length);
            let both = access.mask.map(|mask| out.binary(BinaryOp::And, mask, inside));
            access.mask = both.or(Some(inside));
        }
        access.index[dimension] = with_constant(out, BinaryOp::Shr, index, per_unit.ilog2().into());
        let place = with_constant(out, BinaryOp::And, index, per_unit - 1);
        let place = out.cast(place, dtype);
        shift = with_constant(out, BinaryOp::Shl, place, 2);
    }
    let fill = fill.map(|fill| {
        let byte = out.map(Elementwise::Bitcast(DType::U8), &[fill]);
        let unit = out.cast(byte, dtype);
        with_constant(out, BinaryOp::Mul, unit, 0x1111_1111 >> (32 - dtype.bits()))
    });
    let load = OpKind::Load { access, fill };
    let axes = out.kernel.union_of_axes(load.operands());
    Field { unit: out.value(load, dtype, axes), shift }
}

/// An `f4e2m1` as an `f32`: its sign goes on top and its other bits around the point, which makes it 2¹²⁶ times too small.
fn widen_field(out: &mut Appender<'_>, Field { unit, shift }: Field) -> Value {
    let [word, shift] = [unit, shift].map(|part| out.cast(part, DType::I32));
    let top = out.constant(28_i32);
    let distance = out.binary(BinaryOp::Sub, top, shift);
    let on_top = out.binary(BinaryOp::Shl, word, distance);
    let spread = with_constant(out, BinaryOp::Shr, on_top, 6);
    let bits = with_constant(out, BinaryOp::And, spread, 0x81c0_0000);
    let (small, scale) = (out.map(Elementwise::Bitcast(DType::F32), &[bits]), out.constant(2_f32.powi(126)));
    out.binary(BinaryOp::Mul, small, scale)
}

/// Makes each packed tensor one of bytes or words. Its length is divided just after the top level has worked it out.
fn count_units(kernel: &mut Kernel, class: &Class) {
    for tensor in kernel.tensors.keys() {
        let Some(dimension) = class.packed_dimension(kernel, tensor) else { continue };
        let (length, location) =
            (kernel.tensors[tensor].shape[dimension], kernel.tensors[tensor].location.clone());
        let place = kernel.body.ops.iter().position(|&id| kernel.ops[id].results.contains(&length));
        let (dtype, mut ops) = (unit_of(kernel, class, tensor), Vec::new());
        let (per_unit, mut out) = (u64::from(dtype.bits() / 4), Appender { kernel, ops: &mut ops, location });
        let padded = with_constant(&mut out, BinaryOp::Add, length, per_unit - 1);
        kernel.tensors[tensor].shape[dimension] = with_constant(&mut out, BinaryOp::Div, padded, per_unit);
        kernel.tensors[tensor].dtype = dtype;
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

fn with_constant(out: &mut Appender<'_>, op: BinaryOp, left: Value, bits: u64) -> Value {
    let right = out.constant(Scalar::from_bits(out.kernel.dtype(left), bits));
    out.binary(op, left, right)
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
