//! One recorded piece of work.

use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;
use tegula_ir::{Argument, DType, Scalar, TensorArgument};
use tegula_runtime::cuda::Queue;
use tegula_runtime::wgpu::Queue as AdapterQueue;

use super::Touch;
use crate::backend::cuda::Gpu;
use crate::backend::wgpu::Wgpu;
use crate::backend::{Call, Compiled};
use crate::kernel::INLINE_ARGUMENTS;
use crate::memory::Allocation;
use crate::tuning::Steering;
use crate::{Device, Kernel, Result, Role};

#[derive(Clone)]
pub(crate) enum Step {
    Launch(Launch),
    Clear { start: *mut u8, bytes: usize },
}

// SAFETY: a step only describes memory. Running it is unsafe.
unsafe impl Send for Step {}
// SAFETY: as above.
unsafe impl Sync for Step {}

/// A [`Call`] that borrows nothing.
#[derive(Clone)]
pub(crate) struct Launch {
    kernel: Kernel,
    arguments: Vec<Recorded>,
    extents: Vec<i64>,
    /// A replay keeps to the plan that was recorded, as a GPU's must.
    steering: Option<Arc<Steering>>,
}

#[derive(Clone)]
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
            steering: call.steering.cloned(),
        })
    }

    /// # Safety
    ///
    /// The step must have been recorded on `device`, which is not a GPU. Its memory must be as
    /// [`Compiled::launch`] needs it.
    pub(super) unsafe fn run(&self, device: &Device) -> Result<()> {
        match *self {
            Self::Launch(ref launch) => {
                // SAFETY: the caller's promise is the same.
                launch.with_call(|compiled, call| unsafe { compiled.launch(device.backend(), call) })
            }
            Self::Clear { start, bytes } => {
                // SAFETY: as above.
                unsafe { start.write_bytes(0, bytes) };
                Ok(())
            }
        }
    }

    /// The step must have been recorded on `gpu`.
    pub(super) fn queue_on_adapter(&self, gpu: &Wgpu, queue: &mut AdapterQueue<'_>) -> Result<()> {
        match *self {
            Self::Launch(ref launch) => {
                launch.with_call(|compiled, call| compiled.queue_on_adapter(gpu, call, queue))
            }
            Self::Clear { start, bytes } => Ok(queue.zero(start.addr() as u64, bytes as u64)?),
        }
    }

    /// # Safety
    ///
    /// The step must have been recorded on `gpu`, and its memory stay allocated until the work has run.
    pub(super) unsafe fn queue(&self, gpu: &Gpu, queue: &mut Queue<'_>) -> Result<()> {
        match *self {
            Self::Launch(ref launch) => {
                // SAFETY: the caller's promise is the same.
                launch.with_call(|compiled, call| unsafe { compiled.queue(gpu, call, queue) })
            }
            // SAFETY: as above.
            Self::Clear { start, bytes } => Ok(unsafe { queue.zero(start.addr() as u64, bytes as u64) }?),
        }
    }
}

/// What a gate needs to take a graph apart.
impl Step {
    /// Its kernel's, if it is a launch.
    pub(crate) fn name(&self) -> Option<&str> {
        let Self::Launch(launch) = self else { return None };
        launch.kernel.name().ok()
    }

    /// Gives `None` unless it is a launch.
    pub(crate) fn with_call<R>(&self, read: impl FnOnce(Call<'_>) -> R) -> Option<R> {
        let Self::Launch(launch) = self else { return None };
        launch.with_call(|_, call| Ok(read(call))).ok()
    }

    pub(crate) fn touches(&self) -> Vec<Touch> {
        let launch = match *self {
            Self::Launch(ref launch) => launch,
            Self::Clear { start: address, bytes } => {
                let span = address.addr()..address.addr() + bytes;
                return vec![Touch { place: 0, address, span, reads: false, writes: true }];
            }
        };
        // Only a kernel that was traced without a mistake is ever recorded.
        let Ok(traced) = launch.kernel.traced() else { return Vec::new() };
        let touch = |(place, recorded): (usize, &Recorded)| {
            let Argument::Tensor(tensor) = recorded.argument() else { return None };
            let (reads, writes) = (traced.reads(place), traced.parameters[place].role() == Role::Output);
            Some(Touch { place, reads, writes, ..Touch::reading(tensor) })
        };
        launch.arguments.iter().enumerate().filter_map(touch).collect()
    }

    /// The same step on other memory. `to` is given each tensor's address and span.
    pub(crate) fn moved(&self, to: impl Fn(*mut u8, &Range<usize>) -> *mut u8) -> Self {
        let mut moved = self.clone();
        for Touch { place, address: old, span, .. } in self.touches() {
            match &mut moved {
                Self::Clear { start, .. } => *start = to(old, &span),
                Self::Launch(launch) => {
                    if let Recorded::Tensor { address, .. } = &mut launch.arguments[place] {
                        *address = to(old, &span);
                    }
                }
            }
        }
        moved
    }
}

impl Recorded {
    fn argument(&self) -> Argument<'_> {
        match *self {
            Self::Tensor { address, dtype, ref shape, ref strides } => {
                Argument::Tensor(TensorArgument { address, dtype, shape, strides })
            }
            Self::Scalar(scalar) => Argument::Scalar(scalar),
        }
    }
}

impl Launch {
    fn with_call<R>(&self, run: impl FnOnce(&Compiled, Call<'_>) -> Result<R>) -> Result<R> {
        let traced = self.kernel.traced()?;
        let arguments: SmallVec<[_; INLINE_ARGUMENTS]> =
            self.arguments.iter().map(Recorded::argument).collect();
        run(
            &traced.compiled,
            Call {
                ir: &traced.ir,
                arguments: &arguments,
                extents: &self.extents,
                steering: self.steering.as_ref(),
            },
        )
    }
}
