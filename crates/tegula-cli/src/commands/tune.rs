//! `tegula tune`

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::time::Duration;

use tegula::{Device, TuneOptions, Tuning};

use crate::call::typical::Size;
use crate::call::{Description, Filling, words};
use crate::error::{Result, error};
use crate::files::Document;
use crate::progress::Progress;
use crate::terminal;

const DETAILS: &str = "\
Arguments are as for `tegula explain`: files, types and shapes, extents and scalars. An input with no file is
random, and no tensor is written. The winner goes into the record, whose other entries are kept. Give the
record to `--tuning`, or to `load_tuning` in Rust or Python.

Examples:
  tegula tune matmul m=700 k=300 n=900 --transposed b
  tegula tune softmax x=x.npy --budget 3 --record plans.json
  tegula run softmax x=x.npy y=y.npy --tuning plans.json";

#[derive(clap::Args)]
#[command(after_help = DETAILS)]
pub(crate) struct Options {
    #[command(flatten)]
    launch: Description,

    /// How long tuning may take
    #[arg(short, long, value_name = "SECONDS", default_value = "9", value_parser = words::parse_seconds)]
    budget: Duration,

    /// The record to add the winner to
    #[arg(
        short = 'o',
        long,
        visible_alias = "out",
        value_name = "FILE",
        default_value = "tegula-tuning.json"
    )]
    record: PathBuf,
}

pub(crate) fn execute(options: &Options, device: &Device) -> Result<()> {
    if *device == Device::reference()? {
        return Err(error!("the reference device has no plans to tune"));
    }
    let described = options.launch.resolve(Size::Large.on(device))?;
    if Document::check(&options.record, &described.paths())?.is_standard_output() {
        return Err(error!("a record is a file, since `tune` adds to it").help("give `--record` a name"));
    }
    // An earlier winner competes, and a file that is no record is refused before the work.
    if options.record.exists() {
        tegula::load_tuning(&options.record)?;
    }
    let (call, mut operands) = (&described.call, described.operands(device, Filling::Random)?);

    let progress = Progress::open_ended(format!("tuning `{}`", call.entry.name()));
    let show = |so_far: &Tuning| {
        let (name, plans, speedup) = (call.entry.name(), so_far.measured(), so_far.speedup());
        progress.set_activity(format!("tuning `{name}`: plan {plans}, {speedup:.2} times as fast so far"));
        ControlFlow::Continue(())
    };
    let settings = TuneOptions::new().budget(options.budget).progress(show);
    let tuning = call.kernel.tune_with(&call.arguments(&mut operands)?, settings)?;
    drop(progress);

    terminal::print(&tuning)?;
    tuning.save(&options.record)?;
    terminal::remark(format_args!("saved it in {}", options.record.display()));
    Ok(())
}
