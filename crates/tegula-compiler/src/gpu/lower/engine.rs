//! The copy engine: rings of slots that a loader fills.
//!
//! The loader is one thread of a further warp. It walks the same grid, loops and branches as the others, but does
//! nothing there except wait for a free slot and have it filled.

use tegula_ir::{Access, AxisSet, BinaryOp, CompareOp, DType, OpId, OpKind, Region, Scalar};

use super::Lowering;
use super::frame::Frame;
use super::shared::{BARRIER_PAIR_BYTES, Tiled};
use crate::class::{Stride, VECTOR_BYTES};
use crate::facts::Facts;
use crate::gpu::arrangement::Arrangement;
use crate::gpu::layout::{Bit, Layout, WARP, subsets};
use crate::gpu::plan::{Edge, FedOperand, Method, Window};
use crate::machine::gpu::{Instruction, MapDimension, TensorMap};
use crate::machine::{Reg, Variables};

/// One role's place in a feed's slots. Each cursor is a slot's number and the parity of the lap.
pub(super) struct Ring {
    taken: Variables,
    released: Variables,
}

#[derive(Clone, Copy)]
enum Signal {
    Full = 0,
    Free = 8,
}

impl Lowering<'_> {
    pub(super) fn init_barriers(&mut self) {
        let is_first = self.leads(u32::MAX >> 1);
        self.provided(is_first, |this| {
            for (number, feed) in
                this.plan.feeds.iter().enumerate().filter(|(_, feed)| feed.method == Method::Engine)
            {
                for slot in 0..feed.slots {
                    let slot = this.code.size(slot);
                    for (signal, arrivals) in [(Signal::Full, 1), (Signal::Free, this.plan.threads / WARP)] {
                        let barrier = this.signal(number, slot, signal);
                        this.code.effect(Instruction::InitPhases(arrivals), &barrier);
                    }
                }
            }
            this.code.effect(Instruction::PublishPhases, &[]);
        });
    }

    /// A fresh barrier counts the phase before its first as over, so the loader's first lap finds every slot free.
    pub(super) fn start_rings(&mut self) {
        let start = [0, i32::from(self.entry.is_loader)].map(|number| self.code.literal(number));
        for (number, _) in
            self.plan.feeds.iter().enumerate().filter(|(_, feed)| feed.method == Method::Engine)
        {
            let ring =
                Ring { taken: self.code.variables_of(&start), released: self.code.variables_of(&start[..1]) };
            self.entry.rings.insert(number, ring);
        }
    }

    fn signal(&mut self, number: usize, slot: Reg, signal: Signal) -> [Reg; 2] {
        let first = self.shared_address(self.entry.shared.feeds[number].1 + signal as u64);
        let distance = self.code.mul_int(slot, BARRIER_PAIR_BYTES.cast_signed());
        let address = self.code.add(first, distance);
        self.code.shared_address(address)
    }

    fn read_cursor(&mut self, number: usize, cursor: &Variables) -> (Reg, Option<Reg>) {
        let place = self.code.read(cursor);
        self.code.assume(place[0], Facts::up_to(self.plan.feeds[number].slots));
        (place[0], place.get(1).copied())
    }

    /// Moves a cursor on, and returns the slot and the parity that it had.
    fn advance(&mut self, number: usize, cursor: &Variables) -> (Reg, Option<Reg>) {
        let ((slot, parity), last) = (self.read_cursor(number, cursor), self.plan.feeds[number].slots - 1);
        let [zero, one, last] = [0, 1, last as i32].map(|constant| self.code.literal(constant));
        let (wraps, next) = (self.code.compare(CompareOp::Eq, slot, last), self.code.add(slot, one));
        let mut moved = vec![self.code.select(wraps, zero, next)];
        if let Some(parity) = parity {
            let flipped = self.code.binary(BinaryOp::Xor, parity, one);
            moved.push(self.code.select(wraps, flipped, parity));
        }
        self.code.assign(cursor, &moved);
        (self.code.cast(slot, DType::I64), parity)
    }

    /// Waits for the next slot to give `signal`.
    fn take_slot(&mut self, number: usize, signal: Signal) -> Reg {
        let (slot, parity) = self.advance(number, &self.entry.rings[&number].taken.clone());
        let operands: Vec<Reg> = self.signal(number, slot, signal).into_iter().chain(parity).collect();
        self.code.effect(Instruction::AwaitPhase, &operands);
        slot
    }

    pub(super) fn await_slot(&mut self, number: usize) {
        let slot = self.take_slot(number, Signal::Full);
        let tiles = self.slot_tiles(number, slot);
        for (operand, tile) in self.plan.feeds[number].operands.iter().zip(&tiles) {
            self.clear_past_the_end(number, operand, tile);
        }
        self.entry.fed.insert(number, tiles);
    }

    /// Has products read the earliest slot that has not been released.
    pub(super) fn return_to_oldest_slot(&mut self, number: usize) {
        let (slot, _) = self.read_cursor(number, &self.entry.rings[&number].released.clone());
        let slot = self.code.cast(slot, DType::I64);
        let tiles = self.slot_tiles(number, slot);
        self.entry.fed.insert(number, tiles);
    }

    pub(super) fn release_slot(&mut self, number: usize) {
        let (slot, _) = self.advance(number, &self.entry.rings[&number].released.clone());
        let (barrier, leads) = (self.signal(number, slot, Signal::Free), self.leads(WARP - 1));
        self.code.effect(Instruction::WarpBarrier, &[]);
        self.code.issue(Instruction::Arrive { expected_bytes: 0 }, &barrier, Some(leads), &[]);
    }

    /// The engine gives zeros past the end of a tensor, but a summed axis may end inside it.
    fn clear_past_the_end(&mut self, number: usize, operand: &FedOperand, tile: &Tiled) {
        let (Some(access), Some(window)) =
            (self.kernel.definition(operand.value).and_then(OpKind::access), &operand.window)
        else {
            return;
        };
        let (layout, shape) = (&operand.stage.layout, &self.kernel.tensors[access.tensor].shape);
        for (&Edge { axis, .. }, &dimension) in window.edges.iter().zip(&window.dimensions) {
            let width = layout.width(axis);
            if !operand.summed.contains(&axis)
                || self.survey.ends_with(axis, width, (access.index[dimension], shape[dimension]))
            {
                continue;
            }
            let (length, width) = (self.length(axis), self.code.size(width));
            let is_short = self.code.compare(CompareOp::Lt, length, width);
            self.provided(is_short, |this| {
                let (exists, leads) = (
                    this.existence(&Frame::of(layout.clone()), &AxisSet::of(axis)),
                    this.leads(layout.copies()),
                );
                let guard = |exists| {
                    let is_past = this.code.not(exists);
                    this.code.and(leads, is_past)
                };
                let guards: Vec<Reg> = exists.into_iter().map(guard).collect();
                let zeros = vec![this.code.literal(Scalar::zero(tile.arrangement.dtype)); guards.len()];
                this.write_tiled(tile, layout, &zeros, &guards);
                this.publish(&this.plan.feeds[number]);
            });
        }
    }

    pub(super) fn run_loader(&mut self, id: OpId) {
        let (kernel, plan) = (self.kernel, self.plan);
        let loaded = || plan.feeds.iter().enumerate().filter(|(_, feed)| feed.method == Method::Engine);
        loaded().filter(|(_, feed)| feed.first == id).for_each(|(number, _)| self.fill_slot(number));
        let holds_feed = |region: &&Region| {
            let mut found = false;
            kernel.walk(region, &mut |inner, _| found |= loaded().any(|(_, feed)| feed.first == inner));
            found
        };
        match &kernel.ops[id].kind {
            op if !op.regions().iter().any(holds_feed) => {}
            OpKind::Parallel { splits, body } => self.walk_blocks(splits, &body.ops),
            &OpKind::Serial { split, reverse, ref body, .. } => {
                let count = self.block_count(split);
                self.count_up(count, |this, step| {
                    let number = this.in_order(step, count, reverse);
                    this.enter_block(split, number);
                    this.run_all(&body.ops);
                });
            }
            OpKind::If { condition, then, otherwise } => {
                let condition = self.first(*condition);
                self.either(condition, |this, taken| this.run_all(&if taken { then } else { otherwise }.ops));
            }
            _ => {}
        }
    }

    fn fill_slot(&mut self, number: usize) {
        let (feed, mut boxes, mut bytes) = (&self.plan.feeds[number], Vec::new(), 0);
        // Coordinates may need loads, which can be on their way while the slot is still in use.
        for (place, operand) in feed.operands.iter().enumerate() {
            let access = self.kernel.definition(operand.value).and_then(OpKind::access);
            let (Some(access), Some(window)) = (access, &operand.window) else { continue };
            let bits = self.needed_bits(operand, window);
            let (inside, between) = bits.split_at(window.box_of(&bits).len());
            let map = self.tensor_map(access, window, inside, &operand.arrangement);
            let (origin, none) = (Layout::default(), self.code.int(0));
            // Boxes that lie side by side in memory follow one another.
            let mut between = between.to_vec();
            between.sort_by_key(|bit| bit.axis != window.edges[0].axis);
            for corner in subsets(&between) {
                let frame = self.moved_by(&origin, &corner, (none, &[]));
                let coordinates = self.coordinates(access, window, &frame);
                boxes.push((place, operand.arrangement.offset(corner), map, coordinates));
            }
            bytes += operand.arrangement.dtype.bytes() << bits.len();
        }
        let slot = self.take_slot(number, Signal::Free);
        let (full, tiles) = (self.signal(number, slot, Signal::Full), self.slot_tiles(number, slot));
        self.code.effect(Instruction::Arrive { expected_bytes: bytes as u32 }, &full);
        for (place, offset, map, coordinates) in boxes {
            let target = self.code.add_int(tiles[place].address, offset.cast_signed());
            let operands = [&self.code.shared_address(target)[..], &full, &coordinates].concat();
            self.code.effect(Instruction::LoadWindow(map), &operands);
        }
    }

    /// Rows that only pad an operand to a warpgroup's size may hold anything.
    fn needed_bits(&self, operand: &FedOperand, window: &Window) -> Vec<Bit> {
        let is_padding = |bit: &Bit| {
            operand.may_have_gaps
                && bit.axis != window.edges[0].axis
                && !operand.summed.contains(&bit.axis)
                && bit.place >= 3
                && self.lies_past_the_end(&[*bit])
        };
        operand.arrangement.bits.iter().copied().filter(|bit| !is_padding(bit)).collect()
    }

    /// Those of the one position that each thread has in `corner`, in the engine's order.
    pub(super) fn coordinates(&mut self, access: &Access, window: &Window, corner: &Frame) -> Vec<Reg> {
        let coordinate = |(place, &dimension): (usize, &usize)| {
            let (index, edge) = (access.index[dimension], window.edges.get(place));
            let Some(edge) = edge.filter(|edge| self.survey.slope(index, edge.axis).is_some()) else {
                let is_fixed = self.survey.live_axes(index).is_empty();
                let exact = if is_fixed { self.first(index) } else { self.evaluate(index, corner)[0] };
                return self.code.saturated_half(exact);
            };
            // The boxes of a linear index share its start.
            let (start, distance) = (self.first(index), self.distances(corner, edge.axis)[0]);
            let distance = self.code.mul_int(distance, edge.step.into());
            let (start, distance) = (self.code.saturated_half(start), self.code.low_half(distance));
            self.code.add(start, distance)
        };
        window.dimensions.iter().enumerate().map(coordinate).collect()
    }

    /// The number of the map for boxes that span these bits.
    pub(super) fn tensor_map(
        &mut self,
        access: &Access,
        window: &Window,
        bits: &[Bit],
        arrangement: &Arrangement,
    ) -> usize {
        let (tensor, definition) = (self.tensors[access.tensor].clone(), &self.kernel.tensors[access.tensor]);
        let mut dimensions = Vec::new();
        for (place, &dimension) in window.dimensions.iter().enumerate() {
            // Only a dimension of one element is left with no stride, and only scratch can be empty.
            let is_still = self.survey.class.stride(self.kernel, access.tensor, dimension) == Stride::Zero;
            let stride = if is_still { self.code.size(VECTOR_BYTES) } else { tensor.strides[dimension] };
            let edge = window.edges.get(place);
            dimensions.push(MapDimension {
                length: tensor.room[dimension],
                stride,
                window: 1 << bits.iter().filter(|bit| edge.is_some_and(|edge| edge.axis == bit.axis)).count(),
                step: edge.map_or(1, |edge| edge.step),
            });
        }
        let swizzle_bytes = if arrangement.swizzle.is_empty() { 0 } else { arrangement.strip_bytes() as u32 };
        let map = TensorMap {
            address: tensor.base,
            dimensions,
            element_bytes: definition.dtype.bytes() as u32,
            swizzle_bytes,
        };
        let maps = &mut self.entry.maps;
        maps.iter().position(|known| *known == map).unwrap_or_else(|| {
            maps.push(map);
            maps.len() - 1
        })
    }
}
