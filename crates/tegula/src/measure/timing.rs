//! How long a launch took.

use std::fmt;
use std::time::Duration;

use super::units::time;
use super::{Copies, Stopwatch};
use crate::{Arg, Kernel, Result, graph};

/// A median this many times the best says more of other work on the device than of the kernel.
const DISTURBED: f64 = 2.0;

/// The time of one launch, over many samples, from [`Kernel::time`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Timing {
    /// In seconds.
    pub(crate) best: f64,
    pub(crate) median: f64,
    samples: usize,
}

impl Kernel {
    /// Times launches with these arguments for about `budget`, and takes at least three samples.
    ///
    /// It works on copies of the outputs, so the arguments are left as they are. On a GPU the times are on the
    /// card's clock, and leave out the host's cost of a launch.
    pub fn time(&self, args: &[Arg<'_>], budget: Duration) -> Result<Timing> {
        graph::refuse_any_recording("timing")?;
        let mut copies = Copies::of(self, args)?;
        Stopwatch::of_kernel(self, copies.args())?.run(budget)
    }
}

impl Timing {
    /// There must be at least one sample.
    pub(super) fn of(mut samples: Vec<f64>) -> Self {
        let median = median(&mut samples);
        Self { best: samples[0], median, samples: samples.len() }
    }

    /// The fastest sample.
    pub fn best(&self) -> Duration {
        duration(self.best)
    }

    /// The middle sample.
    pub fn median(&self) -> Duration {
        duration(self.median)
    }
}

/// Leaves the samples sorted. There must be at least one.
pub(crate) fn median(samples: &mut [f64]) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

pub(crate) fn duration(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds.max(0.0)).unwrap_or(Duration::MAX)
}

impl fmt::Display for Timing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}, the median of {} samples (the best {})",
            time(self.median),
            self.samples,
            time(self.best)
        )?;
        f.write_str(if self.median > DISTURBED * self.best { "; the device may be busy" } else { "" })
    }
}
