//! One card: its stream, memory and code.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::workspace::Workspaces;
use super::{Address, Driver, Event, Function, Module, Properties, Stream, Usage, forked, lock};
use crate::Error;
use crate::cache::Key;
use crate::fork::{count_forks, forks};

/// A card, with one stream that orders its allocations, copies, frees and ordinary launches.
pub struct Card {
    driver: Arc<dyn Driver>,
    /// That of the process which may use the card.
    forks: u64,
    stream: Stream,
    /// Graphs are captured here, so that other threads can go on using `stream`.
    pub(super) capture_stream: Mutex<Stream>,
    /// By the hash of their PTX. Each has its own lock, so that threads compile different modules at once.
    modules: Mutex<HashMap<Key, Arc<Mutex<Option<Module>>>>>,
    pub(super) workspaces: Workspaces,
}

impl Card {
    pub fn new(driver: Arc<dyn Driver>) -> Result<Arc<Self>, Error> {
        count_forks();
        Ok(Arc::new(Self {
            forks: forks(),
            stream: driver.create_stream()?,
            capture_stream: Mutex::new(driver.create_stream()?),
            modules: Mutex::default(),
            workspaces: Workspaces::default(),
            driver,
        }))
    }

    pub fn properties(&self) -> &Properties {
        self.driver.properties()
    }

    pub fn stream(&self) -> Stream {
        self.stream
    }

    /// Fails in a forked child. Ask for this before taking any lock, which the child may have inherited held.
    #[inline]
    pub(super) fn driver(&self) -> Result<&dyn Driver, Error> {
        if self.forks == forks() { Ok(&*self.driver) } else { Err(forked()) }
    }

    /// Fails in a forked child.
    #[inline]
    pub fn check_process(&self) -> Result<(), Error> {
        self.driver().map(drop)
    }

    /// Waits for the card's stream.
    pub fn synchronize(&self) -> Result<(), Error> {
        // SAFETY: the stream lives as long as the driver.
        unsafe { self.driver()?.synchronize(self.stream) }
    }

    /// Copies to the card in the stream's order, and waits.
    ///
    /// # Safety
    ///
    /// The target must be allocated memory of this card.
    pub unsafe fn upload(&self, source: &[u8], target: Address) -> Result<(), Error> {
        if source.is_empty() {
            return self.check_process();
        }
        // SAFETY: the caller vouches for the target.
        unsafe { self.driver()?.upload(self.stream, source, target) }
    }

    /// Copies from the card in the stream's order, and waits.
    ///
    /// # Safety
    ///
    /// The source must be allocated memory of this card.
    pub unsafe fn download(&self, source: Address, target: &mut [u8]) -> Result<(), Error> {
        if target.is_empty() {
            return self.synchronize();
        }
        // SAFETY: the caller vouches for the source.
        unsafe { self.driver()?.download(self.stream, source, target) }
    }

    /// The named entries of `ptx`, each allowed its bytes of dynamic shared memory. Equal texts share a module.
    pub fn functions<'a>(
        &self,
        ptx: &str,
        entries: impl Iterator<Item = (&'a str, u32)>,
    ) -> Result<Vec<Function>, Error> {
        let driver = self.driver()?;
        let key = Key::new(&[ptx.as_bytes()]);
        let slot = Arc::clone(lock(&self.modules).entry(key).or_default());
        let mut slot = lock(&slot);
        let module = match *slot {
            Some(module) => module,
            None => *slot.insert(driver.load(ptx)?),
        };
        // SAFETY: the module stays loaded as long as the driver lives.
        entries.map(|(name, shared_bytes)| unsafe { driver.function(module, name, shared_bytes) }).collect()
    }

    /// What the named entries of `ptx` take, as far as the driver tells.
    pub fn usages<'a>(
        &self,
        ptx: &str,
        entries: impl Iterator<Item = (&'a str, u32)>,
    ) -> Result<Vec<Option<Usage>>, Error> {
        let driver = self.driver()?;
        // SAFETY: the functions stay loaded as long as the driver lives.
        self.functions(ptx, entries)?.into_iter().map(|function| unsafe { driver.usage(function) }).collect()
    }

    /// Holds back the later work of `then` until what is now queued on `first` is done.
    ///
    /// # Safety
    ///
    /// Both must be live streams of this card.
    pub unsafe fn order(&self, first: Stream, then: Stream) -> Result<(), Error> {
        let driver = self.driver()?;
        if first == then {
            return Ok(());
        }
        // SAFETY: the caller vouches for the streams, and the event is live.
        unsafe { driver.wait_for_event(then, Mark::new(self, first)?.event) }
    }

    /// The time, on the card's clock, that the stream takes over what `queue_work` gives it.
    pub fn time<E: From<Error>>(&self, queue_work: impl FnOnce() -> Result<(), E>) -> Result<Duration, E> {
        // SAFETY: the stream lives as long as the driver.
        let mark = || unsafe { Mark::new(self, self.stream) };
        let start = mark()?;
        queue_work()?;
        let end = mark()?;
        // SAFETY: both events are live.
        let seconds = unsafe { self.driver()?.seconds_between(start.event, end.event) }?;
        Ok(Duration::try_from_secs_f64(seconds).unwrap_or_default())
    }

    /// Memory for work that `stream` is given from now on.
    ///
    /// # Safety
    ///
    /// The stream must be live, and not being captured.
    pub(super) unsafe fn allocate(&self, stream: Stream, bytes: u64) -> Result<Address, Error> {
        let driver = self.driver()?;
        if bytes > self.properties().memory_bytes {
            return Err(Error::OutOfCardMemory { bytes });
        }
        // SAFETY: the caller vouches for the stream.
        let attempt = || unsafe { driver.allocate(stream, bytes.max(1)) };
        match attempt() {
            Err(Error::OutOfCardMemory { .. }) => {}
            outcome => return outcome,
        }
        // Freed memory may still be waiting for queued work, or be in pieces of the wrong sizes.
        self.workspaces.free_those_of_dead_graphs(self);
        // SAFETY: as above.
        unsafe { driver.synchronize(stream) }?;
        self.synchronize()?;
        driver.trim()?;
        // A failed attempt may leave the pool holding what it could get.
        attempt().inspect_err(|_| drop(driver.trim()))
    }

    /// # Safety
    ///
    /// As for [`Driver::free`]. No other stream may still use the memory.
    pub(super) unsafe fn free(&self, stream: Stream, address: Address) {
        // A forked child has nothing to free, and a failed card reports that at the next read.
        // SAFETY: the caller's promise is the same.
        let _ = self.driver().and_then(|driver| unsafe { driver.free(stream, address) });
    }
}

/// An event that is destroyed when dropped.
struct Mark<'a> {
    card: &'a Card,
    event: Event,
}

impl<'a> Mark<'a> {
    /// # Safety
    ///
    /// The stream must be live.
    unsafe fn new(card: &'a Card, stream: Stream) -> Result<Self, Error> {
        // SAFETY: the caller's promise is the same.
        Ok(Self { card, event: unsafe { card.driver()?.record_event(stream) }? })
    }
}

impl Drop for Mark<'_> {
    fn drop(&mut self) {
        // SAFETY: nothing else has the event.
        let _ = self.card.driver().and_then(|driver| unsafe { driver.destroy_event(self.event) });
    }
}

/// Memory on a card. It is freed after the work that is queued on the card's stream when it is dropped.
pub struct Buffer {
    card: Arc<Card>,
    address: Address,
    bytes: u64,
}

impl Buffer {
    /// The contents are undefined.
    pub fn new(card: &Arc<Card>, bytes: u64) -> Result<Self, Error> {
        // SAFETY: the card's own stream is never captured.
        let address = unsafe { card.allocate(card.stream, bytes) }?;
        Ok(Self { card: Arc::clone(card), address, bytes })
    }

    pub fn address(&self) -> Address {
        self.address
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Queues the clearing of all of it.
    pub fn zero(&self) -> Result<(), Error> {
        // SAFETY: the stream is the card's own, and the memory is this buffer's.
        unsafe { self.card.queue(self.card.stream)?.zero(self.address, self.bytes) }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: whoever uses a buffer on another stream promises to order that before the drop.
        unsafe { self.card.free(self.card.stream, self.address) };
    }
}
