//! Whether a fabric can carry a phase at all. Everything after this may index by tile and add to addresses.

use std::fmt::Display;

use smallvec::SmallVec;

use crate::error::{Error, ErrorKind, Result};
use crate::fabric::Fabric;
use crate::phase::{Phase, Transfer, WORD_BYTES, Width};

pub(crate) const ADDRESS_LIMIT: u64 = 1 << 48;
/// Keeps every index within 32 bits, and every time far within 63.
pub(crate) const MAX_ENDPOINTS: usize = 1 << 26;

pub(crate) fn check(fabric: &Fabric, phase: &Phase) -> Result<()> {
    if phase.endpoint_count() > MAX_ENDPOINTS {
        let message = format_args!("there are more than {MAX_ENDPOINTS} source addresses and destinations");
        return Err(Error::new(ErrorKind::TooLarge, message).in_phase(phase.number));
    }
    let mut last_user = vec![usize::MAX; fabric.tile_count() as usize];
    for (index, transfer) in phase.transfers().enumerate() {
        let is_repeated = |tile: u32| std::mem::replace(&mut last_user[tile as usize], index) == index;
        check_transfer(fabric, transfer, is_repeated)
            .map_err(|error| error.in_phase(phase.number).in_transfer(index))?;
    }
    Ok(())
}

fn check_transfer(
    fabric: &Fabric,
    transfer: Transfer<'_>,
    mut is_repeated: impl FnMut(u32) -> bool,
) -> Result<()> {
    let check_tile = |tile: u32, field: &str| match fabric.tile_count() {
        count if tile < count => Ok(()),
        count => refuse(field, format_args!("there is no tile {tile}; the last is {}", count - 1)),
    };
    let check_address = |address: u64, field: &str| {
        if !address.is_multiple_of(WORD_BYTES) {
            return refuse(field, format_args!("the address {address} is not a multiple of {WORD_BYTES}"));
        }
        if address > ADDRESS_LIMIT - transfer.bytes() {
            return refuse(field, format_args!("the words at {address} end beyond 2^48"));
        }
        Ok(())
    };
    check_tile(transfer.source, "source")?;
    if !(1..=fabric.max_words).contains(&transfer.words) {
        return refuse("words", format_args!("{} is not from 1 to {}", transfer.words, fabric.max_words));
    }
    if transfer.source_addresses.is_empty() {
        return refuse("source_addresses", "the list is empty");
    }
    transfer.source_addresses.iter().try_for_each(|&address| check_address(address, "source_addresses"))?;
    match transfer.destinations.len() {
        0 => return refuse("destinations", "the list is empty"),
        2.. if !fabric.multicast => return refuse("destinations", "this fabric has no multicast"),
        _ => {}
    }
    for &(tile, address) in transfer.destinations {
        check_tile(tile, "destinations")?;
        check_address(address, "destinations")?;
        if tile == transfer.source {
            return refuse("destinations", format_args!("tile {tile} is also the source"));
        }
        if is_repeated(tile) {
            return refuse("destinations", format_args!("tile {tile} is listed twice"));
        }
    }
    if transfer.width == Width::Paired64
        && let Some(obstacle) = obstacle_to_pairing(fabric, transfer)
    {
        return refuse("width", format_args!("it cannot be Paired64, because {obstacle}"));
    }
    Ok(())
}

#[cold]
fn refuse(field: &str, problem: impl Display) -> Result<()> {
    Err(Error::input(problem).in_field(field))
}

/// Why an otherwise sound transfer cannot have the paired width.
pub(crate) fn obstacle_to_pairing(fabric: &Fabric, transfer: Transfer<'_>) -> Option<&'static str> {
    let Some(min_words) = fabric.min_paired_words else {
        return Some("this fabric has no such width");
    };
    if transfer.words < min_words || !transfer.words.is_multiple_of(2) {
        return Some("it has too few words, or an odd number");
    }
    if transfer.source ^ 1 >= fabric.tile_count() {
        return Some("its source has no partner");
    }
    let written = transfer.destinations.iter().map(|(_, address)| address);
    if !written.chain(transfer.source_addresses).all(|address| address.is_multiple_of(8)) {
        return Some("an address is not a multiple of 8");
    }
    // The source is never a destination, so whole pairs leave out its partner too.
    let mut sorted = SmallVec::<[_; 32]>::from_slice(transfer.destinations);
    sorted.sort_unstable();
    let (pairs, rest) = sorted.as_chunks();
    let is_whole =
        rest.is_empty() && pairs.iter().all(|&[(tile, address), next]| next == (tile ^ 1, address));
    (!is_whole).then_some("its destinations are not whole pairs of partners with equal addresses")
}
