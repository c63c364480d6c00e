//! Shortens a schedule from its end.
//!
//! The job that finishes last is put wherever, before a deadline, it overlaps others least. Those are evicted
//! and put back the same way. A slight overlap thus nudges a row of jobs along, and a whole one swaps them. A
//! chain of evictions that ends is kept, and any other is undone, so the horizon never grows.

use std::collections::BinaryHeap;

use super::Attempt;
use super::board::{Board, first_ending_after};
use super::jobs::Jobs;
use crate::timing::Time;

/// The most bookings of one line that a placement weighs.
const NEIGHBOURHOOD: usize = 64;
/// A job that lies across more others than this is not worth weighing.
const MAX_OBSTACLES: usize = 1024;
/// A chain is given up after this many placements, or with more jobs than this evicted at once.
const MAX_PLACEMENTS: usize = 96;
const MAX_EVICTED: usize = 8;
/// Repair stops after this many chains in a row have failed.
const PATIENCE: u32 = 24;

/// The starts, both ends excluded, at which the job being placed would collide with `job`.
#[derive(Clone, Copy)]
struct Obstacle {
    job: u32,
    from: Time,
    until: Time,
    weight: Time,
}

#[derive(Clone, Copy, Default)]
struct Mark {
    /// How often the current chain has placed the job. Evicting it again costs more each time.
    placements: u32,
    /// Its place among the obstacles, if it is one.
    obstacle: u32,
    is_evicted: bool,
}

struct Repair<'a> {
    jobs: &'a Jobs,
    board: Board<'a>,
    starts: Vec<Time>,
    marks: Vec<Mark>,
    random: fastrand::Rng,
    evicted: Vec<u32>,
    /// Each job that the current chain has moved, and where from.
    moved: Vec<(u32, Time)>,
    obstacles: Vec<Obstacle>,
}

/// Stops at `bound`, after `budget` steps, or when nothing helps any more.
pub(super) fn repair(jobs: &Jobs, starts: Vec<Time>, bound: Time, budget: u64) -> Attempt {
    let mut latest = BinaryHeap::from_iter(jobs.indices().map(|job| (jobs.finish(job, &starts), job)));
    let mut repair = Repair {
        jobs,
        board: Board::filled(jobs, &starts),
        starts,
        marks: vec![Mark::default(); jobs.len()],
        random: fastrand::Rng::with_seed(0),
        evicted: Vec::new(),
        moved: Vec::new(),
        obstacles: Vec::new(),
    };
    // All jobs are brought below one target before the next is set, a quarter of the way to the bound.
    let (mut target, mut failures) = (Time::MAX, 0);
    while let Some(&(finish, job)) = latest.peek() {
        if finish != jobs.finish(job, &repair.starts) {
            latest.pop();
            continue;
        }
        if finish <= bound || failures == PATIENCE || repair.board.work >= budget {
            break;
        }
        if finish <= target {
            target = finish - 1 - (finish - bound) / 4;
        }
        // After a failure, ask for less.
        let deadline = finish - 1 - ((finish - 1 - target) >> repair.random.u32(0..=failures.min(8)));
        if repair.try_chain(job, deadline, budget) {
            latest.extend(repair.moved.iter().map(|&(job, _)| (jobs.finish(job, &repair.starts), job)));
            failures = 0;
        } else {
            failures += 1;
        }
    }
    Attempt::new(jobs, repair.starts, repair.board.work)
}

impl Repair<'_> {
    /// Makes `job`, and every job that it displaces, finish by `deadline`; or changes nothing.
    fn try_chain(&mut self, job: u32, deadline: Time, budget: u64) -> bool {
        self.moved.clear();
        self.evict(job);
        for _ in 0..MAX_PLACEMENTS {
            let longest =
                (0..self.evicted.len()).max_by_key(|&place| self.jobs.job(self.evicted[place]).length);
            let Some(place) = longest else { break };
            if self.evicted.len() > MAX_EVICTED || self.board.work >= budget {
                break;
            }
            let job = self.evicted[place];
            let Some(start) = self.least_crowded_start(job, deadline) else { break };
            self.evicted.swap_remove(place);
            self.place(job, start);
        }
        let has_ended = self.evicted.is_empty();
        if !has_ended {
            self.undo();
        }
        self.moved.iter().for_each(|&(job, _)| self.marks[job as usize] = Mark::default());
        has_ended
    }

    fn evict(&mut self, job: u32) {
        let (mark, start) = (&mut self.marks[job as usize], self.starts[job as usize]);
        if mark.placements == 0 {
            self.moved.push((job, start));
        }
        mark.is_evicted = true;
        self.board.cancel(job, start);
        self.evicted.push(job);
    }

    fn undo(&mut self) {
        self.evicted.clear();
        for &(job, _) in self.moved.iter().filter(|&&(job, _)| !self.marks[job as usize].is_evicted) {
            self.board.cancel(job, self.starts[job as usize]);
        }
        for &(job, start) in &self.moved {
            self.board.book(job, start);
            self.starts[job as usize] = start;
        }
    }

    fn place(&mut self, job: u32, start: Time) {
        let jobs = self.jobs;
        for &claim in jobs.claims(job) {
            let probe = jobs.probe(claim, jobs.job(job).length);
            loop {
                let line = self.board.line(probe.line);
                match line.get(first_ending_after(line, start + probe.from)) {
                    Some(booking) if booking.start < start + probe.until => self.evict(booking.job),
                    _ => break,
                }
            }
        }
        self.board.book(job, start);
        self.starts[job as usize] = start;
        let mark = &mut self.marks[job as usize];
        (mark.placements, mark.is_evicted) = (mark.placements + 1, false);
    }

    /// Keeps the dependencies against the starts that others have now, even if they are evicted.
    fn least_crowded_start(&mut self, job: u32, deadline: Time) -> Option<Time> {
        let jobs = self.jobs;
        let deadline =
            jobs.later(job).iter().map(|&later| self.starts[later as usize]).fold(deadline, Time::min);
        let (first, last) = (jobs.ready(job, &self.starts), deadline - jobs.job(job).duration());
        self.board.work += 16 + (jobs.earlier(job).len() + jobs.later(job).len()) as u64;
        if first > last {
            return None;
        }
        let (first, last) = self.narrow(job, first, last);
        self.find_obstacles(job, first, last);
        if self.obstacles.len() > MAX_OBSTACLES {
            return None;
        }
        // An obstacle costs a little for being touched and more for each cycle of overlap, so the sum is
        // least at an end of the range or of an obstacle.
        let edges = self.obstacles.iter().flat_map(|obstacle| [obstacle.from, obstacle.until]);
        let mut candidates =
            Vec::from_iter(edges.filter(|start| (first..last).contains(start)).chain([first, last]));
        candidates.sort_unstable();
        let mut costs = vec![0; candidates.len()];
        for obstacle in &self.obstacles {
            let inside = candidates.partition_point(|&start| start <= obstacle.from);
            for (&start, cost) in candidates[inside..].iter().zip(&mut costs[inside..]) {
                if start >= obstacle.until {
                    break;
                }
                let overlap = (start - obstacle.from).min(obstacle.until - start);
                *cost += obstacle.weight * (overlap + (obstacle.until - obstacle.from) / 8);
                self.board.work += 1;
            }
        }
        self.board.work += 4 * candidates.len() as u64;
        costs.into_iter().zip(candidates).min().map(|(_, start)| start)
    }

    /// Cuts a range of starts down to one in which no line has too many bookings.
    fn narrow(&mut self, job: u32, mut first: Time, mut last: Time) -> (Time, Time) {
        let centre = match self.random.bool() {
            true => self.starts[job as usize].clamp(first, last),
            false => self.random.i64(first..=last),
        };
        for &claim in self.jobs.claims(job) {
            let probe = self.jobs.probe(claim, 0);
            let (line, offset) = (self.board.line(probe.line), probe.from);
            if line.len() > NEIGHBOURHOOD {
                let middle = first_ending_after(line, centre + offset);
                if let Some(early) = middle.checked_sub(NEIGHBOURHOOD / 2) {
                    first = first.max(line[early].end() - offset);
                }
                if let Some(late) = line.get(middle + NEIGHBOURHOOD / 2) {
                    last = last.min(late.start - offset);
                }
            }
        }
        (first, last)
    }

    fn find_obstacles(&mut self, job: u32, first: Time, last: Time) {
        self.obstacles.clear();
        let mut steps = 0;
        for &claim in self.jobs.claims(job) {
            let probe = self.jobs.probe(claim, self.jobs.job(job).length);
            let line = self.board.line(probe.line);
            let nearby = line[first_ending_after(line, first + probe.from)..].iter();
            for booking in nearby.take_while(|booking| booking.start < last + probe.until) {
                let (from, until) = (booking.start - probe.until, booking.end() - probe.from);
                let mark = &mut self.marks[booking.job as usize];
                steps += 1;
                match self.obstacles.get_mut(mark.obstacle as usize) {
                    Some(known) if known.job == booking.job => {
                        (known.from, known.until) = (known.from.min(from), known.until.max(until));
                    }
                    _ => {
                        mark.obstacle = self.obstacles.len() as u32;
                        // The noise makes each retry take another way.
                        let weight = self.random.i64(8..16) * (1 + 4 * Time::from(mark.placements));
                        self.obstacles.push(Obstacle { job: booking.job, from, until, weight });
                    }
                }
            }
        }
        self.board.work += steps;
    }
}
