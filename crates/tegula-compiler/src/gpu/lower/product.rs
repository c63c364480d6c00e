//! Tiled products: where their totals start and end, and when the asynchronous ones are waited for.

use tegula_ir::{OpId, ReduceOp, Scalar, Value};

use super::Lowering;
use super::frame::Frame;
use super::scope::Binding;
use super::shared::Tiled;
use crate::gpu::plan::{Atom, Product};
use crate::machine::gpu::Instruction;
use crate::machine::{Reg, Variables};
use crate::rewrite::is_zero;

/// The first operand of a product.
pub(super) enum Rows {
    /// Elements packed as in [`Product::row_fragments`].
    Words(Vec<Reg>),
    Shared(Tiled),
}

impl Lowering<'_> {
    pub(super) fn product(&mut self, id: OpId) {
        let (product, op) = (&self.plan.products[&id], &self.kernel.ops[id]);
        let (result, addend) = (op.results[0], op.kind.operands()[2]);
        let overwrites = product.atom == Atom::Warpgroup
            && product.running_total.is_none()
            && !product.sums_in_parts()
            && is_zero(self.kernel, addend);
        let totals = match product.running_total {
            Some(_) => self.entry.totals[&id].clone(),
            None if overwrites => self.code.declare(self.kernel.dtype(result), product.layout.count()),
            None => self.first_totals(product, addend),
        };
        let words = product
            .takes_registers
            .then(|| self.row_words(id))
            .or_else(|| self.entry.resident_rows.get(&id).cloned());
        let (rows, columns) = self.operands(id, words);
        match product.atom {
            Atom::Scalar => self.multiply_in_threads(product, &totals, rows, &columns),
            Atom::Warp => self.multiply_in_warps(product, &totals, rows, &columns),
            Atom::Subgroup(squares) => self.multiply_in_subgroups(product, squares, &totals, rows, &columns),
            Atom::Warpgroup if product.sums_in_parts() => {
                self.multiply_in_parts(product, &totals, rows, &columns)
            }
            Atom::Warpgroup => {
                let alternates = self.plan.alternating.contains(&id);
                if alternates {
                    self.take_turn();
                }
                self.start_group_product(product, &totals, (rows, &columns), !overwrites);
                if !self.is_streamed(id) {
                    let postponed = self.entry.postponed.take();
                    postponed.iter().for_each(|late| self.start_postponed(late));
                    if alternates {
                        self.give_turn(None);
                    }
                    self.code.effect(Instruction::AwaitProducts(postponed.is_some().into()), &[]);
                }
            }
        }
        if product.running_total.is_none() {
            self.bind_totals(product, &totals, addend, result);
        }
    }

    /// Whether the operation lies in a loop that waits for its products a step late.
    pub(super) fn is_streamed(&self, id: OpId) -> bool {
        let holds_op = |&serial: &OpId| self.kernel.ops[serial].kind.regions()[0].ops.contains(&id);
        self.plan.loops.iter().any(|(serial, overlap)| overlap.is_streaming && holds_op(serial))
    }

    pub(super) fn start_running_total(&mut self, id: OpId, start: Value) {
        let totals = self.first_totals(&self.plan.products[&id], start);
        self.entry.totals.insert(id, totals);
    }

    pub(super) fn finish_running_total(&mut self, id: OpId, start: Value, result: Value) {
        self.bind_totals(&self.plan.products[&id], &self.entry.totals[&id].clone(), start, result);
    }

    /// Threads that share the depth start from zero, so that the addend counts once. So do cooperative matrices.
    fn first_totals(&mut self, product: &Product, addend: Value) -> Variables {
        if let Atom::Subgroup(squares) = product.atom {
            return self.zero_matrices(product, squares);
        }
        let elements = match shares_depth(product) {
            true => vec![self.code.literal(Scalar::zero(self.kernel.dtype(addend))); product.layout.count()],
            false => self.evaluate(addend, &Frame::of(product.layout.clone())),
        };
        self.code.variables_of(&elements)
    }

    fn bind_totals(&mut self, product: &Product, totals: &Variables, addend: Value, result: Value) {
        let layout = product.layout.keeping(self.kernel.axes_of(result));
        let (mut elements, started_from_zero) = match product.atom {
            Atom::Subgroup(squares) => (self.hand_over(product, squares, totals), true),
            _ => (self.code.read(totals), shares_depth(product)),
        };
        if started_from_zero {
            let sums = self
                .across_threads(ReduceOp::Sum, vec![elements], &product.layout, &|bit| {
                    product.depth.contains(bit)
                })
                .concat();
            let addends = self.evaluate(addend, &Frame::of(layout.clone()));
            elements =
                addends.into_iter().zip(sums).map(|(addend, sum)| self.code.add(addend, sum)).collect();
        }
        self.scope.bind(result, Binding::Registers(layout, elements));
    }

    /// Reads the rows that a feed has just brought, for the product that keeps them in registers.
    pub(super) fn read_resident_rows(&mut self, feed: usize) {
        for (id, _) in self.plan.sources.iter().filter(|(_, sources)| sources[0].0 == feed) {
            let frame = Frame::of(self.plan.products[id].row_fragments());
            let elements = self.read_tiled(&self.entry.fed[&feed][0].clone(), &frame);
            self.entry.resident_rows.insert(*id, self.code.pack(&elements));
        }
    }

    fn row_words(&mut self, id: OpId) -> Vec<Reg> {
        let (product, sources) = (&self.plan.products[&id], &self.plan.sources[&id]);
        for (&load, (feed, place)) in product.ingredients.iter().zip(sources) {
            let tile = self.entry.fed[feed][*place].clone();
            let frame = Frame::of(product.row_fragments()).keeping(self.kernel.axes_of(load));
            let stored = frame.layout.filtered(|bit| tile.arrangement.bits.contains(bit));
            let elements = self.read_tiled(&tile, &Frame::of(stored.clone()));
            let elements = frame.layout.spread(&elements, &stored);
            self.scope.remember(load, frame, elements);
        }
        let elements = self.row_elements(id);
        self.code.pack(&elements)
    }

    /// The first operand, with zeros past the end of the depth.
    pub(super) fn row_elements(&mut self, id: OpId) -> Vec<Reg> {
        let product = &self.plan.products[&id];
        let frame = Frame::of(product.row_fragments());
        let elements = self.evaluate(product.operands[0], &frame);
        let exists = self.existence(&frame, &product.depth.iter().map(|bit| bit.axis).collect());
        exists
            .into_iter()
            .zip(elements)
            .map(|(exists, element)| self.code.zero_unless(exists, element))
            .collect()
    }

    pub(super) fn operands(&mut self, id: OpId, words: Option<Vec<Reg>>) -> (Rows, Tiled) {
        let is_read = |source: &&(usize, usize)| !self.plan.feeds[source.0].is_for_registers;
        let tiles: Vec<Tiled> = self.plan.sources[&id]
            .iter()
            .filter(is_read)
            .map(|(feed, place)| self.entry.fed[feed][*place].clone())
            .collect();
        tiles.iter().for_each(|tile| self.await_tiled(tile));
        (words.map_or_else(|| Rows::Shared(tiles[0].clone()), Rows::Words), tiles[tiles.len() - 1].clone())
    }
}

fn shares_depth(product: &Product) -> bool {
    product.layout.bits().any(|bit| product.depth.contains(&bit))
}
