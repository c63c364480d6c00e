//! Sets of integers, with enough arithmetic to follow an index.

/// With more runs than this, a set is widened to one.
const MOST_RUNS: u128 = 1 << 16;

/// Runs of consecutive integers, each as its first and last. They ascend and do not touch.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Positions(Vec<(i64, i64)>);

impl Positions {
    /// `first..=last`
    pub(super) fn between(first: i64, last: i64) -> Self {
        Self::from_runs([(first, last)])
    }

    /// `count` integers from `first` on, `step` apart.
    pub(super) fn stepping(first: i64, step: i64, count: u64) -> Self {
        let last = count.cast_signed() - 1;
        Self::between(0, last).times(&Self::between(step, step)).plus(&Self::between(first, first))
    }

    pub(super) fn of(members: impl IntoIterator<Item = i64>) -> Self {
        Self::from_runs(members.into_iter().map(|member| (member, member)))
    }

    fn from_runs(runs: impl IntoIterator<Item = (i64, i64)>) -> Self {
        let mut runs: Vec<_> = runs.into_iter().filter(|(first, last)| first <= last).collect();
        runs.sort();
        runs.dedup_by(|next, kept| {
            let touches = next.0 <= kept.1.saturating_add(1);
            if touches {
                kept.1 = kept.1.max(next.1);
            }
            touches
        });
        Self(runs)
    }

    pub(super) fn count(&self) -> u128 {
        self.0.iter().map(|&(first, last)| u128::from(last.abs_diff(first)) + 1).sum()
    }

    pub(super) fn runs(&self) -> usize {
        self.0.len()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = i64> {
        self.0.iter().flat_map(|&(first, last)| first..=last)
    }

    fn hull(&self) -> Self {
        Self(Vec::from_iter(self.0.first().zip(self.0.last()).map(|(lowest, highest)| (lowest.0, highest.1))))
    }

    fn single(&self) -> Option<i64> {
        (self.count() == 1).then(|| self.0[0].0)
    }

    pub(super) fn union(&self, other: &Self) -> Self {
        Self::from_runs(self.0.iter().chain(&other.0).copied())
    }

    /// Those in `0..length`.
    pub(super) fn below(&self, length: i64) -> Self {
        Self::from_runs(self.0.iter().map(|&(first, last)| (first.max(0), last.min(length - 1))))
    }

    /// The results of a function that is monotonic in each operand. Gaps within a pair of runs are filled in.
    pub(super) fn monotonic(&self, other: &Self, function: impl Fn(i64, i64) -> i64) -> Self {
        if self.runs() as u128 * other.runs() as u128 > MOST_RUNS && self.runs().min(other.runs()) > 1 {
            return self.hull().monotonic(&other.hull(), function);
        }
        let pairs = self.0.iter().flat_map(|&ours| other.0.iter().map(move |&theirs| (ours, theirs)));
        Self::from_runs(pairs.map(|(ours, theirs)| {
            let corners = [(ours.0, theirs.0), (ours.0, theirs.1), (ours.1, theirs.0), (ours.1, theirs.1)];
            let corners = corners.map(|(left, right)| function(left, right));
            (corners.into_iter().fold(i64::MAX, i64::min), corners.into_iter().fold(i64::MIN, i64::max))
        }))
    }

    pub(super) fn plus(&self, other: &Self) -> Self {
        self.monotonic(other, i64::saturating_add)
    }

    pub(super) fn times(&self, other: &Self) -> Self {
        match (self, other.single(), self.single()) {
            (many, Some(factor), _) if factor != 1 && many.count() <= MOST_RUNS => {
                Self::of(many.iter().map(|member| member.saturating_mul(factor)))
            }
            (_, None, Some(_)) => other.times(self),
            _ => self.monotonic(other, i64::saturating_mul),
        }
    }

    /// Truncating quotients, if the divisors are all positive.
    pub(super) fn over(&self, divisors: &Self) -> Option<Self> {
        (divisors.0.first()?.0 > 0).then(|| self.monotonic(divisors, |dividend, divisor| dividend / divisor))
    }

    /// Truncating remainders, by one positive divisor.
    pub(super) fn modulo(&self, divisors: &Self) -> Option<Self> {
        let divisor = divisors.single().filter(|&divisor| divisor > 0)?;
        Some(Self::from_runs(self.0.iter().map(|&(first, last)| match first {
            ..0 => (1 - divisor, divisor - 1),
            _ if first / divisor == last / divisor => (first % divisor, last % divisor),
            _ => (0, divisor - 1),
        })))
    }
}
