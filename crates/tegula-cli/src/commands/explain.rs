//! `tegula explain`

use std::collections::HashMap;

use clap::ValueEnum;
use tegula::Device;
use tegula_kernels::catalogue::Kind;

use crate::call::typical::{self, Size};
use crate::call::{Operand, Request, words};
use crate::error::{Result, error};
use crate::files::{Destination, Reader, Suffix};
use crate::progress::Progress;
use crate::terminal;

const DETAILS: &str = "\
A tensor is a file, as for `tegula run`, or a type, a shape or both. An extent of the signature takes a
length. What is left out gets a typical value. Nothing is run or written, and the text is for people: it may
change in any release.

Examples:
  tegula explain matmul
  tegula explain matmul a=f32:512x512 --section assembly
  tegula explain matmul m=1 k=4096 n=4096 --dtype bf16 --transposed b
  tegula explain rms_norm x=x.npy w=w.npy y=out.npy";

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

    /// The element type; `f32:f16` sets those of the first two tensors [default: f32]
    #[arg(short, long, value_name = "TYPE")]
    dtype: Option<String>,

    /// Tensors to store with their last two dimensions swapped
    #[arg(short, long, value_name = "TENSOR", value_delimiter = ',')]
    transposed: Vec<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Section {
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
    let call = typical::complete(request, lengths, Size::Large.on(device))?;

    // Code depends on strides and alignment, so a file is passed just as `run` would pass it.
    let operands = call.tensors.iter().enumerate().map(|(place, slot)| match files.get(&place) {
        Some(array) => Operand::input(device, array),
        None => Operand::zeros(device, &slot.layout),
    });
    let mut operands: Vec<_> = operands.collect::<Result<_>>()?;
    let explanation = {
        let _progress = Progress::open_ended(format!("compiling `{}`", entry.name()));
        call.kernel.explain(&call.arguments(&mut operands)?)?
    };

    let text = match options.section {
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
