//! Folds constants, and moves constant addends outwards so that they end as displacements in addresses.

use tegula_ir::scalar::{Arithmetic, evaluate};
use tegula_ir::{BinaryOp, CompareOp, DType, Elementwise, Scalar};

use super::{Builder, Expr, Reg, Type};

impl Builder {
    /// `pointer` moved by `bytes`.
    pub(crate) fn offset(&mut self, pointer: Reg, bytes: Reg) -> Reg {
        let (base, earlier) = self.split_displacement(pointer);
        let (variable, constant) = self.split_addend(bytes);
        let moved = variable.map_or(base, |bytes| self.define(Type::Pointer, Expr::Offset(base, bytes)));
        match earlier.wrapping_add(constant) {
            0 => moved,
            displacement => {
                let displacement = self.int(displacement);
                self.define(Type::Pointer, Expr::Offset(moved, displacement))
            }
        }
    }

    /// A pointer as another one plus a constant.
    pub(crate) fn split_displacement(&self, pointer: Reg) -> (Reg, i64) {
        match self.expr(pointer) {
            Some(&Expr::Offset(base, bytes)) => {
                self.as_int(bytes).map_or((pointer, 0), |bytes| (base, bytes))
            }
            _ => (pointer, 0),
        }
    }

    /// `pointer` moved by all of `terms`, the most invariant first.
    pub(crate) fn offset_by_all(&mut self, pointer: Reg, mut terms: Vec<Reg>) -> Reg {
        terms.sort_by_key(|&term| self.depth_of(term));
        terms.into_iter().fold(pointer, |pointer, term| self.offset(pointer, term))
    }

    pub(super) fn simplify(&mut self, op: Elementwise, operands: &[Reg]) -> Option<Reg> {
        if let Some(constants) = operands.iter().map(|&reg| self.as_constant(reg)).collect::<Option<Vec<_>>>()
        {
            return Some(self.literal(evaluate(op, &constants)));
        }
        match (op, operands) {
            (Elementwise::Select, &[condition, then, otherwise]) => match self.as_constant(condition) {
                Some(condition) => Some(if condition.bits() != 0 { then } else { otherwise }),
                None => (then == otherwise).then_some(then),
            },
            (Elementwise::Cast(to) | Elementwise::Bitcast(to), &[value]) if self.dtype(value) == to => {
                Some(value)
            }
            (Elementwise::Bitcast(to), &[value]) => match self.expr(value) {
                Some(Expr::Map(Elementwise::Bitcast(_), inner)) if self.dtype(inner[0]) == to => {
                    Some(inner[0])
                }
                _ => None,
            },
            (Elementwise::Compare(op), &[left, right]) if left == right && !self.dtype(left).is_float() => {
                Some(self.literal(matches!(op, CompareOp::Eq | CompareOp::Le | CompareOp::Ge)))
            }
            (Elementwise::Binary(op), &[left, right]) => match self.type_of(left) {
                Type::Data { dtype: DType::Bool, .. } => self.simplify_logic(op, left, right),
                Type::Data { dtype: DType::I64, lanes: 1 } => self.simplify_index(op, left, right),
                _ => None,
            },
            _ => None,
        }
    }

    fn simplify_logic(&mut self, op: BinaryOp, left: Reg, right: Reg) -> Option<Reg> {
        let neutral = match op {
            BinaryOp::And => Scalar::from(true),
            BinaryOp::Or => Scalar::from(false),
            _ => return None,
        };
        [(left, right), (right, left)]
            .into_iter()
            .find_map(|(known, other)| Some(if self.as_constant(known)? == neutral { other } else { known }))
    }

    /// Every rule here holds in wrapping arithmetic.
    fn simplify_index(&mut self, op: BinaryOp, left: Reg, right: Reg) -> Option<Reg> {
        let ((x, x_addend), (y, y_addend)) = (self.split_addend(left), self.split_addend(right));
        let (variable, addend) = match (op, x, y) {
            (BinaryOp::Minimum | BinaryOp::Maximum, ..) if left == right => return Some(left),
            (BinaryOp::Add | BinaryOp::Mul, None, Some(_)) => return Some(self.binary(op, right, left)),
            (BinaryOp::Div | BinaryOp::Mul, _, None) if y_addend == 1 => return Some(left),
            (BinaryOp::Add | BinaryOp::Sub, _, None) if y_addend == 0 => return Some(left),
            (BinaryOp::Mul, _, None) if y_addend == 0 => return Some(right),
            (BinaryOp::Add, Some(x), None) if x_addend != 0 => (x, x_addend.wrapping_add(y_addend)),
            (BinaryOp::Sub, Some(x), None) => (x, x_addend.wrapping_sub(y_addend)),
            (BinaryOp::Mul, Some(x), None) if x_addend != 0 => {
                (self.mul(x, right), x_addend.wrapping_mul(y_addend))
            }
            (BinaryOp::Sub, Some(x), Some(y)) if x == y => {
                return Some(self.int(x_addend.wrapping_sub(y_addend)));
            }
            (BinaryOp::Add, Some(x), Some(y)) if (x_addend, y_addend) != (0, 0) => {
                (self.add(x, y), x_addend.wrapping_add(y_addend))
            }
            (BinaryOp::Sub, Some(x), Some(y)) if (x_addend, y_addend) != (0, 0) => {
                (self.sub(x, y), x_addend.wrapping_sub(y_addend))
            }
            _ => return None,
        };
        Some(self.add_int(variable, addend))
    }

    /// An `i64` as a variable part, if it has one, plus a constant.
    pub(crate) fn split_addend(&self, value: Reg) -> (Option<Reg>, i64) {
        if let Some(constant) = self.as_int(value) {
            return (None, constant);
        }
        match self.expr(value) {
            Some(Expr::Map(Elementwise::Binary(BinaryOp::Add), operands)) => {
                self.as_int(operands[1]).map_or((Some(value), 0), |constant| (Some(operands[0]), constant))
            }
            _ => (Some(value), 0),
        }
    }
}
