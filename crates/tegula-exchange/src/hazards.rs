//! The memory elements that a phase both sends from and lands in. No other element can have a hazard.

use std::ops::Range;

use crate::fabric::Fabric;
use crate::phase::Phase;
use crate::timing;

/// Contended elements, numbered across all tiles.
pub(crate) struct Contended {
    /// For each tile, the number of its first contended element, and all of them in order.
    tiles: Vec<(u32, Vec<u64>)>,
    pub(crate) count: u32,
}

impl Contended {
    pub(crate) fn of(fabric: &Fabric, phase: &Phase) -> Self {
        let mut read = vec![ElementSet::default(); fabric.tile_count() as usize];
        let mut written = read.clone();
        if !fabric.zones.is_empty() {
            for transfer in phase.transfers() {
                let elements = |address| timing::elements(fabric, address, transfer.bytes());
                for &address in transfer.source_addresses {
                    elements(address).for_each(|element| read[transfer.source as usize].insert(element));
                }
                for &(tile, address) in transfer.destinations {
                    elements(address).for_each(|element| written[tile as usize].insert(element));
                }
            }
        }
        let mut count = 0;
        let tiles = read.into_iter().zip(written).map(|(read, written)| {
            let both = read.intersection(written);
            count += both.len() as u32;
            (count - both.len() as u32, both)
        });
        Self { tiles: tiles.collect(), count }
    }

    pub(crate) fn is_any_on(&self, tile: u32) -> bool {
        !self.tiles[tile as usize].1.is_empty()
    }

    /// The numbers of the contended elements that some bytes touch.
    #[inline]
    pub(crate) fn touched(&self, fabric: &Fabric, tile: u32, address: u64, bytes: u64) -> Range<u32> {
        let (first, contended) = &self.tiles[tile as usize];
        if contended.is_empty() {
            return 0..0;
        }
        let touched = timing::elements(fabric, address, bytes);
        let below = |limit: u64| first + contended.partition_point(|&element| element < limit) as u32;
        below(*touched.start())..below(touched.end() + 1)
    }
}

/// A real tile's elements all fit in the mask.
#[derive(Clone, Default)]
struct ElementSet {
    low: u64,
    high: Vec<u64>,
}

impl ElementSet {
    fn insert(&mut self, element: u64) {
        if element < 64 {
            self.low |= 1 << element;
        } else if self.high.last() != Some(&element) {
            self.high.push(element);
        }
    }

    /// In order.
    fn intersection(mut self, mut other: Self) -> Vec<u64> {
        self.high.sort_unstable();
        self.high.dedup();
        other.high.sort_unstable();
        let both = self.low & other.low;
        let low = (0..u64::from(64 - both.leading_zeros())).filter(|element| both >> element & 1 == 1);
        low.chain(self.high.into_iter().filter(|element| other.high.binary_search(element).is_ok())).collect()
    }
}
