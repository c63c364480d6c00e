//! The polynomial of each `i64` tile of a kernel.

use cranelift_entity::SecondaryMap;

use super::{Atom, Polynomial};
use crate::{Axis, BinaryOp, DType, Elementwise, Kernel, OpKind, UnaryOp, Value};

#[derive(Clone, Debug)]
pub struct Forms {
    forms: SecondaryMap<Value, Option<Polynomial>>,
}

impl Forms {
    pub fn of(kernel: &Kernel) -> Self {
        let mut forms = Self { forms: SecondaryMap::new() };
        kernel.walk(&kernel.body, &mut |_, op| {
            if let [result] = op.results[..]
                && kernel.dtype(result) == DType::I64
            {
                forms.forms[result] = forms.derive(&op.kind).filter(Polynomial::is_small);
            }
        });
        forms
    }

    pub fn get(&self, value: Value) -> Polynomial {
        self.forms[value].clone().unwrap_or_else(|| Polynomial::atom(Atom::Value(value)))
    }

    /// What `value` gains with each step along `axis`, if every step gains the same.
    pub fn slope(&self, kernel: &Kernel, value: Value, axis: Axis) -> Option<Polynomial> {
        let form = self.get(value);
        let hides_axis = |atom| matches!(atom, Atom::Value(inner) if kernel.axes_of(inner).contains(axis));
        if form.atoms().any(hides_axis) {
            return None;
        }
        form.split_linear(Atom::Position(axis)).map(|(slope, _)| slope)
    }

    fn derive(&self, kind: &OpKind) -> Option<Polynomial> {
        Some(match kind {
            OpKind::Constant(constant) => Polynomial::constant(constant.bits().cast_signed()),
            OpKind::Extent(extent) => Polynomial::atom(Atom::Extent(*extent)),
            OpKind::Index(axis) => Polynomial::atom(Atom::Position(*axis)),
            OpKind::Broadcast(value) => self.get(*value),
            OpKind::Map(Elementwise::Unary(UnaryOp::Neg), operands) => {
                Polynomial::default().minus(&self.get(operands[0]))
            }
            OpKind::Map(Elementwise::Binary(op), operands) => {
                let (left, right) = (self.get(operands[0]), self.get(operands[1]));
                match op {
                    BinaryOp::Add => left.plus(&right),
                    BinaryOp::Sub => left.minus(&right),
                    BinaryOp::Mul => left.times(&right),
                    BinaryOp::Shl => left.times(&Polynomial::constant(1 << (right.as_constant()? & 63))),
                    _ => return None,
                }
            }
            _ => return None,
        })
    }
}
