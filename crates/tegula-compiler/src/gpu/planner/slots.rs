//! Shares out a multiprocessor: how many programs it holds, and how far ahead each feed runs.

use tegula_ir::OpKind;

use super::Planner;
use crate::gpu::plan::{Atom, FedOperand, Feed, Method};

/// For phased barriers, and for the small tiles that reductions exchange.
const SPARE_BYTES: u64 = 3 << 10;
/// For one feed, and for all.
pub(super) const MAX_SLOTS: usize = 8;
const MAX_ALL_SLOTS: u64 = 56;
/// What the hardware takes from each further program's shared memory.
const RESERVED_BYTES: u64 = 512;
/// The registers that a thread may fill with totals and operands, if its program is alone and if it is not.
const MAX_REGISTERS: [usize; 2] = [192, 128];

impl Planner<'_, '_> {
    pub(super) fn plan_slots(&mut self) {
        let looped: Vec<usize> = (0..self.plan.feeds.len())
            .filter(|&number| self.runs_ahead_in_loop(&self.plan.feeds[number]))
            .collect();
        looped.iter().for_each(|&number| self.plan.feeds[number].slots = 2);
        let mut room = u64::from(self.target.shared_bytes);
        if self.shared_bytes() > room {
            self.plan.gathered_stores.clear();
        }
        self.plan.resident_programs = self.count_resident_programs(self.bytes_of_a_slot_each(&looped));
        if let Some(count @ 2..) = self.plan.resident_programs {
            room = room / u64::from(count) - RESERVED_BYTES;
        }
        self.keep_rows();

        // A postponed product holds its slot for most of a further step.
        let postponed = self.plan.loops.values().filter_map(|overlap| overlap.postponed);
        let held: Vec<usize> =
            postponed.flat_map(|product| &self.plan.sources[&product]).map(|&(number, _)| number).collect();
        // A second slot lets the next program's operands arrive while this one's are in use.
        let outlasts_loops = |feed: &Feed| feed.method == Method::Engine && !feed.is_for_registers;
        let outer: Vec<usize> = (0..self.plan.feeds.len())
            .filter(|number| !looped.contains(number) && outlasts_loops(&self.plan.feeds[*number]))
            .collect();
        let further = self.choices.pick(MAX_SLOTS - 2, &[0, 1]);

        for feeds in [&outer, &held].into_iter().chain(std::iter::repeat_n(&looped, further)) {
            let is_full = |&number: &usize| {
                matches!(self.plan.feeds[number], Feed { method: Method::Copy(_), slots: 4.., .. })
            };
            let growing: Vec<usize> = feeds.iter().copied().filter(|number| !is_full(number)).collect();
            if self.shared_bytes() + self.bytes_of_a_slot_each(&growing) <= room {
                growing.into_iter().for_each(|number| self.plan.feeds[number].slots += 1);
            }
        }
        // Pinned stages may take the room of a multiprocessor's other programs.
        if self.decide_stages(&looped) && self.shared_bytes() > room {
            self.plan.resident_programs = self.plan.resident_programs.map(|_| 1);
        }
    }

    pub(super) fn fits_shared_memory(&self) -> bool {
        let slots: u64 = self.plan.feeds.iter().map(|feed| feed.slots).sum();
        self.shared_bytes() <= self.target.shared_bytes.into() && slots <= MAX_ALL_SLOTS
    }

    fn runs_ahead_in_loop(&self, feed: &Feed) -> bool {
        feed.method != Method::Write && self.scopes.loops_around(self.kernel, feed.first).next().is_some()
    }

    pub(super) fn shared_bytes(&self) -> u64 {
        let slots = self.plan.feeds.iter().map(|feed| feed.slots * feed.slot_bytes());
        self.plan.staging_bytes() + SPARE_BYTES + slots.sum::<u64>()
    }

    pub(super) fn bytes_of_a_slot_each(&self, feeds: &[usize]) -> u64 {
        feeds.iter().map(|&number| self.plan.feeds[number].slot_bytes()).sum()
    }

    /// Two programs on a multiprocessor hide each other's waits. Without a loader they need a third slot, of
    /// `slot_bytes`.
    fn count_resident_programs(&self, slot_bytes: u64) -> Option<u32> {
        let (plan, half) = (&self.plan, u64::from(self.target.shared_bytes) / 2 - RESERVED_BYTES);
        if plan.has_loader() {
            let is_shared =
                self.shares_multiprocessor(&plan.products, plan.threads) && self.shared_bytes() <= half;
            return Some(if is_shared { 2 } else { 1 });
        }
        let sorted_bits = self.scopes.ops.iter().filter_map(|&id| match self.kernel.ops[id].kind {
            OpKind::Order { keys, axis, ranks } if axis == ranks => Some(self.kernel.dtype(keys).bits()),
            _ => None,
        });
        let sorted_bits = sorted_bits.max();
        // Unless it is told, the driver spills to make room for programs that there are not, or that do not fit.
        if self.count_programs() <= self.target.multiprocessors.into()
            || (plan.threads > 128 && sorted_bits.is_some())
            || self.shared_bytes() + slot_bytes > half
        {
            return Some(1);
        }
        if plan.threads == 128 && sorted_bits == Some(32) && plan.feeds.is_empty() {
            return Some(3);
        }
        // An operand that is loaded one element at a time holds a register for each, and more for their addresses.
        let written =
            plan.feeds.iter().filter(|feed| feed.method == Method::Write).flat_map(|feed| &feed.operands);
        let is_scattered = |operand: &&FedOperand| {
            operand.stage.layout.run_in_registers(operand.arrangement.vector()).is_empty()
        };
        let scattered: usize = written.filter(is_scattered).map(|operand| operand.stage.layout.count()).sum();
        let registers = self.count_registers(&plan.products).max(2 * scattered) * plan.threads as usize;
        (!plan.products.is_empty() && registers <= 64 * 256).then_some(2)
    }

    /// An operand that a loop does not change need not be read from shared memory in every step.
    fn keep_rows(&mut self) {
        let mut registers = self.count_registers(&self.plan.products);
        let limit = MAX_REGISTERS[usize::from(self.plan.resident_programs > Some(1))];
        for (&id, product) in &mut self.plan.products {
            let number = self.plan.sources[&id][0].0;
            let readers = self.plan.sources.values().flatten().filter(|source| source.0 == number).count();
            let feed = &mut self.plan.feeds[number];
            let is_invariant = feed.first != id && !matches!(feed.method, Method::Copy(_)) && readers == 1;
            if product.atom == Atom::Warpgroup
                && !product.takes_registers
                && !product.sums_in_parts()
                && is_invariant
            {
                registers += product.row_words();
                feed.is_for_registers = self.choices.pick(registers <= limit, &[false]);
            }
        }
    }
}
