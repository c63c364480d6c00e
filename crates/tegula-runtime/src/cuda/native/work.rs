//! The calls behind each method of [`Driver`].
//!
//! The caller of an `unsafe` method vouches for its handles and the card's memory. Every other pointer is to a
//! local that outlives the call.

use std::ffi::c_void;
use std::ptr;

use super::api::call;
use super::sys::{
    CUevent_flags, CUgraph, CUresult, CUstream_flags, CUstreamCaptureMode, CUstreamCaptureStatus,
    CUuserObject_flags,
};
use super::{Native, handle};
use crate::Error;
use crate::cuda::{
    Address, Driver, Event, Function, Graph, Launch, Module, Properties, Stream, StreamState, TensorMap,
    Usage,
};

impl Driver for Native {
    fn properties(&self) -> &Properties {
        &self.properties
    }

    fn create_stream(&self) -> Result<Stream, Error> {
        let (_current, mut stream) = (self.enter_relaxed()?, ptr::null_mut());
        // SAFETY: the call only writes `stream`.
        unsafe {
            call!(self.api, cuStreamCreate(&raw mut stream, CUstream_flags::CU_STREAM_NON_BLOCKING as u32))
        }?;
        Ok(Stream(stream.expose_provenance()))
    }

    unsafe fn synchronize(&self, stream: Stream) -> Result<(), Error> {
        let _current = self.enter_relaxed()?;
        // SAFETY: the caller vouches for the stream.
        unsafe { call!(self.api, cuStreamSynchronize(handle(stream.0))) }
    }

    unsafe fn allocate(&self, stream: Stream, bytes: u64) -> Result<Address, Error> {
        let (_current, mut address) = (self.enter_relaxed()?, 0);
        // SAFETY: the caller vouches for the stream, and the pool is never destroyed.
        let status = unsafe {
            (self.api.cuMemAllocFromPoolAsync)(&raw mut address, bytes as usize, self.pool, handle(stream.0))
        };
        if status.is(CUresult::CUDA_ERROR_OUT_OF_MEMORY) {
            return Err(Error::OutOfCardMemory { bytes });
        }
        self.api.check("cuMemAllocFromPoolAsync", status).map(|()| address)
    }

    unsafe fn free(&self, stream: Stream, address: Address) -> Result<(), Error> {
        let _current = self.enter_relaxed()?;
        // SAFETY: the caller vouches for both.
        unsafe { call!(self.api, cuMemFreeAsync(address, handle(stream.0))) }
    }

    fn trim(&self) -> Result<(), Error> {
        let _current = self.enter_relaxed()?;
        // SAFETY: the pool is never destroyed.
        unsafe { call!(self.api, cuMemPoolTrimTo(self.pool, 0)) }
    }

    unsafe fn zero(&self, stream: Stream, address: Address, bytes: u64) -> Result<(), Error> {
        let _current = self.enter()?;
        // SAFETY: the caller vouches for the stream and the memory.
        unsafe { call!(self.api, cuMemsetD8Async(address, 0, bytes as usize, handle(stream.0))) }
    }

    unsafe fn upload(&self, stream: Stream, source: &[u8], target: Address) -> Result<(), Error> {
        let (_current, stream) = (self.enter_relaxed()?, handle(stream.0));
        // SAFETY: the caller vouches for the stream and the target. The source is borrowed until the copy is done.
        unsafe {
            call!(self.api, cuMemcpyHtoDAsync_v2(target, source.as_ptr().cast(), source.len(), stream))?;
            call!(self.api, cuStreamSynchronize(stream))
        }
    }

    unsafe fn download(&self, stream: Stream, source: Address, target: &mut [u8]) -> Result<(), Error> {
        let (_current, stream) = (self.enter_relaxed()?, handle(stream.0));
        // SAFETY: the caller vouches for the stream and the source. The target is borrowed until the copy is done.
        unsafe {
            // A copy to pageable memory would wait inside the driver, where it can hold up other threads.
            call!(self.api, cuStreamSynchronize(stream))?;
            call!(self.api, cuMemcpyDtoHAsync_v2(target.as_mut_ptr().cast(), source, target.len(), stream))?;
            call!(self.api, cuStreamSynchronize(stream))
        }
    }

    fn load(&self, ptx: &str) -> Result<Module, Error> {
        self.load_ptx(ptx)
    }

    unsafe fn function(&self, module: Module, name: &str, shared_bytes: u32) -> Result<Function, Error> {
        // SAFETY: the caller vouches for the module.
        unsafe { self.find_function(module, name, shared_bytes) }
    }

    unsafe fn usage(&self, function: Function) -> Result<Option<Usage>, Error> {
        // SAFETY: the caller vouches for the function.
        unsafe { self.usage_of(function) }.map(Some)
    }

    fn tensor_map(&self, map: &TensorMap) -> Result<[u8; 128], Error> {
        self.encode_tensor_map(map)
    }

    unsafe fn launch(&self, stream: Stream, launch: &Launch<'_>) -> Result<(), Error> {
        let &Launch { function, programs, threads, shared_bytes, parameter } = launch;
        let (function, stream) = (handle(function.0), handle(stream.0));
        let mut parameters = [parameter.as_ptr().cast_mut().cast::<c_void>()];
        let (_current, parameters, extra) = (self.enter()?, parameters.as_mut_ptr(), ptr::null_mut());
        // SAFETY: the caller vouches for the launch. The driver only reads the parameter, and copies it at once.
        unsafe {
            call!(
                self.api,
                cuLaunchKernel(
                    function,
                    programs,
                    1,
                    1,
                    threads,
                    1,
                    1,
                    shared_bytes,
                    stream,
                    parameters,
                    extra
                )
            )
        }
    }

    unsafe fn begin_capture(&self, stream: Stream) -> Result<(), Error> {
        // Any other mode would forbid calls that have nothing to do with this stream.
        let (_current, mode) = (self.enter_relaxed()?, CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED);
        // SAFETY: the caller vouches for the stream.
        unsafe { call!(self.api, cuStreamBeginCapture_v2(handle(stream.0), mode)) }
    }

    unsafe fn end_capture(&self, stream: Stream) -> Result<Graph, Error> {
        let (_current, mut graph, mut executable) = (self.enter_relaxed()?, ptr::null_mut(), ptr::null_mut());
        // SAFETY: the caller vouches for the stream. An executable graph does not need the one it came from.
        unsafe {
            call!(self.api, cuStreamEndCapture(handle(stream.0), &raw mut graph))?;
            let instantiated = call!(self.api, cuGraphInstantiateWithFlags(&raw mut executable, graph, 0));
            let _ = (self.api.cuGraphDestroy)(graph);
            instantiated?;
        }
        Ok(Graph(executable.expose_provenance()))
    }

    unsafe fn replay(&self, stream: Stream, graph: Graph) -> Result<(), Error> {
        let _current = self.enter_relaxed()?;
        // SAFETY: the caller vouches for both, and for the memory.
        unsafe { call!(self.api, cuGraphLaunch(handle(graph.0), handle(stream.0))) }
    }

    unsafe fn destroy_graph(&self, graph: Graph) -> Result<(), Error> {
        let _current = self.enter_relaxed()?;
        // SAFETY: the caller vouches for the graph. The driver frees one that is in flight when it completes.
        unsafe { call!(self.api, cuGraphExecDestroy(handle(graph.0))) }
    }

    unsafe fn stream_state(&self, stream: Stream) -> Result<StreamState, Error> {
        let (_current, mut id) = (self.enter()?, 0);
        // SAFETY: the caller vouches for the stream.
        unsafe {
            if let Some((id, _)) = self.capture_of(stream)? {
                return Ok(StreamState::Capturing { id });
            }
            call!(self.api, cuStreamGetId(handle(stream.0), &raw mut id))?;
        }
        Ok(StreamState::Running { id })
    }

    unsafe fn keep_with_capture(&self, stream: Stream, token: Box<dyn Send>) -> Result<(), Error> {
        unsafe extern "C" fn release(token: *mut c_void) {
            // SAFETY: this is the box from below, and the driver calls this once.
            drop(unsafe { Box::from_raw(token.cast::<Box<dyn Send>>()) });
        }
        let (_current, mut object) = (self.enter_relaxed()?, ptr::null_mut());
        let flags = CUuserObject_flags::CU_USER_OBJECT_NO_DESTRUCTOR_SYNC as u32;
        // SAFETY: the caller vouches for the stream, whose graph may be changed while it is captured. The object
        // owns the token from its creation on. The graph takes a reference to it, and ours is then released.
        unsafe {
            let (_, graph) = self.capture_of(stream)?.ok_or_else(capture_failed)?;
            let token = Box::into_raw(Box::new(token)).cast();
            call!(self.api, cuUserObjectCreate(&raw mut object, token, Some(release), 1, flags))
                .inspect_err(|_| release(token))?;
            let retained = call!(self.api, cuGraphRetainUserObject(graph, object, 1, 0));
            let _ = (self.api.cuUserObjectRelease)(object, 1);
            retained
        }
    }

    unsafe fn record_event(&self, stream: Stream) -> Result<Event, Error> {
        let (_current, mut event) = (self.enter_relaxed()?, ptr::null_mut());
        // SAFETY: the caller vouches for the stream, and the event is destroyed only if nothing keeps it.
        unsafe {
            call!(self.api, cuEventCreate(&raw mut event, CUevent_flags::CU_EVENT_DEFAULT as u32))?;
            call!(self.api, cuEventRecord(event, handle(stream.0))).inspect_err(|_| {
                let _ = (self.api.cuEventDestroy_v2)(event);
            })?;
        }
        Ok(Event(event.expose_provenance()))
    }

    unsafe fn wait_for_event(&self, stream: Stream, event: Event) -> Result<(), Error> {
        let _current = self.enter()?;
        // SAFETY: the caller vouches for both.
        unsafe { call!(self.api, cuStreamWaitEvent(handle(stream.0), handle(event.0), 0)) }
    }

    unsafe fn seconds_between(&self, start: Event, end: Event) -> Result<f64, Error> {
        let (_current, mut milliseconds) = (self.enter_relaxed()?, 0.0);
        // SAFETY: the caller vouches for the events.
        unsafe {
            call!(self.api, cuEventSynchronize(handle(end.0)))?;
            call!(self.api, cuEventElapsedTime(&raw mut milliseconds, handle(start.0), handle(end.0)))?;
        }
        Ok(f64::from(milliseconds) / 1e3)
    }

    unsafe fn destroy_event(&self, event: Event) -> Result<(), Error> {
        let _current = self.enter_relaxed()?;
        // SAFETY: the caller vouches for the event. The driver frees one that is pending when it is reached.
        unsafe { call!(self.api, cuEventDestroy_v2(handle(event.0))) }
    }
}

impl Native {
    /// The id and the graph of the capture that a stream is part of.
    ///
    /// # Safety
    ///
    /// The stream must be live, and the context current.
    unsafe fn capture_of(&self, stream: Stream) -> Result<Option<(u64, CUgraph)>, Error> {
        let mut status = CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE;
        let (mut id, mut graph, mut nodes, mut count) = (0, ptr::null_mut(), ptr::null(), 0);
        // SAFETY: the caller vouches for the stream, and the call only writes the locals.
        unsafe {
            call!(
                self.api,
                cuStreamGetCaptureInfo_v2(
                    handle(stream.0),
                    &raw mut status,
                    &raw mut id,
                    &raw mut graph,
                    &raw mut nodes,
                    &raw mut count
                )
            )
        }?;
        match status {
            CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE => Ok(None),
            CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_ACTIVE => Ok(Some((id, graph))),
            CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_INVALIDATED => Err(capture_failed()),
        }
    }
}

fn capture_failed() -> Error {
    Error::Card("the capture of this stream has already failed or ended".to_owned())
}
