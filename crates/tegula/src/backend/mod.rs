//! Hands a checked launch to the code that runs it on its device.

pub(crate) mod cpu;
pub(crate) mod cuda;
mod reference;
mod variant_list;

use std::sync::Arc;

use tegula_ir::Argument;

use self::cuda::Gpu;
use crate::{Explanation, Result};

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Backend {
    Cpu,
    Cuda(Arc<Gpu>),
    Reference,
}

/// A kernel with arguments that its [`Binder`](tegula_ir::binding::Binder) has accepted.
#[derive(Clone, Copy)]
pub(crate) struct Call<'a> {
    pub(crate) ir: &'a tegula_ir::Kernel,
    pub(crate) arguments: &'a [Argument<'a>],
    /// Indexed by [`ExtentId`](tegula_ir::ExtentId).
    pub(crate) extents: &'a [i64],
}

/// What the back ends keep for one kernel between launches. All threads that launch it share this.
#[derive(Default)]
pub(crate) struct Compiled {
    cpu: cpu::Variants,
    pub(crate) cuda: cuda::Variants,
}

impl Backend {
    /// The other back ends work in host memory, and finish a launch before it returns.
    #[inline]
    pub(crate) fn gpu(&self) -> Option<&Gpu> {
        match self {
            Self::Cuda(gpu) => Some(gpu),
            Self::Cpu | Self::Reference => None,
        }
    }

    pub(crate) fn name(&self) -> &str {
        match self {
            Self::Cpu => "cpu",
            Self::Cuda(gpu) => gpu.name(),
            Self::Reference => "reference",
        }
    }

    pub(crate) fn description(&self) -> String {
        match self {
            Self::Cpu => cpu::description(),
            Self::Cuda(gpu) => gpu.description(),
            Self::Reference => reference::DESCRIPTION.to_owned(),
        }
    }
}

impl Compiled {
    /// # Safety
    ///
    /// The tensors must be on `backend`. Until the work is done, their elements must be readable, and those of
    /// outputs writable. In host memory, nobody else may write them meanwhile, or read the outputs.
    pub(crate) unsafe fn launch(&self, backend: &Backend, call: Call<'_>) -> Result<()> {
        match backend {
            // SAFETY: the caller's promise is the same.
            Backend::Cpu => unsafe { self.cpu.launch(call) },
            // SAFETY: as above, and the card's own stream lives as long as the card.
            Backend::Cuda(gpu) => unsafe {
                self.cuda.launch(gpu, call, &mut gpu.queue(gpu.card().stream())?)
            },
            // SAFETY: as above.
            Backend::Reference => unsafe { reference::launch(call) },
        }
    }

    /// Compiles what a launch would need.
    pub(crate) fn prepare(&self, backend: &Backend, call: Call<'_>) -> Result<()> {
        match backend {
            Backend::Cpu => self.cpu.prepare(call),
            Backend::Cuda(gpu) => self.cuda.prepare(gpu, call),
            Backend::Reference => Ok(()),
        }
    }

    pub(crate) fn explain(&self, backend: &Backend, call: Call<'_>) -> Result<Explanation> {
        match backend {
            Backend::Cpu => self.cpu.explain(call),
            Backend::Cuda(gpu) => self.cuda.explain(gpu, call),
            Backend::Reference => Ok(reference::explain(call)),
        }
    }
}
