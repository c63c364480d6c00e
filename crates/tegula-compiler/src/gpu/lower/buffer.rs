//! The launch's workspace, and tiles of any size in it.

use tegula_ir::{Axis, AxisSet, DType, Value};

use super::Lowering;
use super::barriers::Resource;
use super::frame::Frame;
use crate::machine::Reg;
use crate::machine::gpu::{Memory, Space};

/// No allocation of this many bytes succeeds, and sums of many such sizes do not overflow.
const TOO_LARGE: i64 = 1 << 52;
const ALIGNMENT: u64 = 256;
pub(super) const WORKSPACE: Space = Space::Global(Memory::Workspace);

pub(super) struct Workspace {
    pub(super) base: Reg,
    pub(super) used: Reg,
    pub(super) peak: Reg,
    parts: u32,
}

/// A tile in global memory, by distances from its axes' starts.
#[derive(Clone)]
pub(super) struct Buffer {
    base: Reg,
    strides: Vec<(Axis, Reg)>,
    dtype: DType,
    pub(super) resource: Resource,
}

impl Workspace {
    pub(super) fn new(base: Reg, zero: Reg) -> Self {
        Self { base, used: zero, peak: zero, parts: 0 }
    }
}

impl Lowering<'_> {
    /// Both are host's numbers of at least 0.
    pub(super) fn saturating_product(&mut self, left: Reg, right: Reg) -> Reg {
        self.code.on_host(|code| {
            if code.facts(left).high.saturating_mul(code.facts(right).high) < TOO_LARGE.into() {
                return code.mul(left, right);
            }
            let (limit, one) = (code.int(TOO_LARGE), code.int(1));
            let divisor = code.max(right, one);
            let room = code.div(limit, divisor);
            let room = code.max(room, one);
            let bounded = code.min(left, room);
            let product = code.mul(bounded, right);
            let (zero, product) = (code.int(0), code.min(product, limit));
            code.max(product, zero)
        })
    }

    pub(super) fn aligned_up(&mut self, bytes: Reg, alignment: u64) -> Reg {
        self.code.on_host(|code| {
            let (padded, size) = (code.add_int(bytes, alignment.cast_signed() - 1), code.size(alignment));
            let count = code.div(padded, size);
            code.mul(count, size)
        })
    }

    pub(super) fn reserve(&mut self, bytes: Reg) -> (Reg, Resource) {
        let (bytes, workspace) = (self.aligned_up(bytes, ALIGNMENT), &mut self.workspace);
        workspace.parts += 1;
        self.code.on_host(|code| {
            let address = code.add(workspace.base, workspace.used);
            workspace.used = code.add(workspace.used, bytes);
            workspace.peak = code.max(workspace.peak, workspace.used);
            (address, Resource::Workspace(workspace.parts))
        })
    }

    /// Memory that the program has to itself.
    pub(super) fn reserve_for_program(&mut self, bytes: Reg) -> (Reg, Resource) {
        self.crowded.insert(self.entry.nest);
        let bytes = self.aligned_up(bytes, ALIGNMENT);
        let all_bytes = self.saturating_product(bytes, self.entry.most_programs);
        let ((first, resource), program) =
            (self.reserve(all_bytes), self.code.cast(self.entry.program, DType::I64));
        let offset = self.code.mul(program, bytes);
        (self.code.add(first, offset), resource)
    }

    /// A length that the axis never exceeds in this launch.
    pub(super) fn capacity(&mut self, axis: Axis) -> Reg {
        let (whole, bound) =
            (self.first(self.kernel.axes[self.kernel.root(axis)].end), self.survey.lengths.bound(axis));
        self.code.on_host(|code| {
            let bound = code.size(bound.unwrap_or(u64::MAX));
            code.min(whole, bound)
        })
    }

    /// The buffer that a lone program leaves `value` in, or else one of the program's own.
    pub(super) fn buffer_for(&mut self, value: Value) -> Buffer {
        self.exports.get(&value).cloned().unwrap_or_else(|| self.new_buffer(value, Self::reserve_for_program))
    }

    pub(super) fn new_buffer(
        &mut self,
        value: Value,
        reserve: fn(&mut Self, Reg) -> (Reg, Resource),
    ) -> Buffer {
        self.buffer_of(self.kernel.dtype(value), &self.survey.live_axes(value), reserve)
    }

    pub(super) fn buffer_of(
        &mut self,
        dtype: DType,
        axes: &AxisSet,
        reserve: fn(&mut Self, Reg) -> (Reg, Resource),
    ) -> Buffer {
        let (mut bytes, mut strides) = (self.code.size(dtype.bytes() as u64), Vec::new());
        for axis in axes.iter().rev() {
            strides.push((axis, bytes));
            let capacity = self.capacity(axis);
            bytes = self.saturating_product(bytes, capacity);
        }
        let (base, resource) = reserve(self, bytes);
        Buffer { base, strides, dtype, resource }
    }

    pub(super) fn read_buffer(&mut self, buffer: &Buffer, frame: &Frame) -> Vec<Reg> {
        self.touch(buffer.resource.read());
        let places = self.places_in(buffer, frame);
        let mut elements = Vec::new();
        for (address, exists) in places {
            let stored = self.load_vector(WORKSPACE, address, Some(exists), buffer.dtype, 1)[0];
            elements.push(self.code.cast(stored, buffer.dtype));
        }
        elements
    }

    /// The caller answers for barriers.
    pub(super) fn write_buffer(&mut self, buffer: &Buffer, frame: &Frame, elements: &[Reg]) {
        let leads = self.leads(frame.layout.copies());
        for ((address, exists), &element) in self.places_in(buffer, frame).into_iter().zip(elements) {
            let guard = self.code.and(leads, exists);
            self.store_vector(WORKSPACE, address, Some(guard), &[element]);
        }
    }

    /// Each register's address, and whether its position exists.
    pub(super) fn places_in(&mut self, buffer: &Buffer, frame: &Frame) -> Vec<(Reg, Reg)> {
        let mut addresses = vec![buffer.base; frame.layout.count()];
        for &(axis, stride) in &buffer.strides {
            for (address, distance) in addresses.iter_mut().zip(self.distances(frame, axis)) {
                let offset = self.code.mul(distance, stride);
                *address = self.code.add(*address, offset);
            }
        }
        addresses
            .into_iter()
            .zip(self.existence(frame, &buffer.strides.iter().map(|&(axis, _)| axis).collect()))
            .collect()
    }
}
