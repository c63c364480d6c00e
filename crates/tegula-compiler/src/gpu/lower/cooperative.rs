//! Products by WGSL's cooperative matrices.
//!
//! Which lane holds which element is the driver's secret. So operands come from shared memory, and totals reach the
//! threads through it.

use tegula_ir::DType;

use super::Lowering;
use super::frame::Frame;
use super::product::Rows;
use super::shared::Tiled;
use crate::gpu::arrangement::Arrangement;
use crate::gpu::layout::{Bit, Layout};
use crate::gpu::plan::{Product, Squares};
use crate::machine::gpu::{Cooperative, Instruction};
use crate::machine::{Reg, Variables};

impl Lowering<'_> {
    pub(super) fn zero_matrices(&mut self, product: &Product, squares: Squares) -> Variables {
        let dtypes = vec![DType::F32; corners(product, squares).count()];
        Variables(self.code.issue(Instruction::Cooperative(Cooperative::Declare), &[], None, &dtypes))
    }

    pub(super) fn multiply_in_subgroups(
        &mut self,
        product: &Product,
        squares: Squares,
        totals: &Variables,
        rows: Rows,
        columns: &Tiled,
    ) {
        let Rows::Shared(rows) = rows else { return };
        let (corners, none) = (corners(product, squares), self.code.int(0));
        for step in self.live_subsets(&product.depth[squares.side_bits..]) {
            let sides = [(&rows, &product.rows, true), (columns, &product.columns, false)];
            let [left, right] = sides.map(|(tile, side, is_left)| {
                let frame = self.moved_by(&corners.filtered(|bit| side.contains(bit)), &step, (none, &[]));
                let by_rows = (tile.arrangement.bits[0] == product.depth[0]) == is_left;
                let load =
                    Instruction::Cooperative(Cooperative::Load { space: tile.space, is_left, by_rows });
                let mut matrices = Vec::new();
                for address in self.addresses_in(tile, &frame, 1) {
                    let address = self.code.shared_address(address);
                    matrices.extend(self.code.issue(load, &address, None, &[DType::F16]));
                }
                corners.spread(&matrices, &frame.layout)
            });
            for (number, &total) in totals.0.iter().enumerate() {
                let operands = [total, left[number], right[number]];
                self.code.effect(Instruction::Cooperative(Cooperative::Multiply), &operands);
            }
        }
    }

    /// Each thread's totals, in the product's layout.
    pub(super) fn hand_over(&mut self, product: &Product, squares: Squares, totals: &Variables) -> Vec<Reg> {
        let subgroups = Layout { registers: Vec::new(), ..corners(product, squares) };
        let bits: Vec<Bit> = product.square(squares).into_iter().chain(subgroups.bits()).collect();
        let own = Frame::of(product.layout.filtered(|bit| bits.contains(bit)));
        let room = self.handover(Arrangement { dtype: DType::F32, bits, swizzle: Vec::new() });
        let start = self.addresses_in(&room, &Frame::of(subgroups), 1)[0];
        let ([base, displacement], mut elements) = (self.code.shared_address(start), Vec::new());
        for &total in &totals.0 {
            room.resource.iter().for_each(|resource| self.touch(resource.write()));
            self.code.effect(
                Instruction::Cooperative(Cooperative::Store(room.space)),
                &[base, displacement, total],
            );
            elements.extend(self.read_tiled(&room, &own));
        }
        elements
    }
}

/// The first element of each matrix of totals, with a register for each that a subgroup holds.
fn corners(product: &Product, squares: Squares) -> Layout {
    let square = product.square(squares);
    product.layout.filtered(|bit| !square.contains(bit))
}
