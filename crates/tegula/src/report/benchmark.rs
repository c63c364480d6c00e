//! A launch's time against its floor.

use std::fmt;
use std::time::Duration;

use crate::measure::units::amount;
use crate::{Arg, Explanation, Floor, Kernel, Result, Timing};

const USUAL_BUDGET: Duration = Duration::from_millis(200);

/// How fast a launch is, how fast it could be, and how it was compiled, from [`Kernel::bench`].
///
/// `Display` prints all but the code. The text is for people, and may change in any release.
#[derive(Clone, Debug)]
pub struct Benchmark {
    explanation: Explanation,
    timing: Timing,
    floor: Floor,
}

impl Kernel {
    /// [Times](Self::time) launches with these arguments for 0.2 s, holds them to their [floor](crate::Device::floor),
    /// and [explains](Self::explain) them. The arguments are left as they are.
    pub fn bench(&self, args: &[Arg<'_>]) -> Result<Benchmark> {
        self.bench_for(args, USUAL_BUDGET)
    }

    /// As [`bench`](Self::bench), with the launches timed for about `budget`.
    pub fn bench_for(&self, args: &[Arg<'_>], budget: Duration) -> Result<Benchmark> {
        let (timing, traced) = (self.time(args, budget)?, self.traced()?);
        let work = self.work(args)?;
        let floor = traced.with_call(args, |device, _| Ok(device.clone()))?.floor(&work)?;
        let mut explanation = self.explain(args)?;
        explanation.work = work;
        Ok(Benchmark { explanation, timing, floor })
    }
}

impl Benchmark {
    /// The plan, the fallbacks and the code. Its work is counted with the arguments' elements.
    pub fn explanation(&self) -> &Explanation {
        &self.explanation
    }

    /// The time of a launch.
    pub fn timing(&self) -> &Timing {
        &self.timing
    }

    /// The time at the device's measured ceilings.
    pub fn floor(&self) -> &Floor {
        &self.floor
    }

    /// The floor over the median time: 1 for a launch that reaches its ceiling.
    pub fn share_of_ceiling(&self) -> f64 {
        self.floor.seconds() / self.seconds()
    }

    /// One self-contained page, with a roofline plot and the source beside the generated code.
    pub fn to_html(&self) -> String {
        Self::all_to_html(std::slice::from_ref(self))
    }

    /// As [`to_html`](Self::to_html), with all of them in one plot.
    pub fn all_to_html(benchmarks: &[Self]) -> String {
        super::html::page(benchmarks)
    }

    pub(super) fn seconds(&self) -> f64 {
        self.timing.median.max(1e-12)
    }

    /// The bytes and the operations a second.
    pub(super) fn rates(&self) -> [String; 2] {
        let work = self.explanation.work();
        [(work.bytes(), "B/s"), (work.operations(), "FLOP/s")]
            .map(|(count, unit)| amount(count as f64 / self.seconds(), unit))
    }
}

impl fmt::Display for Benchmark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { explanation, timing, floor } = self;
        let ([bytes, operations], share) = (self.rates(), 100.0 * self.share_of_ceiling());
        writeln!(f, "{} on {}\n\n== Speed ==", explanation.call, explanation.device)?;
        writeln!(
            f,
            "time:  {timing}\nfloor: {floor}\nrate:  {bytes} and {operations}, {share:.0}% of the ceiling"
        )?;
        write!(f, "\n{}", explanation.summary())
    }
}
