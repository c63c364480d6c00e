//! `tegula bench`

mod cases;
mod check;
pub(crate) mod elements;
mod measure;
mod table;

use std::path::PathBuf;
use std::time::Duration;

use tegula::{Benchmark, Device};

pub(crate) use self::measure::{SEED, made_up};
use self::table::Table;
use crate::call::typical::Size;
use crate::call::words;
use crate::error::{Result, error};
use crate::files::Document;
use crate::progress::Progress;
use crate::terminal::{self, Reader};

const DETAILS: &str = "\
With no shape, each kernel runs on a small and a large one. Inputs are random, and each result is compared
with the reference device's before it is timed. A failure stays in the table and makes the exit code 1.
Kernels that are named also get their bytes, operations, registers and slow fallbacks listed.

Settings:
  m=1024         an extent from `tegula list`; those left out are as in the large shape
  m=k=n=512      several at once
  m=1,16,256     a row for each value
  512x4096       every extent, in the order of the signature
  causal=true    a scalar or constant

Examples:
  tegula bench
  tegula bench softmax rms_norm 512x4096 1024x4097 --dtype f32,bf16
  tegula bench matmul m=1024 k=1024 n=1024 --dtype bf16 --transposed b";

#[derive(clap::Args)]
#[command(after_help = DETAILS)]
pub(crate) struct Options {
    /// Kernels [default: all that suit the settings], and settings
    #[arg(value_name = "KERNEL|SETTING")]
    words: Vec<String>,

    /// Element types, such as `bf16` or `f32,f16`; `f32:f16` sets those of the first two tensors [default: f32]
    #[arg(short, long, value_name = "TYPE", value_delimiter = ',')]
    dtype: Vec<String>,

    /// Tensors to store with their last two dimensions swapped
    #[arg(short, long, value_name = "TENSOR", value_delimiter = ',')]
    transposed: Vec<String>,

    /// Run only this one of the two built-in shapes
    #[arg(long, value_enum)]
    size: Option<Size>,

    /// How long to time each row
    #[arg(short, long, value_name = "SECONDS", default_value = "0.2", value_parser = words::parse_seconds)]
    seconds: Duration,

    /// Also write a page with a roofline plot, and each kernel's source beside its code
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

pub(crate) fn execute(options: &Options, device: &Device) -> Result<()> {
    let calls = cases::select(options, device)?;
    let page = options.html.as_deref().map(|path| Document::check(path, &[])).transpose()?;
    let explains = page.is_some() || options.words.iter().any(|word| words::find_kernel(word).is_ok());
    // The page is still wanted when nobody reads the table.
    let print = |text: String| match &page {
        Some(page) if page.is_standard_output() => Ok(Reader::Present),
        Some(_) => terminal::print(text).map(|_| Reader::Present),
        None => terminal::print(text),
    };
    let table = Table::new(&calls);
    if print(format!("{device}: {}\n\n{}", device.description(), table.heading()))? == Reader::Gone {
        return Ok(());
    }

    let progress = Progress::counted(String::new(), calls.len());
    let (mut failures, mut details, mut benchmarks) = (Vec::new(), Vec::new(), Vec::new());
    for call in &calls {
        let title = table::title(call);
        progress.set_activity(format!("timing {title}"));
        let outcome = measure::measure(call, device, options.seconds, explains);
        let measured = outcome.map_err(|error| failures.push(error.about(title))).ok();
        if progress.suspend(|| print(table.row(call, measured.as_ref())))? == Reader::Gone {
            break;
        }
        if let Some(benchmark) = measured.and_then(|measured| measured.benchmark) {
            details.push(table::details(call, benchmark.explanation()));
            benchmarks.push(benchmark);
        }
        progress.advance(1);
    }
    drop(progress);

    print(format!("\n{}", table::LEGEND))?;
    if device.is_gpu() {
        print(
            "Best and median are on the GPU's clock, and leave out the host's cost of a launch.".to_owned(),
        )?;
    }
    details.into_iter().try_for_each(|text| print(format!("\n{text}")).map(drop))?;
    if let Some(page) = &page {
        page.write(|file| Ok(file.write_all(Benchmark::all_to_html(&benchmarks).as_bytes())?))?;
    }
    if failures.is_empty() {
        return Ok(());
    }
    failures.iter().for_each(|failure| terminal::remark(format_args!("error: {failure}")));
    Err(error!("{} of {} cases failed", failures.len(), calls.len()))
}
