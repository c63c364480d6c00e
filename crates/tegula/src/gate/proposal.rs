//! What a proposal does to each step of a graph.

use std::collections::BTreeSet;

use crate::graph::Step;
use crate::{Error, Graph, Result};

#[derive(Clone, Debug, Default)]
pub(super) struct Proposal(Vec<(String, Change)>);

#[derive(Clone, Debug)]
pub(super) enum Change {
    Remove,
    FuseInto(String),
    SpeedUp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fate {
    Kept,
    Removed,
    /// Into the step at this place, which is not itself fused into another.
    FusedInto(usize),
    /// Kept, but with others fused into it.
    Host,
    AtFloor,
}

impl Proposal {
    pub(super) fn add(&mut self, stage: String, change: Change) {
        self.0.push((stage, change));
    }

    /// A stage may be absent from some scenarios, but one that none has is a slip.
    pub(super) fn check(&self, graphs: &[&Graph]) -> Result<()> {
        let hosts = self.0.iter().filter_map(|(_, change)| match change {
            Change::FuseInto(host) => Some(host),
            Change::Remove | Change::SpeedUp => None,
        });
        let is_absent = |stage: &&String| graphs.iter().all(|graph| places(graph.steps(), stage).is_empty());
        let problem = match self.0.iter().map(|(stage, _)| stage).chain(hosts).find(is_absent) {
            _ if graphs.is_empty() => return Ok(()),
            Some(stage) => format!("no scenario has a stage `{stage}`"),
            None if self.0.is_empty() => "the proposal names no stage to remove, fuse or speed up".to_owned(),
            None => return graphs.iter().try_for_each(|graph| self.fates(graph.steps()).map(drop)),
        };
        let stages = BTreeSet::from_iter(graphs.iter().flat_map(|graph| stage_names(graph.steps())));
        Err(Error::argument(problem).with_help(match stages.is_empty() {
            true => "the graphs have no launches".to_owned(),
            false => format!("the stages are {}", Vec::from_iter(stages).join(", ")),
        }))
    }

    /// Where changes overlap, the one that could save more holds.
    pub(super) fn fates(&self, steps: &[Step]) -> Result<Vec<Fate>> {
        let mut fates = vec![Fate::Kept; steps.len()];
        let mut changes = Vec::from_iter(&self.0);
        changes.sort_by_key(|(_, change)| match change {
            Change::SpeedUp => 0,
            Change::FuseInto(_) => 1,
            Change::Remove => 2,
        });
        for (stage, change) in changes {
            for place in places(steps, stage) {
                fates[place] = match change {
                    Change::SpeedUp => Fate::AtFloor,
                    Change::FuseInto(host) => {
                        nearest(steps, place, host)?.map_or(Fate::Removed, Fate::FusedInto)
                    }
                    Change::Remove => Fate::Removed,
                };
            }
        }
        for place in 0..steps.len() {
            let host_of =
                |&guest: &usize| if let Fate::FusedInto(host) = fates[guest] { Some(host) } else { None };
            let Some(host) = std::iter::successors(host_of(&place), host_of).take(steps.len()).last() else {
                continue;
            };
            fates[place] = Fate::FusedInto(host);
            match fates[host] {
                Fate::Kept => fates[host] = Fate::Host,
                Fate::FusedInto(_) => return Err(into_itself(&steps[host])),
                Fate::Removed | Fate::Host | Fate::AtFloor => {}
            }
        }
        Ok(fates)
    }
}

/// The launches that `matmul` or `matmul#2` stands for.
fn places(steps: &[Step], stage: &str) -> Vec<usize> {
    let numbered =
        stage.rsplit_once('#').and_then(|(name, number)| Some((name, number.parse::<usize>().ok()?)));
    let (name, wanted) = numbered.map_or((stage, None), |(name, number)| (name, Some(number)));
    let launches = (0..steps.len()).filter(|&place| steps[place].name() == Some(name));
    let chosen = (1..).zip(launches).filter(|&(number, _)| wanted.is_none_or(|wanted| wanted == number));
    chosen.map(|(_, place)| place).collect()
}

fn stage_names(steps: &[Step]) -> impl Iterator<Item = String> {
    steps.iter().filter_map(Step::name).map(|name| match places(steps, name).len() {
        1 => format!("`{name}`"),
        count => format!("`{name}` (`{name}#1` to `{name}#{count}`)"),
    })
}

/// The launch of `host` that is closest to the one at `place`, and if possible hands it data or is handed its own.
fn nearest(steps: &[Step], place: usize, host: &str) -> Result<Option<usize>> {
    let hosts = places(steps, host);
    if hosts == [place] {
        return Err(into_itself(&steps[place]));
    }
    let are_linked = |other: usize| {
        let (written, read) = (steps[other.min(place)].touches(), steps[other.max(place)].touches());
        let feeds = |earlier| read.iter().any(|later| later.reads && later.overlaps(earlier));
        written.iter().any(|earlier| earlier.writes && feeds(&earlier.span))
    };
    let others = hosts.into_iter().filter(|&other| other != place);
    Ok(others.min_by_key(|&other| (!are_linked(other), other.abs_diff(place))))
}

fn into_itself(step: &Step) -> Error {
    Error::argument(format!("the proposal fuses `{}` into itself", step.name().unwrap_or_default()))
        .with_help("fuse each stage into one that stays; `name#2` is the second launch of a kernel")
}
