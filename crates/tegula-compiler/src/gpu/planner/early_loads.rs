//! Starts the loads of later stages together with the first one's, so that a program waits for memory only once.

use tegula_ir::{OpKind, Value};

use super::Planner;

/// The registers that a thread may give to loads that it does not need yet.
const MAX_EARLY_WORDS: usize = 16;

impl Planner<'_, '_> {
    pub(super) fn plan_early_loads(&mut self) {
        let (kernel, plan) = (self.kernel, &self.plan);
        if !plan.products.is_empty() {
            return;
        }
        let (mut loads, mut words, mut is_first) = (Vec::new(), 0, true);
        for id in self.nest.region().ops {
            let op = &kernel.ops[id];
            let stage = match op.kind {
                OpKind::Store { .. } => &plan.stores[&id],
                OpKind::Reduce { .. } | OpKind::Scan { .. } | OpKind::Mma { .. } => {
                    &plan.values[&op.results[0]]
                }
                _ if op.kind.regions().is_empty() => continue,
                _ => break,
            };
            if !self.survey.domain(&op.kind).iter().all(|axis| self.covers(&stage.layout, axis)) {
                break;
            }
            let is_load = |&value: &Value| kernel.definition(value).is_some_and(|op| op.access().is_some());
            for load in self.ingredients(op.kind.operands()).into_iter().filter(is_load) {
                let early = (load, stage.layout.keeping(kernel.axes_of(load)));
                let more =
                    if is_first { 0 } else { (early.1.count() * kernel.dtype(load).bytes()).div_ceil(4) };
                let is_possible = self.is_foreseeable(load, |_| true) && !stage.relays.contains_key(&load);
                if is_possible && !loads.contains(&early) && words + more <= MAX_EARLY_WORDS {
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
}
