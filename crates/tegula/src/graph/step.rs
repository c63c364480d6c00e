//! One recorded piece of work.

use smallvec::SmallVec;
use tegula_ir::{Argument, DType, Scalar, TensorArgument};
use tegula_runtime::cuda::Queue;

use crate::backend::cuda::Gpu;
use crate::backend::{Backend, Call, Compiled};
use crate::kernel::INLINE_ARGUMENTS;
use crate::memory::Allocation;
use crate::{Device, Kernel, Result};

pub(super) enum Step {
    Launch(Launch),
    Clear { start: *mut u8, bytes: usize },
}

// SAFETY: a step only describes memory. Running it is unsafe.
unsafe impl Send for Step {}
// SAFETY: as above.
unsafe impl Sync for Step {}

/// A [`Call`] that borrows nothing.
pub(super) struct Launch {
    kernel: Kernel,
    arguments: Vec<Recorded>,
    extents: Vec<i64>,
}

enum Recorded {
    Tensor { address: *mut u8, dtype: DType, shape: Vec<usize>, strides: Vec<isize> },
    Scalar(Scalar),
}

impl Step {
    pub(super) fn clear(memory: &Allocation) -> Self {
        Self::Clear { start: memory.start(), bytes: memory.bytes() }
    }

    pub(super) fn launch(kernel: &Kernel, call: Call<'_>) -> Self {
        let arguments = call.arguments.iter().map(|argument| match *argument {
            Argument::Tensor(TensorArgument { address, dtype, shape, strides }) => {
                Recorded::Tensor { address, dtype, shape: shape.to_vec(), strides: strides.to_vec() }
            }
            Argument::Scalar(scalar) => Recorded::Scalar(scalar),
        });
        Self::Launch(Launch {
            kernel: kernel.clone(),
            arguments: arguments.collect(),
            extents: call.extents.to_vec(),
        })
    }

    /// # Safety
    ///
    /// The step must have been recorded on `device`, which is not an NVIDIA card. Its memory must be as
    /// [`Compiled::launch`] needs it.
    pub(super) unsafe fn run(&self, device: &Device) -> Result<()> {
        match *self {
            Self::Launch(ref launch) => {
                // SAFETY: the caller's promise is the same.
                launch.with_call(|compiled, call| unsafe { compiled.launch(device.backend(), call) })
            }
            Self::Clear { start, bytes } if let Backend::Wgpu(gpu) = device.backend() => {
                Ok(gpu.adapter().queue()?.zero(start.addr() as u64, bytes as u64)?)
            }
            Self::Clear { start, bytes } => {
                // SAFETY: as above.
                unsafe { start.write_bytes(0, bytes) };
                Ok(())
            }
        }
    }

    /// # Safety
    ///
    /// The step must have been recorded on `gpu`, and its memory stay allocated until the work has run.
    pub(super) unsafe fn queue(&self, gpu: &Gpu, queue: &mut Queue<'_>) -> Result<()> {
        match *self {
            Self::Launch(ref launch) => {
                // SAFETY: the caller's promise is the same.
                launch.with_call(|compiled, call| unsafe { compiled.cuda.launch(gpu, call, queue) })
            }
            // SAFETY: as above.
            Self::Clear { start, bytes } => Ok(unsafe { queue.zero(start.addr() as u64, bytes as u64) }?),
        }
    }
}

impl Launch {
    fn with_call(&self, run: impl FnOnce(&Compiled, Call<'_>) -> Result<()>) -> Result<()> {
        let traced = self.kernel.traced()?;
        let arguments = self.arguments.iter().map(|recorded| match *recorded {
            Recorded::Tensor { address, dtype, ref shape, ref strides } => {
                Argument::Tensor(TensorArgument { address, dtype, shape, strides })
            }
            Recorded::Scalar(scalar) => Argument::Scalar(scalar),
        });
        let arguments: SmallVec<[_; INLINE_ARGUMENTS]> = arguments.collect();
        run(&traced.compiled, Call { ir: &traced.ir, arguments: &arguments, extents: &self.extents })
    }
}
