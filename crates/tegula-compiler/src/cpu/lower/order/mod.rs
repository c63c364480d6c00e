//! Orders the positions of each row by their keys, keeping equal keys in their order.
//!
//! | Row | Method |
//! |---|---|
//! | short | each key counts those before it, a vector at a time and with no branch |
//! | long, few ranks | a first pass finds a bound that few keys beat, and a second inserts those |
//! | long, many ranks | a radix sort, a byte at a time from the lowest |

mod array;
mod counting;
mod insertion;
mod radix;

use tegula_ir::{Axis, CompareOp, DType, Value};

use self::array::Array;
use super::Lowering;
use super::buffer::saturating_product;
use super::cursor::Cursor;
use crate::cpu::vectors::lanes_for;
use crate::machine::{Builder, Control, Reg};

#[derive(Clone, Copy)]
struct Row {
    /// Padded for a vector that starts at any of them.
    keys: Array,
    /// The keys in a vector.
    lanes: u32,
    length: Reg,
    first_position: Reg,
    /// How many ranks get a position.
    kept: Reg,
    ranked: Array,
}

impl Lowering<'_> {
    pub(super) fn order(&mut self, keys: Value, axis: Axis, ranks: Axis, result: Value) {
        let (buffer, lanes) = (self.buffer_for(result), lanes_for(self.isa, self.kernel.dtype(keys).bytes()));
        let (length, wanted) = (self.length(axis), self.length(ranks));
        let (first_position, kept) = (self.position(axis, &Cursor::default()), self.code.min(length, wanted));
        let is_short = self.is_at_most(axis, counting::MAX_LENGTH);
        // In a sort, a row that is not short has many ranks.
        let has_few_ranks = if ranks == axis {
            self.code.literal(false)
        } else {
            self.is_at_most(ranks, insertion::MAX_RANKS)
        };
        let order_row = |this: &mut Self, cursor: &Cursor| {
            let copy = this.copy_of(keys, Some(axis), cursor);
            let [keys, ranked] = [&copy, &buffer]
                .map(|buffer| Array { start: this.place_in(buffer, cursor).0.pointer, dtype: buffer.dtype });
            let row = Row { keys, lanes, length, first_position, kept, ranked };
            this.branch(is_short, |this, is_short| {
                if is_short {
                    this.order_by_counting(row);
                    return Vec::new();
                }
                this.branch(has_few_ranks, |this, has_few_ranks| {
                    if has_few_ranks {
                        this.order_by_insertion(row)
                    } else {
                        this.order_by_radix(row, axis)
                    }
                    Vec::new()
                })
            });
            let missing = this.code.int(-1);
            this.code.for_range((kept, wanted), 1, |code, rank| ranked.set(code, rank, missing));
        };
        let rows = self.survey.live_axes(keys).without(axis);
        self.with_temporaries(|this| this.for_each(&rows, &Cursor::default(), order_row));
        self.bind_buffer(result, buffer);
    }

    fn is_at_most(&mut self, axis: Axis, limit: u32) -> Reg {
        if self.survey.lengths.bound(axis).is_some_and(|bound| bound <= limit.into()) {
            return self.code.literal(true);
        }
        let (length, limit) = (self.length(axis), self.code.size(limit));
        self.code.compare(CompareOp::Le, length, limit)
    }

    fn array(&mut self, dtype: DType, length: Reg) -> Array {
        let element = self.code.int(dtype.bytes() as i64);
        let bytes = saturating_product(&mut self.code, length, element);
        Array { start: self.arena.take(&mut self.code, bytes), dtype }
    }

    fn short_array(&mut self, dtype: DType, length: u32) -> Array {
        let length = self.code.size(length);
        self.array(dtype, length)
    }
}

impl Row {
    /// Keeps the first of `order`, which has all the row's positions.
    fn take_ranks(self, code: &mut Builder, order: Array) {
        let zero = code.int(0);
        code.for_range((zero, self.kept), 1, |code, rank| {
            let position = order.get(code, rank);
            self.ranked.set(code, rank, position);
        });
    }
}
