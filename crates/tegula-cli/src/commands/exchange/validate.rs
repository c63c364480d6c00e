//! `tegula exchange validate`

use std::path::{Path, PathBuf};

use indicatif::HumanBytes;
use tegula_exchange::{ErrorKind, Phase, Rule, validate};

use super::input::Input;
use crate::error::{Error, Result};
use crate::progress::Progress;
use crate::terminal;

#[derive(clap::Args)]
pub(super) struct Options {
    #[command(flatten)]
    input: Input,

    /// The starts, from `schedule --out` or from another program
    schedule: PathBuf,
}

pub(super) fn execute(options: &Options) -> Result<()> {
    let input = &options.input;
    let capture = input.read()?;
    let phases = input.phases(&capture)?;
    let schedules = input.schedules(&options.schedule, phases)?;
    let progress = Progress::counted("validating".to_owned(), phases.iter().map(Phase::len).sum());
    for (phase, schedule) in phases.iter().zip(&schedules) {
        progress.set_activity(format!("validating phase {}", phase.number()));
        let proof = validate(capture.fabric(), &*input.relocated(phase)?, schedule)
            .map_err(|error| rejection(error, input, &options.schedule))?;
        progress.advance(phase.len());
        let rows = if schedule.rows().is_some() { "rows decoded" } else { "no rows" };
        let run = match proof.bytes_moved() {
            Some(bytes) => format!("{} moved", HumanBytes(bytes)),
            None => "too large to run on real bytes".to_owned(),
        };
        let (number, count, horizon) = (phase.number(), phase.len(), schedule.horizon());
        let line = format!("phase {number} is valid: {count} transfers, horizon {horizon}, {rows}, {run}");
        // The exit code is the verdict, so this goes on even if nobody reads.
        progress.suspend(|| terminal::print(line))?;
    }
    Ok(())
}

/// Blames the file that is at fault.
pub(super) fn rejection(error: tegula_exchange::Error, input: &Input, schedule: &Path) -> Error {
    let ErrorKind::Broken(rule) = error.kind() else { return input.blame(error) };
    let error = Error::from(error).about(schedule.display());
    match rule {
        Rule::Rows => {
            error.help("give the `--relocate-by` that it was made with, or remove `tile_rows` after an edit")
        }
        _ => error,
    }
}
