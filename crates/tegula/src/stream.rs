//! Sharing a GPU with other libraries.

use tegula_runtime::cuda;

use crate::backend::cuda::Gpu;
use crate::{Device, Error, Result, graph};

/// The handle of a CUDA stream, for [`Kernel::launch_on`](crate::Kernel::launch_on). It owns nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Stream(pub(crate) cuda::Stream);

impl Stream {
    /// From a `CUstream` or `cudaStream_t`, as a number. As for the driver, 0 and 1 are the legacy default stream,
    /// and 2 is the calling thread's default stream.
    #[inline]
    pub const fn from_raw(handle: usize) -> Self {
        Self(cuda::Stream(handle))
    }

    /// The `CUstream`, as a number.
    #[inline]
    pub const fn as_raw(self) -> usize {
        self.0.0
    }
}

impl Device {
    /// The stream that orders a GPU's launches, copies and frees. Other devices have none.
    ///
    /// It is not ordered with the legacy default stream. Other libraries may queue work on it, but must neither
    /// capture nor destroy it.
    pub fn stream(&self) -> Option<Stream> {
        self.backend().cuda().map(|gpu| Stream(gpu.card().stream()))
    }

    /// Makes the later work of `then` wait for all that is now queued on `first`. The host does not wait.
    ///
    /// # Safety
    ///
    /// Both must be live streams of this card's primary context.
    pub unsafe fn order_streams(&self, first: Stream, then: Stream) -> Result<()> {
        graph::refuse_while_recording(self, "ordering streams")?;
        // SAFETY: the caller's promise is the same.
        Ok(unsafe { self.gpu_for_streams()?.card().order(first.0, then.0) }?)
    }

    #[inline]
    pub(crate) fn gpu_for_streams(&self) -> Result<&Gpu> {
        self.backend().cuda().ok_or_else(|| Error::argument(format!("the {self} device has no streams")))
    }
}
