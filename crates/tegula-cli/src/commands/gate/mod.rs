//! `tegula gate`

mod moe;
mod pipeline;
mod staged_moe;
mod times;

use std::time::Duration;

use tegula::{Decision, Device, Gate, Verdict};

use self::times::{Earlier, parse_time};
use crate::error::{Result, error};
use crate::progress::Progress;
use crate::terminal;

const DETAILS: &str = "\
The verdict is `reject` if any scenario's upper bound misses the threshold, `worth trying` if all clear it beyond
the noise, and otherwise `inconclusive`. With --built it is `accept` if the outputs are equal and even the worst
scenario is faster. A stage is named by its kernel; `matmul#2` is only the second launch. A TIME has a unit: 0.5ms.

Examples:
  tegula gate moe                 does fusing the activation of `moe` pay, in seven route patterns?
  tegula gate moe --built         did it?
  tegula gate --threshold 0.5ms --saving 0.520384ms --already 0.397270ms
  tegula gate --threshold 20us --fuse swiglu:matmul --tensor w=1024x4096 \\
      --stage matmul a=x b=w c=gate --stage swiglu g=gate u=up y=out \\
      --scenario decode x=1x1024 up=1x4096 --scenario prefill x=256x1024 up=256x4096";

#[derive(clap::Args)]
#[command(after_help = DETAILS, arg_required_else_help = true)]
pub(crate) struct Options {
    /// `moe` for the worked example, and then any of hidden=4096 and inner=2048
    #[arg(value_name = "EXAMPLE", conflicts_with_all = ["stages", "scenarios", "tensors", "savings"])]
    example: Vec<String>,

    /// The least saving that is worth the work [for `moe`: 0.5ms]
    #[arg(long, value_name = "TIME", value_parser = parse_time, required_unless_present = "example")]
    threshold: Option<Duration>,

    /// How many runs the threshold is for, such as a model's layers [default: 1; for `moe`: 43]
    #[arg(long, value_name = "COUNT")]
    repeats: Option<u32>,

    /// How many times each scenario is timed [default: 31]
    #[arg(long, value_name = "COUNT")]
    rounds: Option<u32>,

    /// Exit with 1 unless the verdict is `worth trying` or `accept`
    #[arg(long)]
    strict: bool,

    /// A launch of the current best: a kernel, then PARAMETER=TENSOR or PARAMETER=VALUE
    #[arg(long = "stage", value_name = "WORD", num_args = 1.., help_heading = "Scenarios")]
    stages: Vec<String>,

    /// A name, then TENSOR=FILE, or TENSOR=[TYPE:]SHAPE for random elements
    #[arg(long = "scenario", value_name = "WORD", num_args = 1.., requires = "stages", help_heading = "Scenarios")]
    scenarios: Vec<String>,

    /// A tensor that all scenarios share
    #[arg(long = "tensor", value_name = "TENSOR=…", num_args = 1.., requires = "stages", help_heading = "Scenarios")]
    tensors: Vec<String>,

    /// An earlier measurement of what one run could save; +-TIME adds its noise
    #[arg(long = "saving", value_name = "[NAME=]TIME", value_parser = Earlier::parse, help_heading = "Scenarios")]
    savings: Vec<Earlier>,

    /// How much of a scenario's saving the current best already has; with no name, of every one's
    #[arg(long, value_name = "[NAME=]TIME", value_parser = Earlier::parse, help_heading = "Scenarios")]
    already: Vec<Earlier>,

    /// A stage that would no longer be needed
    #[arg(long, value_name = "STAGE", value_delimiter = ',', help_heading = "Proposal")]
    remove: Vec<String>,

    /// A stage that would become part of another
    #[arg(long, value_name = "STAGE:INTO", value_delimiter = ',', help_heading = "Proposal")]
    fuse: Vec<String>,

    /// A stage that would get faster
    #[arg(long, value_name = "STAGE", value_delimiter = ',', help_heading = "Proposal")]
    speed_up: Vec<String>,

    /// Judge what was built: its launches, each as for --stage, or nothing for `moe`
    #[arg(long, value_name = "WORD", num_args = 0.., conflicts_with_all = ["savings", "already"], help_heading = "Proposal")]
    built: Option<Vec<String>>,
}

impl Options {
    fn gate(&self) -> Result<Gate> {
        let is_example = !self.example.is_empty();
        let mut gate = Gate::new(self.threshold.unwrap_or(moe::THRESHOLD));
        gate = self.repeats.or(is_example.then_some(moe::LAYERS)).into_iter().fold(gate, Gate::repeats);
        gate = self.rounds.into_iter().fold(gate, Gate::rounds);
        gate = self.remove.iter().fold(gate, Gate::remove);
        gate = self.speed_up.iter().fold(gate, Gate::speed_up);
        for pair in &self.fuse {
            let (stage, into) = pair.split_once(':').ok_or_else(|| {
                error!("`--fuse {pair}` does not say into what")
                    .help(format_args!("write `--fuse {pair}:STAGE`"))
            })?;
            gate = gate.fuse(stage, into);
        }
        let has_proposal = [&self.remove, &self.fuse, &self.speed_up].iter().any(|stages| !stages.is_empty());
        Ok(if is_example && !has_proposal { gate.fuse("activation", "gate_up") } else { gate })
    }
}

/// Earlier measurements need no device.
pub(crate) fn execute(options: &Options, device: impl FnOnce() -> tegula::Result<Device>) -> Result<()> {
    let gate = options.gate()?;
    let decision = if options.example.is_empty() && options.stages.is_empty() {
        if options.savings.is_empty() {
            return Err(error!("there is no scenario")
                .help("give `--stage` and `--scenario`, or `--saving`, or `moe`"));
        }
        times::bound(&gate, options, &[])?
    } else {
        measure(&gate, options, &device()?)?
    };
    terminal::print(&decision)?;
    if let Some(difference) = decision.limiting().difference() {
        return Err(error!("what was built is wrong: {difference}"));
    }
    match decision.verdict() {
        verdict @ (Verdict::Reject | Verdict::Inconclusive) if options.strict => {
            Err(error!("the verdict is `{verdict}`"))
        }
        _ => Ok(()),
    }
}

fn measure(gate: &Gate, options: &Options, device: &Device) -> Result<Decision> {
    let progress = Progress::open_ended("replaying the scenarios".to_owned());
    let decide = if options.example.is_empty() { pipeline::decide } else { moe::decide };
    let decision = decide(gate, options, device)?;
    drop(progress);
    terminal::print(format_args!("{device}: {}\n", device.description()))?;
    Ok(decision)
}
