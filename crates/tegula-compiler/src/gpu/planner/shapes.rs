//! Chooses the threads of a nest with tiled products, and the blocks that those run over, by counting cycles.

use std::collections::BTreeMap;

use tegula_ir::{Axis, AxisSet, OpId, OpKind, Value};

use super::Planner;
use super::cycles::MAX_TOTALS;
use super::sides::Sides;
use crate::gpu::Target;
use crate::gpu::plan::{Atom, Product};

pub(super) const PRODUCT_THREADS: [u32; 2] = [256, 128];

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
        let prepares = products.iter().any(|(_, sides)| self.suits_registers(sides.operands[0]));
        for shape in shapes(self.target, prepares)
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

    /// The rows are the side that comes from registers, or else the side that stores do not run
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
                let is_worked_out = self.suits_registers(operand);
                (
                    self.follows_product(operand),
                    meets(side, &rows),
                    is_worked_out,
                    !meets(side, &store_grains),
                )
            };
            let swaps = rank(sides.operands[1], &sides.columns) > rank(sides.operands[0], &sides.rows);
            let sides = if self.choices.pick(swaps, &[swaps, !swaps]) { sides.swapped() } else { sides };
            rows = rows.union(&sides.rows);
            products.push((id, sides));
        }
        products.reverse();
        products
    }

    pub(super) fn follows_product(&self, operand: Value) -> bool {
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
        let mut sizes: Vec<(Axis, u64)> = free.into_iter().map(|block| (block, 1)).collect();
        // A block along memory comes first. The others grow in step with their spans, so that their last ones waste least.
        let urgency = |&(block, size): &(Axis, u64)| {
            let span = self.padded_span(block);
            (self.traffic.main_grain(block).is_some(), span / size, span)
        };
        while room > 1 {
            let growing = sizes.iter_mut().rev().filter(|(block, size)| *size < self.padded_span(*block));
            let Some((_, size)) = growing.max_by_key(|entry| urgency(entry)) else { break };
            (*size, room) = (*size * 2, room / 2);
        }
        for (block, size) in sizes {
            self.survey.lengths.set_block(block, size);
            blocks.insert(block, size);
        }
    }
}

/// Of shapes that cost the same, the first is taken.
fn shapes(target: &Target, prepares_rows: bool) -> Vec<Shape> {
    // A deep step makes up for a small tile, or for the wait between preparing rows and multiplying them.
    let deep_bytes = if prepares_rows { 96 << 10 } else { 32 << 10 };
    let (depths, widenings): (&[u64], &[bool]) = if target.is_nvidia() {
        (&[128, 256, 512], &[false])
    } else {
        (&[128, 256, 512, 64], &[true, false])
    };
    let mut shapes = Vec::new();
    for threads in PRODUCT_THREADS {
        for rows in [128, 256, 64, 32, 16] {
            for columns in [256, 128, 64, 32, 16] {
                for &depth_bytes in
                    depths.iter().filter(|&&bytes| bytes <= 128 || (rows + columns) * bytes <= deep_bytes)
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
