//! Spends a budget of work: up to half on first schedules, and the rest on repairing the best of them.

use std::cmp::Reverse;

use super::Attempt;
use super::board::Board;
use super::jobs::Jobs;
use super::repair::repair;
use super::sweep::{Choosers, sweep};
use super::trains::Routes;
use super::waves::in_waves;
use crate::schedule::Bounds;

/// A way to make a first schedule.
#[derive(Clone, Copy)]
enum Method {
    Sweep(Choosers),
    Waves,
    LongestFirst,
}

/// Tried in turn after the usual sweep. No one method is best on all phases of real programs.
const OTHER_METHODS: [Method; 4] =
    [Method::Waves, Method::LongestFirst, Method::Sweep(Choosers::Busiest), Method::Sweep(Choosers::Both)];

/// After trains as long as their routes, those of at most the port bound over each of these are tried.
const TRAIN_DIVISORS: [i64; 2] = [8, 32];

/// Setting up a repair takes a few steps for each claim, so with fewer than this left it cannot pay.
const MIN_REPAIR_STEPS_PER_CLAIM: u64 = 16;

struct Search {
    bounds: Bounds,
    budget: u64,
    work: u64,
    /// What the last usual sweep took, as a guide to the next first schedule.
    steps_per_claim: u64,
}

pub(super) fn search(jobs: &Jobs, bounds: Bounds, budget: u64) -> Attempt {
    let mut search = Search { bounds, budget, work: 0, steps_per_claim: 0 };
    let attempt = match Routes::of(jobs) {
        Some(routes) => search.with_trains(jobs, &routes),
        None => search.best_first_schedule(jobs),
    };
    let attempt = search.repair(jobs, attempt);
    Attempt { work: search.work, ..attempt }
}

impl Search {
    fn with_trains(&mut self, jobs: &Jobs, routes: &Routes) -> Attempt {
        let mut trains = routes.trains(jobs, self.bounds.port);
        let mut best = self.best_first_schedule(&trains.jobs);
        let mut last_count = trains.jobs.len();
        for divisor in TRAIN_DIVISORS {
            if !self.is_worth_another(&best, &trains.jobs) {
                break;
            }
            let shorter = routes.trains(jobs, self.bounds.port / divisor);
            if shorter.jobs.len() > last_count && self.is_worth_another(&best, &shorter.jobs) {
                last_count = shorter.jobs.len();
                let attempt = self.best_first_schedule(&shorter.jobs);
                if attempt.horizon < best.horizon {
                    (best, trains) = (attempt, shorter);
                }
            }
        }
        let best = self.repair(&trains.jobs, best);
        Attempt { starts: trains.uncouple(jobs, best.starts), ..best }
    }

    /// Whether to make one more first schedule of `jobs`.
    fn is_worth_another(&self, best: &Attempt, jobs: &Jobs) -> bool {
        let estimate = self.steps_per_claim * jobs.claim_count() as u64;
        best.horizon > self.bounds.lower && self.work + estimate <= self.budget / 2
    }

    fn best_first_schedule(&mut self, jobs: &Jobs) -> Attempt {
        let mut best = sweep(jobs, Choosers::Busy);
        self.work += best.work;
        self.steps_per_claim = best.work / jobs.claim_count().max(1) as u64;
        for method in OTHER_METHODS {
            if self.is_worth_another(&best, jobs)
                && let Some(attempt) = self.apply(method, jobs)
            {
                self.work += attempt.work;
                if attempt.horizon < best.horizon {
                    best = attempt;
                }
            }
        }
        best
    }

    fn apply(&mut self, method: Method, jobs: &Jobs) -> Option<Attempt> {
        let order = match method {
            Method::Sweep(choosers) => return Some(sweep(jobs, choosers)),
            _ if jobs.has_dependencies() => return None,
            Method::Waves => in_waves(jobs, longest_first(jobs), self.budget / 8, &mut self.work)?,
            Method::LongestFirst => longest_first(jobs),
        };
        Some(first_fit(jobs, &order))
    }

    fn repair(&mut self, jobs: &Jobs, attempt: Attempt) -> Attempt {
        let left = self.budget.saturating_sub(self.work);
        if attempt.horizon <= self.bounds.lower
            || left < MIN_REPAIR_STEPS_PER_CLAIM * jobs.claim_count() as u64
        {
            return attempt;
        }
        let repaired = repair(jobs, attempt.starts, self.bounds.lower, left);
        self.work += repaired.work;
        repaired
    }
}

fn longest_first(jobs: &Jobs) -> Vec<u32> {
    let mut order = Vec::from_iter(jobs.indices());
    order.sort_by_key(|&job| Reverse(jobs.job(job).length));
    order
}

/// Books jobs without dependencies in the given order, each as early as it fits.
fn first_fit(jobs: &Jobs, order: &[u32]) -> Attempt {
    let mut board = Board::new(jobs);
    let mut starts = vec![0; jobs.len()];
    for &job in order {
        starts[job as usize] = board.fit(job, jobs.job(job).release.into());
        board.book(job, starts[job as usize]);
    }
    Attempt::new(jobs, starts, board.work)
}
