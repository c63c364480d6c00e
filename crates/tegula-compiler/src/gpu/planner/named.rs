//! The decisions that can be pinned: their names, the values worth trying, and which are legal.

use std::cell::LazyCell;

use tegula_ir::{Axis, Diagnostic, DiagnosticKind, Kernel, OpId, OpKind};

use super::Planner;
use super::cycles::MAX_TOTALS;
use super::shapes::PRODUCT_THREADS;
use super::slots::MAX_SLOTS;
use crate::Pins;
use crate::gpu::Target;
use crate::gpu::layout::WARP;
use crate::gpu::plan::{Method, Plan};
use crate::parts::{self, Name};

/// The steps that threads can copy ahead for themselves.
const MAX_COPIED_STAGES: u64 = 4;

impl Planner<'_, '_> {
    /// The rest of the plan is made around these, as it is around the blocks that the kernel itself pins.
    pub(super) fn size_pinned_blocks(&mut self) {
        for block in self.blocks() {
            let pinned =
                self.choices.pin(&self.block_name(block)).filter(|size| check_block_size(size).is_ok());
            if let Some(size) = pinned.filter(|_| self.is_unsized(block)) {
                self.set_block(block, size);
            }
        }
    }

    pub(super) fn pinned_threads(&self) -> Option<u32> {
        let threads = self
            .choices
            .pin(&self.name("threads"))
            .filter(|threads| check_threads(threads, self.target).is_ok());
        threads.map(|threads| threads as u32)
    }

    /// Pins that could be followed have been by now.
    pub(super) fn name_blocks_and_threads(&self) {
        for block in self.blocks() {
            let Some(&size) = self.plan.blocks.get(&block) else { continue };
            let others = [size / 4, size / 2, size * 2, size * 4];
            let others = others.into_iter().filter(|other| (1..=self.padded_span(block)).contains(other));
            self.choices.decide(self.block_name(block), size, others, |size| {
                check_block_size(size)?;
                Err("several grids must agree on the bounds of these blocks, so their size is 1".to_owned())
            });
        }
        let others = (WARP.ilog2()..=self.target.max_threads().ilog2()).map(|bits| 1 << bits);
        self.choices.decide(self.name("threads"), u64::from(self.plan.threads), others, |threads| {
            check_threads(threads, self.target)?;
            Err(format!("a nest with products has {} or {} threads", PRODUCT_THREADS[1], PRODUCT_THREADS[0]))
        });
    }

    /// How many steps' operands the `looped` feeds have room for. Tells whether a pin has changed that.
    pub(super) fn decide_stages(&mut self, looped: &[usize]) -> bool {
        let feeds = || looped.iter().map(|&number| &self.plan.feeds[number]);
        let Some(usual) = feeds().map(|feed| feed.slots).min() else { return false };
        let is_copied = feeds().any(|feed| matches!(feed.method, Method::Copy(_)));
        let most = if is_copied { MAX_COPIED_STAGES } else { MAX_SLOTS as u64 };
        let others = self.shared_bytes() - feeds().map(|feed| feed.slots * feed.slot_bytes()).sum::<u64>();
        let (each, room) = (self.bytes_of_a_slot_each(looped), u64::from(self.target.shared_bytes));
        let check = |&stages: &u64| match stages {
            _ if !(2..=most).contains(&stages) => Err(format!("this pipeline has from 2 to {most} stages")),
            _ if others + stages * each > room => Err(format!(
                "{stages} stages of {each} bytes, and {others} other bytes, do not fit {room} bytes of shared memory"
            )),
            _ => Ok(()),
        };
        let stages = self.choices.decide(self.name("stages"), usual, 2..=most, check);
        if stages != usual {
            looped.iter().for_each(|&number| self.plan.feeds[number].slots = stages);
        }
        stages != usual
    }

    fn blocks(&self) -> Vec<Axis> {
        self.scopes.grid.iter().chain(&self.scopes.walked).map(|split| split.block).collect()
    }

    fn name(&self, part: &str) -> Name {
        Name::of(part).within(Some(self.nest_name))
    }

    fn block_name(&self, block: Axis) -> Name {
        Name::of_block(self.kernel, block).within(Some(self.nest_name))
    }
}

fn check_block_size(size: &u64) -> Result<(), String> {
    parts::check_block_size(size)?;
    if size.is_power_of_two() { Ok(()) } else { Err("a GPU's blocks are powers of two".to_owned()) }
}

fn check_threads(threads: &u64, target: &Target) -> Result<(), String> {
    let most = target.max_threads();
    match threads.is_power_of_two() && (WARP.into()..=most).contains(threads) {
        true => Ok(()),
        false => Err(format!("the threads are a power of two from {WARP} to {most}")),
    }
}

/// A product that does not fit runs as a reduction, many times slower. Nobody pins a plan to get that.
pub(in crate::gpu) fn check_products_fit(
    kernel: &Kernel,
    pinned: &Plan,
    unpinned: impl FnOnce() -> Plan,
    pins: &Pins,
    target: &Target,
) -> Result<(), Diagnostic> {
    let is_tiled = |plan: &Plan, id: &OpId| plan.nests.iter().any(|nest| nest.products.contains_key(id));
    let mut untiled = Vec::new();
    kernel.walk(&kernel.body, &mut |id, op| {
        untiled.extend((matches!(op.kind, OpKind::Mma { .. }) && !is_tiled(pinned, &id)).then_some(id));
    });
    let unpinned = LazyCell::new(unpinned);
    let Some(lost) = untiled.into_iter().find(|id| is_tiled(&unpinned, id)) else { return Ok(()) };
    let listed: Vec<String> = pins.iter().map(|(name, value)| format!("`{name}={value}`")).collect();
    let message =
        format!("`{}` cannot have {}: this product's tiles would not fit", kernel.name, listed.join(", "));
    Err(Diagnostic::new(DiagnosticKind::Argument, message).at(&kernel.ops[lost].location).with_help(format!(
        "each side of a tile has from 2 to 512 positions, a thread has registers for {MAX_TOTALS} totals, and two steps' \
         operands must fit {} bytes of shared memory",
        target.shared_bytes
    )))
}
