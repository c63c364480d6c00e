//! Gets operands to shared memory: by the threads' own writes, or by copies that they start some steps ahead.

use tegula_ir::{AxisSet, BinaryOp, CompareOp, OpId, OpKind};

use super::Lowering;
use super::barriers::Resource;
use super::frame::Frame;
use super::shared::Tiled;
use crate::gpu::plan::{FedOperand, Feed, Method};
use crate::machine::Reg;
use crate::machine::gpu::{Instruction, Space};

impl Lowering<'_> {
    pub(super) fn acquire_feeds(&mut self, id: OpId) {
        for (number, feed) in self.plan.feeds.iter().enumerate().filter(|(_, feed)| feed.first == id) {
            match feed.method {
                Method::Write => self.write_operands(number),
                Method::Engine => self.await_slot(number),
                Method::Copy(_) => continue,
            }
            if feed.is_for_registers {
                self.read_resident_rows(number);
                if feed.method == Method::Engine {
                    self.release_slot(number);
                }
            }
        }
    }

    pub(super) fn release_feeds(&mut self, id: OpId) {
        if !self.plan.feeds.is_empty() && !self.is_streamed(id) {
            self.release_feeds_now(id);
        }
    }

    pub(super) fn release_feeds_now(&mut self, id: OpId) {
        for (number, feed) in self.plan.feeds.iter().enumerate() {
            if feed.last == id && feed.method == Method::Engine && !feed.is_for_registers {
                self.release_slot(number);
            }
        }
    }

    pub(super) fn slot_tiles(&mut self, number: usize, slot: Reg) -> Vec<Tiled> {
        let (feed, first) =
            (&self.plan.feeds[number], self.shared_address(self.entry.shared.feeds[number].0));
        let distance = self.code.mul_int(slot, feed.slot_bytes().cast_signed());
        let mut address = self.code.add(first, distance);
        let tile = |operand: &FedOperand| {
            let tile = Tiled {
                space: Space::Shared(self.entry.shared.feeds[number].0 as u32),
                address,
                arrangement: operand.arrangement.clone(),
                resource: None,
            };
            address = self.code.add_int(
                address,
                operand.arrangement.bytes().next_multiple_of(Feed::ALIGNMENT).cast_signed(),
            );
            tile
        };
        feed.operands.iter().map(tile).collect()
    }

    fn all_slots(&self, number: usize) -> Resource {
        let (feed, start) = (&self.plan.feeds[number], self.entry.shared.feeds[number].0);
        Resource::Shared(start..start + feed.slots * feed.slot_bytes())
    }

    fn write_operands(&mut self, number: usize) {
        let (feed, only_slot, resource) =
            (&self.plan.feeds[number], self.code.int(0), self.all_slots(number));
        let mut tiles = self.slot_tiles(number, only_slot);
        // All loads come before the barrier that the writes may need.
        let elements: Vec<Vec<Reg>> =
            feed.operands.iter().map(|operand| self.padded_with_zeros(operand)).collect();
        self.touch(resource.write());
        for ((operand, tile), elements) in feed.operands.iter().zip(&mut tiles).zip(elements) {
            let guards = vec![self.leads(operand.stage.layout.copies()); elements.len()];
            self.write_tiled(tile, &operand.stage.layout, &elements, &guards);
            tile.resource = Some(resource.clone());
        }
        self.publish(feed);
        self.entry.fed.insert(number, tiles);
    }

    fn padded_with_zeros(&mut self, operand: &FedOperand) -> Vec<Reg> {
        let elements = self.whole(operand.value, &operand.stage).into_iter();
        let elements: Vec<Reg> =
            elements.map(|element| self.code.cast(element, operand.arrangement.dtype)).collect();
        let summed: AxisSet = operand.summed.iter().copied().collect();
        if self.is_padded_with_zeros(operand.value, &summed) {
            return elements;
        }
        let exists = self.existence(&Frame::of(operand.stage.layout.clone()), &summed);
        exists
            .into_iter()
            .zip(elements)
            .map(|(exists, element)| self.code.zero_unless(exists, element))
            .collect()
    }

    /// Shows what each thread has put into a slot to all that read it.
    pub(super) fn publish(&mut self, feed: &Feed) {
        if feed.is_read_asynchronously || feed.method == Method::Engine {
            self.code.effect(Instruction::PublishShared, &[]);
        }
        self.barrier(false);
    }

    fn copied_feed(&self, serial: OpId) -> Option<usize> {
        self.plan.feeds.iter().position(|feed| feed.method == Method::Copy(serial))
    }

    /// Starts the copies for a loop's first steps, before `steps` runs it.
    pub(super) fn copying_ahead(
        &mut self,
        serial: OpId,
        count: Reg,
        reverse: bool,
        steps: impl FnOnce(&mut Self),
    ) {
        let Some(number) = self.copied_feed(serial) else { return steps(self) };
        self.touching(self.all_slots(number).write(), |this| {
            let ahead = this.code.size(this.plan.feeds[number].slots - 1);
            this.count_up(ahead, |this, step| this.start_copies(serial, number, (step, count), reverse));
            steps(this);
        });
    }

    /// Waits for a step's operands. The barrier also frees the slot of the step before, for a later step's.
    pub(super) fn await_copies(&mut self, serial: OpId, step: Reg, count: Reg, reverse: bool) {
        let Some(number) = self.copied_feed(serial) else { return };
        let feed = &self.plan.feeds[number];
        self.code.effect(Instruction::AwaitCopies(feed.slots as u32 - 2), &[]);
        self.publish(feed);
        let later = self.code.add_int(step, feed.slots.cast_signed() - 1);
        self.start_copies(serial, number, (later, count), reverse);
        let tiles = self.tiles_of_step(number, step);
        self.entry.fed.insert(number, tiles);
    }

    fn tiles_of_step(&mut self, number: usize, step: Reg) -> Vec<Tiled> {
        let slots = self.code.size(self.plan.feeds[number].slots);
        let slot = self.code.binary(BinaryOp::Rem, step, slots);
        self.slot_tiles(number, slot)
    }

    /// Commits a group even past the last step, so that the count of unfinished groups says the same throughout.
    fn start_copies(&mut self, serial: OpId, number: usize, (step, count): (Reg, Reg), reverse: bool) {
        let exists = self.code.compare(CompareOp::Lt, step, count);
        self.provided(exists, |this| {
            let block = this.in_order(step, count, reverse);
            this.enter_block(this.kernel.ops[serial].kind.splits()[0], block);
            for (operand, tile) in
                this.plan.feeds[number].operands.iter().zip(this.tiles_of_step(number, step))
            {
                this.copy_operand(operand, &tile);
            }
        });
        self.code.effect(Instruction::CommitCopies, &[]);
    }

    /// The planner has led the layout with a vector that is aligned, and that can be cut short only at its end.
    fn copy_operand(&mut self, operand: &FedOperand, tile: &Tiled) {
        let Some(OpKind::Load { access, .. }) = self.kernel.definition(operand.value) else { return };
        let (frame, element) = (Frame::of(operand.stage.layout.clone()), operand.arrangement.dtype.bytes());
        let (addresses, guards) =
            self.addresses_and_guards(access, &frame, &self.survey.live_axes(operand.value));
        let (leads, none) = (self.leads(frame.layout.copies()), self.code.literal(0_i32));
        let targets = self.addresses_in(tile, &frame, operand.vector);
        for ((target, addresses), guards) in
            targets.into_iter().zip(addresses.chunks(operand.vector)).zip(guards.chunks(operand.vector))
        {
            let mut wanted = none;
            for run in guards.chunk_by(|first, second| first == second) {
                let bytes = self.code.literal((run.len() * element) as i32);
                let bytes = self.code.select(run[0], bytes, none);
                wanted = if wanted == none { bytes } else { self.code.add(wanted, bytes) };
            }
            let operands =
                [&self.code.shared_address(target)[..], &self.code.global_address(addresses[0]), &[wanted]]
                    .concat();
            self.code.issue(
                Instruction::Copy((operand.vector * element) as u32),
                &operands,
                Some(leads),
                &[],
            );
        }
    }
}
