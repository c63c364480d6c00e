//! Proves that a polynomial is never negative, by replacing its atoms with their bounds.

use super::{Bound, Ranges};
use crate::index::{Atom, Polynomial};

/// The most claims that one proof may try. It bounds the depth of the recursion too.
const FUEL: usize = 160;

impl Ranges {
    /// Whether `claim >= 0` wherever its atoms exist.
    pub(crate) fn proves(&self, claim: &Polynomial) -> bool {
        self.proves_where(claim, [])
    }

    /// Whether `claim >= 0` wherever its atoms and the `existing` ones exist.
    pub(super) fn proves_where(&self, claim: &Polynomial, existing: impl IntoIterator<Item = Atom>) -> bool {
        let positives = self.positives(claim.atoms().chain(existing));
        Prover { ranges: self, positives, fuel: FUEL }.prove(claim)
    }

    /// Whether `low <= high` wherever their atoms exist.
    pub(crate) fn is_ordered(&self, low: &Polynomial, high: &Polynomial) -> bool {
        self.is_ordered_where(low, high, &[])
    }

    /// Whether `low <= high` wherever their atoms and the `existing` ones exist.
    pub(crate) fn is_ordered_where(&self, low: &Polynomial, high: &Polynomial, existing: &[Atom]) -> bool {
        let existing = low.atoms().chain(high.atoms()).chain(existing.iter().copied());
        match high.checked_minus(low) {
            Some(gap) => self.proves_where(&gap, existing),
            None => self.interval(low, &[]).is_below(self.interval(high, &[])),
        }
    }

    /// Whether `form`, taken over the integers, is a value of `i64`.
    pub(crate) fn fits_i64(&self, form: &Polynomial) -> bool {
        // Half of the type's range leaves the prover's own coefficients some room.
        const LIMIT: i64 = 1 << 62;
        self.interval(form, &[]).fits_i64()
            || self.is_ordered(&Polynomial::constant(-LIMIT), form)
                && self.is_ordered(form, &Polynomial::constant(LIMIT))
    }
}

struct Prover<'a> {
    ranges: &'a Ranges,
    positives: Vec<Atom>,
    fuel: usize,
}

impl Prover<'_> {
    fn prove(&mut self, claim: &Polynomial) -> bool {
        let interval = self.ranges.interval(claim, &self.positives);
        if interval.low >= 0 {
            return true;
        }
        if interval.high < 0 || self.fuel == 0 {
            return false;
        }
        self.fuel -= 1;
        let newest = claim.atoms().max_by_key(|&atom| (self.ranges.facts(atom).rank, atom));
        newest.and_then(|atom| self.eliminate(claim, atom)).unwrap_or(false)
    }

    fn eliminate(&mut self, claim: &Polynomial, atom: Atom) -> Option<bool> {
        let facts = self.ranges.facts(atom);
        let (slope, rest) = claim.split_linear(atom)?;
        let (least, greatest) = self.ranges.interval(&Polynomial::atom(atom), &self.positives).ends();
        let (bounds, extreme) = if self.prove(&slope) {
            (&facts.lower, least)
        } else if self.prove(&slope.checked_negated()?) {
            (&facts.upper, greatest)
        } else {
            return None;
        };

        let mut holds_at = |bound: &Bound| weaken(&slope, &rest, bound).is_some_and(|next| self.prove(&next));
        let cases = if bounds.is_empty() { &facts.cases[..] } else { &[] };
        Some(
            bounds.iter().any(&mut holds_at)
                || !cases.is_empty() && cases.iter().all(|case| holds_at(&Bound::plain(case.clone())))
                || holds_at(&Bound::plain(Polynomial::constant(extreme))),
        )
    }
}

/// A claim without the atom that implies `slope · atom + rest >= 0`.
///
/// An integer `x` is at least 0 as soon as `scale · x > −scale`, which makes the bounds of quotients tight.
fn weaken(slope: &Polynomial, rest: &Polynomial, Bound { scale, limit }: &Bound) -> Option<Polynomial> {
    let scaled_rest = rest.checked_offset(1)?.checked_times(scale)?.checked_offset(-1)?;
    slope.checked_times(limit)?.checked_plus(&scaled_rest)
}
