//! A bitonic network over the bits of a layout, for rows that fit in registers.
//!
//! Each step orders the pairs of entries that differ in one bit: within a thread, between lanes or between warps.
//! Runs that must descend are complemented, so that every step sorts upwards. The levels are a loop: written
//! out, they take a driver up to a minute to compile.

use tegula_ir::{BinaryOp, CompareOp};

use super::{Deliver, Ordering};
use crate::gpu::layout::{Bit, Layout, bits_of};
use crate::gpu::lower::Lowering;
use crate::gpu::lower::frame::Frame;
use crate::gpu::lower::tuples::{Tuple, transposed};
use crate::machine::Reg;

impl<'k> Lowering<'k> {
    pub(super) fn sort_in_registers(
        &mut self,
        order: &Ordering<'_>,
        frame: &Frame,
        deliver: Deliver<'_, 'k>,
    ) {
        let (layout, entries) = (&frame.layout, self.entries(order, frame));
        let (bits, variables) =
            (bits_of(order.axis, layout.width(order.axis)), self.code.variables_of(&entries.concat()));
        let read = |this: &mut Self| {
            Vec::from_iter(this.code.read(&variables).chunks(order.words).map(<[Reg]>::to_vec))
        };
        let levels = self.code.size(bits.len() as u64);
        self.count_up(levels, |this, level| {
            let mut entries = read(this);
            this.turn_runs(order, &mut entries, layout, level);
            this.code.assign(&variables, &entries.concat());
            for &bit in bits.iter().rev() {
                let place = this.code.size(bit.place);
                let is_due = this.code.compare(CompareOp::Le, place, level);
                this.provided(is_due, |this| {
                    let mut entries = read(this);
                    this.order_pairs(&mut entries, layout, bit);
                    this.code.assign(&variables, &entries.concat());
                });
            }
        });
        let entries = read(self);
        let words: Vec<Reg> = entries.iter().map(|entry| entry[order.words - 1]).collect();
        if order.ranks == order.axis {
            let positions = self.ranked_positions(order, frame, &words);
            return deliver(self, frame, positions);
        }
        let top = self.entry.shared.top;
        let sorted = self.set_down(&words, layout, layout, false);
        self.await_tiled(&sorted);
        self.deliver_ranks(order, frame, &|this, point| this.read_tiled(&sorted, point)[0], deliver);
        self.entry.shared.top = top;
    }

    /// Complements the entries in whose positions the bit above `level` is set, and undoes that for the level before.
    fn turn_runs(&mut self, order: &Ordering<'_>, entries: &mut [Tuple], layout: &Layout, level: Reg) {
        let [zero, one, not_one] = [0_i32, 1, !1].map(|bits| self.code.literal(bits));
        let level = self.code.low_half(level);
        // All ones if a distance turns. It is linear, so a thread's part and a register's are worked out apart.
        let mask_of = |this: &mut Self, distance: Reg| {
            let distance = this.code.low_half(distance);
            let (before, after) =
                (this.code.and(distance, not_one), this.code.binary(BinaryOp::Shr, distance, one));
            let changes = this.code.binary(BinaryOp::Xor, before, after);
            let shifted = this.code.binary(BinaryOp::Shr, changes, level);
            let turns = this.code.and(shifted, one);
            let mask = this.code.sub(zero, turns);
            this.code.cast(mask, order.word)
        };
        let own = self.thread_part(layout, |bit| (bit.axis == order.axis).then_some(bit.place));
        let of_thread = mask_of(self, own);
        for (register, entry) in entries.iter_mut().enumerate() {
            let offset = self.code.size(layout.offset(register, order.axis));
            let of_register = mask_of(self, offset);
            let mask = self.code.binary(BinaryOp::Xor, of_thread, of_register);
            entry.iter_mut().for_each(|word| *word = self.code.binary(BinaryOp::Xor, *word, mask));
        }
    }

    fn order_pairs(&mut self, entries: &mut [Tuple], layout: &Layout, bit: Bit) {
        let Some(thread) = layout.thread_of(bit) else {
            let distance = layout.register_with([bit]);
            for low in (0..entries.len()).filter(|register| register & distance == 0) {
                let is_ordered = self.precedes(&entries[low], &entries[low + distance]);
                [entries[low], entries[low + distance]] =
                    self.swap_unless(is_ordered, &entries[low], &entries[low + distance]);
            }
            return;
        };
        let is_low = self.leads(1 << thread);
        let far = (thread >= self.target.exchange_bits())
            .then(|| self.entries_of_other_warp(entries, layout, bit, is_low));
        for (register, entry) in entries.iter_mut().enumerate() {
            let other = match &far {
                Some(others) => others[register].clone(),
                None => entry.iter().map(|&word| self.code.exchange(word, 1 << thread)).collect(),
            };
            let is_less = self.precedes(entry, &other);
            let takes_other = self.code.binary(BinaryOp::Xor, is_less, is_low);
            *entry = self.choose(takes_other, &other, entry);
        }
    }

    fn entries_of_other_warp(
        &mut self,
        entries: &[Tuple],
        layout: &Layout,
        bit: Bit,
        is_low: Reg,
    ) -> Vec<Tuple> {
        let (set, clear) = (self.code.int(1 << bit.place), self.code.int(0));
        let other = Frame::of(layout.filtered(|&own| own != bit))
            .shifted(bit.axis, self.code.select(is_low, set, clear));
        let words: Vec<Vec<Reg>> =
            transposed(entries).iter().map(|words| self.through_memory(words, layout, &other)).collect();
        transposed(&words)
    }
}

impl Layout {
    /// Which bit of a thread's number gives `bit`.
    pub(in crate::gpu::lower) fn thread_of(&self, bit: Bit) -> Option<usize> {
        self.threads.iter().position(|&own| own == Some(bit))
    }
}
