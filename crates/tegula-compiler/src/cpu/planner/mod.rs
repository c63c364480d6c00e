//! Chooses a [`Plan`]: lanes and schedules, then block sizes, then buffers.

mod blocks;
mod companions;
mod cost;
mod describe;
mod fallbacks;
mod prefetches;
mod products;
mod rearrangements;
mod stages;
mod storage;
mod tiling;

use cranelift_entity::EntitySet;
pub(super) use describe::describe;
pub(super) use fallbacks::fallbacks;
use tegula_ir::{Kernel, Value};

use super::Target;
use super::plan::Plan;
use crate::rewrite::Splitting;
use crate::survey::Survey;
use crate::{Choices, Class};

/// The plan so far, and what it is made from.
struct Planner<'a> {
    survey: Survey<'a>,
    target: &'a Target,
    choices: &'a mut Choices,
    horizon: EntitySet<Value>,
    plan: Plan,
}

/// The same on every processor, because it decides how sums are grouped.
pub(super) fn splitting(choices: &mut Choices) -> Splitting {
    let usual = Splitting {
        few_programs: 16,
        least_volume: 32_768,
        chunk_volume: 16_384,
        partial_volume: 1 << 16,
        side_by_side: None,
    };
    let eager = |chunk_volume| Splitting { least_volume: 2, chunk_volume, ..usual };
    choices.pick(usual, &[usual, eager(1), eager(7), eager(64)])
}

pub(super) fn plan(kernel: &Kernel, class: &Class, target: &Target, choices: &mut Choices) -> Plan {
    let plan = Plan { streaming: choices.pick(class.beyond_cache, &[true, false]), ..Plan::default() };
    let survey = Survey::new(kernel, class);
    let mut planner = Planner { horizon: cost::find_horizon(&survey), survey, target, choices, plan };
    // Block sizes follow from the lanes, and then rule some lanes out.
    planner.plan_stages();
    planner.size_blocks();
    planner.plan_stages();
    planner.join_stores();
    planner.place_values();
    planner.plan_prefetches();
    planner.plan
}
