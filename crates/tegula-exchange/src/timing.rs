//! When a transfer holds what. The validator works all of this out again for itself.

use std::ops::RangeInclusive;

use crate::fabric::Fabric;
use crate::phase::{Transfer, Width};

/// Cycles since the barrier. Signed, because delays are.
pub(crate) type Time = i64;

pub(crate) fn cycles(words: u32, width: Width) -> u32 {
    match width {
        Width::Word32 => words,
        Width::Paired64 => words / 2,
    }
}

/// The cycles from the start of a transfer until it takes the receive port of `tile`.
pub(crate) fn arrival(fabric: &Fabric, transfer: Transfer<'_>, tile: u32) -> i32 {
    let delay = |tile| i32::from((fabric.delays)(transfer.source, tile));
    1 + match transfer.width {
        Width::Word32 => delay(tile),
        Width::Paired64 => delay(tile).max(delay(tile ^ 1)),
    }
}

/// The cycles from when `tile` has received until its guard ends.
pub(crate) fn settling(fabric: &Fabric, tile: u32) -> i32 {
    i32::from(fabric.landings[tile as usize]) + i32::from(fabric.guard)
}

/// The cycles from the start of a transfer until it has finished everywhere.
pub(crate) fn duration(fabric: &Fabric, transfer: Transfer<'_>) -> Time {
    let lags = transfer
        .destinations
        .iter()
        .map(|&(tile, _)| arrival(fabric, transfer, tile) + settling(fabric, tile));
    Time::from(cycles(transfer.words, transfer.width)) + Time::from(lags.fold(0, i32::max))
}

/// The memory elements that some bytes touch, on a fabric that has them.
pub(crate) fn elements(fabric: &Fabric, address: u64, bytes: u64) -> RangeInclusive<u64> {
    let element = |address: u64| {
        let zone = fabric.zones.iter().rfind(|zone| zone.start <= address);
        zone.map_or(0, |zone| zone.first_element + ((address - zone.start) >> zone.shift))
    };
    element(address)..=element(address + bytes - 1)
}
