//! Placing operations that have passed their checks: hoisting, reuse and folding.

use crate::scalar::evaluate;
use crate::{
    Axis, AxisSet, BinaryOp, CompareOp, DType, Elementwise, Location, OpKind, Scalar, Source, Value,
};

use super::{Builder, RegionId};

/// What the builder knows about a value beyond its type.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct ValueFacts {
    pub(super) region: RegionId,
    /// Constants, extents and scalar arguments alone decide it.
    pub(super) uniform: bool,
    /// An integer that is never negative.
    pub(super) non_negative: bool,
    /// It was computed from the bounds of this block, whose size is the compiler's choice.
    pub(super) reveals_block: Option<Axis>,
}

impl Builder {
    pub(super) fn is_in_scope(&self, value: Value) -> bool {
        let region = self.value_facts[value].region;
        region == RegionId::TOP || self.frames.iter().any(|frame| frame.id == region)
    }

    pub(super) fn origin_of(&self, value: Value) -> Option<&Location> {
        match self.kernel.values[value].source {
            Source::Result(op) => Some(&self.kernel.ops[op].location),
            Source::BlockStart(block) | Source::BlockEnd(block) | Source::BlockNumber(block) => {
                Some(&self.kernel.axes[block].location)
            }
            Source::Carry => None,
        }
    }

    /// Adds an operation with one result: to the top level if it is launch-uniform, else to the open region.
    pub(super) fn emit(&mut self, kind: OpKind, dtype: DType, axes: AxisSet) -> Value {
        let key = (!matches!(kind, OpKind::Load { .. })).then(|| (kind.clone(), axes.clone()));
        if let Some(&earlier) = key.as_ref().and_then(|key| self.computed.get(key))
            && self.is_in_scope(earlier)
        {
            return earlier;
        }
        let facts = self.facts_of(&kind, dtype);
        let op = self.kernel.add_op(kind, [(dtype, axes)], self.location.clone());
        let region = if facts.uniform { &mut self.kernel.body } else { self.current_region() };
        region.ops.push(op);
        let value = self.kernel.ops[op].results[0];
        self.value_facts[value] = facts;
        self.computed.extend(key.map(|key| (key, value)));
        value
    }

    pub(super) fn emit_constant(&mut self, constant: impl Into<Scalar>) -> Value {
        let constant = constant.into();
        self.emit(OpKind::Constant(constant), constant.dtype(), AxisSet::new())
    }

    /// `value`, with `axes` added to its own.
    pub(super) fn emit_broadcast(&mut self, value: Value, axes: &AxisSet) -> Value {
        if axes.is_subset(self.kernel.axes_of(value)) {
            return value;
        }
        self.emit(OpKind::Broadcast(value), self.kernel.dtype(value), axes.union(self.kernel.axes_of(value)))
    }

    pub(super) fn emit_map(&mut self, op: Elementwise, operands: &[Value]) -> Value {
        let constants: Option<Vec<_>> =
            operands.iter().map(|&value| self.kernel.as_constant(value)).collect();
        if let Some(constants) = constants {
            return self.emit_constant(evaluate(op, &constants));
        }
        if let Some(same) = self.identity(op, operands) {
            return same;
        }
        let dtype = op.result_dtype(self.kernel.dtype(operands[operands.len() - 1]));
        let axes = self.kernel.union_of_axes(operands.iter().copied());
        self.emit(OpKind::Map(op, operands.into()), dtype, axes)
    }

    pub(super) fn emit_binary(&mut self, op: BinaryOp, left: Value, right: Value) -> Value {
        self.emit_map(Elementwise::Binary(op), &[left, right])
    }

    pub(super) fn emit_cast(&mut self, value: Value, to: DType) -> Value {
        self.emit_map(Elementwise::Cast(to), &[value])
    }

    pub(super) fn emit_compare_with_zero(&mut self, op: CompareOp, value: Value) -> Value {
        let zero = self.emit_constant(Scalar::zero(self.kernel.dtype(value)));
        self.emit_map(Elementwise::Compare(op), &[value, zero])
    }

    /// `value` in the type that it is computed in.
    pub(super) fn widen(&mut self, value: Value) -> Value {
        if self.kernel.dtype(value).is_narrow_float() { self.emit_cast(value, DType::F32) } else { value }
    }

    /// The operand that `op` is sure to give back unchanged, if there is one.
    fn identity(&self, op: Elementwise, operands: &[Value]) -> Option<Value> {
        match (op, operands) {
            (Elementwise::Cast(to) | Elementwise::Bitcast(to), &[value]) => {
                (self.kernel.dtype(value) == to).then_some(value)
            }
            (Elementwise::Binary(op), &[left, right]) if self.kernel.dtype(left).is_integer() => {
                self.integer_identity(op, left, right)
            }
            _ => None,
        }
    }

    fn integer_identity(&self, op: BinaryOp, left: Value, right: Value) -> Option<Value> {
        let is = |value, number| self.kernel.as_constant(value).and_then(Scalar::as_integer) == Some(number);
        let non_negative = |value: Value| self.value_facts[value].non_negative;
        match op {
            BinaryOp::Add | BinaryOp::Sub if is(right, 0) => Some(left),
            BinaryOp::Mul | BinaryOp::Div if is(right, 1) => Some(left),
            BinaryOp::Add if is(left, 0) => Some(right),
            BinaryOp::Mul if is(left, 1) => Some(right),
            BinaryOp::Minimum | BinaryOp::Maximum if left == right => Some(left),
            BinaryOp::Maximum if is(right, 0) && non_negative(left) => Some(left),
            BinaryOp::Minimum
                if is(left, 0) && non_negative(right) && self.kernel.axes_of(right).is_empty() =>
            {
                Some(left)
            }
            _ => None,
        }
    }

    fn facts_of(&self, kind: &OpKind, dtype: DType) -> ValueFacts {
        let operands = kind.operands();
        let uniform = match kind {
            OpKind::Constant(_) | OpKind::Extent(_) | OpKind::Argument(_) => true,
            OpKind::Map(..) => operands.iter().all(|&operand| self.value_facts[operand].uniform),
            _ => false,
        };
        ValueFacts {
            region: if uniform { RegionId::TOP } else { self.current_region_id() },
            uniform,
            non_negative: dtype.is_integer() && (!dtype.is_signed_integer() || self.gives_no_negative(kind)),
            reveals_block: operands.iter().find_map(|&operand| self.value_facts[operand].reveals_block),
        }
    }

    /// Sums and products are left out, because they may wrap.
    fn gives_no_negative(&self, kind: &OpKind) -> bool {
        let non_negative = |value: &Value| self.value_facts[*value].non_negative;
        match kind {
            OpKind::Constant(constant) => constant.as_integer().is_some_and(|number| number >= 0),
            OpKind::Extent(_) | OpKind::Index(_) => true,
            OpKind::Map(Elementwise::Binary(op), operands) => match op {
                BinaryOp::Maximum | BinaryOp::And => operands.iter().any(non_negative),
                BinaryOp::Minimum | BinaryOp::Div => operands.iter().all(non_negative),
                BinaryOp::Rem | BinaryOp::Shr => non_negative(&operands[0]),
                _ => false,
            },
            _ => false,
        }
    }
}
