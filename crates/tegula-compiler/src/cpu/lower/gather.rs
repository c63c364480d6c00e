//! Gathers within a tile. The operand is worked out at the positions that are asked for, so it needs no buffer.

use tegula_ir::{Axis, CompareOp, OpKind, Scalar, Value};

use super::buffer::Buffer;
use super::cursor::Cursor;
use super::{Binding, Lowering};
use crate::machine::Control;

impl Lowering<'_> {
    pub(super) fn gather(&mut self, value: Value, axis: Axis, index: Value, result: Value) {
        let buffer = self.buffer_for(result);
        self.with_temporaries(|this| match this.renamed_to(value, axis, index) {
            Some(alias) => {
                let strides = buffer
                    .strides
                    .iter()
                    .map(|&(own, stride)| (if own == alias { axis } else { own }, stride));
                this.fill(
                    value,
                    &Buffer { strides: strides.collect(), ..buffer.clone() },
                    &Cursor::default(),
                );
            }
            None => this.for_each(&this.survey.live_axes(index), &Cursor::default(), |this, cursor| {
                this.gather_at(value, axis, index, &buffer, cursor);
            }),
        });
        self.bind_buffer(result, buffer);
    }

    /// The axis that takes the place of `axis`, if the gather does no more than that.
    fn renamed_to(&self, value: Value, axis: Axis, index: Value) -> Option<Axis> {
        let kernel = self.kernel;
        let &OpKind::Index(alias) = kernel.definition(index)? else { return None };
        let extent =
            |axis| (kernel.axes[axis].start, kernel.axes[axis].end, self.survey.lengths.is_unit(axis));
        (extent(alias) == extent(axis) && !kernel.axes_of(value).contains(alias)).then_some(alias)
    }

    /// Copies all that one element of `index` picks.
    fn gather_at(&mut self, value: Value, axis: Axis, index: Value, buffer: &Buffer, cursor: &Cursor) {
        let fixed: Vec<_> =
            buffer.strides.iter().filter_map(|&(axis, stride)| Some((cursor.fixed(axis)?, stride))).collect();
        let strides =
            buffer.strides.iter().copied().filter(|&(axis, _)| cursor.fixed(axis).is_none()).collect();
        let part = Buffer { base: self.indexed(buffer.base, &fixed), dtype: buffer.dtype, strides };

        let (position, (start, end)) = (self.evaluate(index, cursor), self.range(axis, &Cursor::default()));
        let (from_start, before_end) = (
            self.code.compare(CompareOp::Ge, position, start),
            self.code.compare(CompareOp::Lt, position, end),
        );
        let (exists, source) = (self.code.and(from_start, before_end), cursor.at(axis, position));
        self.branch(exists, |this, exists| {
            let zero = Binding::Register(this.code.literal(Scalar::zero(buffer.dtype)));
            let bindings = if exists { Vec::new() } else { vec![(value, zero)] };
            this.with_bindings(bindings, |this| this.fill(value, &part, &source));
            Vec::new()
        });
    }
}
