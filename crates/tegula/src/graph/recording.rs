//! The graph that this thread is recording.

use std::cell::RefCell;
use std::sync::Arc;

use tegula_ir::Argument;

use super::Step;
use crate::backend::Call;
use crate::memory::Allocation;
use crate::{Arg, Device, Error, Kernel, Result};

thread_local! {
    static CURRENT: RefCell<Option<Recording>> = const { RefCell::new(None) };
}

/// What a recorded launch may take.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Memory {
    OnlyTensors,
    Any,
}

pub(super) struct Recording {
    device: Device,
    allowed: Memory,
    pub(super) steps: Vec<Step>,
    /// That of every tensor in the steps.
    pub(super) memory: Vec<Arc<Allocation>>,
}

impl Recording {
    pub(super) fn of(
        device: &Device,
        allowed: Memory,
        launches: impl FnOnce() -> Result<()>,
    ) -> Result<Self> {
        struct EndOnUnwind;
        impl Drop for EndOnUnwind {
            fn drop(&mut self) {
                let _ = CURRENT.try_with(RefCell::take);
            }
        }

        refuse_any_recording("another recording")?;
        let exiting = || Error::argument("a thread that is exiting cannot record a graph");
        let empty = Self { device: device.clone(), allowed, steps: Vec::new(), memory: Vec::new() };
        CURRENT.try_with(|current| current.replace(Some(empty))).map_err(|_| exiting())?;
        let _end = EndOnUnwind;
        launches()?;
        let mut recording = CURRENT.take().ok_or_else(exiting)?;
        recording.memory.sort_unstable_by_key(Arc::as_ptr);
        recording.memory.dedup_by_key(|memory| Arc::as_ptr(memory));
        Ok(recording)
    }
}

#[inline]
fn with_current<R>(use_it: impl FnOnce(&mut Recording) -> R) -> Option<R> {
    CURRENT.try_with(|current| current.borrow_mut().as_mut().map(use_it)).ok().flatten()
}

#[inline]
pub(crate) fn is_recording() -> bool {
    with_current(|_| ()).is_some()
}

/// Fails if this thread is recording on `device`.
#[inline]
pub(crate) fn refuse_while_recording(device: &Device, what: &str) -> Result<()> {
    match with_current(|recording| recording.device == *device) {
        Some(true) => Err(cannot_record(what)),
        _ => Ok(()),
    }
}

/// Fails if this thread is recording on any device.
pub(crate) fn refuse_any_recording(what: &str) -> Result<()> {
    if is_recording() { Err(cannot_record(what)) } else { Ok(()) }
}

#[cold]
fn cannot_record(what: &str) -> Error {
    Error::argument(format!("{what} cannot be part of a graph")).with_help("do it before or after `record`")
}

/// If this thread is recording on `device`, makes each replay clear a tensor that was just made.
pub(crate) fn note_zeros(device: &Device, memory: &Arc<Allocation>) {
    with_current(|recording| {
        if recording.device == *device {
            recording.steps.push(Step::clear(memory));
            recording.memory.push(Arc::clone(memory));
        }
    });
}

/// Adds the steps of another graph to this thread's recording, without keeping their memory alive.
pub(super) fn record_steps(steps: &[Step]) {
    with_current(|recording| recording.steps.extend_from_slice(steps));
}

/// Adds a checked launch to this thread's recording.
#[cold]
pub(crate) fn record_launch(
    kernel: &Kernel,
    device: &Device,
    args: &[Arg<'_>],
    call: Call<'_>,
) -> Result<()> {
    let (traced, kernel_name) = (kernel.traced()?, &call.ir.name);
    let record = |recording: &mut Recording| {
        if recording.device != *device {
            return Err(Error::argument(format!(
                "`{kernel_name}` is launched on the {device} device, but a graph is being recorded on the {} device",
                recording.device
            )));
        }
        let is_borrowed = |arg: &Arg<'_>| matches!(arg.argument, Argument::Tensor(_)) && arg.owner.is_none();
        let borrowed = traced.parameters.iter().zip(args).find(|(_, arg)| is_borrowed(arg));
        if let Some((parameter, _)) = borrowed.filter(|_| recording.allowed == Memory::OnlyTensors) {
            let name = parameter.name();
            return Err(Error::argument(format!(
                "`{kernel_name}`: `{name}` is not part of a `Tensor`, so a graph cannot keep its memory alive"
            ))
            .with_help("copy it to a tensor, or vouch for it with `record_unchecked`"));
        }
        traced.compiled.prepare(device.backend(), call)?;
        recording.steps.push(Step::launch(kernel, call));
        recording.memory.extend(args.iter().filter_map(|arg| arg.owner).cloned());
        Ok(())
    };
    with_current(record).unwrap_or(Ok(()))
}
