//! Elementwise primitives, with the language's answers where LLVM's are undefined.

use tegula_ir::scalar::evaluate;
use tegula_ir::{BinaryOp, CompareOp, DType, Elementwise, Scalar, UnaryOp};

use super::Emitter;
use super::syntax::{Operand, constant, overload, type_name, vector_of};
use crate::cpu::Isa;
use crate::machine::{Expr, Reg, Type};

impl Emitter<'_> {
    pub(super) fn elementwise(&mut self, op: Elementwise, regs: &[Reg], result: Type) -> Operand {
        let (operands, ty) = (self.operands(regs), self.ty(regs[0]));
        match op {
            Elementwise::Unary(op) => self.unary(op, &operands[0], ty),
            Elementwise::Binary(op) if ty.dtype().is_float() => self.float_binary(op, regs[0], regs[1]),
            Elementwise::Binary(op @ (BinaryOp::Div | BinaryOp::Rem))
                if let Some(Expr::Splat(divisor)) = self.program.regs[regs[1]].expr =>
            {
                self.divide_by_scalar(op == BinaryOp::Rem, &operands, divisor, ty)
            }
            Elementwise::Binary(op) => self.integer_binary(op, &operands[0], &operands[1], ty),
            Elementwise::Compare(op) => self.compare(op, &operands[0], &operands[1], ty),
            Elementwise::MulAdd if ty.dtype().is_float() => self.overloaded("fma", &operands, ty),
            Elementwise::MulAdd => {
                let product = self.instruction("mul", &operands[0], &operands[1]);
                self.instruction("add", &product, &operands[2])
            }
            Elementwise::Select => self.select(&operands[0], &operands[1], &operands[2]),
            Elementwise::Bitcast(_) => self.convert("bitcast", &operands[0], &type_name(result)),
            // The verifier has ruled out the last two.
            Elementwise::Cast(_) | Elementwise::SaturatingCast(_) | Elementwise::Math(_) => {
                self.cast(&operands[0], ty, result)
            }
        }
    }

    /// AVX-512's `vscalef`, on as many registers as the vector takes.
    pub(super) fn scale(&mut self, x: Operand, n: Operand, ty: Type) -> Operand {
        let (dtype, lanes) = (ty.dtype(), ty.lanes());
        let bits = lanes * dtype.bits();
        if bits > 512 {
            let half = Type::Data { dtype, lanes: lanes / 2 };
            let all: Vec<u32> = (0..lanes).collect();
            let [low, high] = [&all[..all.len() / 2], &all[all.len() / 2..]].map(|picks| {
                let (x, n) = (self.shuffle(&x, &x, half, picks), self.shuffle(&n, &n, half, picks));
                self.scale(x, n, half)
            });
            return self.shuffle(&low, &high, ty, &all);
        }
        let every_lane = Operand::new(if lanes == 16 { "i16" } else { "i8" }, -1);
        let current_rounding = (bits == 512).then(|| Operand::new("i32", 4));
        let arguments: Vec<Operand> =
            [x.clone(), n, x, every_lane].into_iter().chain(current_rounding).collect();
        let kind = if dtype == DType::F32 { "ps" } else { "pd" };
        self.intrinsic(&type_name(ty), &format!("x86.avx512.mask.scalef.{kind}.{bits}"), &arguments)
    }

    pub(super) fn instruction(&mut self, opcode: &str, left: &Operand, right: &Operand) -> Operand {
        self.assign(&left.ty, format!("{opcode} {left}, {}", right.name))
    }

    fn overloaded(&mut self, name: &str, arguments: &[Operand], ty: Type) -> Operand {
        self.intrinsic(&type_name(ty), &format!("{name}.{}", overload(ty)), arguments)
    }

    fn unary(&mut self, op: UnaryOp, x: &Operand, ty: Type) -> Operand {
        let dtype = ty.dtype();
        let intrinsic = match op {
            UnaryOp::Neg if dtype.is_float() => return self.assign(&x.ty, format!("fneg {x}")),
            UnaryOp::Neg => return self.instruction("sub", &Operand::zero(&x.ty), x),
            UnaryOp::Not => return self.instruction("xor", x, &integer(-1, ty)),
            UnaryOp::Abs if dtype.is_signed_integer() => {
                return self.overloaded("abs", &[x.clone(), Operand::new("i1", false)], ty);
            }
            _ if !dtype.is_float() => return x.clone(),
            UnaryOp::Abs => "fabs",
            UnaryOp::Floor => "floor",
            UnaryOp::Ceil => "ceil",
            UnaryOp::RoundTiesEven => "roundeven",
            UnaryOp::Sqrt => "sqrt",
        };
        self.overloaded(intrinsic, std::slice::from_ref(x), ty)
    }

    fn float_binary(&mut self, op: BinaryOp, left: Reg, right: Reg) -> Operand {
        let opcode = match op {
            BinaryOp::Add => "fadd",
            BinaryOp::Sub => "fsub",
            BinaryOp::Mul => "fmul",
            BinaryOp::Minimum | BinaryOp::Maximum => {
                return self.float_extreme(op == BinaryOp::Maximum, left, right);
            }
            _ => "fdiv",
        };
        self.instruction(opcode, &self.operand(left), &self.operand(right))
    }

    /// x86 gives its second operand if either is NaN, so only the first needs a test, and a constant needs none.
    fn float_extreme(&mut self, maximum: bool, left: Reg, right: Reg) -> Operand {
        let ty = self.ty(left);
        if self.isa == Isa::Neon {
            return self.overloaded(
                if maximum { "maximum" } else { "minimum" },
                &self.operands(&[left, right]),
                ty,
            );
        }
        let is_number = |reg| {
            let equals_itself =
                |value| evaluate(Elementwise::Compare(CompareOp::Eq), &[value, value]).bits() != 0;
            self.program.constant(reg).is_some_and(equals_itself)
        };
        let (first, second) = if is_number(right) { (right, left) } else { (left, right) };
        let needs_test = !is_number(first);
        let (first, second) = (self.operand(first), self.operand(second));
        let first_wins =
            self.compare(if maximum { CompareOp::Gt } else { CompareOp::Lt }, &first, &second, ty);
        let extreme = self.select(&first_wins, &first, &second);
        if !needs_test {
            return extreme;
        }
        let is_nan = self.compare(CompareOp::Ne, &first, &first, ty);
        self.select(&is_nan, &first, &extreme)
    }

    fn integer_binary(&mut self, op: BinaryOp, left: &Operand, right: &Operand, ty: Type) -> Operand {
        let signed = ty.dtype().is_signed_integer();
        let opcode = match op {
            BinaryOp::Add => "add",
            BinaryOp::Sub => "sub",
            BinaryOp::Mul => "mul",
            BinaryOp::And => "and",
            BinaryOp::Or => "or",
            BinaryOp::Xor => "xor",
            BinaryOp::Div | BinaryOp::Rem => return self.divide(op == BinaryOp::Rem, left, right, ty),
            BinaryOp::Shl | BinaryOp::Shr => {
                let count = self.instruction("and", right, &integer(i64::from(ty.dtype().bits()) - 1, ty));
                let right_shift = if signed { "ashr" } else { "lshr" };
                return self.instruction(if op == BinaryOp::Shl { "shl" } else { right_shift }, left, &count);
            }
            BinaryOp::Minimum | BinaryOp::Maximum => {
                let name =
                    [if signed { "s" } else { "u" }, if op == BinaryOp::Minimum { "min" } else { "max" }];
                return self.overloaded(&name.concat(), &[left.clone(), right.clone()], ty);
            }
        };
        self.instruction(opcode, left, right)
    }

    /// A vector is divided a lane at a time, unless the divisor turns out to be a power of two, as the size of a
    /// page or a group mostly is.
    fn divide_by_scalar(&mut self, remainder: bool, operands: &[Operand], scalar: Reg, ty: Type) -> Operand {
        let (one_ty, scalar) = (self.ty(scalar), self.operand(scalar));
        let (dividend, divisor, signed) = (&operands[0], &operands[1], ty.dtype().is_signed_integer());
        let below = self.instruction("add", &scalar, &integer(-1, one_ty));
        let shared = self.instruction("and", &scalar, &below);
        let has_one_bit = self.compare(CompareOp::Eq, &shared, &integer(0, one_ty), one_ty);
        let is_positive = self.compare(CompareOp::Gt, &scalar, &integer(0, one_ty), one_ty);
        let is_power = self.instruction("and", &has_one_bit, &is_positive);
        let mut results = self.either(&is_power, |this, is_power| {
            if !is_power {
                return vec![this.divide(remainder, dividend, divisor, ty)];
            }
            let count = this.overloaded("cttz", &[scalar.clone(), Operand::new("i1", true)], one_ty);
            let [count, below] = [&count, &below].map(|scalar| this.splat(scalar, ty));
            let is_negative = this.compare(CompareOp::Lt, dividend, &integer(0, ty), ty);
            let raised = this.instruction("add", dividend, &below);
            let towards_zero = this.select(&is_negative, &raised, dividend);
            let quotient = this.instruction(if signed { "ashr" } else { "lshr" }, &towards_zero, &count);
            if !remainder {
                return vec![quotient];
            }
            let taken = this.instruction("shl", &quotient, &count);
            vec![this.instruction("sub", dividend, &taken)]
        });
        results.remove(0)
    }

    /// Divides by 1 wherever the processor would trap, and then puts the answer right.
    fn divide(&mut self, remainder: bool, dividend: &Operand, divisor: &Operand, ty: Type) -> Operand {
        let (signed, zero) = (ty.dtype().is_signed_integer(), integer(0, ty));
        let by_zero = self.compare(CompareOp::Eq, divisor, &zero, ty);
        let by_minus_one = signed.then(|| self.compare(CompareOp::Eq, divisor, &integer(-1, ty), ty));
        let traps =
            by_minus_one.as_ref().map_or(by_zero.clone(), |other| self.instruction("or", &by_zero, other));
        let safe_divisor = self.select(&traps, &integer(1, ty), divisor);
        let opcode = [if signed { "s" } else { "u" }, if remainder { "rem" } else { "div" }].concat();
        let mut result = self.instruction(&opcode, dividend, &safe_divisor);
        if let Some(by_minus_one) = by_minus_one.filter(|_| !remainder) {
            let negated = self.instruction("sub", &zero, dividend);
            result = self.select(&by_minus_one, &negated, &result);
        }
        self.select(&by_zero, if remainder { dividend } else { &zero }, &result)
    }

    fn compare(&mut self, op: CompareOp, left: &Operand, right: &Operand, ty: Type) -> Operand {
        let relation = match op {
            CompareOp::Lt => "lt",
            CompareOp::Le => "le",
            CompareOp::Gt => "gt",
            CompareOp::Ge => "ge",
            CompareOp::Eq => "eq",
            CompareOp::Ne => "ne",
        };
        let test = match (op, ty.dtype()) {
            (CompareOp::Ne, dtype) if dtype.is_float() => "fcmp u",
            (_, dtype) if dtype.is_float() => "fcmp o",
            (CompareOp::Eq | CompareOp::Ne, _) => "icmp ",
            (_, dtype) if dtype.is_signed_integer() => "icmp s",
            _ => "icmp u",
        };
        self.assign(vector_of("i1", ty.lanes()), format!("{test}{relation} {left}, {}", right.name))
    }

    fn cast(&mut self, x: &Operand, from: Type, to: Type) -> Operand {
        let (source, target) = (from.dtype(), to.dtype());
        let halves = vector_of("half", to.lanes());
        let opcode = match (source, target) {
            (_, DType::Bool) => return self.compare(CompareOp::Ne, x, &Operand::zero(&x.ty), from),
            (DType::F16, _) => {
                let half = self.convert("bitcast", x, &halves);
                return self.convert("fpext", &half, &type_name(to));
            }
            (_, DType::F16) => {
                let half = self.convert("fptrunc", x, &halves);
                return self.convert("bitcast", &half, &type_name(to));
            }
            (DType::F32, DType::F64) => "fpext",
            (DType::F64, DType::F32) => "fptrunc",
            _ if source.is_float() => return self.float_to_integer(x, from, to),
            _ if target.is_float() && source.is_signed_integer() => "sitofp",
            _ if target.is_float() => "uitofp",
            (DType::Bool, _) => "zext",
            _ if source.bytes() == target.bytes() => return x.clone(),
            _ if source.bytes() > target.bytes() => "trunc",
            _ if source.is_signed_integer() => "sext",
            _ => "zext",
        };
        self.convert(opcode, x, &type_name(to))
    }

    /// Rust's `as`. LLVM has an intrinsic for it, but on x86 it works a lane at a time.
    fn float_to_integer(&mut self, x: &Operand, from: Type, to: Type) -> Operand {
        let (target, lanes) = (to.dtype(), to.lanes());
        let signed = target.is_signed_integer();
        let limit = 2f64.powi(target.bits().cast_signed() - i32::from(signed));
        let mut result = self.convert(if signed { "fptosi" } else { "fptoui" }, x, &type_name(to));
        for (beyond, bound) in [(CompareOp::Ge, limit), (CompareOp::Le, if signed { -limit } else { 0.0 })] {
            let bound_as =
                |dtype| constant(evaluate(Elementwise::Cast(dtype), &[Scalar::from(bound)]), lanes);
            let saturates = self.compare(beyond, x, &bound_as(from.dtype()), from);
            result = self.select(&saturates, &bound_as(target), &result);
        }
        let is_nan = self.compare(CompareOp::Ne, x, x, from);
        self.select(&is_nan, &integer(0, to), &result)
    }
}

pub(super) fn integer(value: i64, ty: Type) -> Operand {
    constant(Scalar::from_bits(ty.dtype(), value.cast_unsigned()), ty.lanes())
}
