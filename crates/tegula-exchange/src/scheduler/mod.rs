//! Gives each transfer a start.

mod board;
mod bounds;
mod jobs;
mod pace;
mod repair;
mod search;
mod sweep;
mod trains;
mod waves;
mod widths;

use self::jobs::Jobs;
use crate::agenda::Agenda;
use crate::check::check;
use crate::dependencies::Dependencies;
use crate::error::Result;
use crate::fabric::Fabric;
use crate::hazards::Contended;
use crate::phase::{Phase, Width};
use crate::rows::Rows;
use crate::schedule::Schedule;
use crate::timing::Time;

/// The default budget, in steps for each source address and destination.
const STEPS_PER_ENDPOINT: u64 = 70;
/// Lets a small phase be searched well.
const STEPS_PER_PHASE: u64 = 5_000_000;

/// Schedules phases on one fabric. The same phase and settings always give the same schedule.
#[derive(Clone, Debug)]
pub struct Scheduler {
    fabric: Fabric,
    selects_widths: bool,
    effort: u32,
}

/// A valid start for every job.
struct Attempt {
    starts: Vec<Time>,
    horizon: Time,
    work: u64,
}

impl Attempt {
    fn new(jobs: &Jobs, starts: Vec<Time>, work: u64) -> Self {
        Self { horizon: jobs.horizon(&starts), starts, work }
    }
}

impl Scheduler {
    /// A scheduler that keeps the transfers' own widths.
    pub fn new(fabric: Fabric) -> Self {
        Self { fabric, selects_widths: false, effort: 100 }
    }

    /// Sets whether to change widths where that shortens a phase.
    #[must_use]
    pub fn with_width_selection(self, selects_widths: bool) -> Self {
        Self { selects_widths, ..self }
    }

    /// Scales the work spent on improving the first schedule. The default is 100, and 0 keeps the first.
    #[must_use]
    pub fn with_effort(self, percent: u32) -> Self {
        Self { effort: percent, ..self }
    }

    /// The fabric that it schedules for.
    pub fn fabric(&self) -> &Fabric {
        &self.fabric
    }

    /// Schedules a phase and encodes its rows. It fails only if the fabric cannot carry some transfer.
    pub fn schedule(&self, phase: &Phase) -> Result<Schedule> {
        check(&self.fabric, phase)?;
        let (schedule, agenda) = self.plan(phase);
        Ok(Schedule { rows: Some(Rows::encode(phase, &schedule.widths, &agenda)), ..schedule })
    }

    /// Schedules a phase that has been checked, and leaves out the rows.
    pub(crate) fn plan(&self, phase: &Phase) -> (Schedule, Agenda) {
        let schedule = self.choose_starts(phase);
        let agenda = Agenda::new(&self.fabric, phase, &schedule.starts, &schedule.widths);
        (schedule, agenda)
    }

    fn choose_starts(&self, phase: &Phase) -> Schedule {
        let dependencies = Dependencies::of(phase, self.fabric.tile_count());
        let contended = Contended::of(&self.fabric, phase);
        let steps = STEPS_PER_PHASE + STEPS_PER_ENDPOINT * phase.endpoint_count() as u64;
        let budget = (steps / 100).saturating_mul(self.effort.into());
        let prepare = |widths: &[Width]| {
            let jobs = Jobs::new(&self.fabric, phase, widths, &contended, &dependencies);
            let bounds = bounds::bounds(&jobs, !dependencies.is_cautious);
            (jobs, bounds)
        };
        let solve = |widths, (jobs, bounds)| {
            let Attempt { mut starts, horizon, work } = search::search(&jobs, bounds, budget);
            starts.truncate(phase.len());
            Schedule { phase: phase.number, starts, widths, horizon, bounds, rows: None, work }
        };

        let captured = Vec::from_iter(phase.transfers().map(|transfer| transfer.width));
        let others = self.selects_widths.then(|| widths::alternatives(&self.fabric, phase, &captured));
        let problem = prepare(&captured);
        let mut best = solve(captured, problem);
        for widths in others.into_iter().flatten() {
            let (jobs, bounds) = prepare(&widths);
            if bounds.lower < best.horizon {
                let other = solve(widths, (jobs, bounds));
                let work = best.work + other.work;
                best = Schedule { work, ..if other.horizon < best.horizon { other } else { best } };
            }
        }
        best
    }
}
