//! An open adapter.

mod choose;
mod connection;
mod copies;
mod memory;
mod probe;
mod queue;
mod shaders;
mod timing;
mod translate;

use std::mem::ManuallyDrop;
use std::sync::{Mutex, PoisonError};

pub use queue::Queue;
pub use shaders::Module;
pub use translate::translate;

use self::connection::Connection;
use self::queue::State;
use self::shaders::Shaders;
use super::{Properties, Request};
use crate::Error;
use crate::fork::{count_forks, forks};

/// Launches, copies and frees take effect in the order of their calls.
pub struct Adapter {
    properties: Properties,
    connection: ProcessLocal<Connection>,
    shaders: ProcessLocal<Shaders>,
    state: ProcessLocal<Mutex<State>>,
}

impl Adapter {
    pub fn open(request: Request) -> Result<Self, Error> {
        count_forks();
        let (connection, properties) = choose::open(request)?;
        let shaders = Shaders::new(&connection, properties.cuts_loops);
        let state = State::new(&connection, &shaders, &properties)?;
        let mut adapter = Self {
            properties,
            connection: ProcessLocal::new(connection),
            shaders: ProcessLocal::new(shaders),
            state: ProcessLocal::new(Mutex::new(state)),
        };
        probe::drop_faulty_features(&mut adapter)?;
        Ok(adapter)
    }

    pub fn properties(&self) -> &Properties {
        &self.properties
    }

    /// Other threads' work waits until this is dropped.
    pub fn queue(&self) -> Result<Queue<'_>, Error> {
        let connection = self.connection.get()?;
        connection.check()?;
        let state = self.state.get()?.lock().unwrap_or_else(PoisonError::into_inner);
        Ok(Queue { connection, state })
    }

    /// Waits for all work so far, and fails if some of it did.
    pub fn synchronize(&self) -> Result<(), Error> {
        self.download(super::NO_BUFFER, &mut [])
    }

    /// How many batches of work the driver has been given.
    pub fn submissions(&self) -> u64 {
        self.connection.get().map_or(0, Connection::submissions)
    }

    /// Loses the device, as a driver's reset would. For tests.
    pub fn lose(&self) {
        self.connection.get().inspect(|connection| connection.device.destroy()).ok();
    }
}

/// Something of the driver's, which a forked child may neither use nor free.
struct ProcessLocal<T> {
    value: ManuallyDrop<T>,
    forks: u64,
}

impl<T> ProcessLocal<T> {
    fn new(value: T) -> Self {
        Self { value: ManuallyDrop::new(value), forks: forks() }
    }

    fn get(&self) -> Result<&T, Error> {
        if self.forks == forks() { Ok(&self.value) } else { Err(forked()) }
    }
}

impl<T> Drop for ProcessLocal<T> {
    fn drop(&mut self) {
        if self.forks == forks() {
            // SAFETY: the value is never used again.
            unsafe { ManuallyDrop::drop(&mut self.value) }
        }
    }
}

#[cold]
fn forked() -> Error {
    Error::Card(
        "wgpu cannot be used after `fork`, once the parent has used it: start the process afresh".to_owned(),
    )
}
