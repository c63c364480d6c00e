//! What a choice of tiles for a nest's products costs, in cycles, registers and shared memory.
//!
//! The figures for a lone product were fitted to the times of up to 40 plans for each of 320 random shapes, on an H100.

use std::collections::BTreeMap;

use tegula_ir::{Access, OpId, OpKind, Split, Value};

use super::Planner;
use super::model::overlapped;
use super::slots::MAX_SLOTS;
use crate::class::Alignment;
use crate::gpu::plan::{Atom, Product};

/// What one multiprocessor draws from L2 in a cycle, when all do.
pub(super) const BYTES_PER_CYCLE: f64 = 48.0;
/// The same for a lone product's two operands. Neighbouring programs read the same columns, which makes those cheaper.
const ROW_RATE: f64 = 50.0;
const COLUMN_RATE: f64 = 80.0;
/// The same for its first step, which nothing overlaps.
const FIRST_STEP_RATE: f64 = 35.0;
/// How many elementwise operations of Tile IR a multiprocessor carries out in a cycle.
const OPERATIONS_PER_CYCLE: f64 = 128.0;
/// From freeing a slot until it is full again.
const ROUND_TRIP_CYCLES: f64 = 1400.0;
/// Between one tile of multiply-adds and the next, and for each halving of the threads that share its depth.
const TILE_CYCLES: f64 = 300.0;
const FOLDING_CYCLES: f64 = 600.0;
/// Between a product and an operand that threads prepare for the next.
const HANDOVER_CYCLES: f64 = 200.0;
/// Filling the pipeline at a program's start.
pub(super) const PROGRAM_CYCLES: f64 = 600.0;
/// The totals of one product, and of all, that a thread has 32-bit registers for.
pub(super) const MAX_TOTALS: usize = 128;
const MAX_ALL_TOTALS: usize = 160;
/// Shared memory that is left for stores and for moving tiles between layouts.
const SPARE_BYTES: u64 = 16 << 10;
/// The same where there is little of it, and nothing gathers stores.
const PORTABLE_SPARE_BYTES: u64 = 3 << 10;
/// The multiply-adds of one thread in one step, where code should be short.
const SHORT_STEP_TERMS: f64 = 128.0;

impl Planner<'_, '_> {
    /// Those that hold totals, and operands on their way from one product to the next.
    pub(super) fn count_registers(&self, products: &BTreeMap<OpId, Product>) -> usize {
        let of_product = |(&id, product): (&OpId, &Product)| {
            let is_passed = product.atom.has_fragments()
                && (self.follows_product(product.operands[0]) || self.suits_registers(product.operands[0]));
            self.total_registers(id, product) + if is_passed { product.row_words() } else { 0 }
        };
        products.iter().map(of_product).sum()
    }

    /// In a chain of small products the work between them weighs most, and two programs of one warpgroup overlap it better
    /// than one program of two.
    pub(super) fn shares_multiprocessor(&self, products: &BTreeMap<OpId, Product>, threads: u32) -> bool {
        let is_chain = products.values().any(|product| self.follows_product(product.operands[0]));
        let is_small = |product: &Product| {
            product.atom == Atom::Warpgroup
                && (self.follows_product(product.operands[0]) || product.depth.len() <= 6)
        };
        let are_small = products.values().all(is_small);
        threads == 128 && is_chain && are_small && self.count_registers(products) <= 128
    }

    pub(super) fn total_registers(&self, id: OpId, product: &Product) -> usize {
        product.layout.count() * self.kernel.dtype(self.kernel.ops[id].results[0]).bytes() / 4
    }

    /// None if the products do not fit in registers and shared memory.
    pub(super) fn count_cycles(
        &self,
        products: &BTreeMap<OpId, Product>,
        threads: u32,
        is_chain: bool,
    ) -> Option<f64> {
        let count = |split: Split| {
            let span = self.survey.lengths.estimate(split.span);
            span.div_ceil(self.survey.lengths.block_size(split.block).unwrap_or(span)) as f64
        };
        let programs: f64 = self.scopes.grid.iter().copied().map(count).product();
        let filling = programs / f64::from(self.target.multiprocessors);
        let (operands, shared_bytes) = self.weigh_operands(products, is_chain);
        let is_lone = products.len() == 1 && self.target.is_nvidia();
        let (mut cycles, mut start) = (if is_lone { 0.0 } else { PROGRAM_CYCLES }, 0.0);
        for ((&id, product), loaded) in products.iter().zip(operands) {
            let (work, bytes) = (self.work_of_step(product, threads, is_chain), loaded[0] + loaded[1]);
            let step = if is_lone {
                let slots = (f64::from(self.target.shared_bytes - 128 * threads) / bytes).floor();
                let traffic =
                    (loaded[0] / ROW_RATE + loaded[1] / COLUMN_RATE) * (0.15 + 0.85 * filling.min(1.0));
                start = bytes / FIRST_STEP_RATE;
                overlapped([work, traffic, ROUND_TRIP_CYCLES / (slots.clamp(2.0, MAX_SLOTS as f64) - 1.0)])
            } else {
                work.max(bytes / BYTES_PER_CYCLE + 60.0)
            };
            let steps: f64 = self.scopes.loops_around(self.kernel, id).map(count).product();
            cycles += steps * step + finishing_cycles(product, is_lone);
        }
        // A wave that is not full has more of the memory's attention.
        let is_memory_bound = is_lone && products.values().all(|product| product.atom != Atom::Scalar);
        let waves =
            filling.ceil() - if is_memory_bound { 0.4 * (filling.ceil() - filling.max(1.0)) } else { 0.0 };
        let spare = if self.target.is_nvidia() { SPARE_BYTES } else { PORTABLE_SPARE_BYTES };
        let fits = self.count_registers(products) <= MAX_ALL_TOTALS * 256 / (threads as usize).max(256)
            && shared_bytes + spare <= self.target.shared_bytes.into();
        let is_shared = self.shares_multiprocessor(products, threads)
            && waves > 1.0
            && 2 * (shared_bytes + SPARE_BYTES) <= self.target.shared_bytes.into();
        // An operand whose place has to be loaded first must be asked for earlier, and so needs twice the slots.
        let is_starved = self.target.is_nvidia()
            && 2 * shared_bytes > self.target.shared_bytes.into()
            && products.iter().any(|(&id, product)| !self.loaded_indices(id, product).is_empty());
        let is_crowded = is_lone
            && products.iter().any(|(&id, product)| {
                (waves > 1.0 && self.crowds_out_others(product)) || self.crowds_registers(id, product)
            });
        let factor = if is_shared {
            0.5
        } else if is_starved || is_crowded {
            2.0
        } else {
            1.0
        };
        fits.then_some((start + waves * cycles) * factor)
    }

    /// Threads that copy misaligned operands need other programs to run meanwhile, and deep slots leave those no room.
    fn crowds_out_others(&self, product: &Product) -> bool {
        let mut loads = product.operands.iter().filter_map(|&operand| self.plain_load(operand));
        product.atom == Atom::Scalar
            && product.depth.len() > 5
            && loads.any(|access| self.survey.class.alignment(self.kernel, access.tensor) < Alignment::Starts)
    }

    /// A window that slides along memory is gathered element by element, whose addresses and masks need registers too.
    fn crowds_registers(&self, id: OpId, product: &Product) -> bool {
        let slides = |access: &Access| {
            access.index.iter().enumerate().any(|(dimension, &index)| {
                self.survey.is_innermost(access.tensor, dimension) && self.kernel.axes_of(index).len() > 1
            })
        };
        self.total_registers(id, product) > MAX_TOTALS / 2
            && product.operands.iter().filter_map(|&operand| self.plain_load(operand)).any(slides)
    }

    /// The bytes that each product loads of each operand in a step, and the least shared memory that they all need.
    fn weigh_operands(&self, products: &BTreeMap<OpId, Product>, is_chain: bool) -> (Vec<[f64; 2]>, u64) {
        let (mut loaded, mut seen) = (vec![[0.0; 2]; products.len()], Vec::new());
        let mut shared_bytes = products.values().map(Product::handover_bytes).max().unwrap_or(0);
        for ((&id, product), loaded) in products.iter().zip(&mut loaded) {
            let around = self.scopes.loops_around(self.kernel, id).next().map(|split| split.block);
            for (number, side) in [&product.rows, &product.columns].into_iter().enumerate() {
                let (operand, key) =
                    (product.operands[number], (product.operands[number], &product.depth, side.len()));
                if seen.contains(&key) {
                    continue;
                }
                seen.push(key);
                let stored =
                    if number == 0 && self.suits_registers(operand) { self.stored_bits(operand) } else { 0 };
                let bits = stored.max(8 * product.fed_dtype.bytes() as u64);
                let bytes = ((bits << (side.len() + product.depth.len())) / 8).max(1024);
                if self.follows_product(operand) {
                    let stays_in_registers = product.atom.has_fragments() && number == 0 && is_chain;
                    shared_bytes += if stays_in_registers { 0 } else { bytes };
                    continue;
                }
                let is_renewed = around.is_none_or(|block| self.kernel.axes_of(operand).contains(block));
                loaded[number] = if is_renewed { self.survey.bytes(operand).min(bytes) as f64 } else { 0.0 };
                let runs_ahead = is_renewed && around.is_some() && self.target.is_nvidia();
                shared_bytes += bytes * if runs_ahead { 2 } else { 1 };
            }
        }
        (loaded, shared_bytes)
    }

    /// The indices of a product's operands that each step loads anew.
    pub(super) fn loaded_indices(&self, id: OpId, product: &Product) -> Vec<Value> {
        let Some(split) = self.scopes.loops_around(self.kernel, id).next() else { return Vec::new() };
        let loads = product.operands.iter().filter_map(|&operand| self.plain_load(operand));
        let is_loaded = |&value: &Value| {
            matches!(self.kernel.definition(value), Some(OpKind::Load { .. }))
                && self.kernel.axes_of(value).contains(split.block)
        };
        self.ingredients(loads.flat_map(|access| access.index.iter().copied()))
            .into_iter()
            .filter(is_loaded)
            .collect()
    }

    /// The cycles of one step, if its operands are there.
    fn work_of_step(&self, product: &Product, threads: u32, is_chain: bool) -> f64 {
        let slowdown = match product.fed_dtype.bytes() {
            8 => 2.0,
            ..4 if !self.target.is_nvidia() && product.atom == Atom::Scalar => 1.5,
            _ => 1.0,
        };
        let work = step_cycles(product, threads, is_chain) * slowdown;
        if self.target.wants_short_code() {
            let terms = (product.layout.count() << product.depth.len()) as f64;
            return work * (terms / SHORT_STEP_TERMS).max(1.0).powi(2);
        }
        if product.atom != Atom::Warpgroup || !self.suits_registers(product.operands[0]) {
            return work;
        }
        let elements = (product.row_fragments().count() * threads as usize) as f64;
        let preparing = elements * self.count_operations(product.operands[0]) as f64 / OPERATIONS_PER_CYCLE;
        // One warpgroup prepares while the other multiplies.
        HANDOVER_CYCLES
            + if threads > 128 { work.max(work / 2.0 + preparing) } else { work + 1.5 * preparing }
    }
}

/// From a tile's last step to the next tile's first.
fn finishing_cycles(product: &Product, is_lone: bool) -> f64 {
    let totals = f64::from(1 << (product.rows.len() + product.columns.len()));
    let foldings = product.layout.threads.iter().flatten().filter(|bit| product.depth.contains(bit)).count();
    match product.atom {
        _ if !is_lone => totals / 32.0,
        Atom::Scalar => totals / 32.0 + TILE_CYCLES + FOLDING_CYCLES * foldings as f64,
        _ => totals / 16.0,
    }
}

/// How long one step keeps a multiprocessor's arithmetic or its shared memory busy.
pub(super) fn step_cycles(product: &Product, threads: u32, is_chain: bool) -> f64 {
    let held =
        |side: &[_]| f64::from(1 << side.iter().filter(|bit| product.layout.registers.contains(bit)).count());
    let (rows, columns) = (held(&product.rows), held(&product.columns));
    let terms = (product.rows.len() + product.columns.len() + product.depth.len()) as i32;
    let (rate, reads) = match product.atom {
        // A warpgroup reads its 64 rows and all its columns for each instruction.
        Atom::Warpgroup => (2048.0, (0.5 + 8.0 / columns).max(1.0)),
        Atom::Warp | Atom::Subgroup(_) => (1024.0, 1.0 + 1.0 / rows + 2.0 / columns),
        Atom::Scalar => (128.0, (1.0 + 0.6 / rows + 0.6 / columns).max(1.5 / rows + 1.5 / columns)),
    };
    let rate = if product.atom != Atom::Scalar && product.fed_dtype.bytes() == 1 { 2.0 * rate } else { rate };
    // Threads that hold more than 64 totals have too few registers left to read operands ahead.
    let is_crowded = product.atom != Atom::Warpgroup && rows * columns > 64.0;
    let reads = if is_crowded { 1.25 * reads } else { reads };
    // With one warp to a scheduler, nothing hides its waits.
    let is_exposed = threads <= 128 && (is_chain || product.atom != Atom::Warpgroup);
    let overhead = if is_chain { 200.0 } else { 30.0 };
    (2_f64.powi(terms) / rate * reads + overhead)
        * match (is_exposed, product.atom) {
            (false, _) => 1.0,
            (true, Atom::Scalar) if !is_chain => 1.1,
            (true, _) => 1.3,
        }
}
