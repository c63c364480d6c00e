//! Chooses a [`Plan`]. For each nest: the shapes of its products, the other blocks and the threads, the layouts, how
//! operands are fed, and how loops and the grid are walked.

mod blocks;
mod cycles;
mod describe;
mod early_loads;
mod fallbacks;
mod feeds;
mod fragments;
mod ingredients;
mod joins;
mod loops;
mod model;
mod named;
mod reuse;
mod scopes;
mod shapes;
mod sides;
mod slots;
mod stages;
mod traffic;
mod windows;

use std::collections::BTreeMap;

use cranelift_entity::EntitySet;
pub(super) use describe::{describe, location_of};
pub(super) use fallbacks::fallbacks;
pub(super) use model::estimate;
pub(super) use named::check_products_fit;
pub(super) use sides::{
    WIDEST_SIDE, deep_products, large_products_of_loads, pipelined_loops, reductions_of_wide_products,
    untiled_products,
};
use tegula_ir::index::MAX_SIZE;
use tegula_ir::{Axis, Kernel, OpId, TensorId, Value};

use self::scopes::Scopes;
use self::traffic::Traffic;
use super::Target;
use super::outline::{Item, Nest, Step, outline};
use super::plan::{NestPlan, Plan};
use super::snapshots::{find_snapshots, stored_by};
use crate::rewrite::{Merging, Splitting};
use crate::survey::{Survey, cone};
use crate::{Choices, parts};

/// One nest's plan so far, and what it is made from.
struct Planner<'a, 'k> {
    kernel: &'k Kernel,
    survey: &'a mut Survey<'k>,
    target: &'a Target,
    choices: &'a mut Choices,
    snapshots: &'a EntitySet<Value>,
    nest: &'a Nest,
    nest_name: &'k str,
    scopes: Scopes,
    stored: EntitySet<TensorId>,
    traffic: Traffic,
    /// Whether the blocks have been sized for [`reuse`].
    reuses: bool,
    plan: NestPlan,
}

pub(super) fn splitting(target: &Target, choices: &mut Choices) -> Splitting {
    let multiprocessors = u64::from(target.multiprocessors);
    let usual = Splitting {
        few_programs: multiprocessors,
        least_volume: 40_000,
        chunk_volume: 8192,
        partial_volume: 1 << 20,
        side_by_side: Some(32 * multiprocessors),
        products_run_alone: target.is_hopper(),
    };
    let usual = parts::decide_chunks(choices, usual);
    let eager = |chunk_volume| Splitting { least_volume: 2, chunk_volume, ..usual };
    choices.pick(usual, &[usual, usual, eager(8), eager(64)])
}

pub(super) fn merging(target: &Target, choices: &mut Choices) -> Merging {
    let longest_whole = target.max_threads() * blocks::MAX_PER_THREAD / 2;
    let usual = Merging { longest_whole, chunk: longest_whole / 2, ways: 32 };
    let eager = |chunk, ways| Merging { longest_whole: chunk, chunk, ways };
    choices.pick(usual, &[usual, eager(2, 4), eager(8, 2)])
}

pub(super) fn plan(
    mut survey: Survey<'_>,
    declared_tensors: usize,
    target: &Target,
    choices: &mut Choices,
) -> Plan {
    let (kernel, snapshots) = (survey.kernel, find_snapshots(&survey));
    let outline =
        outline(&survey, &snapshots, choices.pick(128 * u64::from(target.multiprocessors), &[0, u64::MAX]));
    let mut host_blocks = BTreeMap::new();
    size_host_blocks(&mut survey, &outline.steps, choices, &mut host_blocks);
    let host_lengths = survey.lengths.clone();
    let mut first_decision = 0;
    let mut plan_nest = |nest: &Nest, tiles_products: bool| {
        survey.lengths = host_lengths.clone();
        match tiles_products {
            true => first_decision = choices.mark(),
            false => choices.go_back_to(first_decision),
        }
        let mut planner = Planner {
            kernel,
            traffic: Traffic::of(&survey, nest),
            survey: &mut survey,
            target,
            choices,
            snapshots: &snapshots,
            nest,
            nest_name: parts::nest_name(kernel, &nest.region(), declared_tensors),
            scopes: Scopes::of(kernel, nest),
            stored: stored_by(kernel, &nest.region().ops),
            reuses: false,
            plan: NestPlan::default(),
        };
        planner.pin_observed_blocks();
        planner.size_pinned_blocks();
        planner.size_parent_blocks();
        if tiles_products {
            planner.shape_products();
        }
        planner.shape_reuse();
        planner.size_blocks();
        planner.name_blocks_and_threads();
        planner.plan_stages();
        planner.plan_feeds();
        planner.plan_loops();
        planner.plan_slots();
        planner.plan_traversal();
        planner.plan_interior();
        planner.plan_early_loads();
        (planner.fits_shared_memory(), planner.plan)
    };
    let best_that_fits = |nest| match plan_nest(nest, true) {
        (true, plan) => plan,
        (false, _) => plan_nest(nest, false).1,
    };
    let nests = outline.nests.iter().map(best_that_fits).collect();
    Plan { outline, snapshots, host_blocks, nests }
}

/// Each step of the host's costs launches, so a free block takes its whole span.
fn size_host_blocks(
    survey: &mut Survey<'_>,
    steps: &[Step],
    choices: &mut Choices,
    sizes: &mut BTreeMap<Axis, u64>,
) {
    for step in steps {
        let Step::Control(id, regions) = step else { continue };
        for split in survey.kernel.ops[*id].kind.splits() {
            if survey.lengths.block_size(split.block).is_none() {
                let size = choices.pick(MAX_SIZE.cast_unsigned(), &[16, 100]);
                survey.lengths.set_block(split.block, size);
                sizes.insert(split.block, size);
            }
        }
        regions.iter().for_each(|steps| size_host_blocks(survey, steps, choices, sizes));
    }
}

impl Planner<'_, '_> {
    fn set_block(&mut self, block: Axis, size: u64) {
        self.survey.lengths.set_block(block, size);
        self.plan.blocks.insert(block, size);
    }

    /// Whether `value` is worked out by each stage that needs it.
    fn is_lazy(&self, value: Value) -> bool {
        self.survey.is_pointwise(value) && !self.snapshots.contains(value)
    }

    /// `roots` and all that a stage works out or reads to get them.
    fn ingredients(&self, roots: impl IntoIterator<Item = Value>) -> Vec<Value> {
        cone(self.kernel, roots, |value| self.is_lazy(value))
    }

    /// Whether `value`, and the bounds of its axes, can be had ahead of time: with nothing that `is_late` accepts of
    /// the operations that keep values, and from memory that the nest does not change.
    fn is_foreseeable(&self, value: Value, is_late: impl Fn(OpId) -> bool) -> bool {
        let kernel = self.kernel;
        let axes = kernel.axes_of(value).iter().flat_map(|axis| kernel.lineage(axis));
        let bounds = axes.flat_map(|axis| [kernel.axes[axis].start, kernel.axes[axis].end]);
        self.ingredients(bounds.chain([value])).into_iter().all(|value| {
            let reads_own_stores = kernel
                .definition(value)
                .and_then(|op| op.access())
                .is_some_and(|access| self.stored.contains(access.tensor));
            let is_overwritten = |item: &Item| matches!(item, Item::Pass { to, .. } if to.contains(&value));
            match self.is_lazy(value) {
                true => !reads_own_stores,
                false if self.nest.items.iter().any(is_overwritten) => false,
                false => self.scopes.keeper(kernel, value).is_none_or(|keeper| !is_late(keeper)),
            }
        })
    }
}
