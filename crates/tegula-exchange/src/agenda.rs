//! What each port does, in order of time. No address is in it, so it survives relocation.

use crate::buckets::Buckets;
use crate::fabric::Fabric;
use crate::phase::{Phase, Width};
use crate::timing::{self, Time};

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Event {
    /// When the port is taken.
    pub(crate) time: Time,
    pub(crate) transfer: u32,
    /// For a receive, the place in the transfer's destinations.
    pub(crate) destination: u32,
}

#[derive(Clone, Debug)]
pub(crate) struct Agenda {
    pub(crate) sends: Buckets<Event>,
    pub(crate) receives: Buckets<Event>,
}

impl Agenda {
    pub(crate) fn new(fabric: &Fabric, phase: &Phase, starts: &[Time], widths: &[Width]) -> Self {
        let transfers = (0..).zip(phase.transfers());
        let sends = transfers.clone().map(|(index, transfer)| {
            (transfer.source, Event { time: starts[index as usize], transfer: index, destination: 0 })
        });
        let receives = transfers.flat_map(|(index, transfer)| {
            let transfer = transfer.with_width(widths[index as usize]);
            (0..).zip(transfer.destinations).map(move |(destination, &(tile, _))| {
                let time = starts[index as usize] + Time::from(timing::arrival(fabric, transfer, tile));
                (tile, Event { time, transfer: index, destination })
            })
        });
        let tiles = fabric.tile_count() as usize;
        let mut agenda = Self { sends: Buckets::new(tiles, sends), receives: Buckets::new(tiles, receives) };
        for tile in 0..fabric.tile_count() {
            agenda.sends[tile].sort_unstable_by_key(|event| event.time);
            agenda.receives[tile].sort_unstable_by_key(|event| event.time);
        }
        agenda
    }
}
