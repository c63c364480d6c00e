//! What a product costs with its lanes along each axis.
//!
//! A reduction counts as a product if it combines two operands that each lack an axis of the other, as
//! `(a * b).sum(k)` and `((a - b) * (a - b)).sum(k)` do. It gains as much from packing and from register tiles.

use tegula_ir::{Axis, BinaryOp, Elementwise, Op, OpId, OpKind, ReduceOp, Region, Source, Value};

use super::Planner;
use super::cost::{Extra, ROW_SLOTS};
use crate::cpu::Target;
use crate::cpu::plan::{Schedule, Tiling};
use crate::cpu::vectors::{self, lanes_for};
use crate::survey::{Survey, cone};

/// Only two of a core's issue slots multiply.
const MULTIPLY_SLOTS: f64 = 1.5;
/// Starting a dot product and summing its lanes.
const DOT_SLOTS: f64 = 6.0;
/// Strips are too narrow for the processor to fetch ahead along them.
const SCATTERED_PENALTY: f64 = 8.0;
/// A window's panels are packed in short runs, each with the masks of its borders.
const BORDER_PENALTY: f64 = 4.0;
/// With no more rows than this, packing an operand costs more than it saves.
pub(super) const SKINNY_ROWS: u64 = 4;
/// Dot products with so few rows of one operand keep those in the first caches.
const DOTTED_ROWS: u64 = 8;
const PAIRED_ROWS: u64 = 16;
const SHORT_AXIS: u64 = 16;
/// Beyond this much work for each pair of elements, the loads no longer matter.
const MAX_PAIR_SLOTS: u32 = 6;

#[derive(Clone, Copy)]
pub(super) struct Product {
    pub(super) operands: [Value; 2],
    pub(super) result: Value,
    /// The work for each pair of elements, beyond one multiply-add.
    pub(super) extra_slots: u32,
}

/// The operands of a product whose lanes run along an axis that only one of them has.
#[derive(Clone, Copy)]
pub(super) struct Roles {
    pub(super) vector: Value,
    pub(super) scalar: Value,
}

/// The operands that are used often enough to repay rounding them to `bf16`, so that they can be multiplied in pairs.
pub(in crate::cpu) fn worth_pairing(survey: &Survey<'_>, target: &Target) -> Vec<Value> {
    let (kernel, mut operands) = (survey.kernel, Vec::new());
    kernel.walk(&kernel.body, &mut |_, op| {
        let OpKind::Mma { a, b, acc } = op.kind else { return };
        operands.extend([a, b].into_iter().filter(|&operand| {
            target.multiplies_bf16_pairs && whole_reuse(survey, operand, acc) >= PAIRED_ROWS
        }));
    });
    operands
}

/// The products that could multiply four bytes in each lane, with the number of their larger operand. That is copied
/// anyway, and the other must then be summed.
pub(in crate::cpu) fn worth_flipping(survey: &Survey<'_>, target: &Target) -> Vec<(OpId, usize)> {
    let (kernel, mut products) = (survey.kernel, Vec::new());
    kernel.walk(&kernel.body, &mut |id, op| {
        let OpKind::Mma { a, b, acc } = op.kind else { return };
        let reuse = [a, b].map(|operand| whole_reuse(survey, operand, acc));
        if target.multiplies_byte_quads && reuse.iter().all(|&reuse| reuse > DOTTED_ROWS) {
            products.push((id, usize::from(reuse[1] <= reuse[0])));
        }
    });
    products
}

/// How many totals each element of `operand` adds to, over all blocks.
fn whole_reuse(survey: &Survey<'_>, operand: Value, totals: Value) -> u64 {
    survey.whole_volume(&survey.kernel.axes_of(totals).difference(survey.kernel.axes_of(operand)))
}

impl Planner<'_> {
    pub(super) fn as_product(&self, op: &Op) -> Option<Product> {
        let (kernel, survey, result) = (self.survey.kernel, &self.survey, *op.results.first()?);
        let (reduction, value) = match op.kind {
            OpKind::Mma { a, b, .. } => return Some(Product { operands: [a, b], result, extra_slots: 0 }),
            OpKind::Reduce { op, value, .. } if op.combiner().is_some() => (op, value),
            _ => return None,
        };
        let (domain, kept) = (survey.live_axes(value), survey.live_axes(result));
        let is_joint = |value| survey.live_axes(value) == domain;
        let is_arithmetic = |value| {
            matches!(kernel.definition(value), Some(OpKind::Map(..))) && !self.horizon.contains(value)
        };
        let values = cone(kernel, [value], |value| is_joint(value) && is_arithmetic(value));
        let (joint, parts): (Vec<Value>, Vec<Value>) = values.into_iter().partition(|&value| is_joint(value));
        let parts: Vec<Value> =
            parts.into_iter().filter(|&part| !survey.live_axes(part).is_subset(&kept)).collect();
        let operands: [Value; 2] = parts.try_into().ok()?;

        let is_operand = |&part: &Value| {
            kernel.dtype(part) == kernel.dtype(result)
                && domain.difference(&kept).is_subset(kernel.axes_of(part))
        };
        let fuses = reduction == ReduceOp::Sum
            && matches!(kernel.definition(value), Some(OpKind::Map(Elementwise::Binary(BinaryOp::Mul), _)));
        let extra_slots = joint
            .iter()
            .map(|&value| vectors::slots(survey, value))
            .sum::<u32>()
            .saturating_sub(fuses.into());
        (joint.into_iter().all(is_arithmetic)
            && operands.iter().all(is_operand)
            && extra_slots <= MAX_PAIR_SLOTS)
            .then_some(Product { operands, result, extra_slots })
    }

    pub(super) fn roles(&self, product: Product, lane: Axis) -> Option<Roles> {
        let [a, b] = product.operands;
        match (self.has_axis(product.result, lane), self.has_axis(a, lane), self.has_axis(b, lane)) {
            (true, true, false) => Some(Roles { vector: a, scalar: b }),
            (true, false, true) => Some(Roles { vector: b, scalar: a }),
            _ => None,
        }
    }

    /// The cost of one multiplication of a product with its lanes along `lane`.
    pub(super) fn product_cost(&self, product: Product, lane: Axis, region: &Region) -> f64 {
        let Product { operands, result: acc, extra_slots } = product;
        let lengths = &self.survey.lengths;
        let width = lanes_for(self.target.isa, self.survey.kernel.dtype(acc).bytes());
        let multiply =
            MULTIPLY_SLOTS * f64::from(1 + extra_slots) / (f64::from(width) * self.occupancy(lane, width));
        let domain = self.survey.live_axes(acc).union(&self.survey.kernel.union_of_axes(operands));
        let reuse = |operand| lengths.volume(&domain.difference(self.survey.kernel.axes_of(operand))) as f64;

        let Some(Roles { vector, scalar }) = self.roles(product, lane) else {
            // A tile of dot products has one loop for both operands, and its sums across lanes overlap.
            let in_tile = Extra { each_row: -ROW_SLOTS, ..Extra::default() };
            let load = |operand| {
                // What lacks the lanes, such as the place of a gathered row, costs as much in any other form.
                let mut values = self.inputs([operand]);
                values.retain(|&value| self.has_axis(value, lane));
                self.sweep_cost(&values, lane, in_tile) / reuse(operand).min(4.0)
            };
            let loads: f64 = operands.map(load).iter().sum();
            let depth = lengths.volume(&domain.difference(self.survey.kernel.axes_of(acc))) as f64;
            let finish = if self.has_axis(acc, lane) { 0.0 } else { DOT_SLOTS / depth };
            // Dot products are not blocked for the caches, which matters once both operands are reused.
            let traffic =
                if reuse(operands[0]).min(reuse(operands[1])) > DOTTED_ROWS as f64 { 1.6 } else { 1.0 };
            return (multiply + loads) * traffic + finish;
        };
        let evaluation =
            self.sweep_cost(&self.inputs([vector]), lane, Extra { transposes: true, ..Extra::default() });
        let evaluation = if self.window_of_strips(vector, acc).is_some() {
            BORDER_PENALTY * evaluation
        } else {
            evaluation
        };
        let packing = if self.is_defined_in(vector, region) { evaluation / reuse(vector) } else { 0.0 };
        let strips = match self.cheapest_fill(scalar) {
            Some(_) if self.window_of_strips(scalar, acc).is_some() => 0.0,
            Some((_, cost)) if self.is_scattered(scalar, acc) => SCATTERED_PENALTY * cost / reuse(scalar),
            Some((_, cost)) if !self.is_plain(scalar) => cost / reuse(scalar),
            _ => 0.0,
        };
        // A tile of one vector needs a load for every multiplication, and a short axis may well be no longer.
        let loads = if lengths.estimate(lane) <= SHORT_AXIS.max(width.into()) { 1.15 } else { 1.0 };
        multiply * loads + packing + strips
    }

    /// Whether `stage` is a product that packs nothing, and would work `operand` out for each of many rows of the other.
    pub(super) fn rereads(&self, stage: OpId, operand: Value) -> bool {
        let packs =
            matches!(self.plan.stages[stage].schedule, Schedule::Across(Tiling { depth_runs: 1, .. }));
        let Some(Product { operands, .. }) =
            self.as_product(&self.survey.kernel.ops[stage]).filter(|_| !packs)
        else {
            return false;
        };
        let volume = |value| self.survey.lengths.volume(self.survey.kernel.axes_of(value));
        let larger = operands.map(volume).into_iter().max().unwrap_or(0);
        operands.contains(&operand)
            && volume(operand).saturating_mul(SKINNY_ROWS) < larger
            && !self.is_plain(operand)
    }

    /// Whether a product copies `operand` from tensors each time that it runs.
    pub(super) fn is_fetched(&self, operand: Value, region: &Region) -> bool {
        self.is_defined_in(operand, region)
            && self.inputs([operand]).iter().any(|&value| self.access_of(value).is_some())
    }

    pub(super) fn is_defined_in(&self, value: Value, region: &Region) -> bool {
        match self.survey.kernel.values[value].source {
            Source::Result(op) => region.ops.contains(&op),
            _ => true,
        }
    }

    /// Whether `value` can be read where it lies, with no arithmetic and no bounds to check.
    pub(super) fn is_plain(&self, value: Value) -> bool {
        let kernel = self.survey.kernel;
        match kernel.definition(value) {
            Some(OpKind::Load { access, .. }) => {
                let is_affine = |&index: &Value| {
                    kernel.axes_of(index).iter().all(|axis| self.survey.slope(index, axis).is_some())
                };
                let is_inside = |(&index, &extent): (&Value, &Value)| {
                    kernel.axes_of(index).is_empty() || self.survey.is_within(index, extent)
                };
                access.mask.is_none()
                    && access.index.iter().all(is_affine)
                    && access.index.iter().zip(&kernel.tensors[access.tensor].shape).all(is_inside)
            }
            _ => !self.survey.is_pointwise(value),
        }
    }

    /// Whether a product's scalar operand lies along a long axis of its result. A tile would then use a few bytes
    /// from each of many distant lines.
    pub(super) fn is_scattered(&self, scalar: Value, result: Value) -> bool {
        let is_long = |axis| self.survey.lengths.estimate(self.survey.kernel.root(axis)) > 256;
        let grain_is_kept = |&value: &Value| {
            let grain = self.access_of(value).and_then(|access| self.survey.grain(access));
            grain.is_some_and(|grain| self.has_axis(result, grain) && is_long(grain))
                && self.survey.live_axes(value).len() > 1
        };
        self.inputs([scalar]).iter().any(grain_is_kept)
    }
}
