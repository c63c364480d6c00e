//! The difference of two indices, read as a number whose digits are differences of positions.
//!
//! `h·G + g` less `h′·G + g′` has the digit `h − h′` with weight `G`, and the digit `g − g′` with weight 1. The
//! second stays within `±(G − 1)`, which is too little to make up for one step of the first. So if the whole
//! is zero, then `h = h′`, and after that `g = g′`.

use std::collections::BTreeMap;

use super::agreement::Agreement;
use super::survey::Survey;
use crate::Source;
use crate::index::{Atom, Envelope, Monomial, Polynomial, Ranges};

/// Two polynomials that are equal modulo 2⁶⁴: the left in the first execution, the right in the second.
pub(super) type Equation = [Polynomial; 2];

/// `offset + Σ weight · (left − right)`. The offset and the weights are launch-uniform.
#[derive(Clone, Debug)]
pub(super) struct Difference<D = Digit> {
    pub(super) offset: Polynomial,
    pub(super) digits: Vec<D>,
}

#[derive(Clone, Debug)]
pub(super) struct Digit {
    pub(super) weight: Polynomial,
    pub(super) sides: Equation,
}

/// A digit with launch-uniform bounds, none of which overflows.
#[derive(Clone, Debug)]
pub(super) struct BoundedDigit {
    pub(super) digit: Digit,
    pub(super) envelopes: [Envelope; 2],
    /// Of `left − right`.
    range: Range,
}

#[derive(Clone, Debug)]
struct Range {
    low: Polynomial,
    high: Polynomial,
}

/// What follows from a difference being zero.
pub(super) enum Consequence {
    Impossible,
    Equations(Vec<Equation>),
}

/// The bounds of a kernel, for use where two accesses both run.
#[derive(Clone, Copy)]
pub(super) struct Context<'a> {
    pub(super) survey: &'a Survey<'a>,
    /// The atoms of both indices.
    pub(super) existing: &'a [Atom],
}

impl Context<'_> {
    fn is_ordered(self, low: &Polynomial, high: &Polynomial) -> bool {
        self.survey.ranges.is_ordered_where(low, high, self.existing)
    }

    fn is_less(self, low: &Polynomial, high: &Polynomial) -> bool {
        low.checked_offset(1).is_some_and(|next| self.is_ordered(&next, high))
    }

    fn contains(self, range: &Range, form: &Polynomial) -> bool {
        self.is_ordered(&range.low, form) && self.is_ordered(form, &range.high)
    }
}

impl Difference {
    pub(super) fn of(equation: &Equation, agreement: &Agreement<'_>) -> Self {
        // The agreement has such an equation already, and would cancel it before its bounds were looked at.
        let is_of_atoms = equation.iter().all(|side| side.as_atom().is_some());
        let sides = if is_of_atoms { equation.clone() } else { agreement.cancel(&equation[0], &equation[1]) };
        let mut offsets = Equation::default();
        let mut digits: Vec<Digit> = Vec::new();
        for (side, form) in sides.iter().enumerate() {
            for (variable, weight) in weights(form, agreement.survey) {
                if variable.is_empty() {
                    offsets[side] = weight;
                    continue;
                }
                // `p − start` within a block is one digit, and a far smaller one than either of its terms.
                let place = digits
                    .iter()
                    .position(|digit| digit.weight == weight || digit.weight == negated(&weight));
                let place = place.unwrap_or_else(|| {
                    digits.push(Digit { weight: weight.clone(), sides: Equation::default() });
                    digits.len() - 1
                });
                let Digit { weight: common, sides } = &mut digits[place];
                let term = Polynomial::from_iter([(variable, if *common == weight { 1 } else { -1 })]);
                sides[side] = sides[side].plus(&term);
            }
        }
        digits.iter_mut().for_each(|digit| digit.count_in_blocks(agreement));
        Self { offset: offsets[0].minus(&offsets[1]), digits }
    }

    pub(super) fn solve(&self, context: Context<'_>) -> Consequence {
        // Odd numbers have inverses modulo 2⁶⁴ and powers of two divide it, so these need no bounds.
        let is_odd = |digit: &&Digit| digit.weight.as_constant().is_some_and(|weight| weight % 2 != 0);
        let is_alone = self.digits.len() <= 1 && self.offset.is_zero();
        let evident = Vec::from_iter(
            self.digits.first().filter(|_| is_alone).filter(is_odd).map(|digit| digit.sides.clone()),
        );
        if !self.may_be_multiple_of(1 << self.common_factor().trailing_zeros().min(62)) {
            return Consequence::Impossible;
        }
        if is_alone && self.digits.len() == evident.len() && evident.iter().all(|[left, right]| left == right)
        {
            return Consequence::Equations(evident);
        }
        let solved = self.bounded(context).and_then(|bounded| self.solve_over_integers(bounded, context));
        solved.unwrap_or(Consequence::Equations(evident))
    }

    pub(super) fn bounded(&self, context: Context<'_>) -> Option<Difference<BoundedDigit>> {
        let digits = self.digits.iter().map(|digit| digit.bounded(context)).collect::<Option<_>>()?;
        Some(Difference { offset: self.offset.clone(), digits })
    }

    fn solve_over_integers(
        &self,
        mut rest: Difference<BoundedDigit>,
        context: Context<'_>,
    ) -> Option<Consequence> {
        if !rest.total(None, context)?.fits_i64(&context.survey.ranges) {
            return None;
        }
        if !self.may_be_multiple_of(self.common_factor()) {
            return Some(Consequence::Impossible);
        }
        let (mut equations, zero) = (Vec::new(), Polynomial::default());
        loop {
            let total = rest.total(None, context)?;
            if context.is_less(&zero, &total.low) || context.is_less(&total.high, &zero) {
                return Some(Consequence::Impossible);
            }
            match (0..rest.digits.len()).find(|&place| rest.outweighs_others(place, context)) {
                Some(place) => equations.push(rest.digits.remove(place).digit.sides),
                None => return Some(Consequence::Equations(equations)),
            }
        }
    }

    /// The greatest number that divides every term but the constant one; 0 if there is no such term.
    fn common_factor(&self) -> u64 {
        let weights = self.digits.iter().flat_map(|digit| digit.weight.terms());
        let offsets = self.offset.terms().filter(|(monomial, _)| !monomial.is_empty());
        weights.chain(offsets).map(|(_, factor)| factor.unsigned_abs()).fold(0, greatest_common_divisor)
    }

    fn may_be_multiple_of(&self, common_factor: u64) -> bool {
        self.offset.constant_term().unsigned_abs().is_multiple_of(common_factor)
    }
}

impl Difference<BoundedDigit> {
    /// Whether some launch might keep this away from zero altogether.
    pub(super) fn might_avoid_zero(&self, context: Context<'_>) -> bool {
        let is_symmetric = self.digits.iter().all(|each| each.digit.sides[0] == each.digit.sides[1]);
        let neighbours_meet = || (0..self.digits.len()).any(|place| self.absorbs_a_step(place, context));
        let spans_zero = |total: Range| context.contains(&total, &Polynomial::default());
        !(is_symmetric && (self.offset.is_zero() || neighbours_meet())
            || self.total(None, context).is_some_and(spans_zero))
    }

    /// Whether one step of the digit at `place` is always made up for, so that any two neighbours collide.
    pub(super) fn absorbs_a_step(&self, place: usize, context: Context<'_>) -> bool {
        let weight = &self.digits[place].digit.weight;
        let is_unit = |other: &&BoundedDigit| {
            other.digit.weight != *weight
                && matches!(other.digit.weight.as_constant(), Some(1 | -1))
                && other.envelopes.iter().all(|envelope| envelope.divisor.is_none())
        };
        let nothing = Range { low: Polynomial::default(), high: Polynomial::default() };
        let slack =
            self.digits.iter().find(is_unit).and_then(|unit| unit.weighted(context)).unwrap_or(nothing);
        [weight.clone(), negated(weight)]
            .iter()
            .any(|step| context.contains(&slack, &step.minus(&self.offset)))
    }

    fn outweighs_others(&self, place: usize, context: Context<'_>) -> bool {
        let weight = &self.digits[place].digit.weight;
        let (Some(others), Some(opposite)) = (self.total(Some(place), context), weight.checked_negated())
        else {
            return false;
        };
        [(&opposite, weight), (weight, &opposite)]
            .into_iter()
            .any(|(below, above)| context.is_less(below, &others.low) && context.is_less(&others.high, above))
    }

    fn total(&self, left_out: Option<usize>, context: Context<'_>) -> Option<Range> {
        let start = Range { low: self.offset.clone(), high: self.offset.clone() };
        let mut counted = self.digits.iter().enumerate().filter(|&(place, _)| Some(place) != left_out);
        counted.try_fold(start, |Range { low, high }, (_, digit)| {
            let term = digit.weighted(context)?;
            Some(Range { low: low.checked_plus(&term.low)?, high: high.checked_plus(&term.high)? })
        })
    }
}

impl Digit {
    /// The starts of a pinned block's siblings lie whole blocks apart.
    fn count_in_blocks(&mut self, agreement: &Agreement<'_>) {
        let survey = agreement.survey;
        if self.sides[0] == self.sides[1]
            && let Some(Atom::Value(start)) = self.sides[0].as_atom()
            && let Source::BlockStart(block) = survey.kernel.values[start].source
            && let Some(size @ 2..) = survey.pinned_size(block)
            && let split = survey.split_of(block)
            && let origin = survey.kernel.axes[split.span].start
            && agreement.on_values(origin, origin)
        {
            self.weight = self.weight.times(&Polynomial::constant(size));
            self.sides.fill(Polynomial::atom(Atom::Value(split.number)));
        }
    }

    fn bounded(&self, Context { survey, existing }: Context<'_>) -> Option<BoundedDigit> {
        let ranges = &survey.ranges;
        let envelope = |side| ranges.envelope(side, &|atom| survey.is_uniform(atom), existing);
        let (left, right) = (envelope(&self.sides[0])?, envelope(&self.sides[1])?);
        let range =
            Range { low: left.low.checked_minus(&right.high)?, high: left.high.checked_minus(&right.low)? };
        let fits = range.fits_i64(ranges) && ranges.fits_i64(&left.high) && ranges.fits_i64(&right.high);
        fits.then(|| BoundedDigit { digit: self.clone(), envelopes: [left, right], range })
    }
}

impl BoundedDigit {
    /// The range of `weight · (left − right)`, if the weight has a known sign.
    fn weighted(&self, context: Context<'_>) -> Option<Range> {
        let (weight, zero) = (&self.digit.weight, Polynomial::default());
        let (low, high) = (self.range.low.checked_times(weight)?, self.range.high.checked_times(weight)?);
        if context.is_ordered(&zero, weight) {
            Some(Range { low, high })
        } else {
            context.is_ordered(weight, &zero).then_some(Range { low: high, high: low })
        }
    }
}

impl Range {
    fn fits_i64(&self, ranges: &Ranges) -> bool {
        ranges.fits_i64(&self.low) && ranges.fits_i64(&self.high)
    }
}

/// The launch-uniform factor of each product of other atoms. The empty product has the offset.
fn weights(form: &Polynomial, survey: &Survey<'_>) -> BTreeMap<Monomial, Polynomial> {
    let mut weights = BTreeMap::new();
    for (monomial, coefficient) in form.terms() {
        let (uniform, variable): (Monomial, Monomial) =
            monomial.iter().copied().partition(|&atom| survey.is_uniform(atom));
        let weight: &mut Polynomial = weights.entry(variable).or_default();
        *weight = weight.plus(&Polynomial::from_iter([(uniform, coefficient)]));
    }
    weights
}

fn negated(form: &Polynomial) -> Polynomial {
    Polynomial::default().minus(form)
}

fn greatest_common_divisor(first: u64, second: u64) -> u64 {
    if second == 0 { first } else { greatest_common_divisor(second, first % second) }
}
