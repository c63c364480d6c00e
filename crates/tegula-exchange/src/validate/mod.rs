//! Proves a schedule right, or names the rule that it breaks.
//!
//! Nothing here uses the scheduler, the encoder or their helpers. It shares with them only the description of
//! the fabric, the transfers, and the check that the input is well formed. It is written to be plainly right.

mod decode;
mod memory;
mod order;
mod timeline;

use std::fmt::Display;

use smallvec::SmallVec;

use crate::check::check;
use crate::error::{Error, ErrorKind, Result, Rule};
use crate::fabric::Fabric;
use crate::phase::Phase;
use crate::schedule::Schedule;

/// What [`validate`] did to accept a schedule.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Proof {
    bytes_moved: Option<u64>,
}

impl Proof {
    /// The bytes that running the schedule wrote, over up to 8 passes.
    ///
    /// It is `None` if the phase touches more than 512 MiB or writes more than 4 GiB in a pass. Such a phase
    /// is not run, but every rule and row is still checked.
    pub fn bytes_moved(&self) -> Option<u64> {
        self.bytes_moved
    }
}

/// Checks every rule of the fabric, decodes the rows, and runs them on real bytes.
///
/// The memory that results must equal that from copying the transfers one by one. A schedule without rows is
/// run from its starts. A broken one gives [`ErrorKind::Broken`].
pub fn validate(fabric: &Fabric, phase: &Phase, schedule: &Schedule) -> Result<Proof> {
    check(fabric, phase)?;
    check_all(fabric, phase, schedule).map_err(|error| error.in_phase(phase.number))
}

fn check_all(fabric: &Fabric, phase: &Phase, schedule: &Schedule) -> Result<Proof> {
    if schedule.starts.len() != phase.len() {
        let (starts, transfers) = (schedule.starts.len(), phase.len());
        return broken(Rule::Coverage, format_args!("there are {starts} starts for {transfers} transfers"));
    }
    let timeline = timeline::Timeline::new(fabric, phase, schedule)?;
    timeline.check_ports()?;
    order::check_dependencies(phase, &timeline)?;
    timeline.check_hazards()?;
    let horizon = timeline.finishes.iter().copied().max().unwrap_or(0);
    if schedule.horizon != horizon {
        return broken(Rule::Horizon, format_args!("the horizon is {horizon}, not {}", schedule.horizon));
    }
    let programs = match &schedule.rows {
        Some(rows) => decode::decode_as(rows, &timeline)?,
        None => (0..fabric.tile_count()).map(|tile| timeline.program(tile)).collect(),
    };
    drop(timeline);
    Ok(Proof { bytes_moved: memory::run(fabric, phase, &programs)? })
}

#[cold]
fn broken<T>(rule: Rule, message: impl Display) -> Result<T> {
    Err(Error::new(ErrorKind::Broken(rule), message))
}

/// What one tile does, in order of time.
struct Program {
    sends: Vec<Instruction>,
    receives: Vec<Instruction>,
}

/// A send or a receive, with nothing to say which transfer it is part of.
#[derive(PartialEq)]
struct Instruction {
    /// When it takes its port.
    time: i64,
    words: u32,
    is_paired: bool,
    /// The tile that a receive listens to. 0 in a send.
    source: u32,
    /// One for each pass of a send.
    addresses: SmallVec<[u64; 1]>,
}

fn cycles(words: u32, is_paired: bool) -> i64 {
    i64::from(if is_paired { words / 2 } else { words })
}

fn delay(fabric: &Fabric, source: u32, destination: u32, is_paired: bool) -> i64 {
    let own = (fabric.delays)(source, destination);
    i64::from(if is_paired { own.max((fabric.delays)(source, destination ^ 1)) } else { own })
}
