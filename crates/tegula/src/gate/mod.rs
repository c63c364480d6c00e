//! Says whether an optimisation is worth building, and afterwards whether it worked.

mod bound;
mod comparison;
mod decision;
mod proposal;
mod sandbox;

use std::time::Duration;

pub use self::comparison::Comparison;
pub use self::decision::{Decision, Finding, Verdict};
use self::proposal::{Change, Proposal};
use crate::{Error, Graph, Result, graph};

const USUAL_ROUNDS: u32 = 31;
/// With fewer, even the range of the rounds holds the true median less than 19 times in 20.
const FEWEST_ROUNDS: u32 = 6;

/// A proposed optimisation, and the saving that it must bring in every scenario to be worth building.
///
/// A *stage* is a launch in a [`Graph`]. A kernel's name, such as `"matmul"`, stands for all its launches, and
/// `"matmul#2"` for the second. Graphs are replayed on copies of what they write, so no tensor changes.
#[derive(Clone, Debug)]
#[must_use]
pub struct Gate {
    threshold: Duration,
    repeats: u32,
    rounds: u32,
    proposal: Proposal,
}

/// One named case in which a proposal must pay, for [`Gate::bound`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Scenario<'a> {
    name: String,
    evidence: Evidence<'a>,
    already_saved: Duration,
}

#[derive(Clone, Copy, Debug)]
enum Evidence<'a> {
    Recorded(&'a Graph),
    Measured { saving: Duration, noise: Duration },
}

impl<'a> Scenario<'a> {
    /// The launches of the current best, on tensors that hold this scenario's inputs.
    pub fn recorded(name: impl Into<String>, graph: &'a Graph) -> Self {
        Self { name: name.into(), evidence: Evidence::Recorded(graph), already_saved: Duration::ZERO }
    }

    /// An earlier measurement of the most that one run could save, give or take `noise`.
    pub fn measured(name: impl Into<String>, saving: Duration, noise: Duration) -> Self {
        let evidence = Evidence::Measured { saving, noise };
        Self { name: name.into(), evidence, already_saved: Duration::ZERO }
    }

    /// Says that the scenario is of an old baseline, on which the current best already saves this much a run.
    pub fn already_saved(self, saving: Duration) -> Self {
        Self { already_saved: saving, ..self }
    }
}

impl Gate {
    /// Choose `threshold` before you measure anything.
    pub fn new(threshold: Duration) -> Self {
        Self { threshold, repeats: 1, rounds: USUAL_ROUNDS, proposal: Proposal::default() }
    }

    /// How many runs of a scenario the threshold is for, such as a model's layers. Savings are multiplied by it.
    /// The default is 1.
    pub fn repeats(self, repeats: u32) -> Self {
        Self { repeats, ..self }
    }

    /// How many times each graph is timed, in turn with those that it is compared to. More rounds leave less noise.
    /// The default is 31, and the least 6.
    pub fn rounds(self, rounds: u32) -> Self {
        Self { rounds, ..self }
    }

    /// Proposes that a stage is no longer needed. At best it then costs nothing.
    pub fn remove(mut self, stage: impl Into<String>) -> Self {
        self.proposal.add(stage.into(), Change::Remove);
        self
    }

    /// Proposes that a stage becomes part of another. At best it then costs nothing, and the other is spared the
    /// bytes that pass between the two.
    pub fn fuse(mut self, stage: impl Into<String>, into: impl Into<String>) -> Self {
        self.proposal.add(stage.into(), Change::FuseInto(into.into()));
        self
    }

    /// Proposes that a stage gets faster. At best it then reaches its [floor](crate::Device::floor), with whatever
    /// is fused into it.
    pub fn speed_up(mut self, stage: impl Into<String>) -> Self {
        self.proposal.add(stage.into(), Change::SpeedUp);
        self
    }

    /// Bounds the proposal's saving from above in each scenario, and holds the bounds to the threshold.
    ///
    /// The verdict is [`Reject`](Verdict::Reject) if any upper bound misses the threshold,
    /// [`WorthTrying`](Verdict::WorthTrying) if all clear it beyond the noise, and otherwise
    /// [`Inconclusive`](Verdict::Inconclusive).
    pub fn bound(&self, scenarios: &[Scenario<'_>]) -> Result<Decision> {
        self.check(scenarios.iter().map(|scenario| scenario.name.as_str()))?;
        let graphs = scenarios.iter().filter_map(|scenario| match scenario.evidence {
            Evidence::Recorded(graph) => Some(graph),
            Evidence::Measured { .. } => None,
        });
        self.proposal.check(&Vec::from_iter(graphs))?;

        let findings = scenarios.iter().map(|Scenario { name, evidence, already_saved }| {
            let finding = match *evidence {
                Evidence::Recorded(graph) => bound::measure(name, graph, &self.proposal, self.rounds)?,
                Evidence::Measured { saving, noise } => Finding::given(name, saving, noise),
            };
            Ok(finding.less(*already_saved).times(self.repeats))
        });
        Ok(Decision::of_bounds(self, findings.collect::<Result<_>>()?))
    }

    /// Judges what was built against the current best.
    ///
    /// The verdict is [`Accept`](Verdict::Accept) if the outputs are equal and even the worst scenario is faster
    /// beyond the noise. It is [`Reject`](Verdict::Reject) if an output differs or a scenario is no faster, and
    /// otherwise [`Inconclusive`](Verdict::Inconclusive).
    pub fn confirm(&self, comparisons: &[Comparison<'_>]) -> Result<Decision> {
        self.check(comparisons.iter().map(Comparison::name))?;
        let findings = comparisons.iter().map(|each| Ok(each.measure(self.rounds)?.times(self.repeats)));
        Ok(Decision::of_results(self, findings.collect::<Result<_>>()?))
    }

    fn check<'a>(&self, names: impl Iterator<Item = &'a str>) -> Result<()> {
        graph::refuse_any_recording("a gate")?;
        let mut names = Vec::from_iter(names);
        names.sort_unstable();
        let problem = match names.windows(2).find(|pair| pair[0] == pair[1]) {
            Some(pair) => format!("two scenarios are called `{}`", pair[0]),
            None if names.is_empty() => "a gate needs at least one scenario".to_owned(),
            None if self.repeats == 0 => "the repeat count must be at least 1".to_owned(),
            None if self.rounds < FEWEST_ROUNDS => {
                format!("a gate needs at least {FEWEST_ROUNDS} rounds to tell the noise, not {}", self.rounds)
            }
            None => return Ok(()),
        };
        Err(Error::argument(problem))
    }
}
