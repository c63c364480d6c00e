//! Copies the patch that a [`Window`] slides over, with the load's fill beyond the tensor's border. The loops over the
//! window then check no bounds.

use smallvec::SmallVec;
use tegula_ir::{Axis, CompareOp, DType, OpKind, Scalar, Value};

use super::across::Nest;
use super::buffer::{Buffer, CACHE_LINE, ROW_PADDING, dense_strides, saturating_product, stored_as};
use super::cursor::Cursor;
use super::evaluate::{Elements, Evaluated};
use super::{Binding, Lowering};
use crate::cpu::plan::Tiling;
use crate::cpu::window::{Dimension, Window};
use crate::machine::{Control, Place, Reg};

/// A patch along one dimension of the tensor.
struct Side {
    index: Value,
    /// The least value of the index.
    first: Reg,
    length: Reg,
    /// A launch-uniform bound on the length.
    capacity: Reg,
    /// Each open axis, its slope, and its position where the index is least.
    corner: Vec<(Axis, i64, Reg)>,
}

impl Lowering<'_> {
    /// Runs `body` with a buffer for each window among the fold's terms, over what the cursor has yet to visit.
    /// It gets a window that a tile's rows can pass on to each other, if there is one.
    pub(super) fn with_patches(
        &mut self,
        nest: &Nest<'_>,
        cursor: &Cursor,
        body: impl FnOnce(&mut Self, Option<Value>),
    ) {
        let Tiling { rows, depth, tile_rows, copies_patches, .. } = *nest.tiling;
        let (mut patches, mut passed_on) = (Vec::new(), None);
        for value in if copies_patches { self.inputs(nest.fold.terms.clone()) } else { Vec::new() } {
            let window = Window::of(self.survey, value, nest.lane, &nest.fold.removed);
            let Some(window) = window.filter(|_| self.computed(value).is_some()) else { continue };
            patches.push((value, Binding::Buffer(self.patch(nest, &window, &[], cursor))));
            // Rows past the end would spoil a side output.
            let may_pass_on = tile_rows > 1 && nest.fold.side_outputs.is_empty();
            if may_pass_on && rows.is_some_and(|rows| window.moves_alike([rows, depth])) {
                passed_on = Some(value);
            }
        }
        patches.extend(self.patch_for_strips(nest, cursor));
        self.with_bindings(patches, |this| body(this, passed_on));
    }

    /// One patch in place of every strip, which would each hold an element as often as the window covers it.
    fn patch_for_strips(&mut self, nest: &Nest<'_>, cursor: &Cursor) -> Option<(Value, Binding)> {
        let (operand, _) = nest.tiling.strip_operand.filter(|_| nest.tiling.has_patch_for_strips)?;
        let window = Window::of_elements(self.survey, operand, &nest.fold.removed)?;
        let (mut value, mut casts) = (nest.words.map_or(operand, |words| words.strip), Vec::new());
        while let OpKind::Map(_, source) = self.computed(value)? {
            casts.insert(0, self.kernel.dtype(value));
            value = source[0];
        }
        let patch = self.patch(nest, &window, &casts, cursor);
        let dtype = if nest.words.is_some() { DType::U32 } else { patch.dtype };
        Some((operand, Binding::Buffer(Buffer { dtype, ..patch })))
    }

    /// The axes of one dimension step through the same elements of the buffer. They are cast to each of `casts` in turn.
    fn patch(&mut self, nest: &Nest<'_>, window: &Window<'_>, casts: &[DType], cursor: &Cursor) -> Buffer {
        let sides =
            Vec::from_iter(window.dimensions.iter().map(|dimension| self.side(nest, dimension, cursor)));
        let (dtype, last) =
            (casts.last().copied().unwrap_or(self.kernel.dtype(window.load)), sides.len() - 1);
        let element = self.code.int(dtype.bytes() as i64);
        let row = saturating_product(&mut self.code, sides[last].capacity, element);
        let row = self.code.round_up(row, CACHE_LINE);
        // Odd numbers of lines spread every dimension over the sets of the cache.
        let (line, one) = (self.code.size(CACHE_LINE), self.code.int(1));
        let row = self.code.or(row, line);
        let capacities = Vec::from_iter(sides[..last].iter().map(|side| self.code.or(side.capacity, one)));
        let (mut steps, bytes) = dense_strides(&mut self.code, &capacities, row);
        steps.push(element);
        // A vector that runs past its row's end is overwritten by the next row.
        let bytes = self.code.add_int(bytes, ROW_PADDING);
        let start = self.arena.take(&mut self.code, bytes);

        let (mut strides, mut to_origin) = (SmallVec::<[_; 4]>::new(), Vec::new());
        let mut has_points = self.code.literal(true);
        for (side, &step) in sides.iter().zip(&steps) {
            for &(axis, slope, position) in &side.corner {
                strides.push((axis, self.code.mul_int(step, slope)));
                to_origin.push((position, self.code.mul_int(step, -slope)));
                let (from, to) = self.range(axis, cursor);
                let is_occupied = self.code.compare(CompareOp::Lt, from, to);
                has_points = self.code.and(has_points, is_occupied);
            }
        }
        strides.sort_by_key(|&(axis, _)| axis == window.grain);

        self.when(has_points, |this| {
            this.code.begin_stable_memory();
            let fill = window.fill.map(|fill| (fill, Elements::Plain(this.evaluate(fill, cursor))));
            let mut copy = |this: &mut Self, indices: &Evaluated, position, target| {
                // Along the lanes there is a border, whose mask keeps whole vectors inside the tensor.
                let vector = match window.grain == nest.lane {
                    true => cursor.vector_at(nest.lane, position, nest.width, None),
                    false => {
                        this.partial_vector(cursor, window.grain, (position, sides[last].length), nest.width)
                    }
                };
                let loaded = this.load(window.load, window.access, window.fill, indices, &vector);
                let stored = casts
                    .iter()
                    .chain([&stored_as(dtype)])
                    .fold(loaded, |value, &to| this.code.cast(value, to));
                let mut stored = this.code.splat(stored, nest.width);
                if let Some(existing) = this.existing_lanes(&vector).filter(|_| nest.words.is_some()) {
                    let zero = this.code.literal(Scalar::zero(dtype));
                    stored = this.code.select(existing, stored, zero);
                }
                this.code.store(Place::at(target), stored);
            };
            this.for_vectors(&sides, &steps, nest.width, (fill.into_iter().collect(), start), &mut copy);
        });
        self.code.begin_stable_memory();
        Buffer { base: self.indexed(start, &to_origin), dtype, strides }
    }

    fn side(&mut self, nest: &Nest<'_>, dimension: &Dimension, cursor: &Cursor) -> Side {
        let (mut length, mut capacity) = (self.code.int(1), self.code.int(1));
        let (mut least, mut corner) = (cursor.clone(), Vec::new());
        for &(axis, slope) in dimension.slopes.iter().filter(|&&(axis, _)| cursor.fixed(axis).is_none()) {
            let (start, end) = self.range(axis, cursor);
            let last = self.code.add_int(end, -1);
            let position = if slope < 0 { last } else { start };
            least = least.at(axis, position);
            corner.push((axis, slope, position));

            let (steps, pace) = (self.code.sub(last, start), self.code.int(slope.abs()));
            let covered = self.code.mul(steps, pace);
            length = self.code.add(length, covered);
            let most = self.capacity(axis, cursor.window_size(axis));
            // The last tile may read whole rows past the end.
            let excess = if Some(axis) == nest.tiling.rows { nest.tiling.tile_rows } else { 0 };
            let most = self.code.add_int(most, excess.into());
            let room = saturating_product(&mut self.code, most, pace);
            capacity = self.code.add(capacity, room);
        }
        let first = self.evaluate_form(&self.survey.forms.get(dimension.index), &least);
        Side { index: dimension.index, first, length, capacity, corner }
    }

    /// The body gets each vector's indices, its position in its row, and its place in the copy.
    fn for_vectors(
        &mut self,
        sides: &[Side],
        steps: &[Reg],
        width: u32,
        (mut indices, target): (Evaluated, Reg),
        body: &mut dyn FnMut(&mut Self, &Evaluated, Reg, Reg),
    ) {
        let (side, is_row, zero) = (&sides[0], sides.len() == 1, self.code.int(0));
        let visit = |this: &mut Self, position| {
            let (index, one) = (this.code.add(side.first, position), this.code.int(1));
            let target = this.indexed(target, &[(position, steps[0])]);
            if is_row {
                indices.insert(side.index, Elements::Ramp { base: index, step: one });
                body(this, &indices, position, target);
            } else {
                indices.insert(side.index, Elements::Plain(index));
                this.for_vectors(&sides[1..], &steps[1..], width, (indices, target), body);
            }
        };
        self.for_steps(
            (zero, side.length),
            if is_row { width.into() } else { 1 },
            side.corner.is_empty(),
            visit,
        );
    }
}
