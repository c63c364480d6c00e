//! Lays the starts out on each tile's ports, and checks the rules about time.

use std::collections::{BTreeMap, HashMap};

use smallvec::smallvec;

use super::{Instruction, Program, broken, cycles, delay};
use crate::error::{Result, Rule};
use crate::fabric::Fabric;
use crate::phase::{Phase, Transfer, Width};
use crate::schedule::Schedule;

/// Leaves room to add to any start.
const LAST_START: i64 = 1 << 62;

/// A transfer's time on a port.
#[derive(Clone, Copy)]
struct Hold {
    from: i64,
    until: i64,
    transfer: usize,
    /// Where a receive writes.
    address: u64,
}

pub(super) struct Timeline<'a> {
    fabric: &'a Fabric,
    phase: &'a Phase,
    pub(super) schedule: &'a Schedule,
    /// For each tile, in order of time. A partner's paired sends are among them.
    sends: Vec<Vec<Hold>>,
    receives: Vec<Vec<Hold>>,
    /// When each transfer's send and last guard are over.
    pub(super) finishes: Vec<i64>,
}

impl<'a> Timeline<'a> {
    pub(super) fn new(fabric: &'a Fabric, phase: &'a Phase, schedule: &'a Schedule) -> Result<Self> {
        let ports = vec![Vec::new(); fabric.tile_count() as usize];
        let mut timeline =
            Self { fabric, phase, schedule, sends: ports.clone(), receives: ports, finishes: Vec::new() };
        for index in 0..phase.len() {
            timeline.add(index).map_err(|error| error.in_transfer(index))?;
        }
        for port in timeline.sends.iter_mut().chain(&mut timeline.receives) {
            port.sort_by_key(|hold| hold.from);
            port.shrink_to_fit();
        }
        Ok(timeline)
    }

    fn is_paired(&self, index: usize) -> bool {
        self.schedule.widths[index] == Width::Paired64
    }

    fn add(&mut self, index: usize) -> Result<()> {
        let (transfer, is_paired) = (self.phase.transfer(index), self.is_paired(index));
        let start = self.schedule.starts[index];
        if !(0..=LAST_START).contains(&start) {
            return broken(Rule::Start, format_args!("the start {start} is not from 0 to 2^62"));
        }
        if is_paired && !can_pair(self.fabric, transfer) {
            return broken(Rule::Width, "it is not eligible for Paired64");
        }
        let length = cycles(transfer.words, is_paired);
        let hold = |from, address| Hold { from, until: from + length, transfer: index, address };
        self.sends[transfer.source as usize].push(hold(start, 0));
        if is_paired {
            self.sends[transfer.source as usize ^ 1].push(hold(start, 0));
        }
        let mut finish = start + length;
        for &(tile, address) in transfer.destinations {
            let selected = start + delay(self.fabric, transfer.source, tile, is_paired);
            if selected < 0 {
                return broken(
                    Rule::Start,
                    format_args!("tile {tile} would select its source at cycle {selected}"),
                );
            }
            let receive = hold(selected + 1, address);
            self.receives[tile as usize].push(receive);
            finish = finish.max(self.guarded_landing(tile, receive).until);
        }
        self.finishes.push(finish);
        Ok(())
    }

    fn guarded_landing(&self, tile: u32, receive: Hold) -> Hold {
        let lag = i64::from(self.fabric.landings[tile as usize]);
        Hold {
            from: receive.from + lag,
            until: receive.until + lag + i64::from(self.fabric.guard),
            ..receive
        }
    }

    /// The sends that a tile makes itself.
    fn own_sends(&self, tile: u32) -> impl Iterator<Item = (Hold, Transfer<'a>)> {
        let sends = self.sends[tile as usize].iter().map(|&hold| (hold, self.phase.transfer(hold.transfer)));
        sends.filter(move |(_, transfer)| transfer.source == tile)
    }

    pub(super) fn check_ports(&self) -> Result<()> {
        let kinds = [(Rule::SendPort, "send", &self.sends), (Rule::ReceivePort, "receive", &self.receives)];
        for (rule, name, ports) in kinds {
            for (tile, holds) in ports.iter().enumerate() {
                if let Some([first, second]) =
                    holds.array_windows().find(|[first, second]| second.from < first.until)
                {
                    let both = format_args!("transfers {} and {}", first.transfer, second.transfer);
                    let cycle = second.from;
                    return broken(
                        rule,
                        format_args!("{both} hold the {name} port of tile {tile} at cycle {cycle}"),
                    );
                }
            }
        }
        Ok(())
    }

    /// Relies on the ports having been checked: the sends from an element are then in order and disjoint.
    pub(super) fn check_hazards(&self) -> Result<()> {
        if self.fabric.zones.is_empty() {
            return Ok(());
        }
        for tile in 0..self.fabric.tile_count() {
            let mut sends_by_element = BTreeMap::<u64, Vec<Hold>>::new();
            for (send, transfer) in self.own_sends(tile) {
                for element in
                    transfer.source_addresses.iter().flat_map(|&start| self.elements(start, transfer))
                {
                    sends_by_element.entry(element).or_default().push(send);
                }
            }
            for &receive in &self.receives[tile as usize] {
                let landing = self.guarded_landing(tile, receive);
                for element in self.elements(receive.address, self.phase.transfer(receive.transfer)) {
                    let sends = sends_by_element.get(&element).map_or(&[][..], Vec::as_slice);
                    let next = sends.get(sends.partition_point(|send| send.until <= landing.from));
                    if let Some(send) = next.filter(|send| send.from < landing.until) {
                        let (sent, landed) = (send.transfer, landing.transfer);
                        let place = format_args!("the memory element at {element:#x} of tile {tile}");
                        let message =
                            format_args!("transfer {sent} is sent from {place} while {landed} lands in it");
                        return broken(Rule::Hazard, message);
                    }
                }
            }
        }
        Ok(())
    }

    /// The first address of each memory element that a transfer touches from `start`.
    fn elements(&self, start: u64, transfer: Transfer<'_>) -> impl Iterator<Item = u64> {
        let end = start + 4 * u64::from(transfer.words);
        let mut address = start;
        std::iter::from_fn(move || {
            let zone = self.fabric.zones.iter().take_while(|zone| zone.start <= address).last()?;
            let size = 1 << zone.shift;
            let first = address - (address - zone.start) % size;
            (std::mem::replace(&mut address, first + size) < end).then_some(first)
        })
    }

    /// What a tile has to do to carry out the starts.
    pub(super) fn program(&self, tile: u32) -> Program {
        let instruction = |hold: Hold, source, addresses| Instruction {
            time: hold.from,
            words: self.phase.transfer(hold.transfer).words,
            is_paired: self.is_paired(hold.transfer),
            source,
            addresses,
        };
        let sends = self
            .own_sends(tile)
            .map(|(hold, transfer)| instruction(hold, 0, transfer.source_addresses.into()));
        let receives = self.receives[tile as usize].iter().map(|&hold| {
            instruction(hold, self.phase.transfer(hold.transfer).source, smallvec![hold.address])
        });
        Program { sends: sends.collect(), receives: receives.collect() }
    }

    pub(super) fn tile_count(&self) -> u32 {
        self.fabric.tile_count()
    }
}

fn can_pair(fabric: &Fabric, transfer: Transfer<'_>) -> bool {
    let written: HashMap<u32, u64> = transfer.destinations.iter().copied().collect();
    let partner = transfer.source ^ 1;
    fabric.min_paired_words.is_some_and(|least| transfer.words >= least)
        && transfer.words.is_multiple_of(2)
        && partner < fabric.tile_count()
        && !written.contains_key(&partner)
        && transfer.source_addresses.iter().chain(written.values()).all(|address| address.is_multiple_of(8))
        && written.iter().all(|(tile, address)| written.get(&(tile ^ 1)) == Some(address))
}
