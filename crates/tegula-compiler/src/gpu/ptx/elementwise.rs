//! PTX for operations on single elements.

use tegula_ir::{BinaryOp, CompareOp, DType, Elementwise, UnaryOp};

use super::{Emitter, File, instruction};
use crate::facts::Facts;
use crate::machine::Reg;
use crate::machine::gpu::Intrinsic;

/// The type in which an instruction computes.
pub(super) fn arithmetic(dtype: DType) -> &'static str {
    match dtype {
        DType::Bool => "pred",
        DType::I8 | DType::I16 | DType::I32 => "s32",
        DType::U8 | DType::U16 | DType::U32 => "u32",
        // Only their bits are ever handled.
        DType::F8E4M3 | DType::F8E5M2 | DType::E8M0 => "u32",
        DType::I64 => "s64",
        _ => dtype.name(),
    }
}

impl Emitter<'_> {
    pub(super) fn elementwise(&mut self, op: Elementwise, operands: &[Reg], result: Reg) {
        use BinaryOp::{And, Maximum, Minimum, Or, Shr, Xor};
        let (out, dtype) = (self.name(result), self.dtype(operands[operands.len() - 1]));
        match op {
            Elementwise::Unary(op) => self.unary(op, &out, operands[0]),
            // These leave a narrow integer extended.
            Elementwise::Binary(op @ (And | Or | Xor | Shr | Minimum | Maximum)) => {
                return self.binary(op, &out, operands[0], operands[1]);
            }
            Elementwise::Binary(op) => self.binary(op, &out, operands[0], operands[1]),
            Elementwise::Compare(op) => return self.compare(op, &out, operands[0], operands[1]),
            Elementwise::MulAdd => {
                let [a, b, c] = [0, 1, 2].map(|place| self.operand(operands[place]));
                let name = if dtype.is_float() { "fma.rn" } else { "mad.lo" };
                instruction!(self, "{name}.{} {out}, {a}, {b}, {c}", arithmetic(dtype));
            }
            Elementwise::Select => return self.select(&out, operands),
            Elementwise::Bitcast(to) => self.bitcast(&out, operands[0], to),
            Elementwise::Cast(to) => self.cast(&out, operands[0], to),
            // The verifier has refused these.
            Elementwise::SaturatingCast(_) | Elementwise::Math(_) => {}
        }
        self.extend(&out, self.dtype(result));
    }

    /// Restores the upper bits of a narrow integer or an 8-bit float.
    fn extend(&mut self, name: &str, dtype: DType) {
        if File::of(dtype) == File::Word && dtype.bytes() < 4 {
            instruction!(self, "bfe.{} {name}, {name}, 0, {}", arithmetic(dtype), dtype.bits());
        }
    }

    fn unary(&mut self, op: UnaryOp, out: &str, operand: Reg) {
        let (x, dtype) = (self.operand(operand), self.dtype(operand));
        let (kind, bits) = (arithmetic(dtype), File::of(dtype).bits());
        match op {
            UnaryOp::Not => instruction!(self, "not.{bits} {out}, {x}"),
            UnaryOp::Neg if dtype.is_integer() => instruction!(self, "sub.{kind} {out}, 0, {x}"),
            UnaryOp::Neg => instruction!(self, "neg.{kind} {out}, {x}"),
            UnaryOp::Abs if kind.starts_with('u') => instruction!(self, "mov.{bits} {out}, {x}"),
            UnaryOp::Abs => instruction!(self, "abs.{kind} {out}, {x}"),
            UnaryOp::Floor => instruction!(self, "cvt.rmi.{kind}.{kind} {out}, {x}"),
            UnaryOp::Ceil => instruction!(self, "cvt.rpi.{kind}.{kind} {out}, {x}"),
            UnaryOp::RoundTiesEven => instruction!(self, "cvt.rni.{kind}.{kind} {out}, {x}"),
            UnaryOp::Sqrt => instruction!(self, "sqrt.rn.{kind} {out}, {x}"),
        }
    }

    fn binary(&mut self, op: BinaryOp, out: &str, left: Reg, right: Reg) {
        let (x, y, dtype) = (self.operand(left), self.operand(right), self.dtype(left));
        let (kind, bits) = (arithmetic(dtype), File::of(dtype).bits());
        // An explicit rounding keeps the driver from fusing a product with a sum.
        let rounding = if dtype.is_float() { ".rn" } else { "" };
        let name = match op {
            BinaryOp::Add => format!("add{rounding}.{kind}"),
            BinaryOp::Sub => format!("sub{rounding}.{kind}"),
            BinaryOp::Mul if dtype.is_float() => format!("mul.rn.{kind}"),
            BinaryOp::Mul => format!("mul.lo.{kind}"),
            BinaryOp::Div if dtype.is_float() => format!("div.rn.{kind}"),
            BinaryOp::Div | BinaryOp::Rem => return self.divide(op, out, [&x, &y], dtype),
            BinaryOp::Minimum | BinaryOp::And if dtype == DType::Bool => "and.pred".to_owned(),
            BinaryOp::Maximum | BinaryOp::Or if dtype == DType::Bool => "or.pred".to_owned(),
            BinaryOp::And => format!("and.{bits}"),
            BinaryOp::Or => format!("or.{bits}"),
            BinaryOp::Xor => format!("xor.{bits}"),
            BinaryOp::Shl => return instruction!(self, "shl.{bits} {out}, {x}, {}", self.shift_count(right)),
            BinaryOp::Shr => return instruction!(self, "shr.{kind} {out}, {x}, {}", self.shift_count(right)),
            BinaryOp::Minimum | BinaryOp::Maximum => {
                let propagation = if dtype == DType::F32 { ".NaN" } else { "" };
                format!("{}{propagation}.{kind}", if op == BinaryOp::Minimum { "min" } else { "max" })
            }
        };
        instruction!(self, "{name} {out}, {x}, {y}");
        if dtype == DType::F64 && matches!(op, BinaryOp::Minimum | BinaryOp::Maximum) {
            let is_nan = self.temporary(File::Predicate);
            instruction!(self, "setp.nan.f64 {is_nan}, {x}, {y}");
            instruction!(self, "selp.f64 {out}, 0d7FF8000000000000, {out}, {is_nan}");
        }
    }

    /// The hardware does not trap, but leaves the results for 0 and for −1 open.
    fn divide(&mut self, op: BinaryOp, out: &str, [x, y]: [&str; 2], dtype: DType) {
        let (kind, is_special) = (arithmetic(dtype), self.temporary(File::Predicate));
        instruction!(self, "div.{kind} {out}, {x}, {y}");
        instruction!(self, "setp.eq.{kind} {is_special}, {y}, 0");
        instruction!(self, "selp.{kind} {out}, 0, {out}, {is_special}");
        if dtype.is_signed_integer() {
            instruction!(self, "setp.eq.{kind} {is_special}, {y}, -1");
            instruction!(self, "@{is_special} sub.{kind} {out}, 0, {x}");
        }
        if op == BinaryOp::Rem {
            instruction!(self, "mul.lo.{kind} {out}, {out}, {y}");
            instruction!(self, "sub.{kind} {out}, {x}, {out}");
        }
    }

    fn shift_count(&mut self, count: Reg) -> String {
        let (dtype, wrapped) = (self.dtype(count), u64::from(self.dtype(count).bits() - 1));
        if let Some(constant) = self.program.constant(count) {
            return (constant.bits() & wrapped).to_string();
        }
        let (word, count) = (self.temporary(File::Word), self.name(count));
        let name = if dtype.bytes() == 8 { "cvt.u32.u64" } else { "mov.b32" };
        instruction!(self, "{name} {word}, {count}");
        instruction!(self, "and.b32 {word}, {word}, {wrapped}");
        word
    }

    fn compare(&mut self, op: CompareOp, out: &str, left: Reg, right: Reg) {
        let dtype = self.dtype(left);
        let [x, y] = [left, right].map(|operand| {
            if dtype != DType::Bool {
                return self.operand(operand);
            }
            let word = self.temporary(File::Word);
            self.cast(&word, operand, DType::U32);
            word
        });
        let relation = match op {
            CompareOp::Lt => "lt",
            CompareOp::Le => "le",
            CompareOp::Gt => "gt",
            CompareOp::Ge => "ge",
            CompareOp::Eq => "eq",
            CompareOp::Ne if dtype.is_float() => "neu",
            CompareOp::Ne => "ne",
        };
        let kind = if dtype == DType::Bool { "u32" } else { arithmetic(dtype) };
        instruction!(self, "setp.{relation}.{kind} {out}, {x}, {y}");
    }

    fn select(&mut self, out: &str, operands: &[Reg]) {
        let (condition, file) = (self.register(operands[0]), File::of(self.dtype(operands[1])));
        let [then, otherwise] = [1, 2].map(|place| self.bits(operands[place]));
        if file == File::Predicate {
            instruction!(self, "mov.pred {out}, {otherwise}");
            instruction!(self, "@{condition} mov.pred {out}, {then}");
        } else {
            instruction!(self, "selp.{} {out}, {then}, {otherwise}, {condition}", file.bits());
        }
    }

    fn bitcast(&mut self, out: &str, operand: Reg, to: DType) {
        let (x, from) = (self.register(operand), self.dtype(operand));
        match (File::of(from), File::of(to)) {
            (File::Predicate, File::Word) => self.cast(out, operand, to),
            (File::Half, File::Word) => instruction!(self, "cvt.u32.u16 {out}, {x}"),
            (File::Word, File::Half) => instruction!(self, "cvt.u16.u32 {out}, {x}"),
            (file, _) => instruction!(self, "mov.{} {out}, {x}", file.bits()),
        }
    }

    fn cast(&mut self, out: &str, operand: Reg, to: DType) {
        let (x, from) = (self.register(operand), self.dtype(operand));
        let (source, kind) = (arithmetic(from), arithmetic(to));
        let [zero, one] = match if to == DType::Bool { from } else { to } {
            DType::F32 => ["0f00000000", "0f3F800000"],
            DType::F64 => ["0d0000000000000000", "0d3FF0000000000000"],
            _ => ["0", "1"],
        };
        match (from.is_float(), to.is_float()) {
            _ if from == DType::Bool => instruction!(self, "selp.{kind} {out}, {one}, {zero}, {x}"),
            (true, _) if to == DType::Bool => instruction!(self, "setp.neu.{source} {out}, {x}, {zero}"),
            _ if to == DType::Bool => instruction!(self, "setp.ne.{source} {out}, {x}, 0"),
            (true, true) if to.bits() > from.bits() => instruction!(self, "cvt.{kind}.{source} {out}, {x}"),
            // The conversion of a narrow integer is slow. Beside 1.5 · 2²³, the last bit of an `f32` counts ones.
            (false, true) if from.bits() < 32 && to == DType::F32 => {
                let word = self.temporary(File::Word);
                instruction!(self, "add.s32 {word}, {x}, 0x4B400000");
                instruction!(self, "sub.rn.f32 {out}, {word}, 0f4B400000");
            }
            (_, true) => instruction!(self, "cvt.rn.{kind}.{source} {out}, {x}"),
            (true, false) => self.truncate(out, &x, from, to),
            (false, false) if File::of(from) == File::of(to) => {
                instruction!(self, "mov.{} {out}, {x}", File::of(to).bits())
            }
            (false, false) => instruction!(self, "cvt.{kind}.{source} {out}, {x}"),
        }
    }

    /// The instruction saturates at 32 or 64 bits, and gives 0 for NaN only from 32 bits to 32.
    fn truncate(&mut self, out: &str, x: &str, from: DType, to: DType) {
        let (source, kind) = (arithmetic(from), arithmetic(to));
        instruction!(self, "cvt.rzi.{kind}.{source} {out}, {x}");
        if from == DType::F64 || to.bytes() == 8 {
            let is_nan = self.temporary(File::Predicate);
            instruction!(self, "setp.nan.{source} {is_nan}, {x}, {x}");
            instruction!(self, "selp.{kind} {out}, 0, {out}, {is_nan}");
        }
        if to.bytes() < 4 {
            let range = Facts::of_type(to);
            instruction!(self, "max.{kind} {out}, {out}, {}", range.low);
            instruction!(self, "min.{kind} {out}, {out}, {}", range.high);
        }
    }

    pub(super) fn intrinsic(&mut self, op: Intrinsic, operands: &[Reg], result: Reg) {
        let (out, dtype) = (self.name(result), self.dtype(result));
        let parts: Vec<String> = operands.iter().map(|&operand| self.register(operand)).collect();
        match op {
            Intrinsic::Exp2 => instruction!(self, "ex2.approx.ftz.f32 {out}, {}", parts[0]),
            Intrinsic::Reciprocal => instruction!(self, "rcp.approx.ftz.f32 {out}, {}", parts[0]),
            Intrinsic::RoundPair(narrow) => {
                instruction!(self, "cvt.rn.{}x2.f32 {out}, {}, {}", narrow.name(), parts[1], parts[0])
            }
            Intrinsic::MulAddPair(narrow) => {
                instruction!(self, "fma.rn.{}x2 {out}, {}", narrow.name(), parts.join(", "))
            }
            Intrinsic::Pack if self.dtype(operands[0]).is_half_float() => {
                instruction!(self, "mov.b32 {out}, {{{}, {}}}", parts[0], parts[1]);
            }
            Intrinsic::Pack => {
                let width = 32 / parts.len();
                instruction!(self, "mov.b32 {out}, {}", parts[0]);
                for (place, part) in parts.iter().enumerate().skip(1) {
                    instruction!(self, "bfi.b32 {out}, {part}, {out}, {}, {width}", place * width);
                }
            }
            Intrinsic::Part(place) if dtype.is_half_float() => {
                let mut halves = [self.temporary(File::Half), out];
                halves.rotate_left(1 - place as usize);
                instruction!(self, "mov.b32 {{{}, {}}}, {}", halves[0], halves[1], parts[0]);
            }
            Intrinsic::Part(place) => {
                instruction!(
                    self,
                    "bfe.{} {out}, {}, {}, {}",
                    arithmetic(dtype),
                    parts[0],
                    place * dtype.bits(),
                    dtype.bits()
                );
            }
        }
    }
}
