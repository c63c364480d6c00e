//! Scratch memory for tiles.
//!
//! A buffer's rows run along its grain, and are padded, so that a vector that starts inside a row needs no mask.

use smallvec::SmallVec;
use tegula_ir::{Axis, AxisSet, CompareOp, DType, Value};

use super::cursor::Cursor;
use super::{Binding, Lowering};
use crate::machine::{Builder, Place, Reg, Type};

pub(super) const CACHE_LINE: u64 = 64;
/// No vector of a buffer's elements is longer.
pub(super) const ROW_PADDING: i64 = 256;
/// More than any machine can allocate, and small enough that sums of sizes do not overflow.
const TOO_MANY_BYTES: i64 = 1 << 49;

#[derive(Clone)]
pub(super) struct Buffer {
    /// Where position 0 of every axis would lie.
    pub(super) base: Reg,
    pub(super) dtype: DType,
    /// In bytes. The last axis is the grain.
    pub(super) strides: SmallVec<[(Axis, Reg); 4]>,
}

impl Buffer {
    pub(super) fn grain(&self) -> Option<Axis> {
        self.strides.last().map(|&(axis, _)| axis)
    }
}

/// A stack of buffers in a thread's scratch memory or the launch's workspace. All its sizes are launch-uniform.
pub(super) struct Arena {
    memory: Reg,
    top: Reg,
    peak: Reg,
}

impl Arena {
    pub(super) fn new(code: &mut Builder, memory: Reg) -> Self {
        let zero = code.int(0);
        Self { memory, top: zero, peak: zero }
    }

    pub(super) fn peak(&self) -> Reg {
        self.peak
    }

    pub(super) fn take(&mut self, code: &mut Builder, bytes: Reg) -> Reg {
        let (start, bytes) = (code.offset(self.memory, self.top), code.round_up(bytes, CACHE_LINE));
        self.top = code.add(self.top, bytes);
        if code.as_int(self.top).is_none() {
            let limit = code.int(TOO_MANY_BYTES);
            self.top = code.min(self.top, limit);
        }
        self.peak = code.max(self.peak, self.top);
        start
    }
}

/// A `bool` is a byte in memory.
pub(super) fn stored_as(dtype: DType) -> DType {
    if dtype == DType::Bool { DType::U8 } else { dtype }
}

/// The product of two counts, or [`TOO_MANY_BYTES`] if it is more.
pub(super) fn saturating_product(code: &mut Builder, left: Reg, right: Reg) -> Reg {
    let [x, y] = [left, right].map(|count| code.cast(count, DType::F64));
    let (estimate, limit) = (code.mul(x, y), code.literal(TOO_MANY_BYTES as f64));
    let fits = code.compare(CompareOp::Lt, estimate, limit);
    let (exact, limit) = (code.mul(left, right), code.int(TOO_MANY_BYTES));
    code.select(fits, exact, limit)
}

/// Row-major strides for items of `item_bytes`, and the size of the whole.
pub(super) fn dense_strides(code: &mut Builder, lengths: &[Reg], item_bytes: Reg) -> (Vec<Reg>, Reg) {
    let (mut strides, mut bytes) = (Vec::new(), item_bytes);
    for &length in lengths.iter().rev() {
        strides.insert(0, bytes);
        bytes = saturating_product(code, bytes, length);
    }
    (strides, bytes)
}

/// What a buffer is to hold.
pub(super) struct Shape {
    pub(super) dtype: DType,
    pub(super) axes: AxisSet,
    pub(super) grain: Option<Axis>,
    /// Axes of which it holds only a window of at most this many positions.
    pub(super) windows: SmallVec<[(Axis, u64); 2]>,
}

impl Lowering<'_> {
    /// Frees the buffers that `body` allocates.
    pub(super) fn with_temporaries<R>(&mut self, body: impl FnOnce(&mut Self) -> R) -> R {
        let top = self.arena.top;
        let result = body(self);
        self.arena.top = top;
        result
    }

    pub(super) fn buffer_of(&self, value: Value) -> Option<&Buffer> {
        match &self.bindings[value] {
            Binding::Buffer(buffer) => Some(buffer),
            _ => None,
        }
    }

    pub(super) fn lies_in(&self, value: Value, target: &Buffer) -> bool {
        self.buffer_of(value).is_some_and(|buffer| buffer.base == target.base)
    }

    /// The shape of what is left of `value` at the cursor.
    pub(super) fn shape(&self, value: Value, grain: Option<Axis>, cursor: &Cursor) -> Shape {
        let axes = self.open_axes(self.kernel.axes_of(value), cursor);
        let windows = axes.iter().filter_map(|axis| Some((axis, cursor.window_size(axis)?))).collect();
        Shape { dtype: self.kernel.dtype(value), axes, grain, windows }
    }

    /// A buffer for the whole of `value`, laid out as planned.
    pub(super) fn buffer_for(&mut self, value: Value) -> Buffer {
        let whole = Cursor::default();
        self.allocate(&self.shape(value, self.plan.grains[value], &whole), &whole)
    }

    /// A buffer whose first element is the first that the cursor has yet to visit.
    pub(super) fn allocate(&mut self, shape: &Shape, cursor: &Cursor) -> Buffer {
        let (layout, bytes) = self.lay_out(shape, true);
        let buffer = self.place(layout, bytes);
        self.anchor(&buffer, cursor)
    }

    /// Gives memory to a buffer that has been laid out. It has yet to be anchored.
    pub(super) fn place(&mut self, layout: Buffer, bytes: Reg) -> Buffer {
        Buffer { base: self.arena.take(&mut self.code, bytes), ..layout }
    }

    /// A buffer with no memory yet, and its size. Without padding, whole vectors must tile the grain's window.
    pub(super) fn lay_out(&mut self, shape: &Shape, padded: bool) -> (Buffer, Reg) {
        let (base, dtype) = (self.code.zeros(), shape.dtype);
        let element = self.code.int(shape.dtype.bytes() as i64);
        let grain = shape.grain.filter(|&grain| shape.axes.contains(grain)).or(shape.axes.iter().next_back());
        let Some(grain) = grain else { return (Buffer { base, dtype, strides: SmallVec::new() }, element) };
        let mut capacity = |axis| match shape.windows.iter().find(|window| window.0 == axis) {
            Some(&(_, size)) if !padded && axis == grain => self.code.size(size),
            window => self.capacity(axis, window.map(|window| window.1)),
        };
        let (row, outer) = (capacity(grain), shape.axes.without(grain));
        let lengths: Vec<Reg> = outer.iter().map(capacity).collect();
        let mut row_bytes = saturating_product(&mut self.code, row, element);
        if padded {
            // An odd number of lines spreads the rows over the sets of the cache.
            let (long_enough, line) = (self.code.add_int(row_bytes, ROW_PADDING), self.code.size(CACHE_LINE));
            let whole_lines = self.code.round_up(long_enough, CACHE_LINE);
            row_bytes = self.code.or(whole_lines, line);
        }
        let (strides, bytes) = dense_strides(&mut self.code, &lengths, row_bytes);
        (
            Buffer { base, dtype, strides: outer.iter().zip(strides).chain([(grain, element)]).collect() },
            bytes,
        )
    }

    /// `buffer`, whose base is its first element, moved to start where the cursor's ranges do.
    pub(super) fn anchor(&mut self, buffer: &Buffer, cursor: &Cursor) -> Buffer {
        let mut back = |&(axis, stride): &(Axis, Reg)| {
            let (start, backwards) = (self.range(axis, cursor).0, self.code.mul_int(stride, -1));
            self.code.mul(start, backwards)
        };
        let terms = buffer.strides.iter().map(&mut back).collect();
        Buffer { base: self.code.offset_by_all(buffer.base, terms), ..buffer.clone() }
    }

    /// A launch-uniform bound on the length of `axis`, or of a window of it.
    pub(super) fn capacity(&mut self, axis: Axis, window: Option<u64>) -> Reg {
        let lengths = &self.survey.lengths;
        let bound = lengths.bound(axis).into_iter().chain(window).min();
        // A constant makes for cheaper addresses, unless it would waste much memory.
        if let Some(bound) = bound.filter(|&bound| bound <= 1024 || window.is_some()) {
            return self.code.size(bound);
        }
        let mut limits = vec![self.scalar(self.kernel.axes[self.kernel.root(axis)].end)];
        limits.extend(bound.map(|bound| self.code.size(bound)));
        for width in self.kernel.lineage(axis).flat_map(|axis| lengths.widths(axis)) {
            limits.push(self.evaluate_form(width, &Cursor::default()));
        }
        let limits: Vec<Reg> = limits.into_iter().map(|limit| self.code.cast(limit, DType::U64)).collect();
        let least = limits[1..].iter().fold(limits[0], |least, &limit| self.code.min(least, limit));
        self.code.cast(least, DType::I64)
    }

    pub(super) fn read(&mut self, buffer: &Buffer, cursor: &Cursor) -> Reg {
        let (place, ty) = self.place_in(buffer, cursor);
        let floor = self.floor_of(buffer.strides.iter().map(|&(axis, _)| axis), cursor);
        let stored = self.code.load(ty, place, floor);
        self.code.cast(stored, buffer.dtype)
    }

    /// Reads a buffer that the current stage also writes.
    pub(super) fn read_latest(&mut self, buffer: &Buffer, cursor: &Cursor) -> Reg {
        let (place, ty) = self.place_in(buffer, cursor);
        let stored = self.code.load_latest(ty, place);
        self.code.cast(stored, buffer.dtype)
    }

    pub(super) fn write(&mut self, buffer: &Buffer, cursor: &Cursor, value: Reg) {
        let (place, ty) = self.place_in(buffer, cursor);
        let stored = self.code.cast(value, ty.dtype());
        let stored = self.code.splat(stored, ty.lanes());
        self.code.store(place, stored);
    }

    pub(super) fn place_in(&mut self, buffer: &Buffer, cursor: &Cursor) -> (Place, Type) {
        let terms: Vec<(Reg, Reg)> =
            buffer.strides.iter().map(|&(axis, stride)| (self.position(axis, cursor), stride)).collect();
        let mut place = Place::at(self.indexed(buffer.base, &terms));
        let dtype = stored_as(buffer.dtype);
        let Some(&(lane, stride)) = buffer.strides.iter().find(|stride| Some(stride.0) == cursor.lane())
        else {
            return (place, Type::scalar(dtype));
        };
        if Some(lane) != buffer.grain() {
            let numbers = self.code.iota(DType::I64, cursor.width());
            place.lane_offsets = Some(self.code.mul(numbers, stride));
            place.mask = self.existing_lanes(cursor);
        }
        (place, Type::Data { dtype, lanes: cursor.width() })
    }

    /// The depth of the innermost loop over any of `axes`. Outside it, their positions may not exist.
    pub(super) fn floor_of(&self, axes: impl Iterator<Item = Axis>, cursor: &Cursor) -> usize {
        axes.filter_map(|axis| cursor.fixed(axis))
            .map(|position| self.code.depth_of(position))
            .max()
            .unwrap_or(0)
    }
}
