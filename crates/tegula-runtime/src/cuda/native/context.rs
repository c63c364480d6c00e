//! The state of a thread that a call to the driver needs, for just as long as the call.

use std::ptr;

use super::api::{Api, call};
use super::sys::{CUcontext, CUstreamCaptureMode};
use crate::Error;

/// While this lives, a context is the thread's current one.
pub(super) struct Current {
    api: &'static Api,
    pushed: bool,
    /// What to restore, if the capture mode was relaxed.
    mode: Option<CUstreamCaptureMode>,
}

impl Current {
    /// # Safety
    ///
    /// The context must be live.
    #[inline]
    pub(super) unsafe fn new(api: &'static Api, context: CUcontext) -> Result<Self, Error> {
        let mut current = ptr::null_mut();
        // SAFETY: the first call only writes `current`, and the caller vouches for the context.
        unsafe {
            call!(api, cuCtxGetCurrent(&raw mut current))?;
            if current != context {
                call!(api, cuCtxPushCurrent_v2(context))?;
            }
        }
        Ok(Self { api, pushed: current != context, mode: None })
    }

    /// Allows the calls, such as allocating and waiting, that would otherwise spoil a capture that is under way
    /// on any stream of the process.
    pub(super) fn relaxed(mut self) -> Result<Self, Error> {
        let mut mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
        // SAFETY: the call swaps `mode` with the thread's.
        unsafe { call!(self.api, cuThreadExchangeStreamCaptureMode(&raw mut mode)) }?;
        self.mode = Some(mode);
        Ok(self)
    }
}

impl Drop for Current {
    #[inline]
    fn drop(&mut self) {
        if let Some(mut mode) = self.mode {
            // SAFETY: the call swaps `mode` with the thread's.
            let _ = unsafe { (self.api.cuThreadExchangeStreamCaptureMode)(&raw mut mode) };
        }
        if self.pushed {
            let mut popped = ptr::null_mut();
            // SAFETY: this thread pushed the context that is popped.
            let _ = unsafe { (self.api.cuCtxPopCurrent_v2)(&raw mut popped) };
        }
    }
}
