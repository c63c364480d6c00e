//! The builder's expressions. Scalars mix freely with vectors, and are splatted where they meet one.

use smallvec::SmallVec;
use tegula_ir::scalar::{Arithmetic, expand_cast, expand_math, expand_math_portably};
use tegula_ir::{BinaryOp, CompareOp, DType, Elementwise, ReduceOp, Scalar, UnaryOp};

use super::gpu::Intrinsic;
use super::{Builder, Expr, Processor, Reg, Type};
use crate::facts::Facts;

impl Builder {
    pub(crate) fn literal(&mut self, value: impl Into<Scalar>) -> Reg {
        let value = value.into();
        self.define(Type::scalar(value.dtype()), Expr::Constant(value))
    }

    pub(crate) fn int(&mut self, value: i64) -> Reg {
        self.literal(value)
    }

    /// An `i64` constant that is a count. It saturates far enough from the type's end to be added to a position.
    pub(crate) fn size(&mut self, value: impl Into<u64>) -> Reg {
        self.int(value.into().min(1 << 61).cast_signed())
    }

    pub(crate) fn iota(&mut self, dtype: DType, lanes: u32) -> Reg {
        self.define(Type::Data { dtype, lanes }, Expr::Iota)
    }

    pub(crate) fn zeros(&mut self) -> Reg {
        self.define(Type::Pointer, Expr::Zeros)
    }

    /// `value` in every lane, unless it has its lanes already.
    pub(crate) fn splat(&mut self, value: Reg, lanes: u32) -> Reg {
        if self.lanes(value) == lanes {
            return value;
        }
        let ty = Type::Data { dtype: self.dtype(value), lanes };
        self.define(ty, self.as_constant(value).map_or(Expr::Splat(value), Expr::Constant))
    }

    /// Any elementwise operation of Tile IR, expanded into primitives.
    pub(crate) fn map(&mut self, op: Elementwise, operands: &[Reg]) -> Reg {
        let result = self.expand(op, operands);
        if self.processor.is_gpu()
            && op == Elementwise::Cast(DType::F32)
            && self.dtype(operands[0]).is_half_float()
        {
            self.narrow_forms.insert(result, operands[0]);
        }
        result
    }

    fn expand(&mut self, op: Elementwise, operands: &[Reg]) -> Reg {
        if self.processor.is_gpu()
            && let Some(result) = self.map_natively(op, operands[0])
        {
            return result;
        }
        match op {
            Elementwise::Math(function) if self.processor == Processor::PORTABLE => {
                expand_math_portably(self, function, operands)
            }
            Elementwise::Math(function) => expand_math(self, function, operands),
            Elementwise::Cast(_) | Elementwise::SaturatingCast(_) => expand_cast(self, op, operands[0]),
            _ => self.apply(op, operands),
        }
    }

    pub(crate) fn binary(&mut self, op: BinaryOp, left: Reg, right: Reg) -> Reg {
        self.apply(Elementwise::Binary(op), &[left, right])
    }

    pub(crate) fn add(&mut self, left: Reg, right: Reg) -> Reg {
        self.binary(BinaryOp::Add, left, right)
    }

    pub(crate) fn sub(&mut self, left: Reg, right: Reg) -> Reg {
        self.binary(BinaryOp::Sub, left, right)
    }

    pub(crate) fn mul(&mut self, left: Reg, right: Reg) -> Reg {
        self.binary(BinaryOp::Mul, left, right)
    }

    pub(crate) fn div(&mut self, left: Reg, right: Reg) -> Reg {
        self.binary(BinaryOp::Div, left, right)
    }

    pub(crate) fn min(&mut self, left: Reg, right: Reg) -> Reg {
        self.binary(BinaryOp::Minimum, left, right)
    }

    pub(crate) fn max(&mut self, left: Reg, right: Reg) -> Reg {
        self.binary(BinaryOp::Maximum, left, right)
    }

    pub(crate) fn and(&mut self, left: Reg, right: Reg) -> Reg {
        self.binary(BinaryOp::And, left, right)
    }

    pub(crate) fn or(&mut self, left: Reg, right: Reg) -> Reg {
        self.binary(BinaryOp::Or, left, right)
    }

    pub(crate) fn not(&mut self, value: Reg) -> Reg {
        self.apply(Elementwise::Unary(UnaryOp::Not), &[value])
    }

    pub(crate) fn add_int(&mut self, value: Reg, amount: i64) -> Reg {
        let amount = self.int(amount);
        self.add(value, amount)
    }

    pub(crate) fn mul_int(&mut self, value: Reg, factor: i64) -> Reg {
        let factor = self.int(factor);
        self.mul(value, factor)
    }

    /// `⌈count / size⌉` for a count that is not negative and a positive size. It never overflows.
    pub(crate) fn div_ceil(&mut self, count: Reg, size: Reg) -> Reg {
        let padding = self.add_int(size, -1);
        let padded = self.add(count, padding);
        let [padded, size] = [padded, size].map(|value| self.cast(value, DType::U64));
        let quotient = self.div(padded, size);
        self.cast(quotient, DType::I64)
    }

    pub(crate) fn round_up(&mut self, count: Reg, multiple: u64) -> Reg {
        let multiple = self.size(multiple);
        let groups = self.div_ceil(count, multiple);
        self.mul(groups, multiple)
    }

    pub(crate) fn compare(&mut self, op: CompareOp, left: Reg, right: Reg) -> Reg {
        self.apply(Elementwise::Compare(op), &[left, right])
    }

    pub(crate) fn select(&mut self, condition: Reg, then: Reg, otherwise: Reg) -> Reg {
        self.apply(Elementwise::Select, &[condition, then, otherwise])
    }

    pub(crate) fn cast(&mut self, value: Reg, to: DType) -> Reg {
        self.map(Elementwise::Cast(to), &[value])
    }

    /// Whether `challenger` is strictly better in an `argmax` or `argmin`. NaN is best of all.
    pub(crate) fn beats(&mut self, search: ReduceOp, challenger: Reg, best: Reg) -> Reg {
        let no_better = if search == ReduceOp::ArgMax { CompareOp::Le } else { CompareOp::Ge };
        let (loses, is_beatable) =
            (self.compare(no_better, challenger, best), self.compare(CompareOp::Eq, best, best));
        let does_not_lose = self.not(loses);
        self.and(does_not_lose, is_beatable)
    }

    /// Both conditions, where None stands for true.
    pub(crate) fn both(&mut self, left: Option<Reg>, right: Option<Reg>) -> Option<Reg> {
        match (left, right) {
            (Some(left), Some(right)) => Some(self.and(left, right)),
            _ => left.or(right),
        }
    }

    pub(crate) fn shuffle(&mut self, first: Reg, second: Reg, picks: impl IntoIterator<Item = u32>) -> Reg {
        let picks: Vec<u32> = picks.into_iter().collect();
        let ty = Type::Data { dtype: self.dtype(first), lanes: picks.len() as u32 };
        self.define(
            ty,
            if let [lane] = picks[..] {
                Expr::Lane(first, lane)
            } else {
                Expr::Shuffle(first, second, picks)
            },
        )
    }

    pub(crate) fn add_word_products(&mut self, total: Reg, words: [Reg; 2], parts: DType) -> Reg {
        let lanes = self.lanes(total);
        let [left, right] = words.map(|words| self.splat(words, lanes));
        self.define(
            self.type_of(total),
            match parts {
                DType::I8 => Expr::AddWordProducts([total, right, left], DType::U8),
                _ => Expr::AddWordProducts([total, left, right], parts),
            },
        )
    }

    pub(crate) fn pointer_to(&mut self, address: Reg) -> Reg {
        self.define(Type::Pointer, Expr::PointerTo(address))
    }

    pub(crate) fn address_of(&mut self, pointer: Reg) -> Reg {
        self.define(Type::scalar(DType::I64), Expr::AddressOf(pointer))
    }
}

impl Arithmetic for Builder {
    type Value = Reg;

    fn constant(&mut self, value: Scalar) -> Reg {
        self.literal(value)
    }

    fn dtype(&self, value: Reg) -> DType {
        self.type_of(value).dtype()
    }

    fn apply(&mut self, op: Elementwise, operands: &[Reg]) -> Reg {
        let lanes = operands.iter().map(|&operand| self.lanes(operand)).max().unwrap_or(1);
        let operands: SmallVec<[Reg; 3]> =
            operands.iter().map(|&operand| self.splat(operand, lanes)).collect();
        if let Some(simpler) = self.simplify(op, &operands) {
            return self.splat(simpler, lanes);
        }
        if self.processor.is_gpu()
            && let Some(simpler) = self.narrow(op, &operands)
        {
            return simpler;
        }
        let ty = match self.type_of(operands[operands.len() - 1]) {
            Type::Pointer => Type::Pointer,
            Type::Data { dtype, .. } => Type::Data { dtype: op.result_dtype(dtype), lanes },
        };
        let result = self.define(ty, Expr::Map(op, operands));
        match self.facts(result) {
            Facts { low, high, .. } if low == high => self.literal(Scalar::from_bits(ty.dtype(), low as u64)),
            _ => result,
        }
    }

    /// One step of Newton's method rounds the hardware's estimate correctly, with no branch for subnormals.
    fn normal_reciprocal(&mut self, x: Reg) -> Option<Reg> {
        let fuses = !self.is_on_host(x) && self.processor != Processor::PORTABLE;
        (self.dtype(x) == DType::F32 && fuses).then(|| {
            let (estimate, one) =
                (self.intrinsic(Intrinsic::Reciprocal, &[x], DType::F32), self.literal(1.0_f32));
            let negated = self.apply(Elementwise::Unary(UnaryOp::Neg), &[x]);
            let error = self.apply(Elementwise::MulAdd, &[negated, estimate, one]);
            self.apply(Elementwise::MulAdd, &[estimate, error, estimate])
        })
    }

    fn underflows_slowly(&self) -> bool {
        matches!(self.processor, Processor::Cpu { underflows_slowly: true, .. })
    }

    fn scale_by_power_of_two(&mut self, x: Reg, n: Reg) -> Option<Reg> {
        let lanes = self.lanes(x).max(self.lanes(n));
        (matches!(self.processor, Processor::Cpu { scales_by_power_of_two: true, .. }) && lanes >= 4).then(
            || {
                let (x, n) = (self.splat(x, lanes), self.splat(n, lanes));
                self.define(self.type_of(x), Expr::ScaleByPowerOfTwo(x, n))
            },
        )
    }
}
