//! The cost model: a plan's time, from counted work and the target.
//!
//! It walks the loops that lowering will make, and counts the instructions of each stage, its ragged edges, its traffic
//! at each level of cache, and the share of a nest that falls to the busiest thread.

mod folds;
mod pieces;
mod rates;
mod sweeps;
mod work;

use cranelift_entity::SecondaryMap;
use tegula_ir::{Axis, AxisOrigin, OpId, OpKind, Region, Split};

use self::pieces::Pieces;
use self::rates::*;
use self::work::{Caches, Data, Work};
use super::Planner;
use crate::Choices;
use crate::cpu::Target;
use crate::cpu::plan::{Home, Plan, Schedule};
use crate::survey::Survey;

/// As lowering and the runtime have them.
const NANOSECONDS_PER_THREAD: f64 = 2000.0;
const PLENTY_OF_PROGRAMS: u64 = 8;

struct Model<'a> {
    /// It knows what each operation costs, and has the plan.
    planner: &'a Planner<'a>,
    caches: Caches,
    /// The sizes of blocks in this launch, where threads have shrunk them.
    shrunk: SecondaryMap<Axis, Option<u64>>,
    /// None inside a nest.
    threads: Option<u64>,
    most_threads_used: f64,
}

/// The nanoseconds that a launch takes, with each extent at the end of its class in `survey`.
pub(in crate::cpu) fn estimate(mut survey: Survey<'_>, plan: &Plan, target: &Target, threads: u64) -> f64 {
    plan.set_blocks(&mut survey.lengths);
    let (body, mut choices) = (&survey.kernel.body, Choices::best());
    let planner = Planner::new(survey, target, &mut choices, plan.clone());
    let caches = [target.l1_bytes, target.l2_bytes, target.last_level_bytes].map(|bytes| bytes as f64);
    let threads = Some(plan.threads.map_or(threads, |most| most.min(threads)));
    let mut model =
        Model { planner: &planner, caches, shrunk: SecondaryMap::new(), threads, most_threads_used: 1.0 };
    let (work, [l1, l2, last]) = (model.region(body), caches);
    work.launch_cycles(&[l1 * model.most_threads_used, l2 * model.most_threads_used, last])
        / CYCLES_PER_NANOSECOND
}

impl Model<'_> {
    fn region(&mut self, region: &Region) -> Work {
        let (mut work, plan) = (Work::default(), &self.planner.plan);
        for &id in &region.ops {
            if let Some(more) = self.operation(id) {
                work = work.then(more.reusing(|data| matches!(data, Data::Scratch(_))), &self.caches);
            }
        }
        let is_copied = |&&yielded: &&_| !matches!(plan.homes[yielded], Home::Carry(_));
        for (&yielded, &carry) in region.results.iter().zip(&region.params).filter(|pair| is_copied(&pair.0))
        {
            work = work.then(
                self.fill(yielded, carry).reusing(|data| matches!(data, Data::Scratch(_))),
                &self.caches,
            );
        }
        work
    }

    fn operation(&mut self, id: OpId) -> Option<Work> {
        let (op, plan) = (&self.planner.survey.kernel.ops[id], &self.planner.plan);
        let stage = &plan.stages[id];
        Some(match (&op.kind, &stage.schedule, stage.lane) {
            (OpKind::Parallel { splits, body }, ..) if self.threads.is_some() => self.nest(splits, body),
            (OpKind::Parallel { body, .. } | OpKind::Serial { body, .. }, ..) => {
                self.looped(op.kind.splits(), body)
            }
            (OpKind::If { .. }, ..) => {
                let arms: Vec<Work> = op.kind.regions().into_iter().map(|arm| self.region(arm)).collect();
                arms.into_iter().max_by(|left, right| left.cycles.total_cmp(&right.cycles))?
            }
            (_, Schedule::Across(tiling), Some(lane)) => self.across(id, lane, tiling),
            (_, Schedule::Along { jam }, Some(lane)) => self.along(id, lane, jam),
            (OpKind::Store { .. }, ..) if stage.joins_next => return None,
            _ if stage.cost > 0.0 => self.sweep(id),
            _ => {
                let value = op.results.first().filter(|&&value| plan.homes[value] == Home::Buffer)?;
                self.fill(*value, *value)
            }
        })
    }

    fn looped(&mut self, splits: &[Split], body: &Region) -> Work {
        let mut work = self.region(body);
        work.cycles += PROGRAM_CYCLES;
        splits
            .iter()
            .rev()
            .fold(work, |work, &split| work.repeat(self.trips(split), Some(split.block), &self.caches))
    }

    fn nest(&mut self, splits: &[Split], body: &Region) -> Work {
        let offered = self.threads.take().unwrap_or(1);
        let mut work = self.looped(splits, body);
        let worthwhile = (work.cycles / CYCLES_PER_NANOSECOND / NANOSECONDS_PER_THREAD).ceil() as u64;
        let threads = offered.min(worthwhile).max(1);
        if self.balance(splits, threads) {
            work = self.looped(splits, body);
        }
        self.threads = Some(offered);

        let programs: f64 = splits.iter().map(|&split| self.trips(split)).product();
        let threads = programs.min(threads as f64);
        if threads <= 1.0 {
            return work;
        }
        self.most_threads_used = self.most_threads_used.max(threads);
        // A program of whole blocks is larger than the mean one.
        let whole = |split: &Split| self.size(split.block).min(self.lengths().estimate(split.span)) as f64;
        let largest: f64 =
            splits.iter().map(|split| whole(split) / self.pieces(split.block).mean()).product();
        let share = (programs / threads).ceil().max(largest) / programs;
        let mut work = work.shared(share, threads);
        work.cycles += FORK_CYCLES;
        work
    }

    /// Shrinks blocks as the launch will, until each thread has as many programs. Tells whether any changed.
    fn balance(&mut self, splits: &[Split], threads: u64) -> bool {
        let (lengths, plan) = (&self.planner.survey.lengths, &self.planner.plan);
        let shrinking = |split: &Split| plan.blocks[split.block]?.shrinking;
        let size = |split: &Split, count: u64| {
            let even = |granule| lengths.estimate(split.span).div_ceil(count).next_multiple_of(granule);
            shrinking(split).map_or(u64::MAX, |shrinking| even(shrinking.granule)).min(self.size(split.block))
        };
        let cost = |counts: &Vec<u64>| {
            let padded = |(split, &count)| Some(size(split, count) + shrinking(split)?.overhead);
            splits.iter().zip(counts).filter_map(padded).fold(1, u64::saturating_mul)
        };
        let mut counts: Vec<u64> = splits.iter().map(|&split| self.trips(split).ceil() as u64).collect();
        loop {
            let programs = counts.iter().copied().fold(1, u64::saturating_mul);
            let with_one_more = |number: usize| {
                let mut counts = counts.clone();
                counts[number] += 1;
                counts
            };
            let options =
                (0..splits.len()).filter(|&number| shrinking(&splits[number]).is_some()).map(with_one_more);
            match options.min_by_key(cost) {
                Some(best) if programs % threads != 0 && programs < PLENTY_OF_PROGRAMS * threads => {
                    counts = best
                }
                _ => break,
            }
        }
        let sizes: Vec<u64> = splits.iter().zip(counts).map(|(split, count)| size(split, count)).collect();
        let mut has_changed = false;
        for (split, size) in splits.iter().zip(sizes) {
            has_changed |= size < self.size(split.block).min(lengths.estimate(split.span));
            self.shrunk[split.block] = Some(size);
        }
        has_changed
    }

    fn lengths(&self) -> &crate::lengths::Lengths<'_> {
        &self.planner.survey.lengths
    }

    fn size(&self, block: Axis) -> u64 {
        self.shrunk[block].or(self.lengths().block_size(block)).unwrap_or(1)
    }

    fn trips(&self, split: Split) -> f64 {
        self.pieces(split.span).count(self.size(split.block))
    }

    fn pieces(&self, axis: Axis) -> Pieces {
        match self.planner.survey.kernel.axes[axis].origin {
            AxisOrigin::Block { parent, .. } => self.pieces(parent).cut(self.size(axis)),
            AxisOrigin::Alias(parent) => self.pieces(parent),
            AxisOrigin::Whole | AxisOrigin::Range(_) => Pieces::whole(self.lengths().estimate(axis)),
        }
    }
}
