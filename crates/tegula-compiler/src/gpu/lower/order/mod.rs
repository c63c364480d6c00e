//! Orders positions by their keys.
//!
//! An *entry* is a key followed by its distance along the axis, in one word if both fit and otherwise in two. No two
//! entries of a row are equal, so any way of sorting them is stable.

mod network;
mod selection;
mod workspace;

use tegula_ir::{Axis, AxisSet, BinaryOp, CompareOp, DType, OpId, OpKind, Scalar, Value};

use super::Lowering;
use super::frame::Frame;
use super::tuples::Tuple;
use crate::gpu::layout::Layout;
use crate::machine::Reg;

/// Selecting more ranks than this, one at a time, costs more than sorting.
const FEW_RANKS: u64 = 32;

type Deliver<'d, 'k> = &'d mut dyn FnMut(&mut Lowering<'k>, &Frame, Vec<Reg>);

struct Ordering<'o> {
    keys: Value,
    axis: Axis,
    ranks: Axis,
    /// The live axes of the keys, and those of them that tell rows apart.
    domain: AxisSet,
    rows: AxisSet,
    /// The layouts of the keys and of the result, which agree on the rows.
    source: &'o Layout,
    result: &'o Layout,
    word: DType,
    words: usize,
    /// Enough that no distance is all ones.
    distance_bits: u32,
}

impl<'k> Lowering<'k> {
    pub(super) fn order(&mut self, id: OpId) {
        let result = self.kernel.ops[id].results[0];
        let OpKind::Order { keys, axis, ranks } = self.kernel.ops[id].kind else { return };
        let (stage, domain) = (&self.plan.values[&result], self.survey.live_axes(keys));
        let distance_bits = self.survey.lengths.bound(axis).map_or(62, |bound| bound.max(1).ilog2() + 1);
        let bits = self.kernel.dtype(keys).bits() + distance_bits;
        let order = Ordering {
            keys,
            axis,
            ranks,
            rows: domain.without(axis),
            domain,
            source: &stage.relays[&keys],
            result: &stage.layout,
            word: if bits <= 32 { DType::U32 } else { DType::U64 },
            words: if bits <= 64 { 1 } else { 2 },
            distance_bits,
        };
        let selects = ranks != axis
            && order.words == 1
            && order.result.width(ranks) <= FEW_RANKS
            && self.swept_along(order.result, ranks).is_empty();
        self.keep(result, |this, deliver| {
            if !selects && !this.swept_along(order.source, axis).is_empty() {
                return this.sort_in_workspace(&order, deliver);
            }
            this.staging(&[keys], order.source, &order.domain, |this| {
                this.sweep_all(order.source, &order.rows, &mut |this, frame| match selects {
                    true => this.select_ranks(&order, frame, deliver),
                    false => this.sort_in_registers(&order, frame, deliver),
                });
            });
        });
    }

    /// Positions that do not exist get all ones, and so come last.
    fn entries(&mut self, order: &Ordering<'_>, frame: &Frame) -> Vec<Tuple> {
        let (keys, distances) = (self.evaluate(order.keys, frame), self.distances(frame, order.axis));
        let (exists, last) = (self.existence(frame, &AxisSet::of(order.axis)), self.all_ones(order));
        let entry = |((key, distance), exists)| {
            let mut words = [key, distance].map(|part| self.code.cast(part, order.word)).to_vec();
            if order.words == 1 {
                let amount = self.code.literal(Scalar::from_bits(order.word, order.distance_bits.into()));
                let high = self.code.binary(BinaryOp::Shl, words[0], amount);
                words = vec![self.code.or(high, words[1])];
            }
            words.into_iter().map(|word| self.code.select(exists, word, last)).collect()
        };
        keys.into_iter().zip(distances).zip(exists).map(entry).collect()
    }

    fn all_ones(&mut self, order: &Ordering<'_>) -> Reg {
        self.code.literal(Scalar::from_bits(order.word, u64::MAX >> (64 - order.word.bits())))
    }

    fn precedes(&mut self, left: &[Reg], right: &[Reg]) -> Reg {
        let is_less = self.code.compare(CompareOp::Lt, left[0], right[0]);
        if left.len() == 1 {
            return is_less;
        }
        let (is_tie, rest) =
            (self.code.compare(CompareOp::Eq, left[0], right[0]), self.precedes(&left[1..], &right[1..]));
        let wins_tie = self.code.and(is_tie, rest);
        self.code.or(is_less, wins_tie)
    }

    /// The result in a frame, from the last word of each rank's entry.
    fn ranked_positions(&mut self, order: &Ordering<'_>, frame: &Frame, words: &[Reg]) -> Vec<Reg> {
        let (start, length) = (self.first(self.kernel.axes[order.axis].start), self.length(order.axis));
        let mask = self.code.literal(Scalar::from_bits(order.word, (1 << order.distance_bits) - 1));
        let (ranks, missing) = (self.distances(frame, order.ranks), self.code.int(-1));
        let position = |(&word, rank)| {
            let distance = self.code.and(word, mask);
            let distance = self.code.cast(distance, DType::I64);
            let (position, exists) =
                (self.code.add(start, distance), self.code.compare(CompareOp::Lt, rank, length));
            self.code.select(exists, position, missing)
        };
        words.iter().zip(ranks).map(position).collect()
    }

    /// Delivers all ranks of some rows. `read` gives the last word of the sorted entry at a point.
    fn deliver_ranks(
        &mut self,
        order: &Ordering<'_>,
        rows: &Frame,
        read: &dyn Fn(&mut Self, &Frame) -> Reg,
        deliver: Deliver<'_, 'k>,
    ) {
        let swept = self.swept_along(order.result, order.ranks);
        self.sweep(&rows.with_layout(order.result.clone()), &swept, false, &mut |this, frame| {
            let mut words = Vec::new();
            for (register, rank) in (0..).zip(this.distances(frame, order.ranks)) {
                let point = this.point((frame, register), &order.rows, order.axis, rank);
                words.push(read(this, &point));
            }
            let positions = this.ranked_positions(order, frame, &words);
            deliver(this, frame, positions);
        });
    }
}
