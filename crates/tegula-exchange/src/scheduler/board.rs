//! What is booked on each line, as sorted intervals. Memory follows the jobs, however long they last.

use super::jobs::{Jobs, Probe};
use crate::timing::Time;

/// A search for a gap passes at most this many bookings. After that it tries only the ends of lines.
const MAX_HOPS: u64 = 64;
/// Nothing is fitted before this many of a line's last bookings, which bounds what an insertion moves.
const MAX_LOOKBACK: usize = 2048;

#[derive(Clone, Copy)]
pub(super) struct Booking {
    pub(super) start: Time,
    length: u32,
    pub(super) job: u32,
}

impl Booking {
    pub(super) fn end(self) -> Time {
        self.start + Time::from(self.length)
    }
}

pub(super) struct Board<'a> {
    jobs: &'a Jobs,
    lines: Vec<Vec<Booking>>,
    /// The end of each line's last booking. Most probes read nothing else.
    ends: Vec<Time>,
    /// Steps taken so far.
    pub(super) work: u64,
}

impl<'a> Board<'a> {
    pub(super) fn new(jobs: &'a Jobs) -> Self {
        let mut counts = vec![0; jobs.line_count as usize];
        jobs.indices()
            .flat_map(|index| jobs.claims(index))
            .for_each(|claim| counts[claim.line as usize] += 1);
        let ends = vec![EMPTY; counts.len()];
        let work = (jobs.claim_count() + counts.len()) as u64;
        Self { jobs, lines: counts.into_iter().map(Vec::with_capacity).collect(), ends, work }
    }

    /// A board with every job booked at its start.
    pub(super) fn filled(jobs: &'a Jobs, starts: &[Time]) -> Self {
        let mut board = Self::new(jobs);
        for job in jobs.indices() {
            for claim in jobs.claims(job) {
                let start = starts[job as usize] + Time::from(claim.offset);
                board.lines[claim.line as usize].push(Booking { start, length: jobs.job(job).length, job });
            }
        }
        for (line, end) in board.lines.iter_mut().zip(&mut board.ends) {
            line.sort_unstable_by_key(|booking| booking.start);
            *end = end_of(line);
        }
        board.work += 4 * jobs.claim_count() as u64;
        board
    }

    pub(super) fn line(&self, line: u32) -> &[Booking] {
        &self.lines[line as usize]
    }

    /// A start from `start` on at which the job collides with nothing: the first, unless that is hard to
    /// find.
    pub(super) fn fit(&mut self, job: u32, mut start: Time) -> Time {
        let (claims, length) = (self.jobs.claims(job), self.jobs.job(job).length);
        let (mut hops, mut agreed) = (0, 0);
        for &claim in claims.iter().cycle() {
            let probe = self.jobs.probe(claim, length);
            self.work += 1;
            agreed += 1;
            if start + probe.from < self.ends[probe.line as usize] {
                let free = self.next_gap(&probe, start, &mut hops);
                if free != start {
                    (start, agreed) = (free, 1);
                }
            }
            if agreed == claims.len() {
                break;
            }
        }
        self.work += hops;
        start
    }

    fn next_gap(&mut self, probe: &Probe, mut start: Time, hops: &mut u64) -> Time {
        let line = &self.lines[probe.line as usize];
        self.work += 2;
        let mut next = first_ending_after(line, start + probe.from);
        if line.len() - next > MAX_LOOKBACK {
            next = line.len() - MAX_LOOKBACK;
            start = line[next - 1].end() - probe.from;
        }
        for booking in &line[next..] {
            if start + probe.until <= booking.start {
                break;
            }
            if *hops == MAX_HOPS {
                return end_of(line) - probe.from;
            }
            *hops += 1;
            start = booking.end() - probe.from;
        }
        start
    }

    pub(super) fn book(&mut self, job: u32, start: Time) {
        for claim in self.jobs.claims(job) {
            let booking =
                Booking { start: start + Time::from(claim.offset), length: self.jobs.job(job).length, job };
            let line = &mut self.lines[claim.line as usize];
            let place = first_ending_after(line, booking.start);
            line.insert(place, booking);
            self.ends[claim.line as usize] = end_of(line);
            self.work += edit_cost(line, place);
        }
    }

    pub(super) fn cancel(&mut self, job: u32, start: Time) {
        for claim in self.jobs.claims(job) {
            let line = &mut self.lines[claim.line as usize];
            let place = first_ending_after(line, start + Time::from(claim.offset));
            line.remove(place);
            self.ends[claim.line as usize] = end_of(line);
            self.work += edit_cost(line, place);
        }
    }
}

/// Before anything that a probe can ask about.
const EMPTY: Time = Time::MIN / 2;

fn end_of(line: &[Booking]) -> Time {
    line.last().map_or(EMPTY, |booking| booking.end())
}

fn edit_cost(line: &[Booking], place: usize) -> u64 {
    4 + (line.len() - place) as u64 / 16
}

/// Gallops back from the end, where a sweep does nearly all its work.
pub(super) fn first_ending_after(line: &[Booking], time: Time) -> usize {
    let (mut high, mut step) = (line.len(), 1);
    while high >= step && line[high - step].end() > time {
        high -= step;
        step *= 2;
    }
    let low = (high + 1).saturating_sub(step);
    low + line[low..high].partition_point(|booking| booking.end() <= time)
}
