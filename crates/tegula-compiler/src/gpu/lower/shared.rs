//! Shared memory, and tiles that are arranged in it.

use tegula_ir::scalar::Arithmetic;
use tegula_ir::{BinaryOp, DType};

use super::Lowering;
use super::barriers::Resource;
use super::buffer::WORKSPACE;
use super::frame::Frame;
use crate::gpu::arrangement::Arrangement;
use crate::gpu::layout::{Bit, LANE_BITS, Layout};
use crate::gpu::plan::NestPlan;
use crate::machine::Reg;
use crate::machine::gpu::{Instruction, Space};

/// A phased barrier that says that a slot is full, and one that says that it is free.
pub(super) const BARRIER_PAIR_BYTES: u64 = 16;
/// Small tiles that are read at once take turns in this much room, so that each seldom waits for the last.
const ROTATING_BYTES: u64 = 2048;

/// In order: the feeds' slots, the staging of stores, the phased barriers, the rotating room, and a stack.
pub(super) struct SharedMemory {
    base: Reg,
    /// For each feed, where its slots and its barriers start.
    pub(super) feeds: Vec<(u64, u64)>,
    pub(super) staging: u64,
    rotating: std::ops::Range<u64>,
    next_rotating: u64,
    pub(super) top: u64,
    pub(super) peak: u64,
}

#[derive(Clone)]
pub(super) struct Tiled {
    /// Global if shared memory ran out.
    pub(super) space: Space,
    pub(super) address: Reg,
    pub(super) arrangement: Arrangement,
    /// None if something other than barriers orders its accesses.
    pub(super) resource: Option<Resource>,
}

/// How a warp moves 8×8 matrices.
struct Matrices {
    /// The elements, in the order of the instructions' words.
    elements: Layout,
    /// The first element of the row that each lane points to, with a register for each instruction.
    rows: Layout,
    transposed: bool,
}

impl SharedMemory {
    pub(super) fn new(base: Reg, plan: &NestPlan) -> Self {
        let staging: u64 = plan.feeds.iter().map(|feed| feed.slots * feed.slot_bytes()).sum();
        let (mut slots, mut barriers, mut feeds) = (0, staging + plan.staging_bytes(), Vec::new());
        for feed in &plan.feeds {
            feeds.push((slots, barriers));
            (slots, barriers) =
                (slots + feed.slots * feed.slot_bytes(), barriers + feed.slots * BARRIER_PAIR_BYTES);
        }
        let start = barriers.next_multiple_of(128);
        let top = start + ROTATING_BYTES;
        Self { base, feeds, staging, rotating: start..top, next_rotating: start, top, peak: barriers }
    }
}

impl Lowering<'_> {
    /// The room for [`Product::handover_bytes`](crate::gpu::plan::Product::handover_bytes).
    pub(super) fn handover(&mut self, arrangement: Arrangement) -> Tiled {
        let start = self.entry.shared.staging;
        let resource = Some(Resource::Shared(start..start + self.plan.staging_bytes()));
        Tiled {
            space: Space::Shared(start as u32),
            address: self.shared_address(start),
            arrangement,
            resource,
        }
    }

    pub(super) fn shared_address(&mut self, offset: u64) -> Reg {
        let base = self.code.cast(self.entry.shared.base, DType::I64);
        self.code.add_int(base, offset.cast_signed())
    }

    /// `elements`, which lie as in `from`, as they lie in `to`.
    pub(super) fn convert(&mut self, elements: &[Reg], from: &Layout, to: &Layout) -> Vec<Reg> {
        if from.agrees_with(to) {
            to.spread(elements, from)
        } else {
            self.through_memory(elements, from, &Frame::of(to.clone()))
        }
    }

    pub(super) fn through_memory(&mut self, elements: &[Reg], layout: &Layout, frame: &Frame) -> Vec<Reg> {
        let top = self.entry.shared.top;
        let copy = self.set_down(elements, layout, &frame.layout, true);
        self.entry.shared.top = top;
        self.read_tiled(&copy, frame)
    }

    /// Writes a tile to memory that lasts until the stack is cut back, or, if `is_brief`, until the next such call.
    pub(super) fn set_down(
        &mut self,
        elements: &[Reg],
        layout: &Layout,
        reader: &Layout,
        is_brief: bool,
    ) -> Tiled {
        let arrangement = {
            // WGSL writes less than a word only with atomic operations.
            let dtype = self.code.dtype(elements[0]);
            let favours_writer = dtype.bytes() < 4 && !self.target.is_nvidia();
            Arrangement::between(dtype, layout, reader, favours_writer)
        };
        let (shared, bytes) = (&mut self.entry.shared, arrangement.bytes().next_multiple_of(16));
        let (part, cursor) = if is_brief && bytes <= ROTATING_BYTES / 2 {
            if shared.next_rotating + bytes > shared.rotating.end {
                shared.next_rotating = shared.rotating.start;
            }
            (shared.rotating.start, &mut shared.next_rotating)
        } else {
            (shared.rotating.end, &mut shared.top)
        };
        let range = *cursor..*cursor + bytes;
        let (space, (address, resource)) = if range.end <= self.target.shared_bytes.into() {
            *cursor = range.end;
            shared.peak = shared.peak.max(range.end);
            (Space::Shared(part as u32), (self.shared_address(range.start), Resource::Shared(range)))
        } else {
            let bytes = self.code.size(bytes);
            (WORKSPACE, self.reserve_for_program(bytes))
        };
        let copy = Tiled { space, address, arrangement, resource: Some(resource) };
        let guards = vec![self.leads(layout.copies()); elements.len()];
        self.write_tiled(&copy, layout, elements, &guards);
        copy
    }

    pub(super) fn await_tiled(&mut self, tile: &Tiled) {
        if let Some(resource) = &tile.resource {
            self.touch(resource.read());
        }
    }

    pub(super) fn read_tiled(&mut self, tile: &Tiled, frame: &Frame) -> Vec<Reg> {
        self.await_tiled(tile);
        let dtype = tile.arrangement.dtype;
        if let Some(Matrices { elements, rows, transposed }) =
            matrices(tile, &frame.layout).filter(|_| self.target.is_nvidia())
        {
            let (word_types, mut words) =
                (vec![DType::U32; elements.count() / rows.count() * dtype.bytes() / 4], Vec::new());
            for address in self.addresses_in(tile, &frame.with_layout(rows), 1) {
                let address = self.code.shared_address(address);
                words.extend(self.code.issue(
                    Instruction::LoadMatrices { transposed },
                    &address,
                    None,
                    &word_types,
                ));
            }
            return frame.layout.spread(&self.code.unpack(&words, dtype), &elements);
        }
        let run = frame.layout.run_in_registers(tile.arrangement.vector());
        let (layout, vector, mut elements) = (frame.layout.led_by(run), 1 << run.len(), Vec::new());
        for address in self.addresses_in(tile, &frame.with_layout(layout.clone()), vector) {
            let stored = self.load_vector(tile.space, address, None, dtype, vector);
            elements.extend(stored.into_iter().map(|element| self.code.cast(element, dtype)));
        }
        frame.layout.spread(&elements, &layout)
    }

    pub(super) fn write_tiled(&mut self, tile: &Tiled, layout: &Layout, elements: &[Reg], guards: &[Reg]) {
        if let Some(resource) = &tile.resource {
            self.touch(resource.write());
        }
        let is_unguarded =
            guards.iter().all(|&guard| self.code.as_constant(guard).is_some_and(|guard| guard.bits() != 0));
        if let Some(matrices) = matrices(tile, layout).filter(|_| is_unguarded && self.target.is_hopper()) {
            let words = self.code.pack(&matrices.elements.spread(elements, layout));
            let (each, transposed) = (words.len() / matrices.rows.count(), matrices.transposed);
            for (address, words) in
                self.addresses_in(tile, &Frame::of(matrices.rows), 1).into_iter().zip(words.chunks(each))
            {
                let address = self.code.shared_address(address);
                self.code.effect(Instruction::StoreMatrices { transposed }, &[&address[..], words].concat());
            }
            return;
        }
        let shares_guards = |&bit: &Bit| {
            (0..guards.len())
                .all(|register| guards[register] == guards[register | layout.register_with([bit])])
        };
        let run: Vec<Bit> = layout
            .run_in_registers(tile.arrangement.vector())
            .iter()
            .copied()
            .take_while(shares_guards)
            .collect();
        let (ordered, vector) = (layout.led_by(&run), 1 << run.len());
        let (elements, guards) = (ordered.spread(elements, layout), ordered.spread(guards, layout));
        for (number, address) in self.addresses_in(tile, &Frame::of(ordered), vector).into_iter().enumerate()
        {
            self.store_vector(
                tile.space,
                address,
                Some(guards[number * vector]),
                &elements[number * vector..][..vector],
            );
        }
    }

    /// The address of every `step`th register.
    ///
    /// The swizzle is linear, so a register's own offset is combined with the thread's by exclusive or. That is an
    /// addition, and so a displacement, for the bits that the thread's offset never has.
    pub(super) fn addresses_in(&mut self, tile: &Tiled, frame: &Frame, step: usize) -> Vec<Reg> {
        let (arrangement, layout) = (&tile.arrangement, &frame.layout);
        let mut own = self.thread_part(layout, |bit| arrangement.place_of(bit));
        let (mut varying, mut fixed): (Vec<Bit>, Vec<Bit>) =
            (layout.threads.iter().flatten().copied().collect(), Vec::new());
        for &(axis, shift) in &frame.shifts {
            let (variable, addend) = self.code.split_addend(shift);
            let along = arrangement.bits.iter().copied().filter(|bit| bit.axis == axis);
            fixed.extend(along.clone().filter(|bit| addend >> bit.place & 1 != 0));
            if let Some(variable) = variable {
                let facts = self.code.facts(variable);
                let moving: Vec<Bit> =
                    along.filter(|bit| bit.place >= facts.zeros && 1 << bit.place <= facts.high).collect();
                let moves: Vec<(u32, u32)> =
                    moving.iter().filter_map(|&bit| Some((bit.place, arrangement.place_of(bit)?))).collect();
                let moved = self.move_bits(variable, &moves);
                own = self.code.or(own, moved);
                varying.extend(moving);
            }
        }
        let flips = self.move_bits(own, &arrangement.swizzle);
        let own = self.code.binary(BinaryOp::Xor, own, flips);
        let reach =
            varying.into_iter().fold(0, |reach, bit| reach | arrangement.swizzled(arrangement.offset([bit])));
        let address = |register| {
            let offset = arrangement
                .swizzled(arrangement.offset(layout.bits_in(register).chain(fixed.iter().copied())));
            let overlap = self.code.size(offset & reach);
            let mixed = self.code.binary(BinaryOp::Xor, own, overlap);
            let address = self.code.add(tile.address, mixed);
            self.code.add_int(address, (offset & !reach).cast_signed())
        };
        (0..layout.count()).step_by(step).map(address).collect()
    }
}

/// In a matrix, a lane has one word of a row, four lanes make the row, and the other lanes the other rows. Its rows must
/// be vectors in memory, or its columns if the elements have 16 bits.
fn matrices(tile: &Tiled, layout: &Layout) -> Option<Matrices> {
    let lanes: [Bit; LANE_BITS] = layout.lanes().collect::<Vec<_>>().try_into().ok()?;
    let dtype =
        Some(tile.arrangement.dtype).filter(|&dtype| dtype != DType::Bool && tile.space.is_shared())?;
    let bytes = Some(dtype.bytes()).filter(|&bytes| bytes < 4)?;
    let (word, words) = layout.registers.split_at_checked((4 / bytes).ilog2() as usize)?;
    let (across, down) = ([word, &lanes[..2]].concat(), lanes[2..].to_vec());
    let transposed = [&across, &down].iter().position(|side| tile.arrangement.vector() == *side)? == 1;
    if transposed && bytes != 2 {
        return None;
    }
    let (together, apart) = words.split_at(words.len().min(2));
    let pointers = if transposed { across } else { down }
        .into_iter()
        .chain(together.iter().copied())
        .map(Some)
        .chain([None; 2]);
    let threads = pointers.take(LANE_BITS).chain(layout.threads[LANE_BITS..].iter().copied()).collect();
    Some(Matrices {
        elements: layout.clone(),
        rows: Layout { registers: apart.to_vec(), threads },
        transposed,
    })
}
