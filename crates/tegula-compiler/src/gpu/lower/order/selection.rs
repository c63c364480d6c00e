//! Finds a few ranks one after another. Each is the least entry above the one before.

use tegula_ir::{CompareOp, ReduceOp, Scalar};

use super::{Deliver, Ordering};
use crate::gpu::layout::Bit;
use crate::gpu::lower::Lowering;
use crate::gpu::lower::frame::Frame;
use crate::machine::Reg;

impl<'k> Lowering<'k> {
    pub(super) fn select_ranks(&mut self, order: &Ordering<'_>, frame: &Frame, deliver: Deliver<'_, 'k>) {
        let (rows, swept) = (frame.layout.keeping(&order.rows), self.swept_along(order.source, order.axis));
        let (ranked, held) =
            (frame.with_layout(order.result.clone()), swept.is_empty().then(|| self.entries(order, frame)));
        let [zero, one] = [0, 1].map(|bits| self.code.literal(Scalar::from_bits(order.word, bits)));
        let floors = self.code.variables_of(&vec![zero; rows.count()]);
        let chosen = self.code.variables_of(&vec![zero; ranked.layout.count()]);
        let (wanted, length, last) =
            (self.length(order.ranks), self.length(order.axis), self.all_ones(order));
        let count = self.code.min(wanted, length);
        self.count_up(count, |this, rank| {
            // Entries below the floor wrap around, and end up above all others.
            let (floor, least) = (this.code.read(&floors), this.code.variables_of(&vec![last; rows.count()]));
            this.sweep(frame, &swept, false, &mut |this, frame| {
                let mut heights = this.code.read(&least);
                for (register, entry) in (0..).zip(held.clone().unwrap_or_else(|| this.entries(order, frame)))
                {
                    let row = rows.register_with(frame.layout.bits_in(register));
                    let height = this.code.sub(entry[0], floor[row]);
                    heights[row] = this.code.min(heights[row], height);
                }
                this.code.assign(&least, &heights);
            });
            let (state, is_removed) = (vec![this.code.read(&least)], |bit: &Bit| bit.axis == order.axis);
            let heights = this.across_threads(ReduceOp::Min, state, &frame.layout, &is_removed).concat();
            let found: Vec<Reg> =
                heights.into_iter().zip(floor).map(|(height, floor)| this.code.add(floor, height)).collect();
            let above: Vec<Reg> = found.iter().map(|&entry| this.code.add(entry, one)).collect();
            this.code.assign(&floors, &above);

            let (mut words, own_ranks) = (this.code.read(&chosen), this.distances(&ranked, order.ranks));
            for ((word, own), found) in
                words.iter_mut().zip(own_ranks).zip(ranked.layout.spread(&found, &rows))
            {
                let is_own = this.code.compare(CompareOp::Eq, own, rank);
                *word = this.code.select(is_own, found, *word);
            }
            this.code.assign(&chosen, &words);
        });
        let words = self.code.read(&chosen);
        let positions = self.ranked_positions(order, &ranked, &words);
        deliver(self, &ranked, positions);
    }
}
