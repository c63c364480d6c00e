//! Elementwise stages: stores, and the filling of buffers.

use tegula_ir::{Access, Axis, AxisSet, OpId, OpKind, TensorRole, Value};

use super::Lowering;
use super::access::Streaming;
use super::buffer::Buffer;
use super::cursor::Cursor;
use super::loops::LaneLoop;
use crate::cpu::vectors;
use crate::survey::Step;

/// Rows this long are worth a short first vector that aligns the others.
const ALIGNED_ROW_BYTES: u64 = 2048;
/// Rows this long have enough whole cache lines to stream.
const STREAMED_ROW_BYTES: u64 = 256;

/// What a stage writes at each point.
#[derive(Clone, Copy, Default)]
pub(super) struct Writes<'w, 'a> {
    pub(super) store: Option<(&'a Access, Value)>,
    pub(super) fills: &'w [(Value, Buffer)],
    /// Whether the store runs along whole rows of its block, and so may be aligned and streamed.
    pub(super) whole_rows: bool,
}

impl Writes<'_, '_> {
    pub(super) fn values(&self) -> Vec<Value> {
        let stored = self
            .store
            .iter()
            .flat_map(|(access, value)| access.index.iter().copied().chain(access.mask).chain([*value]));
        self.fills.iter().map(|fill| fill.0).chain(stored).collect()
    }
}

impl<'a> Lowering<'a> {
    pub(super) fn store_stage(&mut self, id: OpId) {
        let fills = self.side_outputs(id);
        let writes = Writes { fills: &fills, whole_rows: true, ..self.writes_of(id) };
        self.sweep(writes, self.plan.stages[id].lane, &Cursor::default());
        fills.into_iter().for_each(|(value, buffer)| self.bind_buffer(value, buffer));
    }

    pub(super) fn writes_of(&self, store: OpId) -> Writes<'static, 'a> {
        match &self.kernel.ops[store].kind {
            OpKind::Store { access, value } => Writes { store: Some((access, *value)), ..Writes::default() },
            _ => Writes::default(),
        }
    }

    /// Writes to `buffer` the part of `value` that the cursor has yet to visit.
    pub(super) fn fill(&mut self, value: Value, buffer: &Buffer, cursor: &Cursor) {
        self.code.begin_stable_memory();
        match buffer.grain().and_then(|lane| self.common_crossing(value, lane, cursor)) {
            Some(crossing) => self.transpose_into(value, buffer, crossing, cursor),
            None => self.sweep(
                Writes { fills: &[(value, buffer.clone())], ..Writes::default() },
                buffer.grain(),
                cursor,
            ),
        }
        self.code.begin_stable_memory();
    }

    pub(super) fn sweep(&mut self, writes: Writes<'_, 'a>, lane: Option<Axis>, cursor: &Cursor) {
        let axes = self.open_axes(&self.kernel.union_of_axes(writes.values()), cursor);
        match lane {
            Some(lane) => {
                self.with_crossings_transposed(&writes.values(), &axes, lane, cursor, |this, axes, cursor| {
                    this.sweep_rows(writes, axes, lane, cursor);
                })
            }
            None => self.write_point(writes, cursor, Streaming::Never),
        }
    }

    fn sweep_rows(&mut self, writes: Writes<'_, 'a>, axes: &AxisSet, lane: Axis, cursor: &Cursor) {
        let mut lanes = self.lanes_for(&writes.values(), writes.store, lane);
        let store = writes.store.map(|store| store.0).filter(|_| writes.whole_rows);
        let streams = store.is_some_and(|store| self.can_stream(store, lane));
        lanes.aligned = store.filter(|store| streams || self.row_bytes(store, lane) >= ALIGNED_ROW_BYTES);
        let streaming = if streams { Streaming::Always } else { Streaming::Never };
        self.for_each(&axes.without(lane), cursor, |this, row| {
            this.lane_loop(&lanes, std::slice::from_ref(row), Vec::new(), &mut |this, vectors, carry| {
                vectors.iter().flatten().for_each(|vector| this.write_point(writes, vector, streaming));
                carry
            });
        });
    }

    /// A loop for a stage that works out `roots`, unrolled as far as their work is light.
    pub(super) fn lanes_for(
        &self,
        roots: &[Value],
        store: Option<(&'a Access, Value)>,
        axis: Axis,
    ) -> LaneLoop<'a> {
        let values = self.inputs(roots.iter().copied());
        let along = || values.iter().copied().filter(|&value| self.kernel.axes_of(value).contains(axis));
        let mut width = vectors::width(self.survey, self.isa, along());
        // A position takes up the registers too, once it is written or read as data.
        let is_data = |value: Value| {
            !matches!(self.bindings[value], super::Binding::Unbound)
                || store.is_none_or(|store| store.1 == value) && roots.contains(&value)
        };
        for value in
            values.iter().copied().filter(|&value| is_data(value) && !self.survey.live_axes(value).is_empty())
        {
            width = width.min(2 * vectors::lanes_for(self.isa, self.kernel.dtype(value).bytes()));
        }
        let accesses: Vec<&Access> =
            self.loads_in(&values).into_iter().chain(store.map(|store| store.0)).collect();
        let gathers = accesses.iter().any(|access| self.survey.step(access, axis) > Step::Adjacent);
        let unroll = match along().map(|value| self.slots(value)).sum() {
            _ if gathers => 1,
            0..=10 => 4,
            11..=48 => 2,
            _ => 1,
        };
        let vectors = self.survey.lengths.estimate(axis) / u64::from(width);
        LaneLoop { axis, width, unroll: vectors.clamp(1, unroll) as u32, accesses, aligned: None }
    }

    pub(super) fn slots(&self, value: Value) -> u32 {
        if matches!(self.bindings[value], super::Binding::Unbound) {
            vectors::slots(self.survey, value)
        } else {
            1
        }
    }

    pub(super) fn write_point(&mut self, writes: Writes<'_, 'a>, cursor: &Cursor, streaming: Streaming) {
        let evaluated = self.evaluate_all(writes.values(), cursor);
        for (value, buffer) in writes.fills {
            let elements = self.plain(evaluated[value], cursor);
            self.write(buffer, cursor, elements);
        }
        if let Some((access, value)) = writes.store {
            let elements = self.plain(evaluated[&value], cursor);
            self.store(access, elements, &evaluated, cursor, streaming);
        }
    }

    /// Whether a store is better sent around the caches: nothing reads it soon, and its lines are not there already.
    pub(super) fn can_stream(&self, store: &Access, lane: Axis) -> bool {
        let mut is_read = false;
        self.kernel.walk(&self.kernel.body, &mut |_, op| {
            is_read |= matches!(&op.kind, OpKind::Load { access, .. } if access.tensor == store.tensor);
        });
        self.plan.streaming
            && self.kernel.tensors[store.tensor].role == TensorRole::Output
            && !is_read
            && store.mask.is_none()
            && self.row_bytes(store, lane) >= STREAMED_ROW_BYTES
    }

    /// The estimated length of the runs of adjacent elements that a store writes.
    fn row_bytes(&self, store: &Access, lane: Axis) -> u64 {
        let is_adjacent = self.survey.step(store, lane) == Step::Adjacent;
        let element = self.kernel.tensors[store.tensor].dtype.bytes() as u64;
        if is_adjacent { self.survey.lengths.estimate(lane).saturating_mul(element) } else { 0 }
    }
}
