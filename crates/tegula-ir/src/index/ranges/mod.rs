//! Bounds on integer tiles, proved over the integers so that wrap-around cannot hide.
//!
//! Every atom has bounds in terms of older atoms. To show that `h·G + g < H·G`, the prover starts from
//! `H·G − 1 − h·G − g ≥ 0` and replaces the newest atom by the bound that makes the claim hardest:
//!
//! ```text
//! g ≤ G − 1  gives  H·G − G − h·G ≥ 0
//! h ≤ H − 1  gives  0 ≥ 0                (h has slope −G, and G ≥ 0)
//! ```

mod envelope;
mod facts;
mod interval;
mod prover;

use std::collections::HashMap;

use cranelift_entity::SecondaryMap;

pub(crate) use self::envelope::Envelope;
use self::interval::Interval;
use super::{Atom, Forms, Monomial, Polynomial};
use crate::{Kernel, Value};

/// What is known of a kernel's integer tiles.
///
/// An answer about a value holds wherever the value is in scope, at every existing position of its axes, in
/// any launch whose [sizes](super::Sizes) were checked. `false` means only that no proof was found.
#[derive(Clone, Debug, Default)]
pub struct Ranges {
    values: SecondaryMap<Value, Option<Description>>,
    atoms: HashMap<Atom, Facts>,
    /// Products that are the length of something, such as `H·G`, and so are far smaller than their factors allow.
    sizes: Vec<Monomial>,
}

#[derive(Clone, Debug)]
struct Description {
    /// Equal to the value modulo 2⁶⁴.
    form: Polynomial,
    /// Whether it is equal over the integers too.
    is_exact: bool,
}

#[derive(Clone, Debug)]
struct Facts {
    /// Bounds and cases mention only atoms of a lower rank.
    rank: usize,
    interval: Interval,
    lower: Vec<Bound>,
    upper: Vec<Bound>,
    /// If there are any, the atom equals one of them.
    cases: Vec<Polynomial>,
    /// Atoms that are at least 1 wherever this one exists, as `n` is where a position of `0..n` does.
    positives: Vec<Atom>,
}

/// A bound on `scale · atom`, where `scale` is at least 1.
#[derive(Clone, Debug, PartialEq)]
struct Bound {
    scale: Polynomial,
    limit: Polynomial,
}

static UNKNOWN: Facts = Facts {
    rank: 0,
    interval: Interval::I64,
    lower: Vec::new(),
    upper: Vec::new(),
    cases: Vec::new(),
    positives: Vec::new(),
};

impl Ranges {
    pub fn of(kernel: &Kernel, forms: &Forms) -> Self {
        facts::gather(kernel, forms)
    }

    /// Whether `0 <= index < extent`, for two `i64` values.
    pub fn is_within(&self, index: Value, extent: Value) -> bool {
        // A form that lies between 0 and an `i64` is the value itself, however its parts wrapped.
        let index = self.form(index);
        let room = self.exact(extent).checked_minus(&index).and_then(|room| room.checked_offset(-1));
        self.proves(&index) && room.is_some_and(|room| self.proves_where(&room, index.atoms()))
    }

    /// Whether an integer is at least 0 once cast to `i64`.
    pub fn is_non_negative(&self, value: Value) -> bool {
        self.proves(&self.exact(value))
    }

    /// The least and the greatest that an integer may be once cast to `i64`.
    pub fn bounds(&self, value: Value) -> (i64, i64) {
        let form = self.exact(value);
        let (low, high) = self.interval(&form, &self.positives(form.atoms())).ends();
        (if low < 0 && self.proves(&form) { 0 } else { low }, high)
    }

    /// A polynomial that equals `value` modulo 2⁶⁴. Unlike in [`Forms`], like operations on like operands are
    /// one atom, and a clamp that never acts is gone.
    pub(crate) fn form(&self, value: Value) -> Polynomial {
        self.values[value].as_ref().map_or_else(|| opaque(value), |known| known.form.clone())
    }

    /// A polynomial that equals `value` over the integers.
    pub(crate) fn exact(&self, value: Value) -> Polynomial {
        match &self.values[value] {
            Some(Description { form, is_exact: true }) => form.clone(),
            _ => opaque(value),
        }
    }

    /// Whether `atom` has one value wherever it exists, as a position of `axis(1)` does.
    pub(crate) fn is_constant(&self, atom: Atom) -> bool {
        let Interval { low, high } = self.facts(atom).interval;
        low == high
    }

    fn facts(&self, atom: Atom) -> &Facts {
        self.atoms.get(&atom).unwrap_or(&UNKNOWN)
    }

    fn positives(&self, existing: impl IntoIterator<Item = Atom>) -> Vec<Atom> {
        let mut positives: Vec<Atom> =
            existing.into_iter().flat_map(|atom| self.facts(atom).positives.iter().copied()).collect();
        positives.sort_unstable();
        positives.dedup();
        positives
    }

    fn interval(&self, form: &Polynomial, positives: &[Atom]) -> Interval {
        let of_atom = |atom: &Atom| match self.facts(*atom).interval {
            interval if positives.contains(atom) => interval.intersection(Interval::at_least(1)),
            interval => interval,
        };
        let of_term = |(monomial, coefficient): (&Monomial, i64)| {
            let mut product = monomial.iter().map(of_atom).fold(Interval::point(1), Interval::times);
            if monomial.len() > 1 && self.sizes.contains(monomial) {
                product = product.intersection(facts::SIZE);
            }
            product.times(Interval::point(coefficient))
        };
        form.terms().map(of_term).fold(Interval::point(0), Interval::plus)
    }
}

fn opaque(value: Value) -> Polynomial {
    Polynomial::atom(Atom::Value(value))
}

impl Bound {
    fn plain(limit: Polynomial) -> Self {
        Self { scale: Polynomial::constant(1), limit }
    }

    fn is_plain(&self) -> bool {
        self.scale.as_constant() == Some(1)
    }
}
