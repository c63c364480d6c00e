//! Launches that are recorded once and replayed.
//!
//! Recording only makes a list of steps, on the recording thread. A CUDA graph is captured from that list
//! afterwards, so no code of the user's ever runs during a capture.

mod recording;
mod step;
mod touch;
mod turns;

use std::fmt;
use std::sync::Arc;

pub(crate) use recording::{
    is_recording, note_zeros, record_launch, refuse_any_recording, refuse_while_recording,
};
use tegula_runtime::cuda::Replayable;
pub(crate) use turns::host_turn;

use self::recording::{Memory, Recording};
pub(crate) use self::step::Step;
pub(crate) use self::touch::Touch;
use self::turns::HostGraph;
use crate::backend::Backend;
use crate::backend::wgpu::Wgpu;
use crate::memory::{Allocation, out_of_memory};
use crate::{Device, Result, View};

/// Launches from [`Device::record`], ready to run again with the same arguments. On NVIDIA it is a CUDA graph.
///
/// It keeps the memory of its tensors alive, and borrows nothing. So between replays you can refill the inputs and
/// read the outputs.
///
/// ```
/// use tegula::prelude::*;
///
/// #[kernel]
/// fn double(x: &mut [f32; n]) {
///     parallel(n, |i| x.store(i, x.load(i) * 2.0));
/// }
///
/// let device = Device::best()?;
/// let mut x = Tensor::from_slice(&device, &[1.0, 2.0], [2])?;
/// let graph = device.record(|| {
///     double(&mut x)?;
///     double(&mut x)
/// })?;
/// graph.replay()?;
/// assert_eq!(x.to_vec()?, [4.0, 8.0]);
/// # tegula::Result::<()>::Ok(())
/// ```
pub struct Graph {
    device: Device,
    work: Work,
    _memory: Vec<Arc<Allocation>>,
}

enum Work {
    Host(Vec<Step>, HostGraph),
    Card(Vec<Step>, Replayable),
    /// wgpu cannot submit work twice, so it is queued afresh.
    Adapter(Vec<Step>, Arc<Wgpu>),
}

impl Device {
    /// Records the launches that `launches` makes on this thread, and runs none of them.
    ///
    /// They are checked and compiled at once, and their scalars are fixed. A [`Tensor::zeros`](crate::Tensor::zeros)
    /// made meanwhile is cleared again at that point of each replay. What could not be replayed is an error: a
    /// copy to or from the host, a wait, a launch on another device, and an argument that is not part of a
    /// [`Tensor`](crate::Tensor). Other threads use the device as usual.
    pub fn record(&self, launches: impl FnOnce() -> Result<()>) -> Result<Graph> {
        Graph::record(self, Memory::OnlyTensors, launches)
    }

    /// As [`record`](Self::record), but arguments may also be host slices and foreign memory.
    ///
    /// # Safety
    ///
    /// The graph cannot keep such memory alive. At each replay it must be as the recorded launch needed it: still
    /// allocated, written by nothing else, and read by nothing else if it is an output. A [`Gate`](crate::Gate)
    /// counts as a replay that also reads the gaps between a tensor's elements.
    pub unsafe fn record_unchecked(&self, launches: impl FnOnce() -> Result<()>) -> Result<Graph> {
        Graph::record(self, Memory::Any, launches)
    }
}

impl Graph {
    fn record(device: &Device, allowed: Memory, launches: impl FnOnce() -> Result<()>) -> Result<Self> {
        let (work, memory) = match device.backend().cuda() {
            Some(gpu) => {
                gpu.card().check_process()?;
                let Recording { steps, memory, .. } = Recording::of(device, allowed, launches)?;
                let replayable = Replayable::capture(gpu.card(), |queue| {
                    // SAFETY: the steps were recorded on this card, and run only when `replay` says so.
                    steps.iter().try_for_each(|step| unsafe { step.queue(gpu, queue) })
                })?;
                (Work::Card(steps, replayable), memory)
            }
            None if let Backend::Wgpu(gpu) = device.backend() => {
                let Recording { steps, memory, .. } = Recording::of(device, allowed, launches)?;
                (Work::Adapter(steps, Arc::clone(gpu)), memory)
            }
            None => {
                let registered = HostGraph::new();
                let Recording { steps, memory, .. } = Recording::of(device, allowed, launches)?;
                (Work::Host(steps, registered), memory)
            }
        };
        Ok(Self { device: device.clone(), work, _memory: memory })
    }

    /// Runs the recorded launches, in order, on what their tensors hold now.
    ///
    /// It is ordered like one launch. On the CPU and the reference device it is done when this returns, and other
    /// threads' launches and copies there wait for it.
    pub fn replay(&self) -> Result<()> {
        refuse_any_recording("a replay")?;
        match &self.work {
            // SAFETY: the graph keeps its tensors' memory, whose freeing queues behind this. Whoever recorded other
            // memory vouches for it.
            Work::Card(_, replayable) => Ok(unsafe { replayable.replay() }?),
            Work::Adapter(steps, gpu) => {
                // Holding the queue throughout keeps other threads' work out of the replay.
                let mut queue = gpu.adapter().queue()?;
                steps.iter().try_for_each(|step| step.queue_on_adapter(gpu, &mut queue))
            }
            Work::Host(steps, registered) => {
                let _alone = registered.turn();
                // SAFETY: the graph keeps its tensors' memory, and nothing else touches any during its turn.
                // Whoever recorded other memory vouches for it.
                steps.iter().try_for_each(|step| unsafe { step.run(&self.device) })
            }
        }
    }

    /// The device that it runs on.
    pub fn device(&self) -> &Device {
        &self.device
    }
}

/// What a gate needs to take a graph apart.
impl Graph {
    pub(crate) fn steps(&self) -> &[Step] {
        match &self.work {
            Work::Host(steps, _) | Work::Card(steps, _) | Work::Adapter(steps, _) => steps,
        }
    }

    /// # Safety
    ///
    /// The steps must be for `device`, and their memory as [`Device::record_unchecked`] needs it.
    pub(crate) unsafe fn of_steps(device: &Device, steps: &[Step]) -> Result<Self> {
        Self::record(device, Memory::Any, || {
            recording::record_steps(steps);
            Ok(())
        })
    }

    /// Replays it, or adds its steps to this thread's recording.
    ///
    /// # Safety
    ///
    /// Such a recording must be for the same device, and be replayed only while this graph lives.
    pub(crate) unsafe fn replay_or_record(&self) -> Result<()> {
        if !is_recording() {
            return self.replay();
        }
        recording::record_steps(self.steps());
        Ok(())
    }

    /// Copies bytes to the host, in order with other threads' uses of them, as a replay is.
    ///
    /// # Safety
    ///
    /// They must be within one allocation on the graph's device.
    pub(crate) unsafe fn read(&self, start: *const u8, count: usize) -> Result<Vec<u8>> {
        let Work::Host(_, registered) = &self.work else {
            // SAFETY: the caller vouches for the bytes, and the device orders the copy.
            return unsafe { View::from_raw_parts(&self.device, start, [count], [1]) }?.to_vec();
        };
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(count).map_err(|_| out_of_memory(count as u128))?;
        if count > 0 {
            let _alone = registered.turn();
            // SAFETY: the caller vouches for the bytes, and nothing else writes them during the graph's turn.
            bytes.extend_from_slice(unsafe { std::slice::from_raw_parts(start, count) });
        }
        Ok(bytes)
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Graph").field("device", &self.device.name()).finish_non_exhaustive()
    }
}
