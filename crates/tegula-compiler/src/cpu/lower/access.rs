//! Loads from tensors and stores to them, each dimension bounded on its own.

use tegula_ir::{Access, CompareOp, DType, Value};

use super::Lowering;
use super::buffer::stored_as;
use super::cursor::Cursor;
use super::evaluate::{Elements, Evaluated};
use crate::machine::{Control, Place, Reg, Statement, Type, ZERO_BYTES};

/// Up to this stride, whole vectors and shuffles beat a gather or a scatter.
const MAX_SHUFFLED_STRIDE: i64 = 4;

/// The elements that an access touches at a cursor.
///
/// It leaves out the dimension along which 4-bit elements share their bytes.
pub(super) struct Footprint {
    /// The first lane's element, leaving out `scattered`.
    pub(super) pointer: Reg,
    /// What `pointer` is made of: the tensor's base, and each dimension's index and stride.
    parts: (Reg, Vec<(Reg, Reg)>),
    /// Bytes from each lane's element to the next one's, leaving out `scattered`.
    step: Reg,
    /// Further bytes for each lane.
    pub(super) scattered: Option<Reg>,
    /// Where the index is in bounds and the mask holds, if maybe not everywhere.
    pub(super) allowed: Option<Reg>,
}

/// When a store goes around the caches.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Streaming {
    Never,
    /// Whole vectors are known to be aligned.
    Always,
    IfAligned,
}

impl Lowering<'_> {
    pub(super) fn load(
        &mut self,
        result: Value,
        access: &Access,
        fill: Option<Value>,
        evaluated: &Evaluated,
        cursor: &Cursor,
    ) -> Reg {
        let dtype = self.kernel.dtype(result);
        let footprint = self.footprint(access, evaluated, cursor);
        let floor = self.floor_of(self.kernel.axes_of(result).iter(), cursor);
        let (stored, width) = (stored_as(dtype), cursor.width());
        let ty = Type::Data { dtype: stored, lanes: width };
        let is_uniform = footprint.allowed.is_none_or(|allowed| self.code.lanes(allowed) == 1);
        let loaded = match (self.element_step(&footprint, dtype), self.lane_mask(&footprint, cursor)) {
            _ if dtype.is_packed() => self.load_packed(access, &footprint, evaluated, cursor, floor),
            (Some(0), _) if is_uniform => {
                let pointer = self.element_or_zero(&footprint);
                self.code.load(Type::scalar(stored), Place::at(pointer), floor)
            }
            (Some(1), _)
                if let Some(allowed) = footprint.allowed
                    && is_uniform
                    && cursor.is_whole() =>
            {
                let pointer = self.vector_or_zeros(footprint.pointer, allowed, ty);
                self.code.load(ty, Place::at(pointer), floor)
            }
            (Some(1), mask) => self.code.load(ty, Place { mask, ..Place::at(footprint.pointer) }, floor),
            (Some(-1), mask) => {
                let place = self.reversed_place(&footprint, mask, ty);
                let backwards = self.code.load(ty, place, floor);
                self.reverse(backwards)
            }
            (Some(stride @ 2..=MAX_SHUFFLED_STRIDE), mask)
                if mask.is_none() || self.isa.masks_accesses(stored.bytes()) =>
            {
                self.load_strided(Place { mask, ..Place::at(footprint.pointer) }, stride as u32, ty, floor)
            }
            (None, None) if let Some(groups) = self.load_groups(access, evaluated, cursor, floor) => groups,
            (_, mask) => {
                let place = self.scattered_place(&footprint, mask, width);
                self.code.load(ty, place, floor)
            }
        };
        let loaded = self.code.cast(loaded, dtype);
        match footprint.allowed.zip(fill) {
            Some((allowed, fill)) => {
                let fill = self.plain(evaluated[&fill], cursor);
                self.code.select(allowed, loaded, fill)
            }
            None => loaded,
        }
    }

    pub(super) fn store(
        &mut self,
        access: &Access,
        value: Reg,
        evaluated: &Evaluated,
        cursor: &Cursor,
        streaming: Streaming,
    ) {
        let (dtype, width) = (self.kernel.tensors[access.tensor].dtype, cursor.width());
        let footprint = self.footprint(access, evaluated, cursor);
        let stored = self.code.cast(value, stored_as(dtype));
        let value = self.code.splat(stored, width);
        let (ty, pointer) = (self.code.type_of(value), footprint.pointer);
        let step = if width == 1 { Some(1) } else { self.element_step(&footprint, dtype) };
        match (step, self.lane_mask(&footprint, cursor)) {
            (Some(1), None) if streaming != Streaming::Never => {
                let is_aligned = match streaming {
                    Streaming::IfAligned => self.is_aligned(pointer, i64::from(width) * dtype.bytes() as i64),
                    _ => self.code.literal(true),
                };
                self.branch(is_aligned, |this, streaming| {
                    this.code.push(Statement::Store { place: Place::at(pointer), value, streaming });
                    Vec::new()
                });
            }
            (Some(1), mask) => self.code.store(Place { mask, ..Place::at(pointer) }, value),
            (Some(-1), mask) => {
                let (place, backwards) = (self.reversed_place(&footprint, mask, ty), self.reverse(value));
                self.code.store(place, backwards);
            }
            (Some(stride @ 2..=MAX_SHUFFLED_STRIDE), None) if self.isa.masks_accesses(dtype.bytes()) => {
                self.store_strided(pointer, stride as u32, value);
            }
            (_, mask) => {
                let place = self.scattered_place(&footprint, mask, width);
                self.code.store(place, value);
            }
        }
    }

    /// The address of an access at a cursor without lanes, which need not be a position that exists along axes
    /// in which the access is linear.
    pub(super) fn address(&mut self, access: &Access, cursor: &Cursor) -> Reg {
        let tensor = self.tensors[access.tensor].clone();
        let (packed, mut terms) =
            (self.survey.class.packed_dimension(self.kernel, access.tensor), Vec::new());
        for (dimension, (&index, stride)) in access.index.iter().zip(tensor.strides).enumerate() {
            if self.code.as_int(stride) != Some(0) {
                let index = self.evaluate_form(&self.survey.forms.get(index), cursor);
                let index = if packed == Some(dimension) { self.code.group_of(index, 1) } else { index };
                terms.push((index, stride));
            }
        }
        self.indexed(tensor.base, &terms)
    }

    /// Each index of `access` that may lie outside its dimension, with that dimension's extent.
    pub(super) fn unproven_bounds(&self, access: &Access) -> Vec<(Value, Value)> {
        let bounds =
            access.index.iter().copied().zip(self.kernel.tensors[access.tensor].shape.iter().copied());
        bounds.filter(|&(index, extent)| !self.survey.is_within(index, extent)).collect()
    }

    /// `0 <= index < extent`
    pub(super) fn is_within(&mut self, index: Reg, extent: Value) -> Reg {
        let extent = self.scalar(extent);
        self.is_below(index, extent)
    }

    /// The same, for an extent in a register.
    pub(super) fn is_below(&mut self, index: Reg, extent: Reg) -> Reg {
        let [index, extent] = [index, extent].map(|signed| self.code.cast(signed, DType::U64));
        self.code.compare(CompareOp::Lt, index, extent)
    }

    pub(super) fn footprint(&mut self, access: &Access, evaluated: &Evaluated, cursor: &Cursor) -> Footprint {
        let tensor = self.tensors[access.tensor].clone();
        let (mut terms, mut step, mut scattered) = (Vec::new(), self.code.int(0), None);
        let packed = self.survey.class.packed_dimension(self.kernel, access.tensor);
        for (dimension, (index, stride)) in access.index.iter().zip(tensor.strides).enumerate() {
            match evaluated[index] {
                _ if self.code.as_int(stride) == Some(0) || packed == Some(dimension) => {}
                Elements::Ramp { base, step: index_step } => {
                    terms.push((base, stride));
                    let bytes = self.code.mul(index_step, stride);
                    step = self.code.add(step, bytes);
                }
                Elements::Plain(index) if self.code.lanes(index) == 1 => terms.push((index, stride)),
                Elements::Plain(indices) => {
                    let bytes = self.code.mul(indices, stride);
                    scattered = Some(scattered.map_or(bytes, |earlier| self.code.add(earlier, bytes)));
                }
            }
        }

        // What the lane loop has shown holds only inside it, where only an access along the lanes must stay.
        let axes = self.kernel.union_of_axes(access.index.iter().copied());
        let inside =
            cursor.lanes.as_ref().filter(|lanes| axes.contains(lanes.axis)).map(|lanes| lanes.inside.clone());
        let mut allowed = access.mask.map(|mask| self.plain(evaluated[&mask], cursor));
        for bound @ (index, extent) in self.unproven_bounds(access) {
            if inside.as_ref().is_none_or(|inside| !inside.contains(&bound)) {
                let index = self.plain(evaluated[&index], cursor);
                let is_within = self.is_within(index, extent);
                allowed = self.code.both(allowed, Some(is_within));
            }
        }
        Footprint {
            pointer: self.indexed(tensor.base, &terms),
            parts: (tensor.base, terms),
            step,
            scattered,
            allowed,
        }
    }

    /// `base`, moved by each index times its stride.
    pub(super) fn indexed(&mut self, base: Reg, terms: &[(Reg, Reg)]) -> Reg {
        let terms = terms.iter().map(|&(index, stride)| self.code.mul(index, stride)).collect();
        self.code.offset_by_all(base, terms)
    }

    /// The one element that a load reads, or a zero if it may not. The choice is made as far out as the condition
    /// allows, and the loops inside it then step through the zero with no stride, so they check nothing.
    fn element_or_zero(&mut self, footprint: &Footprint) -> Reg {
        let Some(allowed) = footprint.allowed else { return footprint.pointer };
        let ((base, terms), zeros, still) = (&footprint.parts, self.code.zeros(), self.code.int(0));
        let (outer, mut inner): (Vec<_>, Vec<_>) =
            terms.iter().partition(|term| self.code.depth_of(term.0) <= self.code.depth_of(allowed));
        let real = self.indexed(*base, &outer);
        let start = self.code.select(allowed, real, zeros);
        for (_, stride) in &mut inner {
            *stride = self.code.select(allowed, *stride, still);
        }
        self.indexed(start, &inner)
    }

    /// A vector that is read whole or not at all needs no mask, and its neighbours share the choice.
    fn vector_or_zeros(&mut self, pointer: Reg, allowed: Reg, ty: Type) -> Reg {
        let room = ZERO_BYTES - i64::from(ty.lanes()) * ty.dtype().bytes() as i64;
        let (start, displacement) = match self.code.split_displacement(pointer) {
            (start, displacement) if (0..=room).contains(&displacement) => (start, displacement),
            _ => (pointer, 0),
        };
        let (zeros, displacement) = (self.code.zeros(), self.code.int(displacement));
        let chosen = self.code.select(allowed, start, zeros);
        self.code.offset(chosen, displacement)
    }

    /// Elements from each lane's to the next one's, if that is a constant.
    pub(super) fn element_step(&self, footprint: &Footprint, dtype: DType) -> Option<i64> {
        self.code
            .as_int(footprint.step)
            .filter(|_| footprint.scattered.is_none())
            .map(|bytes| bytes / dtype.bytes() as i64)
    }

    pub(super) fn lane_mask(&mut self, footprint: &Footprint, cursor: &Cursor) -> Option<Reg> {
        let existing = self.existing_lanes(cursor);
        self.code.both(existing, footprint.allowed).map(|mask| self.code.splat(mask, cursor.width()))
    }

    pub(super) fn scattered_place(&mut self, footprint: &Footprint, mask: Option<Reg>, width: u32) -> Place {
        let numbers = self.code.iota(DType::I64, width);
        let steps = self.code.mul(numbers, footprint.step);
        let offsets = footprint.scattered.map_or(steps, |scattered| self.code.add(steps, scattered));
        Place { pointer: footprint.pointer, lane_offsets: Some(offsets), mask }
    }

    fn reversed_place(&mut self, footprint: &Footprint, mask: Option<Reg>, ty: Type) -> Place {
        let last = self.code.mul_int(footprint.step, i64::from(ty.lanes() - 1));
        Place {
            mask: mask.map(|mask| self.reverse(mask)),
            ..Place::at(self.code.offset(footprint.pointer, last))
        }
    }

    fn reverse(&mut self, vector: Reg) -> Reg {
        self.code.shuffle(vector, vector, (0..self.code.lanes(vector)).rev())
    }

    /// Reads only between the first lane's element and the last one's.
    fn load_strided(&mut self, place: Place, stride: u32, ty: Type, floor: usize) -> Reg {
        let width = ty.lanes();
        let part = |this: &mut Self, first: u32| {
            let bytes = this.code.size(first * ty.dtype().bytes() as u32);
            let start = this.code.offset(place.pointer, bytes);
            let mask = place.mask.map(|mask| {
                let no = this.code.literal(false);
                let none = this.code.splat(no, width);
                let pick =
                    |element: u32| if element.is_multiple_of(stride) { element / stride } else { width };
                this.code.shuffle(mask, none, (first..first + width).map(pick))
            });
            this.code.load(ty, Place { mask, ..Place::at(start) }, floor)
        };
        let head = part(self, 0);
        let mut gathered =
            self.code.shuffle(head, head, (0..width).map(|lane| (lane * stride).min(width - 1)));
        for number in 1..stride {
            let first = (number * width).min((width - 1) * (stride - 1));
            let pick = |lane: u32| {
                (lane * stride).checked_sub(first).filter(|&at| at < width).map_or(lane, |at| width + at)
            };
            let next = part(self, first);
            gathered = self.code.shuffle(gathered, next, (0..width).map(pick));
        }
        gathered
    }

    fn store_strided(&mut self, pointer: Reg, stride: u32, value: Reg) {
        let ty = self.code.type_of(value);
        let width = ty.lanes();
        let [no, yes] = [false, true].map(|truth| {
            let truth = self.code.literal(truth);
            self.code.splat(truth, width)
        });
        for first in (0..stride).map(|number| number * width) {
            let elements = first..first + width;
            let spread = self.code.shuffle(value, value, elements.clone().map(|element| element / stride));
            let mask = self.code.shuffle(
                no,
                yes,
                elements.map(|element| if element % stride == 0 { width } else { 0 }),
            );
            let bytes = self.code.size(first * ty.dtype().bytes() as u32);
            let start = self.code.offset(pointer, bytes);
            self.code.store(Place { mask: Some(mask), ..Place::at(start) }, spread);
        }
    }

    fn is_aligned(&mut self, pointer: Reg, bytes: i64) -> Reg {
        let (address, low_bits, zero) =
            (self.code.address_of(pointer), self.code.int(bytes - 1), self.code.int(0));
        let excess = self.code.and(address, low_bits);
        self.code.compare(CompareOp::Eq, excess, zero)
    }
}
