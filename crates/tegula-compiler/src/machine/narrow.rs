//! Simplifies a GPU's integer arithmetic by what is known of its operands.
//!
//! Positions are `i64`, which costs a GPU two registers and two instructions. Sums and products stay so, in the
//! form `variable + constant`. Whatever takes them and needs only their low halves asks for those, and the 64-bit
//! arithmetic goes unused. So the 64 comparisons `(j + c) < (i + d)` of a causal mask become one 32-bit `j - i`
//! and 64 comparisons with constants.

use tegula_ir::scalar::Arithmetic;
use tegula_ir::{BinaryOp, CompareOp, DType, Elementwise, UnaryOp};

use super::{Builder, Expr, Reg};

/// Sums and differences of a few integers below this never wrap.
const MODERATE: i64 = 1 << 59;
/// The same for 32 bits.
const SMALL: i64 = 1 << 29;
/// How far back a low half is worked out from other low halves.
const REACH: u32 = 24;

impl Builder {
    /// The low 32 bits of an `i64`, as an `i32`.
    pub(crate) fn low_half(&mut self, value: Reg) -> Reg {
        self.low_half_within(value, REACH)
    }

    /// An `i64` as an `i32`, which is exact up to 2³⁰ in size and beyond that stays beyond.
    pub(crate) fn saturated_half(&mut self, value: Reg) -> Reg {
        let clamped = self.clamp(value, 3 * SMALL);
        self.low_half(clamped)
    }

    fn low_half_within(&mut self, value: Reg, reach: u32) -> Reg {
        use BinaryOp::{Add, And, Mul, Or, Sub, Xor};
        if let Some(&half) = self.low_halves.get(&value).filter(|&&half| self.is_in_scope(half)) {
            return half;
        }
        let half = match self.expr(value).filter(|_| reach > 0 && !self.is_on_host(value)).cloned() {
            Some(Expr::Map(op @ Elementwise::Binary(Add | Sub | Mul | And | Or | Xor), operands)) => {
                let halves = [0, 1].map(|side| self.low_half_within(operands[side], reach - 1));
                self.apply(op, &halves)
            }
            Some(Expr::Map(Elementwise::Select, operands)) => {
                let [then, otherwise] = [1, 2].map(|side| self.low_half_within(operands[side], reach - 1));
                self.select(operands[0], then, otherwise)
            }
            Some(Expr::Map(Elementwise::Cast(_), operands)) if self.dtype(operands[0]) == DType::I32 => {
                operands[0]
            }
            _ => self.cast(value, DType::I32),
        };
        self.low_halves.insert(value, half);
        half
    }

    fn clamp(&mut self, value: Reg, limit: i64) -> Reg {
        let (low, high) = (self.int(-limit), self.int(limit));
        let raised = self.max(value, low);
        self.min(raised, high)
    }

    pub(super) fn narrow(&mut self, op: Elementwise, operands: &[Reg]) -> Option<Reg> {
        let &[left, right] = operands else { return None };
        let dtype = self.dtype(left);
        if dtype == DType::Bool {
            return self.merge_conditions(op, left, right);
        }
        if !dtype.is_integer() {
            return None;
        }
        let (x, y) = (self.facts(left), self.facts(right));
        let is_wide = dtype == DType::I64 && !(self.is_on_host(left) && self.is_on_host(right));
        match op {
            Elementwise::Compare(comparison) => match x.decide(comparison, y) {
                Some(outcome) => Some(self.literal(outcome)),
                None if is_wide => self.narrow_comparison(comparison, left, right),
                None => None,
            },
            Elementwise::Binary(BinaryOp::Minimum) if x.high <= y.low => Some(left),
            Elementwise::Binary(BinaryOp::Minimum) if y.high <= x.low => Some(right),
            Elementwise::Binary(BinaryOp::Maximum) if x.low >= y.high => Some(left),
            Elementwise::Binary(BinaryOp::Maximum) if y.low >= x.high => Some(right),
            Elementwise::Binary(BinaryOp::Xor | BinaryOp::Or) if y.is_within(0, 0) => Some(left),
            Elementwise::Binary(BinaryOp::Xor | BinaryOp::Or) if x.is_within(0, 0) => Some(right),
            Elementwise::Binary(op @ (BinaryOp::Div | BinaryOp::Rem))
                if is_wide && x.low >= 0 && y.low >= 0 =>
            {
                self.narrow_division(op, left, right)
            }
            Elementwise::Binary(BinaryOp::Minimum | BinaryOp::Maximum) if is_wide => {
                self.in_32_bits(op, left, right)
            }
            Elementwise::Binary(BinaryOp::Shr) if is_wide && y.is_within(0, 31) => {
                self.shift_terms(left, right).or_else(|| self.in_32_bits(op, left, right))
            }
            Elementwise::Binary(BinaryOp::And) if is_wide && y.low >= 0 && y.low == y.high => {
                let (variable, addend) = self.split_addend(left);
                (y.high >> self.facts(variable?).zeros == 0).then(|| self.int(addend & y.high as i64))
            }
            _ => None,
        }
    }

    /// `(x + c) >> s`, with as much of `c` left out or moved outside as the low zeros of `x` allow. Positions in one
    /// group then share an index.
    fn shift_terms(&mut self, sum: Reg, distance: Reg) -> Option<Reg> {
        let ((variable, addend), bits) = (self.split_addend(sum), self.as_int(distance)?);
        let facts = self.facts(variable?);
        (addend.unsigned_abs() < SMALL as u64 && facts.is_within((-MODERATE).into(), MODERATE.into()))
            .then_some(())?;
        let zeros = bits.min(facts.zeros.into());
        let inside = addend & ((1 << bits) - (1 << zeros));
        (inside != addend).then_some(())?;
        let shorter = self.add_int(variable?, inside);
        let shifted = self.binary(BinaryOp::Shr, shorter, distance);
        Some(self.add_int(shifted, addend >> bits))
    }

    fn merge_conditions(&mut self, op: Elementwise, left: Reg, right: Reg) -> Option<Reg> {
        let Elementwise::Binary(op @ (BinaryOp::And | BinaryOp::Or)) = op else { return None };
        let is_opposite = matches!(
            self.expr(right),
            Some(Expr::Map(Elementwise::Unary(UnaryOp::Not), operands)) if operands[0] == left
        );
        if is_opposite { Some(self.literal(op == BinaryOp::Or)) } else { (left == right).then_some(left) }
    }

    fn in_32_bits(&mut self, op: Elementwise, left: Reg, right: Reg) -> Option<Reg> {
        let are_small = [left, right].iter().all(|&operand| self.facts(operand).fits(DType::I32));
        let halves = are_small.then(|| [left, right].map(|operand| self.low_half(operand)))?;
        let result = self.apply(op, &halves);
        Some(if self.dtype(result) == DType::Bool { result } else { self.cast(result, DType::I64) })
    }

    /// Both operands are at least 0.
    fn narrow_division(&mut self, op: BinaryOp, left: Reg, right: Reg) -> Option<Reg> {
        if let Some(divisor) = self.as_int(right).filter(|divisor| divisor.count_ones() == 1) {
            let (op, operand) = match op {
                BinaryOp::Div => (BinaryOp::Shr, divisor.trailing_zeros().into()),
                _ => (BinaryOp::And, divisor - 1),
            };
            let operand = self.int(operand);
            return Some(self.binary(op, left, operand));
        }
        let (dividend, divisor) = (self.facts(left), self.facts(right));
        if !self.is_on_host(right) || !dividend.fits(DType::I32) {
            return self.in_32_bits(Elementwise::Binary(op), left, right);
        }
        let quotient = self.multiply_by_inverse(left, right);
        let result = match op {
            BinaryOp::Div => quotient,
            _ => {
                let taken = self.mul(quotient, right);
                self.sub(left, taken)
            }
        };
        self.assume(
            result,
            crate::facts::Facts::of_result(Elementwise::Binary(op), DType::I64, &[dividend, divisor]),
        );
        Some(result)
    }

    /// `⌊x · (⌊2⁶³ / divisor⌋ + 1) / 2⁶³⌋`, which is the quotient for every `x` below 2³¹. The host divides.
    fn multiply_by_inverse(&mut self, x: Reg, divisor: Reg) -> Reg {
        let [scale, one, half, rest] = [1_u64 << 63, 1, 32, 31].map(|constant| self.literal(constant));
        let divisor = self.cast(divisor, DType::U64);
        let below = self.div(scale, divisor);
        let inverse = self.add(below, one);
        let (x, high) = (self.low_half(x), self.binary(BinaryOp::Shr, inverse, half));
        let [x, high, low] = [x, high, inverse].map(|factor| {
            let narrow = self.cast(factor, DType::U32);
            self.cast(narrow, DType::U64)
        });
        let (upper, lower) = (self.mul(x, high), self.mul(x, low));
        let carried = self.binary(BinaryOp::Shr, lower, half);
        let sum = self.add(upper, carried);
        let quotient = self.binary(BinaryOp::Shr, sum, rest);
        self.cast(quotient, DType::I64)
    }

    fn narrow_comparison(&mut self, op: CompareOp, left: Reg, right: Reg) -> Option<Reg> {
        let is_moderate =
            |this: &Self, value| this.facts(value).is_within((-MODERATE).into(), MODERATE.into());
        let [(x, x_addend), (y, y_addend)] = [left, right].map(|side| match self.split_addend(side) {
            (variable, addend)
                if addend.unsigned_abs() < SMALL as u64 / 2
                    && variable.is_none_or(|part| is_moderate(self, part)) =>
            {
                (variable.unwrap_or_else(|| self.int(0)), addend)
            }
            _ => (side, 0),
        });
        let are_small = [left, right]
            .iter()
            .all(|&side| self.facts(side).is_within((-2 * SMALL).into(), (2 * SMALL).into()));
        if !are_small && (x_addend == y_addend || !(is_moderate(self, x) || is_moderate(self, y))) {
            return None;
        }
        let [x, y] = [x, y].map(|side| self.clamp(side, 2 * MODERATE));
        let difference = self.sub(x, y);
        let (op, limit) = match op {
            CompareOp::Le => (CompareOp::Lt, y_addend - x_addend + 1),
            CompareOp::Gt => (CompareOp::Ge, y_addend - x_addend + 1),
            _ => (op, y_addend - x_addend),
        };
        // All the elements of an aligned vector then share one comparison.
        let is_ordering = matches!(op, CompareOp::Lt | CompareOp::Ge);
        let grain = if is_ordering { 1 << self.facts(difference).zeros.min(8) } else { 1 };
        let (difference, limit) =
            (self.saturated_half(difference), self.literal(((limit + grain - 1) & -grain) as i32));
        Some(self.compare(op, difference, limit))
    }
}
