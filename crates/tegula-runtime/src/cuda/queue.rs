//! The work of one launch.

use std::sync::Arc;

use super::workspace::Loan;
use super::{Address, Buffer, Card, Driver, Launch, Stream, TensorMap};
use crate::Error;

/// Takes the work of one launch, for a stream or a graph. Drop it once all of that is queued.
pub struct Queue<'a> {
    card: &'a Arc<Card>,
    driver: &'a dyn Driver,
    stream: Stream,
    /// While we capture a graph of our own, the workspaces that it will keep. The last is the largest.
    graph_workspaces: Option<&'a mut Vec<Buffer>>,
    loan: Option<Loan<'a>>,
}

impl Card {
    /// # Safety
    ///
    /// The stream must be one of this card's, and outlive the queue.
    #[inline]
    pub unsafe fn queue<'a>(self: &'a Arc<Self>, stream: Stream) -> Result<Queue<'a>, Error> {
        Ok(Queue { card: self, driver: self.driver()?, stream, graph_workspaces: None, loan: None })
    }
}

impl<'a> Queue<'a> {
    pub(super) fn keeping_workspaces_in(mut self, workspaces: &'a mut Vec<Buffer>) -> Self {
        self.graph_workspaces = Some(workspaces);
        self
    }

    /// Memory, aligned to 256 bytes, that only the work queued here until the next such call may touch. Its
    /// first `zeroed` bytes are zero.
    pub fn workspace(&mut self, bytes: u64, zeroed: u64) -> Result<Address, Error> {
        self.loan = None;
        let address = match &mut self.graph_workspaces {
            // A graph's launches run one after another, so they can share.
            Some(kept) => match kept.last().filter(|largest| largest.bytes() >= bytes) {
                Some(largest) => largest.address(),
                None => kept.push_mut(Buffer::new(self.card, bytes)?).address(),
            },
            // SAFETY: the stream outlives the queue, and so the loan.
            None => self.loan.insert(unsafe { Loan::new(self.card, self.stream, bytes) }?).address(),
        };
        // SAFETY: the workspace has at least that many bytes.
        unsafe { self.zero(address, zeroed.min(bytes)) }?;
        Ok(address)
    }

    #[inline]
    pub fn tensor_map(&self, map: &TensorMap) -> Result<[u8; 128], Error> {
        self.driver.tensor_map(map)
    }

    /// # Safety
    ///
    /// The memory must be this card's, and stay allocated until it has been cleared.
    pub unsafe fn zero(&mut self, address: Address, bytes: u64) -> Result<(), Error> {
        if bytes == 0 {
            return Ok(());
        }
        // SAFETY: the stream is live, and the caller vouches for the memory.
        unsafe { self.driver.zero(self.stream, address, bytes) }
    }

    /// # Safety
    ///
    /// The function must be this card's and the parameter as long as it expects. All that it touches must stay
    /// allocated until it has run.
    #[inline]
    pub unsafe fn launch(&mut self, launch: &Launch<'_>) -> Result<(), Error> {
        if launch.programs == 0 {
            return Ok(());
        }
        // SAFETY: the stream is live, and the caller vouches for the rest.
        unsafe { self.driver.launch(self.stream, launch) }
    }
}
