//! `tegula explain`

use std::path::PathBuf;

use clap::ValueEnum;
use tegula::Device;

use crate::call::typical::Size;
use crate::call::{Call, Description, Filling, Operand};
use crate::error::{Result, error};
use crate::files::Document;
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
    #[command(flatten)]
    launch: Description,

    /// Print only this section, without a heading
    #[arg(short, long, value_enum)]
    section: Option<Section>,

    /// Also time it against the device's measured ceiling, and leave the code out
    #[arg(long, conflicts_with = "section")]
    time: bool,

    /// As --time, and write a page with a roofline plot, and the source beside the code
    #[arg(long, value_name = "FILE", conflicts_with = "section")]
    html: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Section {
    /// The work, the plan, the registers and the slow fallbacks
    Summary,
    Plan,
    Ir,
    /// The instructions, or on wgpu the WGSL
    #[value(alias = "asm", alias = "wgsl")]
    Assembly,
    /// On wgpu, the Metal source that the WGSL becomes
    Metal,
}

pub(crate) fn execute(options: &Options, device: &Device) -> Result<()> {
    let is_timed = options.time || options.html.is_some();
    // The interpreter would take hours over a large shape.
    let size = if is_timed && *device == Device::reference()? { Size::Small } else { Size::Large.on(device) };
    let described = options.launch.resolve(size)?;
    let (call, entry) = (&described.call, described.call.entry);
    let page = options.html.as_deref().map(|path| Document::check(path, &described.paths())).transpose()?;
    let mut operands = described.operands(device, if is_timed { Filling::Random } else { Filling::Zeros })?;
    if is_timed {
        return time(call, &mut operands, page.as_ref());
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
        Some(Section::Metal) => explanation.metal().ok_or_else(|| error!("only `wgpu` has Metal source"))?,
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
