//! Times launches on any device.

use std::time::{Duration, Instant};

use super::Timing;
use crate::{Arg, Device, Graph, Kernel, Result};

/// Quick launches are timed in batches of at least this long, beside which reading the clock is nothing.
const SHORTEST_HOST_BATCH: Duration = Duration::from_micros(50);
/// Long enough for the host to queue the next batch meanwhile, and to hide the start of a graph.
const SHORTEST_GPU_BATCH: Duration = Duration::from_millis(1);
/// Launches with nothing to do never fill a batch.
const LARGEST_BATCH: u32 = 1024;
const FEWEST_SAMPLES: usize = 3;

/// Takes samples of how long some launches take, on the device's own clock.
///
/// On a GPU a sample is one replay of a graph, which leaves out the host's cost of a launch.
pub(crate) struct Stopwatch<'a> {
    device: Device,
    launches: Box<dyn FnMut() -> Result<()> + 'a>,
    batch_size: u32,
    batch: Option<Graph>,
}

impl<'a> Stopwatch<'a> {
    /// For launches of `kernel`, which are compiled and warm when this returns.
    pub(crate) fn of_kernel(kernel: &'a Kernel, mut args: Vec<Arg<'a>>) -> Result<Self> {
        let device = kernel.traced()?.with_call(&args, |device, _| Ok(device.clone()))?;
        // SAFETY: the closure owns the arguments, and so borrows their memory.
        unsafe { Self::new(&device, move || kernel.launch(&mut args)) }
    }

    pub(crate) fn of_graph(graph: &'a Graph) -> Result<Self> {
        // SAFETY: the closure borrows the graph, and the stopwatch records only for the graph's device.
        unsafe { Self::new(graph.device(), || graph.replay_or_record()) }
    }

    /// Runs `launches` a few times, to warm them and to size a batch.
    ///
    /// # Safety
    ///
    /// The closure must borrow, for as long as it lives, any memory that it launches on and no tensor owns.
    pub(crate) unsafe fn new(device: &Device, launches: impl FnMut() -> Result<()> + 'a) -> Result<Self> {
        let mut stopwatch =
            Self { device: device.clone(), launches: Box::new(launches), batch_size: 1, batch: None };
        let is_gpu = device.is_gpu();
        let shortest = if is_gpu { SHORTEST_GPU_BATCH } else { SHORTEST_HOST_BATCH }.as_secs_f64();
        device.time(&mut stopwatch.launches)?;
        loop {
            if is_gpu {
                let batch = || (0..stopwatch.batch_size).try_for_each(|_| (stopwatch.launches)());
                // SAFETY: the graph lives no longer than the closure, and each sample waits for its replays.
                stopwatch.batch = Some(unsafe { device.record_unchecked(batch) }?);
            }
            let elapsed = stopwatch.sample()? * f64::from(stopwatch.batch_size);
            if elapsed >= shortest || stopwatch.batch_size >= LARGEST_BATCH {
                return Ok(stopwatch);
            }
            stopwatch.batch_size *= 4;
        }
    }

    /// The seconds that one run of the launches takes, as the mean of one batch.
    pub(crate) fn sample(&mut self) -> Result<f64> {
        let elapsed = match &self.batch {
            Some(batch) => {
                // With one replay ahead of it, the timed one is already queued when its clock starts.
                batch.replay()?;
                self.device.time(|| batch.replay())?
            }
            None => self.device.time(|| (0..self.batch_size).try_for_each(|_| (self.launches)()))?,
        };
        Ok(elapsed.as_secs_f64() / f64::from(self.batch_size))
    }

    /// Takes samples until `budget` is spent, and at least three.
    pub(crate) fn run(&mut self, budget: Duration) -> Result<Timing> {
        let (start, mut samples) = (Instant::now(), Vec::new());
        while samples.len() < FEWEST_SAMPLES || start.elapsed() < budget {
            samples.push(self.sample()?);
        }
        Ok(Timing::of(samples))
    }
}
