//! Register tiles, cache blocking and packing, for products and reductions.

use smallvec::SmallVec;
use tegula_ir::{Axis, AxisOrigin, AxisSet, DType, Elementwise, OpId, OpKind, Region, Value};

use super::Planner;
use super::named::Packing;
use super::products::{Roles, SKINNY_ROWS};
use crate::cpu::plan::{Schedule, Tiling, Words};
use crate::cpu::vectors::{self, lanes_for};
use crate::survey::Step;

/// A panel holds the whole of the removed axes other than the longest, if they have no more points than this.
const MAX_MINOR_DEPTH: u64 = 64;
/// Nor does it if the longest is this long, since it would be cut short to make room for them.
const DEEP: u64 = 256;
/// A patch of a block's rows stays in the second cache with so many positions of the depth.
const PATCH_DEPTH: u64 = 64;
/// A search of a row this short is one chain of dependent operations, so several rows are taken together.
const SHORT_SEARCH: u64 = 256;
/// Rows of a streamed operand that are read side by side. Hardware prefetchers follow this many.
const STREAMS: u64 = 8;
/// An operand of this size is not packed, nor is any for so few rows. Vectors narrower than a line need fewer still.
const CACHED_BYTES: u64 = 256 << 10;
const FEW_ROWS: u64 = 64;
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
        let sliding = self.sliding_axis(terms, &kept, lane).filter(|_| may_slide);
        let rows = rows.or(sliding);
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
            (8, 2)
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
        let tile_width = u64::from(tile_vectors) * width;
        let (tile_bytes, tiles) = (tile_width * element_bytes, lengths.estimate(lane).div_ceil(tile_width));
        let mut tiling = Tiling {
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
        };
        let (prefetches_streams, depth_chunk) =
            (self.plan.streaming, if self.plan.streaming { STREAMS } else { 2 * STREAMS });
        let streamed = if streams { Tiling { depth_chunk, prefetches_streams, ..tiling } } else { tiling };
        let Some(Roles { vector, scalar }) = roles else {
            let tiling = if rows.is_none() { streamed } else { tiling };
            return Tiling { depth_chunk: self.decide_depth(id, depth, tiling.depth_chunk), ..tiling };
        };

        let reuse = lengths.volume(&kept.difference(kernel.axes_of(vector)));
        let window = self.window_of_strips(scalar, result);
        let words = self
            .as_words([vector, scalar], depth)
            .filter(|_| matches!(op.kind, OpKind::Mma { .. }) && self.is_fetched(vector, region))
            .filter(|_| window.as_ref().is_none_or(|window| window.has_rows_of(depth)));
        let needs_strips = !self.is_plain(scalar) || self.is_scattered(scalar, result);
        let packs_rows =
            if is_skinny { needs_strips && !wants_runs } else { needs_strips || words.is_some() };
        let (is_narrow, is_large) =
            (self.target.isa.vector_bytes() < 64, self.whole_bytes(vector) > 16 * CACHED_BYTES);
        let most_rows = if is_narrow && is_large { FEW_ROWS / 4 } else { FEW_ROWS };
        let packs_lanes = !is_skinny && !self.is_better_in_place(vector, lane, reuse <= most_rows);
        let packing = self.decide_packing(id, Packing { lanes: packs_lanes, rows: packs_rows });
        tiling.has_patch_for_strips = packing.rows && window.is_some();
        if !packing.lanes {
            let may_run = is_skinny && streams && !packing.rows;
            tiling = match may_run.then(|| self.decide_runs(id, if wants_runs { STREAMS } else { 1 })) {
                Some(depth_runs @ 2..) => Tiling { depth_runs, depth_chunk: 1, lane_chunk: tiles, ..tiling },
                _ if reuse <= SKINNY_ROWS => streamed,
                _ if streams && (self.plan.streaming || (is_narrow && is_large)) => {
                    Tiling { depth_chunk: 4 * STREAMS, prefetches_streams: true, ..tiling }
                }
                _ => tiling,
            };
            tiling.depth_chunk = self.decide_depth(id, depth, tiling.depth_chunk);
        } else {
            tiling.panel_operand = Some(vector);
            // All rows share a panel, so it must not have their axis.
            if sliding.is_some() {
                (tiling.rows, tiling.tile_rows) = (None, 1);
            }
            tiling.words = words.filter(|_| packing.rows);
            // Half of the second-level cache holds the panels, and the rest what streams past them.
            let mut minor_depth =
                lengths.volume(&self.survey.live_axes(vector).difference(&kept).without(depth));
            let is_deep = minor_depth > 1 && lengths.estimate(depth) >= DEEP;
            if minor_depth > MAX_MINOR_DEPTH || (is_deep && !tiling.has_patch_for_strips) {
                (tiling.minor_chunk, minor_depth) = (Some(1), 1);
            }
            let budget = (self.target.l2_bytes / 2 / minor_depth).max(tile_bytes);
            tiling.depth_chunk = (budget / (tiles * tile_bytes))
                .clamp((self.least_depth(reuse, scalar, result) / minor_depth).max(1), 4096)
                .min(lengths.estimate(depth));
            if tiling.has_patch_for_strips {
                tiling.depth_chunk = (tiling.depth_chunk / width).clamp(1, PATCH_DEPTH / width) * width;
            }
            // Chunks that start with a group find one scale for each vector.
            let is_shared = |&value: &Value| {
                self.access_of(value).is_some_and(|access| self.survey.shared_axis(access) == Some(depth))
            };
            if self.inputs(terms.iter().copied()).iter().any(is_shared) {
                tiling.depth_chunk = (tiling.depth_chunk / 32).max(1) * 32;
            }
            // A word takes the room of one widened element.
            let per_word = u64::from(tiling.depth_step());
            tiling.depth_chunk = self.decide_depth(id, depth, per_word * tiling.depth_chunk);
            tiling.lane_chunk =
                (budget / (tiling.depth_chunk.div_ceil(per_word) * tile_bytes)).clamp(1, tiles);
        }
        let panel = self.decide_panel(id, tiling.lane_chunk * tile_width, tile_width, lengths.estimate(lane));
        tiling.lane_chunk = panel.div_ceil(tile_width);
        if tiling.words.is_some() {
            return Tiling {
                strip_operand: Some((scalar, Some(depth))),
                row_chunk: if self.is_scattered(scalar, result) { 16 } else { 1 },
                ..tiling
            };
        }

        let grain = self.cheapest_fill(scalar).map(|(axis, _)| axis);
        if packing.rows {
            tiling.strip_operand = Some((scalar, grain));
            if grain != Some(depth) {
                tiling.row_chunk = row_count.min(96).div_ceil(tile_rows.into());
            }
        }
        tiling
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

    /// Whether reading the operand along the lanes where it lies costs less than packing it, which no arithmetic overlaps.
    fn is_better_in_place(&self, vector: Value, lane: Axis, has_few_rows: bool) -> bool {
        self.access_of(vector).is_some_and(|access| self.survey.step(access, lane) == Step::Adjacent)
            && self.is_plain(vector)
            && (has_few_rows || self.whole_bytes(vector) <= CACHED_BYTES)
    }

    /// The estimated size of `value` over all blocks.
    fn whole_bytes(&self, value: Value) -> u64 {
        let kernel = self.survey.kernel;
        self.survey.whole_volume(kernel.axes_of(value)).saturating_mul(kernel.dtype(value).bytes() as u64)
    }

    /// The chunks of an axis that no loop cuts go by the name of its blocks, as they do where the loop is kept.
    fn decide_depth(&self, id: OpId, depth: Axis, best: u64) -> u64 {
        let kernel = self.survey.kernel;
        match kernel.lineage(depth).any(|axis| matches!(kernel.axes[axis].origin, AxisOrigin::Block { .. })) {
            true => best,
            false => self.decide_block(id, depth, best, 1, self.survey.lengths.estimate(depth)),
        }
    }

    fn as_words(&self, operands: [Value; 2], depth: Axis) -> Option<Words> {
        let kernel = self.survey.kernel;
        let [panel, strip] = operands.map(|operand| match kernel.definition(operand)? {
            OpKind::Map(Elementwise::Cast(_), narrow) => Some(narrow[0]),
            _ => None,
        });
        let (panel, strip) = (panel?, strip?);
        let is_possible = match [panel, strip, operands[0]].map(|value| kernel.dtype(value)) {
            [DType::BF16, DType::BF16, DType::F32] => self.target.multiplies_bf16_pairs,
            [DType::I16, DType::I16, DType::I32] => self.target.isa.multiplies_integer_pairs(),
            [DType::U8, DType::I8, DType::I32] | [DType::I8, DType::U8, DType::I32] => {
                self.target.multiplies_byte_quads
            }
            _ => false,
        };
        let is_along_depth = |access| self.survey.step(access, depth) == Step::Adjacent;
        (is_possible && !self.survey.lengths.is_unit(depth)).then(|| Words {
            panel,
            strip,
            count: 32 / kernel.dtype(panel).bits(),
            is_strip_in_place: self.is_plain(strip) && self.access_of(strip).is_some_and(is_along_depth),
        })
    }

    /// The shortest chunk of the depth that is worth adding to the totals. Shorter chunks allow wider panels,
    /// which are read in longer runs when there are few rows, and share each packed strip among more tiles.
    pub(super) fn least_depth(&self, rows: u64, scalar: Value, result: Value) -> u64 {
        match rows {
            0..=64 => 64,
            _ if self.is_scattered(scalar, result) => 128,
            _ if !self.is_plain(scalar) => 256,
            _ => 512,
        }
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
