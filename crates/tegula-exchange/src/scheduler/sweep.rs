//! The first schedule: one pass through time.
//!
//! The port that lags furthest looks at its next few jobs, and books the one that leaves the least idle time
//! on the ports that can least afford it. The work for a job does not grow with the phase.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::Attempt;
use super::board::Board;
use super::jobs::{Claim, Jobs};
use super::pace::Paces;
use crate::timing::Time;

/// A port chooses among this many jobs, if it can judge each by two clocks.
const WINDOW: usize = 64;
/// A job that must be fitted to be judged takes up this much of the window.
const FITTED_SIZE: usize = 8;
/// The chosen job may fill a gap this many cycles behind the sweep.
const HINDSIGHT: Time = 100;
const SEVERAL: u32 = u32::MAX;

/// Which ports may choose a job. Its busiest always may.
#[derive(Clone, Copy)]
pub(super) enum Choosers {
    /// Also the other end, if that has at least half the load.
    Busy,
    /// Also the other end, if that has at least seven eighths of the load.
    Busiest,
    /// Both ends.
    Both,
}

/// A job in a port's queue. Entries of booked jobs are dropped when they are next seen.
#[derive(Clone, Copy)]
struct Waiting {
    job: u32,
    /// The job's other port, or [`SEVERAL`].
    partner: u32,
    /// How much later the job takes that port than this one, by their own clocks.
    skew: i32,
}

struct Sweep<'a> {
    jobs: &'a Jobs,
    choosers: Choosers,
    board: Board<'a>,
    /// Until a job is booked, the soonest that it may start.
    starts: Vec<Time>,
    /// One bit for each job.
    booked: Vec<u64>,
    loads: Vec<Time>,
    paces: Paces,
    /// The jobs that a port considers next are at the end of its queue.
    queues: Vec<Vec<Waiting>>,
    /// Each port with a queue, by clock and then by slack.
    turns: BinaryHeap<Reverse<(Time, u32, u32)>>,
    /// See [`Jobs::chains`].
    chains: Vec<Time>,
    /// How many of the jobs before each one are not booked yet.
    waits: Vec<u32>,
    /// Jobs that join the queues when the sweep reaches the time at which they are ready.
    arrivals: BinaryHeap<Reverse<(Time, u32)>>,
    /// Jobs whose chain outlasts their ports' work. They are booked ahead of the sweep, longest chain first.
    urgent: BinaryHeap<(Time, u32)>,
}

pub(super) fn sweep(jobs: &Jobs, choosers: Choosers) -> Attempt {
    let (loads, chains) = (jobs.loads(), jobs.chains());
    let mut sweep = Sweep {
        jobs,
        choosers,
        board: Board::new(jobs),
        starts: jobs.indices().map(|job| jobs.job(job).release.into()).collect(),
        booked: vec![0; jobs.len().div_ceil(64)],
        paces: Paces::new(jobs, &loads),
        loads,
        queues: vec![Vec::new(); jobs.port_count as usize],
        turns: BinaryHeap::new(),
        waits: (0..chains.len() as u32).map(|job| jobs.earlier(job).len() as u32).collect(),
        chains,
        arrivals: BinaryHeap::new(),
        urgent: BinaryHeap::new(),
    };
    sweep.fill_queues();
    sweep.run();
    Attempt::new(jobs, sweep.starts, sweep.board.work)
}

impl Sweep<'_> {
    /// Long chains and long jobs come first. Otherwise the order is shuffled, or all would want one partner.
    fn fill_queues(&mut self) {
        let jobs = self.jobs;
        for job in jobs.indices().filter(|&job| jobs.earlier(job).is_empty()) {
            if self.is_urgent(job) {
                self.urgent.push((self.chain(job), job));
            } else {
                self.enqueue(job, Time::MIN);
            }
        }
        let sizes = Vec::from_iter(jobs.indices().map(|job| jobs.job(job).length.leading_zeros() as u8));
        let mut random = fastrand::Rng::with_seed(0);
        let mut queues = std::mem::take(&mut self.queues);
        for queue in &mut queues {
            // With some room, so that the first job to arrive later does not double it.
            queue.shrink_to(queue.len() + WINDOW);
            random.shuffle(queue);
            queue.sort_by_key(|waiting| (self.chain(waiting.job), Reverse(sizes[waiting.job as usize])));
            self.board.work += 8 * queue.len() as u64;
        }
        self.queues = queues;
    }

    fn run(&mut self) {
        loop {
            let next_turn = self.turns.peek().map_or(Time::MAX, |&Reverse((time, ..))| time);
            if let Some((_, job)) = self.urgent.pop() {
                let start = self.board.fit(job, self.starts[job as usize]);
                self.book(job, start);
            } else if let Some(&Reverse((time, job))) = self.arrivals.peek()
                && time <= next_turn
            {
                self.arrivals.pop();
                self.enqueue(job, time);
            } else if let Some(Reverse((now, _, port))) = self.turns.pop() {
                // A partner may have given the port a job since it took its place in line.
                if self.paces.clock(port) <= now {
                    self.serve(port, now);
                }
                if !self.queues[port as usize].is_empty() {
                    self.await_turn(port, now);
                }
            } else {
                return;
            }
            self.board.work += 8;
        }
    }

    fn chain(&self, job: u32) -> Time {
        self.chains.get(job as usize).copied().unwrap_or(0)
    }

    /// A join has no ports, so it always is.
    fn is_urgent(&self, job: u32) -> bool {
        self.jobs.ports(job).iter().all(|claim| self.paces.remaining(claim.line) <= self.chain(job))
    }

    fn enqueue(&mut self, job: u32, now: Time) {
        let load = |claim: &Claim| self.loads[claim.line as usize];
        let [sender, receiver] = [true, false].map(|is_sending| {
            let side = self.jobs.ports(job).iter().filter(|claim| claim.is_sending() == is_sending);
            let busiest = side.max_by_key(|claim| (load(claim), claim.line));
            *busiest.expect("a transfer has a source and a destination")
        });
        let most = load(&sender).max(load(&receiver));
        let least_load = match self.choosers {
            Choosers::Busy => most / 2,
            Choosers::Busiest => most - most / 8,
            Choosers::Both => 0,
        };
        let is_unicast = self.jobs.ports(job).len() == 2;
        for (own, other) in [(sender, receiver), (receiver, sender)] {
            if self.loads[own.line as usize] >= least_load {
                let skew = (self.paces.lead(other) - self.paces.lead(own)) as i32;
                let partner = if is_unicast { other.line } else { SEVERAL };
                let queue = &mut self.queues[own.line as usize];
                // The first jobs are sorted afterwards. A later one goes behind those with longer chains.
                let chain = |job: u32| self.chains.get(job as usize);
                let is_ahead = |other: &&Waiting| now > Time::MIN && chain(other.job) > chain(job);
                let ahead = queue.iter().rev().take(2 * WINDOW).take_while(is_ahead).count();
                queue.insert(queue.len() - ahead, Waiting { job, partner, skew });
                if queue.len() == 1 {
                    self.await_turn(own.line, now);
                }
            }
        }
    }

    fn await_turn(&mut self, port: u32, now: Time) {
        let slack = self.paces.slack(port, now).clamp(0, u32::MAX.into()) as u32;
        self.turns.push(Reverse((now.max(self.paces.clock(port)), slack, port)));
    }

    fn serve(&mut self, port: u32, now: Time) {
        let Some(job) = self.choose(port, now) else { return };
        let start = self.fit(job, port, now - HINDSIGHT);
        self.book(job, start);
        let end = start + Time::from(self.jobs.job(job).length);
        self.jobs.ports(job).iter().for_each(|&claim| self.paces.advance(claim, end));
    }

    /// The cheapest job in the port's window, unless partners have booked all that it had.
    fn choose(&mut self, port: u32, now: Time) -> Option<u32> {
        let mut queue = std::mem::take(&mut self.queues[port as usize]);
        let own_weight = self.paces.weight(port, now);
        let (mut least_cost, mut cheapest) = (Time::MAX, None);
        let (mut seen, mut kept, mut window) = (queue.len(), queue.len(), 0);
        while seen > 0 && window < WINDOW {
            seen -= 1;
            let Waiting { job, partner, skew } = queue[seen];
            if self.booked[job as usize / 64] >> (job % 64) & 1 == 1 {
                continue;
            }
            kept -= 1;
            queue[kept] = queue[seen];
            window += 1;
            let mut cost = Time::MIN;
            if partner != SEVERAL {
                let arrival = now + Time::from(skew);
                let wait = (self.paces.clock(partner).max(now) - arrival).clamp(0, u32::MAX.into());
                cost = own_weight * wait + self.paces.cost(partner, arrival, now);
            }
            if cost < least_cost && (partner == SEVERAL || self.may_be_delayed(job)) {
                window += FITTED_SIZE - 1;
                cost = self.fitted_cost(job, port, now);
            }
            if cost < least_cost {
                (least_cost, cheapest) = (cost, Some(job));
            }
        }
        queue.drain(seen..kept);
        self.queues[port as usize] = queue;
        self.board.work += window as u64 / 2;
        cheapest
    }

    /// Whether anything but its ports' clocks can hold a job back. Most phases need not look at the job.
    fn may_be_delayed(&self, job: u32) -> bool {
        let jobs = self.jobs;
        jobs.has_dependencies() || jobs.line_count > jobs.port_count && jobs.claims(job).len() > 2
    }

    /// The mean cost on the job's send ports, plus that on its receive ports.
    fn fitted_cost(&mut self, job: u32, port: u32, now: Time) -> Time {
        let start = self.fit(job, port, now);
        let mut sides = [(0, 0); 2];
        for &claim in self.jobs.ports(job) {
            let (sum, count) = &mut sides[usize::from(claim.is_sending())];
            *sum += self.paces.cost(claim.line, start + self.paces.lead(claim), now);
            *count += 1;
        }
        self.board.work += self.jobs.ports(job).len() as u64;
        sides.iter().map(|(sum, count)| sum / count).sum()
    }

    /// Where the job fits if it takes `port` no sooner than `time`, by that port's clock.
    fn fit(&mut self, job: u32, port: u32, time: Time) -> Time {
        let claim = self.jobs.ports(job).iter().find(|claim| claim.line == port);
        let lead = self.paces.lead(*claim.expect("a job waits only at its own ports"));
        self.board.fit(job, self.starts[job as usize].max(time - lead))
    }

    fn book(&mut self, job: u32, start: Time) {
        let jobs = self.jobs;
        self.board.book(job, start);
        self.starts[job as usize] = start;
        self.booked[job as usize / 64] |= 1 << (job % 64);
        jobs.ports(job).iter().for_each(|claim| self.paces.discharge(claim.line, jobs.job(job).length));
        for &later in jobs.later(job) {
            self.waits[later as usize] -= 1;
            if self.waits[later as usize] > 0 {
                continue;
            }
            let ready = jobs.ready(later, &self.starts);
            self.starts[later as usize] = ready;
            if self.is_urgent(later) {
                self.urgent.push((self.chain(later), later));
            } else {
                self.arrivals.push(Reverse((ready, later)));
            }
        }
    }
}
