//! Chooses each stage's lane axis.
//!
//! A stage takes the axis that is cheapest given how its operands lie. A product decides how its result lies, and
//! so what everything after it costs: with lanes along the queries, attention's softmax needs no sums across
//! lanes, and its second product no packing. So the products' choices are tried together.

use tegula_ir::{Axis, AxisSet, Op, OpId, OpKind, Region, Value};

use super::Planner;
use super::cost::{Extra, cheapest};
use crate::cpu::plan::{Schedule, Stage};

/// The first products try their two best axes in every combination. Later ones take their best.
const PRODUCTS_TRIED_TOGETHER: usize = 4;
/// Combining the lanes of a vector into one value.
pub(super) const ACROSS_LANES_SLOTS: f64 = 24.0;

/// Where a pass over the kernel has got to.
struct Pass {
    /// For each product to come, a bit that says to take its second-best axis.
    alternatives: usize,
    /// Whether random choices apply.
    is_final: bool,
    /// The blocks of the loops around the current operation.
    loops: Vec<Axis>,
    total_cost: f64,
}

impl Planner<'_> {
    pub(super) fn plan_stages(&mut self, is_draft: bool) {
        let kernel = self.survey.kernel;
        let mut products = 0;
        kernel
            .walk(&kernel.body, &mut |_, op| products += usize::from(matches!(op.kind, OpKind::Mma { .. })));
        let mut run = |alternatives, is_final: bool| {
            self.choices.set_drafting(is_draft || !is_final);
            self.plan.grains.clear();
            let mut pass = Pass { alternatives, is_final, loops: Vec::new(), total_cost: 0.0 };
            self.plan_region(&kernel.body, &mut pass);
            pass.total_cost
        };
        let combinations = (0..1 << products.min(PRODUCTS_TRIED_TOGETHER)).filter(|_| products > 0);
        let best = combinations
            .map(|bits| (bits, run(bits, false)))
            .min_by(|left, right| left.1.total_cmp(&right.1));
        run(best.map_or(0, |(bits, _)| bits), true);
        self.choices.set_drafting(false);
    }

    fn plan_region(&mut self, region: &Region, pass: &mut Pass) {
        let kernel = self.survey.kernel;
        for &id in &region.ops {
            let op = &kernel.ops[id];
            match op.kind {
                OpKind::Store { .. } | OpKind::Reduce { .. } | OpKind::Scan { .. } | OpKind::Mma { .. } => {
                    self.plan_stage(id, region, pass);
                }
                OpKind::Gather { .. } | OpKind::Order { .. } | OpKind::Combine { .. } => {
                    self.plan_rearrangement(id, pass.is_final)
                }
                _ => self.plan_control(op, pass),
            }
        }
    }

    /// A carry, or a branch's result, lies as the value that is yielded for it does.
    fn plan_control(&mut self, op: &Op, pass: &mut Pass) {
        let outer_loops = pass.loops.len();
        pass.loops.extend(op.kind.splits().iter().map(|split| split.block));
        for region in op.kind.regions() {
            self.plan_region(region, pass);
            for (number, &yielded) in region.results.iter().enumerate() {
                let grain = self.plan.grains[yielded].or_else(|| Some(self.cheapest_fill(yielded)?.0));
                for &value in region.params.get(number).into_iter().chain(op.results.get(number)) {
                    self.plan.grains[value] = grain;
                }
            }
        }
        pass.loops.truncate(outer_loops);
    }

    fn plan_stage(&mut self, id: OpId, region: &Region, pass: &mut Pass) {
        let op = &self.survey.kernel.ops[id];
        let domain = self.survey.domain(&op.kind);
        let values = self.inputs(op.kind.operands());
        let cost_along = |lane| self.stage_cost(op, &values, lane, region);
        let mut choice = cheapest(&domain, cost_along);
        if let (OpKind::Mma { .. }, Some((best, _))) = (&op.kind, choice) {
            if pass.alternatives & 1 != 0 {
                choice = cheapest(&domain.without(best), cost_along).or(choice);
            }
            pass.alternatives >>= 1;
        }
        if let Some((best, _)) = choice {
            let allowed = self.allowed_lanes(id, &domain, best);
            choice = if allowed.contains(best) { choice } else { cheapest(&allowed, cost_along) };
        }
        let (mut lane, cost) =
            choice.map_or((None, values.len() as f64 + 1.0), |(lane, cost)| (Some(lane), cost));
        if pass.is_final {
            lane = self.choices.pick(lane, &domain.iter().map(Some).collect::<Vec<_>>());
        }
        pass.total_cost += cost * self.launch_volume(&domain, &pass.loops);

        let schedule = match op.kind {
            OpKind::Reduce { .. } | OpKind::Mma { .. } => self.schedule_fold(id, lane, region, pass.is_final),
            _ => Schedule::Sweep,
        };
        if let [result] = op.results[..] {
            self.plan.grains[result] = lane.filter(|&lane| self.has_axis(result, lane));
        }
        self.plan.stages[id] = Stage { lane, schedule, cost, ..Stage::default() };
    }

    fn stage_cost(&self, op: &Op, values: &[Value], lane: Axis, region: &Region) -> f64 {
        if let Some(product) = self.as_product(op) {
            return self.product_cost(product, lane, region);
        }
        let extra = match &op.kind {
            OpKind::Store { access, .. } => Extra {
                each_vector: self.store_cost(access, lane, self.width(values)),
                each_row: 0.0,
                transposes: true,
            },
            OpKind::Reduce { axes, .. } if axes.contains(lane) => {
                let other_reduced = self.survey.lengths.volume(&axes.without(lane));
                Extra {
                    each_vector: 1.0,
                    each_row: ACROSS_LANES_SLOTS / other_reduced as f64,
                    transposes: false,
                }
            }
            OpKind::Scan { axis, .. } if *axis == lane => {
                // A shift and a sum for each doubling, and the same to pass the total on.
                Extra { each_vector: f64::from(2 * self.width(values).ilog2() + 3), ..Extra::default() }
            }
            _ => Extra { each_vector: 1.5, ..Extra::default() },
        };
        self.sweep_cost(values, lane, extra)
    }

    /// About how many points a stage visits in a whole launch.
    fn launch_volume(&self, domain: &AxisSet, loops: &[Axis]) -> f64 {
        let (kernel, lengths) = (self.survey.kernel, &self.survey.lengths);
        let trips = |&block: &Axis| {
            let span = kernel.axes[block].origin.parent().unwrap_or(block);
            lengths.estimate(span).div_ceil(lengths.estimate(block)) as f64
        };
        lengths.volume(domain) as f64 * loops.iter().map(trips).product::<f64>()
    }
}
