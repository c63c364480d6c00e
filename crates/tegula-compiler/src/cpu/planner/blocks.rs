//! Chooses the size of each block that the kernel did not pin.

use tegula_ir::{Axis, AxisDef, AxisOrigin, AxisSet, Op, OpId, OpKind, Region};

use super::Planner;
use crate::cpu::plan::{BlockSize, Schedule, Shrinking, Tiling};
use crate::cpu::vectors::lanes_for;
use crate::rewrite::count_uses;

/// Elements in a block with no product: enough to hide a program's overhead, few enough for the first cache.
const BLOCK_VOLUME: u64 = 8192;
/// The side of a block that is read along one axis and written along another.
const TRANSPOSED_SIDE: u64 = 256;
/// The least run of adjacent elements that memory serves at its full rate.
const LEAST_RUN: u64 = 256;
/// Rows that share one packing of a product's panels.
const PACKED_ROWS: u64 = 768;
/// The block of a product whose panel is already in scratch memory: small, so that its result stays in the
/// first cache for the stages after it.
const RESIDENT_LANES: u64 = 64;
const RESIDENT_ROWS: u64 = 96;
/// Rows that are taken together come from far apart in their block, and each should start a long stream.
const JAMMED_ROWS: u64 = 256;
/// Another block of rows packs the panels again, which takes as long as this many rows do.
const ROW_BLOCK_OVERHEAD: u64 = 8;
/// Another block of lanes only reads the rows again.
const LANE_BLOCK_OVERHEAD: u64 = 2;

/// A stage inside a loop.
struct Inside<'a> {
    id: OpId,
    op: &'a Op,
    region: &'a Region,
    domain: AxisSet,
}

impl<'a> Planner<'a> {
    pub(super) fn size_blocks(&mut self) {
        let kernel = self.survey.kernel;
        let uses = count_uses(kernel);
        let mut loops = Vec::new();
        kernel.walk(&kernel.body, &mut |id, op| {
            loops.extend((!op.kind.splits().is_empty()).then_some((id, op)))
        });
        // Inner loops first, so that an outer block knows what it contains.
        for (id, op) in loops.into_iter().rev() {
            let is_free =
                |&block: &Axis| matches!(kernel.axes[block].origin, AxisOrigin::Block { pinned: None, .. });
            let free: AxisSet = op.kind.splits().iter().map(|split| split.block).filter(is_free).collect();
            let mut stages = Vec::new();
            op.kind.regions().into_iter().for_each(|region| self.find_stages(region, &mut stages));
            for (block, size) in self.choose_sizes(&free, &stages) {
                // Threads may change a block only if the kernel cannot tell, or its results would depend on them.
                let is_cut_from_block = |&(axis, definition): &(Axis, &AxisDef)| {
                    matches!(definition.origin, AxisOrigin::Block { .. })
                        && kernel.lineage(axis).any(|ancestor| ancestor == block)
                };
                let is_hidden = kernel
                    .axes
                    .iter()
                    .filter(is_cut_from_block)
                    .all(|(_, part)| uses[part.start] + uses[part.end] == 0);
                let shrinking =
                    size.shrinking.filter(|_| is_hidden && matches!(op.kind, OpKind::Parallel { .. }));
                let granule = size.shrinking.map_or(1, |shrinking| shrinking.granule);
                let largest = self.decide_block(id, block, size.largest, granule, self.span_length(block));
                let others = [1, 2, 3, 17, 64].map(|largest| BlockSize { largest, shrinking });
                let size = self.choices.pick(BlockSize { largest, shrinking }, &others);
                self.survey.lengths.set_block(block, size.largest);
                self.plan.blocks[block] = Some(size);
            }
        }
    }

    fn find_stages(&self, region: &'a Region, stages: &mut Vec<Inside<'a>>) {
        for &id in &region.ops {
            let op = &self.survey.kernel.ops[id];
            if self.plan.stages[id].lane.is_some() {
                stages.push(Inside { id, op, region, domain: self.survey.domain(&op.kind) });
            }
            op.kind.regions().into_iter().for_each(|inner| self.find_stages(inner, stages));
        }
    }

    fn choose_sizes(&self, free: &AxisSet, stages: &[Inside<'_>]) -> Vec<(Axis, BlockSize)> {
        let for_products = |block| {
            let wishes = stages.iter().filter_map(|stage| self.size_for_product(block, stage));
            Some((block, wishes.min_by_key(|size| size.largest)?))
        };
        let mut sizes: Vec<(Axis, BlockSize)> = free.iter().filter_map(for_products).collect();
        let rest: AxisSet =
            free.iter().filter(|&block| sizes.iter().all(|&(sized, _)| sized != block)).collect();
        sizes.extend(self.sizes_for_sweeps(&rest, stages));
        sizes
    }

    fn span_length(&self, block: Axis) -> u64 {
        self.survey.kernel.axes[block].origin.parent().map_or(1, |span| self.survey.lengths.estimate(span))
    }

    fn size_for_product(&self, block: Axis, stage: &Inside<'_>) -> Option<BlockSize> {
        let planned = &self.plan.stages[stage.id];
        let is_product = self.as_product(stage.op).is_some();
        let (largest, granule) = match &planned.schedule {
            _ if !stage.domain.contains(block) => return None,
            Schedule::Across(tiling) if is_product || tiling.rows.is_some() => {
                self.size_for_tiling(block, stage, planned.lane?, tiling)
            }
            Schedule::Along { jam } if is_product || !jam.is_empty() => {
                match jam.iter().find(|jammed| jammed.0 == block) {
                    Some(&(_, count)) => (JAMMED_ROWS, count.into()),
                    None if planned.lane == Some(block) => (1024, 1),
                    None => (1, 1),
                }
            }
            _ => return None,
        };
        let overhead = if planned.lane == Some(block) { LANE_BLOCK_OVERHEAD } else { ROW_BLOCK_OVERHEAD };
        Some(BlockSize { largest, shrinking: (largest > 1).then_some(Shrinking { granule, overhead }) })
    }

    /// The largest size and the granule.
    fn size_for_tiling(&self, block: Axis, stage: &Inside<'_>, lane: Axis, tiling: &Tiling) -> (u64, u64) {
        let (kernel, lengths) = (self.survey.kernel, &self.survey.lengths);
        let element_bytes = kernel.dtype(stage.op.results[0]).bytes();
        let width = u64::from(lanes_for(self.target.isa, element_bytes));
        let (tile_rows, tile_width) = (u64::from(tiling.tile_rows), u64::from(tiling.tile_vectors) * width);
        let fetched = tiling.panel_operand.filter(|&panel| self.is_fetched(panel, stage.region));
        let fetches = fetched.is_some();
        if block == lane {
            let largest = match tiling.panel_operand {
                Some(panel) if fetches => {
                    let rows = tiling.rows.map_or(1, |rows| lengths.estimate(kernel.root(rows)));
                    let roles = self.as_product(stage.op).and_then(|product| self.roles(product, lane));
                    let scalar = roles.map_or(panel, |roles| roles.scalar);
                    let depth = self
                        .least_depth(rows, scalar, stage.op.results[0])
                        .min(lengths.estimate(tiling.depth).max(256));
                    self.target.l2_bytes / 2 / (depth * element_bytes as u64)
                }
                Some(_) => RESIDENT_LANES,
                None if tiling.rows.is_some_and(|rows| lengths.estimate(rows) > tile_rows) => 256,
                None => tiling.lane_chunk * tile_width,
            };
            (largest.next_multiple_of(tile_width), tile_width)
        } else if Some(block) == tiling.rows {
            (if fetches { PACKED_ROWS } else { RESIDENT_ROWS }.next_multiple_of(tile_rows), tile_rows)
        } else if block == tiling.depth {
            (256, 1)
        } else if fetched.is_some_and(|panel| !self.has_axis(panel, block)) {
            let rows = tiling.rows.map_or(1, |rows| lengths.estimate(kernel.root(rows)));
            ((PACKED_ROWS / 2 / rows).max(1), 1)
        } else {
            (1, 1)
        }
    }

    /// Shares [`BLOCK_VOLUME`] among `blocks`, first to those along which the heaviest stage's memory runs.
    fn sizes_for_sweeps(&self, blocks: &AxisSet, stages: &[Inside<'_>]) -> Vec<(Axis, BlockSize)> {
        let lengths = &self.survey.lengths;
        let touched = stages.iter().filter(|stage| !stage.domain.intersection(blocks).is_empty());
        // A gather visits only the points of its result.
        let points = |stage: &Inside<'_>| match stage.op.kind {
            OpKind::Gather { .. } => self.survey.live_axes(stage.op.results[0]),
            _ => stage.domain.clone(),
        };
        let heaviest = touched.clone().max_by_key(|stage| lengths.volume(&points(stage)));
        let whole = |stage: &Inside<'_>| lengths.volume(&points(stage).difference(blocks));
        let across = heaviest.map_or(1, whole);
        let mut room = BLOCK_VOLUME / across;
        // What several stages pass over should stay in the second cache, with room for a buffer beside it.
        let least_run = match touched.filter(|stage| whole(stage) == across).count() {
            ..=1 => LEAST_RUN,
            _ => (self.target.l2_bytes / 16 / across).clamp(LEAST_RUN / 8, LEAST_RUN),
        };
        let lane = heaviest.and_then(|stage| self.plan.stages[stage.id].lane);
        let values = heaviest.map_or_else(Vec::new, |stage| self.inputs(stage.op.kind.operands()));
        let across_lanes = |&value: &_| {
            self.grain_of(value)
                .filter(|&grain| lane.is_some_and(|lane| grain != lane && self.has_axis(value, lane)))
        };
        let crossed = values.iter().find_map(across_lanes);

        let mut order: Vec<Axis> = blocks.iter().rev().collect();
        order.sort_by_key(|&block| (Some(block) != crossed, Some(block) != lane));
        let mut size = |block: Axis| {
            let wish = match (Some(block) == lane, Some(block) == crossed) {
                (true, _) if crossed.is_some() => room.max(TRANSPOSED_SIDE),
                (true, _) => room.max(least_run),
                (_, true) => TRANSPOSED_SIDE,
                _ if heaviest.is_some_and(|stage| stage.domain.contains(block)) => room.max(1),
                _ => 1,
            };
            let largest = 1 << wish.min(self.span_length(block).next_power_of_two()).ilog2();
            room /= largest;
            (block, BlockSize { largest, shrinking: None })
        };
        order.into_iter().map(&mut size).collect()
    }
}
