//! Orders a long row by a radix sort.

use tegula_ir::{Axis, BinaryOp, DType};

use super::array::{Array, Entries};
use super::{Lowering, Row};
use crate::machine::{Builder, Control};

const DIGITS: u32 = 256;

impl Lowering<'_> {
    pub(super) fn order_by_radix(&mut self, row: Row, axis: Axis) {
        let room = self.capacity(axis, None);
        let from = Entries { keys: row.keys, positions: self.array(DType::I64, room) };
        let to = Entries { keys: self.array(row.keys.dtype, room), positions: self.array(DType::I64, room) };
        let counts = self.short_array(DType::I64, DIGITS);
        row.radix_sort(&mut self.code, [from, to], counts);
    }
}

impl Row {
    fn radix_sort(self, code: &mut Builder, [mut from, mut to]: [Entries; 2], counts: Array) {
        let (zero, one, digits) = (code.int(0), code.int(1), code.size(DIGITS));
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
        self.take_ranks(code, from.positions);
    }
}
