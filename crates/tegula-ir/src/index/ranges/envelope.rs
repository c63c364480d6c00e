//! Bounds on a polynomial in terms of only some of its atoms, such as those that the host knows.

use super::{Bound, Ranges};
use crate::index::{Atom, Polynomial};

/// The most polynomials that one search may try.
const FUEL: usize = 48;

/// `low <= form <= high / divisor <= high`, where the division rounds down.
#[derive(Clone, Debug)]
pub(crate) struct Envelope {
    pub(crate) low: Polynomial,
    pub(crate) high: Polynomial,
    pub(crate) divisor: Option<Polynomial>,
}

impl Ranges {
    /// Bounds that mention only atoms that are `kept`. They hold wherever the `existing` atoms exist too.
    pub(crate) fn envelope(
        &self,
        form: &Polynomial,
        kept: &dyn Fn(Atom) -> bool,
        existing: &[Atom],
    ) -> Option<Envelope> {
        let highest = |form: &Polynomial| Search { ranges: self, kept, existing, fuel: FUEL }.highest(form);
        let low = highest(&form.checked_negated()?)?.checked_negated()?;
        let is_ratio = |bound: &&Bound| !bound.is_plain() && bound.scale.atoms().all(kept);
        let ratio = form.as_atom().and_then(|atom| self.facts(atom).upper.iter().find(is_ratio));
        Some(match ratio.filter(|_| self.proves(form)) {
            Some(Bound { scale, limit }) => {
                Envelope { low, high: highest(limit)?, divisor: Some(scale.clone()) }
            }
            None => Envelope { low, high: highest(form)?, divisor: None },
        })
    }
}

struct Search<'a> {
    ranges: &'a Ranges,
    kept: &'a dyn Fn(Atom) -> bool,
    existing: &'a [Atom],
    fuel: usize,
}

impl Search<'_> {
    fn highest(&mut self, form: &Polynomial) -> Option<Polynomial> {
        let ranges = self.ranges;
        let others = form.atoms().filter(|&atom| !(self.kept)(atom));
        let Some(atom) = others.max_by_key(|&atom| (ranges.facts(atom).rank, atom)) else {
            return Some(form.clone());
        };
        self.fuel = self.fuel.checked_sub(1)?;
        let (facts, zero) = (ranges.facts(atom), Polynomial::default());
        let (slope, rest) = form.split_linear(atom)?;
        let (bounds, extreme) = if self.is_ordered(&zero, &slope) {
            (&facts.upper, facts.interval.ends().1)
        } else if self.is_ordered(&slope, &zero) {
            (&facts.lower, facts.interval.ends().0)
        } else {
            return None;
        };

        let mut highest_at =
            |limit: &Polynomial| self.highest(&slope.checked_times(limit)?.checked_plus(&rest)?);
        let plain = bounds.iter().filter(|bound| bound.is_plain());
        let candidates: Vec<Polynomial> = plain.filter_map(|bound| highest_at(&bound.limit)).collect();
        if !candidates.is_empty() {
            // A literal bound on a distance, such as `position − start`, is the size of a block.
            let is_distance = rest.atoms().any(|other| !(self.kept)(other));
            return candidates.into_iter().reduce(|best, next| self.tighter(best, next, is_distance));
        }
        let anyhow = highest_at(&Polynomial::constant(extreme));
        let cases: Option<Vec<Polynomial>> = facts.cases.iter().map(highest_at).collect();
        let cases = cases.unwrap_or_default();
        cases.iter().find(|worst| cases.iter().all(|case| self.is_ordered(case, worst))).cloned().or(anyhow)
    }

    /// Where neither is provably tighter the earlier stays, which for a position is the end of its whole axis.
    fn tighter(&self, best: Polynomial, next: Polynomial, prefers_literal: bool) -> Polynomial {
        let is_better = self.is_ordered(&next, &best)
            || prefers_literal && next.as_constant().is_some() && !self.is_ordered(&best, &next);
        if is_better && self.ranges.fits_i64(&next) { next } else { best }
    }

    fn is_ordered(&self, low: &Polynomial, high: &Polynomial) -> bool {
        self.ranges.is_ordered_where(low, high, self.existing)
    }
}
