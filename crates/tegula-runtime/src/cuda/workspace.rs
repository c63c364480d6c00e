//! Memory that lives for one launch.
//!
//! A stream runs its launches in order, so they can all use one workspace, as long as no two threads interleave
//! the steps of theirs. A lock held while a launch is queued sees to that.
//!
//! | The stream | Its workspace |
//! |---|---|
//! | runs its work | is kept for the stream's next launch; a large one goes back to the pool, in the stream's order |
//! | is being captured by someone else | belongs to that graph, which may be replayed on any stream at any time |

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, Weak};

use super::{Address, Card, Stream, StreamState, lock};
use crate::Error;

/// A launch that needs more runs long enough to hide the cost of the pool.
const LARGEST_KEPT: u64 = 16 << 20;
const SMALLEST: u64 = 64 << 10;
/// Nothing tells us that a foreign stream is gone, so only this many ever get a workspace to keep.
const FOREIGN_STREAMS: usize = 32;

#[derive(Default)]
pub(super) struct Workspaces {
    own: Mutex<Option<Block>>,
    foreign: [Foreign; FOREIGN_STREAMS],
    captured: Mutex<Vec<Captured>>,
}

#[derive(Clone, Copy)]
pub(super) struct Block {
    address: Address,
    bytes: u64,
}

#[derive(Default)]
struct Foreign {
    /// One more than the stream's id, or 0 until a stream claims the place.
    claim: AtomicU64,
    block: Mutex<Option<Block>>,
}

pub(super) struct Captured {
    capture: u64,
    /// Streams of one capture are branches of its graph, which may run at once.
    stream: Stream,
    block: Block,
    /// Dangles once the graph can never run again.
    graph: Weak<()>,
}

/// The right to queue work that uses a workspace.
pub(super) enum Loan<'a> {
    Kept { address: Address, _lock: MutexGuard<'a, Option<Block>> },
    Captured { address: Address, _lock: MutexGuard<'a, Vec<Captured>> },
    Pooled { address: Address, card: &'a Card, stream: Stream },
}

impl<'a> Loan<'a> {
    /// # Safety
    ///
    /// The stream must be one of the card's, and outlive the loan.
    pub(super) unsafe fn new(card: &'a Card, stream: Stream, bytes: u64) -> Result<Self, Error> {
        let driver = card.driver()?;
        let place = if stream == card.stream() {
            Some(&card.workspaces.own)
        } else {
            // SAFETY: the caller vouches for the stream.
            match unsafe { driver.stream_state(stream) }? {
                StreamState::Running { id } => card.workspaces.place_of(id),
                // SAFETY: as above.
                StreamState::Capturing { id } => return unsafe { Self::captured(card, stream, id, bytes) },
            }
        };
        let Some(place) = place.filter(|_| bytes <= LARGEST_KEPT) else {
            // SAFETY: the stream is live, and not being captured.
            return Ok(Self::Pooled { address: unsafe { card.allocate(stream, bytes) }?, card, stream });
        };
        let mut kept = lock(place);
        if let Some(small) = kept.take_if(|block| block.bytes < bytes) {
            // SAFETY: only this stream has used it.
            unsafe { card.free(stream, small.address) };
        }
        let block = match *kept {
            Some(block) => block,
            // SAFETY: the stream is live, and not being captured.
            None => *kept.insert(unsafe { Block::new(card, stream, bytes) }?),
        };
        Ok(Self::Kept { address: block.address, _lock: kept })
    }

    /// Allocating on the captured stream would add memory nodes, which slow every replay and limit what the
    /// graph's owner may do with it. So this is ordinary memory, and the graph holds a token for it.
    ///
    /// # Safety
    ///
    /// The stream must be live, and part of `capture`.
    unsafe fn captured(card: &'a Card, stream: Stream, capture: u64, bytes: u64) -> Result<Self, Error> {
        let mut all = lock(&card.workspaces.captured);
        let mut same_branch = all.iter().filter(|other| (other.capture, other.stream) == (capture, stream));
        if let Some(earlier) = same_branch.find(|other| other.block.bytes >= bytes) {
            return Ok(Self::Captured { address: earlier.block.address, _lock: all });
        }
        free_dead(card, &mut all);
        // SAFETY: the card's own stream is never captured.
        let block = unsafe { Block::new(card, card.stream(), bytes) }?;
        let token = Arc::new(());
        all.push(Captured { capture, stream, block, graph: Arc::downgrade(&token) });
        // The memory's last user must be done before another stream gets it.
        card.synchronize()?;
        // SAFETY: the caller vouches for the stream.
        unsafe { card.driver()?.keep_with_capture(stream, Box::new(token)) }?;
        Ok(Self::Captured { address: block.address, _lock: all })
    }

    pub(super) fn address(&self) -> Address {
        match *self {
            Self::Kept { address, .. } | Self::Captured { address, .. } | Self::Pooled { address, .. } => {
                address
            }
        }
    }
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        if let Self::Pooled { address, card, stream } = *self {
            // SAFETY: the stream outlives the loan, and no other has used the memory.
            unsafe { card.free(stream, address) };
        }
    }
}

impl Block {
    /// Leaves room to grow, unless it is large.
    ///
    /// # Safety
    ///
    /// As for [`Card::allocate`].
    unsafe fn new(card: &Card, stream: Stream, bytes: u64) -> Result<Self, Error> {
        let bytes = if bytes <= LARGEST_KEPT { bytes.max(SMALLEST).next_power_of_two() } else { bytes };
        // SAFETY: the caller's promise is the same.
        Ok(Self { address: unsafe { card.allocate(stream, bytes) }?, bytes })
    }
}

impl Workspaces {
    /// Places are claimed in order and for good, so every thread finds the same one for a stream.
    fn place_of(&self, id: u64) -> Option<&Mutex<Option<Block>>> {
        let claim = id.checked_add(1)?;
        let is_ours = |place: &&Foreign| match place.claim.load(Relaxed) {
            0 => {
                place.claim.compare_exchange(0, claim, Relaxed, Relaxed).err().is_none_or(|won| won == claim)
            }
            other => other == claim,
        };
        self.foreign.iter().find(is_ours).map(|place| &place.block)
    }

    pub(super) fn free_those_of_dead_graphs(&self, card: &Card) {
        // Whoever holds the lock, perhaps this very thread, frees them before it allocates.
        if let Ok(mut all) = self.captured.try_lock() {
            free_dead(card, &mut all);
        }
    }
}

fn free_dead(card: &Card, all: &mut Vec<Captured>) {
    for dead in all.extract_if(.., |captured| captured.graph.strong_count() == 0) {
        // SAFETY: the graph that used it has finished for good.
        unsafe { card.free(card.stream(), dead.block.address) };
    }
}
