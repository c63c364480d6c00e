//! WGSL for operations on single elements.

use tegula_ir::scalar::evaluate;
use tegula_ir::{BinaryOp, CompareOp, DType, Elementwise, Scalar, UnaryOp};

use super::cast::extended;
use super::{Emitter, Kind, Obstacle};
use crate::machine::{Expr, Reg};

impl Emitter<'_> {
    pub(super) fn elementwise(&mut self, op: Elementwise, operands: &[Reg]) -> String {
        let dtype = self.dtype(operands[operands.len() - 1]);
        let values: Vec<String> = operands.iter().map(|&operand| self.value(operand)).collect();
        match (op, &values[..]) {
            (Elementwise::Select, [condition, then, otherwise]) if self.resembles_extreme(operands) => {
                let hide = if dtype == DType::F32 { "rounded" } else { "rounded_double" };
                format!("select({otherwise}, {hide}({then}), {condition})")
            }
            (Elementwise::Select, [condition, then, otherwise]) => {
                format!("select({otherwise}, {then}, {condition})")
            }
            (Elementwise::Bitcast(to), _) => self.bitcast(operands[0], to),
            (Elementwise::Cast(to), _) => self.cast(operands[0], to),
            _ if dtype.is_narrow_float() => self.refuse(Obstacle::Unexpected),
            (Elementwise::Compare(op), [x, _]) if operands[0] == operands[1] => {
                let is_nan = format!("is_nan_{}({x})", Kind::of(dtype).name());
                match op {
                    CompareOp::Lt | CompareOp::Gt => "false".to_owned(),
                    CompareOp::Ne => is_nan,
                    _ => format!("!{is_nan}"),
                }
            }
            (Elementwise::Compare(op), [x, y]) => self.compare(op, x, y, dtype),
            (Elementwise::Unary(op), [x]) => extended(self.unary(op, x, dtype), dtype),
            (Elementwise::Binary(op), _) if dtype.is_float() => self.on_floats(op, operands[0], operands[1]),
            (Elementwise::Binary(op @ (BinaryOp::Shl | BinaryOp::Shr)), [x, _]) => {
                extended(self.shift(op, x, operands[1]), dtype)
            }
            (Elementwise::Binary(op), [x, y]) => extended(self.on_integers(op, x, y, dtype), dtype),
            (Elementwise::MulAdd, [x, y, z]) if dtype.is_float() => format!("fma({x}, {y}, {z})"),
            (Elementwise::MulAdd, [x, y, z]) => {
                extended(self.sum(&self.on_integers(BinaryOp::Mul, x, y, dtype), z, dtype), dtype)
            }
            _ => self.refuse(Obstacle::Unexpected),
        }
    }

    fn unary(&self, op: UnaryOp, x: &str, dtype: DType) -> String {
        let negated = || self.on_integers(BinaryOp::Sub, &self.literal(Scalar::zero(dtype)), x, dtype);
        match op {
            UnaryOp::Not if dtype == DType::Bool => format!("!{x}"),
            UnaryOp::Not => format!("~{x}"),
            UnaryOp::Neg if dtype.is_float() => format!("-{x}"),
            UnaryOp::Neg => negated(),
            UnaryOp::Abs if dtype.is_float() => format!("abs({x})"),
            UnaryOp::Abs => {
                format!(
                    "select({x}, {}, {})",
                    negated(),
                    self.less(x, &self.literal(Scalar::zero(dtype)), dtype)
                )
            }
            UnaryOp::Floor => format!("floor({x})"),
            UnaryOp::Ceil => format!("ceil({x})"),
            UnaryOp::RoundTiesEven if dtype == DType::F64 => format!("round_double({x})"),
            UnaryOp::RoundTiesEven => format!("round({x})"),
            UnaryOp::Sqrt => format!("sqrt({x})"),
        }
    }

    fn on_floats(&mut self, op: BinaryOp, left: Reg, right: Reg) -> String {
        let kind = Kind::of(self.dtype(left)).name();
        // A driver would take `x - x` for zero, and `x / x` for one.
        let is_arithmetic = !matches!(op, BinaryOp::Minimum | BinaryOp::Maximum);
        let may_cancel =
            matches!(op, BinaryOp::Sub | BinaryOp::Div) && self.program.constant(right).is_none();
        let distinct = may_cancel.then(|| format!("distinct_{kind}({})", self.value(right)));
        let mut guarded = |operand| match is_arithmetic && self.needs_rounding(operand) {
            true if kind == "f32" => format!("rounded({})", self.value(operand)),
            true => format!("rounded_double({})", self.value(operand)),
            false => self.value(operand),
        };
        let (x, y) = (guarded(left), distinct.unwrap_or_else(|| guarded(right)));
        // `min` and `max` may drop a NaN, and a driver makes them of a comparison and a selection too.
        let keeping_nan = |extreme: &str| {
            let variables = [(left, &x), (right, &y)].into_iter().filter(|&(reg, _)| self.may_be_nan(reg));
            variables.fold(format!("{extreme}({x}, {y})"), |others, (_, own)| {
                format!("select({others}, {own}, is_nan_{kind}({own}))")
            })
        };
        match op {
            BinaryOp::Add => format!("{x} + {y}"),
            BinaryOp::Sub => format!("{x} - {y}"),
            BinaryOp::Mul => format!("{x} * {y}"),
            BinaryOp::Div => format!("{x} / {y}"),
            BinaryOp::Minimum => keeping_nan("min"),
            BinaryOp::Maximum => keeping_nan("max"),
            _ => self.refuse(Obstacle::Unexpected),
        }
    }

    fn may_be_nan(&self, reg: Reg) -> bool {
        let is_nan = |constant| evaluate(Elementwise::Compare(CompareOp::Ne), &[constant; 2]).bits() != 0;
        self.program.constant(reg).is_none_or(is_nan)
    }

    /// Whether a selection is between the two floats that its condition compares.
    fn resembles_extreme(&self, operands: &[Reg]) -> bool {
        matches!(&self.program.regs[operands[0]].expr, Some(Expr::Map(Elementwise::Compare(_), compared))
            if matches!(self.dtype(operands[1]), DType::F32 | DType::F64)
                && operands[1..].iter().all(|arm| compared.contains(arm)))
    }

    /// WGSL lets a driver fuse and regroup, and drivers do both. That would give a product two values, one rounded and
    /// one not, and it would cancel the sums with which the maths functions round and find their errors.
    fn needs_rounding(&self, operand: Reg) -> bool {
        use BinaryOp::{Add, Div, Mul, Sub};
        let Some(Expr::Map(op, _)) = &self.program.regs[operand].expr else { return false };
        matches!(
            op,
            Elementwise::Binary(Add | Sub | Mul | Div)
                | Elementwise::Unary(UnaryOp::Neg)
                | Elementwise::MulAdd
        )
    }

    /// Also on `bool`s.
    fn on_integers(&self, op: BinaryOp, x: &str, y: &str, dtype: DType) -> String {
        let infix = |operator: &str, of_pairs: &str| match self.is_pair(dtype) {
            true => format!("{of_pairs}({x}, {y})"),
            false => format!("({x} {operator} {y})"),
        };
        match op {
            BinaryOp::Add => infix("+", "wide_add"),
            BinaryOp::Sub => infix("-", "wide_subtract"),
            BinaryOp::Mul => infix("*", "wide_multiply"),
            BinaryOp::Div => {
                let width = if Kind::of(dtype) == Kind::Wide { "wide_" } else { "" };
                format!("{width}divide{}({x}, {y})", if dtype.is_signed_integer() { "_signed" } else { "" })
            }
            BinaryOp::Rem => {
                let taken =
                    self.on_integers(BinaryOp::Mul, &self.on_integers(BinaryOp::Div, x, y, dtype), y, dtype);
                self.on_integers(BinaryOp::Sub, x, &taken, dtype)
            }
            BinaryOp::Minimum => format!("select({y}, {x}, {})", self.less(x, y, dtype)),
            BinaryOp::Maximum => format!("select({x}, {y}, {})", self.less(x, y, dtype)),
            BinaryOp::And => format!("({x} & {y})"),
            BinaryOp::Or => format!("({x} | {y})"),
            _ if dtype == DType::Bool => format!("({x} != {y})"),
            _ => format!("({x} ^ {y})"),
        }
    }

    fn shift(&mut self, op: BinaryOp, x: &str, count: Reg) -> String {
        let (dtype, wrapped) = (self.dtype(count), self.dtype(count).bits() - 1);
        let count = match self.program.constant(count) {
            Some(constant) => format!("{}u", constant.bits() as u32 & wrapped),
            None => format!("({} & {wrapped}u)", self.words(count)[0]),
        };
        match (op, dtype.is_signed_integer()) {
            (BinaryOp::Shl, _) if self.is_pair(dtype) => format!("wide_shift_left({x}, {count})"),
            (BinaryOp::Shl, _) => format!("{x} << {count}"),
            (_, true) if Kind::of(dtype) == Kind::Wide => format!("wide_shift_signed({x}, {count})"),
            (_, true) => format!("bitcast<u32>(bitcast<i32>({x}) >> {count})"),
            _ if self.is_pair(dtype) => format!("wide_shift_right({x}, {count})"),
            _ => format!("{x} >> {count}"),
        }
    }

    fn compare(&self, op: CompareOp, x: &str, y: &str, dtype: DType) -> String {
        let equal = if self.is_pair(dtype) { format!("all({x} == {y})") } else { format!("({x} == {y})") };
        match op {
            CompareOp::Eq => equal,
            // On Vulkan, `!=` is false for NaN.
            CompareOp::Ne => format!("!{equal}"),
            CompareOp::Lt => self.less(x, y, dtype),
            CompareOp::Gt => self.less(y, x, dtype),
            CompareOp::Le if dtype.is_float() => format!("{x} <= {y}"),
            CompareOp::Ge if dtype.is_float() => format!("{x} >= {y}"),
            CompareOp::Le => format!("!{}", self.less(y, x, dtype)),
            CompareOp::Ge => format!("!{}", self.less(x, y, dtype)),
        }
    }

    pub(super) fn less(&self, x: &str, y: &str, dtype: DType) -> String {
        match (Kind::of(dtype), dtype.is_signed_integer()) {
            (Kind::Bool, _) => format!("(!{x} & {y})"),
            (Kind::Word, true) => format!("(bitcast<i32>({x}) < bitcast<i32>({y}))"),
            (Kind::Wide, true) => format!("wide_less_signed({x}, {y})"),
            (Kind::Wide, false) => format!("wide_less({x}, {y})"),
            _ => format!("({x} < {y})"),
        }
    }

    pub(super) fn sum(&self, x: &str, y: &str, dtype: DType) -> String {
        self.on_integers(BinaryOp::Add, x, y, dtype)
    }

    fn is_pair(&self, dtype: DType) -> bool {
        Kind::of(dtype) == Kind::Wide && !self.features.u64
    }
}
