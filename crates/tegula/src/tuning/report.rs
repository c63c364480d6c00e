//! What tuning is asked, and what it answers.

use std::fmt;
use std::ops::ControlFlow;
use std::path::Path;
use std::time::Duration;

use super::entry::Entry;
use super::{Pins, record};
use crate::Result;
use crate::measure::{duration, units};

/// With a candidate's last step, which may overrun it, tuning still ends within ten seconds.
const USUAL_BUDGET: Duration = Duration::from_secs(9);

type Watcher<'a> = Box<dyn FnMut(&Tuning) -> ControlFlow<()> + 'a>;

/// Settings for [`Kernel::tune_with`](crate::Kernel::tune_with).
pub struct TuneOptions<'a> {
    pub(super) budget: Duration,
    pub(super) watcher: Watcher<'a>,
}

/// The outcome of [`Kernel::tune`](crate::Kernel::tune), or how it stands so far.
///
/// `Display` gives a summary for people, which may change in any release.
#[derive(Clone, Debug)]
pub struct Tuning {
    pub(super) entry: Entry,
    pub(super) default_seconds: f64,
    pub(super) seconds: f64,
    pub(super) measured: usize,
    /// The plans that failed, or gave another result than the default plan, and why.
    pub(super) rejected: Vec<(Pins, String)>,
    pub(super) elapsed: Duration,
    pub(super) ending: Option<Ending>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Ending {
    Budget,
    Floor,
    Exhausted,
}

impl<'a> TuneOptions<'a> {
    /// A budget of 9 s, and no progress.
    pub fn new() -> Self {
        Self { budget: USUAL_BUDGET, watcher: Box::new(|_| ControlFlow::Continue(())) }
    }

    /// How long tuning may take, with its compiling. The default plan is measured however long that takes.
    #[must_use]
    pub fn budget(self, budget: Duration) -> Self {
        Self { budget, ..self }
    }

    /// Has `watcher` called after each plan. If it breaks, tuning ends with an error and changes nothing.
    #[must_use]
    pub fn progress(self, watcher: impl FnMut(&Tuning) -> ControlFlow<()> + 'a) -> Self {
        Self { watcher: Box::new(watcher), ..self }
    }
}

impl Default for TuneOptions<'_> {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for TuneOptions<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TuneOptions").field("budget", &self.budget).finish_non_exhaustive()
    }
}

impl Tuning {
    /// What the winner pins, beyond the kernel's own pins. It is empty if no plan beat the default one.
    pub fn pins(&self) -> &Pins {
        &self.entry.plan
    }

    /// The time of a launch with the winner.
    pub fn time(&self) -> Duration {
        duration(self.seconds)
    }

    /// The time of a launch with the default plan.
    pub fn default_time(&self) -> Duration {
        duration(self.default_seconds)
    }

    /// The default plan's time over the winner's.
    pub fn speedup(&self) -> f64 {
        self.default_seconds / self.seconds
    }

    /// How many plans were timed, with the default one.
    pub fn measured(&self) -> usize {
        self.measured
    }

    /// How many plans were dropped because they failed, or gave another result than the default plan.
    pub fn rejected(&self) -> usize {
        self.rejected.len()
    }

    /// How long the tuning has taken.
    pub fn elapsed(&self) -> Duration {
        self.elapsed
    }

    /// Adds the winner to the record at `path`, which is made if there is none, for [`load_tuning`](crate::load_tuning).
    ///
    /// It replaces only an entry for the same kernel, model of device and tensors. Any number of threads and processes may
    /// save to one record at once, and an interrupted one leaves it as it was.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        record::save(path.as_ref(), &self.entry, self.gain())
    }

    fn gain(&self) -> String {
        let [default, tuned] = [self.default_seconds, self.seconds].map(units::time);
        match self.pins().is_empty() {
            true => format!("{default}, and no plan was faster"),
            false => format!("{default} untuned, {tuned} tuned, {:.2} times as fast", self.speedup()),
        }
    }
}

impl fmt::Display for Tuning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "`{}` on {}: {}", self.entry.subject.kernel, self.entry.subject.device, self.gain())?;
        if !self.pins().is_empty() {
            writeln!(f, "plan: {}", self.pins())?;
        }
        let plural = if self.measured == 1 { "" } else { "s" };
        write!(f, "measured {} plan{plural} in {:.1} s", self.measured, self.elapsed.as_secs_f64())?;
        f.write_str(match self.ending {
            Some(Ending::Budget) => ", and had no time for more",
            Some(Ending::Floor) => ", and stopped near the floor",
            Some(Ending::Exhausted) => ", and no other is promising",
            None => " so far",
        })?;
        self.rejected.iter().try_for_each(|(pins, why)| write!(f, "\nrejected {pins}: {why}"))
    }
}
