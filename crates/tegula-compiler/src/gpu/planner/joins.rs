//! Stages that go along a long axis together, where each would otherwise make a pass of its own.

use tegula_ir::{OpId, OpKind, Value};

use super::Planner;

/// The most reductions in one sweep. Each holds registers throughout.
const MAX_JOINED: usize = 4;

impl Planner<'_, '_> {
    /// A scan that would go to memory is stored as it goes, if the next stage is a store that alone needs it.
    pub(super) fn join_scans(&mut self) {
        let kernel = self.kernel;
        for (place, &id) in self.scopes.ops.iter().enumerate() {
            let (OpKind::Scan { value, .. }, &[scan]) = (&kernel.ops[id].kind, &kernel.ops[id].results[..])
            else {
                continue;
            };
            let is_stage = |&&id: &&OpId| !matches!(kernel.ops[id].results[..], [result] if self.is_lazy(result) || kernel.as_constant(result).is_some());
            let Some(&store) = self.scopes.ops[place + 1..].iter().find(is_stage) else { continue };
            let op = &kernel.ops[store].kind;
            let OpKind::Store { access, .. } = op else { continue };
            let is_spoiled = |value: Value| {
                kernel
                    .definition(value)
                    .and_then(OpKind::access)
                    .is_some_and(|load| load.tensor == access.tensor && load.index != access.index)
            };
            if self.plan.in_memory.contains(&scan)
                && self.scopes.region_of(store) == self.scopes.region_of(id)
                && self.survey.domain(op) == self.survey.live_axes(scan)
                && !self.ingredients([*value]).into_iter().any(is_spoiled)
                && self.readers(scan) == [store]
            {
                self.plan.joined_scans.insert(id, store);
            }
        }
    }

    /// Reductions that sweep the same loads in the same way, as a sum and a sum of squares do, make them once.
    pub(super) fn join_reductions(&mut self) {
        let is_swept = |id: &OpId| {
            let op = &self.kernel.ops[*id];
            matches!(op.kind, OpKind::Reduce { .. } | OpKind::Mma { .. })
                && !self.plan.products.contains_key(id)
                && !self.plan.in_memory.contains(&op.results[0])
                && !self
                    .survey
                    .domain(&op.kind)
                    .iter()
                    .all(|axis| self.covers(&self.plan.values[&op.results[0]].layout, axis))
        };
        let mut groups: Vec<Vec<OpId>> = Vec::new();
        for id in self.scopes.ops.iter().copied().filter(is_swept) {
            match groups.last_mut().filter(|group| group.len() < MAX_JOINED && self.can_join(group[0], id)) {
                Some(group) => group.push(id),
                None => groups.push(vec![id]),
            }
        }
        for group in groups.into_iter().filter(|group| group.len() > 1) {
            if self.choices.pick(true, &[true, false]) {
                self.plan.joined_reductions.extend(group[1..].iter().map(|&later| (later, group[0])));
            }
        }
    }

    fn can_join(&self, first: OpId, later: OpId) -> bool {
        let kernel = self.kernel;
        let form = |id: OpId| {
            let (op, result) = (&kernel.ops[id].kind, kernel.ops[id].results[0]);
            let stage = &self.plan.values[&result];
            (self.scopes.region_of(id), self.survey.domain(op), self.survey.live_axes(result), &stage.layout)
        };
        let [own, others] = [later, first].map(|id| self.ingredients(kernel.ops[id].kind.operands()));
        let is_shared_load = |value: &Value| {
            matches!(kernel.definition(*value), Some(OpKind::Load { .. }))
                && self.survey.live_axes(*value) == self.survey.domain(&kernel.ops[first].kind)
                && others.contains(value)
        };
        let is_late =
            |keeper: OpId| self.scopes.ops.iter().skip_while(|&&id| id != first).any(|&id| id == keeper);
        form(first) == form(later)
            && self.nest.is_entered_together(first, later)
            && own.iter().any(is_shared_load)
            && kernel.ops[later]
                .kind
                .operands()
                .into_iter()
                .all(|operand| self.is_foreseeable(operand, is_late))
    }
}
