//! Horizons that no schedule can beat.

use super::jobs::Jobs;
use crate::schedule::Bounds;
use crate::timing::Time;

/// Jobs that exclude one another: the soonest that any can begin, their cycles, and the least that follows.
#[derive(Clone, Copy)]
struct Queue {
    head: Time,
    load: Time,
    tail: Time,
}

impl Queue {
    const EMPTY: Self = Self { head: Time::MAX, load: 0, tail: Time::MAX };

    fn merge(self, other: Self) -> Self {
        Self {
            head: self.head.min(other.head),
            load: self.load + other.load,
            tail: self.tail.min(other.tail),
        }
    }

    fn bound(self) -> Time {
        if self.load == 0 { 0 } else { self.head + self.load + self.tail }
    }
}

/// `trust_order` says that every dependency of `jobs` is one that the rules demand.
pub(super) fn bounds(jobs: &Jobs, trust_order: bool) -> Bounds {
    let (port, structural, with_elements) = by_lines(jobs, |index| (jobs.job(index).release.into(), 0));
    let mut lower = with_elements;
    if trust_order && jobs.has_dependencies() {
        let chains = jobs.chains();
        let mut soonest = vec![0; jobs.len()];
        for index in jobs.in_dependency_order() {
            soonest[index as usize] = jobs.ready(index, &soonest);
        }
        (_, _, lower) = by_lines(jobs, |index| (soonest[index as usize], chains[index as usize]));
    }
    Bounds { port, structural, lower }
}

/// The busiest port's load, the bound from ports and single jobs, and that from elements as well.
///
/// `margins` gives a job's soonest start, and the cycles that must follow its finish.
fn by_lines(jobs: &Jobs, margins: impl Fn(u32) -> (Time, Time)) -> (Time, Time, Time) {
    let mut queues = vec![Queue::EMPTY; jobs.line_count as usize];
    let mut longest = 0;
    for index in jobs.indices() {
        let (job, (before, after)) = (jobs.job(index), margins(index));
        longest = longest.max(before + job.duration() + after);
        for claim in jobs.claims(index) {
            let offset = Time::from(claim.offset);
            let tail = Time::from(job.lag) - offset + after;
            let queue = &mut queues[claim.line as usize];
            *queue = queue.merge(Queue { head: before + offset, load: job.length.into(), tail });
        }
    }
    let (ports, elements) = queues.split_at(jobs.port_count as usize);
    let port_load = ports.iter().map(|queue| queue.load).max().unwrap_or(0);
    let by_ports = ports.iter().map(|queue| queue.bound()).fold(longest, Time::max);
    let by_elements = elements.as_chunks().0.iter().map(|&[sends, landings]| sends.merge(landings).bound());
    (port_load, by_ports, by_elements.fold(by_ports, Time::max))
}
