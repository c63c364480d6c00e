//! Finds the first few ranks of a long row.
//!
//! Each insertion costs several mispredicted branches. So the row is first dealt into groups: if `k` groups each
//! have a key within some bound, no key beyond it is among the first `k`, and few more than `k` lie within it.

use tegula_ir::{BinaryOp, CompareOp, ReduceOp, Scalar};

use super::array::{Array, Entries, join_lanes};
use super::counting::count_before;
use super::{Lowering, Row};
use crate::machine::{Builder, Control, Reg};

pub(super) const MAX_RANKS: u32 = 64;
/// A multiple of every vector's lanes, and no more than a long row has keys.
const GROUPS: u32 = 32;

impl Lowering<'_> {
    pub(super) fn order_by_insertion(&mut self, row: Row) {
        let best = Entries { keys: self.short_array(row.keys.dtype, MAX_RANKS), positions: row.ranked };
        let (minima, zero, code) =
            (self.short_array(row.keys.dtype, GROUPS), self.code.int(0), &mut self.code);
        let has_ranks = code.compare(CompareOp::Gt, row.kept, zero);
        code.when(has_ranks, |code| {
            let bound = row.bound(code, minima);
            let first = row.seed(code, best, bound);
            row.insert_from(code, best, first);
        });
    }
}

impl Row {
    /// A key that none of the kept ranks exceeds, if there are no more of them than groups.
    fn bound(self, code: &mut Builder, minima: Array) -> Reg {
        let (dtype, groups) = (self.keys.dtype, code.size(GROUPS));
        let firsts: Vec<Reg> =
            (0..GROUPS).step_by(self.lanes as usize).map(|first| code.size(first)).collect();
        let init = firsts.iter().map(|&first| self.keys.vector(code, first, self.lanes)).collect();
        let last_start = code.add_int(self.length, 1 - i64::from(GROUPS));
        let (_, least) = code.fold_range((groups, last_start), groups, init, |code, start, least| {
            let lower = |(&first, least)| {
                let place = code.add(start, first);
                let keys = self.keys.vector(code, place, self.lanes);
                code.min(least, keys)
            };
            firsts.iter().zip(least).map(lower).collect()
        });
        firsts.iter().zip(least).for_each(|(&first, least)| minima.set(code, first, least));

        let (none, kept) = (code.literal(Scalar::zero(dtype)), code.cast(self.kept, dtype));
        let (zero, step, init) = (code.int(0), code.size(self.lanes), vec![code.splat(none, self.lanes)]);
        let (_, bounds) = code.fold_range((zero, groups), step, init, |code, first, bounds| {
            let (least, ranks) = (
                minima.vector(code, first, self.lanes),
                count_before(code, minima, groups, first, self.lanes),
            );
            let is_kept = code.compare(CompareOp::Lt, ranks, kept);
            let bound = code.select(is_kept, least, none);
            vec![code.max(bounds[0], bound)]
        });
        join_lanes(code, BinaryOp::Maximum, bounds[0])
    }

    /// Fills `best` with a key just beyond the bound, or else with the first keys. Gives how many it took.
    fn seed(self, code: &mut Builder, best: Entries, bound: Reg) -> Reg {
        let (zero, groups, dtype) = (code.int(0), code.size(GROUPS), self.keys.dtype);
        let [one, greatest] = [ReduceOp::Product, ReduceOp::Min].map(|op| code.literal(op.identity(dtype)));
        let (holds, has_next) =
            (code.compare(CompareOp::Le, self.kept, groups), code.compare(CompareOp::Lt, bound, greatest));
        let (is_bounded, beyond) = (code.and(holds, has_next), code.add(bound, one));
        code.for_range((zero, self.kept), 1, |code, rank| best.set(code, rank, (beyond, zero)));
        let taken = code.select(is_bounded, zero, self.kept);
        code.for_range((zero, taken), 1, |code, place| self.insert(code, best, place, place));
        taken
    }

    fn insert_from(self, code: &mut Builder, best: Entries, start: Reg) {
        let last = code.add_int(self.kept, -1);
        code.for_range((start, self.length), self.lanes.into(), |code, first| {
            let (keys, worst) = (self.keys.vector(code, first, self.lanes), best.keys.get(code, last));
            let beats = code.compare(CompareOp::Lt, keys, worst);
            let is_promising = join_lanes(code, BinaryOp::Or, beats);
            code.when(is_promising, |code| {
                let whole_end = code.add_int(first, self.lanes.into());
                let vector_end = code.min(whole_end, self.length);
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
}
