//! Keeps memory busy while a program makes its later passes over a row.
//!
//! The first pass waits for memory and the others for arithmetic. So the costliest of the others fetches the next
//! program's row, which the first pass will then find in the cache.

use cranelift_entity::EntitySet;
use tegula_ir::index::Atom;
use tegula_ir::{Axis, OpId, OpKind, Region, Split, Value};

use super::Planner;
use crate::cpu::plan::{Home, Prefetch, Schedule};
use crate::cpu::vectors;
use crate::survey::{Step, cone};

/// A page, since the processor's own fetching stops at the end of each.
const AHEAD_BYTES: u64 = 4096;
/// How many passes after a load's first are considered.
const LATER_PASSES: usize = 4;
const PREFETCHES_PER_TENSOR: usize = 2;

impl Planner<'_> {
    pub(super) fn plan_prefetches(&mut self) {
        let kernel = self.survey.kernel;
        kernel.walk(&kernel.body, &mut |_, op| {
            if let OpKind::Parallel { splits, body } = &op.kind {
                // Consecutive programs differ in their last block that has siblings.
                let has_siblings = |split: &&Split| {
                    self.survey.lengths.estimate(split.span) > self.survey.lengths.estimate(split.block)
                };
                if let Some(split) = splits.iter().rfind(has_siblings) {
                    self.prefetch_in(body, split.block);
                }
            }
        });
    }

    fn prefetch_in(&mut self, body: &Region, block: Axis) {
        let kernel = self.survey.kernel;
        let is_pass = |&id: &OpId| {
            let stage = &self.plan.stages[id];
            let runs_elsewhere = stage.producer.is_some() || stage.joins_next;
            stage.lane.is_some() && !runs_elsewhere && !matches!(stage.schedule, Schedule::Across(_))
        };
        let passes: Vec<OpId> = body.ops.iter().copied().filter(is_pass).collect();
        let mut fetched = EntitySet::new();
        for (number, &id) in passes.iter().enumerate() {
            for load in self.inputs(kernel.ops[id].kind.operands()) {
                if self.access_of(load).is_none() || !fetched.insert(load) {
                    continue;
                }
                let can_fetch =
                    |&&later: &&OpId| self.runs_along(later, load) && self.is_worth_fetching(load, block);
                if let Some(&later) = passes[number + 1..]
                    .iter()
                    .take(LATER_PASSES)
                    .filter(can_fetch)
                    .max_by_key(|&&later| self.slots_of(later))
                {
                    self.add_prefetch(later, load, Prefetch::NextBlock(block));
                } else if self.streams_long_rows(id, load) {
                    self.add_prefetch(id, load, Prefetch::Ahead(AHEAD_BYTES));
                }
            }
        }
    }

    /// A load that is written twice, or is a stencil's neighbour, would only fetch the same lines again.
    fn add_prefetch(&mut self, stage: OpId, load: Value, prefetch: Prefetch) {
        let tensor_of = |load| self.access_of(load).map(|access| access.tensor);
        let is_alike = |&&(other, _): &&(Value, Prefetch)| tensor_of(other) == tensor_of(load);
        if self.plan.stages[stage].prefetches.iter().filter(is_alike).count() < PREFETCHES_PER_TENSOR {
            self.plan.stages[stage].prefetches.push((load, prefetch));
        }
    }

    /// The work of one vector of a stage, now that some values have buffers.
    fn slots_of(&self, stage: OpId) -> u32 {
        let kernel = self.survey.kernel;
        let is_computed = |value| {
            self.plan.homes[value] == Home::Nowhere || self.plan.stages[stage].side_outputs.contains(&value)
        };
        let rank = self.survey.domain(&kernel.ops[stage].kind).len();
        let values = cone(kernel, kernel.ops[stage].kind.operands(), is_computed).into_iter();
        let slots = |value| if is_computed(value) { vectors::slots(&self.survey, value) } else { 1 };
        values.filter(|&value| self.survey.live_axes(value).len() == rank).map(slots).sum()
    }

    /// Whether `stage` visits the points of `load` in the order of memory.
    fn runs_along(&self, stage: OpId, load: Value) -> bool {
        let survey = &self.survey;
        let (Some(access), Some(lane)) = (self.access_of(load), self.plan.stages[stage].lane) else {
            return false;
        };
        survey.domain(&survey.kernel.ops[stage].kind) == survey.live_axes(load)
            && survey.step(access, lane) == Step::Adjacent
    }

    fn streams_long_rows(&self, stage: OpId, load: Value) -> bool {
        let length = self.plan.stages[stage].lane.map_or(0, |lane| self.survey.lengths.estimate(lane));
        let row_bytes = length.saturating_mul(self.survey.kernel.dtype(load).bytes() as u64);
        self.plan.streaming && self.runs_along(stage, load) && row_bytes >= 4 * AHEAD_BYTES
    }

    /// Whether the next block loads other elements, which are not in the core's own cache and would stay there.
    fn is_worth_fetching(&self, load: Value, block: Axis) -> bool {
        let (kernel, survey) = (self.survey.kernel, &self.survey);
        let of_block = [Atom::Position(block), Atom::Value(kernel.axes[block].start)];
        let moves = |&index: &Value| survey.forms.get(index).atoms().any(|atom| of_block.contains(&atom));
        let (bytes, cache) = (survey.bytes(load), self.target.l2_bytes);
        let blocks = survey.lengths.estimate(kernel.root(block)) / survey.lengths.estimate(block);
        self.access_of(load).is_some_and(|access| access.index.iter().any(moves))
            && bytes <= cache / 4
            && (self.plan.streaming || bytes.saturating_mul(blocks) > 4 * cache)
    }
}
