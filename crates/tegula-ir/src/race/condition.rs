//! Turns what a proof leaves to the launch into a requirement.
//!
//! Index arithmetic wraps, so a huge stride could pass a test in `i64` and still collide. The tests are made in
//! `f64` instead, and first ask that the whole difference stay below 2⁵³, where nothing rounds or wraps.

use std::collections::HashMap;

use super::difference::{BoundedDigit, Difference};
use super::report::Conflict;
use crate::index::{Atom, Envelope, Polynomial};
use crate::scalar::evaluate;
use crate::{
    AxisSet, BinaryOp, CompareOp, DType, Diagnostic, Elementwise, Kernel, Location, OpKind, Scalar, UnaryOp,
    Value,
};

const EXACT_LIMIT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;

/// A launch passes if any one part holds.
pub(super) struct Check {
    pub(super) conflict: Conflict,
    pub(super) idle: Vec<Idle>,
    /// One of these cannot be zero.
    pub(super) nonzero: Vec<Difference<BoundedDigit>>,
    /// This can be zero only if its digits at these places are.
    pub(super) zero_digits: Option<(Difference<BoundedDigit>, Vec<usize>)>,
}

/// A reason why an access does not happen at all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Idle {
    Empty { start: Value, end: Value },
    Condition { condition: Value, is: bool },
}

/// Appends launch-uniform operations to the top-level body, each only once.
pub(super) struct Emitter<'a> {
    kernel: &'a mut Kernel,
    emitted: HashMap<OpKind, Value>,
    location: Location,
}

/// A difference as `f64` values.
struct Sum {
    offset: Value,
    terms: Vec<Term>,
}

struct Term {
    /// The magnitude of the digit's weight.
    step: Value,
    /// Whether the digit can be anything but zero.
    varies: Value,
    /// The bounds of the digit times its weight.
    low: Value,
    high: Value,
}

impl<'a> Emitter<'a> {
    pub(super) fn new(kernel: &'a mut Kernel) -> Self {
        let is_leaf = |kind: &OpKind| matches!(kind, OpKind::Constant(_) | OpKind::Extent(_));
        let leaves = kernel.body.ops.iter().map(|&op| &kernel.ops[op]).filter(|op| is_leaf(&op.kind));
        let emitted = leaves.map(|op| (op.kind.clone(), op.results[0])).collect();
        Self { kernel, emitted, location: Location::default() }
    }

    pub(super) fn require(&mut self, check: &Check) -> Result<(), Diagnostic> {
        self.location = self.kernel.ops[check.conflict.store].location.clone();
        let mut ways: Vec<Value> = check.idle.iter().map(|&idle| self.is_idle(idle)).collect();
        ways.extend(check.nonzero.iter().map(|difference| self.avoids_zero(difference)));
        ways.extend(
            check.zero_digits.iter().map(|(difference, wanted)| self.forces_zeros(difference, wanted)),
        );
        let condition = self.fold(BinaryOp::Or, false, ways);

        let is_repeated = self.kernel.requirements.iter().any(|earlier| earlier.condition == condition);
        match self.truth(condition) {
            Some(false) => return Err(check.conflict.diagnostic(self.kernel)),
            None if !is_repeated => {
                let requirement = check.conflict.requirement(self.kernel, condition);
                self.kernel.requirements.push(requirement);
            }
            _ => {}
        }
        Ok(())
    }

    fn is_idle(&mut self, idle: Idle) -> Value {
        match idle {
            Idle::Empty { start, end } => self.compare(CompareOp::Eq, start, end),
            Idle::Condition { condition, is: true } => condition,
            Idle::Condition { condition, is: false } => self.unary(UnaryOp::Not, condition),
        }
    }

    fn avoids_zero(&mut self, difference: &Difference<BoundedDigit>) -> Value {
        let (sum, zero) = (self.sum(difference), self.constant(0.0));
        let (low, high) = self.bounds(sum.offset, sum.terms.iter().map(|term| (term.low, term.high)));
        let (above, below) =
            (self.compare(CompareOp::Gt, low, zero), self.compare(CompareOp::Lt, high, zero));
        let (is_exact, avoids) = (self.is_exact(&sum), self.binary(BinaryOp::Or, above, below));
        self.binary(BinaryOp::And, is_exact, avoids)
    }

    /// A digit is zero if it and every heavier one outweighs all that are lighter. Only the launch knows the
    /// order of the weights.
    fn forces_zeros(&mut self, difference: &Difference<BoundedDigit>, wanted: &[usize]) -> Value {
        let sum = self.sum(difference);
        let mut conditions = vec![self.is_exact(&sum)];
        for (place, term) in sum.terms.iter().enumerate() {
            let mut reasons = Vec::new();
            for needed in wanted.iter().filter(|_| !wanted.contains(&place)).map(|&other| &sum.terms[other]) {
                let is_heavier = self.compare(CompareOp::Ge, term.step, needed.step);
                reasons.push(self.binary(BinaryOp::And, needed.varies, is_heavier));
            }
            let matters = self.fold(BinaryOp::Or, wanted.contains(&place), reasons);
            let matters = self.binary(BinaryOp::And, matters, term.varies);
            let (is_harmless, outweighs) =
                (self.unary(UnaryOp::Not, matters), self.outweighs_lighter(&sum, place));
            conditions.push(self.binary(BinaryOp::Or, is_harmless, outweighs));
        }
        self.fold(BinaryOp::And, true, conditions)
    }

    fn outweighs_lighter(&mut self, sum: &Sum, place: usize) -> Value {
        let (step, zero) = (sum.terms[place].step, self.constant(0.0));
        let mut lighter = Vec::new();
        for (_, other) in sum.terms.iter().enumerate().filter(|&(other, _)| other != place) {
            let counts = self.compare(CompareOp::Le, other.step, step);
            lighter.push(
                [other.low, other.high].map(|end| self.map(Elementwise::Select, &[counts, end, zero])).into(),
            );
        }
        let (low, high) = self.bounds(sum.offset, lighter);
        let reach = self.magnitude(low, high);
        self.compare(CompareOp::Gt, step, reach)
    }

    /// Rounding never takes a sum of magnitudes from above the limit to below it.
    fn is_exact(&mut self, sum: &Sum) -> Value {
        let mut total = self.unary(UnaryOp::Abs, sum.offset);
        for term in &sum.terms {
            let magnitude = self.magnitude(term.low, term.high);
            total = self.binary(BinaryOp::Add, total, magnitude);
        }
        let limit = self.constant(EXACT_LIMIT);
        self.compare(CompareOp::Lt, total, limit)
    }

    fn bounds(&mut self, offset: Value, terms: impl IntoIterator<Item = (Value, Value)>) -> (Value, Value) {
        terms.into_iter().fold((offset, offset), |(low, high), (term_low, term_high)| {
            (self.binary(BinaryOp::Add, low, term_low), self.binary(BinaryOp::Add, high, term_high))
        })
    }

    /// The greatest magnitude in `low..=high`.
    fn magnitude(&mut self, low: Value, high: Value) -> Value {
        let depth = self.unary(UnaryOp::Neg, low);
        self.binary(BinaryOp::Maximum, depth, high)
    }

    fn sum(&mut self, difference: &Difference<BoundedDigit>) -> Sum {
        let offset = self.polynomial(&difference.offset);
        let terms = difference.digits.iter().map(|digit| self.term(digit)).collect();
        Sum { offset: self.float(offset), terms }
    }

    fn term(&mut self, BoundedDigit { digit, envelopes, .. }: &BoundedDigit) -> Term {
        let [(left_low, left_high), (right_low, right_high)] =
            envelopes.each_ref().map(|side| self.ends(side));
        let [low, high] = [(left_low, right_high), (left_high, right_low)].map(|(left, right)| {
            let end = self.binary(BinaryOp::Sub, left, right);
            self.float(end)
        });
        let (reach, zero) = (self.magnitude(low, high), self.constant(0.0));
        let weight = self.polynomial(&digit.weight);
        let weight = self.float(weight);
        let [first, last] = [low, high].map(|end| self.binary(BinaryOp::Mul, end, weight));
        Term {
            step: self.unary(UnaryOp::Abs, weight),
            varies: self.compare(CompareOp::Gt, reach, zero),
            low: self.binary(BinaryOp::Minimum, first, last),
            high: self.binary(BinaryOp::Maximum, first, last),
        }
    }

    fn ends(&mut self, Envelope { low, high, divisor }: &Envelope) -> (Value, Value) {
        let (low, mut high) = (self.polynomial(low), self.polynomial(high));
        if let Some(divisor) = divisor {
            let divisor = self.polynomial(divisor);
            high = self.binary(BinaryOp::Div, high, divisor);
        }
        (low, high)
    }

    fn polynomial(&mut self, form: &Polynomial) -> Value {
        let mut terms = Vec::new();
        for (monomial, coefficient) in form.terms() {
            let factors = monomial.iter().map(|&atom| self.atom(atom)).collect();
            terms.push(self.fold(BinaryOp::Mul, coefficient, factors));
        }
        self.fold(BinaryOp::Add, 0_i64, terms)
    }

    fn atom(&mut self, atom: Atom) -> Value {
        match atom {
            Atom::Extent(extent) => self.emit(OpKind::Extent(extent), DType::I64),
            Atom::Value(value) => value,
            Atom::Position(_) => unreachable!("weights, offsets and envelopes are launch-uniform"),
        }
    }

    fn fold(&mut self, op: BinaryOp, first: impl Into<Scalar>, values: Vec<Value>) -> Value {
        let first = self.constant(first);
        values.into_iter().fold(first, |so_far, value| self.binary(op, so_far, value))
    }

    fn float(&mut self, integer: Value) -> Value {
        self.map(Elementwise::Cast(DType::F64), &[integer])
    }

    fn unary(&mut self, op: UnaryOp, value: Value) -> Value {
        self.map(Elementwise::Unary(op), &[value])
    }

    fn compare(&mut self, op: CompareOp, left: Value, right: Value) -> Value {
        self.map(Elementwise::Compare(op), &[left, right])
    }

    fn binary(&mut self, op: BinaryOp, left: Value, right: Value) -> Value {
        for (known, other) in [(left, right), (right, left)] {
            let Some(constant) = self.kernel.as_constant(known) else { continue };
            match (op, constant.bits(), constant.dtype()) {
                (BinaryOp::Add | BinaryOp::Or, 0, _)
                | (BinaryOp::Mul, 1, DType::I64)
                | (BinaryOp::And, 1, _) => {
                    return other;
                }
                (BinaryOp::Or, 1, _) | (BinaryOp::And, 0, _) => return known,
                _ => {}
            }
        }
        self.map(Elementwise::Binary(op), &[left, right])
    }

    fn map(&mut self, op: Elementwise, operands: &[Value]) -> Value {
        let constants: Option<Vec<_>> =
            operands.iter().map(|&value| self.kernel.as_constant(value)).collect();
        match (constants, self.truth(operands[0])) {
            (Some(constants), _) => self.constant(evaluate(op, &constants)),
            (_, Some(holds)) if op == Elementwise::Select => operands[if holds { 1 } else { 2 }],
            _ => {
                let dtype = op.result_dtype(self.kernel.dtype(operands[operands.len() - 1]));
                self.emit(OpKind::Map(op, operands.into()), dtype)
            }
        }
    }

    fn truth(&self, condition: Value) -> Option<bool> {
        self.kernel.as_constant(condition).map(|constant| constant.bits() != 0)
    }

    fn constant(&mut self, constant: impl Into<Scalar>) -> Value {
        let constant = constant.into();
        self.emit(OpKind::Constant(constant), constant.dtype())
    }

    fn emit(&mut self, kind: OpKind, dtype: DType) -> Value {
        *self.emitted.entry(kind).or_insert_with_key(|kind| {
            let op = self.kernel.add_op(kind.clone(), [(dtype, AxisSet::new())], self.location.clone());
            self.kernel.body.ops.push(op);
            self.kernel.ops[op].results[0]
        })
    }
}
