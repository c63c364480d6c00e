//! Polynomials with integer coefficients.
//!
//! In `x.load((r, 2 * half + g.len() * h + 1))` the second index is the polynomial
//! `2·Position(half) + Extent(g)·Position(h) + 1`. Along `half` its slope is 2, and along `h` it is `Extent(g)`.

use std::collections::BTreeMap;

use smallvec::SmallVec;

use crate::{Axis, ExtentId, Value};

const MAX_TERMS: usize = 24;
const MAX_DEGREE: usize = 6;

/// A quantity that the analysis does not look inside.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Atom {
    Extent(ExtentId),
    Position(Axis),
    /// Any other `i64` tile: a scalar argument, a block's bound, a quotient, a loaded index.
    Value(Value),
}

/// A product of atoms, sorted. The empty one is 1.
pub type Monomial = SmallVec<[Atom; 2]>;

/// Equal to the tile that it describes modulo 2⁶⁴, because the tile's arithmetic wraps.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Polynomial {
    /// No coefficient is zero.
    terms: BTreeMap<Monomial, i64>,
}

impl Polynomial {
    pub fn constant(value: i64) -> Self {
        [(Monomial::new(), value)].into_iter().collect()
    }

    pub fn atom(atom: Atom) -> Self {
        [(Monomial::from_slice(&[atom]), 1)].into_iter().collect()
    }

    pub fn terms(&self) -> impl ExactSizeIterator<Item = (&Monomial, i64)> {
        self.terms.iter().map(|(monomial, &coefficient)| (monomial, coefficient))
    }

    pub fn atoms(&self) -> impl Iterator<Item = Atom> + '_ {
        self.terms.keys().flatten().copied()
    }

    pub fn as_constant(&self) -> Option<i64> {
        self.atoms().next().is_none().then(|| self.terms.values().sum())
    }

    pub fn is_zero(&self) -> bool {
        self.terms.is_empty()
    }

    pub fn constant_term(&self) -> i64 {
        self.terms.get(&Monomial::new()).copied().unwrap_or(0)
    }

    /// The atom that this polynomial is, if it is just one.
    pub fn as_atom(&self) -> Option<Atom> {
        self.atoms().next().filter(|&atom| *self == Self::atom(atom))
    }

    #[must_use]
    pub fn plus(&self, other: &Self) -> Self {
        self.terms()
            .chain(other.terms())
            .map(|(monomial, coefficient)| (monomial.clone(), coefficient))
            .collect()
    }

    #[must_use]
    pub fn minus(&self, other: &Self) -> Self {
        self.plus(&other.times(&Self::constant(-1)))
    }

    #[must_use]
    pub fn times(&self, other: &Self) -> Self {
        self.products(other).map(|(monomial, coefficient)| (monomial, coefficient as i64)).collect()
    }

    fn products<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = (Monomial, i128)> + 'a {
        let product = |(left, x): (&Monomial, i64), (right, y): (&Monomial, i64)| {
            let mut monomial: Monomial = left.iter().chain(right).copied().collect();
            monomial.sort_unstable();
            (monomial, i128::from(x) * i128::from(y))
        };
        self.terms().flat_map(move |left| other.terms().map(move |right| product(left, right)))
    }

    /// `(slope, rest)` such that this is `slope · atom + rest` and neither holds `atom`, if it is linear in it.
    pub fn split_linear(&self, atom: Atom) -> Option<(Self, Self)> {
        let (mut slope, mut rest) = (Vec::new(), Vec::new());
        for (monomial, coefficient) in self.terms() {
            let others: Monomial = monomial.iter().copied().filter(|&factor| factor != atom).collect();
            match monomial.len() - others.len() {
                0 => rest.push((others, coefficient)),
                1 => slope.push((others, coefficient)),
                _ => return None,
            }
        }
        Some((slope.into_iter().collect(), rest.into_iter().collect()))
    }
}

/// Arithmetic over the integers. Each operation gives `None` if a coefficient overflows or the result is large.
impl Polynomial {
    pub(crate) fn checked_plus(&self, other: &Self) -> Option<Self> {
        Self::checked_sum(self.scaled_terms(1).chain(other.scaled_terms(1)))
    }

    pub(crate) fn checked_minus(&self, other: &Self) -> Option<Self> {
        Self::checked_sum(self.scaled_terms(1).chain(other.scaled_terms(-1)))
    }

    pub(crate) fn checked_negated(&self) -> Option<Self> {
        Self::checked_sum(self.scaled_terms(-1))
    }

    pub(crate) fn checked_offset(&self, offset: i64) -> Option<Self> {
        self.checked_plus(&Self::constant(offset))
    }

    pub(crate) fn checked_times(&self, other: &Self) -> Option<Self> {
        Self::checked_sum(self.products(other))
    }

    /// This polynomial with `replacement(atom)` for each atom.
    pub(crate) fn checked_substitute(&self, replacement: impl Fn(Atom) -> Self) -> Option<Self> {
        self.terms().try_fold(Self::default(), |sum, (monomial, coefficient)| {
            let mut factors = monomial.iter().map(|&atom| replacement(atom));
            let term = factors.try_fold(Self::constant(coefficient), |term, next| term.checked_times(&next));
            sum.checked_plus(&term?)
        })
    }

    fn scaled_terms(&self, factor: i128) -> impl Iterator<Item = (Monomial, i128)> + '_ {
        self.terms().map(move |(monomial, coefficient)| (monomial.clone(), factor * i128::from(coefficient)))
    }

    fn checked_sum(summands: impl Iterator<Item = (Monomial, i128)>) -> Option<Self> {
        let mut terms = BTreeMap::new();
        for (monomial, coefficient) in summands {
            let sum: &mut i64 = terms.entry(monomial).or_default();
            *sum = i64::try_from(i128::from(*sum) + coefficient).ok()?;
        }
        terms.retain(|_, coefficient| *coefficient != 0);
        Some(Self { terms }).filter(Self::is_small)
    }

    /// Analyses give up on larger polynomials, which keeps them linear in the kernel's size.
    pub(super) fn is_small(&self) -> bool {
        self.terms.len() <= MAX_TERMS && self.terms.keys().all(|monomial| monomial.len() <= MAX_DEGREE)
    }
}

impl FromIterator<(Monomial, i64)> for Polynomial {
    fn from_iter<I: IntoIterator<Item = (Monomial, i64)>>(summands: I) -> Self {
        let mut terms = BTreeMap::new();
        for (monomial, coefficient) in summands {
            let sum: &mut i64 = terms.entry(monomial).or_default();
            *sum = sum.wrapping_add(coefficient);
        }
        terms.retain(|_, coefficient| *coefficient != 0);
        Self { terms }
    }
}
