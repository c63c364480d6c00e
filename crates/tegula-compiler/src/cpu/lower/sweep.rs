//! Elementwise stages: stores, and the filling of buffers.

use cranelift_entity::EntitySet;
use tegula_ir::{Access, Axis, AxisSet, OpId, OpKind, TensorRole, Value};

use super::access::Streaming;
use super::buffer::{Buffer, CACHE_LINE};
use super::cursor::Cursor;
use super::evaluate::Evaluated;
use super::loops::LaneLoop;
use super::{Binding, Lowering};
use crate::cpu::Isa;
use crate::cpu::vectors::{self, RUN};
use crate::survey::Step;

/// Rows this long are worth a short first vector that aligns the others.
const ALIGNED_ROW_BYTES: u64 = 2048;
const SHORT_ROW: u64 = 64;
/// Rows this long have enough whole cache lines to stream.
const STREAMED_ROW_BYTES: u64 = 256;

/// What a stage writes at each point.
#[derive(Clone, Default)]
pub(super) struct Writes<'a> {
    pub(super) stores: Vec<Store<'a>>,
    pub(super) fills: Vec<(Value, Buffer)>,
    /// The last store's operation, if the stores are a stage of their own. Only then are they aligned.
    pub(super) stage: Option<OpId>,
}

#[derive(Clone, Copy)]
pub(super) struct Store<'a> {
    pub(super) access: &'a Access,
    pub(super) value: Value,
    pub(super) streaming: Streaming,
}

/// What is to be written at a cursor.
pub(super) struct Point<'c> {
    cursor: &'c Cursor,
    evaluated: Evaluated,
}

impl Writes<'_> {
    pub(super) fn streams(&self) -> bool {
        self.stores.iter().any(|store| store.streaming != Streaming::Never)
    }

    pub(super) fn values(&self) -> Vec<Value> {
        let indices =
            self.stores.iter().flat_map(|store| store.access.index.iter().copied().chain(store.access.mask));
        self.fills
            .iter()
            .map(|fill| fill.0)
            .chain(self.stores.iter().map(|store| store.value))
            .chain(indices)
            .collect()
    }
}

impl<'a> Lowering<'a> {
    pub(super) fn store_stage(&mut self, id: OpId) {
        let lane = self.plan.stages[id].lane;
        let mut writes = Writes { fills: self.side_outputs(id), stage: Some(id), ..self.writes_of(id) };
        if let Some(lane) = lane {
            self.stream_where_possible(&mut writes, lane, Streaming::Always);
        }
        self.sweep(&writes, lane, &Cursor::default());
        writes.fills.into_iter().for_each(|(value, buffer)| self.bind_buffer(value, buffer));
    }

    /// A store and its companions.
    pub(super) fn writes_of(&self, id: OpId) -> Writes<'a> {
        let store = |&id: &OpId| match &self.kernel.ops[id].kind {
            OpKind::Store { access, value, .. } => {
                Some(Store { access, value: *value, streaming: Streaming::Never })
            }
            _ => None,
        };
        Writes {
            stores: self.plan.stages[id].companions.iter().chain([&id]).filter_map(store).collect(),
            ..Writes::default()
        }
    }

    /// A new buffer, filled with the part of `value` that the cursor has yet to visit.
    pub(super) fn copy_of(&mut self, value: Value, grain: Option<Axis>, cursor: &Cursor) -> Buffer {
        let buffer = self.allocate(&self.shape(value, grain, cursor), cursor);
        self.fill(value, &buffer, cursor);
        buffer
    }

    /// Writes to `buffer` the part of `value` that the cursor has yet to visit.
    pub(super) fn fill(&mut self, value: Value, buffer: &Buffer, cursor: &Cursor) {
        self.code.begin_stable_memory();
        match buffer.grain().and_then(|lane| self.common_crossing(value, lane, cursor)) {
            Some(crossing) => self.transpose_into(value, buffer, crossing, true, cursor),
            None => self.sweep(
                &Writes { fills: vec![(value, buffer.clone())], ..Writes::default() },
                buffer.grain(),
                cursor,
            ),
        }
        self.code.begin_stable_memory();
    }

    pub(super) fn sweep(&mut self, writes: &Writes<'a>, lane: Option<Axis>, cursor: &Cursor) {
        let Some(lane) = lane else { return self.write_point(writes, cursor) };
        let axes = self.open_axes(&self.kernel.union_of_axes(writes.values()), cursor);
        match self.find_crossing(&writes.values(), lane, cursor) {
            Some(crossing) => self.sweep_crossed(writes, &crossing, &axes, cursor),
            None => self.sweep_rows(writes, &axes, lane, cursor),
        }
    }

    pub(super) fn sweep_rows(&mut self, writes: &Writes<'a>, axes: &AxisSet, lane: Axis, cursor: &Cursor) {
        let mut lanes = self.lanes_for(&writes.values(), lane);
        lanes.accesses.extend(writes.stores.iter().map(|store| store.access));
        for (_, buffer) in &writes.fills {
            // Panels have no padding for a wider vector to spill into.
            lanes.width = lanes.width.min(vectors::lanes_for(self.isa, buffer.dtype.bytes()));
        }
        lanes.fit_to(cursor);
        // Between buffers, an edge needs no mask.
        let is_short = self.most_positions(lane, cursor).is_some_and(|most| most <= SHORT_ROW);
        lanes.is_all_edge = lanes.accesses.is_empty() && (is_short || self.is_cold);
        if self.is_cold {
            lanes.unroll = 1;
        }
        if writes.stores.is_empty() {
            self.join_runs(&mut lanes, &writes.values(), cursor);
        }
        if let (Some(stage), Some(first)) = (writes.stage, writes.stores.first()) {
            let is_long = self.row_bytes(first.access, lane) >= ALIGNED_ROW_BYTES
                && !self.has_groups(&writes.values(), lane);
            lanes.aligned = (is_long || first.streaming == Streaming::Always).then_some(first.access);
            self.fetch_ahead(stage, &mut lanes);
        }
        self.unroll_to_lines(writes, &mut lanes, cursor);
        self.for_each(&axes.without(lane), cursor, |this, row| {
            this.lane_loop(&lanes, std::slice::from_ref(row), Vec::new(), &mut |this, vectors, carry| {
                let together = if writes.streams() { lanes.unroll } else { 1 };
                for vectors in vectors.concat().chunks(together as usize) {
                    let points = Vec::from_iter(vectors.iter().map(|vector| this.point(writes, vector)));
                    this.write_points(writes, &points);
                }
                carry
            });
        });
    }

    /// A loop for a stage that works out `roots`, unrolled as far as their work is light.
    pub(super) fn lanes_for(&self, roots: &[Value], axis: Axis) -> LaneLoop<'a> {
        let values = self.inputs(roots.iter().copied());
        let along = values.iter().copied().filter(|&value| self.kernel.axes_of(value).contains(axis));
        let (width, accesses) = (vectors::width(self.survey, self.isa, along), self.loads_in(&values));
        let is_gathered = |access: &&Access| {
            self.survey.step(access, axis) > Step::Adjacent && !self.survey.is_shared_along(access, axis, 2)
        };
        let unroll = match self.slots_along(roots, axis) {
            _ if accesses.iter().any(is_gathered) => 1,
            0..=10 => 4,
            11..=48 => 2,
            _ => 1,
        };
        let vectors = self.survey.lengths.estimate(axis) / u64::from(width);
        LaneLoop {
            axis,
            width,
            unroll: vectors.clamp(1, unroll) as u32,
            is_joined: false,
            accesses,
            aligned: None,
            is_all_edge: false,
            ahead: Vec::new(),
        }
    }

    /// Makes each step of the interior one run of 4-bit elements, if `roots` are worked out quickest that way.
    pub(super) fn join_runs(&self, lanes: &mut LaneLoop<'a>, roots: &[Value], cursor: &Cursor) {
        let mut values = self.inputs(roots.iter().copied());
        values.retain(|&value| matches!(self.bindings[value], Binding::Unbound));
        let is_adjacent = |access: &&Access| {
            self.survey.step(access, lanes.axis) <= Step::Adjacent
                || self.survey.is_shared_along(access, lanes.axis, RUN)
        };
        lanes.is_joined = vectors::widens_runs(self.survey, self.isa, &values, lanes.axis)
            && lanes.width == vectors::lanes_for(self.isa, 4)
            && lanes.accesses.iter().all(is_adjacent)
            && self.most_positions(lanes.axis, cursor).is_none_or(|most| most >= RUN.into());
        if lanes.is_joined {
            lanes.unroll = RUN / lanes.width;
        }
    }

    /// The work of one vector of `roots` along `axis`.
    pub(super) fn slots_along(&self, roots: &[Value], axis: Axis) -> u32 {
        let slots = |value| match self.bindings[value] {
            Binding::Unbound => vectors::slots(self.survey, value),
            _ => 1,
        };
        self.inputs(roots.iter().copied())
            .into_iter()
            .filter(|&value| self.kernel.axes_of(value).contains(axis))
            .map(slots)
            .sum()
    }

    /// Makes each step of a loop that streams fill whole cache lines, to be written with nothing in between. On Zen 3, a
    /// load from the same offset of another page, between two halves of a line, makes streaming slower than storing.
    pub(super) fn unroll_to_lines(&self, writes: &Writes<'a>, lanes: &mut LaneLoop<'a>, cursor: &Cursor) {
        for store in writes.stores.iter().filter(|store| store.streaming != Streaming::Never) {
            let bytes = lanes.width * self.kernel.tensors[store.access.tensor].dtype.bytes() as u32;
            lanes.unroll = lanes.unroll.next_multiple_of((CACHE_LINE as u32 / bytes).clamp(1, 4));
            lanes.fit_to(cursor);
        }
    }

    pub(super) fn write_point(&mut self, writes: &Writes<'a>, cursor: &Cursor) {
        let point = self.point(writes, cursor);
        self.write_points(writes, &[point]);
    }

    pub(super) fn point<'c>(&mut self, writes: &Writes<'a>, cursor: &'c Cursor) -> Point<'c> {
        Point { cursor, evaluated: self.evaluate_all(writes.values(), cursor) }
    }

    pub(super) fn write_points(&mut self, writes: &Writes<'a>, points: &[Point<'_>]) {
        for (value, buffer) in &writes.fills {
            for Point { cursor, evaluated } in points {
                let elements = self.plain(evaluated[value], cursor);
                self.write(buffer, cursor, elements);
            }
        }
        for store in &writes.stores {
            for Point { cursor, evaluated } in points {
                let elements = self.plain(evaluated[&store.value], cursor);
                self.store(store.access, elements, evaluated, cursor, store.streaming);
            }
        }
    }

    /// Sends stores around the caches if nothing reads them soon, and their lines are not there already.
    /// `first` says what is known of the first store's alignment.
    pub(super) fn stream_where_possible(&self, writes: &mut Writes<'a>, lane: Axis, first: Streaming) {
        let first = if self.has_groups(&writes.values(), lane) { Streaming::IfAligned } else { first };
        let mut read = EntitySet::new();
        self.kernel.walk(&self.kernel.body, &mut |_, op| {
            if let OpKind::Load { access, .. } = &op.kind {
                read.insert(access.tensor);
            }
        });
        // Two streams take Zen 3 up to eight times as long, if they are just ahead of the loads within their pages.
        let most = if self.isa == Isa::Avx2 { 1 } else { usize::MAX };
        for (number, Store { access, streaming, .. }) in writes.stores.iter_mut().enumerate().take(most) {
            let can_stream = self.plan.streaming
                && self.kernel.tensors[access.tensor].role == TensorRole::Output
                && !read.contains(access.tensor)
                && self.row_bytes(access, lane) >= STREAMED_ROW_BYTES;
            if can_stream {
                *streaming = if number == 0 { first } else { Streaming::IfAligned };
            }
        }
    }

    /// The estimated length of the runs of adjacent elements that a store writes.
    fn row_bytes(&self, store: &Access, lane: Axis) -> u64 {
        let is_adjacent = self.survey.step(store, lane) == Step::Adjacent;
        let element = self.kernel.tensors[store.tensor].dtype.bytes() as u64;
        if is_adjacent { self.survey.lengths.estimate(lane).saturating_mul(element) } else { 0 }
    }
}
