//! Decides how the loops around products are overlapped, and in which order programs take their blocks.

use tegula_ir::{Axis, BinaryOp, CompareOp, DType, Elementwise, OpId, OpKind, Region, Split, Value};

use super::Planner;
use crate::gpu::knob;
use crate::gpu::plan::{Atom, Loop, Method, Traversal};
use crate::survey::cone;

/// The rows of a band. With the columns of one wave of programs, they make a square that stays in L2.
const BAND_ROWS: u64 = 2048;

impl Planner<'_, '_> {
    pub(super) fn plan_loops(&mut self) {
        for id in self.scopes.ops.clone() {
            let OpKind::Serial { split, body, .. } = &self.kernel.ops[id].kind else { continue };
            let products: Vec<OpId> =
                body.ops.iter().copied().filter(|id| self.plan.products.contains_key(id)).collect();
            if products.is_empty() {
                continue;
            }
            products.iter().for_each(|&product| self.find_running_total(id, body, product));
            let masks = self.masks(id, *split, body);
            let selects_by_length = body.ops.iter().any(|&inner| match &self.kernel.ops[inner].kind {
                OpKind::Reduce { axes, .. } => axes.contains(split.block),
                _ => self.plan.products.get(&inner).is_some_and(|product| product.takes_registers),
            });
            // Copies of a body multiply with those of the loops inside it.
            let is_innermost = body.ops.iter().all(|&inner| self.kernel.ops[inner].kind.regions().is_empty());
            let has_interior = is_innermost
                && (selects_by_length || !masks.is_empty())
                && self.choices.pick(knob("interior", 1) == 1, &[true, false]);
            let postponed = self.product_to_postpone(id, body, &products).filter(|_| is_innermost);
            let postponed = postponed.filter(|_| self.choices.pick(knob("rotate", 1) == 1, &[true, false]));
            let is_streaming = is_innermost && products.iter().all(|product| self.can_stream(id, *product));
            if postponed.is_some() && self.plan.threads == 256 && self.choices.pick(knob("turns", 1) == 1, &[true, false]) {
                self.plan.alternating.insert(products[0]);
            }
            if let Some(product) = postponed {
                self.plan.products.entry(product).and_modify(|product| product.running_total = None);
            }
            self.plan.loops.insert(id, Loop { has_interior, masks, is_streaming, postponed });
        }
    }

    /// The carry that the product `id` gives its next value, if only the product reads both.
    fn own_carry(&self, serial: OpId, body: &Region, id: OpId) -> Option<Value> {
        let op = &self.kernel.ops[id];
        let carry = body.params[body.results.iter().position(|&result| result == op.results[0])?];
        let is_private = self.readers(carry) == [id]
            && self.readers(op.results[0]) == [serial]
            && !self.ingredients(op.kind.operands().into_iter().take(2)).contains(&carry);
        let stays_in_place = !self.plan.in_memory.contains(&carry)
            && self.plan.values[&carry].layout == self.plan.values[&op.results[0]].layout;
        (is_private && stays_in_place).then_some(carry)
    }

    fn find_running_total(&mut self, serial: OpId, body: &Region, id: OpId) {
        let carry =
            self.own_carry(serial, body, id).filter(|&carry| self.kernel.ops[id].kind.operands()[2] == carry);
        self.plan.products.entry(id).and_modify(|product| product.running_total = carry);
    }

    fn can_stream(&self, serial: OpId, id: OpId) -> bool {
        let product = &self.plan.products[&id];
        let outlasts_step = |&(number, _): &(usize, usize)| {
            let feed = &self.plan.feeds[number];
            self.scopes.parent(feed.first) != Some(serial) || feed.method == Method::Engine
        };
        product.atom == Atom::Warpgroup
            && product.running_total.is_some()
            && !product.takes_registers
            && self.plan.sources[&id].iter().all(outlasts_step)
    }

    /// The last product, if it takes an earlier one's totals from registers and only the next step needs its own.
    fn product_to_postpone(&self, serial: OpId, body: &Region, products: &[OpId]) -> Option<OpId> {
        let (&last, earlier) = products.split_last()?;
        let product = &self.plan.products[&last];
        let is_alone_in_feed = |&(number, _): &(usize, usize)| {
            let feed = &self.plan.feeds[number];
            feed.method == Method::Engine && (feed.first, feed.last) == (last, last)
        };
        let overlaps = earlier.iter().all(|id| {
            self.plan.products[id].atom == Atom::Warpgroup && self.plan.products[id].running_total.is_none()
        });
        let stores = body.ops.iter().any(|&id| matches!(self.kernel.ops[id].kind, OpKind::Store { .. }));
        let can_wait =
            product.takes_registers && self.plan.sources[&last].iter().all(is_alone_in_feed) && !stores;
        (product.atom == Atom::Warpgroup && !earlier.is_empty() && overlaps && can_wait)
            .then_some(last)
            .filter(|_| self.own_carry(serial, body, last).is_some())
    }

    /// The conditions of selections that a few comparisons of corners can show to be true on a whole block.
    fn masks(&self, serial: OpId, split: Split, body: &Region) -> Vec<Value> {
        let kernel = self.kernel;
        let is_conjunction = |value| {
            matches!(kernel.definition(value), Some(OpKind::Map(Elementwise::Binary(BinaryOp::And), _)))
        };
        let conditions = body.ops.iter().filter_map(|&id| match &kernel.ops[id].kind {
            OpKind::Map(Elementwise::Select, operands) => Some(operands[0]),
            _ => None,
        });
        let is_linear = |&side: &Value| {
            let has_small_slope =
                |axis| self.survey.slope(side, axis).is_some_and(|slope| slope.unsigned_abs() < 1 << 20);
            let is_short = |axis| self.survey.lengths.bound(axis).is_some_and(|bound| bound < 1 << 20);
            kernel.dtype(side) == DType::I64
                && self.survey.live_axes(side).iter().all(|axis| has_small_slope(axis) && is_short(axis))
        };
        let is_half_plane = |&mask: &Value| match kernel.definition(mask) {
            Some(OpKind::Map(Elementwise::Compare(op), sides)) => {
                !matches!(op, CompareOp::Eq | CompareOp::Ne) && sides.iter().all(is_linear)
            }
            _ => false,
        };
        let is_known_early = |&mask: &Value| {
            kernel.axes_of(mask).contains(split.block)
                && self.is_foreseeable(mask, |keeper| self.scopes.is_within(keeper, serial))
        };
        cone(kernel, conditions, is_conjunction)
            .into_iter()
            .filter(is_half_plane)
            .filter(is_known_early)
            .collect()
    }

    pub(super) fn plan_traversal(&mut self) {
        let persistent =
            self.plan.has_loader().then_some(knob("ctas", 1) as u32).filter(|_| knob("persistent", 1) == 1);
        self.plan.persistent = self.choices.pick(persistent, &[None, Some(1)]);
        let in_grid = |bits: &[crate::gpu::layout::Bit]| {
            Some(bits[0].axis).filter(|&axis| self.scopes.grid.iter().any(|split| split.block == axis))
        };
        let banded = self.plan.products.values().find_map(|product| {
            let (rows, columns) = (in_grid(&product.rows)?, in_grid(&product.columns)?);
            Some(Traversal::Banded {
                rows,
                columns,
                band: (knob("band", BAND_ROWS) >> product.rows.len()).max(1),
            })
        });
        let paired = self.uneven_split().filter(|_| self.plan.persistent.is_some()).map(Traversal::Paired);
        let best = paired.or(banded).unwrap_or_default();
        let narrow = banded.map(|banded| {
            if let Traversal::Banded { rows, columns, .. } = banded {
                Traversal::Banded { rows, columns, band: 2 }
            } else {
                banded
            }
        });
        self.plan.traversal = self.choices.pick(best, &[narrow.unwrap_or_default(), Traversal::InOrder]);
    }

    /// A split of the grid on which the length of a loop depends.
    fn uneven_split(&self) -> Option<Axis> {
        let kernel = self.kernel;
        let ranges = self
            .plan
            .loops
            .keys()
            .flat_map(|&id| kernel.ops[id].kind.splits())
            .map(|split| &kernel.axes[split.span]);
        let bounds = self.ingredients(ranges.flat_map(|range| [range.start, range.end]));
        let moves_bounds = |block: &Axis| {
            bounds.contains(&kernel.axes[*block].start) || bounds.contains(&kernel.axes[*block].end)
        };
        let is_busy = self.count_programs() > u64::from(self.target.multiprocessors);
        self.scopes.grid.iter().rev().map(|split| split.block).find(moves_bounds).filter(|_| is_busy)
    }
}
