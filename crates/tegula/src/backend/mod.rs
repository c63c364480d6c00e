//! Hands a checked launch to the code that runs it on its device.

pub(crate) mod cpu;
pub(crate) mod cuda;
pub(crate) mod exported;
mod reference;
mod variant_list;
pub(crate) mod wgpu;

use std::sync::{Arc, OnceLock};

use tegula_compiler::{Appraisal, Choices};
use tegula_ir::Argument;
use tegula_runtime::cuda::Queue;
use tegula_runtime::wgpu::Queue as AdapterQueue;

use self::cuda::Gpu;
use self::wgpu::Wgpu;
use crate::tuning::Steering;
use crate::{Explanation, Result, graph};

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Backend {
    Cpu,
    Cuda(Arc<Gpu>),
    Wgpu(Arc<Wgpu>),
    Reference,
}

/// A kernel with arguments that its [`Binder`](tegula_ir::binding::Binder) has accepted.
#[derive(Clone, Copy)]
pub(crate) struct Call<'a> {
    pub(crate) ir: &'a tegula_ir::Kernel,
    pub(crate) arguments: &'a [Argument<'a>],
    /// Indexed by [`ExtentId`](tegula_ir::ExtentId).
    pub(crate) extents: &'a [i64],
    /// A back end follows it by planning through [`Call::plan`].
    pub(crate) steering: Option<&'a Arc<Steering>>,
}

/// What the back ends keep for one kernel between launches. All threads that launch it share this.
#[derive(Default)]
pub(crate) struct Compiled {
    cpu: cpu::Variants,
    pub(crate) cuda: cuda::Variants,
    wgpu: wgpu::Variants,
    /// The code of a [`Bundle`](crate::Bundle), whose kernel has no body to compile.
    pub(crate) exported: OnceLock<exported::Exported>,
}

impl Backend {
    /// Whether it works in host memory, and finishes a launch before that returns.
    #[inline]
    pub(crate) fn is_host(&self) -> bool {
        matches!(self, Self::Cpu | Self::Reference)
    }

    #[inline]
    pub(crate) fn cuda(&self) -> Option<&Gpu> {
        if let Self::Cuda(gpu) = self { Some(gpu) } else { None }
    }

    pub(crate) fn synchronize(&self) -> Result<()> {
        match self {
            Self::Cuda(gpu) => Ok(gpu.card().synchronize()?),
            Self::Wgpu(gpu) => Ok(gpu.adapter().synchronize()?),
            Self::Cpu | Self::Reference => Ok(()),
        }
    }

    /// Copies from the host, in order with the device's other work.
    ///
    /// # Safety
    ///
    /// `start` must be that of an allocation on this device, with just as many bytes, that is borrowed exclusively.
    pub(crate) unsafe fn upload(&self, bytes: &[u8], start: *mut u8) -> Result<()> {
        match self {
            // SAFETY: the caller's promise is the same.
            Self::Cuda(gpu) => unsafe { gpu.card().upload(bytes, start.addr() as u64) }?,
            Self::Wgpu(gpu) => gpu.adapter().upload(bytes, start.addr() as u64)?,
            Self::Cpu | Self::Reference => {
                let _turn = graph::host_turn();
                // SAFETY: as above, and no graph is being replayed.
                unsafe { start.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) }
            }
        }
        Ok(())
    }

    /// Copies to the host, after the device's earlier work.
    ///
    /// # Safety
    ///
    /// That many bytes from `start` on must be readable on this device.
    pub(crate) unsafe fn download(&self, start: *const u8, bytes: &mut [u8]) -> Result<()> {
        match self {
            // SAFETY: the caller's promise is the same.
            Self::Cuda(gpu) => unsafe { gpu.card().download(start.addr() as u64, bytes) }?,
            Self::Wgpu(gpu) => gpu.adapter().download(start.addr() as u64, bytes)?,
            Self::Cpu | Self::Reference => {
                let _turn = graph::host_turn();
                // SAFETY: as above, and no graph is being replayed.
                unsafe { start.copy_to_nonoverlapping(bytes.as_mut_ptr(), bytes.len()) }
            }
        }
        Ok(())
    }

    pub(crate) fn name(&self) -> &str {
        match self {
            Self::Cpu => "cpu",
            Self::Cuda(gpu) => gpu.name(),
            Self::Wgpu(_) => "wgpu",
            Self::Reference => "reference",
        }
    }

    /// What tuning records call devices that the same plans suit. Users' records hold it, so it must never change.
    #[inline]
    pub(crate) fn model(&self) -> &str {
        match self {
            Self::Cpu => cpu::model(),
            Self::Cuda(gpu) => gpu.model(),
            Self::Wgpu(gpu) => gpu.model(),
            Self::Reference => self.name(),
        }
    }

    pub(crate) fn description(&self) -> String {
        match self {
            Self::Cpu => cpu::description(),
            Self::Cuda(gpu) => gpu.description(),
            Self::Wgpu(gpu) => gpu.description(),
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
        if let Some(exported) = self.exported.get() {
            // SAFETY: the caller's promise is the same.
            return unsafe { exported.launch(backend, call) };
        }
        match backend {
            // SAFETY: the caller's promise is the same.
            Backend::Cpu => unsafe { self.cpu.launch(call) },
            // SAFETY: as above, and the card's own stream lives as long as the card.
            Backend::Cuda(gpu) => unsafe {
                self.cuda.launch(gpu, call, &mut gpu.queue(gpu.card().stream())?)
            },
            Backend::Wgpu(gpu) => self.wgpu.launch(gpu, call, None),
            // SAFETY: as for the CPU.
            Backend::Reference => unsafe { reference::launch(call) },
        }
    }

    pub(crate) fn queue_on_adapter(
        &self,
        gpu: &Wgpu,
        call: Call<'_>,
        queue: &mut AdapterQueue<'_>,
    ) -> Result<()> {
        self.wgpu.launch(gpu, call, Some(queue))
    }

    /// # Safety
    ///
    /// The queue and the tensors must be `gpu`'s, and their elements stay allocated until the work has run.
    pub(crate) unsafe fn queue(&self, gpu: &Gpu, call: Call<'_>, queue: &mut Queue<'_>) -> Result<()> {
        match self.exported.get() {
            // SAFETY: the caller's promise is the same.
            Some(exported) => unsafe { exported.queue(gpu, call, queue) },
            // SAFETY: as above.
            None => unsafe { self.cuda.launch(gpu, call, queue) },
        }
    }

    /// Compiles what a launch would need.
    pub(crate) fn prepare(&self, backend: &Backend, call: Call<'_>) -> Result<()> {
        if let Some(exported) = self.exported.get() {
            return exported.prepare(backend, call);
        }
        match backend {
            Backend::Cpu => self.cpu.prepare(call),
            Backend::Cuda(gpu) => self.cuda.prepare(gpu, call),
            Backend::Wgpu(gpu) => self.wgpu.prepare(gpu, call),
            Backend::Reference => Ok(()),
        }
    }

    /// The parts and the counted work of the plan that `choices` lead to, whatever the call's own pins.
    pub(crate) fn appraise(&self, backend: &Backend, call: Call<'_>, choices: Choices) -> Result<Appraisal> {
        match backend {
            Backend::Cpu => self.cpu.appraise(call, choices),
            Backend::Cuda(gpu) => self.cuda.appraise(gpu, call, choices),
            Backend::Wgpu(gpu) => self.wgpu.appraise(gpu, call, choices),
            // It has one plan, and ignores pins, so that a pinned kernel can be compared with it.
            Backend::Reference => Ok(Appraisal { parts: Vec::new(), nanoseconds: 0.0 }),
        }
    }

    pub(crate) fn explain(&self, backend: &Backend, call: Call<'_>) -> Result<Explanation> {
        match backend {
            Backend::Cpu => self.cpu.explain(call),
            Backend::Cuda(gpu) => self.cuda.explain(gpu, call),
            Backend::Wgpu(gpu) => self.wgpu.explain(gpu, call),
            Backend::Reference => Ok(reference::explain(call)),
        }
    }
}
