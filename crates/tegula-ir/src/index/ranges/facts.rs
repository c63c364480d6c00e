//! Gathers what each loop, axis and operation implies for the atoms that it defines.

use std::collections::HashMap;

use super::interval::Interval;
use super::{Bound, Description, Facts, Ranges, UNKNOWN, opaque};
use crate::index::{Atom, Forms, MAX_SIZE, Polynomial, Sizes};
use crate::{
    Axis, AxisOrigin, BinaryOp, DType, Elementwise, Kernel, Op, OpKind, ReduceOp, Split, UnaryOp, Value,
};

pub(super) const SIZE: Interval = Interval { low: 0, high: MAX_SIZE as i128 };

/// Adding or multiplying two small polynomials cannot wrap a coefficient if none of theirs is larger.
const MODEST_COEFFICIENT: u64 = 1 << 24;

pub(super) fn gather(kernel: &Kernel, forms: &Forms) -> Ranges {
    let (sizes, ranges) = (Sizes::of(kernel), Ranges::default());
    let mut gatherer = Gatherer { kernel, forms, sizes, ranges, computed: HashMap::new() };
    for extent in kernel.extents.keys() {
        gatherer.add(Atom::Extent(extent), Facts::within(SIZE));
    }
    kernel.walk(&kernel.body, &mut |_, op| gatherer.visit(op));
    gatherer.ranges
}

struct Gatherer<'a> {
    kernel: &'a Kernel,
    forms: &'a Forms,
    sizes: Sizes,
    ranges: Ranges,
    /// The first value that applied each operation to each pair of operands.
    computed: HashMap<(BinaryOp, [Polynomial; 2]), Value>,
}

impl Facts {
    fn within(interval: Interval) -> Self {
        Self { interval, ..UNKNOWN.clone() }
    }
}

impl Gatherer<'_> {
    fn add(&mut self, atom: Atom, facts: Facts) {
        let rank = self.ranges.atoms.len() + 1;
        let interval = facts.interval.intersection(Interval::I64);
        self.ranges.atoms.insert(atom, Facts { rank, interval, ..facts });
    }

    fn interval(&self, form: &Polynomial) -> Interval {
        self.ranges.interval(form, &[]).intersection(Interval::I64)
    }

    fn visit(&mut self, op: &Op) {
        op.kind.splits().iter().for_each(|split| self.add_block(split));
        if let OpKind::Index(axis) = op.kind
            && !self.ranges.atoms.contains_key(&Atom::Position(axis))
        {
            self.add(Atom::Position(axis), self.position_in(axis));
        }
        let [result] = op.results[..] else { return };
        match self.kernel.dtype(result) {
            DType::I64 => {
                self.ranges.values[result] = Some(self.describe(result, &op.kind));
                if self.sizes.contains(result) {
                    self.add_size(result);
                }
            }
            dtype if dtype.is_integer() => {
                self.add(Atom::Value(result), Facts::within(Interval::of_cast(dtype)))
            }
            _ => {}
        }
    }

    fn add_size(&mut self, size: Value) {
        let form = self.ranges.exact(size);
        if let Some(atom) = form.as_atom() {
            let facts = self.ranges.atoms.entry(atom).or_insert_with(|| UNKNOWN.clone());
            facts.interval = facts.interval.intersection(SIZE);
        } else if let [(monomial, 1..)] = form.terms().collect::<Vec<_>>()[..] {
            self.ranges.sizes.push(monomial.clone());
        }
    }

    fn position_in(&self, axis: Axis) -> Facts {
        let root = self.kernel.root(axis);
        let definition = &self.kernel.axes[axis];
        let [start, end] = [definition.start, definition.end].map(|bound| self.ranges.exact(bound));
        let length = self.ranges.exact(self.kernel.axes[root].end);

        let mut upper = Vec::new();
        let ends =
            [Some(length.clone()), Some(end.clone()), self.unclamped_end(root), self.unclamped_end(axis)];
        for last in ends.into_iter().flatten().filter_map(|end| end.checked_offset(-1)).map(Bound::plain) {
            if !upper.contains(&last) {
                upper.push(last);
            }
        }
        let is_product = length.terms().len() == 1;
        let positives =
            length.atoms().filter(|&atom| is_product && self.ranges.facts(atom).interval.low >= 0);
        let highest = self.interval(&end).high.min(self.interval(&length).high).min(SIZE.high) - 1;
        // An axis that is always empty has no positions to be wrong about; its interval just stays well formed.
        let lowest = self.interval(&start).low.max(0);
        Facts {
            lower: vec![Bound::plain(start)],
            upper,
            positives: positives.collect(),
            ..Facts::within(Interval::new(lowest, highest.max(lowest)))
        }
    }

    /// If an axis that ends at `max(end, start)` has a position, it ends at `end`.
    fn unclamped_end(&self, axis: Axis) -> Option<Polynomial> {
        let definition = &self.kernel.axes[axis];
        let OpKind::Map(Elementwise::Binary(BinaryOp::Maximum), operands) =
            self.kernel.definition(definition.end)?
        else {
            return None;
        };
        let [left, right, start] =
            [operands[0], operands[1], definition.start].map(|end| self.ranges.exact(end));
        if right == start { Some(left) } else { (left == start).then_some(right) }
    }

    fn add_block(&mut self, split: &Split) {
        let block = &self.kernel.axes[split.block];
        let (start, span) = (opaque(block.start), &self.kernel.axes[split.span]);
        let pinned = match block.origin {
            AxisOrigin::Block { pinned: Some(size), .. } => i64::try_from(size).ok(),
            _ => None,
        };
        let position = self.position_in(split.span);
        self.add(Atom::Value(block.start), position.clone());

        let ends_of_span = position.upper.iter().map(|last| last.limit.checked_offset(1));
        let full_end = pinned.map(|size| start.checked_offset(size));
        let end = Facts {
            interval: position.interval.plus(Interval::point(1)),
            lower: start.checked_offset(1).map(Bound::plain).into_iter().collect(),
            upper: ends_of_span.chain(full_end).flatten().map(Bound::plain).collect(),
            ..position.clone()
        };
        self.add(Atom::Value(block.end), end);

        let least_size = pinned.unwrap_or(1).max(1);
        let offset = start.checked_minus(&self.ranges.exact(span.start));
        let upper =
            Vec::from_iter(offset.map(|limit| Bound { scale: Polynomial::constant(least_size), limit }));
        let number = Facts {
            interval: Interval::new(0, position.interval.high / i128::from(least_size)),
            lower: if pinned.is_some() { upper.clone() } else { Vec::new() },
            upper,
            ..position
        };
        self.add(Atom::Value(split.number), number);
    }

    fn describe(&mut self, value: Value, kind: &OpKind) -> Description {
        let raw = self.forms.get(value);
        if raw == opaque(value) {
            return Description { form: self.describe_atom(value, kind), is_exact: true };
        }
        let form = raw.checked_substitute(|atom| match atom {
            Atom::Value(inner) => self.ranges.exact(inner),
            _ => Polynomial::atom(atom),
        });
        match form {
            Some(form) => {
                let is_exact = self.is_checked_by_launch(value, kind) || self.ranges.fits_i64(&form);
                Description { form, is_exact }
            }
            None => Description { form: raw, is_exact: false },
        }
    }

    /// Whether the launch's check of the sizes vouches that the form of `value` is exact.
    fn is_checked_by_launch(&self, value: Value, kind: &OpKind) -> bool {
        use {BinaryOp as B, Elementwise as E};
        let OpKind::Map(E::Binary(B::Add | B::Sub | B::Mul) | E::Unary(UnaryOp::Neg), operands) = kind else {
            return false;
        };
        let is_exact_and_modest = |&operand: &Value| {
            self.ranges.values[operand].as_ref().is_some_and(|known| known.is_exact)
                && self
                    .forms
                    .get(operand)
                    .terms()
                    .all(|(_, factor)| factor.unsigned_abs() <= MODEST_COEFFICIENT)
        };
        self.sizes.depend_on(value) && operands.iter().all(is_exact_and_modest)
    }

    /// An exact form for a value that is no sum or product.
    fn describe_atom(&mut self, value: Value, kind: &OpKind) -> Polynomial {
        let facts = match kind {
            OpKind::Map(Elementwise::Binary(op), operands) => {
                let operands = [operands[0], operands[1]].map(|operand| self.ranges.exact(operand));
                if let Some(chosen) = self.decide_extreme(*op, &operands) {
                    return chosen.clone();
                }
                let first = *self.computed.entry((*op, operands.clone())).or_insert(value);
                if first != value {
                    return opaque(first);
                }
                let positives = self.ranges.positives(operands.iter().flat_map(Polynomial::atoms));
                Facts { positives, ..self.binary(*op, operands).unwrap_or_else(|| UNKNOWN.clone()) }
            }
            OpKind::Map(Elementwise::Select, operands) => {
                self.one_of([operands[1], operands[2]].map(|operand| self.ranges.exact(operand)))
            }
            OpKind::Map(Elementwise::Cast(_) | Elementwise::SaturatingCast(_), operands) => {
                Facts::within(Interval::of_cast(self.kernel.dtype(operands[0])))
            }
            OpKind::Reduce { op: ReduceOp::ArgMax | ReduceOp::ArgMin, .. } => {
                Facts::within(Interval::new(-1, MAX_SIZE))
            }
            _ => return opaque(value),
        };
        self.add(Atom::Value(value), facts);
        opaque(value)
    }

    /// The operand that a minimum or maximum always picks.
    fn decide_extreme<'p>(&self, op: BinaryOp, [left, right]: &'p [Polynomial; 2]) -> Option<&'p Polynomial> {
        if !matches!(op, BinaryOp::Minimum | BinaryOp::Maximum) {
            return None;
        }
        let (lesser, greater) = [(right, left), (left, right)]
            .into_iter()
            .find(|(low, high)| self.ranges.is_ordered(low, high))?;
        Some(if op == BinaryOp::Minimum { lesser } else { greater })
    }

    fn one_of(&self, cases: [Polynomial; 2]) -> Facts {
        let interval = self.interval(&cases[0]).hull(self.interval(&cases[1]));
        Facts { cases: cases.to_vec(), ..Facts::within(interval) }
    }

    fn binary(&self, op: BinaryOp, operands: [Polynomial; 2]) -> Option<Facts> {
        let [left, right] = &operands;
        let (of_left, of_right) = (self.interval(left), self.interval(right));
        let both = operands.clone().map(Bound::plain).to_vec();
        match op {
            BinaryOp::Minimum => {
                let interval = Interval::new(of_left.low.min(of_right.low), of_left.high.min(of_right.high));
                Some(Facts { interval, upper: both, ..self.one_of(operands) })
            }
            BinaryOp::Maximum => {
                let interval = Interval::new(of_left.low.max(of_right.low), of_left.high.max(of_right.high));
                Some(Facts { interval, lower: both, ..self.one_of(operands) })
            }
            BinaryOp::And => {
                let upper: Vec<Bound> =
                    both.into_iter().rev().filter(|mask| self.ranges.proves(&mask.limit)).collect();
                let highest = upper.iter().map(|mask| self.interval(&mask.limit).high).min()?;
                Some(Facts { upper, ..Facts::within(Interval::new(0, highest)) })
            }
            BinaryOp::Shr => {
                let count = right.as_constant()? & 63;
                let divisor = Polynomial::constant(i64::try_from(1u64 << count).ok()?);
                floor_of_ratio(left, &divisor, Interval::new(of_left.low >> count, of_left.high >> count))
            }
            BinaryOp::Div => self.quotient(left, right),
            BinaryOp::Rem => self.remainder(left, right),
            _ => None,
        }
    }

    fn is_positive_divisor(&self, dividend: &Polynomial, divisor: &Polynomial) -> bool {
        divisor.checked_offset(-1).is_some_and(|claim| self.ranges.proves_where(&claim, dividend.atoms()))
    }

    fn quotient(&self, dividend: &Polynomial, divisor: &Polynomial) -> Option<Facts> {
        if !self.ranges.proves(divisor) {
            return None;
        }
        let (of_dividend, least_divisor) = (self.interval(dividend), self.interval(divisor).low.max(1));
        let highest = of_dividend.high.max(0) / least_divisor;
        if !self.ranges.proves(dividend) {
            return Some(Facts::within(Interval::new(of_dividend.low.min(0) / least_divisor, highest)));
        }
        let mut facts = Facts::within(Interval::new(0, highest));
        if self.is_positive_divisor(dividend, divisor) {
            facts = floor_of_ratio(dividend, divisor, facts.interval)?;
        }
        facts.upper.push(Bound::plain(dividend.clone()));
        Some(facts)
    }

    fn remainder(&self, dividend: &Polynomial, divisor: &Polynomial) -> Option<Facts> {
        let mut facts = Facts::within(self.interval(dividend).hull(Interval::point(0)));
        if self.is_positive_divisor(dividend, divisor) {
            let largest = (self.interval(divisor).high - 1).max(0);
            facts.interval = facts.interval.intersection(Interval::new(-largest, largest));
            facts.upper.push(Bound::plain(divisor.checked_offset(-1)?));
        }
        if self.ranges.proves(dividend) {
            facts.interval.low = 0;
            facts.upper.push(Bound::plain(dividend.clone()));
        }
        Some(facts)
    }
}

/// `⌊dividend / divisor⌋`, for a divisor of at least 1.
fn floor_of_ratio(dividend: &Polynomial, divisor: &Polynomial, interval: Interval) -> Option<Facts> {
    let least = dividend.checked_minus(divisor)?.checked_offset(1)?;
    let bound = |limit| vec![Bound { scale: divisor.clone(), limit }];
    Some(Facts { lower: bound(least), upper: bound(dividend.clone()), ..Facts::within(interval) })
}
