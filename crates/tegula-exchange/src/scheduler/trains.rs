//! Runs transfers with the same claims back to back, as one job.
//!
//! A strided copy is hundreds of short transfers between the same two tiles. As a train they waste no cycle
//! between them, cost the search one job, and encode as one run.

use super::jobs::Jobs;
use crate::buckets::Buckets;
use crate::timing::Time;

/// Jobs, ordered so that those that could share a train are neighbours.
pub(super) struct Routes {
    order: Vec<u32>,
    /// Where each route ends in `order`.
    ends: Vec<u32>,
}

pub(super) struct Trains {
    pub(super) jobs: Jobs,
    /// The train of each original job.
    train_of: Vec<u32>,
}

impl Routes {
    /// `None` if too few jobs share a route for trains to be worth their memory.
    pub(super) fn of(jobs: &Jobs) -> Option<Self> {
        let keyed = jobs.indices().map(|index| {
            let ports = jobs.ports(index);
            let digest = jobs
                .claims(index)
                .iter()
                .fold(0u32, |digest, claim| (digest.rotate_left(5) ^ claim.line).wrapping_mul(0x9e37_79b1));
            (ports.first().map_or(0, |source| source.line), u64::from(digest) << 32 | u64::from(index))
        });
        let mut by_source = Buckets::new(jobs.port_count as usize, keyed);
        let is_free = |index| jobs.earlier(index).is_empty() && jobs.later(index).is_empty();
        let can_couple = |&first: &u64, &second: &u64| {
            first >> 32 == second >> 32
                && jobs.claims(first as u32) == jobs.claims(second as u32)
                && is_free(first as u32)
                && is_free(second as u32)
        };
        let mut routes = Self { order: Vec::with_capacity(jobs.len()), ends: Vec::new() };
        for source in by_source.keys() {
            by_source[source].sort_unstable();
            for route in by_source[source].chunk_by(can_couple) {
                routes.order.extend(route.iter().map(|&key| key as u32));
                routes.ends.push(routes.order.len() as u32);
            }
        }
        (2 * routes.ends.len() <= jobs.len()).then_some(routes)
    }

    /// Cuts each route into trains of about equal length: at most `limit`, unless one job is longer.
    pub(super) fn trains(&self, jobs: &Jobs, limit: Time) -> Trains {
        let limit = limit.clamp(1, u32::MAX.into()) as u64;
        let mut lengths: Vec<(u32, u32)> = Vec::new();
        let mut train_of = vec![0; jobs.len()];
        let mut first = 0;
        for &end in &self.ends {
            let route = &self.order[first..end as usize];
            first = end as usize;
            let total: u64 = route.iter().map(|&index| u64::from(jobs.job(index).length)).sum();
            let share = total.div_ceil(total.div_ceil(limit).max(1));
            let earlier_trains = lengths.len();
            for &index in route {
                let length = jobs.job(index).length;
                match lengths[earlier_trains..].last_mut() {
                    Some((_, sum))
                        if u64::from(*sum) < share && u64::from(*sum) + u64::from(length) <= limit =>
                    {
                        *sum += length;
                    }
                    _ => lengths.push((index, length)),
                }
                train_of[index as usize] = lengths.len() as u32 - 1;
            }
        }
        Trains { jobs: jobs.stretched(&lengths, |index| train_of[index as usize]), train_of }
    }
}

impl Trains {
    /// The start of each original job, given that of each train.
    pub(super) fn uncouple(&self, jobs: &Jobs, mut starts: Vec<Time>) -> Vec<Time> {
        let next_start = |index: u32| {
            let cursor = &mut starts[self.train_of[index as usize] as usize];
            std::mem::replace(cursor, *cursor + Time::from(jobs.job(index).length))
        };
        jobs.indices().map(next_start).collect()
    }
}
