//! Writes a bundle's steps. Like Machine IR's builder, it folds constants and gives each value once.

use std::collections::HashMap;

use cranelift_entity::{EntitySet, SecondaryMap};
use tegula_bundle::{Op, Step, Type, Value};
use tegula_ir::scalar::{Arithmetic, evaluate, expand_cast, expand_math};
use tegula_ir::{BinaryOp, CompareOp, DType, Elementwise, Kernel, OpKind, Scalar, UnaryOp};

#[derive(Clone, Debug, Default)]
pub(crate) struct Script {
    steps: Vec<Step>,
    /// The type of each value on the stack, and the value if it is a constant.
    stack: Vec<(DType, Option<Scalar>)>,
    known: HashMap<Step, Value>,
}

impl Script {
    /// The steps since the last call. Their values stay on the stack.
    pub(crate) fn take_steps(&mut self) -> Vec<Step> {
        std::mem::take(&mut self.steps)
    }

    /// Adds a step that gives nothing.
    pub(crate) fn push(&mut self, step: Step) {
        self.steps.push(step);
    }

    /// Notes that the last step gives a value, or that the block being written is given one.
    pub(crate) fn result(&mut self, dtype: DType) -> Value {
        self.stack.push((dtype, None));
        self.stack.len() - 1
    }

    /// The value of a step that has no effect.
    pub(crate) fn give(&mut self, step: Step, dtype: DType) -> Value {
        if let Some(&value) = self.known.get(&step) {
            return value;
        }
        self.push(step.clone());
        let value = self.result(dtype);
        self.known.insert(step, value);
        value
    }

    /// The steps of a nested list, whose values are popped after it.
    pub(crate) fn block(&self, write: impl FnOnce(&mut Self)) -> Vec<Step> {
        let mut inner = Self { steps: Vec::new(), stack: self.stack.clone(), known: self.known.clone() };
        write(&mut inner);
        inner.steps
    }

    pub(super) fn need(&mut self, condition: Value) {
        let step = Step::Need(condition);
        if self.as_constant(condition) != Some(true.into()) && !self.steps.contains(&step) {
            self.push(step);
        }
    }

    pub(super) fn as_constant(&self, value: Value) -> Option<Scalar> {
        self.stack[value].1
    }

    pub(crate) fn int(&mut self, value: i64) -> Value {
        self.constant(value.into())
    }

    pub(super) fn binary(&mut self, op: BinaryOp, left: Value, right: Value) -> Value {
        self.apply(Elementwise::Binary(op), &[left, right])
    }

    pub(super) fn with_int(&mut self, op: BinaryOp, left: Value, right: i64) -> Value {
        let right = self.int(right);
        self.binary(op, left, right)
    }

    pub(super) fn compare(&mut self, op: CompareOp, left: Value, right: Value) -> Value {
        self.apply(Elementwise::Compare(op), &[left, right])
    }

    pub(super) fn compare_int(&mut self, op: CompareOp, left: Value, right: i64) -> Value {
        let right = self.int(right);
        self.compare(op, left, right)
    }

    pub(super) fn not(&mut self, condition: Value) -> Value {
        self.apply(Elementwise::Unary(UnaryOp::Not), &[condition])
    }

    pub(super) fn select(&mut self, condition: Value, then: Value, otherwise: Value) -> Value {
        self.apply(Elementwise::Select, &[condition, then, otherwise])
    }

    /// Works out the `wanted` launch-uniform values of a kernel. `input` gives its extents and scalars.
    pub(super) fn import(
        &mut self,
        kernel: &Kernel,
        wanted: impl IntoIterator<Item = tegula_ir::Value>,
        mut input: impl FnMut(&mut Self, &OpKind) -> Value,
    ) -> SecondaryMap<tegula_ir::Value, Value> {
        let mut needed = EntitySet::new();
        needed.extend(wanted);
        let mut ops = Vec::new();
        for op in kernel.body.ops.iter().rev().map(|&id| &kernel.ops[id]) {
            if op.results.iter().any(|&result| needed.contains(result)) {
                needed.extend(op.kind.operands());
                ops.push(op);
            }
        }
        let mut values = SecondaryMap::new();
        for op in ops.into_iter().rev() {
            values[op.results[0]] = match &op.kind {
                OpKind::Constant(constant) => self.constant(*constant),
                OpKind::Map(function, operands) => {
                    self.apply(*function, &Vec::from_iter(operands.iter().map(|&operand| values[operand])))
                }
                other => input(self, other),
            };
        }
        values
    }

    /// The result of an operation that one constant operand decides.
    fn shortcut(&self, op: Elementwise, operands: &[Value]) -> Option<Value> {
        let is = |place: usize, constant: Scalar| self.as_constant(operands[place]) == Some(constant);
        let (neutral, absorbing) = match op {
            Elementwise::Binary(BinaryOp::Add) => (0_i64.into(), None),
            Elementwise::Binary(BinaryOp::Mul) => (1_i64.into(), None),
            Elementwise::Binary(BinaryOp::And) => (true.into(), Some(false.into())),
            Elementwise::Binary(BinaryOp::Or) => (false.into(), Some(true.into())),
            _ => return None,
        };
        let absorbs = (0..2).find(|&place| absorbing.is_some_and(|constant| is(place, constant)));
        absorbs.or((0..2).find(|&place| is(1 - place, neutral))).map(|place| operands[place])
    }
}

impl Arithmetic for Script {
    type Value = Value;

    fn constant(&mut self, constant: Scalar) -> Value {
        let value = self.give(Step::Constant(Type(constant.dtype()), constant.bits()), constant.dtype());
        self.stack[value].1 = Some(constant);
        value
    }

    fn dtype(&self, value: Value) -> DType {
        self.stack[value].0
    }

    fn apply(&mut self, op: Elementwise, operands: &[Value]) -> Value {
        let constants: Option<Vec<Scalar>> = operands.iter().map(|&value| self.as_constant(value)).collect();
        match (op, constants) {
            (_, Some(constants)) => self.constant(evaluate(op, &constants)),
            // A later release may approximate these differently, so a bundle spells them out.
            (Elementwise::Math(function), _) => expand_math(self, function, operands),
            (Elementwise::SaturatingCast(_), _) => expand_cast(self, op, operands[0]),
            _ => self.shortcut(op, operands).unwrap_or_else(|| {
                let dtype = op.result_dtype(self.dtype(operands[operands.len() - 1]));
                self.give(Step::Apply(Op(op), operands.to_vec()), dtype)
            }),
        }
    }
}
