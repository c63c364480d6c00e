//! Brute force: runs the loops of a sketch and works out any value at any position.

use std::collections::HashMap;

use tegula_ir::scalar::evaluate;
use tegula_ir::{Axis, AxisOrigin, AxisSet, Kernel, OpId, OpKind, Region, Scalar, Split, Value};

use super::sketch::Launch;

/// One step of one loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Step {
    pub(crate) op: OpId,
    pub(crate) start: i64,
}

pub(crate) struct Walker<'a> {
    kernel: &'a Kernel,
    launch: Launch,
    free_size: i64,
    bounds: HashMap<Value, i64>,
    positions: HashMap<Axis, i64>,
    /// The loops that are running, outermost first.
    pub(crate) steps: Vec<Step>,
}

type Visit<'v, 'a> = &'v mut dyn FnMut(&mut Walker<'a>, OpId);

impl<'a> Walker<'a> {
    /// Calls `visit` each time that an operation runs, with blocks of `free_size` where no size is pinned.
    pub(crate) fn run(kernel: &'a Kernel, launch: Launch, free_size: i64, visit: Visit<'_, 'a>) {
        let (bounds, positions) = (HashMap::new(), HashMap::new());
        Self { kernel, launch, free_size, bounds, positions, steps: Vec::new() }.region(&kernel.body, visit);
    }

    pub(crate) fn at_each_position(&mut self, axes: &AxisSet, visit: &mut dyn FnMut(&Self)) {
        let Some(axis) = axes.iter().next() else { return visit(self) };
        let definition = &self.kernel.axes[axis];
        for position in self.integer(definition.start)..self.integer(definition.end) {
            self.positions.insert(axis, position);
            self.at_each_position(&axes.without(axis), visit);
        }
    }

    pub(crate) fn integer(&self, value: Value) -> i64 {
        self.scalar(value).bits().cast_signed()
    }

    fn scalar(&self, value: Value) -> Scalar {
        let Some(kind) = self.kernel.definition(value) else { return self.bounds[&value].into() };
        match kind {
            OpKind::Constant(constant) => *constant,
            OpKind::Extent(extent) => (self.launch.extents[extent.as_u32() as usize] as i64).into(),
            OpKind::Argument(scalar) => self.launch.scalars[scalar.as_u32() as usize].into(),
            OpKind::Index(axis) => self.positions[axis].into(),
            OpKind::Map(op, operands) => {
                evaluate(*op, &operands.iter().map(|&operand| self.scalar(operand)).collect::<Vec<_>>())
            }
            OpKind::Load { access, .. } => {
                let [row, column] =
                    [0, 1].map(|dimension| self.integer(access.index[dimension]).rem_euclid(7));
                [2, 1, 0, -1, i64::MAX, 3, 1][(row + 3 * column) as usize % 7].into()
            }
            other => unreachable!("sketches have no {other:?}"),
        }
    }

    fn region(&mut self, region: &Region, visit: Visit<'_, 'a>) {
        let kernel = self.kernel;
        for &op in &region.ops {
            match &kernel.ops[op].kind {
                kind @ (OpKind::Parallel { body, .. } | OpKind::Serial { body, .. }) => {
                    self.blocks(op, kind.splits(), body, visit);
                }
                OpKind::If { condition, then, otherwise } => {
                    self.region(if self.integer(*condition) != 0 { then } else { otherwise }, visit);
                }
                _ => visit(self, op),
            }
        }
    }

    fn blocks(&mut self, op: OpId, splits: &[Split], body: &Region, visit: Visit<'_, 'a>) {
        let Some((split, inner)) = splits.split_first() else { return self.region(body, visit) };
        let (span, block) = (&self.kernel.axes[split.span], &self.kernel.axes[split.block]);
        let size = match block.origin {
            AxisOrigin::Block { pinned: Some(size), .. } => size.cast_signed(),
            _ => self.free_size,
        };
        let end = self.integer(span.end);
        for (start, number) in (self.integer(span.start)..end).step_by(size as usize).zip(0..) {
            self.bounds.extend([
                (block.start, start),
                (block.end, end.min(start + size)),
                (split.number, number),
            ]);
            self.steps.push(Step { op, start });
            self.blocks(op, inner, body, visit);
            self.steps.pop();
        }
    }
}
