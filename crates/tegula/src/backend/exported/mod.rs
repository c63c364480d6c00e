//! Runs the code of a bundle, in place of what the other back ends would compile.

mod cpu;
mod nvidia;

use std::cell::Cell;

use tegula_bundle::{Contents, Manifest, Needs, Values};
use tegula_ir::Argument;
use tegula_ir::binding::parameter_name;
use tegula_runtime::cuda::Queue;

use super::cuda::Gpu;
use super::{Backend, Call};
use crate::{Error, ErrorKind, Result};

thread_local! {
    static REUSED: Cell<Option<Box<Reused>>> = const { Cell::new(None) };
}

/// Kept from launch to launch, so that a warm one allocates nothing.
#[derive(Default)]
struct Reused {
    values: Values,
    words: Vec<u64>,
    parameter: Vec<u8>,
}

pub(crate) struct Exported {
    manifest: Manifest,
    code: Code,
}

enum Code {
    Cpu(cpu::Code),
    Nvidia(nvidia::Code),
}

impl Exported {
    pub(crate) fn load(Contents { manifest, code }: Contents) -> Result<Self> {
        let code = match &manifest.needs {
            Needs::Cpu { architecture, features } => {
                cpu::check_processor(&manifest, architecture, features)?;
                Code::Cpu(cpu::Code::load(&manifest, &code)?)
            }
            &Needs::Nvidia { oldest, newest } => {
                Code::Nvidia(nvidia::Code::new(code, oldest..=newest.unwrap_or(u32::MAX))?)
            }
        };
        Ok(Self { manifest, code })
    }

    /// # Safety
    ///
    /// As for [`Compiled::launch`](super::Compiled::launch).
    pub(super) unsafe fn launch(&self, backend: &Backend, call: Call<'_>) -> Result<()> {
        match (&self.code, backend) {
            // SAFETY: the variant's guard has admitted the arguments, and the caller vouches for their memory.
            (Code::Cpu(code), Backend::Cpu) => self.with_variant(call, |variant, reused| unsafe {
                code.launch(&self.manifest, variant, reused)
            }),
            // SAFETY: the caller's promise is the same, and the card's own stream lives as long as the card.
            (Code::Nvidia(_), Backend::Cuda(gpu)) => unsafe {
                self.queue(gpu, call, &mut gpu.queue(gpu.card().stream())?)
            },
            _ => Err(self.wrong_device(backend.name())),
        }
    }

    /// # Safety
    ///
    /// As for [`Compiled::queue`](super::Compiled::queue).
    pub(super) unsafe fn queue(&self, gpu: &Gpu, call: Call<'_>, queue: &mut Queue<'_>) -> Result<()> {
        let Code::Nvidia(code) = &self.code else { return Err(self.wrong_device(gpu.name())) };
        self.with_variant(call, |variant, reused| {
            let loaded = code.variant(&self.manifest, variant, gpu)?;
            // SAFETY: the variant's guard has admitted the arguments, and the caller vouches for their memory.
            unsafe { loaded.launch(&self.manifest, call, reused, queue) }
        })
    }

    /// Fails if a launch would, and loads what it would need.
    pub(super) fn prepare(&self, backend: &Backend, call: Call<'_>) -> Result<()> {
        match (&self.code, backend) {
            (Code::Cpu(_), Backend::Cpu) => self.with_variant(call, |_, _| Ok(())),
            (Code::Nvidia(code), Backend::Cuda(gpu)) => {
                self.with_variant(call, |variant, _| code.variant(&self.manifest, variant, gpu).map(drop))
            }
            _ => Err(self.wrong_device(backend.name())),
        }
    }

    /// Gives `run` the number of the first variant that admits the call, and the values of its guard.
    #[inline]
    fn with_variant(&self, call: Call<'_>, run: impl FnOnce(usize, &mut Reused) -> Result<()>) -> Result<()> {
        let mut reused = REUSED.try_with(Cell::take).ok().flatten().unwrap_or_default();
        let mut variants = self.manifest.variants.iter();
        let outcome = match variants
            .position(|variant| reused.values.admit(&variant.guard, call.arguments, call.extents))
        {
            Some(variant) => run(variant, &mut reused),
            None => Err(self.not_covered(call)),
        };
        let _ = REUSED.try_with(|kept| kept.set(Some(reused)));
        outcome
    }

    #[cold]
    fn not_covered(&self, call: Call<'_>) -> Error {
        let extents =
            call.ir.extents.values().zip(call.extents).map(|(name, length)| format!("{name} = {length}"));
        let strides = call.arguments.iter().enumerate().filter_map(|(place, argument)| match argument {
            Argument::Tensor(tensor) if !tensor.strides.is_empty() => {
                Some(format!("{} with strides {:?}", parameter_name(call.ir, place), tensor.strides))
            }
            _ => None,
        });
        let (name, given) = (&call.ir.name, Vec::from_iter(extents.chain(strides)).join(", "));
        Error::argument(format!("`{name}`: the bundle does not cover {given}"))
            .with_help(format!("export it again; it covers {}", self.manifest.covers.join("; or ")))
    }

    #[cold]
    fn wrong_device(&self, device: &str) -> Error {
        let Manifest { signature, target, .. } = &self.manifest;
        let wanted = if matches!(self.code, Code::Cpu(_)) { "the CPU" } else { "an NVIDIA card" };
        Error::argument(format!(
            "`{}`: the bundle is for {target}, but the arguments are on the {device} device",
            signature.name
        ))
        .with_help(format!("pass tensors on {wanted}, or export the kernel for their device"))
    }
}

/// For hardware that cannot run a bundle's code.
#[cold]
fn unsuitable(manifest: &Manifest, reason: &str) -> Error {
    let Manifest { signature, target, .. } = manifest;
    Error::new(ErrorKind::Device, format!("`{}`: the bundle is for {target}, and {reason}", signature.name))
        .with_help("export the kernel for this hardware")
}
