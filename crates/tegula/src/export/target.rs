//! The hardware that a kernel can be exported for.

use tegula_bundle::Needs;
use tegula_compiler::{cpu, gpu};
use tegula_runtime::Architecture;

use crate::backend::cpu::INSTRUCTION_SETS;
use crate::{Error, Result};

/// The capabilities of NVIDIA's cards.
const CARDS: [u32; 4] = [80, 86, 89, 90];

pub(super) enum Target {
    Cpu(cpu::Target),
    Nvidia(gpu::Target),
}

impl Target {
    /// A typical device with this name, and what the code for it needs.
    pub(super) fn named(name: &str) -> Result<(Self, Needs)> {
        if let Some(&(isa, _, features)) = INSTRUCTION_SETS.iter().find(|&&(_, known, _)| known == name) {
            let architecture =
                if isa == cpu::Isa::Neon { Architecture::Aarch64 } else { Architecture::X86_64 };
            let features = features.iter().map(|feature| feature.name().to_owned()).collect();
            let needs = Needs::Cpu { architecture: architecture.name().to_owned(), features };
            return Ok((Self::Cpu(cpu::Target::typical(isa)), needs));
        }
        if let Some(oldest) = CARDS.into_iter().find(|capability| name == format!("sm_{capability}")) {
            let target = gpu::Target::typical(oldest);
            // The instructions of an architecture such as `sm_90a` are not carried on by later cards.
            let newest = target.architecture().ends_with('a').then_some(oldest);
            return Ok((Self::Nvidia(target), Needs::Nvidia { oldest, newest }));
        }
        let processors = INSTRUCTION_SETS.iter().map(|(_, name, _)| format!("`{name}`"));
        let names = Vec::from_iter(processors.chain(CARDS.map(|capability| format!("`sm_{capability}`"))));
        let problem = match name.starts_with("wgpu") {
            true => "kernels cannot be exported for wgpu, which needs no LLVM to compile them at run time"
                .to_owned(),
            false => format!("there is no target called `{name}`"),
        };
        Err(Error::argument(problem).with_help(format!("the targets are {}", names.join(", "))))
    }
}
