//! The proof for one store and one other access.
//!
//! It goes through the loops around both, from the outside in. Steps of a `serial` are in order, so it is
//! enough to look within one step. For a `parallel` it has to follow from the equations that both executions
//! belong to one block. For a store with itself it has to follow, last, that both are at the same positions.

use super::agreement::Agreement;
use super::condition::{Check, Idle};
use super::difference::{BoundedDigit, Consequence, Context, Difference, Equation};
use super::report::Conflict;
use super::survey::{Site, Survey};
use crate::index::{Atom, Polynomial};
use crate::{Axis, BinaryOp, Diagnostic, Elementwise, OpKind, Source, Split, Value};

/// Something that must be the same for two executions that touch one element.
#[derive(Clone, Copy, Debug)]
pub(super) enum Goal {
    /// The block of a `parallel`; if it is not pinned, the very index.
    Block(Split),
    Position(Axis),
}

/// Gives what the launch has to check for `store` and `other` not to race.
pub(super) fn prove(survey: &Survey<'_>, store: &Site, other: &Site) -> Result<Vec<Check>, Diagnostic> {
    let existing: Vec<Atom> = store.index.iter().chain(&other.index).flat_map(Polynomial::atoms).collect();
    let mut proof = Proof {
        context: Context { survey, existing: &existing },
        sites: [store, other],
        agreement: Agreement::new(survey),
        equations: Vec::new(),
        checks: Vec::new(),
        never_meet: false,
    };
    for (ours, theirs) in store.index.iter().zip(&other.index) {
        proof.learn([ours.clone(), theirs.clone()]);
    }
    for op in store.common_scopes(other) {
        proof.agreement.open_loop(op);
        if let OpKind::Parallel { splits, .. } = &survey.kernel.ops[op].kind {
            proof.reach(splits.iter().copied().map(Goal::Block).collect())?;
        }
        proof.agreement.share_open_loop();
    }
    if store.op == other.op {
        proof.reach(store.axes.iter().map(Goal::Position).collect())?;
    }
    Ok(proof.checks)
}

struct Proof<'a> {
    context: Context<'a>,
    sites: [&'a Site; 2],
    agreement: Agreement<'a>,
    equations: Vec<Equation>,
    checks: Vec<Check>,
    never_meet: bool,
}

impl Proof<'_> {
    fn reach(&mut self, mut goals: Vec<Goal>) -> Result<(), Diagnostic> {
        loop {
            let count = goals.len();
            goals.retain(|&goal| !self.settle(goal));
            if goals.is_empty() || self.never_meet || self.are_in_opposite_arms() {
                return Ok(());
            }
            if goals.len() < count || self.deduce() {
                continue;
            }
            if self.axes().any(|axis| self.context.survey.is_at_most(axis, 0)) {
                return Ok(());
            }
            if !self.leave_to_launch(&goals) {
                return Err(self.conflict(goals[0]).diagnostic(self.context.survey.kernel));
            }
        }
    }

    /// Whether `goal` is reached, in which case the agreement knows it from now on.
    fn settle(&mut self, goal: Goal) -> bool {
        let survey = self.context.survey;
        match goal {
            Goal::Position(axis) => self.agreement.on_position(axis),
            Goal::Block(split) => {
                let is_shared = self.equations.iter().any(|equation| self.implies(equation, goal))
                    || survey.is_at_most(split.span, survey.pinned_size(split.block).unwrap_or(1));
                if is_shared {
                    self.agreement.share_block(split.block);
                }
                is_shared
            }
        }
    }

    fn implies(&self, equation: &Equation, goal: Goal) -> bool {
        let both_are = |atom| equation.iter().all(|side| side.as_atom() == Some(atom));
        match goal {
            Goal::Position(axis) => both_are(Atom::Position(axis)),
            Goal::Block(Split { block, number, .. }) => {
                both_are(Atom::Value(number)) && self.context.survey.pinned_size(block).is_some()
                    || equation.iter().all(|side| self.lies_in(side, block))
            }
        }
    }

    /// Whether `form` is a position that belongs to `block` and to none of its siblings.
    fn lies_in(&self, form: &Polynomial, block: Axis) -> bool {
        let survey = self.context.survey;
        let Survey { kernel, ranges, .. } = survey;
        let owner = match form.as_atom() {
            Some(Atom::Position(axis)) => Some(axis),
            Some(Atom::Value(value)) => match kernel.values[value].source {
                Source::BlockStart(inner) if survey.pinned_size(inner).is_some() => Some(inner),
                _ => None,
            },
            _ => None,
        };
        let start = ranges.exact(kernel.axes[block].start);
        let last = survey.pinned_size(block).and_then(|size| start.checked_offset(size - 1));
        owner.is_some_and(|owner| kernel.lineage(owner).any(|ancestor| ancestor == block))
            || last.is_some_and(|last| ranges.is_ordered(&start, form) && ranges.is_ordered(form, &last))
    }

    /// Whether the sites are in the two arms of a condition that goes the same way for both executions.
    fn are_in_opposite_arms(&self) -> bool {
        let [store, other] = self.sites;
        let fork = store.scopes.iter().zip(&other.scopes).find(|(ours, theirs)| ours != theirs);
        fork.is_some_and(|(ours, theirs)| match self.context.survey.kernel.ops[ours.op].kind {
            OpKind::If { condition, .. } => {
                ours.op == theirs.op && self.agreement.on_values(condition, condition)
            }
            _ => false,
        })
    }

    /// Whether `equation` is news.
    fn learn(&mut self, equation: Equation) -> bool {
        let equation = upright(equation);
        if self.equations.contains(&equation) {
            return false;
        }
        if let [Some(left), Some(right)] = equation.each_ref().map(Polynomial::as_atom) {
            self.agreement.equate(left, right);
        }
        self.equations.push(equation);
        true
    }

    /// Draws conclusions from each equation. Gives whether any is new.
    fn deduce(&mut self) -> bool {
        let mut found = self.rejoined_divisions();
        for equation in &self.equations {
            match Difference::of(equation, &self.agreement).solve(self.context) {
                Consequence::Impossible => {
                    self.never_meet = true;
                    return true;
                }
                Consequence::Equations(equations) => found.extend(equations),
            }
        }
        self.learn_all(found)
    }

    fn learn_all(&mut self, equations: Vec<Equation>) -> bool {
        equations.into_iter().fold(false, |any_new, equation| self.learn(equation) | any_new)
    }

    /// Equal quotients and equal remainders come from equal dividends.
    fn rejoined_divisions(&self) -> Vec<Equation> {
        let equated = self.agreement.equated();
        let pairs = equated.iter().flat_map(|quotients| equated.iter().map(move |rests| (quotients, rests)));
        pairs
            .filter_map(|(quotients, remainders)| {
                let (ours, our_divisor) = self.division(quotients.0, remainders.0)?;
                let (theirs, their_divisor) = self.division(quotients.1, remainders.1)?;
                let rest = self.agreement.cancel(&our_divisor, &their_divisor);
                (rest == Equation::default()).then_some([ours, theirs])
            })
            .collect()
    }

    /// `(x, d)` such that `x = quotient · d + remainder`.
    fn division(&self, quotient: Atom, remainder: Atom) -> Option<(Polynomial, Polynomial)> {
        let (divides, [dividend, divisor]) = self.binary(quotient)?;
        let (leaves, [same_dividend, modulus]) = self.binary(remainder)?;
        let divisor = match (divides, leaves) {
            (BinaryOp::Div, BinaryOp::Rem) => (divisor == modulus).then_some(divisor)?,
            (BinaryOp::Shr, BinaryOp::And) => {
                let power = 1_i64 << (divisor.as_constant()? & 63);
                (modulus.as_constant()? == power.wrapping_sub(1)).then(|| Polynomial::constant(power))?
            }
            _ => return None,
        };
        (dividend == same_dividend).then_some((dividend, divisor))
    }

    fn binary(&self, atom: Atom) -> Option<(BinaryOp, [Polynomial; 2])> {
        let Survey { kernel, ranges, .. } = self.context.survey;
        let Atom::Value(value) = atom else { return None };
        match kernel.definition(value)? {
            OpKind::Map(Elementwise::Binary(op), operands) => {
                Some((*op, [ranges.form(operands[0]), ranges.form(operands[1])]))
            }
            _ => None,
        }
    }

    /// Has the launch check something that brings one of `goals` closer. Gives whether there is such a thing.
    fn leave_to_launch(&mut self, goals: &[Goal]) -> bool {
        let context = self.context;
        let bounded = |equation| Difference::of(equation, &self.agreement).bounded(context);
        let differences: Vec<_> = self.equations.iter().filter_map(bounded).collect();
        let zero_digits = differences.iter().find_map(|difference| {
            let wanted = self.wanted_digits(difference, goals);
            (!wanted.is_empty()).then(|| (difference.clone(), wanted))
        });
        let nonzero: Vec<_> = differences.into_iter().filter(|each| each.might_avoid_zero(context)).collect();

        let mut goal = goals[0];
        match &zero_digits {
            Some((difference, wanted)) => {
                let equations: Vec<_> = wanted
                    .iter()
                    .map(|&place| upright(difference.digits[place].digit.sides.clone()))
                    .collect();
                let is_served = |goal: &Goal| equations.iter().any(|equation| self.implies(equation, *goal));
                goal = goals.iter().copied().find(is_served).unwrap_or(goal);
                self.learn_all(equations);
            }
            None if nonzero.is_empty() => return false,
            None => self.never_meet = true,
        }
        self.checks.push(Check {
            conflict: self.conflict(goal),
            idle: self.idle_cases(),
            nonzero,
            zero_digits,
        });
        true
    }

    /// The places of the digits that would help if they were zero, and that some launch could make so.
    fn wanted_digits(&self, difference: &Difference<BoundedDigit>, goals: &[Goal]) -> Vec<usize> {
        use BinaryOp::{And, Div, Rem, Shr};
        let is_wanted = |&place: &usize| {
            let equation = upright(difference.digits[place].digit.sides.clone());
            let is_part_of_division = |side: &Polynomial| {
                matches!(side.as_atom().and_then(|atom| self.binary(atom)), Some((Div | Rem | Shr | And, _)))
            };
            !self.equations.contains(&equation)
                && (goals.iter().any(|&goal| self.implies(&equation, goal))
                    || equation.iter().all(is_part_of_division))
                && !difference.absorbs_a_step(place, self.context)
        };
        (0..difference.digits.len()).filter(is_wanted).collect()
    }

    /// The launch-uniform circumstances in which one of the sites does nothing.
    fn idle_cases(&self) -> Vec<Idle> {
        let (survey, kernel) = (self.context.survey, self.context.survey.kernel);
        let is_uniform = |value: Value| survey.is_uniform(Atom::Value(value));
        let mut cases = Vec::new();
        for scope in self.sites.iter().flat_map(|site| &site.scopes) {
            if let OpKind::If { condition, .. } = kernel.ops[scope.op].kind
                && is_uniform(condition)
            {
                cases.push(Idle::Condition { condition, is: scope.arm != 0 });
            }
        }
        cases.extend(self.axes().filter_map(|axis| {
            let mut ancestors = kernel.lineage(axis).map(|ancestor| &kernel.axes[ancestor]);
            let known = ancestors.find(|ancestor| is_uniform(ancestor.start) && is_uniform(ancestor.end))?;
            Some(Idle::Empty { start: known.start, end: known.end })
        }));
        cases.sort_unstable();
        cases.dedup();
        cases
    }

    /// If any of these is empty, one of the sites does nothing.
    fn axes(&self) -> impl Iterator<Item = Axis> {
        self.sites.iter().flat_map(|site| self.context.survey.axes_around(site))
    }

    fn conflict(&self, goal: Goal) -> Conflict {
        Conflict { store: self.sites[0].op, other: self.sites[1].op, tensor: self.sites[0].tensor, goal }
    }
}

/// `−i = −i′` as `i = i′`.
fn upright(equation: Equation) -> Equation {
    let is_negative = equation.iter().flat_map(Polynomial::terms).all(|(_, factor)| factor == -1);
    if is_negative { equation.map(|side| Polynomial::default().minus(&side)) } else { equation }
}
