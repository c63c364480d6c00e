//! Graphs of our own.

use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Mutex};

use super::{Buffer, Card, Graph, Queue, lock};
use crate::Error;

/// Captured launches, with their workspaces.
pub struct Replayable {
    card: Arc<Card>,
    graph: Graph,
    /// The driver's graphs are not safe to use from two threads at once.
    replaying: Mutex<()>,
    _workspaces: Vec<Buffer>,
}

impl Replayable {
    /// Captures the work that `fill` queues, and runs none of it.
    pub fn capture<E: From<Error>>(
        card: &Arc<Card>,
        fill: impl FnOnce(&mut Queue<'_>) -> Result<(), E>,
    ) -> Result<Self, E> {
        let driver = card.driver()?;
        let stream = lock(&card.capture_stream);
        let mut workspaces = Vec::new();
        // SAFETY: the stream lives as long as the driver, and the lock keeps other captures off it.
        let (filled, graph) = unsafe {
            let mut queue = card.queue(*stream)?.keeping_workspaces_in(&mut workspaces);
            driver.begin_capture(*stream)?;
            (panic::catch_unwind(AssertUnwindSafe(|| fill(&mut queue))), driver.end_capture(*stream))
        };
        let replayable = graph.map(|graph| Self {
            card: Arc::clone(card),
            graph,
            replaying: Mutex::new(()),
            _workspaces: workspaces,
        });
        filled.unwrap_or_else(|payload| panic::resume_unwind(payload))?;
        Ok(replayable?)
    }

    /// Queues the work on the card's stream.
    ///
    /// # Safety
    ///
    /// All that the work touches, besides its workspaces, must stay allocated until it has run.
    pub unsafe fn replay(&self) -> Result<(), Error> {
        let driver = self.card.driver()?;
        let _alone = lock(&self.replaying);
        // SAFETY: the graph is live, and the caller vouches for the memory.
        unsafe { driver.replay(self.card.stream(), self.graph) }
    }
}

impl Drop for Replayable {
    fn drop(&mut self) {
        // SAFETY: nothing else has the graph.
        let _ = self.card.driver().and_then(|driver| unsafe { driver.destroy_graph(self.graph) });
    }
}
