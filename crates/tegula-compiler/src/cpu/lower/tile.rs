//! The innermost loop of a product or reduction: a tile of accumulators in registers.

use tegula_ir::{Axis, AxisSet, OpId, OpKind, Value};

use super::across::{Chunk, Finish, Nest};
use super::buffer::Buffer;
use super::cursor::{Bounds, Cursor};
use super::loops::Body;
use super::{Binding, Lowering};
use crate::cpu::plan::Tiling;
use crate::machine::{Control, Reg};
use crate::survey::Step;

/// A store that takes no more slots than this is written out for each accumulator of a whole tile.
const LIGHT_STORE_SLOTS: u32 = 8;
/// Rows that a tile may fetch for the next strip. Where it would take more, the strips are too short to need it.
const MAX_FETCHED_ROWS: u64 = 2;

/// What the loops over one tile's vectors share.
struct Tile<'t> {
    nest: &'t Nest<'t>,
    chunk: &'t Chunk,
    finished: Buffer,
    /// The store that takes the accumulators straight from their registers, and when it does.
    direct: Option<(OpId, Reg)>,
    /// Rows of the next strip to fetch along the way.
    next_rows: Vec<Reg>,
}

impl<'a> Lowering<'a> {
    /// One tile: a whole one, or at the end of the lane axis as many narrower ones as it takes.
    pub(super) fn tile(&mut self, nest: &Nest<'_>, chunk: &Chunk, cursor: &Cursor) {
        self.code.begin_stable_memory();
        let finished = match &nest.finish {
            Finish::Keep(result) => result.clone(),
            Finish::Store(buffer, _) => self.anchor(buffer, cursor),
        };
        let panel = chunk
            .panels
            .as_ref()
            .map(|panels| (panels.operand, Binding::Buffer(self.panel(nest, panels, cursor))));
        let (direct, next_rows) =
            (self.direct_store(nest, chunk, cursor), self.next_rows(nest, chunk, cursor));
        let mut tile = Tile { nest, chunk, finished, direct, next_rows };
        self.prefetch_totals(nest, chunk, cursor);
        self.with_bindings(panel.into_iter().collect(), |this| {
            let (inside, is_inside) = this.bounds_over_tile(nest, cursor);
            // A tile that crosses a tensor's border goes a vector at a time, through the buffer.
            tile.direct = direct.map(|(store, is_direct)| (store, this.code.and(is_direct, is_inside)));
            this.cover_lanes(&tile, (inside, is_inside), cursor);
        });

        let Finish::Store(_, store) = nest.finish else { return };
        let is_pending = tile.direct.map(|(_, is_direct)| self.code.not(is_direct));
        let is_pending =
            is_pending.map_or(chunk.is_last, |is_pending| self.code.and(chunk.is_last, is_pending));
        self.when(is_pending, |this| {
            this.code.begin_stable_memory();
            let writes = this.writes_of(store);
            this.with_binding(nest.fold.result, Binding::Buffer(tile.finished), |this| {
                this.sweep(&writes, Some(nest.lane), cursor)
            });
        });
    }

    fn cover_lanes(&mut self, tile: &Tile<'_>, (inside, is_inside): (Bounds, Reg), cursor: &Cursor) {
        let nest = tile.nest;
        let (mut position, end) = self.range(nest.lane, cursor);
        let is_padded = self.reads_only_padded(nest);
        // Lanes past the end are harmless if there is padding. Otherwise they need a mask, which is slow.
        let narrower: &[u32] = match is_padded {
            true if tile.chunk.panels.is_some() => &[2, 1],
            true => &[1],
            false => &[4],
        };
        let narrower = narrower.iter().copied().filter(|&vectors| vectors < nest.tiling.tile_vectors);
        let mut most_left = nest.tiling.tile_vectors;
        for vectors in [nest.tiling.tile_vectors].into_iter().chain(narrower) {
            let is_single = most_left < 2 * vectors && (is_padded || vectors == nest.tiling.tile_vectors);
            most_left = vectors - 1;
            let span = vectors * nest.width;
            let last_start =
                self.code.add_int(end, i64::from(if is_padded { nest.width } else { 1 }) - i64::from(span));
            let last_start = self.code.select(is_inside, last_start, position);
            position = self.for_steps((position, last_start), span.into(), is_single, |this, first| {
                let whole = |number: u32| {
                    cursor
                        .vector_at(
                            nest.lane,
                            this.code.add_int(first, (number * nest.width).into()),
                            nest.width,
                            None,
                        )
                        .knowing(&inside)
                };
                let vectors: Vec<Cursor> = (0..vectors).map(whole).collect();
                this.accumulate_tile(tile, &vectors);
            });
        }
        if !is_padded {
            self.for_range((position, end), nest.width.into(), |this, first| {
                let vector = this.partial_vector(cursor, nest.lane, (first, end), nest.width);
                this.accumulate_tile(
                    &Tile { direct: None, finished: tile.finished.clone(), next_rows: Vec::new(), ..*tile },
                    &[vector],
                );
            });
        }
    }

    /// The bounds of loads along the lanes that are linear over the whole tile, and whether they hold at its corners.
    fn bounds_over_tile(&mut self, nest: &Nest<'_>, cursor: &Cursor) -> (Bounds, Reg) {
        let (mut inside, mut holds, whole) = (Vec::new(), self.code.literal(true), Cursor::default());
        for bound @ (index, extent) in
            self.bounds_along(&self.loads_in(&self.inputs(nest.fold.values())), nest.lane)
        {
            let open = self.open_axes(self.kernel.axes_of(index), cursor);
            let slopes: Option<Vec<_>> =
                open.iter().map(|axis| Some((axis, self.small_slope(index, axis)?))).collect();
            let Some(slopes) = slopes else { continue };
            for is_highest in [false, true] {
                let corner = slopes.iter().fold(cursor.clone(), |corner, &(axis, slope)| {
                    let is_spread = axis == nest.tiling.depth && nest.tiling.depth_runs > 1;
                    let (start, end) = self.range(axis, if is_spread { &whole } else { cursor });
                    corner
                        .at(axis, if (slope > 0) == is_highest { self.code.add_int(end, -1) } else { start })
                });
                let position = self.evaluate_form(&self.survey.forms.get(index), &corner);
                let is_within = self.is_within(position, extent);
                holds = self.code.and(holds, is_within);
            }
            inside.push(bound);
        }
        (inside.into(), holds)
    }

    /// Whether lanes past the end would touch nothing but the padding of buffers.
    fn reads_only_padded(&self, nest: &Nest<'_>) -> bool {
        let is_padded = |value: Value| match (&self.bindings[value], self.kernel.definition(value)) {
            _ if !self.kernel.axes_of(value).contains(nest.lane) => true,
            (Binding::Buffer(buffer), _) => buffer.grain() == Some(nest.lane),
            (_, op) => !matches!(op, Some(OpKind::Load { .. })),
        };
        self.inputs(nest.fold.values()).into_iter().all(is_padded)
    }

    /// A light store needs no buffer for a tile of whole vectors. It must be harmless to repeat.
    fn direct_store(&mut self, nest: &Nest<'_>, chunk: &Chunk, cursor: &Cursor) -> Option<(OpId, Reg)> {
        let Finish::Store(buffer, store) = &nest.finish else { return None };
        let writes = self.writes_of(*store);
        let stored = writes.stores.first()?.access;
        let is_light = self.with_binding(nest.fold.result, Binding::Buffer(buffer.clone()), |this| {
            let loads = this.loads_in(&this.inputs(writes.values()));
            this.slots_along(&writes.values(), nest.lane) <= LIGHT_STORE_SLOTS
                && loads.iter().all(|load| load.tensor != stored.tensor)
                && loads
                    .iter()
                    .chain([&stored])
                    .all(|access| this.survey.step(access, nest.lane) <= Step::Adjacent)
        });
        let is_whole = self.fills_window(nest.lane, nest.tile_width(), cursor);
        is_light.then(|| (*store, self.code.and(chunk.is_last, is_whole)))
    }

    /// The tiles of a strip share out the rows of the next one.
    fn next_rows(&mut self, nest: &Nest<'_>, chunk: &Chunk, cursor: &Cursor) -> Vec<Reg> {
        let share = u64::from(nest.tiling.tile_rows).div_ceil(nest.tiling.lane_chunk);
        let (Some(rows), Some(panels)) = (nest.tiling.rows, &chunk.panels) else { return Vec::new() };
        if share > MAX_FETCHED_ROWS {
            return Vec::new();
        }
        let (number, strip_end) = (self.panel_number(nest, panels, cursor), self.range(rows, cursor).1);
        let skipped = self.code.mul_int(number, share.cast_signed());
        let (first, next_end) =
            (self.code.add(strip_end, skipped), self.code.add_int(strip_end, nest.tiling.tile_rows.into()));
        let last = self.code.add_int(next_end, -1);
        let row = |offset| {
            let row = self.code.add_int(first, offset);
            self.code.min(row, last)
        };
        (0..share.cast_signed()).map(row).collect()
    }

    /// Panels push the totals out of the near caches between chunks.
    fn prefetch_totals(&mut self, nest: &Nest<'_>, chunk: &Chunk, cursor: &Cursor) {
        let (Some(rows), Some(_), Some(totals)) = (nest.tiling.rows, &chunk.panels, nest.totals.first())
        else {
            return;
        };
        if nest.chunked.is_empty() {
            return;
        }
        let first = self.range(nest.lane, cursor).0;
        self.for_each(&AxisSet::of(rows), cursor, |this, row| {
            let pointer = this.place_in(totals, &row.at(nest.lane, first)).0.pointer;
            this.prefetch_bytes(pointer, nest.tile_width() * totals.dtype.bytes() as u64);
        });
    }

    /// The register tile, for these vectors of each row. At a ragged end the last row is repeated.
    fn accumulate_tile(&mut self, tile: &Tile<'_>, vectors: &[Cursor]) {
        let (nest, fold, parts) = (tile.nest, tile.nest.fold, tile.nest.fold.state.len());
        let mut cursors = vectors.to_vec();
        if let Some(rows) = nest.tiling.rows {
            let (first, end) = self.range(rows, &vectors[0]);
            let count = vectors[0].window_size(rows).filter(|_| nest.tiling.last_tile_rows.is_some());
            let positions: Vec<Reg> = (0..count.map_or(nest.tiling.tile_rows, |count| count as u32))
                .map(|offset| self.clamped(first, offset, end))
                .collect();
            cursors = positions
                .iter()
                .flat_map(|&position| vectors.iter().map(move |vector| vector.at(rows, position)))
                .collect();
        }

        let init = self.initial_state(fold, nest.width).repeat(cursors.len());
        let (depth, minor) = (nest.tiling.depth, fold.removed.without(nest.tiling.depth));
        let sums = self.fold_each(&minor, &cursors[0], init, &mut |this, outer, states| {
            if let (Some(window), Some(rows)) = (tile.chunk.passed_on, nest.tiling.rows) {
                let cursors = Vec::from_iter(cursors.iter().map(|cursor| {
                    minor.iter().fold(cursor.clone(), |cursor, axis| cursor.following(&outer, axis))
                }));
                return this.fold_passing_on(nest, (window, rows), &cursors, states);
            }
            this.fold_depth(nest, &outer, states, &mut |this, inner, states| {
                this.prefetch_next_rows(tile, &inner);
                this.prefetch_streams(nest, &inner, vectors.len());
                let step = |(cursor, state): (&Cursor, &[Reg])| {
                    let cursor = minor
                        .iter()
                        .chain([depth])
                        .fold(cursor.clone(), |cursor, axis| cursor.following(&inner, axis));
                    this.accumulate(fold, state, &cursor)
                };
                cursors.iter().zip(states.chunks(parts)).flat_map(step).collect()
            })
        });
        let totals = self.branch(tile.chunk.is_fresh, |this, is_fresh| {
            let add_earlier = |(cursor, sum): (&Cursor, &[Reg])| {
                let earlier: Vec<Reg> =
                    nest.totals.iter().map(|buffer| this.read_latest(buffer, cursor)).collect();
                this.merge(fold, &earlier, sum)
            };
            if is_fresh {
                sums.clone()
            } else {
                cursors.iter().zip(sums.chunks(parts)).flat_map(add_earlier).collect()
            }
        });

        let mut states: Vec<(&Cursor, &[Reg])> = cursors.iter().zip(totals.chunks(parts)).collect();
        if tile.chunk.passed_on.is_some() {
            // The repeats of a last row have seen rows that do not exist, so the row itself must overwrite them.
            states.reverse();
        }
        let Some((store, is_direct)) =
            tile.direct.filter(|_| vectors.len() == nest.tiling.tile_vectors as usize)
        else {
            return self.put_away(tile, &states);
        };
        self.branch(is_direct, |this, is_direct| {
            if is_direct {
                this.store_from_registers(fold.result, store, &states)
            } else {
                this.put_away(tile, &states)
            }
            Vec::new()
        });
    }

    /// Folds a chunk of the depth into `states`, and loads only the last row of `window` at each step.
    fn fold_passing_on(
        &mut self,
        nest: &Nest<'_>,
        (window, rows): (Value, Axis),
        cursors: &[Cursor],
        states: Vec<Reg>,
    ) -> Vec<Reg> {
        let (fold, depth, state_count) = (nest.fold, nest.tiling.depth, states.len());
        let first_row = &cursors[..cursors.len() / nest.tiling.tile_rows as usize];
        let read_row = |this: &mut Self, row: u32, position: Reg| {
            let first = this.position(rows, &first_row[0]);
            let row = this.code.add_int(first, row.into());
            Vec::from_iter(
                first_row
                    .iter()
                    .map(|vector| this.evaluate(window, &vector.at(rows, row).at(depth, position))),
            )
        };
        let (start, last_row) = (self.range(depth, &cursors[0]).0, nest.tiling.tile_rows - 1);
        let init =
            states.into_iter().chain((0..last_row).flat_map(|row| read_row(self, row, start))).collect();
        let mut carry = self.fold_depth(nest, &cursors[0], init, &mut |this, inner, carry| {
            let position = this.position(depth, &inner);
            let vectors = [&carry[state_count..], &read_row(this, last_row, position)].concat();
            let step = |((cursor, state), &vector): ((&Cursor, &[Reg]), &Reg)| {
                let cursor = cursor.at(depth, position);
                this.with_binding(window, Binding::Register(vector), |this| {
                    this.accumulate(fold, state, &cursor)
                })
            };
            let states = cursors.iter().zip(carry.chunks(fold.state.len())).zip(&vectors).flat_map(step);
            states.chain(vectors[first_row.len()..].iter().copied()).collect()
        });
        carry.truncate(state_count);
        carry
    }

    /// Visits the cursor's chunk of the depth.
    fn fold_depth(
        &mut self,
        nest: &Nest<'_>,
        cursor: &Cursor,
        init: Vec<Reg>,
        body: Body<'_, 'a, Cursor>,
    ) -> Vec<Reg> {
        let Tiling { depth, depth_runs, .. } = *nest.tiling;
        let (chunk, stride) =
            (self.range(depth, cursor), self.code.size(nest.words.map_or(1, |words| words.count)));
        let mut visit = |this: &mut Self, position, states| body(this, cursor.at(depth, position), states);
        if depth_runs == 1 {
            return self.fold_range(chunk, stride, init, visit).1;
        }
        let whole = self.range(depth, &Cursor::default());
        let run = self.run_length(whole, depth_runs);
        let mut each_run =
            |this: &mut Self, first, states| this.fold_range((first, whole.1), run, states, &mut visit).1;
        if nest.tiling.depth_chunk == 1 {
            // An empty depth has a chunk too, but that starts at its end.
            return each_run(self, chunk.0, init);
        }
        self.fold_range(chunk, stride, init, each_run).1
    }

    fn prefetch_next_rows(&mut self, tile: &Tile<'_>, cursor: &Cursor) {
        let Some(rows) = tile.nest.tiling.rows else { return };
        for (&row, access) in
            tile.next_rows.iter().flat_map(|row| tile.nest.row_loads.iter().map(move |access| (row, access)))
        {
            let pointer = self.address(access, &cursor.at(rows, row));
            self.prefetch_bytes(pointer, 1);
        }
    }

    /// Fetches the tile's vectors for the next chunk of the depth.
    fn prefetch_streams(&mut self, nest: &Nest<'_>, cursor: &Cursor, vectors: usize) {
        let Tiling { depth, depth_chunk, .. } = *nest.tiling;
        let here = self.position(depth, cursor);
        let mut later = cursor.at(depth, self.code.add_int(here, depth_chunk.cast_signed()));
        later.lanes = None;
        for access in &nest.streamed_loads {
            let (pointer, element) =
                (self.address(access, &later), self.kernel.tensors[access.tensor].dtype.bytes());
            self.prefetch_bytes(pointer, (vectors * nest.width as usize * element) as u64);
        }
    }

    fn store_from_registers(&mut self, result: Value, store: OpId, states: &[(&Cursor, &[Reg])]) {
        self.code.begin_stable_memory();
        let writes = self.writes_of(store);
        for &(cursor, state) in states {
            self.with_binding(result, Binding::Register(state[0]), |this| this.write_point(&writes, cursor));
        }
    }

    /// Writes the states to the totals, or after the last chunk their results to the tile's buffer.
    fn put_away(&mut self, tile: &Tile<'_>, states: &[(&Cursor, &[Reg])]) {
        let (nest, fold) = (tile.nest, tile.nest.fold);
        let totals_are_results = matches!(nest.finish, Finish::Keep(_)) && fold.is_total();
        let is_last = if totals_are_results { self.code.literal(true) } else { tile.chunk.is_last };
        self.branch(is_last, |this, is_last| {
            for &(cursor, state) in states {
                if is_last {
                    let result = this.conclude(fold, state);
                    this.write(&tile.finished, cursor, result);
                } else {
                    nest.totals
                        .iter()
                        .zip(state)
                        .for_each(|(buffer, &part)| this.write(buffer, cursor, part));
                }
            }
            Vec::new()
        });
    }
}
