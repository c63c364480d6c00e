//! `tegula exchange`

mod capture;
mod input;
mod schedule;
mod timeline;
mod validate;

use crate::error::{Error, Result};

const DETAILS: &str = "\
Captures and schedules are JSON, plain or gzipped, of up to 1 GiB after decompression. `-` is standard input
or output. No file changes unless the whole command succeeds.

Examples:
  tegula exchange capture --shape 512x1024 --from 64:S0 --to 8x8:S1,R --out capture.json
  tegula exchange schedule capture.json --out schedule.json
  tegula exchange validate capture.json schedule.json
  tegula exchange timeline capture.json --out timeline.svg";

#[derive(clap::Args)]
#[command(after_help = DETAILS)]
pub(crate) struct Options {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Give each transfer of a capture a start
    Schedule(schedule::Options),
    /// Check a schedule against every rule, and run it on real bytes
    Validate(validate::Options),
    /// Make the capture that changes a tensor from one layout to another
    Capture(capture::Options),
    /// Draw the ports of one phase over time, as SVG
    Timeline(timeline::Options),
}

pub(crate) fn execute(options: &Options) -> Result<()> {
    match &options.action {
        Action::Schedule(options) => schedule::execute(options),
        Action::Validate(options) => validate::execute(options),
        Action::Capture(options) => capture::execute(options),
        Action::Timeline(options) => timeline::execute(options),
    }
}

impl From<tegula_exchange::Error> for Error {
    fn from(error: tegula_exchange::Error) -> Self {
        Self::new(error)
    }
}
