//! Loads of 4-bit elements, and of the scales that groups of them share.
//!
//! Eight adjacent elements are one word. It is broadcast, and each lane shifts its own element down:
//!
//! ```text
//! 0x76543210   ⟶   [0x76543210, 0x07654321, 0x00765432, …]
//! ```
//!
//! A whole vector or [`RUN`] of `f4e2m1`s is looked up at once, in a table that has a row for every `e8m0` scale.

use std::sync::LazyLock;

use tegula_ir::scalar::evaluate;
use tegula_ir::{Access, BinaryOp, DType, Elementwise, OpKind, Scalar, Value};

use super::Lowering;
use super::access::Footprint;
use super::cursor::Cursor;
use super::evaluate::{Elements, Evaluated};
use crate::cpu::Isa;
use crate::cpu::vectors::{RUN, lanes_for};
use crate::machine::{Place, Reg, Type};

/// The bits of the `e8m0` that is 1.
const UNIT_SCALE: i64 = 127;
const ROW_LENGTH: u32 = 16;
static SCALED_FLOATS: LazyLock<Vec<u8>> = LazyLock::new(scaled_floats);
static SCALED_NIBBLES: LazyLock<Vec<u8>> = LazyLock::new(scaled_nibbles);

impl Lowering<'_> {
    pub(super) fn load_packed(
        &mut self,
        access: &Access,
        footprint: &Footprint,
        evaluated: &Evaluated,
        cursor: &Cursor,
        floor: usize,
    ) -> Reg {
        let (dtype, width) = (self.kernel.tensors[access.tensor].dtype, cursor.width());
        let index = match self.survey.class.packed_dimension(self.kernel, access.tensor) {
            Some(dimension) => evaluated[&access.index[dimension]],
            None => Elements::Plain(self.code.int(0)),
        };
        let is_one_row = self.element_step(footprint, dtype) == Some(0);
        let is_uniform = footprint.allowed.is_none_or(|allowed| self.code.lanes(allowed) == 1);
        let words = match (index, self.lane_mask(footprint, cursor)) {
            (Elements::Ramp { base, step }, None)
                if is_one_row && width > 1 && self.code.as_int(step) == Some(1) =>
            {
                self.load_run(footprint.pointer, base, width, floor)
            }
            (_, mask) => {
                let index = self.plain(index, cursor);
                let bytes = self.with_int(BinaryOp::Shr, index, 1);
                let place = if is_one_row && is_uniform && self.code.lanes(index) == 1 {
                    let (pointer, zeros) = (self.code.offset(footprint.pointer, bytes), self.code.zeros());
                    Place::at(
                        footprint
                            .allowed
                            .map_or(pointer, |allowed| self.code.select(allowed, pointer, zeros)),
                    )
                } else {
                    let rows = self.scattered_place(footprint, mask, width);
                    Place { lane_offsets: rows.lane_offsets.map(|rows| self.code.add(rows, bytes)), ..rows }
                };
                let lanes = if place.lane_offsets.is_some() { width } else { 1 };
                let loaded = self.code.load(Type::Data { dtype: DType::U8, lanes }, place, floor);
                let (words, shift) = (self.code.cast(loaded, DType::U32), self.shift_in_byte(index));
                self.code.binary(BinaryOp::Shr, words, shift)
            }
        };
        self.code.low_nibbles(words, dtype)
    }

    /// The `width` elements of a row from `first` on, each in the low bits of a `u32`.
    fn load_run(&mut self, row: Reg, first: Reg, width: u32, floor: usize) -> Reg {
        let ty = match width {
            2 => Type::scalar(DType::U8),
            4 => Type::scalar(DType::U16),
            _ => Type::Data { dtype: DType::U32, lanes: width / 8 },
        };
        let load_from = |this: &mut Self, index| {
            let bytes = this.code.group_of(index, 1);
            let pointer = this.code.offset(row, bytes);
            let loaded = this.code.load(ty, Place::at(pointer), floor);
            this.code.cast(loaded, DType::U32)
        };
        let mut words = load_from(self, first);
        if self.code.low_zeros(first) == 0 {
            // An odd run lies in two loads, a byte apart. For an even one they are the same, and nothing shifts.
            let (next, shift) = (self.code.add_int(first, 1), self.shift_in_byte(first));
            let later = load_from(self, next);
            let (low, high) = (
                self.code.binary(BinaryOp::Shr, words, shift),
                self.code.binary(BinaryOp::Shl, later, shift),
            );
            words = self.code.or(low, high);
        }
        if width > 8 {
            words = self.code.shuffle(words, words, (0..width).map(|lane| lane / 8));
        }
        // Shift counts wrap at 32.
        let (numbers, bits) = (self.code.iota(DType::U32, width), self.code.literal(4_u32));
        let shifts = self.code.mul(numbers, bits);
        self.code.binary(BinaryOp::Shr, words, shifts)
    }

    /// The place of an element's lowest bit in its byte, as a `u32`.
    fn shift_in_byte(&mut self, index: Reg) -> Reg {
        let half = self.with_int(BinaryOp::And, index, 1);
        let bits = self.with_int(BinaryOp::Shl, half, 2);
        self.code.cast(bits, DType::U32)
    }

    fn with_int(&mut self, op: BinaryOp, left: Reg, right: i64) -> Reg {
        let right = self.code.int(right);
        self.code.binary(op, left, right)
    }

    pub(super) fn map_by_table(&mut self, op: Elementwise, operands: &[Reg]) -> Option<Reg> {
        let lanes = (self.isa != Isa::Neon).then(|| lanes_for(self.isa, 4))?;
        self.code.map_by_table(op, operands, lanes)
    }

    /// `value`, if it is a whole run of `f4e2m1`s from memory, widened and perhaps times one `e8m0`.
    pub(super) fn look_up_run(
        &mut self,
        value: Value,
        evaluated: &Evaluated,
        cursor: &Cursor,
    ) -> Option<Reg> {
        let has_wide_rows = self.isa == Isa::Avx512;
        if cursor.width() != if has_wide_rows { ROW_LENGTH } else { RUN } {
            return None;
        }
        let (load, row) = match self.computed(value)? {
            OpKind::Map(Elementwise::Binary(BinaryOp::Mul), factors) => {
                let factor = |dtype| factors.iter().find_map(|&factor| self.widened_from(factor, dtype));
                let (load, scale) = (factor(DType::F4E2M1)?, factor(DType::E8M0)?);
                let scale = Some(self.plain(evaluated[&scale], cursor))
                    .filter(|&scale| self.code.lanes(scale) == 1)?;
                let bits = self.code.map(Elementwise::Bitcast(DType::U8), &[scale]);
                (load, self.code.cast(bits, DType::I64))
            }
            _ => (self.widened_from(value, DType::F4E2M1)?, self.code.int(UNIT_SCALE)),
        };
        if has_wide_rows {
            let elements = Some(self.plain(evaluated[&load], cursor))
                .filter(|&elements| self.code.lanes(elements) > 1)?;
            let (table, stride) = (self.code.table(SCALED_FLOATS.clone()), self.code.size(4 * ROW_LENGTH));
            let place = Place::at(self.indexed(table, &[(row, stride)]));
            let row = self.code.load(Type::Data { dtype: DType::F32, lanes: ROW_LENGTH }, place, 0);
            return Some(self.code.look_up(row, elements));
        }
        let bytes = self.bytes_of_run(load, evaluated, cursor)?;
        let (table, stride) = (self.code.table(SCALED_NIBBLES.clone()), self.code.size(2 * ROW_LENGTH));
        let row = self.indexed(table, &[(row, stride)]);
        let halves = [0, ROW_LENGTH].map(|skipped| {
            let skipped = self.code.size(skipped);
            let place = Place::at(self.code.offset(row, skipped));
            self.code.load(Type::Data { dtype: DType::U8, lanes: ROW_LENGTH }, place, 0)
        });
        Some(self.code.look_up_run(halves, bytes))
    }

    fn widened_from(&self, value: Value, from: DType) -> Option<Value> {
        let OpKind::Map(Elementwise::Cast(DType::F32), operands) = self.computed(value)? else { return None };
        Some(operands[0]).filter(|&narrow| self.kernel.dtype(narrow) == from)
    }

    /// The bytes that a load reads, if its lanes are all of them and need no mask.
    fn bytes_of_run(&mut self, load: Value, evaluated: &Evaluated, cursor: &Cursor) -> Option<Reg> {
        let access = self.computed(load)?.access()?;
        let dimension = self.survey.class.packed_dimension(self.kernel, access.tensor)?;
        let Elements::Ramp { base, step } = evaluated[&access.index[dimension]] else { return None };
        let footprint = self.footprint(access, evaluated, cursor);
        let is_whole = self.element_step(&footprint, DType::F4E2M1) == Some(0)
            && self.lane_mask(&footprint, cursor).is_none()
            && self.code.as_int(step) == Some(1)
            && self.code.low_zeros(base) > 0;
        is_whole.then(|| {
            let (skipped, floor) =
                (self.code.group_of(base, 1), self.floor_of(self.kernel.axes_of(load).iter(), cursor));
            let place = Place::at(self.code.offset(footprint.pointer, skipped));
            self.code.load(Type::Data { dtype: DType::U8, lanes: RUN / 2 }, place, floor)
        })
    }
}

/// For each `e8m0`, its products with the 16 `f4e2m1`s.
fn scaled_floats() -> Vec<u8> {
    let widen = |dtype, bits| evaluate(Elementwise::Cast(DType::F32), &[Scalar::from_bits(dtype, bits)]);
    let product = |entry: u64| {
        let factors = [widen(DType::F4E2M1, entry % 16), widen(DType::E8M0, entry / 16)];
        (evaluate(Elementwise::Binary(BinaryOp::Mul), &factors).bits() as u32).to_le_bytes()
    };
    (0..256 * 16).flat_map(product).collect()
}

/// The same as `bf16`s, which hold them exactly: a row's low bytes, then its high ones.
fn scaled_nibbles() -> Vec<u8> {
    let rows = SCALED_FLOATS.chunks(4 * ROW_LENGTH as usize);
    rows.flat_map(|row| [2, 3].map(|byte| row.iter().skip(byte).step_by(4))).flatten().copied().collect()
}
