//! How each atom lays a product's totals out over the threads.

use tegula_ir::{Axis, AxisSet, OpKind};

use super::Planner;
use super::sides::Sides;
use crate::class::VECTOR_BYTES;
use crate::gpu::layout::{Bit, LANE_BITS, Layout, bits_of};
use crate::gpu::plan::{Atom, Product, Squares};

/// A warpgroup's four warps.
const GROUP_BITS: usize = LANE_BITS + 2;
/// No side of a tiled product is longer.
const MAX_SIDE: u64 = 512;

impl Planner<'_, '_> {
    /// The product with the block sizes as they stand. If `keeps_rows_whole`, only warps' lanes share a row.
    pub(super) fn lay_out_product(
        &self,
        sides: &Sides,
        atom: Atom,
        threads: u32,
        keeps_rows_whole: bool,
    ) -> Option<Product> {
        let [rows, columns, depth] =
            [&sides.rows, &sides.columns, &sides.depth].map(|side| self.bits_of_side(side));
        let mut product = Product {
            atom,
            operands: sides.operands,
            fed_dtype: self.kernel.dtype(sides.operands[0]),
            rows: rows?,
            columns: columns?,
            depth: depth?,
            layout: Layout::uniform(threads),
            takes_registers: false,
            ingredients: Vec::new(),
            running_total: None,
        };
        match atom {
            _ if !self.survey.lengths.live(&sides.batch).is_empty() => return None,
            Atom::Scalar => self.deal_to_threads(&mut product),
            _ => deal_to_matrix_units(&mut product, keeps_rows_whole),
        }
        let leading = match atom {
            Atom::Scalar => Vec::new(),
            Atom::Subgroup(squares) => product.square(squares),
            Atom::Warp | Atom::Warpgroup => vec![product.columns[0], product.rows[3]],
        };
        let Product { rows, columns, layout, .. } = &mut product;
        layout.registers = columns
            .iter()
            .chain(&*rows)
            .copied()
            .filter(|&bit| !layout.threads.contains(&Some(bit)))
            .collect();
        layout.registers.sort_by_key(|bit| !leading.contains(bit));
        Some(product)
    }

    /// The axes along which memory runs come first.
    pub(super) fn order_of_side(&self, side: &AxisSet) -> Vec<Axis> {
        let mut axes: Vec<Axis> = side.iter().collect();
        let rank =
            |axis| (self.traffic.grain(axis).is_some(), self.survey.lengths.estimate(self.kernel.root(axis)));
        axes.sort_by_key(|&axis| std::cmp::Reverse(rank(axis)));
        axes
    }

    fn bits_of_side(&self, side: &AxisSet) -> Option<Vec<Bit>> {
        let mut bits = Vec::new();
        for axis in self.order_of_side(side) {
            bits.extend(bits_of(axis, self.survey.lengths.bound(axis).filter(|&bound| bound <= MAX_SIDE)?));
        }
        (1..=MAX_SIDE.ilog2() as usize).contains(&bits.len()).then_some(bits)
    }

    /// Whether an operand's adjacent elements lie along `side`.
    pub(super) fn runs_along(&self, operand: tegula_ir::Value, side: &[Bit]) -> bool {
        let loads =
            self.ingredients([operand]).into_iter().filter_map(|value| match self.kernel.definition(value) {
                Some(OpKind::Load { access, .. }) => {
                    Some((self.survey.bytes(value), self.survey.grain(access)?))
                }
                _ => None,
            });
        loads.max().is_some_and(|(_, grain)| side.iter().any(|bit| bit.axis == grain))
    }

    /// A warp's lanes form 4 rows by 8 columns, so that it reads few words of shared memory for each step of the
    /// depth. Threads that would be left with too small a tile share the depth.
    fn deal_to_threads(&self, product: &mut Product) {
        const LEAST_TILE_BITS: usize = 4;
        let vector =
            (VECTOR_BYTES / self.kernel.dtype(product.operands[0]).bytes() as u64).ilog2().min(2) as usize;
        // Strips are at least 16 bytes wide.
        let least = (VECTOR_BYTES / self.kernel.dtype(product.operands[0]).bytes() as u64).ilog2() as usize;
        pad(&mut product.depth, least);
        let [mut rows, mut columns] =
            [(0, &mut product.rows), (1, &mut product.columns)].map(|(number, side)| {
                let is_inner = self.runs_along(product.operands[number], side);
                pad(side, if is_inner { least } else { 1 });
                let kept = if is_inner { vector } else { 0 };
                (side[kept..].to_vec(), kept)
            });
        let mut depth = product.depth[vector..].to_vec();
        for (place, thread) in product.layout.threads.iter_mut().enumerate() {
            let [row_bits, column_bits] = [&rows, &columns].map(|(free, kept)| free.len() + kept);
            let wants_column = if place < LANE_BITS {
                place < 3 && column_bits > 2 || column_bits > row_bits && row_bits <= 2
            } else {
                column_bits > row_bits
            };
            let is_small = row_bits + column_bits <= LEAST_TILE_BITS;
            let sources = match wants_column {
                _ if is_small => [&mut depth, &mut columns.0, &mut rows.0],
                true => [&mut columns.0, &mut rows.0, &mut depth],
                false => [&mut rows.0, &mut columns.0, &mut depth],
            };
            *thread = sources.into_iter().find(|source| !source.is_empty()).map(|source| source.remove(0));
        }
    }
}

/// On NVIDIA, each lane has pairs of columns in rows 8 apart, and each warp at least 16×16 of the totals. From a
/// cooperative matrix, each lane takes runs of four columns.
fn deal_to_matrix_units(product: &mut Product, keeps_rows_whole: bool) {
    let depth_bits = product.instruction_depth_bits();
    let Product { atom, rows, columns, depth, layout, .. } = product;
    let (fixed_rows, fixed_columns, fixed_depth) = match *atom {
        Atom::Subgroup(Squares { side_bits, .. }) => (side_bits, side_bits, side_bits),
        Atom::Warpgroup => (4 + GROUP_BITS - LANE_BITS, 4, depth_bits),
        _ => (4, 4, depth_bits),
    };
    pad(rows, fixed_rows);
    pad(columns, fixed_columns);
    pad(depth, fixed_depth);
    let own = match *atom {
        Atom::Subgroup(Squares { side_bits, lane_bits }) => {
            [&columns[2..side_bits], &rows[..side_bits]].concat()[..lane_bits].to_vec()
        }
        _ => [&columns[1..3], &rows[..3], &rows[4..fixed_rows]].concat(),
    };
    let least_column_bits = if *atom == Atom::Warpgroup { 6 } else { fixed_columns };
    let (mut row_bits, mut column_bits, mut shared) = (rows.len(), columns.len(), Vec::new());
    for _ in own.len()..layout.threads.len() {
        let prefers_rows = row_bits > fixed_rows && (*atom == Atom::Warpgroup || row_bits >= column_bits);
        if !keeps_rows_whole && !prefers_rows && column_bits > least_column_bits {
            column_bits -= 1;
            shared.push(columns[column_bits]);
        } else if row_bits > fixed_rows {
            row_bits -= 1;
            shared.push(rows[row_bits]);
        } else {
            let longer = rows.len() + 1;
            pad(rows, longer);
            shared.push(rows[longer - 1]);
        }
    }
    layout.threads = own.into_iter().chain(shared.into_iter().rev()).map(Some).collect();
}

/// Lengthens the side's last axis with positions that do not exist.
fn pad(side: &mut Vec<Bit>, count: usize) {
    while let Some(&Bit { axis, place }) = side.last().filter(|_| side.len() < count) {
        side.push(Bit { axis, place: place + 1 });
    }
}
