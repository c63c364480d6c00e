//! The host's part of a launch.

use super::{Entry, Queue};

#[derive(Clone, Debug)]
pub struct LaunchProgram {
    entries: Vec<Entry>,
}

/// Reused from launch to launch, so that a warm one allocates nothing.
#[derive(Clone, Debug, Default)]
pub struct LaunchState {}

impl LaunchProgram {
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// Queues one launch, with words of the class that this was compiled for.
    pub fn run<Q: Queue>(
        &self,
        _words: &[u64],
        _state: &mut LaunchState,
        _queue: &mut Q,
    ) -> Result<(), Q::Error> {
        Ok(())
    }
}
