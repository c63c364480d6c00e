//! Lets neighbouring stores share their loops, and so the loads and arithmetic that they have in common.

use tegula_ir::index::Polynomial;
use tegula_ir::{Access, AxisOrigin, AxisSet, OpId, OpKind, Region, TensorRole, Value, Write};

use super::Planner;

/// More streams than this would crowd the registers and the write buffers.
const MAX_STORES: usize = 4;

impl Planner<'_> {
    pub(super) fn join_stores(&mut self) {
        self.join_stores_in(&self.survey.kernel.body, &AxisSet::new());
    }

    /// `independent` are the blocks whose every index acts as a program of its own.
    fn join_stores_in(&mut self, region: &Region, independent: &AxisSet) {
        let kernel = self.survey.kernel;
        let mut group: Vec<OpId> = Vec::new();
        for &id in &region.ops {
            match &kernel.ops[id].kind {
                OpKind::Store { write: Write::Exclusive | Write::Scatter, .. } => {
                    let can_join = group.len() < MAX_STORES
                        && group.iter().all(|&earlier| self.can_share_loops(earlier, id, independent));
                    if !(can_join && self.choices.pick(true, &[true, false])) {
                        group.clear();
                    }
                    if let Some(&previous) = group.last() {
                        (self.plan.stages[previous].joins_next, self.plan.stages[previous].companions) =
                            (true, Vec::new());
                    }
                    self.plan.stages[id].companions.clone_from(&group);
                    group.push(id);
                }
                OpKind::Load { access, .. } if kernel.tensors[access.tensor].role == TensorRole::Input => {}
                OpKind::Constant(_) | OpKind::Index(_) | OpKind::Broadcast(_) | OpKind::Map(..) => {}
                other => {
                    group.clear();
                    let is_free = |&block: &_| {
                        matches!(kernel.axes[block].origin, AxisOrigin::Block { pinned: None, .. })
                    };
                    let blocks = other.splits().iter().map(|split| split.block).filter(is_free);
                    let inner = blocks
                        .filter(|_| matches!(other, OpKind::Parallel { .. }))
                        .chain(independent.iter())
                        .collect();
                    other.regions().into_iter().for_each(|region| self.join_stores_in(region, &inner));
                }
            }
        }
    }

    fn can_share_loops(&self, first: OpId, second: OpId, independent: &AxisSet) -> bool {
        let [first_op, second_op] = [first, second].map(|id| &self.survey.kernel.ops[id].kind);
        let (Some(earlier), Some(later)) = (first_op.access(), second_op.access()) else { return false };
        let (domain, lane) = (self.survey.domain(first_op), self.plan.stages[first].lane);
        lane.is_some()
            && lane == self.plan.stages[second].lane
            && domain == self.survey.domain(second_op)
            && (earlier.tensor != later.tensor
                || domain.is_subset(independent)
                || self.are_disjoint(earlier, later))
    }

    /// Whether some index of one access lies between the other's, or a whole axis beyond them.
    fn are_disjoint(&self, first: &Access, second: &Access) -> bool {
        let (kernel, forms) = (self.survey.kernel, &self.survey.forms);
        let differ = |(&left, &right): (&Value, &Value)| {
            let axes = self.survey.live_axes(left);
            let axis =
                axes.iter().next().filter(|_| axes.len() == 1 && axes == self.survey.live_axes(right))?;
            let slope = self
                .survey
                .slope(left, axis)
                .filter(|&slope| slope > 0 && Some(slope) == self.survey.slope(right, axis))?;
            let distance = forms.get(right).minus(&forms.get(left));
            let length = forms.get(kernel.axes[axis].end).minus(&forms.get(kernel.axes[axis].start));
            let is_between = distance
                .as_constant()
                .is_some_and(|distance| distance.unsigned_abs() < slope.unsigned_abs() && distance != 0);
            // A small slope keeps the indices from wrapping onto each other.
            Some(slope <= 1024 && (is_between || distance == length.times(&Polynomial::constant(slope))))
        };
        first.index.iter().zip(&second.index).any(|pair| differ(pair) == Some(true))
    }
}
