//! A bitonic network over the bits of a layout, for rows that fit in registers.
//!
//! Each step orders the pairs of entries that differ in one bit: within a thread, between lanes or between warps.
//! Runs that must descend are complemented, so that every step sorts upwards.

use tegula_ir::{BinaryOp, Scalar};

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
        let (layout, mut entries) = (&frame.layout, self.entries(order, frame));
        let bits = bits_of(order.axis, layout.width(order.axis));
        for level in 0..bits.len() {
            let direction = bits.get(level + 1);
            direction.into_iter().for_each(|&bit| self.complement(order, &mut entries, layout, bit));
            bits[..=level].iter().rev().for_each(|&bit| self.order_pairs(&mut entries, layout, bit));
            direction.into_iter().for_each(|&bit| self.complement(order, &mut entries, layout, bit));
        }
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

    /// Reverses the order of the entries in whose positions `bit` is set.
    fn complement(&mut self, order: &Ordering<'_>, entries: &mut [Tuple], layout: &Layout, bit: Bit) {
        let (zero, ones) = (self.code.literal(Scalar::zero(order.word)), self.all_ones(order));
        let mask = layout.thread_of(bit).map_or(ones, |thread| {
            let is_clear = self.leads(1 << thread);
            self.code.select(is_clear, zero, ones)
        });
        let set = layout.register_with([bit]);
        for (_, entry) in entries.iter_mut().enumerate().filter(|(register, _)| register & set == set) {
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
