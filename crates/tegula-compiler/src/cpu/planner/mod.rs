//! Chooses a [`Plan`]: lanes and schedules, then block sizes, then buffers.

mod blocks;
mod companions;
mod cost;
mod describe;
mod fallbacks;
mod model;
mod named;
mod packing;
mod prefetches;
mod products;
mod rearrangements;
mod stages;
mod storage;
mod tiling;
mod windows;

use cranelift_entity::{EntitySet, SecondaryMap};
pub(super) use describe::describe;
pub(super) use fallbacks::fallbacks;
pub(super) use model::estimate;
pub(super) use products::{worth_flipping, worth_pairing};
use tegula_ir::{OpId, Value};

use super::Target;
use super::plan::{LONGEST_BLOCK, Plan};
use crate::rewrite::Splitting;
use crate::survey::Survey;
use crate::{Choices, parts};

/// The plan so far, and what it is made from.
struct Planner<'a> {
    survey: Survey<'a>,
    target: &'a Target,
    choices: &'a mut Choices,
    horizon: EntitySet<Value>,
    nests: SecondaryMap<OpId, Option<&'a str>>,
    /// The name of the axis that the lanes of stages other than products are pinned to.
    sweep_lanes: Option<String>,
    plan: Plan,
}

impl<'a> Planner<'a> {
    fn new(survey: Survey<'a>, target: &'a Target, choices: &'a mut Choices, plan: Plan) -> Self {
        let (horizon, nests) = (cost::find_horizon(&survey), SecondaryMap::new());
        Self { survey, target, choices, horizon, nests, sweep_lanes: None, plan }
    }
}

/// The same on every processor, because it decides how sums are grouped.
pub(super) fn splitting(choices: &mut Choices) -> Splitting {
    let usual = Splitting {
        few_programs: 16,
        least_volume: 32_768,
        chunk_volume: 16_384,
        partial_volume: 1 << 16,
        side_by_side: None,
        products_run_alone: false,
    };
    let usual = parts::decide_chunks(choices, usual);
    let eager = |chunk_volume| Splitting { least_volume: 2, chunk_volume, ..usual };
    choices.pick(usual, &[usual, eager(1), eager(7), eager(64)])
}

/// The kernel's author declared the first `declared_tensors`, and rewrites added the rest.
pub(super) fn plan(
    survey: Survey<'_>,
    declared_tensors: usize,
    target: &Target,
    choices: &mut Choices,
) -> Plan {
    let (kernel, class) = (survey.kernel, survey.class);
    let mut planner = Planner::new(survey, target, choices, Plan::default());
    planner.nests = named::name_nests(kernel, declared_tensors);
    planner.plan.threads = planner.decide_threads();
    let streaming = planner.decide_switch("stream", class.beyond_cache);
    planner.plan.streaming = planner.choices.pick(streaming, &[true, false]);
    planner.sweep_lanes = planner.decide_sweep_lanes();
    // Block sizes follow from the lanes, and then rule some lanes out.
    planner.plan_stages(true);
    planner.size_blocks();
    planner.plan_stages(false);
    planner.join_stores();
    planner.place_values();
    if planner.decide_switch("prefetch", true) {
        planner.plan_prefetches();
    }
    planner.plan.longest_block = planner.choices.pick(LONGEST_BLOCK, &[LONGEST_BLOCK, 100, 1000]);
    planner.plan
}
