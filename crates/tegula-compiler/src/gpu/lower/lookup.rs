//! Reads a tile at positions that are known only at run time.
//!
//! Each register gets a frame of its own, moved to where its index points. A lazy tile is worked out again there, and
//! whatever it needs from registers is set down in shared memory first.

use tegula_ir::{Axis, AxisSet, CompareOp, OpId, OpKind, Scalar, Value};

use super::Lowering;
use super::frame::Frame;
use super::scope::Binding;
use crate::facts::Facts;
use crate::gpu::layout::Layout;
use crate::machine::Reg;
use crate::survey::cone;

impl Lowering<'_> {
    pub(super) fn look_up(&mut self, id: OpId) {
        let (kernel, result) = (self.kernel, self.kernel.ops[id].results[0]);
        let OpKind::Gather { value, axis, index } = kernel.ops[id].kind else { return };
        let (stage, axes) = (&self.plan.values[&result], self.survey.live_axes(result));
        let (others, top) = (self.survey.live_axes(value).without(axis), self.entry.shared.top);
        self.keep(result, |this, deliver| {
            this.set_down_ingredients(value);
            this.staging(&[index], &stage.layout, &axes, |this| {
                this.sweep_all(&stage.layout, &axes, &mut |this, frame| {
                    let zero = this.code.literal(Scalar::zero(kernel.dtype(value)));
                    let mut elements = Vec::new();
                    for (register, position) in (0..).zip(this.evaluate_with(index, frame, &stage.relays)) {
                        let (is_inside, distance) = this.distance_of(position, axis);
                        let point = this.point((frame, register), &others, axis, distance);
                        let element = this.evaluate(value, &point)[0];
                        elements.push(this.code.select(is_inside, element, zero));
                    }
                    deliver(this, frame, elements);
                });
            });
        });
        self.entry.staged.clear();
        self.entry.shared.top = top;
    }

    fn set_down_ingredients(&mut self, tile: Value) {
        let mut copies = Vec::new();
        for value in cone(self.kernel, [tile], |value| matches!(self.scope.binding(value), Binding::Unbound))
        {
            let binding = self.scope.binding(value).clone();
            if matches!(binding, Binding::Registers(..) | Binding::Variables(..))
                && !self.survey.live_axes(value).is_empty()
            {
                let (layout, elements) = self.held(&binding);
                copies.push((value, self.set_down(&elements, &layout, &layout, false)));
            }
        }
        copies.iter().for_each(|(_, copy)| self.await_tiled(copy));
        self.entry.staged.extend(copies);
    }

    /// Whether the axis has this position, and its distance from the start, or else zero.
    fn distance_of(&mut self, position: Reg, axis: Axis) -> (Reg, Reg) {
        let (start, length) = (self.first(self.kernel.axes[axis].start), self.length(axis));
        let end = self.code.add(start, length);
        let (is_above, is_below) = (
            self.code.compare(CompareOp::Ge, position, start),
            self.code.compare(CompareOp::Lt, position, end),
        );
        let (is_inside, distance, zero) =
            (self.code.and(is_above, is_below), self.code.sub(position, start), self.code.int(0));
        (is_inside, self.code.select(is_inside, distance, zero))
    }

    /// A frame of one element: where a register of `frame` is along `others`, and at `distance` along `axis`.
    /// The distance is not negative.
    pub(super) fn point(
        &mut self,
        (frame, register): (&Frame, usize),
        others: &AxisSet,
        axis: Axis,
        distance: Reg,
    ) -> Frame {
        let mut point = Frame::of(Layout { registers: Vec::new(), ..frame.layout.keeping(others) });
        for other in others.iter() {
            let shift = frame.shift(other).unwrap_or_else(|| self.code.int(0));
            let offset = frame.layout.offset(register, other).cast_signed();
            point = point.shifted(other, self.code.add_int(shift, offset));
        }
        if self.survey.lengths.is_unit(axis) {
            return point;
        }
        // Addresses in shared memory take a shift's terms to share no bit, so it must not look like a sum.
        let (variable, high) = (self.code.variables_of(&[distance]), self.code.facts(distance).high);
        let opaque = self.code.read(&variable)[0];
        self.code.assume(opaque, Facts { low: 0, high: high.max(1), zeros: 0 });
        point.shifted(axis, opaque)
    }
}
