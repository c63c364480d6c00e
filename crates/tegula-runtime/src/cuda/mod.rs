//! NVIDIA's cards.
//!
//! A [`Card`] owns a stream, [memory](Buffer), loaded code and [graphs](Replayable). It reaches the hardware only
//! through a [`Driver`]: NVIDIA's own ([`open`]), or in tests a simulator.

mod card;
mod driver;
mod graph;
mod native;
mod queue;
mod workspace;

pub use card::{Buffer, Card};
pub use driver::{
    Address, Driver, Event, Function, Graph, Launch, Module, Properties, Stream, StreamState, TensorMap,
    Usage,
};
pub use graph::Replayable;
pub use native::{count, open};
pub use queue::Queue;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Nothing that these locks guard is left half changed by a panic.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cold]
fn forked() -> crate::Error {
    crate::Error::Card(
        "a GPU cannot be used after `fork`, because the parent process had already used one; start the child \
         as a new program (in Python, with the `spawn` start method), or fork before any use of a GPU"
            .to_owned(),
    )
}
