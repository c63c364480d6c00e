//! Orders the positions of each row by their keys.
//!
//! A few ranks are kept in order by insertion, and a vector of keys in which none beats the last of them costs one
//! comparison. More take a radix sort, a byte at a time from the lowest. Both keep equal keys in their order.

use tegula_ir::{Axis, BinaryOp, CompareOp, DType, Value};

use super::Lowering;
use super::buffer::saturating_product;
use super::cursor::Cursor;
use crate::cpu::vectors::lanes_for;
use crate::machine::{Builder, Control, Place, Reg, Type};

const MAX_INSERTED_RANKS: i64 = 64;
const DIGITS: i64 = 256;

/// Adjacent elements in scratch memory.
#[derive(Clone, Copy)]
struct Array {
    start: Reg,
    dtype: DType,
}

/// Keys, and the position that each came from.
#[derive(Clone, Copy)]
struct Entries {
    keys: Array,
    positions: Array,
}

#[derive(Clone, Copy)]
struct Row {
    /// Padded for a vector that starts at any of them.
    keys: Array,
    length: Reg,
    first_position: Reg,
    /// How many ranks get a position.
    kept: Reg,
    ranked: Array,
}

impl Lowering<'_> {
    pub(super) fn order(&mut self, keys: Value, axis: Axis, ranks: Axis, result: Value) {
        let buffer = self.buffer_for(result);
        let (length, wanted, first_position) =
            (self.length(axis), self.length(ranks), self.position(axis, &Cursor::default()));
        let (kept, limit) = (self.code.min(length, wanted), self.code.int(MAX_INSERTED_RANKS));
        let is_short =
            |axis| self.survey.lengths.bound(axis).is_some_and(|bound| bound <= MAX_INSERTED_RANKS as u64);
        let inserts = match is_short(axis) || is_short(ranks) {
            true => self.code.literal(true),
            false => self.code.compare(CompareOp::Le, kept, limit),
        };
        let order_row = |this: &mut Self, cursor: &Cursor| {
            let copy = this.copy_of(keys, Some(axis), cursor);
            let [keys, ranked] = [&copy, &buffer]
                .map(|buffer| Array { start: this.place_in(buffer, cursor).0.pointer, dtype: buffer.dtype });
            let row = Row { keys, length, first_position, kept, ranked };
            this.branch(inserts, |this, inserts| {
                if inserts {
                    let best = Entries { keys: this.array(keys.dtype, limit), positions: ranked };
                    row.insert_all(&mut this.code, best, lanes_for(this.isa, keys.dtype.bytes()));
                } else {
                    let (room, digits) = (this.capacity(axis, None), this.code.int(DIGITS));
                    let from = Entries { keys, positions: this.array(DType::I64, room) };
                    let to = Entries {
                        keys: this.array(keys.dtype, room),
                        positions: this.array(DType::I64, room),
                    };
                    let counts = this.array(DType::I64, digits);
                    row.radix_sort(&mut this.code, [from, to], counts);
                }
                Vec::new()
            });
            let missing = this.code.int(-1);
            this.code.for_range((kept, wanted), 1, |code, rank| ranked.set(code, rank, missing));
        };
        let rows = self.survey.live_axes(keys).without(axis);
        self.with_temporaries(|this| this.for_each(&rows, &Cursor::default(), order_row));
        self.bind_buffer(result, buffer);
    }

    fn array(&mut self, dtype: DType, length: Reg) -> Array {
        let element = self.code.int(dtype.bytes() as i64);
        let bytes = saturating_product(&mut self.code, length, element);
        Array { start: self.arena.take(&mut self.code, bytes), dtype }
    }
}

impl Row {
    fn insert_all(self, code: &mut Builder, best: Entries, lanes: u32) {
        let (zero, last) = (code.int(0), code.add_int(self.kept, -1));
        code.for_range((zero, self.kept), 1, |code, place| self.insert(code, best, place, place));
        let has_ranks = code.compare(CompareOp::Gt, self.kept, zero);
        let end = code.select(has_ranks, self.length, zero);
        code.for_range((self.kept, end), lanes.into(), |code, first| {
            let (place, worst) = (self.keys.place(code, first), best.keys.get(code, last));
            let vector = code.load_latest(Type::Data { dtype: self.keys.dtype, lanes }, place);
            let beats = code.compare(CompareOp::Lt, vector, worst);
            let is_promising = any_lane(code, beats);
            code.when(is_promising, |code| {
                let whole_end = code.add_int(first, lanes.into());
                let vector_end = code.min(whole_end, end);
                code.for_range((first, vector_end), 1, |code, place| {
                    let (key, worst) = (self.keys.get(code, place), best.keys.get(code, last));
                    let beats = code.compare(CompareOp::Lt, key, worst);
                    code.when(beats, |code| self.insert(code, best, place, last));
                });
            });
        });
    }

    /// Puts the key at `place` among the first ranks, up to `free`, which is overwritten.
    fn insert(self, code: &mut Builder, best: Entries, place: Reg, free: Reg) {
        let (key, position, zero) =
            (self.keys.get(code, place), code.add(self.first_position, place), code.int(0));
        code.repeat(vec![free], |code, state| {
            let (rank, before) = (state[0], code.add_int(state[0], -1));
            let has_rival = code.compare(CompareOp::Gt, rank, zero);
            let before = code.max(before, zero);
            let (rival, rival_position) = (best.keys.get(code, before), best.positions.get(code, before));
            let beats = code.compare(CompareOp::Lt, key, rival);
            let moves_on = code.and(has_rival, beats);
            let entry = (code.select(moves_on, rival, key), code.select(moves_on, rival_position, position));
            best.set(code, rank, entry);
            (moves_on, vec![before])
        });
    }

    fn radix_sort(self, code: &mut Builder, [mut from, mut to]: [Entries; 2], counts: Array) {
        let (zero, one, digits) = (code.int(0), code.int(1), code.int(DIGITS));
        code.for_range((zero, self.length), 1, |code, place| {
            let position = code.add(self.first_position, place);
            from.positions.set(code, place, position);
        });
        for shift in (0..self.keys.dtype.bits()).step_by(8) {
            // Gives the key at a place, and how many came before it under its digit.
            let count = |code: &mut Builder, place| {
                let (key, shift) = (from.keys.get(code, place), code.literal(u64::from(shift)));
                let wide = code.cast(key, DType::U64);
                let shifted = code.binary(BinaryOp::Shr, wide, shift);
                let byte = code.cast(shifted, DType::U8);
                let digit = code.cast(byte, DType::I64);
                let earlier = counts.get(code, digit);
                let more = code.add(earlier, one);
                counts.set(code, digit, more);
                (key, earlier)
            };
            code.for_range((zero, digits), 1, |code, digit| counts.set(code, digit, zero));
            code.for_range((zero, self.length), 1, |code, place| _ = count(code, place));
            code.fold_range((zero, digits), one, vec![zero], |code, digit, total| {
                let own = counts.get(code, digit);
                counts.set(code, digit, total[0]);
                vec![code.add(total[0], own)]
            });
            code.for_range((zero, self.length), 1, |code, place| {
                let ((key, rank), position) = (count(code, place), from.positions.get(code, place));
                to.set(code, rank, (key, position));
            });
            (from, to) = (to, from);
        }
        code.for_range((zero, self.kept), 1, |code, rank| {
            let position = from.positions.get(code, rank);
            self.ranked.set(code, rank, position);
        });
    }
}

impl Entries {
    fn set(self, code: &mut Builder, place: Reg, (key, position): (Reg, Reg)) {
        self.keys.set(code, place, key);
        self.positions.set(code, place, position);
    }
}

impl Array {
    fn place(self, code: &mut Builder, index: Reg) -> Place {
        let bytes = code.mul_int(index, self.dtype.bytes() as i64);
        Place::at(code.offset(self.start, bytes))
    }

    fn get(self, code: &mut Builder, index: Reg) -> Reg {
        let place = self.place(code, index);
        code.load_latest(Type::scalar(self.dtype), place)
    }

    fn set(self, code: &mut Builder, index: Reg, value: Reg) {
        let place = self.place(code, index);
        code.store(place, value);
    }
}

fn any_lane(code: &mut Builder, mut mask: Reg) -> Reg {
    while let half @ 1.. = code.lanes(mask) / 2 {
        let (low, high) = (code.shuffle(mask, mask, 0..half), code.shuffle(mask, mask, half..2 * half));
        mask = code.or(low, high);
    }
    mask
}
