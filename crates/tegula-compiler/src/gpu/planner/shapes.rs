//! Chooses the threads of a nest with tiled products, and the blocks that those run over, by counting cycles.

use std::collections::BTreeMap;

use tegula_ir::{Axis, AxisSet, OpId, OpKind, Value};

use super::Planner;
use super::sides::Sides;
use crate::gpu::Target;
use crate::gpu::plan::{Atom, Product};

pub(super) const PRODUCT_THREADS: [u32; 2] = [256, 128];
/// What one multiprocessor draws from L2 in a cycle, when all do.
pub(super) const BYTES_PER_CYCLE: f64 = 48.0;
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

#[derive(Clone, Copy)]
struct Shape {
    threads: u32,
    rows: u64,
    columns: u64,
    depth_bytes: u64,
    /// Whether narrow operands are widened once, on their way to shared memory, and not by each thread that reads them.
    widens: bool,
}

#[derive(Clone)]
struct Candidate {
    threads: u32,
    blocks: BTreeMap<Axis, u64>,
    products: BTreeMap<OpId, Product>,
    cycles: f64,
}

impl Planner<'_, '_> {
    pub(super) fn shape_products(&mut self) {
        let products = self.oriented_products();
        if products.is_empty() {
            return;
        }
        let matrix_atom = match self.target.matrix_atom() {
            Atom::Scalar => Atom::Scalar,
            best @ Atom::Subgroup(_) => self.choices.pick(best, &[best, best, Atom::Scalar]),
            best => self.choices.pick(best, &[best, best, Atom::Warp, Atom::Scalar]),
        };
        let (unsized_lengths, mut candidates) = (self.survey.lengths.clone(), Vec::new());
        let pinned = self.pinned_threads().filter(|threads| PRODUCT_THREADS.contains(threads));
        for shape in shapes(self.target)
            .into_iter()
            .filter(|shape| pinned.is_none_or(|threads| threads == shape.threads))
        {
            candidates.extend(self.try_shape(&products, shape, matrix_atom));
            self.survey.lengths = unsized_lengths.clone();
        }
        let Some(best) =
            (0..candidates.len()).min_by(|&x, &y| candidates[x].cycles.total_cmp(&candidates[y].cycles))
        else {
            return;
        };
        let numbers: Vec<usize> = (0..candidates.len()).collect();
        let chosen = candidates.swap_remove(self.choices.pick(best, &numbers));
        chosen.blocks.into_iter().for_each(|(block, size)| self.set_block(block, size));
        (self.plan.threads, self.plan.products) = (chosen.threads, chosen.products);
    }

    /// The rows are the side that comes from an earlier product's registers, or else the side that stores do not run
    /// along. Earlier products take their rows from later ones.
    fn oriented_products(&mut self) -> Vec<(OpId, Sides)> {
        let (kernel, mut products, mut rows) = (self.kernel, Vec::new(), AxisSet::new());
        let stores = self.scopes.ops.iter().filter_map(|&id| match &kernel.ops[id].kind {
            OpKind::Store { access, .. } => self.survey.grain(access),
            _ => None,
        });
        let store_grains: AxisSet = stores.collect();
        for id in self.scopes.ops.clone().into_iter().rev() {
            // What a lone program keeps is in memory.
            let is_kept_in_memory = self.nest.has_one_program() && self.scopes.parent(id).is_none();
            let Some(sides) = Sides::of(self.survey, &kernel.ops[id].kind).filter(|_| !is_kept_in_memory)
            else {
                continue;
            };
            let meets = |side: &AxisSet, axes: &AxisSet| !side.intersection(axes).is_empty();
            let rank = |operand, side: &AxisSet| {
                (self.follows_product(operand), meets(side, &rows), !meets(side, &store_grains))
            };
            let swaps = rank(sides.operands[1], &sides.columns) > rank(sides.operands[0], &sides.rows);
            let sides = if self.choices.pick(swaps, &[swaps, !swaps]) { sides.swapped() } else { sides };
            rows = rows.union(&sides.rows);
            products.push((id, sides));
        }
        products.reverse();
        products
    }

    fn follows_product(&self, operand: Value) -> bool {
        let is_product = |op: &OpKind| matches!(op, OpKind::Mma { .. } | OpKind::Serial { .. });
        self.ingredients([operand])
            .into_iter()
            .any(|value| self.kernel.definition(value).is_some_and(is_product))
    }

    fn try_shape(
        &mut self,
        products: &[(OpId, Sides)],
        shape: Shape,
        matrix_atom: Atom,
    ) -> Option<Candidate> {
        let mut blocks = BTreeMap::new();
        let kernel = self.kernel;
        let atom_of = |sides: &Sides| match matrix_atom.takes(kernel.dtype(sides.operands[0])) {
            true => matrix_atom,
            false => Atom::Scalar,
        };
        let fed_dtype = |id: OpId, sides: &Sides| {
            let widens = shape.widens && atom_of(sides) == Atom::Scalar;
            kernel.dtype(if widens { kernel.ops[id].results[0] } else { sides.operands[0] })
        };
        for (id, sides) in products {
            let depth = shape.depth_bytes / fed_dtype(*id, sides).bytes() as u64;
            for (side, width) in [
                (&sides.batch, 1),
                (&sides.rows, shape.rows),
                (&sides.columns, shape.columns),
                (&sides.depth, depth),
            ] {
                self.fill_side(side, width, &mut blocks);
            }
        }
        let is_chain = products.iter().any(|(_, sides)| self.follows_product(sides.operands[0]));
        let lay_out = |(id, sides): &(OpId, Sides)| {
            let mut product = self.lay_out_product(sides, atom_of(sides), shape.threads, is_chain)?;
            product.fed_dtype = fed_dtype(*id, sides);
            Some((*id, product)).filter(|(id, product)| self.total_registers(*id, product) <= MAX_TOTALS)
        };
        let laid_out: BTreeMap<OpId, Product> = products.iter().filter_map(lay_out).collect();
        let reductions = (products.len() - laid_out.len()) as f64;
        let cycles =
            self.count_cycles(&laid_out, shape.threads, is_chain).filter(|_| !laid_out.is_empty())?;
        Some(Candidate {
            threads: shape.threads,
            blocks,
            products: laid_out,
            cycles: cycles * 100_f64.powf(reductions.min(8.0)),
        })
    }

    /// Sizes the free blocks of a side so that it has about `width` positions.
    fn fill_side(&mut self, side: &AxisSet, width: u64, blocks: &mut BTreeMap<Axis, u64>) {
        let (free, fixed): (Vec<Axis>, Vec<Axis>) =
            self.order_of_side(side).into_iter().partition(|&axis| self.is_unsized(axis));
        let mut room = fixed.into_iter().fold(width, |room, axis| room / self.padded_length(axis));
        for block in free {
            let size = room.clamp(1, self.padded_span(block));
            self.survey.lengths.set_block(block, size);
            blocks.insert(block, size);
            room /= size;
        }
    }

    /// Those that hold totals, and operands on their way from one product to the next.
    pub(super) fn count_registers(&self, products: &BTreeMap<OpId, Product>) -> usize {
        let of_product = |(&id, product): (&OpId, &Product)| {
            let is_passed = product.atom.has_fragments() && self.follows_product(product.operands[0]);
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

    fn total_registers(&self, id: OpId, product: &Product) -> usize {
        product.layout.count() * self.kernel.dtype(self.kernel.ops[id].results[0]).bytes() / 4
    }

    /// None if the products do not fit in registers and shared memory.
    fn count_cycles(&self, products: &BTreeMap<OpId, Product>, threads: u32, is_chain: bool) -> Option<f64> {
        let (kernel, lengths) = (self.kernel, &self.survey.lengths);
        let count = |split: tegula_ir::Split| {
            let span = lengths.estimate(split.span);
            span.div_ceil(lengths.block_size(split.block).unwrap_or(span)) as f64
        };
        let (mut cycles, mut seen) = (PROGRAM_CYCLES, Vec::new());
        let mut shared_bytes = products.values().map(Product::handover_bytes).max().unwrap_or(0);
        let registers = self.count_registers(products);
        for (&id, product) in products {
            let element = product.fed_dtype.bytes() as u64;
            let [rows, columns, depth] =
                [&product.rows, &product.columns, &product.depth].map(|side| 1_u64 << side.len());
            let loops: Vec<_> = self.scopes.loops_around(kernel, id).collect();
            let mut loaded = 0;
            for (operand, width) in product.operands.into_iter().zip([rows, columns]) {
                let is_renewed =
                    loops.first().is_none_or(|split| kernel.axes_of(operand).contains(split.block));
                let bytes = (width * depth * element).max(1024);
                let key = (operand, product.depth.clone(), width);
                if !seen.contains(&key) {
                    seen.push(key);
                    if !self.follows_product(operand) {
                        loaded += if is_renewed { self.survey.bytes(operand).min(bytes) } else { 0 };
                        let runs_ahead = is_renewed && !loops.is_empty() && self.target.is_nvidia();
                        shared_bytes += bytes * if runs_ahead { 2 } else { 1 };
                    } else if !product.atom.has_fragments() || operand != product.operands[0] || !is_chain {
                        shared_bytes += bytes;
                    }
                }
            }
            let steps: f64 = loops.into_iter().map(count).product();
            let slowdown = match element {
                8 => 2.0,
                ..4 if !self.target.is_nvidia() && product.atom == Atom::Scalar => 1.5,
                _ => 1.0,
            };
            let mut work = step_cycles(product, threads, is_chain) * slowdown;
            if self.target.wants_short_code() {
                work *= (product.layout.count() as f64 * depth as f64 / SHORT_STEP_TERMS).max(1.0).powi(2);
            }
            cycles +=
                steps * work.max(loaded as f64 / BYTES_PER_CYCLE + 60.0) + (rows * columns) as f64 / 32.0;
        }
        let programs: f64 = self.scopes.grid.iter().copied().map(count).product();
        let waves = (programs / f64::from(self.target.multiprocessors)).ceil();
        let spare = if self.target.is_nvidia() { SPARE_BYTES } else { PORTABLE_SPARE_BYTES };
        let fits = registers <= MAX_ALL_TOTALS * 256 / (threads as usize).max(256)
            && shared_bytes + spare <= self.target.shared_bytes.into();
        let is_shared = self.shares_multiprocessor(products, threads)
            && waves > 1.0
            && 2 * (shared_bytes + SPARE_BYTES) <= self.target.shared_bytes.into();
        fits.then_some(waves * cycles * if is_shared { 0.5 } else { 1.0 })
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
        Atom::Scalar => (128.0, (1.0 + 0.5 / rows + 0.5 / columns).max(1.5 / rows + 1.5 / columns)),
    };
    let rate = if product.atom != Atom::Scalar && product.fed_dtype.bytes() == 1 { 2.0 * rate } else { rate };
    // Threads that hold more than 64 totals have too few registers left to read operands ahead.
    let is_crowded = product.atom != Atom::Warpgroup && rows * columns > 64.0;
    let reads = if is_crowded { 1.25 * reads } else { reads };
    // With one warp to a scheduler, nothing hides its waits.
    let is_exposed = threads <= 128 && (is_chain || product.atom != Atom::Warpgroup);
    let overhead = if is_chain { 200.0 } else { 30.0 };
    (2_f64.powi(terms) / rate * reads + overhead) * if is_exposed { 1.3 } else { 1.0 }
}

/// Of shapes that cost the same, the first is taken.
fn shapes(target: &Target) -> Vec<Shape> {
    let (depths, widenings): (&[u64], &[bool]) = if target.is_nvidia() {
        (&[128, 256, 512], &[false])
    } else {
        (&[128, 256, 512, 64], &[true, false])
    };
    let mut shapes = Vec::new();
    for threads in PRODUCT_THREADS {
        for rows in [128, 256, 64, 32, 16] {
            for columns in [256, 128, 64, 32, 16] {
                // A deep step makes up for a small tile.
                for &depth_bytes in
                    depths.iter().filter(|&&bytes| bytes <= 128 || (rows + columns) * bytes <= 32 << 10)
                {
                    shapes.extend(widenings.iter().map(|&widens| Shape {
                        threads,
                        rows,
                        columns,
                        depth_bytes,
                        widens,
                    }));
                }
            }
        }
    }
    shapes
}
