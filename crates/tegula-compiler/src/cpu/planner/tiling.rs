//! Register tiles for products and reductions.

use smallvec::SmallVec;
use tegula_ir::{Axis, AxisSet, OpId, OpKind, Region, Value};

use super::Planner;
use super::packing::Tiled;
use super::products::SKINNY_ROWS;
use crate::cpu::plan::{Schedule, Tiling};
use crate::cpu::vectors::{self, lanes_for};
use crate::survey::Step;

/// A search of a row this short is one chain of dependent operations, so several rows are taken together.
const SHORT_SEARCH: u64 = 256;
/// Rows this short share their pages, so neighbours do not make streams of their own.
const PAGE_BYTES: u64 = 4096;

impl Planner<'_> {
    pub(super) fn schedule_fold(
        &mut self,
        id: OpId,
        lane: Option<Axis>,
        region: &Region,
        vary: bool,
    ) -> Schedule {
        let op = &self.survey.kernel.ops[id];
        let (kept, removed) = (self.survey.live_axes(op.results[0]), self.removed_axes(op));
        let terms: SmallVec<[Value; 2]> = op.kind.operands().into_iter().take(2).collect();
        let depth = removed
            .iter()
            .max_by_key(|&axis| (!self.survey.lengths.is_unit(axis), self.survey.lengths.estimate(axis)));
        match (lane, depth) {
            (Some(lane), Some(depth)) if kept.contains(lane) => {
                let mut tiling = self.tile(id, &terms, (lane, depth), region);
                if vary {
                    self.vary_tiling(&mut tiling);
                    if self.as_product(op).is_none() {
                        tiling.copies_patches = self.choices.pick(tiling.copies_patches, &[true, false]);
                    } else if tiling.panel_operand.is_none() && tiling.strip_operand.is_none() {
                        tiling.depth_runs = self.choices.pick(tiling.depth_runs, &[1, 2, 5]);
                    }
                }
                Schedule::Across(tiling)
            }
            (Some(lane), _) if !kept.contains(lane) => {
                Schedule::Along { jam: self.jam(id, &terms, &kept, lane, vary) }
            }
            _ => Schedule::Along { jam: SmallVec::new() },
        }
    }

    /// The kept axes along which some load of vectors stays the same, the longest first.
    fn sharing_axes(&self, terms: &[Value], kept: &AxisSet, lane: Axis) -> Vec<Axis> {
        let values = self.inputs(terms.iter().copied());
        let is_read = |value: Value| self.access_of(value).is_some() || !self.survey.is_pointwise(value);
        let reads = || values.iter().copied().filter(|&value| is_read(value) && self.has_axis(value, lane));
        let mut axes: Vec<Axis> = kept
            .iter()
            .filter(|&axis| axis != lane && reads().any(|value| !self.has_axis(value, axis)))
            .collect();
        axes.sort_by_key(|&axis| std::cmp::Reverse(self.survey.lengths.estimate(axis)));
        axes
    }

    fn jam(
        &mut self,
        id: OpId,
        terms: &[Value],
        kept: &AxisSet,
        lane: Axis,
        vary: bool,
    ) -> SmallVec<[(Axis, u32); 2]> {
        let op = &self.survey.kernel.ops[id];
        let is_search = matches!(op.kind, OpKind::Reduce { op, .. } if op.combiner().is_none());
        // What lacks the lane axis, such as the row that a gather picks, is worked out before the loop.
        let is_light = self
            .inputs(terms.iter().copied())
            .iter()
            .filter(|&&value| self.has_axis(value, lane))
            .map(|&value| vectors::slots(&self.survey, value))
            .sum::<u32>()
            <= 12;
        let mut axes = self.sharing_axes(terms, kept, lane);
        let others = axes.get(1).map_or(1, |&axis| self.survey.lengths.estimate(axis));
        let widens_runs =
            vectors::widens_runs(&self.survey, self.target.isa, &self.inputs(terms.iter().copied()), lane);
        let counts = match (others > 1, widens_runs) {
            (true, true) => [1, 4],
            (true, false) if self.target.isa.vector_registers() < 32 => [3, 4],
            _ => [4, 4],
        };
        if is_search && axes.is_empty() && self.survey.lengths.estimate(lane) <= SHORT_SEARCH {
            axes.extend(kept.iter().next_back());
        }
        // Beyond the axis's end, the last position would be worked out again.
        let [first, second] = [0, 1].map(|side| match axes.get(side) {
            Some(&axis) if is_light => self.survey.lengths.estimate(axis).min(counts[side]) as u32,
            _ => 1,
        });
        let counts = self.decide_tile(id, (first, second), [!axes.is_empty(), axes.len() > 1]);
        axes.retain(|_| is_light || counts != (1, 1));
        let choose = |(axis, count)| (axis, if vary { self.choices.pick(count, &[1, 2, 3]) } else { count });
        axes.into_iter().zip([counts.0, counts.1]).map(choose).collect()
    }

    fn tile(&self, id: OpId, terms: &[Value], (lane, depth): (Axis, Axis), region: &Region) -> Tiling {
        let (kernel, lengths, isa) = (self.survey.kernel, &self.survey.lengths, self.target.isa);
        let op = &kernel.ops[id];
        let (result, element_bytes) = (op.results[0], kernel.dtype(terms[0]).bytes() as u64);
        let product = self.as_product(op);
        let roles = product.and_then(|product| self.roles(product, lane));
        let kept = self.survey.live_axes(result);
        let rows = match &roles {
            Some(roles) => kept
                .difference(kernel.axes_of(roles.vector))
                .iter()
                .max_by_key(|&axis| lengths.estimate(axis)),
            None => self.sharing_axes(terms, &kept, lane).first().copied(),
        };
        let is_skinny = roles.is_some_and(|roles| self.is_skinny(roles.vector, &kept, lane, region));
        let may_slide = rows.is_none() && (roles.is_none() || is_skinny);
        let rows = rows.or(self.sliding_axis(terms, &kept, lane).filter(|_| may_slide));
        let copies_patches = roles.is_none() && self.repays_patches(terms, op, lane);
        let passing_depth =
            rows.filter(|_| copies_patches).and_then(|rows| self.passing_depth(terms, op, [lane, rows]));
        let depth = passing_depth.unwrap_or(depth);
        let row_count = rows.map_or(1, |rows| lengths.estimate(rows));
        let width = u64::from(lanes_for(isa, element_bytes as usize));
        let accumulators = match product.filter(|_| roles.is_some()).map(|product| product.extra_slots) {
            Some(0) => isa.vector_registers() * 3 / 4,
            Some(_) => isa.vector_registers() / 2,
            None => 8,
        };
        let vectors = lengths.estimate(lane).div_ceil(width);
        let is_small = roles.is_some_and(|roles| self.is_fetched(roles.vector, region))
            && vectors <= 4
            && (9..=64).contains(&row_count);
        // A small product loses more to the ragged edges of a large tile than it gains from its size.
        let shape = if is_small && accumulators >= 16 && vectors >= 2 {
            (8, if vectors == 3 && accumulators >= 24 { 3 } else { 2 })
        } else if passing_depth.is_some() {
            // Each accumulator has a vector of the window beside it.
            tile_shape((isa.vector_registers() * 3 / 8).min(accumulators), row_count, 1)
        } else {
            tile_shape(accumulators, row_count, vectors)
        };
        let is_far = |value: &Value| {
            self.access_of(*value).is_some_and(|access| self.survey.step(access, depth) == Step::Far)
        };
        let streams = self
            .inputs(terms.iter().copied())
            .iter()
            .filter(|&&value| self.has_axis(value, lane))
            .any(is_far);
        let wants_runs = is_skinny
            && streams
            && lengths.estimate(kernel.root(lane)) * element_bytes <= PAGE_BYTES
            && roles.is_some_and(|roles| self.survey.bytes(roles.scalar) <= self.target.l2_bytes / 2);
        // Heads have widths that such a tile divides.
        let shape = if wants_runs { (shape.0, 1 << shape.1.ilog2()) } else { shape };
        let (tile_rows, tile_vectors) = self.decide_tile(id, shape, [rows.is_some(), true]);
        let tile_bytes = u64::from(tile_vectors) * width * element_bytes;
        let tiling = Tiling {
            rows,
            depth,
            tile_rows,
            tile_vectors,
            lane_chunk: (self.target.l1_bytes / 2 / u64::from(tile_rows) / tile_bytes).max(1),
            row_chunk: 1,
            depth_chunk: 256,
            depth_runs: 1,
            minor_chunk: None,
            prefetches_streams: false,
            copies_patches,
            panel_operand: None,
            words: None,
            strip_operand: None,
            has_patch_for_strips: false,
            last_tile_rows: None,
        };
        let Some(roles) = roles else {
            let tiling = if rows.is_none() && streams { self.streamed(tiling) } else { tiling };
            return Tiling { depth_chunk: self.decide_depth(id, depth, tiling.depth_chunk), ..tiling };
        };
        let is_fetched = self.is_fetched(roles.vector, region);
        self.pack(&Tiled { id, roles, lane, width, is_fetched, is_skinny, streams, wants_runs }, tiling)
    }

    /// Whether the operand along the lanes is used too seldom to be worth packing, and can be read where it is.
    fn is_skinny(&self, vector: Value, kept: &AxisSet, lane: Axis, region: &Region) -> bool {
        let lies_across = |value: &Value| {
            self.has_axis(*value, lane) && self.grain_of(*value).is_some_and(|grain| grain != lane)
        };
        self.survey.lengths.volume(&kept.difference(self.survey.kernel.axes_of(vector))) <= SKINNY_ROWS
            && self.is_defined_in(vector, region)
            && !self.inputs([vector]).iter().any(lies_across)
    }

    fn vary_tiling(&mut self, tiling: &mut Tiling) {
        let choices = &mut *self.choices;
        tiling.tile_rows = choices.pick(tiling.tile_rows, &[1, 2, 3]);
        tiling.tile_vectors = choices.pick(tiling.tile_vectors, &[1, 2, 3]);
        tiling.lane_chunk = choices.pick(tiling.lane_chunk, &[1, 2]);
        tiling.row_chunk = choices.pick(tiling.row_chunk, &[1, 3]);
        tiling.depth_chunk = choices.pick(tiling.depth_chunk, &[1, 5, 16]);
        tiling.minor_chunk = choices.pick(tiling.minor_chunk, &[None, Some(1), Some(2)]);
        tiling.panel_operand = choices.pick(tiling.panel_operand, &[tiling.panel_operand, None]);
        tiling.strip_operand = choices.pick(tiling.strip_operand, &[tiling.strip_operand, None]);
        tiling.has_patch_for_strips =
            choices.pick(tiling.has_patch_for_strips, &[tiling.has_patch_for_strips, false]);
        if tiling.strip_operand.is_some() {
            tiling.last_tile_rows = choices.pick(tiling.last_tile_rows, &[None, Some(1)]);
        }
        tiling.words =
            tiling.words.filter(|_| tiling.panel_operand.is_some() && tiling.strip_operand.is_some());
        if tiling.rows.is_none() {
            tiling.tile_rows = 1;
        }
    }
}

/// Rows and vectors of a register tile: 6×4 with 32 registers and 6×2 with 16, unless the product is smaller.
fn tile_shape(accumulators: u32, rows: u64, vectors: u64) -> (u32, u32) {
    let widest = match rows {
        1 => accumulators.min(8),
        2..=4 => (accumulators / rows as u32).min(4),
        5..=8 if accumulators >= 24 => accumulators / rows as u32,
        _ => (accumulators / 6).max(2),
    };
    let tile_vectors = vectors.min(widest.into()) as u32;
    let most_rows = (accumulators / tile_vectors).min(if tile_vectors == 1 { 8 } else { 12 });
    // A few rows are better covered exactly by a smaller tile.
    let exact = (4..=most_rows).rev().find(|&tile_rows| rows <= 8 && rows.is_multiple_of(tile_rows.into()));
    (rows.min(exact.unwrap_or(most_rows).into()) as u32, tile_vectors)
}
