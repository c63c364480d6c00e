//! One step of a tiled product, by the threads or by NVIDIA's matrix units.

use tegula_ir::scalar::Arithmetic;
use tegula_ir::{BinaryOp, DType, Elementwise};

use super::Lowering;
use super::frame::Frame;
use super::product::Rows;
use super::shared::Tiled;
use crate::gpu::layout::{Bit, LANE_BITS, Layout, subsets};
use crate::gpu::plan::Product;
use crate::machine::gpu::{Descriptor, GroupProduct, Instruction};
use crate::machine::{Reg, Variables};

/// A short sum takes four instructions' worth of the depth, into registers for this many totals.
const PART_STEPS: usize = 4;
const PART_TOTALS: usize = 64;
/// A thread's loop over the depth has up to 2¹¹ multiply-adds in its body.
const UNROLLED_BITS: usize = 11;

impl Lowering<'_> {
    pub(super) fn multiply_in_threads(
        &mut self,
        product: &Product,
        totals: &Variables,
        rows: Rows,
        columns: &Tiled,
    ) {
        let Rows::Shared(rows) = rows else { return };
        let (layout, dtype) = (&product.layout, self.code.dtype(totals.0[0]));
        let own: Vec<Bit> =
            product.depth.iter().copied().filter(|&bit| !layout.threads.contains(&Some(bit))).collect();
        let (vector, rest) =
            own.split_at(own.len().min(if rows.arrangement.dtype.bytes() == 8 { 1 } else { 2 }));
        let spare = UNROLLED_BITS.saturating_sub(layout.registers.len() + vector.len());
        let (unrolled, looped) = rest.split_at(rest.len().min(spare).min(4));
        let step_layout =
            Layout { registers: [&layout.registers, vector].concat(), threads: layout.threads.clone() };
        let steps = self.code.int(1 << looped.len());
        self.count_up(steps, |this, step| {
            let mut sums = this.code.read(totals);
            for bits in this.live_subsets(unrolled) {
                let frame = this.moved_by(&step_layout, &bits, (step, looped));
                let [left, right] =
                    [(&rows, &product.rows), (columns, &product.columns)].map(|(tile, side)| {
                        let own = frame.with_layout(
                            step_layout.filtered(|bit| side.contains(bit) || product.depth.contains(bit)),
                        );
                        let elements: Vec<Reg> = this
                            .read_tiled(tile, &own)
                            .into_iter()
                            .map(|element| this.code.cast(element, dtype))
                            .collect();
                        step_layout.spread(&elements, &own.layout)
                    });
                for (register, (left, right)) in left.into_iter().zip(right).enumerate() {
                    let sum = &mut sums[register % layout.count()];
                    *sum = this.code.apply(Elementwise::MulAdd, &[left, right, *sum]);
                }
            }
            this.code.assign(totals, &sums);
        });
    }

    pub(super) fn multiply_in_warps(
        &mut self,
        product: &Product,
        totals: &Variables,
        rows: Rows,
        columns: &Tiled,
    ) {
        let (layout, word_bits) = (&product.layout, product.word_bits());
        let (depth, steps) = product.depth.split_at(product.instruction_depth_bits());
        let ((word, depth), all_rows) = (depth.split_at(word_bits), product.row_fragments());
        let row_layout = all_rows.filtered(|bit| !steps.contains(bit));
        let mut column_layout = layout.filtered(|bit| product.columns[3..].contains(bit));
        let lanes = [depth[0], depth[1], product.columns[0], product.columns[1], product.columns[2]];
        column_layout.threads[..LANE_BITS].copy_from_slice(&lanes.map(Some));
        column_layout.registers.splice(0..0, [word, &depth[2..]].concat());

        let (mut sums, none) = (self.code.read(totals), self.code.int(0));
        for step in self.live_subsets(steps) {
            let read = |this: &mut Self, tile, layout| {
                let frame = this.moved_by(layout, &step, (none, &[]));
                let elements = this.read_tiled(tile, &frame);
                this.code.pack(&elements)
            };
            let (left, left_layout) = match &rows {
                Rows::Words(words) => (words.clone(), &all_rows),
                Rows::Shared(tile) => (read(self, tile, &row_layout), &row_layout),
            };
            let right = read(self, columns, &column_layout);
            for first in (0..layout.count()).step_by(4) {
                let bits: Vec<Bit> = layout.bits_in(first).collect();
                if self.lies_past_the_end(&bits) {
                    continue;
                }
                let left =
                    &left[left_layout.register_with(bits.iter().chain(&step).copied()) >> word_bits..][..4];
                let right = &right[column_layout.register_with(bits) >> word_bits..][..2];
                let op = Instruction::WarpProduct(columns.arrangement.dtype);
                let next = self.code.issue(
                    op,
                    &[left, right, &sums[first..first + 4]].concat(),
                    None,
                    &[self.code.dtype(sums[0]); 4],
                );
                sums[first..first + 4].copy_from_slice(&next);
            }
        }
        self.code.assign(totals, &sums);
    }

    /// Starts and commits the product. Unless it `accumulates`, the totals' old values do not count.
    pub(super) fn start_group_product(
        &mut self,
        product: &Product,
        totals: &Variables,
        (rows, columns): (Rows, &Tiled),
        accumulates: bool,
    ) {
        let steps = self.live_subsets(&product.depth[product.instruction_depth_bits()..]);
        self.start_part(product, (totals, 0), &steps, (&rows, columns), accumulates);
    }

    /// Carries out a product that [sums in parts](Product::sums_in_parts). While one warpgroup adds, another multiplies.
    pub(super) fn multiply_in_parts(
        &mut self,
        product: &Product,
        totals: &Variables,
        rows: Rows,
        columns: &Tiled,
    ) {
        let part = self.code.declare(DType::F32, totals.0.len().min(PART_TOTALS));
        for steps in self.live_subsets(&product.depth[product.instruction_depth_bits()..]).chunks(PART_STEPS)
        {
            for (number, totals) in totals.0.chunks(PART_TOTALS).enumerate() {
                self.start_part(product, (&part, number * PART_TOTALS), steps, (&rows, columns), false);
                self.code.effect(Instruction::AwaitProducts(0), &[]);
                let totals = Variables(totals.to_vec());
                let terms = self.code.read(&totals).into_iter().zip(self.code.read(&part));
                let sums: Vec<Reg> = terms.map(|(total, term)| self.code.add(total, term)).collect();
                self.code.assign(&totals, &sums);
            }
        }
    }

    /// Starts and commits some `steps` of the depth, for the totals from the register `start` on.
    fn start_part(
        &mut self,
        product: &Product,
        (totals, start): (&Variables, usize),
        steps: &[Vec<Bit>],
        (rows, columns): (&Rows, &Tiled),
        accumulates: bool,
    ) {
        let (layout, fragments) = (&product.layout, product.row_fragments());
        let per_instruction =
            totals.0.len().min(layout.filtered(|bit| product.columns.contains(bit)).count() * 2);
        let mut instructions = Vec::new();
        for (number, step) in steps.iter().enumerate() {
            for first in (0..totals.0.len()).step_by(per_instruction) {
                let bits: Vec<Bit> = layout.bits_in(start + first).chain(step.iter().copied()).collect();
                let mut operands = totals.0[first..first + per_instruction].to_vec();
                let a = match rows {
                    Rows::Words(words) => {
                        let word = fragments.register_with(bits.iter().copied()) >> product.word_bits();
                        operands.extend(&words[word..][..4]);
                        None
                    }
                    Rows::Shared(tile) => Some(self.describe_operand(product, tile, &bits, &mut operands)),
                };
                let b = self.describe_operand(product, columns, &bits, &mut operands);
                let (dtype, accumulates) = (columns.arrangement.dtype, accumulates || number > 0);
                instructions.push((
                    GroupProduct { dtype, columns: 2 * per_instruction as u32, a, b, accumulates },
                    operands,
                ));
            }
        }
        self.code.effect(Instruction::BeginProducts, &[]);
        instructions
            .into_iter()
            .for_each(|(product, operands)| self.code.effect(Instruction::GroupProduct(product), &operands));
        self.code.effect(Instruction::CommitProducts, &[]);
    }

    /// Appends the low half of the descriptor for the warpgroup's part of `tile`, from where `bits` are set.
    fn describe_operand(
        &mut self,
        product: &Product,
        tile: &Tiled,
        bits: &[Bit],
        operands: &mut Vec<Reg>,
    ) -> Descriptor {
        // Addresses and distances are in units of 16 bytes.
        const UNIT_PLACE: u32 = 4;
        let (arrangement, strip) = (&tile.arrangement, tile.arrangement.strip_bytes());
        let transposed = arrangement.bits[0] != product.depth[0];
        let groups = (2..).zip(&product.layout.threads[LANE_BITS + 2..]);
        let moves: Vec<(u32, u32)> = groups
            .filter_map(|(from, bit)| Some((from, arrangement.place_of((*bit)?)? - UNIT_PLACE)))
            .collect();
        let (own, unit) = (self.move_bits(self.entry.warp, &moves), self.code.int(UNIT_PLACE.into()));
        let (slot, fixed) = self.code.split_addend(tile.address);
        let slot = slot.map_or(own, |slot| {
            let units = self.code.binary(BinaryOp::Shr, slot, unit);
            self.code.add(units, own)
        });
        let next_strip = if transposed { strip << product.depth.len() >> UNIT_PLACE } else { 1 };
        let start = (fixed.cast_unsigned() + arrangement.offset(bits.iter().copied())) >> UNIT_PLACE;
        let low_half = self.code.add_int(slot, (start + (next_strip << 16)).cast_signed());
        operands.push(self.code.low_half(low_half));
        let (next_eight_rows, swizzle_mode) = ((8 * strip) >> UNIT_PLACE, 8 - strip.ilog2());
        Descriptor { high_half: swizzle_mode << 30 | next_eight_rows as u32, transposed }
    }

    /// Each choice of `bits` to set, in order, unless no position from there on exists.
    pub(super) fn live_subsets(&self, bits: &[Bit]) -> Vec<Vec<Bit>> {
        subsets(bits).into_iter().filter(|subset| !self.lies_past_the_end(subset)).collect()
    }

    pub(super) fn lies_past_the_end(&self, bits: &[Bit]) -> bool {
        let distance =
            |axis| bits.iter().filter(|bit| bit.axis == axis).map(|bit| 1 << bit.place).sum::<u64>();
        bits.iter()
            .any(|bit| self.survey.lengths.bound(bit.axis).is_some_and(|bound| distance(bit.axis) >= bound))
    }

    /// `layout`, at the place where `fixed` are set, and where `counted` are the bits of `counter`.
    pub(super) fn moved_by(
        &mut self,
        layout: &Layout,
        fixed: &[Bit],
        (counter, counted): (Reg, &[Bit]),
    ) -> Frame {
        let mut frame = Frame::of(layout.clone());
        for axis in fixed.iter().chain(counted).map(|bit| bit.axis).collect::<tegula_ir::AxisSet>().iter() {
            let moves: Vec<(u32, u32)> = (0..)
                .zip(counted)
                .filter(|(_, bit)| bit.axis == axis)
                .map(|(from, bit)| (from, bit.place))
                .collect();
            let (moved, addend) = (
                self.move_bits(counter, &moves),
                fixed.iter().filter(|bit| bit.axis == axis).map(|bit| 1 << bit.place).sum(),
            );
            frame = frame.shifted(axis, self.code.add_int(moved, addend));
        }
        frame
    }
}
