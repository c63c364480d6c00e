//! Schedules kept for phases that differ only in their addresses.

use std::collections::HashMap;
use std::fmt;

use crate::agenda::{Agenda, Event};
use crate::check::{check, obstacle_to_pairing};
use crate::dependencies::Dependencies;
use crate::error::{Result, Rule};
use crate::fabric::Fabric;
use crate::hazards::Contended;
use crate::phase::{Phase, Width};
use crate::rows::Rows;
use crate::schedule::{Bounds, Schedule};
use crate::scheduler::Scheduler;
use crate::timing::{self, Time};

/// A scheduler that remembers one schedule for each structure of phase, until it is dropped.
///
/// The structure is every transfer's tiles, length, width and number of passes, in order.
pub struct Recipes {
    scheduler: Scheduler,
    by_fingerprint: HashMap<blake3::Hash, Recipe>,
}

/// Whether [`Recipes::schedule`] had to search.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reuse {
    /// No phase of this structure had been seen.
    Missed,
    /// A recipe's starts still hold, and only the rows were encoded again.
    Reused,
    /// At the new addresses the recipe breaks this rule, so a new schedule has replaced it.
    Refused(Rule),
}

struct Recipe {
    /// Without rows.
    schedule: Schedule,
    agenda: Agenda,
}

impl Recipes {
    /// An empty cache in front of `scheduler`.
    pub fn new(scheduler: Scheduler) -> Self {
        Self { scheduler, by_fingerprint: HashMap::new() }
    }

    /// Replays the recipe for this phase's structure if it is still valid, and otherwise makes one.
    pub fn schedule(&mut self, phase: &Phase) -> Result<(Schedule, Reuse)> {
        let fabric = self.scheduler.fabric();
        check(fabric, phase)?;
        let fingerprint = fingerprint(phase);
        let reuse = match self.by_fingerprint.get(&fingerprint) {
            None => Reuse::Missed,
            Some(recipe) => match recipe.broken_rule(fabric, phase) {
                Some(rule) => Reuse::Refused(rule),
                None => return Ok((recipe.replay(phase), Reuse::Reused)),
            },
        };
        let (schedule, agenda) = self.scheduler.plan(phase);
        let rows = Some(Rows::encode(phase, &schedule.widths, &agenda));
        self.by_fingerprint.insert(fingerprint, Recipe { schedule: schedule.clone(), agenda });
        Ok((Schedule { rows, ..schedule }, reuse))
    }
}

impl fmt::Debug for Recipes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Recipes").field("len", &self.by_fingerprint.len()).finish_non_exhaustive()
    }
}

fn fingerprint(phase: &Phase) -> blake3::Hash {
    const BATCH_BYTES: usize = 1 << 16;
    let mut hasher = blake3::Hasher::new();
    let mut batch = Vec::new();
    for transfer in phase.transfers() {
        let passes_and_width = (transfer.source_addresses.len() as u32) << 1 | transfer.width as u32;
        let fields = [transfer.source, transfer.words, passes_and_width, transfer.destinations.len() as u32];
        batch.extend_from_slice(fields.map(u32::to_le_bytes).as_flattened());
        transfer.destinations.iter().for_each(|(tile, _)| batch.extend_from_slice(&tile.to_le_bytes()));
        if batch.len() >= BATCH_BYTES {
            hasher.update(&batch);
            batch.clear();
        }
    }
    hasher.update(&batch).finalize()
}

impl Recipe {
    fn replay(&self, phase: &Phase) -> Schedule {
        let Bounds { structural, .. } = self.schedule.bounds;
        Schedule {
            phase: phase.number,
            bounds: Bounds { lower: structural, ..self.schedule.bounds },
            rows: Some(Rows::encode(phase, &self.schedule.widths, &self.agenda)),
            work: 0,
            ..self.schedule.clone()
        }
    }

    /// Checks the three rules that depend on addresses.
    fn broken_rule(&self, fabric: &Fabric, phase: &Phase) -> Option<Rule> {
        let Schedule { starts, widths, .. } = &self.schedule;
        let mut paired = (0..phase.len()).filter(|&index| widths[index] == Width::Paired64);
        if paired.any(|index| obstacle_to_pairing(fabric, phase.transfer(index)).is_some()) {
            return Some(Rule::Width);
        }
        let finish = |index: usize| {
            starts[index] + timing::duration(fabric, phase.transfer(index).with_width(widths[index]))
        };
        if !Dependencies::of(phase, fabric.tile_count()).hold(starts, finish) {
            return Some(Rule::Dependency);
        }
        self.has_hazard(fabric, phase).then_some(Rule::Hazard)
    }

    /// Walks each tile's sends and landings together. Whichever starts later must find its elements free.
    fn has_hazard(&self, fabric: &Fabric, phase: &Phase) -> bool {
        let contended = Contended::of(fabric, phase);
        let mut sent_until = vec![Time::MIN; contended.count as usize];
        let mut landed_until = sent_until.clone();
        let transfer = |event: &Event| {
            let index = event.transfer as usize;
            phase.transfer(index).with_width(self.schedule.widths[index])
        };
        (0..fabric.tile_count()).filter(|&tile| contended.is_any_on(tile)).any(|tile| {
            let landing = Time::from(fabric.landings[tile as usize]);
            let mut sends = self.agenda.sends[tile].iter().peekable();
            let mut receives = self.agenda.receives[tile].iter().peekable();
            loop {
                let next_landing = receives.peek().map_or(Time::MAX, |event| event.time + landing);
                let collides = if let Some(event) = sends.next_if(|event| event.time < next_landing) {
                    let transfer = transfer(event);
                    let touched = |&address| contended.touched(fabric, tile, address, transfer.bytes());
                    transfer.source_addresses.iter().flat_map(touched).any(|element| {
                        sent_until[element as usize] =
                            event.time + Time::from(timing::cycles(transfer.words, transfer.width));
                        event.time < landed_until[element as usize]
                    })
                } else if let Some(event) = receives.next() {
                    let transfer = transfer(event);
                    let (_, address) = transfer.destinations[event.destination as usize];
                    let end = next_landing
                        + Time::from(timing::cycles(transfer.words, transfer.width))
                        + Time::from(fabric.guard);
                    contended.touched(fabric, tile, address, transfer.bytes()).any(|element| {
                        landed_until[element as usize] = end;
                        next_landing < sent_until[element as usize]
                    })
                } else {
                    return false;
                };
                if collides {
                    return true;
                }
            }
        })
    }
}
