//! A gate's answer.

use std::fmt;
use std::time::Duration;

use super::Gate;
use crate::measure::median;

/// The answer of [`Gate::bound`] or [`Gate::confirm`], with its evidence.
///
/// `Display` prints a table and the verdict. The text is for people, and may change in any release.
#[derive(Clone, Debug)]
pub struct Decision {
    verdict: Verdict,
    findings: Vec<Finding>,
    limiting: usize,
    threshold: f64,
    repeats: u32,
    is_built: bool,
}

/// What to do with a proposal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Verdict {
    /// It cannot meet the threshold in some scenario. Or, once built, it is wrong or no faster in one.
    Reject,
    /// The noise hides the answer.
    Inconclusive,
    /// It could meet the threshold in every scenario. That is no promise.
    WorthTrying,
    /// It is built, gives equal outputs, and is faster in every scenario.
    Accept,
}

/// What one scenario saves, or could save at best, over all its repeats.
#[derive(Clone, Debug)]
pub struct Finding {
    scenario: String,
    /// These are in nanoseconds, so that given durations add up exactly.
    current: Option<f64>,
    saving: f64,
    noise: f64,
    already_saved: f64,
    difference: Option<String>,
}

fn nanoseconds(duration: Duration) -> f64 {
    duration.as_nanos() as f64
}

impl Finding {
    pub(super) fn given(scenario: &str, saving: Duration, noise: Duration) -> Self {
        let (saving, noise) = (nanoseconds(saving), nanoseconds(noise));
        Self {
            scenario: scenario.to_owned(),
            current: None,
            saving,
            noise,
            already_saved: 0.0,
            difference: None,
        }
    }

    /// From each round's seconds. The noise covers an interval that holds the true median 19 times in 20, whatever
    /// the distribution of the rounds.
    pub(super) fn timed(
        scenario: &str,
        current: impl Iterator<Item = f64>,
        savings: impl Iterator<Item = f64>,
    ) -> Self {
        let (mut current, mut savings) = (Vec::from_iter(current), Vec::from_iter(savings));
        let (saving, count) = (median(&mut savings), savings.len());
        let outside = (((count as f64 - 1.96 * (count as f64).sqrt()) / 2.0) as usize).saturating_sub(1);
        let noise = f64::max(saving - savings[outside], savings[count - 1 - outside] - saving);
        let given = Self::given(scenario, Duration::ZERO, Duration::ZERO);
        Self { current: Some(1e9 * median(&mut current)), saving: 1e9 * saving, noise: 1e9 * noise, ..given }
    }

    pub(super) fn with_difference(self, difference: Option<String>) -> Self {
        Self { difference, ..self }
    }

    pub(super) fn less(self, already_saved: Duration) -> Self {
        let already_saved = nanoseconds(already_saved);
        Self { saving: self.saving - already_saved, already_saved, ..self }
    }

    pub(super) fn times(self, repeats: u32) -> Self {
        let total = |time: f64| time * f64::from(repeats);
        let [saving, noise, already_saved] = [self.saving, self.noise, self.already_saved].map(total);
        Self { current: self.current.map(total), saving, noise, already_saved, ..self }
    }

    fn lowest(&self) -> f64 {
        self.saving - self.noise
    }

    fn highest(&self) -> f64 {
        self.saving + self.noise
    }

    /// The scenario's name.
    pub fn scenario(&self) -> &str {
        &self.scenario
    }

    /// The seconds saved against the current best: the median of the rounds. A loss is negative.
    pub fn saving(&self) -> f64 {
        self.saving / 1e9
    }

    /// How many seconds the saving may be off by, either way. The *upper bound* is the saving plus this.
    pub fn noise(&self) -> f64 {
        self.noise / 1e9
    }

    /// How an output of what was built differs from the current best's, if one does.
    pub fn difference(&self) -> Option<&str> {
        self.difference.as_deref()
    }
}

impl Decision {
    pub(super) fn of_bounds(gate: &Gate, findings: Vec<Finding>) -> Self {
        let threshold = nanoseconds(gate.threshold);
        let (verdict, limiting) = judge(&findings, Verdict::WorthTrying, |saving| saving >= threshold);
        Self { verdict, findings, limiting, threshold, repeats: gate.repeats, is_built: false }
    }

    pub(super) fn of_results(gate: &Gate, findings: Vec<Finding>) -> Self {
        let (verdict, limiting) = match findings.iter().position(|finding| finding.difference.is_some()) {
            Some(wrong) => (Verdict::Reject, wrong),
            None => judge(&findings, Verdict::Accept, |saving| saving > 0.0),
        };
        let threshold = nanoseconds(gate.threshold);
        Self { verdict, findings, limiting, threshold, repeats: gate.repeats, is_built: true }
    }

    /// The answer.
    pub fn verdict(&self) -> Verdict {
        self.verdict
    }

    /// The scenario that does worst, and so decides the verdict.
    pub fn limiting(&self) -> &Finding {
        &self.findings[self.limiting]
    }

    /// One for each scenario, in their order.
    pub fn findings(&self) -> &[Finding] {
        &self.findings
    }

    fn reason(&self) -> String {
        let (finding, threshold) = (self.limiting(), milliseconds(self.threshold));
        let [lowest, highest] = [finding.lowest(), finding.highest()].map(milliseconds);
        match (self.verdict, self.is_built, &finding.difference) {
            (.., Some(difference)) => difference.clone(),
            (Verdict::Reject, false, _) => {
                format!("it saves at most {highest} ms, which misses the threshold of {threshold} ms")
            }
            (Verdict::Reject, true, _) => format!("it is no faster, and saves at most {highest} ms"),
            (Verdict::Inconclusive, false, _) => {
                format!("its bound is from {lowest} to {highest} ms, around the threshold of {threshold} ms")
            }
            (Verdict::Inconclusive, true, _) => {
                format!("the outputs are equal, but it saves from {lowest} to {highest} ms")
            }
            (Verdict::WorthTrying, ..) => {
                format!("its bound is at least {lowest} ms, which clears the threshold of {threshold} ms")
            }
            (Verdict::Accept, ..) => {
                let side = if finding.lowest() >= self.threshold { "meets" } else { "is below" };
                format!(
                    "the outputs are equal, and it saves at least {lowest} ms, which {side} the threshold of {threshold} ms"
                )
            }
        }
    }
}

/// Gives the verdict, and the place of the limiting finding.
fn judge(findings: &[Finding], passed: Verdict, suffices: impl Fn(f64) -> bool) -> (Verdict, usize) {
    let worst = |end: fn(&Finding) -> f64| {
        let ends = findings.iter().map(end).enumerate();
        ends.min_by(|first, second| first.1.total_cmp(&second.1)).unwrap_or_default()
    };
    match (worst(Finding::highest), worst(Finding::lowest)) {
        ((place, highest), _) if !suffices(highest) => (Verdict::Reject, place),
        (_, (place, lowest)) => (if suffices(lowest) { passed } else { Verdict::Inconclusive }, place),
    }
}

fn milliseconds(nanoseconds: f64) -> String {
    format!("{:.6}", nanoseconds / 1e6)
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Reject => "reject",
            Self::Inconclusive => "inconclusive",
            Self::WorthTrying => "worth trying",
            Self::Accept => "accept",
        })
    }
}

impl fmt::Display for Decision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let heading = match self.repeats {
            1 => "in ms".to_owned(),
            repeats => format!("in ms, for {repeats} repeats"),
        };
        let names = self.findings.iter().map(Finding::scenario).chain([heading.as_str()]);
        let width = names.map(|name| name.chars().count()).max().unwrap_or(0);
        let [saving, end] = if self.is_built { ["saves", "at least"] } else { ["could save", "upper bound"] };
        writeln!(f, "{heading:width$} {:>13} {saving:>13} {:>13} {end:>13}", "current best", "noise")?;
        for finding in &self.findings {
            let end = if self.is_built { finding.lowest() } else { finding.highest() };
            write!(
                f,
                "{:width$} {:>13}",
                finding.scenario,
                finding.current.map_or("-".to_owned(), milliseconds)
            )?;
            [finding.saving, finding.noise, end]
                .into_iter()
                .try_for_each(|time| write!(f, " {:>13}", milliseconds(time)))?;
            if finding.already_saved > 0.0 {
                let [total, part] =
                    [finding.saving + finding.already_saved, finding.already_saved].map(milliseconds);
                write!(f, "  ({total}, of which the current best has {part})")?;
            }
            writeln!(f, "{}", if finding.difference.is_some() { "  (wrong output)" } else { "" })?;
        }
        write!(
            f,
            "\n{}: the limiting scenario is `{}`: {}",
            self.verdict,
            self.limiting().scenario,
            self.reason()
        )
    }
}
