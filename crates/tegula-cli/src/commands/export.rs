//! `tegula export`

use std::path::{Path, PathBuf};

use tegula::{Coverage, Kernel};
use tegula_kernels::catalogue::{Entry, Kind};

use crate::call::{typical, words};
use crate::error::{Result, error};
use crate::files::{self, Document};
use crate::progress::Progress;
use crate::terminal;

const DETAILS: &str = "\
An extent takes the lengths to plan for, and each covers the shorter ones too, but 1 covers only 1. An extent
that is left out, or given `any`, may have any length, at some cost in speed. Constants take a value. Scalars
stay free, and so do strides, except that a tensor's elements must be adjacent along its last dimension.

A file that ends in `.o` is an object for C, and gets a header beside it. Any other is a bundle for Rust's
`tegula::Bundle`.

Examples:
  tegula export softmax --target avx2 -o softmax.tegula
  tegula export matmul m=1,64,4096 k=4096 n=4096 --dtype bf16 --transposed b --target sm_90 -o linear.tegula
  tegula export rms_norm cols=4096 --target avx512 -o rms_norm.o";

/// Each takes a compilation or several.
const MOST_COVERAGES: usize = 256;

#[derive(clap::Args)]
#[command(after_help = DETAILS)]
pub(crate) struct Options {
    /// A name from `tegula list`
    kernel: String,

    /// Extents and constants, in any order
    #[arg(value_name = "NAME=VALUE")]
    arguments: Vec<String>,

    /// avx2, avx512, neon, sm_80, sm_86, sm_89 or sm_90
    #[arg(long, value_name = "NAME")]
    target: String,

    /// The file to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,

    /// The element type; `f32:f16` sets those of the first two tensors [default: f32]
    #[arg(short, long, value_name = "TYPE")]
    dtype: Option<String>,

    /// Tensors that are stored with their last two dimensions swapped
    #[arg(short, long, value_name = "TENSOR", value_delimiter = ',')]
    transposed: Vec<String>,

    /// Tensors that may have any strides
    #[arg(long, value_name = "TENSOR", value_delimiter = ',')]
    strided: Vec<String>,

    /// The name of the C function [default: the file's, without `.o`]
    #[arg(long, value_name = "NAME")]
    function: Option<String>,
}

pub(crate) fn execute(options: &Options) -> Result<()> {
    let entry = words::find_kernel(&options.kernel)?;
    let pairs = words::pairs(entry, &options.arguments, &typical::extent_names(entry)?)?;
    let kernel = instance(entry, options.dtype.as_deref(), &pairs)?;
    let coverages = with_lengths(entry, layouts(&kernel, options)?, &pairs)?;
    let (path, target) = (&options.output, &options.target);
    let compiling = || Progress::open_ended(format!("compiling `{}` for {target}", entry.name()));

    let written = if path.extension().is_some_and(|extension| extension == "o") {
        let header = path.with_extension("h");
        Document::check(path, &[]).and(Document::check(&header, &[path]))?;
        let stem = path.file_stem().unwrap_or_default().to_string_lossy().replace(['-', '.', ' '], "_");
        let exported = {
            let _progress = compiling();
            kernel.export_c(target, &coverages, options.function.as_ref().unwrap_or(&stem))?
        };
        files::save_together(&[(path, exported.object()), (&header, exported.header().as_bytes())])?;
        format!("{} and {}", path.display(), header.display())
    } else {
        write_bundle(path, options.function.is_some(), || {
            let _progress = compiling();
            kernel.export(target, &coverages)
        })?;
        path.display().to_string()
    };
    let parameters = kernel.parameters()?.iter().map(|each| format!("{}: {}", each.name(), each.dtype()));
    let parameters = Vec::from_iter(parameters).join(", ");
    terminal::remark(format_args!("wrote {}({parameters}) for {target} to {written}", entry.name()));
    Ok(())
}

fn write_bundle(
    path: &Path,
    names_a_function: bool,
    export: impl FnOnce() -> tegula::Result<Vec<u8>>,
) -> Result<()> {
    if names_a_function {
        return Err(error!("`--function` is only for an object for C").help("end the file's name with `.o`"));
    }
    let (document, bundle) = (Document::check(path, &[])?, export()?);
    document.write(|file| Ok(file.write_all(&bundle)?))
}

/// The kernel with its types and constants chosen.
fn instance(entry: &Entry, dtypes: Option<&str>, pairs: &[(&str, &str)]) -> Result<Kernel> {
    let mut constants = Vec::new();
    for parameter in entry.parameters() {
        let (name, kind) = (parameter.name(), parameter.kind());
        match (kind, pairs.iter().find(|&&(given, _)| given == name)) {
            (Kind::Constant, Some((_, text))) => constants.push(words::parse_value(parameter, text)?),
            (Kind::Constant, None) => {
                constants
                    .push(parameter.default().ok_or_else(|| error!("`{}` needs `{name}`", entry.name()))?);
            }
            (_, Some(_)) => {
                let extents = typical::extent_names(entry)?.join(", ");
                return Err(error!("`{name}` is passed at each launch, so it has no value here")
                    .help(format_args!("the extents that take a length are {extents}")));
            }
            (_, None) => {}
        }
    }
    let mut known = Vec::from_iter(dtypes.map_or(Ok(Vec::new()), words::parse_dtypes)?.into_iter().map(Some));
    let tensors = entry.parameters().iter().filter(|parameter| parameter.is_tensor()).count();
    if known.len() > tensors {
        return Err(error!("`{}` has only {tensors} tensors", entry.name()));
    }
    known.resize(tensors, None);
    let dtypes = typical::dtypes(entry, &known).map_or_else(|| entry.infer_dtypes(&known), Ok)?;
    Ok(entry.kernel(dtypes, &constants)?)
}

fn layouts(kernel: &Kernel, options: &Options) -> Result<Coverage> {
    let mut coverage = Coverage::new();
    for name in &options.transposed {
        // The export itself reports a name that is not a tensor's.
        let found = kernel.parameters()?.iter().find(|parameter| parameter.name() == name);
        let rank = found.map_or(2, |parameter| parameter.axes().len());
        let inner = rank.checked_sub(2).ok_or_else(|| error!("`{name}` has no two dimensions to swap"))?;
        coverage = coverage.adjacent_along(name, inner);
    }
    Ok(options.strided.iter().fold(coverage, |coverage, name| coverage.strided(name)))
}

/// Every combination of the extents' lengths, each before those that contain it.
fn with_lengths(entry: &Entry, layouts: Coverage, pairs: &[(&str, &str)]) -> Result<Vec<Coverage>> {
    let is_extent = |(name, _): &&(&str, &str)| entry.parameters().iter().all(|each| each.name() != *name);
    let mut coverages = vec![layouts];
    for &(name, text) in pairs.iter().filter(is_extent) {
        let parse = |word| (word != "any").then(|| words::parse_length(name, word)).transpose();
        let mut lengths: Vec<Option<usize>> = text.split(',').map(parse).collect::<Result<_>>()?;
        lengths.sort_by_key(|length| length.unwrap_or(usize::MAX));
        lengths.dedup();
        if coverages.len() * lengths.len() > MOST_COVERAGES {
            return Err(
                error!("these lengths have more than {MOST_COVERAGES} combinations").help("give fewer")
            );
        }
        let extend = |coverage: &Coverage| {
            let with = |&length: &Option<usize>| {
                length.into_iter().fold(coverage.clone(), |all, length| all.up_to(name, length))
            };
            Vec::from_iter(lengths.iter().map(with))
        };
        coverages = coverages.iter().flat_map(extend).collect();
    }
    Ok(coverages)
}
