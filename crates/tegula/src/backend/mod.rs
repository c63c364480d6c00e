//! Hands a checked launch to the code that runs it on its device.

pub(crate) mod cpu;
mod reference;

use tegula_ir::Argument;

use crate::{Explanation, Result};

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Backend {
    Cpu,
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
}

impl Backend {
    pub(crate) fn name(&self) -> &str {
        match self {
            Self::Cpu => "cpu",
            Self::Reference => "reference",
        }
    }

    pub(crate) fn description(&self) -> String {
        match self {
            Self::Cpu => cpu::description(),
            Self::Reference => reference::DESCRIPTION.to_owned(),
        }
    }
}

impl Compiled {
    /// # Safety
    ///
    /// The tensors must be on `backend`. Until this returns, their elements must be readable and written by
    /// nobody else, and those of outputs must be writable and read by nobody else.
    pub(crate) unsafe fn launch(&self, backend: &Backend, call: Call<'_>) -> Result<()> {
        match backend {
            // SAFETY: the caller's promise is the same.
            Backend::Cpu => unsafe { self.cpu.launch(call) },
            // SAFETY: as above.
            Backend::Reference => unsafe { reference::launch(call) },
        }
    }

    pub(crate) fn explain(&self, backend: &Backend, call: Call<'_>) -> Result<Explanation> {
        match backend {
            Backend::Cpu => self.cpu.explain(call),
            Backend::Reference => Ok(reference::explain(call)),
        }
    }
}
