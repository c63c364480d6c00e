//! The builder's operations for a GPU's threads.

use smallvec::SmallVec;
use tegula_ir::scalar::Arithmetic;
use tegula_ir::{BinaryOp, DType, Elementwise, MathFn, Scalar};

use super::gpu::{Instruction, Intrinsic};
use super::{Builder, Expr, Processor, Reg, Statement, Type};

/// Registers that may change.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Variables(pub(crate) Vec<Reg>);

impl Builder {
    /// Appends an instruction that runs in the threads where `guard` holds.
    pub(crate) fn issue(
        &mut self,
        op: Instruction,
        operands: &[Reg],
        guard: Option<Reg>,
        results: &[DType],
    ) -> Vec<Reg> {
        let known = guard.and_then(|guard| self.as_constant(guard)).map(|guard| guard.bits() != 0);
        if known == Some(false) {
            return results.iter().map(|&dtype| self.literal(Scalar::zero(dtype))).collect();
        }
        let results: Vec<Reg> =
            results.iter().map(|&dtype| self.result_of_type(Type::scalar(dtype))).collect();
        let guard = guard.filter(|_| known.is_none());
        self.push(Statement::Instruction {
            op,
            operands: operands.to_vec(),
            guard,
            results: results.clone(),
        });
        results
    }

    pub(crate) fn effect(&mut self, op: Instruction, operands: &[Reg]) {
        self.issue(op, operands, None, &[]);
    }

    pub(crate) fn declare(&mut self, dtype: DType, count: usize) -> Variables {
        Variables(self.issue(Instruction::Declare, &[], None, &vec![dtype; count]))
    }

    pub(crate) fn variables_of(&mut self, values: &[Reg]) -> Variables {
        let dtypes: Vec<DType> = values.iter().map(|&value| self.dtype(value)).collect();
        let variables = Variables(self.issue(Instruction::Declare, &[], None, &dtypes));
        self.assign(&variables, values);
        variables
    }

    pub(crate) fn assign(&mut self, variables: &Variables, values: &[Reg]) {
        self.effect(Instruction::Assign, &[&variables.0, values].concat());
    }

    pub(crate) fn read(&mut self, variables: &Variables) -> Vec<Reg> {
        let dtypes: Vec<DType> = variables.0.iter().map(|&variable| self.dtype(variable)).collect();
        self.issue(Instruction::Read, &variables.0, None, &dtypes)
    }

    /// The two operands that stand for an address in global memory.
    pub(crate) fn global_address(&mut self, address: Reg) -> [Reg; 2] {
        if self.processor == Processor::PORTABLE {
            self.shared_address(address)
        } else {
            self.displaced(address)
        }
    }

    pub(crate) fn shared_address(&mut self, address: Reg) -> [Reg; 2] {
        let [base, displacement] = self.displaced(address);
        [self.low_half(base), displacement]
    }

    fn displaced(&mut self, address: Reg) -> [Reg; 2] {
        match self.split_addend(address) {
            (Some(base), displacement) if displacement.unsigned_abs() < 1 << 23 => {
                [base, self.int(displacement)]
            }
            _ => [address, self.int(0)],
        }
    }

    /// The value that the lane whose number differs in `lanes` has.
    pub(crate) fn exchange(&mut self, value: Reg, lanes: u32) -> Reg {
        let dtype = self.dtype(value);
        match dtype.bytes() {
            _ if self.is_on_host(value) => value,
            4 => self.issue(Instruction::Exchange(lanes), &[value], None, &[dtype])[0],
            8 => {
                let (bits, width) = (self.bitcast(value, DType::U64), self.literal(32_u64));
                let [low, high] = [bits, self.binary(BinaryOp::Shr, bits, width)].map(|half| {
                    let half = self.cast(half, DType::U32);
                    let other = self.exchange(half, lanes);
                    self.cast(other, DType::U64)
                });
                let high = self.binary(BinaryOp::Shl, high, width);
                let bits = self.or(low, high);
                self.bitcast(bits, dtype)
            }
            _ if dtype.is_float() => {
                let bits = self.bitcast(value, dtype.as_unsigned());
                let other = self.exchange(bits, lanes);
                self.bitcast(other, dtype)
            }
            _ => {
                let word = self.cast(value, DType::I32);
                let other = self.exchange(word, lanes);
                self.cast(other, dtype)
            }
        }
    }

    pub(crate) fn bitcast(&mut self, value: Reg, to: DType) -> Reg {
        self.apply(Elementwise::Bitcast(to), &[value])
    }

    /// It selects before a rounding, so that pairs of elements are still rounded together.
    pub(crate) fn zero_unless(&mut self, condition: Reg, value: Reg) -> Reg {
        let wide = self.before_rounding(value).unwrap_or(value);
        let zero = self.literal(Scalar::zero(self.dtype(wide)));
        let selected = self.select(condition, wide, zero);
        self.cast(selected, self.dtype(value))
    }

    /// An `f32` that rounds to `narrow`.
    pub(crate) fn unrounded(&mut self, narrow: Reg) -> Reg {
        self.before_rounding(narrow).unwrap_or_else(|| self.cast(narrow, DType::F32))
    }

    pub(super) fn before_rounding(&self, narrow: Reg) -> Option<Reg> {
        match self.expr(narrow)? {
            Expr::Map(Elementwise::Cast(DType::F16 | DType::BF16), wide) => Some(wide[0]),
            _ => None,
        }
    }

    /// What `factor` was multiplied by, if that is how `product` was made.
    pub(crate) fn other_factor(&self, product: Reg, factor: Reg) -> Option<Reg> {
        match self.expr(product)? {
            Expr::Map(Elementwise::Binary(BinaryOp::Mul), factors) => {
                Some(factors[1 - factors.iter().position(|&own| own == factor)?])
            }
            _ => None,
        }
    }

    pub(super) fn intrinsic(&mut self, op: Intrinsic, operands: &[Reg], dtype: DType) -> Reg {
        self.define(Type::scalar(dtype), Expr::Intrinsic(op, SmallVec::from_slice(operands)))
    }

    /// The `f32` that `wide` becomes on its way through `bf16`, which holds every 8-bit integer.
    fn rounded_to_bf16(&mut self, wide: Reg) -> Reg {
        if matches!(self.expr(wide), Some(Expr::Map(Elementwise::Cast(_), source)) if self.dtype(source[0]).bits() == 8)
        {
            return wide;
        }
        let zero = self.literal(0.0_f32);
        let on_top = self.intrinsic(Intrinsic::RoundPair(DType::BF16), &[zero, wide], DType::U32);
        self.bitcast(on_top, DType::F32)
    }

    /// The operations that a GPU has, and that others expand.
    pub(super) fn map_natively(&mut self, op: Elementwise, x: Reg) -> Option<Reg> {
        match (op, self.dtype(x), self.expr(x)) {
            _ if self.is_on_host(x) => None,
            (Elementwise::Math(MathFn::Exp2Approx), DType::F32, _) => {
                Some(self.intrinsic(Intrinsic::Exp2, &[x], DType::F32))
            }
            // This is how WGSL defines its accuracy.
            (Elementwise::Math(MathFn::Exp), DType::F32, _) if self.processor == Processor::PORTABLE => {
                let scale = self.literal(std::f32::consts::LOG2_E);
                let exponent = self.mul(x, scale);
                Some(self.intrinsic(Intrinsic::Exp2, &[exponent], DType::F32))
            }
            (Elementwise::Cast(DType::BF16), from, _)
                if from == DType::F32 || (from.is_integer() && from.bits() < 32) =>
            {
                let wide = self.cast(x, DType::F32);
                Some(self.apply(op, &[wide]))
            }
            (Elementwise::Cast(DType::F32), DType::BF16, _) if let Some(wide) = self.before_rounding(x) => {
                Some(self.rounded_to_bf16(wide))
            }
            (
                Elementwise::Cast(DType::F32),
                DType::BF16,
                Some(Expr::Intrinsic(Intrinsic::Part(place), word)),
            ) => {
                let (word, (op, operand)) = (
                    word[0],
                    if *place == 0 { (BinaryOp::Shl, 16_u32) } else { (BinaryOp::And, 0xffff_0000) },
                );
                let operand = self.literal(operand);
                let bits = self.binary(op, word, operand);
                Some(self.bitcast(bits, DType::F32))
            }
            _ => None,
        }
    }
}
