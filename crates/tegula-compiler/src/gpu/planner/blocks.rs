//! Sizes the blocks that no product has sized, and chooses the threads of a nest that only moves memory.

use tegula_ir::{Axis, AxisOrigin, AxisSet, OpKind};

use super::Planner;
use super::traffic::PACKED_VECTOR;
use crate::gpu::layout::WARP;
use crate::gpu::outline::Item;
use crate::rewrite::count_uses;

/// The elements that a thread holds at most, if they have up to 32 bits.
pub(super) const MAX_PER_THREAD: u64 = 32;
/// The same for packed terms of a reduction, which are not all live at once, and how many of one row a warp takes.
pub(super) const PACKED_PER_THREAD: u64 = 4 * PACKED_VECTOR;
const PACKED_RUN: u64 = WARP as u64 * PACKED_VECTOR;
const USUAL_THREADS: u64 = 128;
/// A program should touch runs of memory of at least a sector, and better a line.
const SECTOR_BYTES: u64 = 32;
const LINE_BYTES: u64 = 128;
/// A program with fewer elements than this is not worth starting, however few there are.
const LEAST_VOLUME: u64 = 128;
/// What a program takes of each tensor, and how many elements until each multiprocessor has this many programs.
const PROGRAM_BYTES: u64 = 4096;
const MODEST_VOLUME: u64 = 1024;
const SMALL_PROGRAMS: u64 = 64;
const PARENT_BLOCK: u64 = 64;

impl Planner<'_, '_> {
    /// Grids that come from one `parallel` must agree on the blocks whose bounds the kernel can see.
    pub(super) fn pin_observed_blocks(&mut self) {
        if self.nest.part.is_none() {
            return;
        }
        let uses = count_uses(self.kernel);
        for split in self.scopes.grid.clone() {
            let block = &self.kernel.axes[split.block];
            if self.is_unsized(split.block) && uses[block.start] + uses[block.end] > 0 {
                self.set_block(split.block, 1);
            }
        }
    }

    /// The lengths of the axes that are made from a block must not change once they have been planned with.
    pub(super) fn size_parent_blocks(&mut self) {
        let kernel = self.kernel;
        let results = self.scopes.ops.iter().flat_map(|&id| kernel.ops[id].results.iter().copied());
        let splits = self.scopes.grid.iter().chain(&self.scopes.walked);
        let children: Vec<Axis> =
            kernel.union_of_axes(results).iter().chain(splits.map(|split| split.block)).collect();
        let parents: AxisSet = children.into_iter().flat_map(|axis| kernel.lineage(axis).skip(1)).collect();
        for block in parents.iter() {
            if self.is_unsized(block) {
                let size = self.choices.pick(PARENT_BLOCK.min(self.padded_span(block)), &[1, 3, 20]);
                self.set_block(block, size);
            }
        }
    }

    pub(super) fn size_blocks(&mut self) {
        let mut domains = self.domains();
        domains.sort_by_key(|domain| std::cmp::Reverse(self.survey.lengths.volume(domain)));
        for domain in &domains {
            self.size_domain(domain);
        }
        for split in self.scopes.grid.iter().chain(&self.scopes.walked).copied().collect::<Vec<_>>() {
            if self.is_unsized(split.block) {
                self.set_block(split.block, 1);
            }
        }
        if self.plan.threads == 0 {
            let volume = domains.iter().map(|domain| self.padded_volume(domain)).max().unwrap_or(1);
            let threads = self.pinned_threads().unwrap_or_else(|| self.threads_for(volume));
            self.plan.threads = self.choices.pick(threads, &[32, 64, 128]);
        }
    }

    pub(super) fn is_unsized(&self, axis: Axis) -> bool {
        self.survey.lengths.block_size(axis).is_none() && self.scopes.split_of(axis).is_some()
    }

    pub(super) fn padded_length(&self, axis: Axis) -> u64 {
        let length = self.survey.lengths.estimate(axis).min(1 << 40);
        let spans = self.scopes.grid.iter().map(|split| split.span);
        match self.is_segment(axis) {
            true => (length / self.survey.lengths.volume(&spans.collect())).max(length.min(WARP.into())),
            false => length,
        }
        .next_power_of_two()
    }

    /// Whether `axis` is a range that starts where loaded data says, like a sparse matrix's row. The programs are taken to
    /// share its whole axis out, if only that limits its width.
    pub(super) fn is_segment(&self, axis: Axis) -> bool {
        let kernel = self.kernel;
        let is_load = |value| matches!(kernel.definition(value), Some(OpKind::Load { .. }));
        // A fold's runs start where its length says, so only the outermost range tells.
        let ranges =
            kernel.lineage(axis).take_while(|&axis| matches!(kernel.axes[axis].origin, AxisOrigin::Range(_)));
        let start = ranges.last().map(|outermost| kernel.axes[outermost].start);
        self.survey.lengths.widths(axis).len() <= 1 && self.ingredients(start).into_iter().any(is_load)
    }

    /// The largest size that is of any use to a block.
    pub(super) fn padded_span(&self, block: Axis) -> u64 {
        self.scopes.split_of(block).map_or(1, |split| self.padded_length(split.span))
    }

    fn padded_volume(&self, axes: &AxisSet) -> u64 {
        let packed_axis = self.packed_axis();
        let longest = |axis| if packed_axis == Some(axis) { PACKED_RUN } else { u64::MAX };
        axes.iter().map(|axis| self.padded_length(axis).min(longest(axis))).fold(1, u64::saturating_mul)
    }

    /// The axis of packed elements, if the nest reduces along it. Unpacking them costs more than loading them, so a warp
    /// sweeps it in short runs, which waste little at its end, and takes several rows, which share the other operand.
    pub(super) fn packed_axis(&self) -> Option<Axis> {
        self.traffic
            .packed_axis
            .filter(|&axis| !self.target.wants_short_code() && self.combined_axes().contains(axis))
    }

    /// The axes of each stage.
    fn domains(&self) -> Vec<AxisSet> {
        let ops = self.scopes.ops.iter().map(|&id| &self.kernel.ops[id]);
        let mut domains: Vec<AxisSet> = Vec::new();
        for op in ops {
            match op.kind {
                OpKind::Store { .. }
                | OpKind::Reduce { .. }
                | OpKind::Scan { .. }
                | OpKind::Mma { .. }
                | OpKind::Order { .. }
                | OpKind::Combine { .. } => {
                    domains.push(self.survey.domain(&op.kind));
                }
                _ => domains.extend(
                    op.results
                        .iter()
                        .filter(|&&value| !self.is_lazy(value))
                        .map(|&value| self.survey.live_axes(value)),
                ),
            }
        }
        for item in &self.nest.items {
            if let Item::Pass { to, .. } = item {
                domains.extend(to.iter().map(|&value| self.survey.live_axes(value)));
            }
        }
        domains
    }

    pub(super) fn count_programs(&self) -> u64 {
        let lengths = &self.survey.lengths;
        let blocks =
            self.scopes.grid.iter().map(|split| {
                lengths.estimate(split.span).div_ceil(lengths.block_size(split.block).unwrap_or(1))
            });
        blocks.fold(1, u64::saturating_mul)
    }

    /// Starts each free block at 1, and doubles the one that gains most until a program has enough to do.
    fn size_domain(&mut self, domain: &AxisSet) {
        let free: Vec<Axis> = domain.iter().rev().filter(|&axis| self.is_unsized(axis)).collect();
        free.iter().for_each(|&block| self.set_block(block, 1));
        let most_urgent = |this: &Self| {
            let ranked = free.iter().filter_map(|&block| Some((this.urgency(block, domain)?, block)));
            ranked.min_by_key(|&(urgency, _)| urgency).map(|(_, block)| block)
        };
        while let Some(block) = most_urgent(self) {
            self.set_block(block, 2 * self.plan.blocks[&block]);
        }
        for block in free {
            let size = self.choices.pick(self.plan.blocks[&block], &[1, 3, 8, 20, 64]);
            self.set_block(block, size);
        }
    }

    /// How much a block should double, the lowest first, unless it should not.
    fn urgency(&self, block: Axis, domain: &AxisSet) -> Option<(u32, u64)> {
        let (size, split) = (self.plan.blocks[&block], self.scopes.split_of(block)?);
        let multiprocessors = u64::from(self.target.multiprocessors);
        let is_walked = !self.scopes.grid.contains(&split);
        let programs_after = if is_walked { u64::MAX } else { self.count_programs() / 2 };
        let grains = domain.iter().filter_map(|axis| self.traffic.main_grain(axis));
        let element_bytes = grains.map(|grain| grain.element_bytes).max().unwrap_or(4).max(2);
        let packed_axis = self.packed_axis().filter(|&axis| domain.contains(axis));
        let wanted_volume = match programs_after {
            _ if packed_axis == Some(block) && size >= PACKED_RUN => return None,
            enough if packed_axis.is_some() && enough >= multiprocessors => USUAL_THREADS * PACKED_PER_THREAD,
            _ if is_walked => 2 * PROGRAM_BYTES / element_bytes,
            few if few < multiprocessors / 2 => LEAST_VOLUME,
            // Small programs overlap each other's loads and stores, but each reduction has a cost of its own.
            several if several < SMALL_PROGRAMS * multiprocessors && self.combined_axes().is_empty() => {
                MODEST_VOLUME
            }
            _ => PROGRAM_BYTES / element_bytes,
        };
        let pads = !self.survey.lengths.estimate(split.span).is_multiple_of(2 * size);
        let rank = match self.traffic.main_grain(block).map(|grain| size * grain.element_bytes) {
            _ if size >= self.padded_span(block) => return None,
            Some(run) if run < SECTOR_BYTES => 0,
            Some(run) if run < LINE_BYTES && programs_after >= multiprocessors * 7 / 8 => 1,
            _ if self.padded_volume(domain) >= wanted_volume => return None,
            _ if is_walked => 2,
            Some(_) if !pads => 3,
            _ => 4,
        };
        Some((rank, size))
    }

    /// Few programs need many threads each to keep memory busy, and a row stays in registers if it can.
    fn threads_for(&self, volume: u64) -> u32 {
        let (programs, multiprocessors) = (self.count_programs(), u64::from(self.target.multiprocessors));
        let is_tiny = programs.saturating_mul(volume) <= 2 * LEAST_VOLUME * multiprocessors;
        let row = self.padded_volume(&self.combined_axes());
        let per_thread = match volume {
            // The time is then mostly that of fetching instructions.
            _ if is_tiny && self.combined_axes().is_empty() => 1,
            _ if self.target.wants_short_code() => 4,
            _ if self.packed_axis().is_some() => (volume / USUAL_THREADS).clamp(8, PACKED_PER_THREAD),
            _ if programs < 2 * multiprocessors => 8,
            // A row that one warp can hold needs no barrier.
            _ if row <= u64::from(WARP) * MAX_PER_THREAD => {
                (volume / USUAL_THREADS).max(row / u64::from(WARP)).clamp(8, MAX_PER_THREAD)
            }
            _ => MAX_PER_THREAD,
        };
        (volume / per_thread).clamp(WARP.into(), self.target.max_threads()) as u32
    }
}
