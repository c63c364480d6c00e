//! A phase as the search sees it: jobs that claim lines of time, at fixed offsets from their start.
//!
//! A line is a port, or one side of a contended memory element. Addresses and tiles end here.

use std::ops::Range;

use crate::buckets::Buckets;
use crate::dependencies::Dependencies;
use crate::fabric::Fabric;
use crate::hazards::Contended;
use crate::phase::{Phase, Width};
use crate::timing::{self, Time};

/// A transfer, a train of them, or a join of the dependency graph, which claims nothing.
#[derive(Clone, Copy, Debug)]
pub(super) struct Job {
    /// The cycles for which it holds each of its lines.
    pub(super) length: u32,
    /// Its earliest start.
    pub(super) release: u32,
    /// The cycles from the end of its send until it has finished everywhere.
    pub(super) lag: u32,
    first_claim: u32,
    claim_count: u32,
    /// How many of its claims, the first ones, are of ports.
    port_count: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Claim {
    pub(super) line: u32,
    pub(super) offset: i32,
}

/// Lines come in pairs: a tile's send and receive ports, and after those an element's sends and landings.
pub(super) struct Jobs {
    jobs: Vec<Job>,
    claims: Vec<Claim>,
    pub(super) port_count: u32,
    pub(super) line_count: u32,
    guard: Time,
    /// `None` if nothing depends on anything.
    order: Option<Order>,
}

struct Order {
    earlier: Buckets<u32>,
    later: Buckets<u32>,
}

/// Where a claim must find nothing booked, relative to its job's start.
pub(super) struct Probe {
    pub(super) line: u32,
    pub(super) from: Time,
    pub(super) until: Time,
}

impl Job {
    pub(super) fn duration(self) -> Time {
        Time::from(self.length) + Time::from(self.lag)
    }

    fn claims(self, count: u32) -> Range<usize> {
        self.first_claim as usize..(self.first_claim + count) as usize
    }
}

impl Claim {
    pub(super) fn is_sending(self) -> bool {
        self.line.is_multiple_of(2)
    }
}

impl Jobs {
    /// One job for each node of `dependencies`.
    pub(super) fn new(
        fabric: &Fabric,
        phase: &Phase,
        widths: &[Width],
        contended: &Contended,
        dependencies: &Dependencies,
    ) -> Self {
        let port_count = 2 * fabric.tile_count();
        let mut jobs = Vec::with_capacity(dependencies.node_count);
        let mut claims = Vec::with_capacity(phase.endpoint_count());
        let mut elements = Vec::new();
        for (transfer, &width) in phase.transfers().zip(widths) {
            let transfer = transfer.with_width(width);
            let touched = |tile, address| contended.touched(fabric, tile, address, transfer.bytes());
            let first_claim = claims.len() as u32;
            claims.push(Claim { line: 2 * transfer.source, offset: 0 });
            if width == Width::Paired64 {
                claims.push(Claim { line: 2 * (transfer.source ^ 1), offset: 0 });
            }
            for &address in transfer.source_addresses {
                let claim = |element| Claim { line: port_count + 2 * element, offset: 0 };
                elements.extend(touched(transfer.source, address).map(claim));
            }
            elements.sort_unstable_by_key(|claim| claim.line);
            elements.dedup();
            let (mut release, mut lag) = (0, 0);
            for &(tile, address) in transfer.destinations {
                let arrival = timing::arrival(fabric, transfer, tile);
                release = release.max(1 - arrival);
                lag = lag.max(arrival + timing::settling(fabric, tile));
                claims.push(Claim { line: 2 * tile + 1, offset: arrival });
                let offset = arrival + i32::from(fabric.landings[tile as usize]);
                let claim = |element| Claim { line: port_count + 2 * element + 1, offset };
                elements.extend(touched(tile, address).map(claim));
            }
            let ports = claims.len() as u32 - first_claim;
            claims.append(&mut elements);
            jobs.push(Job {
                length: timing::cycles(transfer.words, width),
                release: release as u32,
                lag: lag as u32,
                first_claim,
                claim_count: claims.len() as u32 - first_claim,
                port_count: ports,
            });
        }
        let join = Job { length: 0, release: 0, lag: 0, first_claim: 0, claim_count: 0, port_count: 0 };
        jobs.resize(dependencies.node_count, join);
        claims.shrink_to_fit();
        let order = Order::new(jobs.len(), dependencies.edges.iter().copied());
        let line_count = port_count + 2 * contended.count;
        Self { jobs, claims, port_count, line_count, guard: fabric.guard.into(), order }
    }

    /// Copies of some jobs at new lengths. Every job with a dependency must be among them, at `new_index`.
    pub(super) fn stretched(&self, lengths: &[(u32, u32)], new_index: impl Fn(u32) -> u32 + Copy) -> Self {
        let mut claims = Vec::new();
        let jobs = Vec::from_iter(lengths.iter().map(|&(index, length)| {
            let first_claim = claims.len() as u32;
            claims.extend_from_slice(self.claims(index));
            Job { length, first_claim, ..self.job(index) }
        }));
        let edges = lengths.iter().flat_map(|&(index, _)| {
            self.later(index).iter().map(move |&later| (new_index(index), new_index(later)))
        });
        Self { order: Order::new(jobs.len(), edges), jobs, claims, ..*self }
    }

    pub(super) fn len(&self) -> usize {
        self.jobs.len()
    }

    pub(super) fn indices(&self) -> Range<u32> {
        0..self.jobs.len() as u32
    }

    pub(super) fn claim_count(&self) -> usize {
        self.claims.len()
    }

    pub(super) fn job(&self, index: u32) -> Job {
        self.jobs[index as usize]
    }

    pub(super) fn claims(&self, index: u32) -> &[Claim] {
        let job = self.job(index);
        &self.claims[job.claims(job.claim_count)]
    }

    /// The source's port comes first, and a destination's last.
    pub(super) fn ports(&self, index: u32) -> &[Claim] {
        let job = self.job(index);
        &self.claims[job.claims(job.port_count)]
    }

    /// A port must be free of its own bookings, and a side of an element of the other side's.
    ///
    /// Landings are booked without their guards, which may overlap each other. The probes make up for that.
    pub(super) fn probe(&self, claim: Claim, length: u32) -> Probe {
        let from = Time::from(claim.offset);
        let until = from + Time::from(length);
        if claim.line < self.port_count {
            Probe { line: claim.line, from, until }
        } else if claim.is_sending() {
            Probe { line: claim.line + 1, from: from - self.guard, until }
        } else {
            Probe { line: claim.line - 1, from, until: until + self.guard }
        }
    }

    pub(super) fn has_dependencies(&self) -> bool {
        self.order.is_some()
    }

    pub(super) fn earlier(&self, index: u32) -> &[u32] {
        self.order.as_ref().map_or(&[], |order| &order.earlier[index])
    }

    pub(super) fn later(&self, index: u32) -> &[u32] {
        self.order.as_ref().map_or(&[], |order| &order.later[index])
    }

    /// The earliest start that the jobs before this one allow.
    pub(super) fn ready(&self, index: u32, starts: &[Time]) -> Time {
        let finishes = self.earlier(index).iter().map(|&earlier| self.finish(earlier, starts));
        finishes.fold(self.job(index).release.into(), Time::max)
    }

    pub(super) fn finish(&self, index: u32, starts: &[Time]) -> Time {
        starts[index as usize] + self.job(index).duration()
    }

    pub(super) fn horizon(&self, starts: &[Time]) -> Time {
        self.indices().map(|index| self.finish(index, starts)).max().unwrap_or(0)
    }

    /// The total cycles claimed of each line.
    pub(super) fn loads(&self) -> Vec<Time> {
        let mut loads = vec![0; self.line_count as usize];
        for index in self.indices() {
            let length = Time::from(self.job(index).length);
            self.claims(index).iter().for_each(|claim| loads[claim.line as usize] += length);
        }
        loads
    }

    /// Every job, after all that it depends on.
    pub(super) fn in_dependency_order(&self) -> Vec<u32> {
        let mut waits = Vec::from_iter(self.indices().map(|index| self.earlier(index).len() as u32));
        let mut order = Vec::from_iter(self.indices().filter(|&index| waits[index as usize] == 0));
        let mut done = 0;
        while let Some(&index) = order.get(done) {
            done += 1;
            for &later in self.later(index) {
                waits[later as usize] -= 1;
                if waits[later as usize] == 0 {
                    order.push(later);
                }
            }
        }
        order
    }

    /// For each job, the longest chain of durations that must follow it. Empty without dependencies.
    pub(super) fn chains(&self) -> Vec<Time> {
        if !self.has_dependencies() {
            return Vec::new();
        }
        let mut chains = vec![0; self.len()];
        for index in self.in_dependency_order().into_iter().rev() {
            let through = |&later: &u32| self.job(later).duration() + chains[later as usize];
            chains[index as usize] = self.later(index).iter().map(through).max().unwrap_or(0);
        }
        chains
    }
}

impl Order {
    fn new(count: usize, edges: impl Iterator<Item = (u32, u32)> + Clone) -> Option<Self> {
        edges.clone().next()?;
        let reversed = edges.clone().map(|(earlier, later)| (later, earlier));
        Some(Self { earlier: Buckets::new(count, reversed), later: Buckets::new(count, edges) })
    }
}
