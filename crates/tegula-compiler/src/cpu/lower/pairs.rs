//! Packs `bf16` operands for an instruction that multiplies two of them in each lane.
//!
//! Both operands become buffers of 32-bit pairs, each holding two consecutive positions of the depth. Such a buffer
//! is addressed as any other, by the pair's first position. An odd depth ends with half a pair of zeros.

use tegula_ir::{Axis, AxisSet, BinaryOp, CompareOp, DType, Elementwise, Scalar, Value};

use super::Lowering;
use super::buffer::{Buffer, Shape};
use super::cursor::Cursor;
use crate::machine::{Control, Reg};

impl Lowering<'_> {
    /// The strides and the size of an unpadded panel of pairs.
    pub(super) fn lay_out_pairs(&mut self, mut shape: Shape, depth: Axis) -> (Buffer, Reg) {
        shape.dtype = DType::U32;
        shape
            .windows
            .iter_mut()
            .filter(|window| window.0 == depth)
            .for_each(|window| window.1 = window.1.div_ceil(2));
        let (mut panel, bytes) = self.lay_out(&shape, false);
        for (_, stride) in panel.strides.iter_mut().filter(|stride| stride.0 == depth) {
            let two = self.code.int(2);
            *stride = self.code.div(*stride, two);
        }
        (panel, bytes)
    }

    /// A copy of what is left of `narrow` at the cursor, with its grain along the depth, read as pairs.
    pub(super) fn pairs_along_depth(&mut self, narrow: Value, depth: Axis, cursor: &Cursor) -> Buffer {
        let shape = self.shape(narrow, Some(depth), cursor);
        let (buffer, end, zero) = (
            self.allocate(&shape, cursor),
            self.range(depth, cursor).1,
            self.code.literal(Scalar::zero(shape.dtype)),
        );
        self.fill(narrow, &buffer, cursor);
        self.for_each(&shape.axes.without(depth), cursor, |this, row| {
            this.write(&buffer, &row.at(depth, end), zero)
        });
        self.code.begin_stable_memory();
        Buffer { dtype: DType::U32, ..buffer }
    }

    /// Writes the cursor's part of `narrow` to a panel of pairs, whose grain is `lane`.
    pub(super) fn fill_pairs(
        &mut self,
        narrow: Value,
        panel: &Buffer,
        [depth, lane]: [Axis; 2],
        width: u32,
        cursor: &Cursor,
    ) {
        let pane: AxisSet = [depth, lane].into_iter().collect();
        let others = self.open_axes(self.kernel.axes_of(narrow), cursor).difference(&pane);
        self.for_each(&others, cursor, |this, cursor| {
            this.code.begin_stable_memory();
            match this.common_crossing(narrow, lane, cursor) == Some(depth) {
                true => this.transpose_pairs(narrow, panel, [depth, lane], width, cursor),
                false => this.interleave_rows(narrow, panel, [depth, lane], width, cursor),
            }
        });
    }

    fn interleave_rows(
        &mut self,
        narrow: Value,
        panel: &Buffer,
        [depth, lane]: [Axis; 2],
        width: u32,
        cursor: &Cursor,
    ) {
        let mut lanes = self.lanes_for(&[narrow], lane);
        lanes.width = lanes.width.min(width);
        lanes.fit_to(cursor);
        let (start, end) = self.range(depth, cursor);
        self.for_range((start, end), 2, |this, first| {
            let second = this.clamped(first, 1, end);
            let (has_second, zero, half) = (
                this.code.compare(CompareOp::Ne, first, second),
                this.code.literal(0_u32),
                this.code.literal(16_u32),
            );
            this.lane_loop(
                &lanes,
                &[first, second].map(|row| cursor.at(depth, row)),
                Vec::new(),
                &mut |this, vectors, carry| {
                    for rows in vectors {
                        let [low, high] = [&rows[0], &rows[1]].map(|row| {
                            let element = this.evaluate(narrow, row);
                            let bits = this.code.map(Elementwise::Bitcast(DType::U16), &[element]);
                            this.code.cast(bits, DType::U32)
                        });
                        let high = this.code.binary(BinaryOp::Shl, high, half);
                        let high = this.code.select(has_second, high, zero);
                        let pair = this.code.or(low, high);
                        this.write(panel, &rows[0], pair);
                    }
                    carry
                },
            );
        });
    }

    fn transpose_pairs(
        &mut self,
        narrow: Value,
        panel: &Buffer,
        [depth, lane]: [Axis; 2],
        side: u32,
        cursor: &Cursor,
    ) {
        let (start, end) = self.range(depth, cursor);
        let length = self.code.sub(end, start);
        let even_length = self.code.round_up(length, 2);
        let even_end = self.code.add(start, even_length);
        let after_last_pair = self.code.add_int(even_end, -1);
        self.with_temporaries(|this| {
            this.for_windows(lane, side.into(), cursor, |this, cursor| {
                let (source, (first_row, rows_end)) =
                    (this.pairs_along_depth(narrow, depth, cursor), this.range(lane, cursor));
                this.for_range((start, end), (2 * side).into(), |this, first| {
                    let row = |number| {
                        let position = this.clamped(first_row, number, rows_end);
                        this.read(&source, &cursor.at(lane, position).vector_at(depth, first, side, None))
                    };
                    let rows = (0..side).map(row).collect();
                    // Pairs that do not exist land on the last that does, before it.
                    for (number, column) in this.transpose(rows).into_iter().enumerate().rev() {
                        let position = this.clamped(first, 2 * number as u32, after_last_pair);
                        this.write(
                            panel,
                            &cursor.at(depth, position).vector_at(lane, first_row, side, None),
                            column,
                        );
                    }
                });
            });
        });
    }
}
