//! A reduction or product whose lanes run along an axis that it keeps: the loops of [`Tiling`], around a tile of
//! accumulators in registers.

use smallvec::smallvec;
use tegula_ir::{Axis, AxisSet, CompareOp, OpId, OpKind, Value};

use super::buffer::{Buffer, Shape, saturating_product};
use super::cursor::Cursor;
use super::fold::Fold;
use super::{Binding, Destination, Lowering};
use crate::cpu::plan::Tiling;
use crate::cpu::vectors;
use crate::machine::{Control, Reg};

/// Rows of the source that packing reads side by side.
const PACKED_DEPTH: u64 = 8;

/// What stays the same throughout the stage.
struct Nest<'n> {
    fold: &'n Fold<'n>,
    tiling: &'n Tiling,
    lane: Axis,
    width: u32,
    /// The state between chunks of the depth, a buffer for each part. Empty if there is only one chunk.
    totals: Vec<Buffer>,
    /// Whether `totals` starts as the addend.
    is_primed: bool,
    finish: Finish,
}

/// What becomes of a tile after its last chunk.
enum Finish {
    Keep(Buffer),
    /// It goes to this buffer, which has yet to be anchored, and then through this store.
    Store(Buffer, OpId),
}

/// One chunk of the depth.
struct Chunk {
    /// Whether there is nothing to add its sums to.
    is_fresh: Reg,
    is_last: Reg,
    panels: Option<Panels>,
}

/// An operand, packed so that each tile reads one run of memory.
struct Panels {
    operand: Value,
    /// The first panel, yet to be anchored.
    first: Buffer,
    bytes_each: Reg,
    /// The position along the lane axis at which the first starts.
    start: Reg,
}

impl Nest<'_> {
    fn tile_width(&self) -> u64 {
        (self.width * self.tiling.tile_vectors).into()
    }
}

impl Lowering<'_> {
    pub(super) fn fold_across(
        &mut self,
        fold: &Fold<'_>,
        lane: Axis,
        tiling: &Tiling,
        destination: &Destination,
    ) {
        let nest = self.nest(fold, lane, tiling, destination);
        let whole = Cursor::default();
        let others: AxisSet = self
            .survey
            .live_axes(fold.result)
            .iter()
            .filter(|&axis| axis != lane && Some(axis) != tiling.rows)
            .collect();
        let panel_operand = tiling.panel_operand.filter(|&operand| !matches!(&self.bindings[operand], Binding::Buffer(buffer) if buffer.grain() == Some(lane)));
        // One packing serves every position of the axes that the operand lacks.
        let sharing = panel_operand
            .map_or_else(AxisSet::new, |operand| others.difference(self.kernel.axes_of(operand)));

        self.for_each(&others.difference(&sharing), &whole, |this, cursor| {
            this.for_windows(lane, tiling.lane_chunk * nest.tile_width(), cursor, |this, cursor| {
                this.for_depth_chunks(&nest, cursor, |this, cursor, mut chunk| {
                    chunk.panels = panel_operand.map(|operand| this.pack_panels(&nest, operand, cursor));
                    this.for_each(&sharing, cursor, |this, cursor| this.strips(&nest, &chunk, cursor));
                });
            });
        });
    }

    fn nest<'n>(
        &mut self,
        fold: &'n Fold<'n>,
        lane: Axis,
        tiling: &'n Tiling,
        destination: &Destination,
    ) -> Nest<'n> {
        let whole = Cursor::default();
        let mut width = vectors::lanes_for(self.isa, fold.state[0].bytes());
        if tiling.panel_operand.is_none() {
            width = width.min(self.lanes_for(&[fold.values(), vec![fold.result]].concat(), None, lane).width);
        }
        let shape = |this: &Self, dtype| Shape { dtype, ..this.shape(fold.result, Some(lane), &whole) };
        let totals = match destination {
            Destination::Buffer(result) if fold.is_total() => vec![result.clone()],
            _ if self.has_one_chunk(tiling) && fold.addend.is_none() => Vec::new(),
            _ => fold.state.iter().map(|&dtype| self.allocate(&shape(self, dtype), &whole)).collect(),
        };
        if let Some(addend) = fold.addend {
            let is_in_place =
                matches!(&self.bindings[addend], Binding::Buffer(buffer) if buffer.base == totals[0].base);
            if !is_in_place {
                self.fill(addend, &totals[0], &whole);
            }
        }
        let finish = match destination {
            Destination::Buffer(result) => Finish::Keep(result.clone()),
            Destination::Store(store) => {
                let tile = tiling.rows.map(|rows| (rows, tiling.tile_rows.into())).into_iter();
                let windows: smallvec::SmallVec<_> =
                    tile.chain([(lane, u64::from(width * tiling.tile_vectors))]).collect();
                let axes = windows.iter().map(|window: &(Axis, u64)| window.0).collect();
                let (strides, bytes) =
                    self.lay_out(&Shape { axes, windows, ..shape(self, fold.state[0]) }, false);
                Finish::Store(
                    Buffer { base: self.arena.take(&mut self.code, bytes), dtype: fold.state[0], strides },
                    *store,
                )
            }
        };
        Nest { fold, tiling, lane, width, totals, is_primed: fold.addend.is_some(), finish }
    }

    fn has_one_chunk(&self, tiling: &Tiling) -> bool {
        self.survey.lengths.bound(tiling.depth).is_some_and(|bound| bound <= tiling.depth_chunk)
    }

    /// An empty depth still has one chunk, so that every tile is finished.
    fn for_depth_chunks(
        &mut self,
        nest: &Nest<'_>,
        cursor: &Cursor,
        body: impl FnOnce(&mut Self, &Cursor, Chunk),
    ) {
        let (depth, size) = (nest.tiling.depth, nest.tiling.depth_chunk);
        let is_unprimed = self.code.literal(!nest.is_primed);
        if self.has_one_chunk(nest.tiling) {
            let is_last = self.code.literal(true);
            return body(self, cursor, Chunk { is_fresh: is_unprimed, is_last, panels: None });
        }
        let (start, end) = self.range(depth, cursor);
        let past_start = self.code.add_int(start, 1);
        let at_least_one = self.code.max(end, past_start);
        self.for_range((start, at_least_one), size, |this, first| {
            let window = this.window(first, size, end);
            let (is_first, is_last) = (
                this.code.compare(CompareOp::Eq, first, start),
                this.code.compare(CompareOp::Eq, window.1, end),
            );
            let is_fresh = this.code.and(is_first, is_unprimed);
            body(this, &cursor.within(depth, window), Chunk { is_fresh, is_last, panels: None });
        });
    }

    fn pack_panels(&mut self, nest: &Nest<'_>, operand: Value, cursor: &Cursor) -> Panels {
        let (lane, Tiling { depth, depth_chunk, lane_chunk, .. }) = (nest.lane, *nest.tiling);
        let shape = Shape {
            windows: smallvec![(depth, depth_chunk), (lane, nest.tile_width())],
            ..self.shape(operand, Some(lane), cursor)
        };
        let ((strides, bytes_each), count) = (self.lay_out(&shape, false), self.code.size(lane_chunk));
        let bytes = saturating_product(&mut self.code, bytes_each, count);
        let first = Buffer { base: self.arena.take(&mut self.code, bytes), dtype: shape.dtype, strides };
        let panels = Panels { operand, first, bytes_each, start: self.range(lane, cursor).0 };

        // The source is read in long runs whichever way it lies.
        let step =
            if self.common_crossing(operand, lane, cursor).is_some() { depth_chunk } else { PACKED_DEPTH };
        self.for_windows(depth, step, cursor, |this, rows| {
            this.for_windows(lane, nest.tile_width(), rows, |this, part| {
                let window = this.range(lane, part);
                let panel = this.panel(nest, &panels, &cursor.within(lane, window));
                this.fill(operand, &panel, part);
            });
        });
        panels
    }

    /// The panel for the cursor's window of the lane axis.
    fn panel(&mut self, nest: &Nest<'_>, panels: &Panels, cursor: &Cursor) -> Buffer {
        let (position, tile_width) = (self.range(nest.lane, cursor).0, self.code.size(nest.tile_width()));
        let distance = self.code.sub(position, panels.start);
        let number = self.code.div_ceil(distance, tile_width);
        let bytes = self.code.mul(number, panels.bytes_each);
        let base = self.code.offset(panels.first.base, bytes);
        self.anchor(&Buffer { base, ..panels.first.clone() }, cursor)
    }

    fn strips(&mut self, nest: &Nest<'_>, chunk: &Chunk, cursor: &Cursor) {
        let tiling = nest.tiling;
        let strip_rows = tiling.row_chunk * u64::from(tiling.tile_rows);
        let strip =
            tiling.strip_operand.filter(|&(operand, _)| matches!(self.bindings[operand], Binding::Unbound));
        let for_rows =
            |this: &mut Self, size, cursor: &Cursor, body: &mut dyn FnMut(&mut Self, &Cursor)| match tiling
                .rows
            {
                Some(rows) => this.for_windows(rows, size, cursor, body),
                None => body(this, cursor),
            };
        let mut tiles = |this: &mut Self, cursor: &Cursor| {
            this.for_windows(nest.lane, nest.tile_width(), cursor, |this, cursor| {
                this.tile(nest, chunk, cursor)
            });
        };
        let Some((operand, grain)) = strip else {
            return for_rows(self, tiling.tile_rows.into(), cursor, &mut tiles);
        };
        for_rows(self, strip_rows, cursor, &mut |this, cursor| {
            let windows = tiling
                .rows
                .map(|rows| (rows, strip_rows))
                .into_iter()
                .chain([(tiling.depth, tiling.depth_chunk)]);
            let buffer = this.allocate(
                &Shape { windows: windows.collect(), ..this.shape(operand, grain, cursor) },
                cursor,
            );
            this.fill(operand, &buffer, cursor);
            this.with_binding(operand, Binding::Buffer(buffer), |this| {
                for_rows(this, tiling.tile_rows.into(), cursor, &mut tiles)
            });
        });
    }

    /// One tile: a whole one, or at the end of the lane axis as many narrower ones as it takes.
    fn tile(&mut self, nest: &Nest<'_>, chunk: &Chunk, cursor: &Cursor) {
        let panel = chunk
            .panels
            .as_ref()
            .map(|panels| (panels.operand, Binding::Buffer(self.panel(nest, panels, cursor))));
        let finished = match &nest.finish {
            Finish::Keep(result) => result.clone(),
            Finish::Store(tile, _) => self.anchor(tile, cursor),
        };
        self.with_bindings(panel.into_iter().collect(), |this| {
            let (mut position, end) = this.range(nest.lane, cursor);
            let is_padded = this.reads_only_padded(nest);
            let mut sizes = vec![nest.tiling.tile_vectors];
            sizes.extend([2, 1].into_iter().filter(|&size| size < nest.tiling.tile_vectors && is_padded));
            for vectors in sizes {
                let span = i64::from(vectors * nest.width);
                let last_start =
                    this.code.add_int(end, if is_padded { i64::from(nest.width) } else { 1 } - span);
                position = this.for_range((position, last_start), span.cast_unsigned(), |this, first| {
                    let whole = |number: u32| {
                        cursor.vector_at(
                            nest.lane,
                            this.code.add_int(first, (number * nest.width).into()),
                            nest.width,
                            None,
                        )
                    };
                    let vectors: Vec<Cursor> = (0..vectors).map(whole).collect();
                    this.accumulate_tile(nest, chunk, &vectors, &finished);
                });
            }
            if !is_padded {
                this.for_range((position, end), nest.width.into(), |this, first| {
                    let vector = this.partial_vector(cursor, nest.lane, (first, end), nest.width);
                    this.accumulate_tile(nest, chunk, &[vector], &finished);
                });
            }
        });
        if let Finish::Store(_, store) = nest.finish {
            self.when(chunk.is_last, |this| {
                this.code.begin_stable_memory();
                let writes = this.writes_of(store);
                this.with_binding(nest.fold.result, Binding::Buffer(finished), |this| {
                    this.sweep(writes, Some(nest.lane), cursor)
                });
            });
        }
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

    /// The register tile, for these vectors of each row. At a ragged end the last row is repeated.
    fn accumulate_tile(&mut self, nest: &Nest<'_>, chunk: &Chunk, vectors: &[Cursor], finished: &Buffer) {
        let (fold, parts) = (nest.fold, nest.fold.state.len());
        let mut cursors = vectors.to_vec();
        if let Some(rows) = nest.tiling.rows {
            let (first, end) = self.range(rows, &vectors[0]);
            let positions: Vec<Reg> =
                (0..nest.tiling.tile_rows).map(|offset| self.clamped(first, offset, end)).collect();
            cursors = positions
                .iter()
                .flat_map(|&position| vectors.iter().map(move |vector| vector.at(rows, position)))
                .collect();
        }

        let init = self.initial_state(fold, nest.width).repeat(cursors.len());
        let (depth, minor) = (nest.tiling.depth, fold.removed.without(nest.tiling.depth));
        let sums = self.fold_each(&minor, &cursors[0], init, &mut |this, outer, states| {
            this.fold_each(&AxisSet::of(depth), &outer, states, &mut |this, inner, states| {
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
        let totals = self.branch(chunk.is_fresh, |this, is_fresh| {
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

        let is_last = if matches!(nest.finish, Finish::Keep(_)) && fold.is_total() {
            self.code.literal(true)
        } else {
            chunk.is_last
        };
        self.branch(is_last, |this, is_last| {
            for (cursor, state) in cursors.iter().zip(totals.chunks(parts)) {
                if is_last {
                    let result = this.conclude(fold, state);
                    this.write(finished, cursor, result);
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
