//! Reductions whose terms come from far fewer elements, as in pairwise distances and filters.
//!
//! Lanes along the summed axes would load an element for every term, and exchange every total. So the threads share out the
//! totals, as for a product, and each walks the summed axes by itself.

use tegula_ir::{Access, Axis, AxisSet, OpId, OpKind, Value};

use super::Planner;
use crate::gpu::layout::{Bit, Layout, WARP, bits_of};
use crate::gpu::plan::Stage;
use crate::survey::Step;

const TOTALS_PER_THREAD: u64 = 16;
const MAX_THREADS: u64 = 256;
/// With fewer totals for each multiprocessor, the lanes are better spent on the terms.
const LEAST_TOTALS: u64 = 2048;
/// How often each element must be used.
const LEAST_REUSE: u64 = 8;
/// The positions of a summed axis that a thread takes at once, from an operand that comes through shared memory and from a
/// window, whose every term is a load.
const STEP: u64 = 8;
const WINDOW_STEP: u64 = 4;
/// The same for a window that slides along two axes, and the terms of all a thread's totals.
const MAX_WINDOW_SIDE: u64 = 16;
const MAX_WINDOW_TERMS: usize = 1024;

struct Reuse<'k> {
    /// The axis that stores run along comes first.
    kept: Vec<Axis>,
    removed: AxisSet,
    loads: Vec<&'k Access>,
}

impl<'k> Planner<'_, 'k> {
    /// Sizes the blocks of the first such reduction, unless products have sized the nest.
    pub(super) fn shape_reuse(&mut self) {
        let Some(reuse) = self.scopes.ops.iter().find_map(|&id| self.reuse_of(id)) else { return };
        let axes = reuse.kept.iter().copied().chain(self.scopes.grid.iter().map(|split| split.block));
        let pays = self.survey.whole_volume(&axes.collect())
            >= LEAST_TOTALS * u64::from(self.target.multiprocessors);
        if self.plan.threads != 0 || !self.choices.pick(pays, &[true, false]) {
            return;
        }
        // The more of a window's totals a thread has, the more of its loads they share.
        let most_threads =
            if self.has_window(&reuse) && self.target.is_nvidia() { MAX_THREADS / 2 } else { MAX_THREADS };
        let free: Vec<Axis> = reuse.kept.iter().copied().filter(|&axis| self.is_unsized(axis)).collect();
        free.iter().for_each(|&block| self.set_block(block, 1));
        let totals = |this: &Self| {
            reuse.kept.iter().map(|&axis| this.padded_length(axis)).fold(1, u64::saturating_mul)
        };
        let room = MAX_THREADS * if self.target.wants_short_code() { 1 } else { TOTALS_PER_THREAD };
        while totals(self) < room && self.count_programs() >= 4 * u64::from(self.target.multiprocessors) {
            let growing =
                free.iter().copied().filter(|&block| self.plan.blocks[&block] < self.padded_span(block));
            let has_short_runs =
                |block: Axis| block == reuse.kept[0] && self.plan.blocks[&block] < WARP.into();
            let best = growing.min_by_key(|&block| (!has_short_runs(block), self.footprint(&reuse, block)));
            let Some(block) = best else { break };
            self.set_block(block, 2 * self.plan.blocks[&block]);
        }
        let threads = (totals(self) * MAX_THREADS / room).clamp(WARP.into(), MAX_THREADS);
        let threads = if totals(self) == room { most_threads } else { threads } as u32;
        self.plan.threads = self.pinned_threads().unwrap_or(threads);
        self.reuses = true;
    }

    /// The stage of the operation `id`, if it is such a reduction and its totals fit in registers.
    pub(super) fn reusing_stage(&self, id: OpId) -> Option<Stage> {
        let reuse = self.reuse_of(id).filter(|_| self.reuses)?;
        let widths: Option<Vec<u64>> =
            reuse.kept.iter().map(|&axis| self.survey.lengths.bound(axis)).collect();
        let bits: Vec<Bit> =
            reuse.kept.iter().zip(widths?).flat_map(|(&axis, width)| bits_of(axis, width)).collect();
        let spare = bits.len().saturating_sub(self.plan.threads.ilog2() as usize);
        (spare <= (2 * TOTALS_PER_THREAD).ilog2() as usize).then_some(())?;

        // A window seldom starts on a vector, so its adjacent elements go to adjacent lanes.
        let has_window = self.has_window(&reuse);
        let mut layout = Layout::dealt(&bits, if has_window { 0 } else { spare / 2 }, self.plan.threads);
        if let Some(layout) = self.sliding_layout(&reuse, &bits, spare) {
            return Some(Stage {
                relays: self.relays(&self.kernel.ops[id].kind.operands(), &layout),
                layout,
            });
        }
        let nearest = |axis| {
            reuse
                .loads
                .iter()
                .map(|load| self.survey.step(load, axis))
                .filter(|&step| step != Step::Still)
                .min()
        };
        let inner = reuse.removed.iter().rev().min_by_key(|&axis| nearest(axis).unwrap_or(Step::Far))?;
        let step = self.padded_length(inner).min(if has_window { WINDOW_STEP } else { STEP });
        layout.registers.extend(bits_of(inner, step));
        Some(Stage { relays: self.relays(&self.kernel.ops[id].kind.operands(), &layout), layout })
    }

    /// For a small window that slides along a second axis. A thread takes adjacent positions of that axis and the whole
    /// window, so that each element that it loads serves several of its totals.
    fn sliding_layout(&self, reuse: &Reuse<'_>, bits: &[Bit], spare: usize) -> Option<Layout> {
        if self.target.wants_short_code() {
            return None;
        }
        let windows =
            self.kernel.union_of_axes(reuse.loads.iter().flat_map(|load| self.windows_of(load, reuse)));
        let second = *reuse.kept[1..].iter().find(|&&axis| windows.contains(axis))?;
        let own: Vec<Bit> = bits.iter().copied().filter(|bit| bit.axis == second).take(spare).collect();
        let others: Vec<Bit> = bits.iter().copied().filter(|bit| !own.contains(bit)).collect();
        let mut layout = Layout::dealt(&[&own[..], &others].concat(), own.len(), self.plan.threads);
        let mut sides: Vec<Axis> = reuse.removed.intersection(&windows).iter().collect();
        let mut indices = reuse.loads.iter().flat_map(|load| self.windows_of(load, reuse));
        let partner = indices.find(|&index| self.kernel.axes_of(index).contains(second))?;
        sides.sort_by_key(|&side| !self.kernel.axes_of(partner).contains(side));
        for side in sides {
            let side =
                bits_of(side, self.survey.lengths.bound(side).unwrap_or(u64::MAX).min(MAX_WINDOW_SIDE));
            if layout.count() << side.len() <= MAX_WINDOW_TERMS {
                layout.registers.extend(side);
            }
        }
        Some(layout)
    }

    fn reuse_of(&self, id: OpId) -> Option<Reuse<'k>> {
        let (kernel, op) = (self.kernel, &self.kernel.ops[id]);
        matches!(op.kind, OpKind::Reduce { .. } | OpKind::Mma { .. }).then_some(())?;
        let (kept, terms) = (self.survey.live_axes(op.results[0]), op.kind.operands().into_iter().take(2));
        let removed = self.survey.domain(&op.kind).difference(&kept);
        let values = self.ingredients(terms);
        let loads = values.iter().filter_map(|&value| kernel.definition(value)?.access()).collect();
        let mut order: Vec<Axis> = kept.iter().rev().collect();
        let is_stored_along = |axis| {
            let mut stores =
                self.scopes.ops.iter().map(|&id| &kernel.ops[id].kind).filter(|op| op.write().is_some());
            stores.any(|store| store.access().and_then(|access| self.survey.grain(access)) == Some(axis))
        };
        order.sort_by_key(|&axis| !is_stored_along(axis));
        let reuse = Reuse { kept: order, removed, loads };

        let is_reused = |load: &&Access| {
            let lacking = kept.difference(&kernel.union_of_axes(load.index.iter().copied()));
            let windows = self.windows_of(load, &reuse).flat_map(|index| kernel.axes_of(index).iter());
            let sliding = reuse.removed.intersection(&windows.collect());
            self.survey.whole_volume(&lacking.union(&sliding)) >= LEAST_REUSE
        };
        let pays = values.iter().all(|&value| self.is_lazy(value) || self.survey.live_axes(value).is_empty())
            && reuse.loads.iter().all(is_reused);
        (pays && !kept.is_empty() && !reuse.removed.is_empty() && !reuse.loads.is_empty()).then_some(reuse)
    }

    fn has_window(&self, reuse: &Reuse<'_>) -> bool {
        reuse.loads.iter().any(|load| self.windows_of(load, reuse).next().is_some())
    }

    /// The indices that move with both a kept axis and a summed one.
    fn windows_of<'a>(&'a self, load: &'a Access, reuse: &'a Reuse<'_>) -> impl Iterator<Item = Value> + 'a {
        load.index.iter().copied().filter(|&index| {
            let axes = self
                .kernel
                .axes_of(index)
                .intersection(&reuse.kept.iter().copied().collect::<AxisSet>().union(&reuse.removed));
            let slides = |axis| self.survey.slope(index, axis).is_some();
            !axes.intersection(&reuse.removed).is_empty()
                && !axes.is_subset(&reuse.removed)
                && axes.iter().all(slides)
        })
    }

    /// The elements that a program would load for each step, if `doubled` were.
    fn footprint(&self, reuse: &Reuse<'_>, doubled: Axis) -> u64 {
        let of_load = |load: &&Access| {
            let axes = self.kernel.union_of_axes(load.index.iter().copied());
            let sliding = self.kernel.union_of_axes(self.windows_of(load, reuse));
            let lengths = reuse.kept.iter().filter(|&&axis| axes.contains(axis)).map(|&axis| {
                (self.padded_length(axis) << u32::from(axis == doubled)) + u64::from(sliding.contains(axis))
            });
            lengths.fold(1, u64::saturating_mul)
        };
        reuse.loads.iter().map(of_load).fold(0, u64::saturating_add)
    }
}
