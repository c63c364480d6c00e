//! Gives each stage its layout, and decides which kept values stay in registers.
//!
//! Products anchor layouts. A stage that reads a tile in registers with all its own axes takes that tile's layout.
//! Any other stage has its lanes run along memory.

use std::collections::BTreeMap;

use tegula_ir::{Access, Axis, AxisSet, OpId, OpKind, Region, Value};

use super::Planner;
use super::blocks::{MAX_PER_THREAD, PACKED_PER_THREAD};
use crate::class::VECTOR_BYTES;
use crate::gpu::layout::{Bit, LANE_BITS, Layout, bits_of};
use crate::gpu::outline::Item;
use crate::gpu::plan::Stage;
use crate::survey::Step;

/// A warp that touches shorter runs than this wastes most of each sector.
const LEAST_RUN_BYTES: u64 = 16;
const STORED_PAIRS_PER_THREAD: usize = 8;

/// What a stage works out.
struct Work<'a> {
    domain: AxisSet,
    roots: Vec<Value>,
    /// The axes that are better walked than others if not all fit.
    removed: AxisSet,
    store: Option<&'a Access>,
}

impl<'k> Planner<'_, 'k> {
    pub(super) fn plan_stages(&mut self) {
        let is_exported = self.nest.has_one_program();
        for item in &self.nest.items {
            match item {
                Item::Run(id) => self.plan_op(*id, is_exported),
                Item::Pass { from, to } => {
                    from.iter().zip(to).for_each(|(&from, &to)| self.keep(to, vec![from], true))
                }
                Item::Enter(_) => {}
            }
        }
        self.join_scans();
        self.join_reductions();
    }

    fn plan_region(&mut self, region: &Region) {
        region.ops.iter().for_each(|&id| self.plan_op(id, false));
    }

    fn plan_op(&mut self, id: OpId, is_exported: bool) {
        let op = &self.kernel.ops[id];
        match &op.kind {
            OpKind::Store { access, .. } => {
                let (domain, roots) = (self.survey.domain(&op.kind), op.kind.operands().to_vec());
                let stage = self.stage(&Work { domain, roots, removed: AxisSet::new(), store: Some(access) });
                self.plan.stores.insert(id, stage);
            }
            OpKind::Mma { .. } if let Some(product) = self.plan.products.get(&id) => {
                let layout = product.layout.keeping(self.kernel.axes_of(op.results[0]));
                self.plan.values.insert(op.results[0], Stage { layout, relays: BTreeMap::new() });
            }
            _ if let Some(stage) = self.reusing_stage(id) => self.keep_in(op.results[0], stage, is_exported),
            OpKind::Reduce { .. } | OpKind::Scan { .. } | OpKind::Mma { .. } => {
                self.keep(op.results[0], op.kind.operands().to_vec(), is_exported);
            }
            OpKind::Gather { index, .. } => self.keep(op.results[0], vec![*index], is_exported),
            &OpKind::Order { keys, axis, ranks } => {
                self.plan_order(op.results[0], keys, [axis, ranks], is_exported)
            }
            OpKind::Combine { values, .. } => {
                self.keep(op.results[0], values.clone(), is_exported);
                op.results[1..].iter().for_each(|&result| self.keep_like(result, op.results[0]));
            }
            OpKind::Load { .. } if self.snapshots.contains(op.results[0]) => {
                self.keep(op.results[0], op.results.to_vec(), is_exported);
            }
            OpKind::Parallel { body, .. } => self.plan_region(body),
            OpKind::Serial { body, .. } => {
                self.plan_region(body);
                for ((&carry, &next), &result) in body.params.iter().zip(&body.results).zip(&op.results) {
                    self.keep(carry, vec![next], is_exported);
                    self.keep_like(result, carry);
                }
            }
            OpKind::If { then, otherwise, .. } => {
                self.plan_region(then);
                self.plan_region(otherwise);
                for ((&first, &second), &result) in
                    then.results.iter().zip(&otherwise.results).zip(&op.results)
                {
                    self.keep(result, vec![first, second], is_exported);
                }
            }
            _ => {}
        }
    }

    fn keep(&mut self, value: Value, roots: Vec<Value>, is_exported: bool) {
        let kept = self.survey.live_axes(value);
        let domain = self.survey.lengths.live(&self.kernel.union_of_axes(roots.iter().copied())).union(&kept);
        let stage = self.stage(&Work { removed: domain.difference(&kept), domain, roots, store: None });
        self.keep_in(value, stage, is_exported);
    }

    fn keep_like(&mut self, value: Value, model: Value) {
        self.plan.values.insert(value, self.plan.values[&model].clone());
        if self.plan.in_memory.contains(&model) {
            self.plan.in_memory.insert(value);
        }
    }

    /// The keys are a relay. The result has the same rows, and its ranks where the threads would hold copies.
    fn plan_order(&mut self, result: Value, keys: Value, [axis, ranks]: [Axis; 2], is_exported: bool) {
        let work = Work {
            domain: self.survey.live_axes(keys),
            roots: vec![keys],
            removed: AxisSet::of(axis),
            store: None,
        };
        let mut source = self.stage(&work).layout;
        // A sort in the workspace holds two addresses and two entries for each register.
        while ranks == axis && !self.covers(&source, axis) && source.count() > STORED_PAIRS_PER_THREAD {
            let highest =
                bits_of(axis, source.width(axis)).pop().filter(|bit| source.registers.contains(bit));
            let Some(highest) = highest else { break };
            source = source.filtered(|&bit| bit != highest);
        }
        let mut layout = source.clone();
        if ranks != axis {
            layout = source.filtered(|bit| bit.axis != axis);
            let length = self.survey.lengths.bound(ranks).unwrap_or(u64::MAX).min(1 << 40);
            let mut bits = bits_of(ranks, length).into_iter();
            layout.threads.iter_mut().filter(|bit| bit.is_none()).for_each(|bit| *bit = bits.next());
            let room = (MAX_PER_THREAD / 2).ilog2() as usize;
            layout.registers.extend(bits.take(room.saturating_sub(layout.registers.len())));
        }
        self.keep_in(result, Stage { layout, relays: [(keys, source)].into() }, is_exported);
    }

    fn keep_in(&mut self, value: Value, stage: Stage, is_exported: bool) {
        if is_exported || !self.survey.live_axes(value).iter().all(|axis| self.covers(&stage.layout, axis)) {
            self.plan.in_memory.insert(value);
        }
        self.plan.values.insert(value, stage);
    }

    pub(super) fn covers(&self, layout: &Layout, axis: Axis) -> bool {
        self.survey.lengths.bound(axis).is_some_and(|bound| bound <= layout.width(axis))
    }

    /// The layout of a tile in registers that has all of `domain`, and that `roots` are made from.
    pub(super) fn inherited_layout(&self, roots: &[Value], domain: &AxisSet) -> Option<Layout> {
        let is_held = |value: &Value| {
            !self.plan.in_memory.contains(value) && domain.is_subset(self.kernel.axes_of(*value))
        };
        let held = self.ingredients(roots.iter().copied()).into_iter().filter(is_held);
        held.filter_map(|value| self.plan.values.get(&value)).map(|stage| stage.layout.keeping(domain)).next()
    }

    fn stage(&mut self, work: &Work<'_>) -> Stage {
        let suits_store = |layout: &Layout| work.store.is_none_or(|access| self.is_coalesced(layout, access));
        let inherited = self.inherited_layout(&work.roots, &work.domain).filter(suits_store);
        let layout = match inherited.filter(|_| self.choices.pick(true, &[true, true, false])) {
            Some(layout) => layout,
            None => {
                let order = self.order_axes(work);
                let widths = self.widths(&order, work);
                self.along_memory(&widths)
            }
        };
        Stage { relays: self.relays(&work.roots, &layout), layout }
    }

    /// The loads among `roots`' ingredients that `layout` would make across their grain.
    pub(super) fn relays(&self, roots: &[Value], layout: &Layout) -> BTreeMap<Value, Layout> {
        let relay = |value: Value| {
            let (access, axes) = (self.kernel.definition(value)?.access()?, self.survey.live_axes(value));
            let grain =
                self.survey.grain(access).filter(|_| axes.len() > 1 && !self.is_coalesced(layout, access))?;
            let order = [grain].into_iter().chain(axes.without(grain).iter().rev().collect::<Vec<_>>());
            Some((
                value,
                self.along_memory(&order.map(|axis| (axis, layout.width(axis))).collect::<Vec<_>>()),
            ))
        };
        self.ingredients(roots.iter().copied()).into_iter().filter_map(relay).collect()
    }

    fn is_coalesced(&self, layout: &Layout, access: &Access) -> bool {
        let Some(grain) = self.survey.grain(access) else { return true };
        let element = self.kernel.tensors[access.tensor].dtype.bytes() as u64;
        let bits = bits_of(grain, layout.width(grain));
        let vector = layout.run_in_registers(&bits).len().min((VECTOR_BYTES / element).ilog2() as usize);
        let run =
            vector + bits[vector..].iter().take_while(|&&bit| layout.lanes().any(|lane| lane == bit)).count();
        let is_scattered = layout
            .lanes()
            .any(|lane| lane.axis != grain && self.survey.step(access, lane.axis) != Step::Still);
        !is_scattered || run == bits.len() || (run > vector && element << run >= LEAST_RUN_BYTES)
    }

    /// The axes of a stage, starting with the one along which most of its memory runs.
    fn order_axes(&mut self, work: &Work<'_>) -> Vec<Axis> {
        let values = self.ingredients(work.roots.iter().copied());
        let mut accesses: Vec<&Access> =
            values.iter().filter_map(|&value| self.kernel.definition(value)?.access()).collect();
        accesses.sort_by_key(|access| {
            std::cmp::Reverse(
                self.survey.lengths.volume(&self.kernel.union_of_axes(access.index.iter().copied())),
            )
        });
        let leader = work.store.into_iter().chain(accesses).next();
        let step = |axis| {
            leader
                .map(|access| self.survey.step(access, axis))
                .filter(|&step| step != Step::Still)
                .unwrap_or(Step::Far)
        };
        let mut order: Vec<Axis> = work.domain.iter().rev().collect();
        order.sort_by_key(|&axis| (step(axis), self.traffic.grain(axis).is_none()));
        let turn = self.choices.pick(0, &[0, 0, 1]).min(order.len());
        order.rotate_left(turn);
        order
    }

    /// Each axis whole if all fit in registers. Otherwise the removed axes are halved first, and a grain last.
    fn widths(&mut self, order: &[Axis], work: &Work<'_>) -> Vec<(Axis, u64)> {
        let values = self.ingredients(work.roots.iter().copied());
        let is_wide = |&value: &Value| {
            let is_index = matches!(self.kernel.definition(value), Some(OpKind::Index(_) | OpKind::Map(..)));
            let dtype = self.kernel.dtype(value);
            dtype.bytes() == 8
                && (dtype.is_float() || !is_index)
                && work.domain.is_subset(self.kernel.axes_of(value))
        };
        let per_thread = if values.iter().any(is_wide) { MAX_PER_THREAD / 2 } else { MAX_PER_THREAD };
        let is_packed = self.packed_axis().is_some_and(|axis| work.removed.contains(axis));
        let per_thread = if is_packed { PACKED_PER_THREAD } else { per_thread };
        let room = (u64::from(self.plan.threads) * self.choices.pick(per_thread, &[1, 4])).ilog2();
        let whole = |axis| {
            let bound = self.survey.lengths.bound(axis).filter(|_| !self.is_segment(axis));
            bound.map_or(self.padded_length(axis), |bound| bound.min(1 << 40).next_power_of_two())
        };
        let mut places: Vec<u32> = order.iter().map(|&axis| whole(axis).ilog2()).collect();
        while places.iter().sum::<u32>() > room {
            let urgency = |&number: &usize| {
                let (axis, place) = (order[number], places[number]);
                let is_short_run =
                    self.traffic.grain(axis).is_some_and(|grain| grain.element_bytes << place <= 128);
                (
                    place > 0,
                    !is_short_run,
                    work.removed.contains(axis),
                    number > 0 && self.traffic.grain(axis).is_none(),
                    place,
                )
            };
            let Some(halved) = (0..order.len()).max_by_key(urgency) else { break };
            places[halved] -= 1;
        }
        order.iter().zip(places).map(|(&axis, place)| (axis, 1 << place)).collect()
    }

    /// A vector for each thread along the first axis, and lanes along the axes in order. Warps would rather split an
    /// axis that nothing combines, since they meet only through shared memory.
    pub(super) fn along_memory(&self, widths: &[(Axis, u64)]) -> Layout {
        let mut bits: Vec<Bit> = widths.iter().flat_map(|&(axis, width)| bits_of(axis, width)).collect();
        let spare = bits.len().saturating_sub(self.plan.threads.ilog2() as usize);
        let vector = widths
            .first()
            .map_or(0, |&(axis, width)| self.traffic.vector(axis).min(width).ilog2() as usize)
            .min(spare);
        let combined = self.combined_axes();
        if let Some(beyond_lanes) = bits.get_mut(vector + LANE_BITS..) {
            beyond_lanes.sort_by_key(|bit| combined.contains(bit.axis));
        }
        Layout::dealt(&bits, vector, self.plan.threads)
    }

    pub(super) fn combined_axes(&self) -> AxisSet {
        let of_op = |&id: &OpId| match &self.kernel.ops[id].kind {
            OpKind::Reduce { axes, .. } => axes.clone(),
            OpKind::Scan { axis, .. } | OpKind::Order { axis, .. } | OpKind::Combine { axis, .. } => {
                AxisSet::of(*axis)
            }
            OpKind::Mma { a, acc, .. } => self.kernel.axes_of(*a).difference(self.kernel.axes_of(*acc)),
            _ => AxisSet::new(),
        };
        self.scopes.ops.iter().map(of_op).fold(AxisSet::new(), |all, axes| all.union(&axes))
    }

    /// The operations of the whole kernel that read `value`, through any number of lazy ones, once for each way.
    pub(super) fn readers(&self, value: Value) -> Vec<OpId> {
        let (kernel, mut dependent, mut readers) =
            (self.kernel, cranelift_entity::EntitySet::new(), Vec::new());
        dependent.insert(value);
        let mut owners = Vec::new();
        kernel.walk(&kernel.body, &mut |id, op| {
            let reads = op.kind.operands().into_iter().any(|operand| dependent.contains(operand));
            match op.results[..] {
                [result] if reads && self.is_lazy(result) => {
                    dependent.insert(result);
                }
                _ => readers.extend(reads.then_some(id)),
            }
            owners.extend(
                op.kind
                    .regions()
                    .into_iter()
                    .flat_map(|region| region.results.iter().map(move |&result| (id, result))),
            );
        });
        readers
            .extend(owners.into_iter().filter(|&(_, result)| dependent.contains(result)).map(|(id, _)| id));
        readers
    }
}
