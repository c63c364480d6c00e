//! A bitonic network in the workspace, for rows of any length.
//!
//! The first step of each merge pairs a position with its mirror image. Every step then puts the lesser entry first,
//! so positions past the end, which count as greatest, never move and need no room.

use tegula_ir::{BinaryOp, CompareOp};

use super::{Deliver, Ordering};
use crate::gpu::lower::Lowering;
use crate::gpu::lower::buffer::{Buffer, WORKSPACE};
use crate::gpu::lower::frame::Frame;
use crate::gpu::lower::tuples::{Tuple, transposed};
use crate::machine::Reg;

impl<'k> Lowering<'k> {
    pub(super) fn sort_in_workspace(&mut self, order: &Ordering<'_>, deliver: Deliver<'_, 'k>) {
        let buffers: Vec<Buffer> = (0..order.words)
            .map(|_| self.buffer_of(order.word, &order.domain, Self::reserve_for_program))
            .collect();
        // They are written together, so the barriers of the last serve all.
        let last = &buffers[order.words - 1];
        self.touching(last.resource.write(), |this| {
            this.staging(&[order.keys], order.source, &order.domain, |this| {
                this.sweep_all(order.source, &order.domain, &mut |this, frame| {
                    for (buffer, words) in buffers.iter().zip(transposed(&this.entries(order, frame))) {
                        this.write_buffer(buffer, frame, &words);
                    }
                });
            });
        });
        let (levels, length, one) =
            (self.code.size(order.distance_bits), self.length(order.axis), self.code.int(1));
        self.count_up(levels, |this, level| {
            let run = this.code.binary(BinaryOp::Shl, one, level);
            let (has_two_runs, steps) =
                (this.code.compare(CompareOp::Lt, run, length), this.code.add(level, one));
            this.provided(has_two_runs, |this| {
                this.count_up(steps, |this, step| {
                    let (stride, below) =
                        (this.code.binary(BinaryOp::Shr, run, step), this.code.sub(run, one));
                    let (is_first, mirror) =
                        (this.code.compare(CompareOp::Lt, step, one), this.code.or(run, below));
                    let flipped = this.code.select(is_first, mirror, stride);
                    this.touching(last.resource.write(), |this| {
                        this.sweep_all(order.source, &order.domain, &mut |this, frame| {
                            this.order_stored_pairs(order, &buffers, frame, flipped);
                        });
                    });
                });
            });
        });
        self.touch(last.resource.read());
        self.sweep_all(order.source, &order.rows, &mut |this, rows| {
            this.deliver_ranks(order, rows, &|this, point| this.read_buffer(last, point)[0], deliver);
        });
    }

    /// The thread at the lower of two positions that differ in the bits of `flipped` orders their entries.
    fn order_stored_pairs(&mut self, order: &Ordering<'_>, buffers: &[Buffer], frame: &Frame, flipped: Reg) {
        /// How many pairs a thread loads before it stores any.
        const BATCH: usize = 4;
        let leads = self.leads(frame.layout.copies());
        let distances: Vec<(usize, Reg)> = (0..).zip(self.distances(frame, order.axis)).collect();
        for batch in distances.chunks(BATCH) {
            let mut pairs = Vec::new();
            for &(register, own) in batch {
                let other = self.code.binary(BinaryOp::Xor, own, flipped);
                let places = [own, other].map(|distance| {
                    let point = self.point((frame, register), &order.rows, order.axis, distance);
                    buffers.iter().map(|buffer| self.places_in(buffer, &point)[0]).collect::<Vec<_>>()
                });
                let is_lower = self.code.compare(CompareOp::Lt, own, other);
                let is_pair = self.code.and(is_lower, places[1][0].1);
                let acts = self.code.and(leads, is_pair);
                let entries = places.each_ref().map(|words| {
                    let load = |&(address, _): &(Reg, Reg)| {
                        self.load_vector(WORKSPACE, address, Some(acts), order.word, 1)[0]
                    };
                    words.iter().map(load).collect::<Tuple>()
                });
                pairs.push((places, entries, acts));
            }
            for (places, [low, high], acts) in pairs {
                let is_reversed = self.precedes(&high, &low);
                let swaps = self.code.and(acts, is_reversed);
                for ((address, _), word) in places.concat().into_iter().zip([high, low].concat()) {
                    self.store_vector(WORKSPACE, address, Some(swaps), &[word]);
                }
            }
        }
    }
}
