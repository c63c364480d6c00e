//! Other widths that might shorten a phase.
//!
//! Pairing halves a transfer's time on its receivers and its source, and charges that half to the source's
//! partner. Whether that pays depends on which ports are the bottleneck.

use std::cmp::Reverse;

use crate::check::obstacle_to_pairing;
use crate::fabric::Fabric;
use crate::phase::{Phase, Width};

/// Distinct choices other than `captured`: paired where that relieves the busiest port, everywhere, nowhere.
pub(super) fn alternatives(fabric: &Fabric, phase: &Phase, captured: &[Width]) -> Vec<Vec<Width>> {
    let can_pair = |&index: &usize| obstacle_to_pairing(fabric, phase.transfer(index)).is_none();
    let mut eligible = Vec::from_iter((0..phase.len()).filter(can_pair));
    eligible.sort_by_key(|&index| Reverse(phase.transfer(index).words));
    let pairing = |indices: &[usize]| {
        let mut widths = vec![Width::Word32; phase.len()];
        indices.iter().for_each(|&index| widths[index] = Width::Paired64);
        widths
    };
    let mut choices = Vec::new();
    for choice in [pairing(&relieving(fabric, phase, &eligible)), pairing(&eligible), pairing(&[])] {
        if choice != captured && !choices.contains(&choice) {
            choices.push(choice);
        }
    }
    choices
}

/// Those of `eligible` that, taken in turn, leave the partner less loaded than the busiest port they relieve.
fn relieving(fabric: &Fabric, phase: &Phase, eligible: &[usize]) -> Vec<usize> {
    let mut sent = vec![0; fabric.tile_count() as usize];
    let mut received = sent.clone();
    for transfer in phase.transfers() {
        sent[transfer.source as usize] += u64::from(transfer.words);
        transfer
            .destinations
            .iter()
            .for_each(|&(tile, _)| received[tile as usize] += u64::from(transfer.words));
    }
    let relieves = |&index: &usize| {
        let transfer = phase.transfer(index);
        let (source, half) = (transfer.source as usize, u64::from(transfer.words / 2));
        let receivers = transfer.destinations.iter().map(|&(tile, _)| tile as usize);
        let busiest = receivers.clone().map(|tile| received[tile]).fold(sent[source], u64::max);
        let pays = sent[source ^ 1] + half < busiest;
        if pays {
            sent[source] -= half;
            sent[source ^ 1] += half;
            receivers.for_each(|tile| received[tile] -= half);
        }
        pays
    };
    eligible.iter().copied().filter(relieves).collect()
}
