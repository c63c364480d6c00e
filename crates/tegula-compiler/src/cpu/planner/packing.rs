//! How a product's operands reach its register tile: in panels and strips that fit the caches, or where they lie.

use tegula_ir::{Axis, DType, Elementwise, OpId, OpKind, Value};

use super::Planner;
use super::named::Packing;
use super::products::{Roles, SKINNY_ROWS};
use crate::cpu::plan::{Tiling, Words};
use crate::cpu::vectors::count_in_word;
use crate::survey::{Step, is_cut};

/// A panel holds the whole of the removed axes other than the longest, if they have no more points than this.
const MAX_MINOR_DEPTH: u64 = 64;
/// Nor does it if the longest is this long, since it would be cut short to make room for them.
const DEEP: u64 = 256;
/// A patch of a block's rows stays in the second cache with so many positions of the depth.
const PATCH_DEPTH: u64 = 64;
/// Rows of a streamed operand that are read side by side. Hardware prefetchers follow this many.
const STREAMS: u64 = 8;
/// An operand of this size is not packed, nor is any for so few rows.
const CACHED_BYTES: u64 = 256 << 10;
const FEW_ROWS: u64 = 64;

/// A product whose register tile has been chosen.
#[derive(Clone, Copy)]
pub(super) struct Tiled {
    pub(super) id: OpId,
    pub(super) roles: Roles,
    pub(super) lane: Axis,
    /// The lanes of a vector.
    pub(super) width: u64,
    /// Whether the operand along the lanes comes from tensors each time that the product runs.
    pub(super) is_fetched: bool,
    pub(super) is_skinny: bool,
    /// Whether that operand's positions along the depth lie far apart.
    pub(super) streams: bool,
    pub(super) wants_runs: bool,
}

impl Planner<'_> {
    pub(super) fn pack(&self, product: &Tiled, mut tiling: Tiling) -> Tiling {
        let (Tiled { id, roles: Roles { vector, scalar }, lane, is_skinny, .. }, depth) =
            (*product, tiling.depth);
        let (op, lengths) = (&self.survey.kernel.ops[id], &self.survey.lengths);
        let (window, is_scattered) =
            (self.window_of_strips(scalar, op.results[0]), self.is_scattered(scalar, op.results[0]));
        let words = self
            .as_words([vector, scalar], depth)
            .filter(|_| matches!(op.kind, OpKind::Mma { .. }) && product.is_fetched)
            .filter(|_| window.as_ref().is_none_or(|window| window.has_rows_of(depth)));
        let needs_strips = !self.is_plain(scalar) || is_scattered;
        let rows =
            if is_skinny { needs_strips && !product.wants_runs } else { needs_strips || words.is_some() };
        let most_rows = if self.outruns_narrow_vectors(vector) { FEW_ROWS / 4 } else { FEW_ROWS };
        let lanes = !is_skinny && !self.is_better_in_place(vector, lane, self.reuse(product) <= most_rows);
        let packing = self.decide_packing(id, Packing { lanes, rows });

        tiling.has_patch_for_strips = packing.rows && window.is_some();
        // An image's rows are short and many, so their ends repay the code of another tile.
        let are_rows_short = tiling.rows.is_some_and(|rows| lengths.estimate(rows) <= FEW_ROWS);
        tiling.last_tile_rows =
            (tiling.has_patch_for_strips && are_rows_short && tiling.tile_vectors >= 4).then_some(2);
        tiling = match packing.lanes {
            true => self.in_panels(product, Tiling { words: words.filter(|_| packing.rows), ..tiling }),
            false => self.in_place(product, tiling, packing),
        };
        let tile_width = u64::from(tiling.tile_vectors) * product.width;
        let panel = self.decide_panel(id, tiling.lane_chunk * tile_width, tile_width, lengths.estimate(lane));
        tiling.lane_chunk = panel.div_ceil(tile_width);
        if tiling.words.is_some() {
            tiling.strip_operand = Some((scalar, Some(depth)));
            tiling.row_chunk = if is_scattered { 16 } else { 1 };
        } else if packing.rows {
            let grain = self.cheapest_fill(scalar).map(|(axis, _)| axis);
            tiling.strip_operand = Some((scalar, grain));
            if let Some(rows) = tiling.rows.filter(|_| grain != Some(depth)) {
                tiling.row_chunk = lengths.estimate(rows).min(96).div_ceil(tiling.tile_rows.into());
            }
        }
        tiling
    }

    /// With chunks of the depth so short that memory follows all their rows.
    pub(super) fn streamed(&self, tiling: Tiling) -> Tiling {
        let prefetches_streams = self.plan.streaming;
        Tiling {
            depth_chunk: if prefetches_streams { STREAMS } else { 2 * STREAMS },
            prefetches_streams,
            ..tiling
        }
    }

    fn in_place(&self, product: &Tiled, tiling: Tiling, packing: Packing) -> Tiling {
        let may_run = product.is_skinny && product.streams && !packing.rows;
        let runs =
            may_run.then(|| self.decide_runs(product.id, if product.wants_runs { STREAMS } else { 1 }));
        let tiling = match runs {
            Some(depth_runs @ 2..) => Tiling {
                depth_runs,
                depth_chunk: 1,
                lane_chunk: self.count_tiles(product, &tiling),
                ..tiling
            },
            _ if !product.streams => tiling,
            _ if self.reuse(product) <= SKINNY_ROWS => self.streamed(tiling),
            _ if self.plan.streaming || self.outruns_narrow_vectors(product.roles.vector) => {
                Tiling { depth_chunk: 4 * STREAMS, prefetches_streams: true, ..tiling }
            }
            _ => tiling,
        };
        Tiling { depth_chunk: self.decide_depth(product.id, tiling.depth, tiling.depth_chunk), ..tiling }
    }

    /// Half of the second-level cache holds the panels, and the rest what streams past them.
    fn in_panels(&self, product: &Tiled, mut tiling: Tiling) -> Tiling {
        let (Tiled { id, roles: Roles { vector, scalar }, width, .. }, depth) = (*product, tiling.depth);
        let (kernel, lengths) = (self.survey.kernel, &self.survey.lengths);
        let result = kernel.ops[id].results[0];
        tiling.panel_operand = Some(vector);
        // All rows share a panel, so it must not have their axis.
        if tiling.rows.is_some_and(|rows| self.has_axis(vector, rows)) {
            (tiling.rows, tiling.tile_rows) = (None, 1);
        }
        let mut minor_depth =
            lengths.volume(&self.survey.live_axes(vector).difference(kernel.axes_of(result)).without(depth));
        let is_deep = minor_depth > 1 && lengths.estimate(depth) >= DEEP;
        if minor_depth > MAX_MINOR_DEPTH || (is_deep && !tiling.has_patch_for_strips) {
            (tiling.minor_chunk, minor_depth) = (Some(1), 1);
        }
        let tile_bytes = u64::from(tiling.tile_vectors) * width * kernel.dtype(vector).bytes() as u64;
        let (budget, tiles) =
            ((self.target.l2_bytes / 2 / minor_depth).max(tile_bytes), self.count_tiles(product, &tiling));
        let least = (self.least_depth(self.reuse(product), scalar, result) / minor_depth).max(1);
        let mut chunk = (budget / (tiles * tile_bytes)).clamp(least, 4096).min(lengths.estimate(depth));
        if tiling.has_patch_for_strips {
            chunk = (chunk / width).clamp(1, PATCH_DEPTH / width) * width;
        }
        // Chunks that start with a group find one scale for each vector.
        let is_shared = |&value: &Value| {
            self.access_of(value).is_some_and(|access| self.survey.shared_axis(access) == Some(depth))
        };
        if self.inputs([vector, scalar]).iter().any(is_shared) {
            chunk = (chunk / 32).max(1) * 32;
        }
        // A word takes the room of one widened element.
        let per_word = u64::from(tiling.depth_step());
        let depth_chunk = self.decide_depth(id, depth, per_word * chunk);
        let lane_chunk = (budget / (depth_chunk.div_ceil(per_word) * tile_bytes)).clamp(1, tiles);
        Tiling { depth_chunk, lane_chunk, ..tiling }
    }

    /// How many totals each element of the operand along the lanes adds to.
    fn reuse(&self, product: &Tiled) -> u64 {
        let kernel = self.survey.kernel;
        let kept = self.survey.live_axes(kernel.ops[product.id].results[0]);
        self.survey.lengths.volume(&kept.difference(kernel.axes_of(product.roles.vector)))
    }

    fn count_tiles(&self, product: &Tiled, tiling: &Tiling) -> u64 {
        self.survey.lengths.estimate(product.lane).div_ceil(u64::from(tiling.tile_vectors) * product.width)
    }

    /// Whether `vector` is beyond the near caches, and a tile takes too little of each row for the processor to fetch ahead.
    fn outruns_narrow_vectors(&self, vector: Value) -> bool {
        self.target.isa.vector_bytes() < 64 && self.whole_bytes(vector) > 16 * CACHED_BYTES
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
    pub(super) fn decide_depth(&self, id: OpId, depth: Axis, best: u64) -> u64 {
        match is_cut(self.survey.kernel, depth) {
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
            count: count_in_word(kernel.dtype(panel)),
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
}
