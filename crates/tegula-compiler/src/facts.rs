//! What is known of an integer without running anything: its bounds, and a power of two that divides it.

use tegula_ir::{BinaryOp, CompareOp, DType, Elementwise, Scalar};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Facts {
    pub(crate) low: i128,
    pub(crate) high: i128,
    /// How many of its lowest bits are zero.
    pub(crate) zeros: u32,
}

impl Default for Facts {
    fn default() -> Self {
        Self::of_type(DType::I64)
    }
}

impl Facts {
    /// Those of a float mean nothing.
    pub(crate) fn of_type(dtype: DType) -> Self {
        let count = if dtype == DType::Bool { 2 } else { 1_i128 << dtype.bits() };
        let low = if dtype.is_signed_integer() { -count / 2 } else { 0 };
        Self { low, high: low + count - 1, zeros: 0 }
    }

    pub(crate) fn of_constant(value: Scalar) -> Self {
        let exactly = |value: i128| Self { low: value, high: value, zeros: value.trailing_zeros().min(64) };
        value.as_integer().map_or(Self::of_type(value.dtype()), exactly)
    }

    pub(crate) fn up_to(high: u64) -> Self {
        Self { low: 0, high: high.into(), zeros: 0 }
    }

    pub(crate) fn multiple_of(self, power_of_two: u64) -> Self {
        Self { zeros: self.zeros.max(power_of_two.trailing_zeros()), ..self }
    }

    pub(crate) fn is_within(self, low: i128, high: i128) -> bool {
        low <= self.low && self.high <= high
    }

    pub(crate) fn fits(self, dtype: DType) -> bool {
        let all = Self::of_type(dtype);
        self.is_within(all.low, all.high)
    }

    /// The facts of an operation's result. `from` is the type of its last operand.
    pub(crate) fn of_result(op: Elementwise, from: DType, operands: &[Self]) -> Self {
        let to = op.result_dtype(from);
        let unknown = Self::of_type(to);
        let exact = match (op, operands) {
            _ if from.is_float() || !to.is_integer() => return unknown,
            (Elementwise::Cast(_), &[x]) => x,
            (Elementwise::Select, &[_, x, y]) => x.joined(y, x.low.min(y.low), x.high.max(y.high)),
            (Elementwise::Binary(op), &[x, y]) => x.binary(op, y, to).unwrap_or(unknown),
            _ => unknown,
        };
        if exact.fits(to) { exact } else { Self { zeros: exact.zeros, ..unknown } }
    }

    /// The result of comparing, if it is always the same.
    pub(crate) fn decide(self, op: CompareOp, other: Self) -> Option<bool> {
        let less = |x: Self, y: Self| (x.high < y.low).then_some(true).or((x.low >= y.high).then_some(false));
        let are_apart = self.high < other.low || other.high < self.low;
        match op {
            CompareOp::Lt => less(self, other),
            CompareOp::Gt => less(other, self),
            CompareOp::Ge => less(self, other).map(|less| !less),
            CompareOp::Le => less(other, self).map(|less| !less),
            CompareOp::Eq | CompareOp::Ne => are_apart.then_some(op == CompareOp::Ne),
        }
    }

    fn joined(self, other: Self, low: i128, high: i128) -> Self {
        Self { low, high, zeros: self.zeros.min(other.zeros) }
    }

    /// Over the integers, before any wrapping.
    fn binary(self, op: BinaryOp, y: Self, dtype: DType) -> Option<Self> {
        let x = self;
        let are_natural = x.low >= 0 && y.low >= 0;
        let shift =
            Some(y.low as u32).filter(|_| y.low == y.high && y.is_within(0, i128::from(dtype.bits()) - 1));
        Some(match op {
            BinaryOp::Add => x.joined(y, x.low + y.low, x.high + y.high),
            BinaryOp::Sub => x.joined(y, x.low - y.high, x.high - y.low),
            BinaryOp::Minimum => x.joined(y, x.low.min(y.low), x.high.min(y.high)),
            BinaryOp::Maximum => x.joined(y, x.low.max(y.low), x.high.max(y.high)),
            BinaryOp::Mul => {
                let corners = [x.low, x.high].map(|x| [y.low, y.high].map(|y| x.saturating_mul(y)));
                let corners = corners.into_iter().flatten();
                Self { low: corners.clone().min()?, high: corners.max()?, zeros: (x.zeros + y.zeros).min(64) }
            }
            BinaryOp::Shl => {
                let power = 1 << shift?;
                x.binary(BinaryOp::Mul, Self { low: power, high: power, zeros: shift? }, dtype)?
            }
            BinaryOp::Shr => {
                Self { low: x.low >> shift?, high: x.high >> shift?, zeros: x.zeros.saturating_sub(shift?) }
            }
            BinaryOp::Div if are_natural && y.low == y.high && y.low.count_ones() == 1 => {
                Self { low: x.low / y.low, high: x.high / y.low, zeros: x.zeros.saturating_sub(y.zeros) }
            }
            BinaryOp::Div if are_natural => Self { low: 0, high: x.high / y.low.max(1), zeros: 0 },
            BinaryOp::Rem if are_natural => {
                x.joined(y, 0, if y.low > 0 { x.high.min(y.high - 1) } else { x.high })
            }
            BinaryOp::And => {
                let high = [x, y].iter().filter(|side| side.low >= 0).map(|side| side.high).min()?;
                let zeros = x.zeros.max(y.zeros);
                Self { low: 0, high: high >> zeros << zeros, zeros }
            }
            BinaryOp::Or | BinaryOp::Xor if are_natural => {
                let all_ones = (1 << (128 - (x.high | y.high).leading_zeros())) - 1;
                x.joined(y, 0, (x.high + y.high).min(all_ones))
            }
            _ => return None,
        })
    }
}
