//! Orders a short row by counting, for each key, those that come before it.

use tegula_ir::{CompareOp, DType};

use super::array::Array;
use super::{Lowering, Row};
use crate::machine::{Builder, Control, Reg};

/// A multiple of every vector's lanes.
pub(super) const MAX_LENGTH: u32 = 160;

impl Lowering<'_> {
    pub(super) fn order_by_counting(&mut self, row: Row) {
        let (ranks, order) =
            (self.short_array(row.keys.dtype, MAX_LENGTH), self.short_array(DType::I64, MAX_LENGTH));
        let (zero, code) = (self.code.int(0), &mut self.code);
        code.for_range((zero, row.length), row.lanes.into(), |code, first| {
            let vector = count_before(code, row.keys, row.length, first, row.lanes);
            ranks.set(code, first, vector);
        });
        code.for_range((zero, row.length), 1, |code, place| {
            let (rank, position) = (ranks.get(code, place), code.add(row.first_position, place));
            let rank = code.cast(rank, DType::I64);
            order.set(code, rank, position);
        });
        row.take_ranks(code, order);
    }
}

/// The ranks of a vector of `keys` from `first` on, among the first `length`. They have the type of the keys.
pub(super) fn count_before(code: &mut Builder, keys: Array, length: Reg, first: Reg, lanes: u32) -> Reg {
    let (own, numbers) = (keys.vector(code, first, lanes), code.iota(DType::I32, lanes));
    let (zero, one, whole_end) = (code.int(0), code.int(1), code.add_int(first, lanes.into()));
    let (none, vector_end) = (code.cast(zero, keys.dtype), code.min(whole_end, length));
    // An equal key comes before those of the vector's that lie after it: all, some or none.
    let stretches = [
        ((zero, first), Some(CompareOp::Le)),
        ((first, vector_end), None),
        ((vector_end, length), Some(CompareOp::Lt)),
    ];
    stretches.into_iter().fold(code.splat(none, lanes), |count, (range, comparison)| {
        let tally = |code: &mut Builder, place, count: Vec<Reg>| {
            let other = keys.get(code, place);
            let is_before = match comparison {
                Some(comparison) => code.compare(comparison, other, own),
                None => {
                    let lane = code.sub(place, first);
                    let lane = code.cast(lane, DType::I32);
                    let lies_before = code.compare(CompareOp::Lt, lane, numbers);
                    let [at_most, less] =
                        [CompareOp::Le, CompareOp::Lt].map(|op| code.compare(op, other, own));
                    code.select(lies_before, at_most, less)
                }
            };
            let step = code.cast(is_before, keys.dtype);
            vec![code.add(count[0], step)]
        };
        code.fold_range(range, one, vec![count], tally).1[0]
    })
}
