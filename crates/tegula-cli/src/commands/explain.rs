//! `tegula explain`

use std::collections::HashMap;
use std::path::PathBuf;

use clap::ValueEnum;
use fastrand::Rng;
use tegula::Device;
use tegula_kernels::catalogue::Kind;

use super::bench;
use crate::call::typical::{self, Size};
use crate::call::{Call, Operand, Request, words};
use crate::error::{Result, error};
use crate::files::{Destination, Document, Reader, Suffix};
use crate::progress::Progress;
use crate::terminal;

const DETAILS: &str = "\
A tensor is a file, as for `tegula run`, or a type, a shape or both. An extent of the signature takes a
length. What is left out gets a typical value. The kernel is run only for --time and --html, on random
elements where there is no file. The text is for people: it may change in any release.

Examples:
  tegula explain matmul
  tegula explain matmul a=f32:512x512 --section assembly
  tegula explain matmul m=1 k=4096 n=4096 --dtype bf16 --transposed b
  tegula explain rms_norm x=x.npy w=w.npy y=out.npy
  tegula explain attention causal=true --html attention.html";

#[derive(clap::Args)]
#[command(after_help = DETAILS)]
pub(crate) struct Options {
    /// A name from `tegula list`
    kernel: String,

    /// Tensors, extents and scalars, in any order
    #[arg(value_name = "NAME=VALUE")]
    arguments: Vec<String>,

    /// Print only this section, without a heading
    #[arg(short, long, value_enum)]
    section: Option<Section>,

    /// Also time it against the device's measured ceiling, and leave the code out
    #[arg(long, conflicts_with = "section")]
    time: bool,

    /// As --time, and write a page with a roofline plot, and the source beside the code
    #[arg(long, value_name = "FILE", conflicts_with = "section")]
    html: Option<PathBuf>,

    /// The element type; `f32:f16` sets those of the first two tensors [default: f32]
    #[arg(short, long, value_name = "TYPE")]
    dtype: Option<String>,

    /// Tensors to store with their last two dimensions swapped
    #[arg(short, long, value_name = "TENSOR", value_delimiter = ',')]
    transposed: Vec<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Section {
    /// The work, the plan, the registers and the slow fallbacks
    Summary,
    Plan,
    Ir,
    #[value(alias = "asm")]
    Assembly,
}

pub(crate) fn execute(options: &Options, device: &Device) -> Result<()> {
    let entry = words::find_kernel(&options.kernel)?;
    let extent_names = typical::extent_names(entry)?;
    let pairs = words::pairs(entry, &options.arguments, &extent_names)?;

    let mut request = Request::new(entry);
    if let Some(dtypes) = &options.dtype {
        request.set_dtypes(&words::parse_dtypes(dtypes)?)?;
    }
    request.transpose(&options.transposed)?;
    let mut lengths = HashMap::new();
    for &(name, text) in &pairs {
        request.set_value(name, text)?;
        if extent_names.iter().any(|extent| extent == name) {
            lengths.insert(name.to_owned(), words::parse_length(name, text)?);
        }
    }
    for (place, _, text) in words::tensors(entry, &pairs, Kind::Output) {
        request.state(place, Destination::split_suffix(&text, typical::rank(entry, place)?).1, None);
    }
    let mut reader = Reader::default();
    let mut files = HashMap::new();
    for (place, _, text) in words::tensors(entry, &pairs, Kind::Input) {
        match Suffix::split(&text) {
            ("", suffix) if !Reader::names_a_file(&text) => request.state(place, suffix, None),
            _ => {
                let array = reader.read(&text)?;
                request.found(place, array.layout(), &text);
                files.insert(place, array);
            }
        }
    }
    let is_timed = options.time || options.html.is_some();
    // The interpreter would take hours over a large shape.
    let size = if is_timed && *device == Device::reference()? { Size::Small } else { Size::Large.on(device) };
    let call = typical::complete(request, lengths, size)?;
    let page = options.html.as_deref().map(|path| Document::check(path, &reader.paths())).transpose()?;

    // Code depends on strides and alignment, so a file is passed just as `run` would pass it.
    let random = &mut Rng::with_seed(bench::SEED);
    let operands = call.tensors.iter().enumerate().map(|(place, slot)| match files.get(&place) {
        Some(array) => Operand::input(device, array),
        None if is_timed && !slot.is_output => {
            Operand::copy_of(device, &bench::made_up(&call, slot, random)?)
        }
        None => Operand::zeros(device, &slot.layout),
    });
    let mut operands: Vec<_> = operands.collect::<Result<_>>()?;
    if is_timed {
        return time(&call, &mut operands, page.as_ref());
    }
    let explanation = {
        let _progress = Progress::open_ended(format!("compiling `{}`", entry.name()));
        call.kernel.explain(&call.arguments(&mut operands)?)?
    };

    let text = match options.section {
        Some(Section::Summary) => &explanation.summary(),
        Some(Section::Plan) => explanation.plan(),
        Some(Section::Ir) => explanation.ir(),
        Some(Section::Assembly) => {
            explanation.assembly().ok_or_else(|| error!("`{device}` has no assembly"))?
        }
        None => {
            let tensors = call.tensors.iter().map(|slot| format!("{}: {}", slot.name, slot.layout));
            let values =
                call.values.iter().map(|(parameter, value)| format!("{} = {value}", parameter.name()));
            let arguments = Vec::from_iter(tensors.chain(values)).join(", ");
            &format!("{}({arguments}) on {device}\n\n{explanation}", entry.name())
        }
    };
    terminal::print(text.trim_end())?;
    Ok(())
}

fn time(call: &Call, operands: &mut [Operand], page: Option<&Document>) -> Result<()> {
    let benchmark = {
        let _progress = Progress::open_ended(format!("timing `{}`", call.entry.name()));
        call.kernel.bench(&call.arguments(operands)?)?
    };
    if let Some(page) = page {
        page.write(|file| Ok(file.write_all(benchmark.to_html().as_bytes())?))?;
    }
    if !page.is_some_and(Document::is_standard_output) {
        terminal::print(benchmark)?;
    }
    Ok(())
}
