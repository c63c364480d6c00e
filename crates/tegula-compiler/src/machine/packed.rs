//! The builder's operations for vectors of 4-bit elements, and for the scales that groups of them share.

use tegula_ir::scalar::Arithmetic;
use tegula_ir::{BinaryOp, DType, Elementwise};

use super::{Builder, Expr, Reg, Type};

/// How far back the low bits of an index are followed.
const REACH: u32 = 6;

impl Builder {
    /// How many of an `i64`'s lowest bits are known to be zero.
    pub(crate) fn low_zeros(&self, value: Reg) -> u32 {
        self.low_zeros_within(value, REACH)
    }

    fn low_zeros_within(&self, value: Reg, reach: u32) -> u32 {
        let derived = match self.expr(value).filter(|_| reach > 0) {
            Some(Expr::Map(Elementwise::Binary(op), operands)) => {
                let [left, right] = [0, 1].map(|side| self.low_zeros_within(operands[side], reach - 1));
                match op {
                    BinaryOp::Add | BinaryOp::Sub | BinaryOp::Minimum | BinaryOp::Maximum => left.min(right),
                    BinaryOp::Mul => (left + right).min(64),
                    _ => 0,
                }
            }
            _ => 0,
        };
        derived.max(self.facts(value).zeros)
    }

    /// `index >> shift`, in a form that the indices of one group share, and in which those of neighbouring groups
    /// differ by constants. Near the ends of `i64`, far outside every tensor, it may differ.
    pub(crate) fn group_of(&mut self, index: Reg, shift: u32) -> Reg {
        let (variable, addend) = match self.split_addend(index) {
            (Some(variable), addend) if i32::try_from(addend).is_ok() => (variable, addend),
            _ => (index, 0),
        };
        let (zeros, count) = (self.low_zeros(variable), self.int(shift.into()));
        if zeros >= shift {
            let first = self.binary(BinaryOp::Shr, variable, count);
            return self.add_int(first, addend >> shift);
        }
        let rounded = self.add_int(variable, addend >> zeros << zeros);
        self.binary(BinaryOp::Shr, rounded, count)
    }

    /// The low four bits of each `u32`, as a 4-bit type.
    pub(crate) fn low_nibbles(&mut self, words: Reg, dtype: DType) -> Reg {
        let mask = self.literal(0xf_u32);
        let low = self.and(words, mask);
        let bits = self.apply(Elementwise::Cast(DType::U4), &[low]);
        self.bitcast(bits, dtype)
    }

    /// Widens a vector of `f4e2m1` by looking it up, and scales that by scaling the table, which happens once for
    /// all the vectors that share the scale. The target must permute vectors of this many lanes.
    pub(crate) fn map_by_table(&mut self, op: Elementwise, operands: &[Reg], lanes: u32) -> Option<Reg> {
        let (table, index) = match (op, operands) {
            (Elementwise::Cast(DType::F32), &[x])
                if self.dtype(x) == DType::F4E2M1 && self.lanes(x) == lanes =>
            {
                let numbers = self.iota(DType::F4E2M1, lanes);
                (self.cast(numbers, DType::F32), self.as_words(x))
            }
            (Elementwise::Binary(BinaryOp::Mul), &[left, right]) => {
                let (vector, scale) = if self.lanes(left) == 1 { (right, left) } else { (left, right) };
                let &Expr::LookUp(table, index) = self.expr(vector)? else { return None };
                (self.lanes(scale) == 1).then(|| (self.mul(table, scale), index))?
            }
            _ => return None,
        };
        Some(self.define(self.type_of(table), Expr::LookUp(table, index)))
    }

    /// The lanes of `table` that 4-bit `elements` number.
    pub(crate) fn look_up(&mut self, table: Reg, elements: Reg) -> Reg {
        let index = self.as_words(elements);
        self.define(self.type_of(table), Expr::LookUp(table, index))
    }

    pub(crate) fn table(&mut self, bytes: Vec<u8>) -> Reg {
        self.define(Type::Pointer, Expr::Table(bytes))
    }

    pub(crate) fn look_up_run(&mut self, [low, high]: [Reg; 2], bytes: Reg) -> Reg {
        let ty = Type::Data { dtype: DType::F32, lanes: 2 * self.lanes(bytes) };
        self.define(ty, Expr::LookUpRun([low, high, bytes]))
    }

    /// `u32`s whose low four bits are the elements.
    fn as_words(&mut self, elements: Reg) -> Reg {
        let bits = self.bitcast(elements, DType::U4);
        // Only `low_nibbles` casts to `u4`.
        if let Some(Expr::Map(Elementwise::Cast(_), masked)) = self.expr(bits)
            && let Some(Expr::Map(_, operands)) = self.expr(masked[0])
        {
            return operands[0];
        }
        self.cast(bits, DType::U32)
    }
}
