//! Lays out the results of gathers, orders, and reductions and scans of tuples.

use tegula_ir::{AxisSet, OpId, OpKind};

use super::Planner;
use super::cost::{Extra, cheapest};
use super::stages::ACROSS_LANES_SLOTS;
use crate::cpu::plan::Stage;

/// For each element, which these take one at a time.
const GATHER_SLOTS: f64 = 6.0;
const ORDER_SLOTS: f64 = 8.0;

impl Planner<'_> {
    pub(super) fn plan_rearrangement(&mut self, id: OpId, is_final: bool) {
        let (op, survey) = (&self.survey.kernel.ops[id], &self.survey);
        let (values, kept) = (self.inputs(op.kind.operands()), survey.live_axes(op.results[0]));
        let best_of =
            |axes: &AxisSet| cheapest(axes, |lane| self.sweep_cost(&values, lane, Extra::default()));
        let (lane, grain, cost) = match op.kind {
            OpKind::Gather { index, .. } => {
                // Lowering copies vectors along the axes that the index lacks, so one of those must be the grain.
                let grain =
                    best_of(&kept.difference(&survey.live_axes(index))).or(best_of(&kept)).map(|best| best.0);
                (grain, grain, GATHER_SLOTS)
            }
            OpKind::Order { axis, ranks, .. } => (Some(axis), Some(ranks), ORDER_SLOTS),
            OpKind::Combine { axis, ref join, .. } => {
                let (domain, joining) = (survey.domain(&op.kind), join.ops.len() as f64);
                let along = match kept.contains(axis) {
                    true => Extra {
                        each_vector: 2.0 * joining * f64::from(self.width(&values).ilog2()),
                        ..Extra::default()
                    },
                    false => Extra {
                        each_vector: joining,
                        each_row: ACROSS_LANES_SLOTS * joining,
                        transposes: false,
                    },
                };
                let across = Extra { each_vector: joining, ..Extra::default() };
                let best = cheapest(&domain, |lane| {
                    self.sweep_cost(&values, lane, if lane == axis { along } else { across })
                });
                let mut lane = best.map(|best| best.0);
                if is_final {
                    lane = self.choices.pick(lane, &domain.iter().map(Some).collect::<Vec<_>>());
                }
                (lane, lane, best.map_or(1.0, |best| best.1))
            }
            _ => return,
        };
        let grain = grain.filter(|&grain| kept.contains(grain)).or(kept.iter().next_back());
        op.results.iter().for_each(|&result| self.plan.grains[result] = grain);
        let lane = lane.filter(|&lane| !self.survey.lengths.is_unit(lane));
        self.plan.stages[id] = Stage { lane, cost, ..Stage::default() };
    }
}
