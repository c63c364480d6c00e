//! Launches on arrays in a GPU's memory, in order with their libraries' own work.

use pyo3::prelude::*;
use tegula::{Arg, Device, Kernel, Stream};

use crate::arrays::{Array, Torch};
use crate::errors::exception;

/// As DLPack spells it. The driver takes this too.
const LEGACY_DEFAULT_STREAM: usize = 1;

/// PyTorch's current stream on that card if it has a tensor in the launch, and otherwise the default one.
#[inline]
pub(crate) fn choose_stream(py: Python<'_>, torch: Option<&Torch>, card: i32) -> PyResult<Stream> {
    let handle = torch.map_or(Ok(0), |torch| torch.current_stream(py, card))?;
    Ok(Stream::from_raw(if handle == 0 { LEGACY_DEFAULT_STREAM } else { handle }))
}

/// Queues the kernel, and waits for it if an array is not PyTorch's.
///
/// PyTorch orders its later reads, and its reuse of freed memory, on the stream. DLPack has no way to ask the same
/// of another library.
///
/// # Safety
///
/// `args` holds the arrays, and `stream` is the one chosen for them. Their libraries have readied them for it.
#[inline]
pub(crate) unsafe fn launch(
    py: Python<'_>,
    kernel: &Kernel,
    device: &Device,
    stream: Stream,
    arrays: &[Array],
    args: &mut [Arg<'_>],
) -> PyResult<()> {
    let must_wait = arrays.iter().any(Array::is_foreign);
    let queue = || {
        // SAFETY: PyTorch never destroys a stream. The memory is ready, and is kept as said above.
        unsafe { kernel.launch_on(stream, args) }?;
        if let Some(own) = must_wait.then(|| device.stream()).flatten() {
            // SAFETY: both streams are this card's.
            unsafe { device.order_streams(stream, own) }?;
            device.synchronize()?;
        }
        Ok(())
    };
    // The driver may block, and a first launch compiles.
    py.detach(queue).map_err(exception)
}
