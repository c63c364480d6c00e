//! `tegula run`

use tegula::{DType, Device};
use tegula_kernels::catalogue::{Entry, Kind};

use crate::array::Array;
use crate::call::{Call, Request, typical, words};
use crate::error::{Result, error};
use crate::files::{self, Destination, Reader};
use crate::progress::Progress;
use crate::{suggest, terminal};

const DETAILS: &str = "\
Arguments, by the kind of parameter:
  input    a.npy, arrays.npz:NAME or model.safetensors:NAME. A file with one tensor needs no NAME.
  output   out.npy, out.npz:NAME or out.safetensors:NAME; other tensors in the file are kept. Add a type,
           a shape or both where the inputs do not decide them: out.npy:f16:8x4.
  scalar   eps=1e-5, causal=true

`-` is standard input or output. No file changes unless the whole command succeeds.

Examples:
  tegula run matmul a=a.npy b=model.safetensors:transformer.h.0.mlp.c_fc.weight c=out.npy
  tegula run rms_norm x=arrays.npz:x w=arrays.npz:w y=out.npy eps=1e-5
  tegula run cast x=a.npy y=out.safetensors:a:bf16";

#[derive(clap::Args)]
#[command(after_help = DETAILS)]
pub(crate) struct Options {
    /// A name from `tegula list`
    kernel: String,

    /// A file for each tensor and a value for each scalar, in any order
    #[arg(value_name = "NAME=VALUE")]
    arguments: Vec<String>,
}

pub(crate) fn execute(options: &Options, device: &Device) -> Result<()> {
    let entry = words::find_kernel(&options.kernel)?;
    let pairs = words::pairs(entry, &options.arguments, &[])?;
    check_complete(entry, &pairs)?;
    let mut request = Request::new(entry);
    pairs.iter().try_for_each(|(name, text)| request.set_value(name, text))?;

    // What is quick to check comes first: outputs, then inputs, then how they fit together.
    let mut destinations = Vec::new();
    for (place, name, text) in words::tensors(entry, &pairs, Kind::Output) {
        let (file, suffix) = Destination::split_suffix(&text, typical::rank(entry, place)?);
        destinations.push(Destination::check(file, name, &destinations)?);
        request.state(place, suffix, Some(file));
    }
    let mut reader = Reader::default();
    let mut inputs = Vec::new();
    for (place, _, text) in words::tensors(entry, &pairs, Kind::Input) {
        let array = reader.read(&text)?;
        request.found(place, array.layout(), &text);
        inputs.push(array);
    }
    let call = request.resolve()?;

    let outputs = Vec::from_iter(destinations.into_iter().zip(launch(&call, device, &inputs)?));
    files::save_all(&outputs)?;
    for (destination, array) in &outputs {
        terminal::remark(format_args!("wrote {} to {destination}", array.layout()));
        if array.layout().dtype == DType::BF16 && destination.is_numpy() {
            terminal::remark("  note: NumPy has no bf16; load it with `.view(ml_dtypes.bfloat16)`");
        }
    }
    Ok(())
}

fn check_complete(entry: &Entry, pairs: &[(&str, &str)]) -> Result<()> {
    let required = entry.parameters().iter().filter(|parameter| parameter.default().is_none());
    let names = required.map(|parameter| parameter.name());
    let missing: Vec<_> = names.filter(|&name| pairs.iter().all(|&(given, _)| given != name)).collect();
    if missing.is_empty() {
        return Ok(());
    }
    Err(error!("`{}` needs {}", entry.name(), suggest::listing(&missing)).help(words::usage(entry)))
}

fn launch(call: &Call, device: &Device, inputs: &[Array]) -> Result<Vec<Array>> {
    let _progress = Progress::open_ended(format!("running `{}` on {device}", call.entry.name()));
    call.run(device, inputs, call.tensors[inputs.len()..].iter().map(|slot| slot.layout.clone()))
}
