//! wgpu's device and queue, with every failure turned into an error.
//!
//! wgpu reports a failure to a handler and carries on without the work. So the first one that nobody expected is
//! kept, and everything after it fails.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use wgpu::ErrorFilter;
use wgpu::wgt::PollType;

use crate::Error;

/// The host runs no further ahead than this many submissions.
const MAX_UNFINISHED: u64 = 16;

pub(super) struct Connection {
    pub(super) device: wgpu::Device,
    pub(super) queue: wgpu::Queue,
    failure: Arc<OnceLock<String>>,
    submitted: AtomicU64,
    finished: Arc<AtomicU64>,
}

impl Connection {
    pub(super) fn new(device: wgpu::Device, queue: wgpu::Queue) -> Self {
        let failure = Arc::new(OnceLock::new());
        let (on_error, on_loss) = (Arc::clone(&failure), Arc::clone(&failure));
        device.on_uncaptured_error(Arc::new(move |error| drop(on_error.set(error.to_string()))));
        device
            .set_device_lost_callback(move |_, message| drop(on_loss.set(format!("it was lost. {message}"))));
        Self { device, queue, failure, submitted: AtomicU64::new(0), finished: Arc::default() }
    }

    pub(super) fn check(&self) -> Result<(), Error> {
        self.failure.get().map_or(Ok(()), |cause| Err(self.fail(cause)))
    }

    #[cold]
    pub(super) fn fail(&self, cause: impl ToString) -> Error {
        let cause = self.failure.get_or_init(|| cause.to_string());
        Error::Card(format!("the wgpu device has failed, and its tensors are gone: {}", cause.trim_end()))
    }

    /// Runs calls whose failure leaves the device as it was.
    pub(super) fn attempt<R>(&self, calls: impl FnOnce(&wgpu::Device) -> R) -> Result<R, wgpu::Error> {
        let filters = [ErrorFilter::Validation, ErrorFilter::Internal, ErrorFilter::OutOfMemory];
        let scopes = filters.map(|filter| self.device.push_error_scope(filter));
        let result = calls(&self.device);
        let errors: Vec<_> =
            scopes.into_iter().rev().filter_map(|scope| pollster::block_on(scope.pop())).collect();
        errors.into_iter().next().map_or(Ok(result), Err)
    }

    /// A buffer of zeros. If there is no room, it waits for earlier work to free some.
    pub(super) fn buffer(&self, size: u64, usage: wgpu::BufferUsages) -> Result<wgpu::Buffer, Error> {
        let descriptor = wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false };
        let create = || self.attempt(|device| device.create_buffer(&descriptor));
        let buffer = create().or_else(|_| {
            self.wait()?;
            create().map_err(|_| Error::OutOfCardMemory { bytes: size })
        });
        self.check().and(buffer)
    }

    pub(super) fn submit(&self, encoder: wgpu::CommandEncoder) -> Result<(), Error> {
        self.queue.submit([encoder.finish()]);
        let (number, finished) = (self.submitted.fetch_add(1, Relaxed) + 1, Arc::clone(&self.finished));
        self.queue.on_submitted_work_done(move || {
            finished.fetch_max(number, Relaxed);
        });
        while self.finished.load(Relaxed) + MAX_UNFINISHED < number {
            std::thread::sleep(Duration::from_micros(50));
            self.poll(PollType::Poll)?;
        }
        self.check()
    }

    pub(super) fn submissions(&self) -> u64 {
        self.submitted.load(Relaxed)
    }

    /// Waits for all that has been submitted.
    pub(super) fn wait(&self) -> Result<(), Error> {
        self.poll(PollType::wait_indefinitely())
    }

    /// `wgpu::Device::poll` would panic on a lost device.
    fn poll(&self, how: PollType<u64>) -> Result<(), Error> {
        if let Some(Err(error)) = self.device.as_core().map(|device| device.poll(how)) {
            return Err(self.fail(error));
        }
        self.check()
    }
}
