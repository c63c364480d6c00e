//! Decides whether `Σ step · count = target` has a solution with each count in `0..=limit`.
//!
//! Two strided views share an element exactly when such an equation is solvable. Take the left and right halves
//! of a 3×4 matrix: `4·r + c = 2 + 4·r' + c'`, with `c` and `c'` in `0..=1`. Counting the right side downwards
//! gives `4·(0..=4) + 1·(0..=2) = 11`. The large step can only be taken twice, and leaves 3, out of the small
//! step's reach, so the halves are disjoint.
//!
//! The problem is NP-complete in general, so the search has a budget. Views made by slicing need a few tries.

use smallvec::SmallVec;

const BUDGET: u32 = 1 << 20;

/// Steps are below 2⁶³, and the sum of all products of a step and its limit is below 2⁶⁵.
#[derive(Clone, Copy, Debug)]
pub(super) struct Term {
    pub(super) step: i128,
    pub(super) limit: i128,
}

/// Room for two views of rank 8 and the widths of their elements.
pub(super) type Terms = SmallVec<[Term; 18]>;

/// `None` if the search ran out of budget.
pub(super) fn is_solvable(terms: Terms, target: i128) -> Option<bool> {
    let mut budget = BUDGET;
    search(&merged(terms), target, &mut budget)
}

/// Sorts by step, and joins a term to a finer one that leaves no gaps between its steps.
fn merged(mut terms: Terms) -> Terms {
    terms.retain(|term| term.step != 0 && term.limit != 0);
    terms.sort_unstable_by_key(|term| term.step);
    let mut merged = Terms::new();
    for term in terms {
        let fills_gaps =
            |finer: &&mut Term| term.step % finer.step == 0 && term.step / finer.step <= finer.limit + 1;
        match merged.iter_mut().find(fills_gaps) {
            Some(finer) => finer.limit += term.step / finer.step * term.limit,
            None => merged.push(term),
        }
    }
    merged
}

/// Tries each count of the last term that leaves the others a remainder within their reach and divisibility.
fn search(terms: &[Term], target: i128, budget: &mut u32) -> Option<bool> {
    let Some((&Term { step, limit }, others)) = terms.split_last() else {
        return Some(target == 0);
    };
    if target < 0 {
        return Some(false);
    }
    if others.is_empty() {
        return Some(target % step == 0 && target / step <= limit);
    }
    let reach: i128 = others.iter().map(|term| term.step * term.limit).sum();
    let divisor = others.iter().fold(0, |divisor, term| gcd_and_inverse(term.step, divisor).0);
    let (common, inverse) = gcd_and_inverse(step, divisor);
    if target % common != 0 {
        return Some(false);
    }
    // The counts for which `divisor` divides the remainder are `residue` apart from a multiple of `period`.
    let period = divisor / common;
    let residue = inverse.rem_euclid(period) * (target / common % period) % period;
    let fewest = ((target - reach).max(0) + step - 1) / step;
    let most = limit.min(target / step);
    let mut count = fewest + (residue - fewest).rem_euclid(period);
    while count <= most {
        *budget = budget.checked_sub(1)?;
        if search(others, target - count * step, budget)? {
            return Some(true);
        }
        count += period;
    }
    Some(false)
}

/// The greatest common divisor, and a factor that makes `value` congruent to it modulo `modulus`.
fn gcd_and_inverse(value: i128, modulus: i128) -> (i128, i128) {
    let (mut current, mut next) = ((value, 1), (modulus, 0));
    while next.0 != 0 {
        let quotient = current.0 / next.0;
        (current, next) = (next, (current.0 - quotient * next.0, current.1 - quotient * next.1));
    }
    current
}
