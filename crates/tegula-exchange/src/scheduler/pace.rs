//! How far each port has come during a sweep, and what it costs to keep it idle.
//!
//! Delays make cycle 100 a different moment for each port. So each has a clock of its own, shifted by a bias
//! that takes out as much of its jobs' delays as one number can. On the IPU-like chip that is the row's
//! share.

use super::jobs::{Claim, Jobs};
use crate::timing::Time;

/// An idle cycle costs this on a port that decides the horizon, and 1 on a port with time to spare.
const MAX_WEIGHT: Time = 32;
/// About what is left of a delay after the biases, which is the scale of waste when jobs are short.
const TYPICAL_SKEW: Time = 32;

#[derive(Clone, Copy)]
struct Pace {
    /// The end of the port's last job, by its own clock.
    clock: Time,
    /// The cycles of its jobs that are not booked yet.
    remaining: Time,
}

pub(super) struct Paces {
    paces: Vec<Pace>,
    biases: Vec<Time>,
    /// When the last port would finish if none were idle again.
    projection: Time,
    /// Each `1 << slack_shift` cycles of slack take 1 from a port's weight.
    slack_shift: u32,
    /// The idle cycles that a port is spared by being served now.
    relief: Time,
}

impl Paces {
    pub(super) fn new(jobs: &Jobs, loads: &[Time]) -> Self {
        let biases = biases(jobs);
        let paces = Vec::from_iter(
            biases.iter().zip(loads).map(|(bias, &remaining)| Pace { clock: -bias, remaining }),
        );
        let total: Time = jobs.indices().map(|job| Time::from(jobs.job(job).length)).sum();
        let scale = total / jobs.len().max(1) as Time + TYPICAL_SKEW;
        let projection = paces.iter().map(|pace| pace.clock + pace.remaining).max().unwrap_or(0);
        Self { paces, biases, projection, slack_shift: (scale / 4).ilog2(), relief: scale / 8 }
    }

    pub(super) fn clock(&self, port: u32) -> Time {
        self.paces[port as usize].clock
    }

    pub(super) fn remaining(&self, port: u32) -> Time {
        self.paces[port as usize].remaining
    }

    /// When a job that starts at 0 takes a port, by that port's clock.
    pub(super) fn lead(&self, claim: Claim) -> Time {
        Time::from(claim.offset) - self.biases[claim.line as usize]
    }

    /// How long the port could stay idle after `now`, and still not be the last to finish.
    pub(super) fn slack(&self, port: u32, now: Time) -> Time {
        self.projection - self.clock(port).max(now) - self.remaining(port)
    }

    pub(super) fn weight(&self, port: u32, now: Time) -> Time {
        (MAX_WEIGHT - (self.slack(port, now) >> self.slack_shift)).clamp(1, MAX_WEIGHT)
    }

    /// The cost of taking a port at `time`, by its clock. It is negative if little idle time comes first.
    pub(super) fn cost(&self, port: u32, time: Time, now: Time) -> Time {
        let idle = (time - self.clock(port).max(now)).clamp(0, u32::MAX.into());
        self.weight(port, now) * (idle - self.relief)
    }

    /// Counts a job as booked.
    pub(super) fn discharge(&mut self, port: u32, length: u32) {
        self.paces[port as usize].remaining -= Time::from(length);
    }

    /// Moves a port's clock to the end of a job.
    pub(super) fn advance(&mut self, claim: Claim, end: Time) {
        let end = end + self.lead(claim);
        let pace = &mut self.paces[claim.line as usize];
        pace.clock = pace.clock.max(end);
        self.projection = self.projection.max(pace.clock + pace.remaining);
    }
}

/// A receiver's bias is its mean offset, and a sender's the mean of what that leaves.
fn biases(jobs: &Jobs) -> Vec<Time> {
    let links = jobs.indices().flat_map(|job| {
        let ports = jobs.ports(job);
        ports.iter().filter(|claim| !claim.is_sending()).map(|&claim| (ports[0].line, claim))
    });
    let receivers = means(jobs, links.clone().map(|(_, claim)| (claim.line, claim.offset.into())));
    let left =
        links.map(|(source, claim)| (source, receivers[claim.line as usize] - Time::from(claim.offset)));
    means(jobs, left).into_iter().zip(&receivers).map(|(sender, receiver)| sender + receiver).collect()
}

/// The mean of the values of each port, or 0 if it has none.
fn means(jobs: &Jobs, values: impl Iterator<Item = (u32, Time)>) -> Vec<Time> {
    let mut totals = vec![(0, 0); jobs.port_count as usize];
    values.for_each(|(port, value)| {
        let (sum, count) = &mut totals[port as usize];
        (*sum, *count) = (*sum + value, *count + 1);
    });
    totals.into_iter().map(|(sum, count)| sum / count.max(1)).collect()
}
