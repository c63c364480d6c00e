//! Operations that move elements along an axis: `at`, `rename`, `sort` and `top_k`.

use super::elementwise::Domain;
use super::regions::poison;
use super::{Builder, Checked};
use crate::{
    Axis, AxisSet, BinaryOp, CompareOp, DType, Elementwise, OpKind, ReduceOp, Scalar, UnaryOp, Value,
};

impl Builder {
    /// The elements of `value` at the positions `index` of `axis`, and zero where it has no such position.
    pub fn at(&mut self, value: Value, axis: Axis, index: Value) -> Value {
        self.attempt_tile(|builder| {
            builder.check_combination("at", Domain::Any, value, &[axis])?;
            let index = builder.position(index, "the index of `at`")?;
            Ok(builder.emit_gather(value, axis, index))
        })
    }

    /// `value`, with `alias` in place of `axis`.
    pub fn rename(&mut self, value: Value, axis: Axis, alias: Axis) -> Value {
        self.attempt_tile(|builder| {
            builder.check_has_axes("rename", Domain::Any, value, &[axis])?;
            builder.check_is_new_axis("rename", value, axis, alias)?;
            let [old, new] =
                [axis, alias].map(|axis| (builder.kernel.axes[axis].start, builder.kernel.axes[axis].end));
            if old != new {
                let (axis, alias) = (builder.describe(axis), builder.describe(alias));
                return Err(builder
                    .error(format!("`rename` keeps the positions, but {alias} is not an alias of {axis}"))
                    .with_help("make one with `alias()`, or pick positions with `at`"));
            }
            let index = builder.positions(alias)?;
            Ok(if axis == alias { value } else { builder.emit_gather(value, axis, index) })
        })
    }

    /// The elements along `axis` in ascending order, and then their positions.
    pub fn sort(&mut self, value: Value, axis: Axis) -> Vec<Value> {
        self.attempt(poison(&[value; 2]), |builder| {
            builder.check_combination("sort", Domain::Number, value, &[axis])?;
            let keys = builder.emit_keys(value);
            let positions = builder.emit_order(keys, axis, axis);
            Ok(vec![builder.emit_gather(value, axis, positions), positions])
        })
    }

    /// The greatest elements along `axis`, in descending order along `ranks`, and then their positions.
    pub fn top_k(&mut self, value: Value, axis: Axis, ranks: Axis) -> Vec<Value> {
        self.attempt(poison(&[value; 2]), |builder| {
            builder.check_combination("top_k", Domain::Number, value, &[axis])?;
            builder.check_is_new_axis("top_k", value, axis, ranks)?;
            builder.check_combinable(ranks, "`top_k`")?;
            let keys = builder.emit_keys(value);
            let keys = builder.emit_map(Elementwise::Unary(UnaryOp::Not), &[keys]);
            let positions = builder.emit_order(keys, axis, ranks);
            let found = builder.emit_gather(value, axis, positions);
            let is_missing = builder.emit_compare_with_zero(CompareOp::Lt, positions);
            let least = builder.emit_constant(ReduceOp::Max.identity(builder.kernel.dtype(value)));
            Ok(vec![builder.emit_map(Elementwise::Select, &[is_missing, least, found]), positions])
        })
    }

    /// Checks that `new` can take the place of `axis` in `value`.
    fn check_is_new_axis(&self, name: &str, value: Value, axis: Axis, new: Axis) -> Checked<()> {
        self.check_tile_axis(new)?;
        if !self.kernel.axes_of(value).without(axis).contains(new) {
            return Ok(());
        }
        Err(self
            .error(format!("`{name}` would give the tile {} twice", self.describe(new)))
            .with_help("use an `alias()` of it"))
    }

    fn emit_gather(&mut self, value: Value, axis: Axis, index: Value) -> Value {
        let axes = self.kernel.axes_of(value).without(axis).union(self.kernel.axes_of(index));
        self.emit(OpKind::Gather { value, axis, index }, self.kernel.dtype(value), axes)
    }

    fn emit_order(&mut self, keys: Value, axis: Axis, ranks: Axis) -> Value {
        let axes = self.kernel.axes_of(keys).without(axis).union(&AxisSet::of(ranks));
        self.emit(OpKind::Order { keys, axis, ranks }, DType::I64, axes)
    }

    /// Unsigned integers in the order of `value`. Both zeros get the same, and every NaN gets the greatest.
    fn emit_keys(&mut self, value: Value) -> Value {
        let dtype = self.kernel.dtype(value);
        let unsigned = dtype.as_unsigned();
        let sign = Scalar::from_bits(unsigned, 1 << (unsigned.bits() - 1));
        let bits = self.emit_map(Elementwise::Bitcast(unsigned), &[value]);
        if dtype == unsigned {
            return bits;
        }
        if !dtype.is_float() {
            return self.with_constant(BinaryOp::Xor, bits, sign);
        }
        let (wide, zero) = (self.widen(value), self.emit_constant(Scalar::zero(unsigned)));
        let is_negative = self.emit_compare_with_zero(CompareOp::Lt, wide);
        let is_nan = self.emit_map(Elementwise::Compare(CompareOp::Ne), &[wide, wide]);
        let [falling, greatest] =
            [bits, zero].map(|bits| self.emit_map(Elementwise::Unary(UnaryOp::Not), &[bits]));
        let positive = self.with_constant(BinaryOp::Or, bits, sign);
        let number = self.emit_map(Elementwise::Select, &[is_negative, falling, positive]);
        self.emit_map(Elementwise::Select, &[is_nan, greatest, number])
    }
}
