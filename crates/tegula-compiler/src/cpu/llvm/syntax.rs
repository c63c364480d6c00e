//! How LLVM spells types and constants. Narrow floats are carried as their bits, and 4 bits in a byte.

use std::fmt;

use tegula_ir::{DType, Scalar};

use crate::machine::Type;

/// A value with its type. It prints as both, which is how most instructions take it.
#[derive(Clone, Debug)]
pub(super) struct Operand {
    pub(super) ty: String,
    pub(super) name: String,
}

impl Operand {
    pub(super) fn new(ty: impl Into<String>, name: impl ToString) -> Self {
        Self { ty: ty.into(), name: name.to_string() }
    }

    pub(super) fn zero(ty: impl Into<String>) -> Self {
        Self::new(ty, "zeroinitializer")
    }
}

impl fmt::Display for Operand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.ty, self.name)
    }
}

pub(super) fn list(operands: &[Operand]) -> String {
    operands.iter().map(Operand::to_string).collect::<Vec<_>>().join(", ")
}

pub(super) fn element_name(dtype: DType) -> String {
    match dtype {
        DType::Bool => "i1".to_owned(),
        DType::F32 => "float".to_owned(),
        DType::F64 => "double".to_owned(),
        _ => format!("i{}", 8 * dtype.bytes()),
    }
}

pub(super) fn vector_of(element: &str, lanes: u32) -> String {
    if lanes == 1 { element.to_owned() } else { format!("<{lanes} x {element}>") }
}

pub(super) fn type_name(ty: Type) -> String {
    match ty {
        Type::Pointer => "ptr".to_owned(),
        Type::Data { dtype, lanes } => vector_of(&element_name(dtype), lanes),
    }
}

/// The type as it appears in the name of an overloaded intrinsic.
pub(super) fn overload(ty: Type) -> String {
    let element = match ty.dtype() {
        DType::F32 => "f32".to_owned(),
        DType::F64 => "f64".to_owned(),
        dtype => element_name(dtype),
    };
    if ty.lanes() == 1 { element } else { format!("v{}{element}", ty.lanes()) }
}

pub(super) fn constant(value: Scalar, lanes: u32) -> Operand {
    let (dtype, bits) = (value.dtype(), value.bits());
    let element = element_name(dtype);
    let text = match dtype {
        DType::Bool => (bits != 0).to_string(),
        // Through integers, so that NaN payloads survive.
        DType::F32 => format!("bitcast (i32 {} to float)", (bits as u32).cast_signed()),
        DType::F64 => format!("0x{bits:016X}"),
        _ => {
            let unused = 64 - 8 * dtype.bytes();
            ((bits << unused).cast_signed() >> unused).to_string()
        }
    };
    Operand::new(
        vector_of(&element, lanes),
        if lanes == 1 { text } else { format!("splat ({element} {text})") },
    )
}

/// A constant vector of small integers.
pub(super) fn lane_list(dtype: DType, values: impl Iterator<Item = u32>) -> Operand {
    let element = element_name(dtype);
    let lanes: Vec<Operand> = values.map(|value| Operand::new(&element, value)).collect();
    Operand::new(vector_of(&element, lanes.len() as u32), format!("<{}>", list(&lanes)))
}
