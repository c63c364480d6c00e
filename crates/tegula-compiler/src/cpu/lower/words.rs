//! Packs narrow operands for an instruction that multiplies two or four of them in each lane.
//!
//! Both operands become buffers of 32-bit words, each holding consecutive positions of the depth. Such a buffer is
//! addressed as any other, by the word's first position. The last word is filled up with zeros.

use tegula_ir::{Access, Axis, AxisSet, BinaryOp, CompareOp, DType, Elementwise, OpKind, Scalar, Value};

use super::Lowering;
use super::buffer::{Buffer, Shape};
use super::cursor::Cursor;
use crate::cpu::vectors::count_in_word;
use crate::machine::{Control, Reg};

impl Lowering<'_> {
    /// The strides and the size of an unpadded panel of words.
    pub(super) fn lay_out_words(&mut self, mut shape: Shape, depth: Axis) -> (Buffer, Reg) {
        let count = count_in_word(shape.dtype);
        shape.dtype = DType::U32;
        shape
            .windows
            .iter_mut()
            .filter(|window| window.0 == depth)
            .for_each(|window| window.1 = window.1.div_ceil(count.into()));
        let (mut panel, bytes) = self.lay_out(&shape, false);
        for (_, stride) in panel.strides.iter_mut().filter(|stride| stride.0 == depth) {
            let count = self.code.size(count);
            *stride = self.code.div(*stride, count);
        }
        (panel, bytes)
    }

    /// A copy of what is left of `narrow` at the cursor, with its grain along the depth, read as words.
    pub(super) fn words_along_depth(&mut self, narrow: Value, depth: Axis, cursor: &Cursor) -> Buffer {
        let buffer = self.allocate(&self.shape(narrow, Some(depth), cursor), cursor);
        self.copy_words(narrow, &buffer, depth, cursor);
        self.code.begin_stable_memory();
        Buffer { dtype: DType::U32, ..buffer }
    }

    /// The same for a plain load along the depth. Its tensor serves as the buffer, if every word lies inside.
    pub(super) fn words_in_place(&mut self, narrow: Value, depth: Axis, cursor: &Cursor) -> Buffer {
        let (None, Some(OpKind::Load { access, .. })) =
            (self.buffer_of(narrow), self.kernel.definition(narrow))
        else {
            return self.words_along_depth(narrow, depth, cursor);
        };
        let copy = self.allocate(&self.shape(narrow, Some(depth), cursor), cursor);
        let ((start, end), zero) = (self.range(depth, cursor), self.code.int(0));
        let length = self.code.sub(end, start);
        let in_whole_words = self.code.round_up(length, count_in_word(copy.dtype).into());
        let mut is_inside = self.code.compare(CompareOp::Eq, length, in_whole_words);
        for (index, extent) in self.unproven_bounds(access) {
            let index = self.evaluate(index, cursor);
            let is_within = self.is_within(index, extent);
            is_inside = self.code.and(is_inside, is_within);
        }
        let needs_copy = self.code.not(is_inside);
        self.when(needs_copy, |this| this.copy_words(narrow, &copy, depth, cursor));
        self.code.begin_stable_memory();

        let origin = copy.strides.iter().fold(cursor.clone(), |origin, &(axis, _)| origin.at(axis, zero));
        let (base, mut strides) = (self.address(access, &origin), copy.strides.clone());
        for (axis, stride) in strides.iter_mut().filter(|stride| stride.0 != depth) {
            let in_tensor = self.bytes_along(access, *axis);
            *stride = self.code.select(needs_copy, *stride, in_tensor);
        }
        Buffer { base: self.code.select(needs_copy, copy.base, base), dtype: DType::U32, strides }
    }

    /// From one position of `axis` to the next, in an access that is linear with constant slopes.
    fn bytes_along(&mut self, access: &Access, axis: Axis) -> Reg {
        let (strides, mut bytes) = (self.tensors[access.tensor].strides.clone(), self.code.int(0));
        for (&index, stride) in access.index.iter().zip(strides) {
            let term = self.code.mul_int(stride, self.survey.slope(index, axis).unwrap_or(0));
            bytes = self.code.add(bytes, term);
        }
        bytes
    }

    fn copy_words(&mut self, narrow: Value, buffer: &Buffer, depth: Axis, cursor: &Cursor) {
        let (end, zero) = (self.range(depth, cursor).1, self.code.literal(Scalar::zero(buffer.dtype)));
        self.fill(narrow, buffer, cursor);
        let rows = self.open_axes(self.kernel.axes_of(narrow), cursor).without(depth);
        self.for_each(&rows, cursor, |this, row| {
            for beyond in 0..count_in_word(buffer.dtype) - 1 {
                let position = this.code.add_int(end, beyond.into());
                this.write(buffer, &row.at(depth, position), zero);
            }
        });
    }

    /// Writes the cursor's part of `narrow` to a panel of words, whose grain is `lane`.
    pub(super) fn fill_words(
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
                true => this.transpose_words(narrow, panel, [depth, lane], width, cursor),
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
        let ((start, end), dtype) = (self.range(depth, cursor), self.kernel.dtype(narrow));
        self.for_range((start, end), count_in_word(dtype).into(), |this, first| {
            let positions =
                Vec::from_iter((0..count_in_word(dtype)).map(|number| this.clamped(first, number, end)));
            let rows = Vec::from_iter(positions.iter().map(|&position| cursor.at(depth, position)));
            this.lane_loop(&lanes, &rows, Vec::new(), &mut |this, vectors, carry| {
                for rows in vectors {
                    let (mut word, zero) = (this.bits_of(narrow, &rows[0]), this.code.literal(0_u32));
                    for (number, row) in rows.iter().enumerate().skip(1) {
                        let (bits, shift) =
                            (this.bits_of(narrow, row), this.code.literal(number as u32 * dtype.bits()));
                        let part = this.code.binary(BinaryOp::Shl, bits, shift);
                        let exists =
                            this.code.compare(CompareOp::Ne, positions[number - 1], positions[number]);
                        let part = this.code.select(exists, part, zero);
                        word = this.code.or(word, part);
                    }
                    this.write(panel, &rows[0], word);
                }
                carry
            });
        });
    }

    /// Each element's bits, at the bottom of a word.
    fn bits_of(&mut self, narrow: Value, cursor: &Cursor) -> Reg {
        let elements = self.evaluate(narrow, cursor);
        let bits = self.code.map(Elementwise::Bitcast(self.kernel.dtype(narrow).as_unsigned()), &[elements]);
        self.code.cast(bits, DType::U32)
    }

    fn transpose_words(
        &mut self,
        narrow: Value,
        panel: &Buffer,
        [depth, lane]: [Axis; 2],
        side: u32,
        cursor: &Cursor,
    ) {
        let ((start, end), count) = (self.range(depth, cursor), count_in_word(self.kernel.dtype(narrow)));
        let length = self.code.sub(end, start);
        let in_whole_words = self.code.round_up(length, count.into());
        let words_end = self.code.add(start, in_whole_words);
        let after_last_word = self.code.add_int(words_end, 1 - i64::from(count));
        self.with_temporaries(|this| {
            this.for_windows(lane, side.into(), cursor, |this, cursor| {
                let (source, (first_row, rows_end)) =
                    (this.words_along_depth(narrow, depth, cursor), this.range(lane, cursor));
                this.for_range((start, end), (count * side).into(), |this, first| {
                    let row = |number| {
                        let position = this.clamped(first_row, number, rows_end);
                        this.read(&source, &cursor.at(lane, position).vector_at(depth, first, side, None))
                    };
                    let rows = (0..side).map(row).collect();
                    // Words that do not exist land on the last that does, before it.
                    for (number, column) in this.transpose(rows).into_iter().enumerate().rev() {
                        let position = this.clamped(first, count * number as u32, after_last_word);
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
