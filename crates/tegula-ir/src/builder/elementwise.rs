//! Constants and elementwise operations.

use smallvec::SmallVec;

use super::{Builder, Checked};
use crate::scalar::evaluate;
use crate::{Axis, BinaryOp, CompareOp, DType, Elementwise, MathFn, Scalar, UnaryOp, Value};

impl Builder {
    /// A tile with no axes that holds `constant`.
    pub fn constant(&mut self, constant: impl Into<Scalar>) -> Value {
        self.attempt_tile(|builder| Ok(builder.emit_constant(constant)))
    }

    /// What the user wrote, as a `dtype`. A float is rounded once; any other type must hold it exactly.
    pub fn literal(&mut self, written: impl Into<Scalar>, dtype: DType) -> Value {
        let written = written.into();
        self.attempt_tile(|builder| {
            if written.dtype() == dtype {
                return Ok(builder.emit_constant(written));
            }
            builder.check_not_read_only(dtype, "a literal cannot be converted to it")?;
            let converted = evaluate(Elementwise::Cast(dtype), &[written]);
            match written.as_integer() {
                _ if dtype.is_float() => Ok(builder.emit_constant(converted)),
                Some(number) if converted.as_integer() == Some(number) => {
                    Ok(builder.emit_constant(converted))
                }
                Some(number) => Err(builder
                    .error(format!("the literal {number} does not fit in `{dtype}`"))
                    .with_help("`cast` the other operand to a wider type")),
                None => Err(builder
                    .error(format!("a float literal cannot be used as `{dtype}`"))
                    .with_help("`cast` the other operand to a float type")),
            }
        })
    }

    /// Zeros along `axes`.
    pub fn zeros(&mut self, dtype: DType, axes: &[Axis]) -> Value {
        let zero = self.constant(Scalar::zero(dtype));
        self.full(axes, zero)
    }

    /// `value`, repeated along those of `axes` that it lacks.
    pub fn full(&mut self, axes: &[Axis], value: Value) -> Value {
        self.attempt_tile(|builder| {
            let axes = builder.axis_set(axes)?;
            builder.check_value(value)?;
            builder.check_no_extra_axes(value, &axes, "the value of `full`", "the list of axes")?;
            Ok(builder.emit_broadcast(value, &axes))
        })
    }

    /// Any elementwise operation, on any type that the language allows it for.
    ///
    /// Narrow floats are computed in `f32`, and `Binary(Rem)` takes floats too.
    pub fn map(&mut self, op: Elementwise, operands: &[Value]) -> Value {
        self.attempt_tile(|builder| {
            if operands.len() != op.arity() {
                let (name, arity, given) = (name_of(op), op.arity(), operands.len());
                return Err(builder.error(format!("`{name}` takes {arity} operands, not {given}")));
            }
            if let Elementwise::Cast(to) | Elementwise::SaturatingCast(to) = op
                && (builder.check_value(operands[0])? != to || op != Elementwise::Cast(to))
            {
                builder.check_not_read_only(to, "nothing can be cast to it")?;
            }
            match op {
                Elementwise::Select => {
                    builder.check_bool(operands[0], "the mask of `select`")?;
                    builder.common_dtype("select", &operands[1..])?;
                    Ok(builder.emit_map(op, operands))
                }
                Elementwise::Cast(to) => {
                    builder.check_value(operands[0]).map(|_| builder.emit_cast(operands[0], to))
                }
                Elementwise::SaturatingCast(to) => builder.saturate(operands[0], to),
                Elementwise::Bitcast(to) => builder.reinterpret(operands[0], to),
                _ => builder.compute(name_of(op), op, operands),
            }
        })
    }

    pub fn unary(&mut self, op: UnaryOp, value: Value) -> Value {
        self.map(Elementwise::Unary(op), &[value])
    }

    pub fn binary(&mut self, op: BinaryOp, left: Value, right: Value) -> Value {
        self.map(Elementwise::Binary(op), &[left, right])
    }

    pub fn compare(&mut self, op: CompareOp, left: Value, right: Value) -> Value {
        self.map(Elementwise::Compare(op), &[left, right])
    }

    pub fn cast(&mut self, value: Value, to: DType) -> Value {
        self.map(Elementwise::Cast(to), &[value])
    }

    pub fn select(&mut self, mask: Value, chosen: Value, otherwise: Value) -> Value {
        self.map(Elementwise::Select, &[mask, chosen, otherwise])
    }

    /// `minimum(maximum(value, low), high)`.
    pub fn clamp(&mut self, value: Value, low: Value, high: Value) -> Value {
        self.attempt_tile(|builder| {
            let raised = builder.compute("clamp", Elementwise::Binary(BinaryOp::Maximum), &[value, low])?;
            builder.compute("clamp", Elementwise::Binary(BinaryOp::Minimum), &[raised, high])
        })
    }

    pub fn is_nan(&mut self, value: Value) -> Value {
        self.attempt_tile(|builder| {
            builder.compute("is_nan", Elementwise::Compare(CompareOp::Ne), &[value, value])
        })
    }

    /// Checks the operands of `operation`, and gives the one type that they have.
    pub(super) fn common_dtype(&self, operation: &str, operands: &[Value]) -> Checked<DType> {
        let first = self.check_value(operands[0])?;
        for &operand in &operands[1..] {
            let other = self.check_value(operand)?;
            if other != first {
                return Err(self
                    .error(format!(
                        "`{operation}` takes one element type, but was given `{first}` and `{other}`"
                    ))
                    .with_help("there are no implicit conversions; `cast` one of them"));
            }
        }
        Ok(first)
    }

    pub(super) fn check_domain(&self, operation: &str, domain: Domain, dtype: DType) -> Checked<()> {
        let (allowed, wanted) = match domain {
            Domain::Any => return Ok(()),
            Domain::Bool => (dtype == DType::Bool, "`bool`"),
            Domain::Bits => (!dtype.is_float(), "integers or `bool`"),
            Domain::Integer => (dtype.is_integer(), "integers"),
            Domain::Float => (dtype.is_float(), "floats"),
            Domain::Number => (dtype != DType::Bool, "integers or floats"),
        };
        if allowed && dtype.is_writable() {
            return Ok(());
        }
        let problem = match allowed {
            true => format!("`{dtype}` is for reading only, so `{operation}` does not take it"),
            false => format!("`{operation}` takes {wanted}, not `{dtype}`"),
        };
        Err(self.error(problem).with_help("`cast` the operand first"))
    }

    pub(super) fn check_not_read_only(&self, dtype: DType, consequence: &str) -> Checked<()> {
        if dtype.is_writable() {
            return Ok(());
        }
        Err(self
            .error(format!("`{dtype}` is for reading only, so {consequence}"))
            .with_help("to make such elements, work out their bits and write them as `u8`"))
    }

    fn compute(&mut self, name: &str, op: Elementwise, operands: &[Value]) -> Checked<Value> {
        let dtype = self.common_dtype(name, operands)?;
        self.check_domain(name, Domain::of(op), dtype)?;
        let op = match op {
            Elementwise::Binary(BinaryOp::Rem) if dtype.is_float() => Elementwise::Math(MathFn::Rem),
            Elementwise::Unary(UnaryOp::Abs) if self.value_facts[operands[0]].non_negative => {
                return Ok(operands[0]);
            }
            Elementwise::MulAdd if dtype.is_integer() => {
                let product = self.emit_binary(BinaryOp::Mul, operands[0], operands[1]);
                return Ok(self.emit_binary(BinaryOp::Add, product, operands[2]));
            }
            op => op,
        };
        let wide: SmallVec<[Value; 3]> = operands.iter().map(|&operand| self.widen(operand)).collect();
        let result = self.emit_map(op, &wide);
        Ok(self.emit_cast(result, op.result_dtype(dtype)))
    }

    fn saturate(&mut self, value: Value, to: DType) -> Checked<Value> {
        let from = self.check_value(value)?;
        let cannot_overflow = from == DType::Bool || to == DType::Bool || (from == to && !to.is_float());
        let op = if cannot_overflow { Elementwise::Cast(to) } else { Elementwise::SaturatingCast(to) };
        Ok(self.emit_map(op, &[value]))
    }

    fn reinterpret(&mut self, value: Value, to: DType) -> Checked<Value> {
        let from = self.check_value(value)?;
        if to == DType::Bool {
            return Err(self
                .error("nothing bitcasts to `bool`")
                .with_help("`cast` gives whether it is not zero"));
        }
        if from.bits() != to.bits() {
            let (from_bits, to_bits) = (from.bits(), to.bits());
            return Err(self
                .error(format!(
                    "`bitcast` keeps the width, but `{from}` has {from_bits} bits and `{to}` has {to_bits}"
                ))
                .with_help("bitcast to a type of the same width, then `cast`"));
        }
        let op = if from == DType::Bool { Elementwise::Cast(to) } else { Elementwise::Bitcast(to) };
        Ok(self.emit_map(op, &[value]))
    }
}

/// The element types that an operation takes.
#[derive(Clone, Copy)]
pub(super) enum Domain {
    Any,
    Bool,
    Bits,
    Integer,
    Float,
    Number,
}

impl Domain {
    fn of(op: Elementwise) -> Self {
        use BinaryOp::{And, Or, Shl, Shr, Xor};
        match op {
            Elementwise::Compare(CompareOp::Eq | CompareOp::Ne) => Self::Any,
            Elementwise::Unary(UnaryOp::Not) | Elementwise::Binary(And | Or | Xor) => Self::Bits,
            Elementwise::Binary(Shl | Shr) => Self::Integer,
            Elementwise::Unary(UnaryOp::Neg | UnaryOp::Abs) => Self::Number,
            Elementwise::Unary(_) | Elementwise::Math(_) => Self::Float,
            _ => Self::Number,
        }
    }
}

/// What the user writes for `op`.
fn name_of(op: Elementwise) -> &'static str {
    match op {
        Elementwise::Unary(op) => match op {
            UnaryOp::Neg => "-",
            UnaryOp::Not => "!",
            UnaryOp::Abs => "abs",
            UnaryOp::Floor => "floor",
            UnaryOp::Ceil => "ceil",
            UnaryOp::RoundTiesEven => "round_ties_even",
            UnaryOp::Sqrt => "sqrt",
        },
        Elementwise::Binary(op) => match op {
            BinaryOp::Add => "+",
            BinaryOp::Sub => "-",
            BinaryOp::Mul => "*",
            BinaryOp::Div => "/",
            BinaryOp::Rem => "%",
            BinaryOp::And => "&",
            BinaryOp::Or => "|",
            BinaryOp::Xor => "^",
            BinaryOp::Shl => "<<",
            BinaryOp::Shr => ">>",
            BinaryOp::Minimum => "minimum",
            BinaryOp::Maximum => "maximum",
        },
        Elementwise::Compare(op) => match op {
            CompareOp::Lt => "lt",
            CompareOp::Le => "le",
            CompareOp::Gt => "gt",
            CompareOp::Ge => "ge",
            CompareOp::Eq => "eq",
            CompareOp::Ne => "ne",
        },
        Elementwise::Math(function) => match function {
            MathFn::Rsqrt => "rsqrt",
            MathFn::Exp => "exp",
            MathFn::Exp2 => "exp2",
            MathFn::ExpM1 => "exp_m1",
            MathFn::Ln => "ln",
            MathFn::Log2 => "log2",
            MathFn::Ln1p => "ln_1p",
            MathFn::Tanh => "tanh",
            MathFn::Sigmoid => "sigmoid",
            MathFn::Erf => "erf",
            MathFn::Sin => "sin",
            MathFn::Cos => "cos",
            MathFn::Exp2Approx => "exp2_approx",
            MathFn::TanhApprox => "tanh_approx",
            MathFn::RoundToTf32 => "mma_tf32",
            MathFn::Pow => "powf",
            MathFn::Rem => "%",
        },
        Elementwise::MulAdd => "mul_add",
        Elementwise::Select => "select",
        Elementwise::Cast(_) => "cast",
        Elementwise::SaturatingCast(_) => "saturating_cast",
        Elementwise::Bitcast(_) => "bitcast",
    }
}
