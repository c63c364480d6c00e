//! The capture that a command works on, and the schedules that go with it.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};

use tegula_exchange::{Capture, MAX_FILE_BYTES, Phase, Schedule, read_schedules};

use crate::error::{Error, Result, error};
use crate::files::STANDARD_STREAM;
use crate::progress::Progress;

#[derive(clap::Args)]
pub(super) struct Input {
    /// The transfers: JSON, plain or gzipped, of up to 1 GiB after decompression
    #[arg(value_name = "CAPTURE")]
    pub(super) path: PathBuf,

    /// Take only the phase with this number
    #[arg(long, value_name = "N")]
    pub(super) phase: Option<u64>,

    /// Add this to every address: a multiple of 4, in decimal or as 0x4000
    #[arg(long, value_name = "BYTES", value_parser = parse_offset, allow_hyphen_values = true)]
    pub(super) relocate_by: Option<i64>,
}

fn parse_offset(text: &str) -> Result<i64, String> {
    let parsed = match text.to_ascii_lowercase().split_once("0x") {
        Some((sign @ ("" | "-" | "+"), digits)) => i64::from_str_radix(&format!("{sign}{digits}"), 16),
        _ => text.parse(),
    };
    match parsed {
        Ok(bytes) if bytes % 4 == 0 => Ok(bytes),
        Ok(_) => Err("addresses must stay multiples of 4".to_owned()),
        Err(cause) => Err(cause.to_string()),
    }
}

impl Input {
    pub(super) fn read(&self) -> Result<Capture> {
        read(&self.path, Capture::read)
    }

    /// The phases that were asked for, at their own addresses.
    pub(super) fn phases<'a>(&self, capture: &'a Capture) -> Result<&'a [Phase]> {
        let phases = capture.phases();
        let Some(number) = self.phase else { return Ok(phases) };
        let Some(place) = phases.iter().position(|phase| phase.number() == number) else {
            let error = error!("there is no phase {number}").about(self.path.display());
            let numbers = phases.iter().map(Phase::number);
            return Err(match numbers.clone().min().zip(numbers.max()) {
                Some((lowest, highest)) => {
                    error.note(format_args!("its numbers go from {lowest} to {highest}"))
                }
                None => error.note("it has no phases"),
            });
        };
        Ok(&phases[place..=place])
    }

    pub(super) fn relocated<'a>(&self, phase: &'a Phase) -> Result<Cow<'a, Phase>> {
        match self.relocate_by {
            None => Ok(Cow::Borrowed(phase)),
            Some(bytes) => phase.relocated(bytes).map(Cow::Owned).map_err(|error| self.blame(error)),
        }
    }

    /// An error in a phase of this capture.
    pub(super) fn blame(&self, error: tegula_exchange::Error) -> Error {
        let error = Error::from(error).about(self.path.display());
        match self.relocate_by {
            Some(bytes) => error.note(format_args!("its addresses were moved by {bytes}")),
            None => error,
        }
    }

    /// The schedule of each of `phases`. Unless one phase was asked for, the file may hold no others.
    pub(super) fn schedules(&self, path: &Path, phases: &[Phase]) -> Result<Vec<Schedule>> {
        let refuse = |error: Error| error.about(path.display());
        let mut by_number = HashMap::new();
        for schedule in read(path, read_schedules)? {
            if let Some(other) = by_number.insert(schedule.phase(), schedule) {
                return Err(refuse(error!("phase {} is scheduled twice", other.phase())));
            }
        }
        let schedules = phases.iter().map(Phase::number).map(|number| {
            let missing =
                || refuse(error!("phase {number} has no schedule").help("`--phase N` takes just one"));
            by_number.remove(&number).ok_or_else(missing)
        });
        let schedules = schedules.collect::<Result<_>>()?;
        match by_number.keys().min().filter(|_| self.phase.is_none()) {
            Some(number) => Err(refuse(error!("phase {number} is not in the capture"))),
            None => Ok(schedules),
        }
    }
}

fn read<T>(path: &Path, parse: fn(File) -> tegula_exchange::Result<T>) -> Result<T> {
    let _progress = Progress::open_ended(format!("reading {}", path.display()));
    open(path).and_then(|file| Ok(parse(file)?)).map_err(|error| error.about(path.display()))
}

/// A file is read more than once, so a stream is first copied to one, as far as shows that it is too large.
fn open(path: &Path) -> Result<File> {
    let stream: Box<dyn Read> = if path == Path::new(STANDARD_STREAM) {
        Box::new(io::stdin())
    } else if path.is_dir() {
        return Err(error!("this is a folder, not a file"));
    } else {
        let file = File::open(path)?;
        if file.metadata()?.is_file() {
            return Ok(file);
        }
        Box::new(file)
    };
    let mut copy = tempfile::tempfile()?;
    io::copy(&mut stream.take(MAX_FILE_BYTES + 1), &mut copy)?;
    copy.rewind()?;
    Ok(copy)
}
