//! Times work on the adapter's own clock.

use std::time::{Duration, Instant};

use wgpu::BufferUsages;

use super::Adapter;
use super::queue::Command;
use crate::Error;

impl Adapter {
    /// How long the adapter takes over what `work` gives it. Without timestamps, this is the host's time.
    pub fn time<E: From<Error>>(&self, work: impl FnOnce() -> Result<(), E>) -> Result<Duration, E> {
        self.synchronize()?;
        let (connection, started) = (self.connection.get()?, Instant::now());
        if !connection.device.features().contains(wgpu::Features::TIMESTAMP_QUERY) {
            work()?;
            self.synchronize()?;
            return Ok(started.elapsed());
        }
        let descriptor = wgpu::QuerySetDescriptor { label: None, ty: wgpu::QueryType::Timestamp, count: 2 };
        let set = connection.device.create_query_set(&descriptor);
        let stamp = |index, change: i32| {
            let mut queue = self.queue()?;
            queue.state.commands.push(Command::Timestamp { set: set.clone(), index });
            queue.state.timings = queue.state.timings.saturating_add_signed(change);
            Ok::<(), Error>(())
        };
        stamp(0, 1)?;
        let outcome = work();
        stamp(1, -1)?;
        outcome?;

        let resolved = connection.buffer(16, BufferUsages::QUERY_RESOLVE | BufferUsages::COPY_SRC)?;
        let staged = self.queue()?.read(16, |encoder, staging| {
            encoder.resolve_query_set(&set, 0..2, &resolved, 0);
            encoder.copy_buffer_to_buffer(&resolved, 0, staging, 0, 16);
        })?;
        let [first, last] = [0, 1].map(|index| u64::from_le_bytes(staged.as_chunks().0[index]));
        // Metal may give nothing for a pass without work.
        let ticks = last.checked_sub(first).filter(|_| first > 0);
        let period = f64::from(connection.queue.get_timestamp_period());
        Ok(ticks
            .map_or_else(|| started.elapsed(), |ticks| Duration::from_nanos((ticks as f64 * period) as u64)))
    }
}
