//! Starts loads before they are needed, so that a program waits for memory fewer times: those of later stages together
//! with the first one's, and those of several steps of a loop together.

use tegula_ir::{OpId, OpKind, Value};

use super::Planner;
use crate::gpu::layout::Layout;
use crate::gpu::plan::{Batch, Stage};

/// The registers that a thread may give to loads that it does not need yet: of later stages, and of later steps.
const MAX_EARLY_WORDS: usize = 16;
const MAX_BATCH_WORDS: usize = 48;
/// A batch has a copy of the loop's body for each step. These bound its steps, and the operations of all the copies.
const MAX_STEPS: usize = 16;
const MAX_BATCH_OPERATIONS: usize = 1024;
/// With more threads than this on a multiprocessor, they hide each other's waits.
const FEW_THREADS: u64 = 1024;

impl Planner<'_, '_> {
    pub(super) fn plan_early_loads(&mut self) {
        if !self.plan.products.is_empty() {
            return;
        }
        self.scopes.ops.clone().into_iter().for_each(|id| self.plan_batch(id));
        let (mut loads, mut words, mut is_first) = (Vec::new(), 0, true);
        for id in self.nest.region().ops {
            let op = &self.kernel.ops[id].kind;
            let Some(stage) = self.stage_of(id) else {
                if op.regions().is_empty() { continue } else { break }
            };
            if !self.survey.domain(op).iter().all(|axis| self.covers(&stage.layout, axis)) {
                break;
            }
            for early in self.loads_for(&op.operands(), stage, |_| true) {
                let more = if is_first { 0 } else { self.count_words(&early) };
                if !loads.contains(&early) && words + more <= MAX_EARLY_WORDS {
                    words += more;
                    loads.push(early);
                }
            }
            is_first = false;
        }
        if self.choices.pick(words > 0, &[true, false]) {
            self.plan.early_loads = loads;
        }
    }

    fn plan_batch(&mut self, serial: OpId) {
        let kernel = self.kernel;
        let OpKind::Serial { split, body, .. } = &kernel.ops[serial].kind else { return };
        let stages = body
            .ops
            .iter()
            .filter_map(|&id| Some((kernel.ops[id].kind.operands().to_vec(), self.stage_of(id)?)));
        let carries = body
            .results
            .iter()
            .zip(&body.params)
            .map(|(&next, carry)| (vec![next], &self.plan.values[carry]));
        let (mut loads, mut widest) = (Vec::new(), 1);
        for (roots, stage) in stages.chain(carries) {
            widest = stage.layout.count().max(widest);
            for early in self.loads_for(&roots, stage, |keeper| self.scopes.is_within(keeper, serial)) {
                let is_whole = self.survey.live_axes(early.0).iter().all(|axis| self.covers(&early.1, axis));
                if is_whole
                    && self
                        .scopes
                        .keeper(kernel, early.0)
                        .is_some_and(|load| self.scopes.is_within(load, serial))
                    && !loads.contains(&early)
                {
                    loads.push(early);
                }
            }
        }
        let words: usize = loads.iter().map(|load| self.count_words(load)).sum();
        if words == 0 || body.ops.iter().any(|&id| !kernel.ops[id].kind.regions().is_empty()) {
            return;
        }
        let lengths = &self.survey.lengths;
        let count = lengths.estimate(split.span).div_ceil(lengths.estimate(split.block));
        let room = (MAX_BATCH_WORDS / words).min(MAX_BATCH_OPERATIONS / (widest * body.ops.len()));
        let threads = self.count_programs().saturating_mul(self.plan.threads.into());
        let is_idle = threads <= FEW_THREADS * u64::from(self.target.multiprocessors);
        let usual = if is_idle && !self.target.wants_short_code() {
            count.min(room.min(MAX_STEPS) as u64)
        } else {
            1
        };
        let steps = self.choices.pick(usual, &[1, 2, 3]);
        if steps > 1 {
            self.plan.batches.insert(serial, Batch { steps, loads });
        }
    }

    fn stage_of(&self, id: OpId) -> Option<&Stage> {
        let op = &self.kernel.ops[id];
        match op.kind {
            OpKind::Store { .. } => self.plan.stores.get(&id),
            OpKind::Reduce { .. } | OpKind::Scan { .. } | OpKind::Mma { .. } => {
                self.plan.values.get(&op.results[0])
            }
            _ => None,
        }
    }

    /// The [foreseeable](Self::is_foreseeable) loads that `stage` makes for `roots`, in the layouts that it makes them in.
    fn loads_for(
        &self,
        roots: &[Value],
        stage: &Stage,
        is_late: impl Fn(OpId) -> bool,
    ) -> Vec<(Value, Layout)> {
        let is_early = |&value: &Value| {
            self.kernel.definition(value).is_some_and(|op| op.access().is_some())
                && self.is_foreseeable(value, &is_late)
                && !stage.relays.contains_key(&value)
        };
        let loads = self.ingredients(roots.iter().copied()).into_iter().filter(is_early);
        loads.map(|load| (load, stage.layout.keeping(self.kernel.axes_of(load)))).collect()
    }

    fn count_words(&self, (load, layout): &(Value, Layout)) -> usize {
        (layout.count() * self.kernel.dtype(*load).bytes()).div_ceil(4)
    }
}
