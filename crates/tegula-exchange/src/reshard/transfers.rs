//! A change of layout as one phase, for tiles that copy straight from shard to shard.

use super::layout::{Region, volume};
use super::{Delivery, Reshard, check_piece_count};
use crate::error::{Error, Result};
use crate::fabric::Fabric;
use crate::phase::{Phase, Transfer, WORD_BYTES};

/// The largest memory element of the IPU-like chip.
const SHARD_ALIGNMENT: u64 = 32 << 10;

impl Reshard {
    /// The address of every target shard in [`phase`](Self::phase). Source shards are at 0.
    pub fn target_address(&self) -> u64 {
        let largest = self.sources.iter().map(|shard| volume(&shard.region)).max().unwrap_or(0);
        (largest * self.element_bytes).next_multiple_of(SHARD_ALIGNMENT)
    }

    /// A transfer for each run that is contiguous in both shards, which are dense and row-major.
    ///
    /// It uses multicast if the fabric has it. What a rank [keeps](Self::kept) is left for it to copy.
    /// Elements narrower than a word must come in runs of whole, aligned words.
    pub fn phase(&self, fabric: &Fabric) -> Result<Phase> {
        if self.rank_count() > fabric.tile_count() {
            let (last, tiles) = (self.rank_count() - 1, fabric.tile_count());
            return Err(Error::input(format_args!("rank {last} is beyond a fabric of {tiles} tiles")));
        }
        let deliveries = self.deliveries(fabric.multicast);
        let max_bytes = u64::from(fabric.max_words) * WORD_BYTES;
        let count = deliveries.iter().fold(0u64, |count, delivery| {
            let (outer, run_bytes) = self.runs(delivery);
            let transfers = volume(&delivery.need.region[..outer]) * run_bytes.div_ceil(max_bytes);
            // A destination takes about an eighth of the memory and text of a transfer.
            count.saturating_add(transfers * delivery.need.destinations.len().div_ceil(8) as u64)
        });
        check_piece_count(count.try_into().unwrap_or(usize::MAX))?;
        let mut phase = Phase::new(0);
        let target_address = self.target_address();
        deliveries
            .iter()
            .try_for_each(|delivery| self.add(&mut phase, delivery, target_address, max_bytes))?;
        Ok(phase)
    }

    fn shards_of(&self, delivery: &Delivery) -> [&Region; 2] {
        [&self.sources[delivery.source].region, &self.targets[delivery.need.target].region]
    }

    /// How many outer dimensions count the runs, and the bytes of each run.
    fn runs(&self, delivery: &Delivery) -> (usize, u64) {
        let region = &delivery.need.region;
        let is_partial =
            |&axis: &usize| self.shards_of(delivery).iter().any(|shard| shard[axis] != region[axis]);
        let outer = (0..region.len()).rfind(is_partial).unwrap_or(0);
        (outer, volume(&region[outer..]) * self.element_bytes)
    }

    fn add(&self, phase: &mut Phase, delivery: &Delivery, target_address: u64, max_bytes: u64) -> Result<()> {
        let region = &delivery.need.region;
        let (outer, run_bytes) = self.runs(delivery);
        let mut index = Vec::from_iter(region.iter().map(|range| range.start));
        let mut destinations = Vec::new();
        loop {
            let [from, to] = self.shards_of(delivery).map(|shard| offset(shard, &index) * self.element_bytes);
            if ![from, to, run_bytes].iter().all(|bytes| bytes.is_multiple_of(WORD_BYTES)) {
                return Err(Error::input(format_args!(
                    "transfers move whole, aligned words of {WORD_BYTES} bytes, but tile {} would send \
                     {run_bytes} bytes from offset {from} to offset {to}",
                    delivery.sender
                )));
            }
            for done in (0..run_bytes.div_ceil(max_bytes)).map(|part| part * max_bytes) {
                destinations.clear();
                destinations.extend(
                    delivery.need.destinations.iter().map(|&tile| (tile, target_address + to + done)),
                );
                let words = (run_bytes - done).min(max_bytes) / WORD_BYTES;
                phase.push(Transfer::new(delivery.sender, &[from + done], &destinations, words as u32));
            }
            let Some(axis) = (0..outer).rfind(|&axis| index[axis] + 1 < region[axis].end) else {
                return Ok(());
            };
            index[axis] += 1;
            (axis + 1..outer).for_each(|inner| index[inner] = region[inner].start);
        }
    }
}

/// The place of an element of the whole tensor in a row-major shard.
fn offset(shard: &Region, index: &[u64]) -> u64 {
    shard
        .iter()
        .zip(index)
        .fold(0, |offset, (range, at)| offset * (range.end - range.start) + at - range.start)
}
