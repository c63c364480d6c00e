//! Decides how the loops around products are overlapped, and in which order programs take their blocks.

use tegula_ir::{
    Axis, AxisSet, BinaryOp, CompareOp, DType, Elementwise, OpId, OpKind, ReduceOp, Region, Split, Value,
};

use super::Planner;
use crate::gpu::plan::{Atom, Loop, Method, Traversal};
use crate::survey::cone;

/// The blocks down a band. Programs with nearby numbers share what they read on the way from L2, and a low band makes
/// them a square. Beyond so many columns it matters more that a whole wave is one, which stays in L2.
const LOW_BAND: u64 = 4;
const HIGH_BAND: u64 = 16;
const FEW_COLUMNS: u64 = 4096;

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
                && self.choices.pick(true, &[true, false]);
            let postponed = self.product_to_postpone(id, body, &products).filter(|_| is_innermost);
            let postponed = postponed.filter(|_| self.choices.pick(true, &[true, false]));
            let is_streaming = is_innermost && products.iter().all(|product| self.can_stream(id, *product));
            if postponed.is_some() && self.plan.threads == 256 && self.choices.pick(true, &[true, false]) {
                self.plan.alternating.insert(products[0]);
            }
            if let Some(product) = postponed {
                self.plan.products.entry(product).and_modify(|product| product.running_total = None);
            }
            self.plan
                .loops
                .insert(id, Loop { has_interior, masks, scales: self.scales(body), is_streaming, postponed });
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
            && !product.sums_in_parts()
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
            let product = &self.plan.products[id];
            product.atom == Atom::Warpgroup && product.running_total.is_none() && !product.sums_in_parts()
        });
        let stores = body.ops.iter().any(|&id| matches!(self.kernel.ops[id].kind, OpKind::Store { .. }));
        let can_wait = product.takes_registers
            && product.ingredients.is_empty()
            && self.plan.sources[&last].iter().all(is_alone_in_feed)
            && !stores;
        (product.atom == Atom::Warpgroup && !earlier.is_empty() && overlaps && can_wait)
            .then_some(last)
            .filter(|_| self.own_carry(serial, body, last).is_some())
    }

    /// The launch's `f32`s that multiply what a maximum or minimum is taken of. If one is positive the multiplications
    /// can come after, where they do not hold up the work that waits for the extreme.
    fn scales(&self, body: &Region) -> Vec<Value> {
        let kernel = self.kernel;
        let selected = |&value: &Value| match kernel.definition(value)? {
            OpKind::Map(Elementwise::Select, operands) => Some(operands[1]),
            _ => None,
        };
        let is_scale = |&value: &Value| {
            let is_negative = kernel.as_constant(value).is_some_and(|constant| constant.bits() >> 31 != 0);
            kernel.dtype(value) == DType::F32 && self.survey.lengths.is_launch_uniform(value) && !is_negative
        };
        let scale_of = |&id: &OpId| {
            let OpKind::Reduce { op: ReduceOp::Max | ReduceOp::Min, value, .. } = kernel.ops[id].kind else {
                return None;
            };
            match kernel.definition(std::iter::successors(Some(value), selected).last()?)? {
                OpKind::Map(Elementwise::Binary(BinaryOp::Mul), factors) => {
                    factors.iter().copied().find(is_scale)
                }
                _ => None,
            }
        };
        body.ops.iter().filter_map(scale_of).collect()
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
        let persistent = self.plan.resident_programs.filter(|_| self.plan.has_loader());
        self.plan.persistent = self.choices.pick(persistent, &[None, Some(1)]);
        let in_grid = |bits: &[crate::gpu::layout::Bit]| {
            Some(bits[0].axis).filter(|&axis| self.scopes.grid.iter().any(|split| split.block == axis))
        };
        let banded = self.plan.products.values().find_map(|product| {
            let (rows, columns) = (in_grid(&product.rows)?, in_grid(&product.columns)?);
            let is_narrow = self.survey.whole_volume(&AxisSet::of(columns)) <= FEW_COLUMNS;
            Some(Traversal::Banded { rows, columns, band: if is_narrow { LOW_BAND } else { HIGH_BAND } })
        });

        let paired = self.uneven_split().filter(|_| self.plan.persistent.is_some()).map(Traversal::Paired);
        let backwards = self.nest.part.is_some_and(|part| part % 2 == 1).then_some(Traversal::Backwards);
        let best = paired
            .or(banded)
            .or_else(|| self.along_tables())
            .or(backwards)
            .or_else(|| self.along_stores())
            .unwrap_or_default();
        let narrow = banded.map(|banded| {
            if let Traversal::Banded { rows, columns, .. } = banded {
                Traversal::Banded { rows, columns, band: 2 }
            } else {
                banded
            }
        });
        self.plan.traversal = self.choices.pick(best, &[narrow.unwrap_or_default(), Traversal::InOrder]);
    }

    /// The split that chooses among tables of an operand's places. Programs that run together then read through different
    /// tables, which an H100 serves a tenth faster.
    fn along_tables(&self) -> Option<Traversal> {
        let products = self.plan.products.iter();
        let sources = self.ingredients(products.flat_map(|(&id, product)| self.loaded_indices(id, product)));
        let chooses = |&block: &Axis| {
            self.survey.whole_volume(&AxisSet::of(block)) > 1
                && sources.contains(&self.kernel.axes[block].start)
        };
        self.scopes.grid.iter().map(|split| split.block).find(chooses).map(Traversal::Along)
    }

    /// The split along which the first store runs. Programs that run together then complete each other's lines.
    fn along_stores(&self) -> Option<Traversal> {
        let grain =
            self.plan.stores.keys().find_map(|&id| self.survey.grain(self.kernel.ops[id].kind.access()?))?;
        self.scopes
            .grid
            .iter()
            .rev()
            .skip(1)
            .any(|split| split.block == grain)
            .then_some(Traversal::Along(grain))
    }

    /// Where rows are ragged or misaligned, every element or vector has a mask of its own.
    pub(super) fn plan_interior(&mut self) {
        let blocks = self
            .scopes
            .grid
            .iter()
            .map(|split| split.block)
            .filter(|&block| self.survey.lengths.block_size(block) > Some(1));
        let blocks: Vec<Axis> = blocks.collect();
        let is_ragged = blocks
            .iter()
            .any(|&block| self.traffic.main_grain(block).is_some_and(|grain| !grain.has_whole_vectors));
        let is_simple = self.plan.products.is_empty()
            && self.scopes.ops.iter().all(|&id| self.kernel.ops[id].kind.regions().is_empty());
        let is_worth_it = is_ragged && self.count_programs() > u64::from(self.target.multiprocessors) * 4;
        if is_simple && self.choices.pick(is_worth_it, &[true, false]) {
            self.plan.interior = blocks;
        }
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
