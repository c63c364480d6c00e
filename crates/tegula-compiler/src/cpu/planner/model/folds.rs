//! The work of reductions and products, loop by loop as lowering has them.

use tegula_ir::{Axis, AxisSet, OpId, OpKind, Value};

use super::Model;
use super::pieces::Pieces;
use super::rates::*;
use super::sweeps::{Evaluation, Window};
use super::work::{Data, Touch, Work};
use crate::cpu::plan::{Home, Tiling};
use crate::cpu::planner::stages::ACROSS_LANES_SLOTS;
use crate::cpu::vectors::lanes_for;

/// The processor's own prefetching follows this many runs at once.
const FOLLOWED_RUNS: f64 = 16.0;
/// A reduction along the lanes keeps this many totals, if it has fewer results at a time.
const ACCUMULATORS: f64 = 8.0;

impl Model<'_> {
    pub(super) fn along(&self, id: OpId, lane: Axis, jam: &[(Axis, u32)]) -> Work {
        let (survey, op) = (&self.planner.survey, &self.planner.survey.kernel.ops[id]);
        let (terms, kept) = (self.terms(id), survey.live_axes(op.results[0]));
        let count = |axis| jam.iter().find(|jammed| jammed.0 == axis).map_or(1, |jammed| jammed.1.into());
        let whole = Window { transposes: false, ..self.window(Some(id), Some(lane), &terms) };
        // At a ragged end the last position is worked out again.
        let window = kept.iter().fold(whole, |window, axis| window.narrow(axis, Pieces::whole(count(axis))));
        let (results, removed) = (self.points(&window, &kept), survey.domain(&op.kind).difference(&kept));
        let totals = results.max(ACCUMULATORS);
        let mut work = self.accumulate(id, &window, self.vectors(&window, &removed) * results / totals);
        work.cycles +=
            self.row_cycles(&window, &removed) + (results * ACROSS_LANES_SLOTS + totals) / SLOTS_PER_CYCLE;

        let unjammed = kept.iter().rev().filter(|&axis| jam.iter().all(|jammed| jammed.0 != axis));
        let loops = jam.iter().rev().map(|jammed| jammed.0).chain(unjammed);
        let mut work = loops.fold(work, |work, axis| {
            work.repeat(self.pieces(axis).count(count(axis)), Some(axis), &self.caches)
        });
        work.cycles += STAGE_CYCLES;
        work
    }

    pub(super) fn across(&self, id: OpId, lane: Axis, tiling: &Tiling) -> Work {
        let (planner, kernel, caches) = (self.planner, self.planner.survey.kernel, &self.caches);
        let (result, terms) = (kernel.ops[id].results[0], self.terms(id));
        let others =
            planner.survey.live_axes(result).difference(&tiling.rows.into_iter().chain([lane]).collect());
        let minor = planner.survey.lengths.live(&planner.removed_axes(&kernel.ops[id])).without(tiling.depth);
        let mut chunked = vec![(tiling.depth, tiling.depth_chunk * u64::from(tiling.depth_runs))];
        chunked.extend(minor.iter().rev().filter_map(|axis| Some((axis, tiling.minor_chunk?))));

        let mut window = self.window(Some(id), Some(lane), &terms);
        if tiling.panel_operand.is_some() {
            window.width = lanes_for(planner.target.isa, kernel.dtype(result).bytes());
        }
        let panel_width = tiling.lane_chunk * u64::from(window.width * tiling.tile_vectors);
        let cuts =
            others.iter().map(|axis| (axis, 1)).chain(chunked.iter().copied()).chain([(lane, panel_width)]);
        let chunk =
            cuts.fold(window, |window, (axis, size)| window.narrow(axis, self.pieces(axis).cut(size)));

        let chunks: f64 = chunked.iter().map(|&(axis, size)| self.pieces(axis).count(size)).product();
        let mut work = self.strips(id, lane, tiling, &chunk, chunks > 1.0);
        let panel = tiling.panel_operand.filter(|&operand| self.needs_copy(operand, Some(lane)));
        let sharing = panel.map_or_else(AxisSet::new, |operand| others.difference(kernel.axes_of(operand)));
        work = self.for_each(&sharing, work);
        if let Some(operand) = panel {
            let packing = self.copy(operand, operand, &Window { exposure: PACKING_EXPOSURE, ..chunk });
            work = packing.then(work, caches).reusing(|data| data == Data::Scratch(operand));
        }
        for (axis, size) in chunked.into_iter().chain([(lane, panel_width)]) {
            work = work.repeat(self.pieces(axis).count(size), Some(axis), caches);
        }
        work = self.for_each(&others.difference(&sharing), work);
        work.cycles += STAGE_CYCLES;
        match kernel.ops[id].kind {
            OpKind::Mma { acc, .. } if self.is_costly_addend(acc) => {
                self.fill(acc, result).then(work, caches)
            }
            _ => work,
        }
    }

    /// One chunk of the depth, for one panel and all the rows.
    fn strips(&self, id: OpId, lane: Axis, tiling: &Tiling, chunk: &Window, has_totals: bool) -> Work {
        let tiles = self.row_of_tiles(id, lane, tiling, chunk, has_totals);
        let tile_rows = u64::from(tiling.tile_rows);
        let rows = tiling.rows.map_or(Pieces::whole(1), |rows| self.pieces(rows));
        let Some((operand, grain)) = tiling
            .strip_operand
            .filter(|&(operand, _)| self.needs_copy(operand, None) && !tiling.has_patch_for_strips)
        else {
            return tiles.repeat(rows.count(tile_rows), tiling.rows, &self.caches);
        };
        let strip_rows = tiling.row_chunk * tile_rows;
        let mut window = Window { lane: grain, exposure: PACKING_EXPOSURE, ..chunk.clone() };
        window.narrowed.extend(tiling.rows.map(|axis| (axis, rows.cut(strip_rows))));
        let tiles = tiles.repeat(rows.cut(strip_rows).count(tile_rows), tiling.rows, &self.caches);
        let strip = self.copy(operand, operand, &window).then(tiles, &self.caches);
        strip.reusing(|data| data == Data::Scratch(operand)).repeat(
            rows.count(strip_rows),
            tiling.rows,
            &self.caches,
        )
    }

    fn row_of_tiles(&self, id: OpId, lane: Axis, tiling: &Tiling, chunk: &Window, has_totals: bool) -> Work {
        let (survey, op) = (&self.planner.survey, &self.planner.survey.kernel.ops[id]);
        let (panel, tile_width) = (self.pieces_in(chunk, lane), u64::from(chunk.width * tiling.tile_vectors));
        let mut tile = chunk.clone().narrow(lane, panel.cut(tile_width));
        // At a ragged end the last row is worked out again.
        tile.narrowed.extend(tiling.rows.map(|rows| (rows, Pieces::whole(tiling.tile_rows.into()))));
        tile.packed.extend(tiling.panel_operand.into_iter().chain(tiling.strip_operand.map(|strip| strip.0)));
        let is_fed = tiling.panel_operand.is_some() || tiling.prefetches_streams;
        (tile.transposes, tile.exposure) = (false, if is_fed { TILE_EXPOSURE } else { UNPACKED_EXPOSURE });
        let kept = survey.live_axes(op.results[0]);
        let depth = self.points(&tile, &survey.domain(&op.kind).difference(&kept));
        tile.followed_lanes = panel.mean() * (FOLLOWED_RUNS / depth).min(1.0).powi(2);

        // The end of a row takes several narrower tiles, each of which waits for its own totals.
        let passes =
            self.pieces_in(&tile, lane).mean_of(|length| match length.div_ceil(chunk.width.into()) {
                _ if length == tile_width => 1.0,
                vectors if tiling.panel_operand.is_some() => vectors.div_ceil(2) as f64,
                vectors => vectors as f64,
            });
        let steps = passes * depth / f64::from(tiling.depth_step());
        let mut work = self.accumulate(id, &tile, steps);
        let totals = self.vectors(&tile, &kept) * if has_totals { 2.0 } else { 1.0 };
        work.cycles += passes * TILE_CYCLES + totals * TOTAL_CYCLES;
        if has_totals && self.planner.plan.homes[op.results[0]] == Home::Store {
            let bytes = self.points(&tile, &kept) * survey.kernel.dtype(op.results[0]).bytes() as f64;
            let (data, exposure) = (Data::Scratch(op.results[0]), TILE_EXPOSURE);
            work.touch(Touch {
                data,
                bytes,
                limit: f64::INFINITY,
                movers: kept,
                runs: None,
                exposure,
                moves: 2.0,
            });
        }
        self.touch_scratch(op.results[0], &tile, &mut work);
        work.repeat(panel.count(tile_width), Some(lane), &self.caches)
    }

    /// Adds a window's terms to totals in registers, each of which takes `steps` of them one after another.
    fn accumulate(&self, id: OpId, window: &Window, steps: f64) -> Work {
        let (planner, op) = (self.planner, &self.planner.survey.kernel.ops[id]);
        let product = planner.as_product(op);
        let roots = product.map_or_else(|| self.terms(id), |product| product.operands.to_vec());
        let Evaluation { slots, loads, mut traffic } = self.evaluate(&roots, None, window);
        let terms = self.vectors(window, &planner.survey.domain(&op.kind));
        let arithmetic = terms * product.map_or(1.0, |product| f64::from(1 + product.extra_slots));
        let limits = [
            arithmetic / MULTIPLICATIONS_PER_CYCLE,
            (arithmetic + slots - loads) / SLOTS_PER_CYCLE,
            (arithmetic + slots + 2.0 * steps) / TILE_SLOTS_PER_CYCLE,
            loads / TILE_LOADS_PER_CYCLE,
            steps * MULTIPLICATION_LATENCY,
        ];
        // Limits that are nearly reached together are each missed.
        traffic.cycles = limits.iter().map(|cycles| cycles.powi(8)).sum::<f64>().powf(0.125);
        traffic
    }

    fn for_each(&self, axes: &AxisSet, body: Work) -> Work {
        axes.iter()
            .rev()
            .fold(body, |work, axis| work.repeat(self.pieces(axis).mean(), Some(axis), &self.caches))
    }

    fn terms(&self, id: OpId) -> Vec<Value> {
        self.planner.survey.kernel.ops[id].kind.operands().into_iter().take(2).collect()
    }

    /// Whether an operand that is to be packed has no buffer that will do.
    fn needs_copy(&self, operand: Value, grain: Option<Axis>) -> bool {
        let plan = &self.planner.plan;
        plan.homes[operand] == Home::Nowhere || grain.is_some_and(|grain| plan.grains[operand] != Some(grain))
    }

    fn is_costly_addend(&self, addend: Value) -> bool {
        matches!(self.planner.survey.kernel.definition(addend), Some(OpKind::Map(..) | OpKind::Load { .. }))
    }
}
