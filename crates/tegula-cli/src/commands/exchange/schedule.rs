//! `tegula exchange schedule`

use std::path::PathBuf;
use std::time::{Duration, Instant};

use tegula_exchange::{Phase, Recipes, Reuse, Rule, Schedule, Scheduler, Width, validate, write_schedules};

use super::input::Input;
use crate::error::Result;
use crate::files::Document;
use crate::progress::Progress;
use crate::terminal::{self, Reader};

/// The heading and width of each column.
const COLUMNS: [(&str, usize); 9] = [
    ("phase", 5),
    ("transfers", 9),
    ("paired", 7),
    ("horizon", 9),
    ("lower bound", 11),
    ("port bound", 10),
    ("row bytes", 9),
    ("largest row", 11),
    ("time", 10),
];

#[derive(clap::Args)]
pub(super) struct Options {
    #[command(flatten)]
    input: Input,

    /// Write the starts, widths and rows to this JSON file
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,

    /// Change the widths of transfers where that shortens a phase
    #[arg(long)]
    select_widths: bool,

    /// Keep each schedule as a recipe, then ask for the phase again, after any relocation
    #[arg(long)]
    replay_cache: bool,

    /// Scale the work spent on improving the first schedule; 0 keeps it
    #[arg(long, value_name = "PERCENT", default_value_t = 100)]
    effort: u32,

    /// Validate each schedule before going on
    #[arg(long)]
    validate: bool,
}

struct Outcome {
    schedule: Schedule,
    time: Duration,
    /// What the cache said the second time, and how long that took.
    replay: Option<(Reuse, Duration)>,
}

pub(super) fn execute(options: &Options) -> Result<()> {
    let input = &options.input;
    let out = options.out.as_deref().map(|path| Document::check(path, &[&input.path])).transpose()?;
    let capture = input.read()?;
    let phases = input.phases(&capture)?;
    let scheduler = Scheduler::new(capture.fabric().clone())
        .with_width_selection(options.select_widths)
        .with_effort(options.effort);

    let progress = Progress::counted("scheduling".to_owned(), phases.iter().map(Phase::len).sum());
    let print = |line: String| {
        if !out.as_ref().is_some_and(Document::is_standard_output) {
            return progress.suspend(|| terminal::print(line));
        }
        progress.suspend(|| terminal::remark(line));
        Ok(Reader::Present)
    };
    print(
        columns(COLUMNS.map(|(heading, _)| heading.to_owned()))
            + if options.replay_cache { "  replay" } else { "" },
    )?;
    let mut schedules = Vec::new();
    for phase in phases {
        progress.set_activity(format!("scheduling phase {}", phase.number()));
        let moved = input.relocated(phase)?;
        let outcome = match options.replay_cache {
            true => schedule_and_replay(&scheduler, phase, &moved),
            false => timed(|| scheduler.schedule(&moved)).map(|(schedule, time)| Outcome {
                schedule,
                time,
                replay: None,
            }),
        };
        let outcome = outcome.map_err(|error| input.blame(error))?;
        if options.validate {
            validate(capture.fabric(), &moved, &outcome.schedule)?;
        }
        progress.advance(phase.len());
        let reader = print(outcome.line())?;
        match &out {
            Some(_) => schedules.push(outcome.schedule),
            None if reader == Reader::Gone => break,
            None => {}
        }
    }
    drop(progress);
    out.map_or(Ok(()), |out| out.write(|file| Ok(write_schedules(&schedules, file)?)))
}

fn schedule_and_replay(
    scheduler: &Scheduler,
    phase: &Phase,
    moved: &Phase,
) -> tegula_exchange::Result<Outcome> {
    let mut recipes = Recipes::new(scheduler.clone());
    let (_, time) = timed(|| recipes.schedule(phase))?;
    let ((schedule, reuse), replay_time) = timed(|| recipes.schedule(moved))?;
    Ok(Outcome { schedule, time, replay: Some((reuse, replay_time)) })
}

fn timed<T>(work: impl FnOnce() -> tegula_exchange::Result<T>) -> tegula_exchange::Result<(T, Duration)> {
    let start = Instant::now();
    work().map(|result| (result, start.elapsed()))
}

impl Outcome {
    fn line(&self) -> String {
        let schedule = &self.schedule;
        let paired = schedule.widths().iter().filter(|&&width| width == Width::Paired64).count();
        let (total, largest) =
            schedule.rows().map_or((0, 0), |rows| (rows.total_bytes(), rows.largest_bytes()));
        let line = columns([
            schedule.phase().to_string(),
            schedule.starts().len().to_string(),
            paired.to_string(),
            schedule.horizon().to_string(),
            schedule.lower_bound().to_string(),
            schedule.port_bound().to_string(),
            total.to_string(),
            largest.to_string(),
            milliseconds(self.time),
        ]);
        let Some((reuse, time)) = self.replay else { return line };
        let verdict = match reuse {
            Reuse::Reused => "reused",
            Reuse::Refused(Rule::Hazard) => "a hazard arose; scheduled again",
            Reuse::Refused(Rule::Dependency) => "a dependency arose; scheduled again",
            Reuse::Refused(Rule::Width) => "a pair lost its alignment; scheduled again",
            _ => "scheduled again",
        };
        format!("{line}  {verdict} in {}", milliseconds(time))
    }
}

fn milliseconds(time: Duration) -> String {
    format!("{:.2} ms", time.as_secs_f64() * 1e3)
}

fn columns(cells: [String; 9]) -> String {
    Vec::from_iter(cells.iter().zip(COLUMNS).map(|(cell, (_, width))| format!("{cell:>width$}"))).join("  ")
}
