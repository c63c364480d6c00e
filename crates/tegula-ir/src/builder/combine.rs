//! Operations that combine positions: reductions, scans and matrix products.

use super::elementwise::Domain;
use super::{Builder, Checked};
use crate::{Axis, AxisSet, BinaryOp, DType, OpKind, ReduceOp, Scalar, Value};

impl Builder {
    /// Combines `value` over `axes`, which it must have. `ArgMax` and `ArgMin` take one axis.
    pub fn reduce(&mut self, op: ReduceOp, value: Value, axes: &[Axis]) -> Value {
        self.attempt_tile(|builder| {
            let (name, domain) = match op {
                ReduceOp::Sum => ("sum", Domain::Number),
                ReduceOp::Product => ("product", Domain::Number),
                ReduceOp::Max => ("max", Domain::Number),
                ReduceOp::Min => ("min", Domain::Number),
                ReduceOp::Any => ("any", Domain::Bool),
                ReduceOp::All => ("all", Domain::Bool),
                ReduceOp::ArgMax => ("argmax", Domain::Number),
                ReduceOp::ArgMin => ("argmin", Domain::Number),
            };
            let axes = builder.check_has_axes(name, domain, value, axes)?;
            let partial = builder.as_partial(name, op, &axes)?;
            if finds_position(op) && axes.len() != 1 {
                return Err(builder.error(format!("`{name}` takes one axis, not {}", axes.len())));
            }
            let result = builder.emit_wide_reduce(op, value, axes);
            let result = if finds_position(op) {
                result
            } else {
                builder.emit_cast(result, builder.kernel.dtype(value))
            };
            Ok(builder.note_partial(result, partial))
        })
    }

    /// The sum over `axes` divided by the number of positions, rounded to the element type once.
    pub fn mean(&mut self, value: Value, axes: &[Axis]) -> Value {
        self.attempt_tile(|builder| {
            let axes = builder.check_combination("mean", Domain::Float, value, axes)?;
            let mut count = builder.emit_constant(1_i64);
            for axis in axes.iter() {
                let len = builder.emit_len(axis);
                count = builder.emit_binary(BinaryOp::Mul, count, len);
            }
            let total = builder.emit_wide_reduce(ReduceOp::Sum, value, axes);
            let count = builder.emit_cast(count, builder.kernel.dtype(total));
            let quotient = builder.emit_binary(BinaryOp::Div, total, count);
            let mean = builder.emit_cast(quotient, builder.kernel.dtype(value));
            // The count of a range is as much the author's promise as the sum over it.
            builder.value_facts[mean].reveals_block = builder.value_facts[value].reveals_block;
            Ok(mean)
        })
    }

    /// The inclusive running `Sum`, `Product`, `Max` or `Min` along `axis`.
    pub fn scan(&mut self, op: ReduceOp, value: Value, axis: Axis, reverse: bool) -> Value {
        self.attempt_tile(|builder| {
            let name = match op {
                ReduceOp::Sum => "cumsum",
                ReduceOp::Product => "cumprod",
                ReduceOp::Max => "cummax",
                ReduceOp::Min => "cummin",
                _ => return Err(builder.error("a scan takes a sum, a product, a maximum or a minimum")),
            };
            builder.check_combination(name, Domain::Number, value, &[axis])?;
            let wide = builder.widen(value);
            let (dtype, axes) = (builder.kernel.dtype(wide), builder.kernel.axes_of(wide).clone());
            let result = builder.emit(OpKind::Scan { op, axis, reverse, value: wide }, dtype, axes);
            Ok(builder.emit_cast(result, builder.kernel.dtype(value)))
        })
    }

    /// `acc + Σ a · b`, over the axes that `a` and `b` have and `acc` lacks.
    pub fn mma(&mut self, a: Value, b: Value, acc: Value) -> Value {
        self.attempt_tile(|builder| {
            let dtype = builder.common_dtype("mma", &[a, b])?;
            builder.check_domain("mma", Domain::Number, dtype)?;
            let (wanted, given) = (dtype.accumulator(), builder.check_value(acc)?);
            if given != wanted {
                return Err(builder
                    .error(format!("`mma` accumulates products of `{dtype}` in `{wanted}`, not `{given}`"))
                    .with_help(format!("start from an accumulator of `{wanted}`, and `cast` the result")));
            }
            let kept = builder.kernel.axes_of(acc).clone();
            for axis in builder.kernel.union_of_axes([a, b]).difference(&kept).iter() {
                builder.check_contracted(axis, a, b)?;
            }
            Ok(builder.emit(OpKind::Mma { a, b, acc }, wanted, kept))
        })
    }

    /// `Σ a · b` over `axes`, in the accumulator's type.
    pub fn dot(&mut self, a: Value, b: Value, axes: &[Axis]) -> Value {
        self.attempt_tile(|builder| {
            let dtype = builder.common_dtype("dot", &[a, b])?.accumulator();
            builder.check_has_axes("dot", Domain::Number, a, axes)?;
            let summed = builder.check_has_axes("dot", Domain::Number, b, axes)?;
            let partial = builder.as_partial("dot", ReduceOp::Sum, &summed)?;
            let kept = builder.kernel.union_of_axes([a, b]).difference(&summed);
            let zero = builder.emit_constant(Scalar::zero(dtype));
            let acc = builder.emit_broadcast(zero, &kept);
            let product = builder.emit(OpKind::Mma { a, b, acc }, dtype, kept);
            Ok(builder.note_partial(product, partial))
        })
    }

    pub(super) fn check_combination(
        &self,
        name: &str,
        domain: Domain,
        value: Value,
        axes: &[Axis],
    ) -> Checked<AxisSet> {
        let axes = self.check_has_axes(name, domain, value, axes)?;
        axes.iter().try_for_each(|axis| self.check_combinable(axis, &format!("`{name}`")))?;
        Ok(axes)
    }

    pub(super) fn check_has_axes(
        &self,
        name: &str,
        domain: Domain,
        value: Value,
        axes: &[Axis],
    ) -> Checked<AxisSet> {
        self.check_domain(name, domain, self.check_value(value)?)?;
        let axes = self.axis_set(axes)?;
        let present = self.kernel.axes_of(value);
        for axis in axes.iter() {
            if !present.contains(axis) {
                let (wanted, found) = (self.describe(axis), self.describe_all(present));
                let help = match present
                    .iter()
                    .find(|&other| self.kernel.root(other) == self.kernel.root(axis))
                {
                    Some(relative) => format!(
                        "axes match by identity, not by their positions; did you mean {}?",
                        self.describe(relative)
                    ),
                    None => "name an axis that the tile has, or repeat the tile along this one with `full`"
                        .to_owned(),
                };
                return Err(self
                    .error(format!("`{name}` runs over {wanted}, but the tile has {found}"))
                    .with_help(help));
            }
        }
        Ok(axes)
    }

    fn check_contracted(&self, axis: Axis, a: Value, b: Value) -> Checked<()> {
        let operand = match (self.kernel.axes_of(a).contains(axis), self.kernel.axes_of(b).contains(axis)) {
            (true, true) => return self.check_combinable(axis, "`mma`"),
            (true, false) => "first",
            (false, _) => "second",
        };
        Err(self
            .error(format!("only the {operand} operand of `mma` has {}", self.describe(axis)))
            .with_help("give it to the other operand to sum over it, or to the accumulator to keep it"))
    }

    fn emit_wide_reduce(&mut self, op: ReduceOp, value: Value, axes: AxisSet) -> Value {
        let value = self.widen(value);
        if axes.is_empty() {
            return value;
        }
        let dtype = if finds_position(op) { DType::I64 } else { self.kernel.dtype(value) };
        let kept = self.kernel.axes_of(value).difference(&axes);
        self.emit(OpKind::Reduce { op, axes, value }, dtype, kept)
    }
}

fn finds_position(op: ReduceOp) -> bool {
    matches!(op, ReduceOp::ArgMax | ReduceOp::ArgMin)
}
