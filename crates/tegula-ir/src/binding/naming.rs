//! Parameters and extents as the kernel's author wrote them.

use crate::scalar::evaluate;
use crate::{BinaryOp, DType, Elementwise, Kernel, OpKind, Param, Scalar, TensorId, Value};

/// Deeper arithmetic is left out of a name.
const MAX_DEPTH: u32 = 6;

/// The name of the parameter at `place`.
pub fn parameter_name(kernel: &Kernel, place: usize) -> &str {
    match kernel.params[place] {
        Param::Tensor(tensor) => &kernel.tensors[tensor].name,
        Param::Scalar(scalar) => &kernel.scalars[scalar].name,
    }
}

/// Each dimension of a tensor, such as `experts`, `2 * f` and `d / 32`.
pub fn dimension_names(kernel: &Kernel, tensor: TensorId) -> Vec<String> {
    kernel.tensors[tensor].shape.iter().map(|&extent| extent_name(kernel, extent)).collect()
}

pub(super) fn extent_name(kernel: &Kernel, extent: Value) -> String {
    expression(kernel, extent, 0, MAX_DEPTH)
}

pub(super) fn number(value: Scalar) -> String {
    match (value.dtype(), value.as_integer()) {
        (DType::Bool, _) => (value.bits() != 0).to_string(),
        (_, Some(integer)) => integer.to_string(),
        (DType::F64, None) => format!("{:?}", f64::from_bits(value.bits())),
        (_, None) => {
            let single = evaluate(Elementwise::Cast(DType::F32), &[value]);
            format!("{:?}", f32::from_bits(single.bits() as u32))
        }
    }
}

/// Brackets an operator that binds less tightly than `context`.
fn expression(kernel: &Kernel, value: Value, context: u8, depth: u32) -> String {
    let operand = |value, context| expression(kernel, value, context, depth - 1);
    match kernel.definition(value) {
        Some(OpKind::Constant(constant)) => number(*constant),
        Some(&OpKind::Extent(extent)) => kernel.extents[extent].clone(),
        Some(&OpKind::Argument(scalar)) => kernel.scalars[scalar].name.clone(),
        Some(OpKind::Map(Elementwise::Cast(_), operands)) if depth > 0 => operand(operands[0], context),
        Some(OpKind::Map(Elementwise::Binary(op), operands)) if depth > 0 => {
            let (left, right) = (operands[0], operands[1]);
            let call = |name: &str| format!("{name}({}, {})", operand(left, 0), operand(right, 0));
            let (symbol, strength) = match op {
                BinaryOp::Minimum => return call("min"),
                BinaryOp::Maximum => return call("max"),
                BinaryOp::Or => ("|", 1),
                BinaryOp::Xor => ("^", 2),
                BinaryOp::And => ("&", 3),
                BinaryOp::Shl => ("<<", 4),
                BinaryOp::Shr => (">>", 4),
                BinaryOp::Add => ("+", 5),
                BinaryOp::Sub => ("-", 5),
                BinaryOp::Mul => ("*", 6),
                BinaryOp::Div => ("/", 6),
                BinaryOp::Rem => ("%", 6),
            };
            let text = format!("{} {symbol} {}", operand(left, strength), operand(right, strength + 1));
            if strength < context { format!("({text})") } else { text }
        }
        _ => "…".to_owned(),
    }
}
