//! Indices that are linear only within runs of positions, as those into pages are.

use tegula_ir::{Axis, AxisOrigin, BinaryOp, Elementwise, OpKind, Value};

use crate::survey::{Survey, cone};

/// How an index moves within each run of `2^bits` positions, counted from the start of an axis.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Course {
    pub(crate) slope: i64,
    pub(crate) bits: u32,
}

impl Course {
    pub(crate) const STILL: Self = Self { slope: 0, bits: u32::MAX };
}

impl Survey<'_> {
    /// It holds wherever the axis has any positions.
    pub(crate) fn course(&self, index: Value, axis: Axis) -> Option<Course> {
        let kernel = self.kernel;
        let linear = |value| match kernel.axes_of(value).contains(axis) {
            true => self.slope(value, axis).map(|slope| Course { slope, ..Course::STILL }),
            false => Some(Course::STILL),
        };
        let mut courses = std::collections::HashMap::new();
        for value in cone(kernel, [index], |value| linear(value).is_none()) {
            let course = linear(value).or_else(|| {
                let op = kernel.definition(value).filter(|_| self.is_pointwise(value))?;
                let operands: Vec<Course> = op.operands().iter().map(|operand| courses[operand]).collect();
                self.derived_course(op, &operands, axis)
            });
            courses.insert(value, course?);
        }
        courses.remove(&index)
    }

    fn derived_course(&self, op: &OpKind, operands: &[Course], axis: Axis) -> Option<Course> {
        let bits = operands.iter().map(|operand| operand.bits).min()?;
        if operands.iter().all(|operand| operand.slope == 0) {
            return Some(Course { slope: 0, bits });
        }
        let (OpKind::Map(Elementwise::Binary(op), values), &[left, right]) = (op, operands) else {
            return None;
        };
        let exact = Some(self.lengths.facts(values[1])).filter(|facts| facts.low == facts.high);
        let constant = self.kernel.as_constant(values[1]).and_then(|constant| constant.as_integer());
        let (slope, size) = match (op, constant.or(exact.map(|facts| facts.low))) {
            _ if self.kernel.dtype(values[0]).bits() != 64 => return None,
            (BinaryOp::Add, _) => return Some(Course { slope: left.slope.checked_add(right.slope)?, bits }),
            (BinaryOp::Sub, _) => return Some(Course { slope: left.slope.checked_sub(right.slope)?, bits }),
            (BinaryOp::Div, Some(size)) => (0, size),
            (BinaryOp::Rem, Some(size)) => (1, size),
            (BinaryOp::Shr, Some(shift @ 0..32)) => (0, 1 << shift),
            (BinaryOp::And, Some(mask)) if (mask + 1).count_ones() == 1 => (1, mask + 1),
            _ => return None,
        };
        let is_position = self.kernel.definition(values[0]) == Some(&OpKind::Index(axis));
        (is_position && size > 0)
            .then(|| Course { slope, bits: size.trailing_zeros().min(self.first_zeros(axis)) })
    }

    /// How many low bits of the first position are zero, if there is one.
    fn first_zeros(&self, axis: Axis) -> u32 {
        let kernel = self.kernel;
        let of_cut = |axis: Axis| match (kernel.axes[axis].origin, kernel.definition(kernel.axes[axis].start))
        {
            // This clamp acts only on a range that is empty.
            (
                AxisOrigin::Range(parent),
                Some(OpKind::Map(Elementwise::Binary(BinaryOp::Minimum), operands)),
            ) if operands[1] == kernel.axes[parent].end => self.start_zeros(operands[0], axis),
            _ => self.cut_zeros(axis),
        };
        kernel.lineage(axis).map(of_cut).min().unwrap_or(0)
    }
}
