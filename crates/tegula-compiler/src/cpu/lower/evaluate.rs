//! Works out tiles at a cursor.

use std::collections::HashMap;

use tegula_ir::index::{Atom, Polynomial};
use tegula_ir::{BinaryOp, DType, Elementwise, OpKind, UnaryOp, Value};

use super::cursor::Cursor;
use super::{Binding, Lowering};
use crate::machine::Reg;
use crate::survey::cone;

/// A tile's elements at a cursor.
#[derive(Clone, Copy)]
pub(super) enum Elements {
    /// A vector, or a scalar if all lanes are alike.
    Plain(Reg),
    /// `base + lane · step` in `i64`. Indices stay in this form, so that adjacent elements show as such.
    Ramp { base: Reg, step: Reg },
}

pub(super) type Evaluated = HashMap<Value, Elements>;

impl<'a> Lowering<'a> {
    /// The definition of a value that is worked out from its operands.
    pub(super) fn computed(&self, value: Value) -> Option<&'a OpKind> {
        self.kernel.definition(value).filter(|_| matches!(self.bindings[value], Binding::Unbound))
    }

    /// A value that has no axes with loops.
    pub(super) fn scalar(&mut self, value: Value) -> Reg {
        match self.bindings[value] {
            Binding::Register(reg) => reg,
            _ => self.evaluate(value, &Cursor::default()),
        }
    }

    pub(super) fn evaluate(&mut self, value: Value, cursor: &Cursor) -> Reg {
        let evaluated = self.evaluate_all([value], cursor);
        self.plain(evaluated[&value], cursor)
    }

    pub(super) fn evaluate_all(
        &mut self,
        roots: impl IntoIterator<Item = Value>,
        cursor: &Cursor,
    ) -> Evaluated {
        let mut evaluated = Evaluated::new();
        for value in self.inputs(roots) {
            let elements = match self.bindings[value].clone() {
                Binding::Register(reg) => Elements::Plain(reg),
                Binding::Buffer(buffer) => Elements::Plain(self.read(&buffer, cursor)),
                Binding::Rows(rows) => Elements::Plain(self.read_rows(value, &rows, cursor)),
                Binding::Unbound => self.compute(value, &evaluated, cursor),
            };
            evaluated.insert(value, elements);
        }
        evaluated
    }

    /// `roots` and what they are worked out from, operands first, down to registers and buffers.
    pub(super) fn inputs(&self, roots: impl IntoIterator<Item = Value>) -> Vec<Value> {
        cone(self.kernel, roots, |value| matches!(self.bindings[value], Binding::Unbound))
    }

    pub(super) fn plain(&mut self, elements: Elements, cursor: &Cursor) -> Reg {
        match elements {
            Elements::Plain(reg) => reg,
            Elements::Ramp { base, step } => {
                let numbers = self.code.iota(DType::I64, cursor.width());
                let steps = self.code.mul(numbers, step);
                self.code.add(steps, base)
            }
        }
    }

    /// An index at the cursor's first lane, from its form. Unlike the index's own operations, a form that is
    /// linear along the lanes reads nothing there, so that lane need not exist.
    pub(super) fn evaluate_form(&mut self, form: &Polynomial, cursor: &Cursor) -> Reg {
        let mut sum = self.code.int(0);
        for (monomial, coefficient) in form.terms() {
            let mut product = self.code.int(coefficient);
            for &atom in monomial {
                let factor = match atom {
                    Atom::Extent(extent) => self.extents[extent],
                    Atom::Position(axis) => self.position(axis, cursor),
                    Atom::Value(value) => self.evaluate(value, cursor),
                };
                product = self.code.mul(product, factor);
            }
            sum = self.code.add(sum, product);
        }
        sum
    }

    fn compute(&mut self, value: Value, evaluated: &Evaluated, cursor: &Cursor) -> Elements {
        let reg = match self.kernel.definition(value) {
            Some(OpKind::Constant(constant)) => self.code.literal(*constant),
            Some(OpKind::Extent(extent)) => self.extents[*extent],
            Some(OpKind::Index(axis)) if cursor.lane() == Some(*axis) => {
                return Elements::Ramp { base: self.position(*axis, cursor), step: self.code.int(1) };
            }
            Some(OpKind::Index(axis)) => self.position(*axis, cursor),
            Some(OpKind::Broadcast(source)) => return evaluated[source],
            Some(OpKind::Map(op, operands)) => {
                let operands: Vec<Elements> = operands.iter().map(|operand| evaluated[operand]).collect();
                if let Some(ramp) = self.map_ramps(*op, &operands) {
                    return ramp;
                }
                if let Some(group) = self.shared_group(value, operands[0], cursor) {
                    return Elements::Plain(group);
                }
                if let Some(places) = self.places_in_groups(value, operands[0], cursor) {
                    return Elements::Plain(places);
                }
                if let Some(run) = self.look_up_run(value, evaluated, cursor) {
                    return Elements::Plain(run);
                }
                let operands: Vec<Reg> =
                    operands.into_iter().map(|operand| self.plain(operand, cursor)).collect();
                self.map_by_table(*op, &operands).unwrap_or_else(|| self.code.map(*op, &operands))
            }
            Some(OpKind::Load { access, fill }) => self.load(value, access, *fill, evaluated, cursor),
            // Every other value is bound before anything reads it. The verifier reports this one.
            _ => self.code.undefined(self.kernel.dtype(value)),
        };
        Elements::Plain(reg)
    }

    /// The result as a ramp, if an operand is one and the operation is linear.
    fn map_ramps(&mut self, op: Elementwise, operands: &[Elements]) -> Option<Elements> {
        if operands.iter().all(|operand| matches!(operand, Elements::Plain(_))) {
            return None;
        }
        let zero = self.code.int(0);
        let as_ramp = |operand: &Elements| match *operand {
            Elements::Ramp { base, step } => Some((base, step)),
            Elements::Plain(reg) => (self.code.lanes(reg) == 1).then_some((reg, zero)),
        };
        let ramps: Vec<(Reg, Reg)> = operands.iter().map(as_ramp).collect::<Option<_>>()?;
        let (op, left, right) = match (op, &ramps[..]) {
            (Elementwise::Unary(UnaryOp::Neg), &[ramp]) => (BinaryOp::Sub, (zero, zero), ramp),
            (Elementwise::Binary(op @ (BinaryOp::Add | BinaryOp::Sub)), &[left, right]) => (op, left, right),
            (Elementwise::Binary(op @ (BinaryOp::Mul | BinaryOp::Shl)), &[ramp, (factor, step)])
                if step == zero =>
            {
                (op, ramp, (factor, factor))
            }
            (Elementwise::Binary(BinaryOp::Mul), &[(factor, step), ramp]) if step == zero => {
                (BinaryOp::Mul, ramp, (factor, factor))
            }
            _ => return None,
        };
        Some(Elements::Ramp {
            base: self.code.binary(op, left.0, right.0),
            step: self.code.binary(op, left.1, right.1),
        })
    }
}
