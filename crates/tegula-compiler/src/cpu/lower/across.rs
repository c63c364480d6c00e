//! A reduction or product whose lanes run along an axis that it keeps: the loops of [`Tiling`], around a tile of
//! accumulators in registers.

use smallvec::SmallVec;
use tegula_ir::{Access, Axis, AxisSet, CompareOp, OpId, Value};

use super::buffer::{Buffer, ROW_PADDING, Shape, saturating_product};
use super::cursor::Cursor;
use super::fold::Fold;
use super::{Binding, Destination, Lowering};
use crate::cpu::plan::{Tiling, Words};
use crate::cpu::vectors;
use crate::machine::{Control, Reg};

/// Rows of the source that packing reads side by side.
const PACKED_DEPTH: u64 = 8;

/// What stays the same throughout the stage.
pub(super) struct Nest<'n> {
    pub(super) fold: &'n Fold<'n>,
    pub(super) tiling: &'n Tiling,
    pub(super) lane: Axis,
    pub(super) width: u32,
    /// The state between chunks of the depth, a buffer for each part. Empty if there is only one chunk.
    pub(super) totals: Vec<Buffer>,
    /// The removed axes that are cut into chunks, with their sizes.
    pub(super) chunked: Vec<(Axis, u64)>,
    pub(super) finish: Finish,
    pub(super) words: Option<Words>,
    /// The loads that bring in each row's part of the depth, if that is a run of memory.
    pub(super) row_loads: Vec<&'n Access>,
    /// The loads of vectors to fetch a chunk ahead.
    pub(super) streamed_loads: Vec<&'n Access>,
}

/// What becomes of a tile after its last chunk.
pub(super) enum Finish {
    Keep(Buffer),
    /// It goes to this buffer, which has yet to be anchored, and then through this store.
    Store(Buffer, OpId),
}

/// One chunk of the depth.
pub(super) struct Chunk {
    /// Whether there is nothing to add its sums to.
    pub(super) is_fresh: Reg,
    pub(super) is_last: Reg,
    pub(super) panels: Option<Panels>,
    /// A window whose vectors each row of a tile takes from the next row, a step of the depth later.
    pub(super) passed_on: Option<Value>,
}

/// An operand, packed so that each tile reads one run of memory.
pub(super) struct Panels {
    pub(super) operand: Value,
    /// The first panel, yet to be anchored.
    pub(super) first: Buffer,
    pub(super) bytes_each: Reg,
    /// The position along the lane axis at which the first starts.
    pub(super) start: Reg,
}

impl Nest<'_> {
    pub(super) fn tile_width(&self) -> u64 {
        (self.width * self.tiling.tile_vectors).into()
    }
}

impl<'a> Lowering<'a> {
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
        let is_packed =
            |operand: Value| self.buffer_of(operand).is_some_and(|buffer| buffer.grain() == Some(lane));
        let panel_operand = tiling.panel_operand.filter(|&operand| !is_packed(operand));
        // One packing serves every position of the axes that the operand lacks.
        let sharing = panel_operand
            .map_or_else(AxisSet::new, |operand| others.difference(self.kernel.axes_of(operand)));

        self.for_each(&others.difference(&sharing), &whole, |this, cursor| {
            this.for_windows(lane, tiling.lane_chunk * nest.tile_width(), cursor, |this, cursor| {
                let [is_fresh, is_last] = [fold.addend.is_none(), true].map(|truth| this.code.literal(truth));
                let cursor = this.first_run(tiling, cursor);
                this.for_chunks(
                    &nest.chunked,
                    &cursor,
                    Chunk { is_fresh, is_last, panels: None, passed_on: None },
                    &mut |this, cursor, mut chunk| {
                        chunk.panels = panel_operand.map(|operand| this.pack_panels(&nest, operand, cursor));
                        this.with_patches(&nest, cursor, |this, passed_on| {
                            chunk.passed_on = passed_on;
                            this.for_each(&sharing, cursor, |this, cursor| {
                                this.strips(&nest, &chunk, cursor)
                            });
                        });
                    },
                );
            });
        });
    }

    /// Chunks are cut from the first run of the depth, and each of its positions stands for one in every run.
    fn first_run(&mut self, tiling: &Tiling, cursor: &Cursor) -> Cursor {
        if tiling.depth_runs == 1 {
            return cursor.clone();
        }
        let (start, end) = self.range(tiling.depth, cursor);
        let run = self.run_length((start, end), tiling.depth_runs);
        cursor.within(tiling.depth, (start, self.code.add(start, run)), u64::MAX)
    }

    fn nest<'n>(
        &mut self,
        fold: &'n Fold<'n>,
        lane: Axis,
        tiling: &'n Tiling,
        destination: &Destination,
    ) -> Nest<'n>
    where
        'a: 'n,
    {
        let whole = Cursor::default();
        let mut width = vectors::lanes_for(self.isa, fold.state[0].bytes());
        if tiling.panel_operand.is_none() {
            width = width.min(self.lanes_for(&fold.values(), lane).width);
        }
        let shape = |this: &Self, dtype| Shape { dtype, ..this.shape(fold.result, Some(lane), &whole) };
        let chunked = self.chunked_axes(fold, tiling);
        let totals = match destination {
            Destination::Buffer(result) if fold.is_total() => vec![result.clone()],
            _ if chunked.is_empty() && fold.addend.is_none() => Vec::new(),
            _ => fold.state.iter().map(|&dtype| self.allocate(&shape(self, dtype), &whole)).collect(),
        };
        if let Some(addend) = fold.addend {
            let is_in_place = self.lies_in(addend, &totals[0]);
            if !is_in_place {
                self.fill(addend, &totals[0], &whole);
            }
        }
        let finish = match destination {
            Destination::Buffer(result) => Finish::Keep(result.clone()),
            Destination::Store(store) => {
                let tile = tiling.rows.map(|rows| (rows, tiling.tile_rows.into())).into_iter();
                let windows: SmallVec<_> =
                    tile.chain([(lane, u64::from(width * tiling.tile_vectors))]).collect();
                let axes = windows.iter().map(|window: &(Axis, u64)| window.0).collect();
                let (layout, bytes) =
                    self.lay_out(&Shape { axes, windows, ..shape(self, fold.state[0]) }, false);
                // The store's vectors may be wider than the tile's.
                let bytes = self.code.add_int(bytes, ROW_PADDING);
                Finish::Store(self.place(layout, bytes), *store)
            }
        };
        let is_row_load = |access: &&Access| {
            let axes = self.survey.lengths.live(&self.kernel.union_of_axes(access.index.iter().copied()));
            !axes.contains(lane)
                && axes.intersection(&fold.removed) == AxisSet::of(tiling.depth)
                && tiling.rows.is_some_and(|rows| self.can_prefetch(access, tiling.depth, &[rows]))
        };
        let is_streamed =
            |access: &&Access| tiling.prefetches_streams && self.can_prefetch(access, lane, &[tiling.depth]);
        let streamed_loads =
            self.loads_in(&self.inputs(fold.terms.clone())).into_iter().filter(is_streamed).collect();
        let row_loads =
            self.loads_in(&self.inputs(fold.terms.clone())).into_iter().filter(is_row_load).collect();
        // An operand with a buffer has been widened already.
        let words = tiling
            .words
            .filter(|_| fold.terms.iter().all(|&term| matches!(self.bindings[term], Binding::Unbound)));
        Nest { fold, tiling, lane, width, words, totals, chunked, finish, row_loads, streamed_loads }
    }

    /// The removed axes that may not fit in one chunk, with the sizes of their chunks.
    fn chunked_axes(&self, fold: &Fold<'_>, tiling: &Tiling) -> Vec<(Axis, u64)> {
        let minor = fold.removed.without(tiling.depth);
        let minor = minor.iter().filter_map(|axis| Some((axis, tiling.minor_chunk?)));
        let may_overflow =
            |&(axis, size): &(Axis, u64)| self.survey.lengths.bound(axis).is_none_or(|bound| bound > size);
        minor.chain([(tiling.depth, tiling.depth_chunk)]).filter(may_overflow).collect()
    }

    /// An empty axis still has one chunk, so that every tile is finished.
    fn for_chunks(
        &mut self,
        axes: &[(Axis, u64)],
        cursor: &Cursor,
        outer: Chunk,
        body: &mut dyn FnMut(&mut Self, &Cursor, Chunk),
    ) {
        let Some((&(axis, size), rest)) = axes.split_first() else { return body(self, cursor, outer) };
        let (start, end) = self.range(axis, cursor);
        let past_start = self.code.add_int(start, 1);
        let at_least_one = self.code.max(end, past_start);
        self.for_range((start, at_least_one), size, |this, first| {
            let window = this.narrowed(cursor, axis, first, size);
            let window_end = this.range(axis, &window).1;
            let [is_fresh, is_last] = [(outer.is_fresh, first, start), (outer.is_last, window_end, end)].map(
                |(so_far, here, limit)| {
                    let is_at_limit = this.code.compare(CompareOp::Eq, here, limit);
                    this.code.and(so_far, is_at_limit)
                },
            );
            this.for_chunks(rest, &window, Chunk { is_fresh, is_last, panels: None, passed_on: None }, body);
        });
    }

    fn pack_panels(&mut self, nest: &Nest<'_>, operand: Value, cursor: &Cursor) -> Panels {
        let (lane, Tiling { depth, depth_chunk, lane_chunk, .. }) = (nest.lane, *nest.tiling);
        let start = self.range(lane, cursor).0;
        let first_panel = self.narrowed(cursor, lane, start, nest.tile_width());
        let shape = self.shape(operand, Some(lane), &first_panel);
        let (layout, bytes_each) =
            if nest.words.is_some() { self.lay_out_words(shape, depth) } else { self.lay_out(&shape, false) };
        let count = self.code.size(lane_chunk);
        let bytes = saturating_product(&mut self.code, bytes_each, count);
        let first = self.place(layout, bytes);
        let panels = Panels { operand, first, bytes_each, start };

        // The source is read in long runs whichever way it lies.
        let step =
            if self.common_crossing(operand, lane, cursor).is_some() { depth_chunk } else { PACKED_DEPTH };
        self.for_windows(depth, step, cursor, |this, rows| {
            this.for_windows(lane, nest.tile_width(), rows, |this, part| {
                let start = this.range(lane, part).0;
                let columns = this.narrowed(cursor, lane, start, nest.tile_width());
                let panel = this.panel(nest, &panels, &columns);
                match nest.words {
                    Some(words) => this.fill_words(words.panel, &panel, [depth, lane], nest.width, part),
                    None => this.fill(operand, &panel, part),
                }
            });
        });
        panels
    }

    /// The panel for the cursor's window of the lane axis.
    pub(super) fn panel(&mut self, nest: &Nest<'_>, panels: &Panels, cursor: &Cursor) -> Buffer {
        let number = self.panel_number(nest, panels, cursor);
        let bytes = self.code.mul(number, panels.bytes_each);
        let base = self.code.offset(panels.first.base, bytes);
        self.anchor(&Buffer { base, ..panels.first.clone() }, cursor)
    }

    pub(super) fn panel_number(&mut self, nest: &Nest<'_>, panels: &Panels, cursor: &Cursor) -> Reg {
        let (position, tile_width) = (self.range(nest.lane, cursor).0, self.code.size(nest.tile_width()));
        let distance = self.code.sub(position, panels.start);
        self.code.div_ceil(distance, tile_width)
    }

    fn row_of_tiles(&mut self, nest: &Nest<'_>, chunk: &Chunk, cursor: &Cursor) {
        let tiles = |this: &mut Self, cursor: &Cursor| {
            this.for_windows(nest.lane, nest.tile_width(), cursor, |this, cursor| {
                this.tile(nest, chunk, cursor)
            });
        };
        let Tiling { rows: Some(rows), tile_rows, last_tile_rows: Some(few), .. } = *nest.tiling else {
            return tiles(self, cursor);
        };
        let (start, end) = self.range(rows, cursor);
        let limit = self.code.add_int(start, i64::from(tile_rows) - i64::from(few));
        let are_few = self.code.compare(CompareOp::Le, end, limit);
        self.branch(are_few, |this, are_few| {
            if are_few {
                this.for_windows(rows, few.into(), cursor, tiles)
            } else {
                tiles(this, cursor)
            }
            Vec::new()
        });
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
        let mut tiles = |this: &mut Self, cursor: &Cursor| this.row_of_tiles(nest, chunk, cursor);
        let Some((operand, grain)) = strip else {
            return for_rows(self, tiling.tile_rows.into(), cursor, &mut tiles);
        };
        for_rows(self, strip_rows, cursor, &mut |this, cursor| {
            let buffer = match nest.words {
                Some(words) if words.is_strip_in_place => {
                    this.words_in_place(words.strip, tiling.depth, cursor)
                }
                Some(words) => this.words_along_depth(words.strip, tiling.depth, cursor),
                None => this.copy_of(operand, grain, cursor),
            };
            this.with_binding(operand, Binding::Buffer(buffer), |this| {
                for_rows(this, tiling.tile_rows.into(), cursor, &mut tiles)
            });
        });
    }
}
