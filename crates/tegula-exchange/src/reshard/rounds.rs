//! A change of layout as rounds of messages, for ranks that pack what they send.

use super::layout::{Region, outermost_cut, take_front, volume};
use super::{Piece, Reshard, check_piece_count};
use crate::error::{Error, Result};
use crate::fabric::Fabric;
use crate::phase::{Phase, Transfer, WORD_BYTES};
use crate::scheduler::Scheduler;

/// Keeps a message within one transfer of the ranks preset.
const MAX_MESSAGE_BYTES: u64 = 1 << 32;
/// Every rank plans before it can start, and rounds keep only the order of the schedule.
const EFFORT: u32 = 10;

impl Reshard {
    /// The pieces to send, in rounds in which no rank sends and receives more than `staging_bytes` together.
    ///
    /// The pieces are in the order of a schedule on [`Fabric::ranks`], which spares the ports from
    /// contention. A rank may start a round as soon as it has finished its own part of the one before.
    pub fn rounds(&self, staging_bytes: u64) -> Result<Vec<Vec<Piece>>> {
        if staging_bytes < self.element_bytes || self.element_bytes > MAX_MESSAGE_BYTES {
            let message =
                format_args!("an element of {} bytes does not fit the staging memory", self.element_bytes);
            return Err(Error::input(message));
        }
        let mut rounds: Vec<Vec<Piece>> = Vec::new();
        // The last round that each rank is part of, and its bytes in that round.
        let mut staged = vec![(0, 0); self.rank_count() as usize];
        // With half each, a rank can send and receive in the same round.
        for piece in self.in_scheduled_order(self.messages(staging_bytes / 2)?)? {
            let (bytes, ranks) = (self.bytes_of(&piece), [piece.source as usize, piece.destination as usize]);
            let soonest =
                ranks.map(|rank| staged[rank].0 + usize::from(staged[rank].1 + bytes > staging_bytes));
            let round = soonest[0].max(soonest[1]);
            for rank in ranks {
                staged[rank] = (round, bytes + if staged[rank].0 == round { staged[rank].1 } else { 0 });
            }
            rounds.resize_with(rounds.len().max(round + 1), Vec::new);
            rounds[round].push(piece);
        }
        Ok(rounds)
    }

    fn bytes_of(&self, piece: &Piece) -> u64 {
        volume(&piece.region) * self.element_bytes
    }

    /// The deliveries, cut to at most `bytes`, or one element.
    fn messages(&self, bytes: u64) -> Result<Vec<Piece>> {
        let elements = (bytes.min(MAX_MESSAGE_BYTES) / self.element_bytes).max(1);
        let mut pieces = Vec::new();
        for delivery in self.deliveries(false) {
            let (source, destination) = (delivery.sender, delivery.need.destinations[0]);
            cut(delivery.need.region, elements, &mut |region| {
                pieces.push(Piece { source, destination, region });
                check_piece_count(pieces.len())
            })?;
        }
        Ok(pieces)
    }

    fn in_scheduled_order(&self, pieces: Vec<Piece>) -> Result<Vec<Piece>> {
        // Only the ports matter. These addresses keep every transfer clear of the others.
        let mut free = vec![MAX_MESSAGE_BYTES; self.rank_count() as usize];
        let mut phase = Phase::new(0);
        for piece in &pieces {
            let words = self.bytes_of(piece).div_ceil(WORD_BYTES);
            let address = &mut free[piece.destination as usize];
            phase.push(Transfer::new(piece.source, &[0], &[(piece.destination, *address)], words as u32));
            *address += words * WORD_BYTES;
        }
        let schedule =
            Scheduler::new(Fabric::ranks(self.rank_count())?).with_effort(EFFORT).schedule(&phase)?;
        let mut timed = Vec::from_iter(schedule.starts.into_iter().zip(pieces));
        timed.sort_by_key(|&(start, _)| start);
        Ok(timed.into_iter().map(|(_, piece)| piece).collect())
    }
}

/// Cuts outer dimensions first, so that the parts of a contiguous region are contiguous.
fn cut(mut region: Region, elements: u64, emit: &mut impl FnMut(Region) -> Result<()>) -> Result<()> {
    while volume(&region) > elements
        && let Some((axis, slab)) = outermost_cut(&region)
    {
        cut(take_front(&mut region, axis, (elements / slab).max(1)), elements, emit)?;
    }
    emit(region)
}
