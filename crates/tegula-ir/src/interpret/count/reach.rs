//! The values that an index can take, over all the steps that one visit stands for.

use smallvec::SmallVec;

use super::positions::Positions;
use super::steering::reached_operands;
use super::walk::Walk;
use crate::{
    Access, Axis, AxisOrigin, BinaryOp, Elementwise, Kernel, OpKind, Scalar, Source, UnaryOp, Value,
};

/// Whether the values of an operation follow from those of its operands, without interpreting it.
pub(super) fn follows(kernel: &Kernel, kind: &OpKind) -> bool {
    use BinaryOp::{Add, Div, Maximum, Minimum, Mul, Rem, Sub};
    match kind {
        OpKind::Index(_) | OpKind::Broadcast(_) | OpKind::Load { .. } => true,
        // A choice that is the same for a whole tile, as in `div_ceil`, is cheap to make exactly.
        OpKind::Map(Elementwise::Select, operands) => !kernel.axes_of(operands[0]).is_empty(),
        OpKind::Map(Elementwise::Binary(Add | Sub | Mul | Div | Rem | Minimum | Maximum), _)
        | OpKind::Map(Elementwise::Unary(UnaryOp::Neg), _) => true,
        OpKind::Map(Elementwise::Cast(to), operands) => {
            let from = kernel.dtype(operands[0]);
            from.is_integer() && from.bits() <= to.bits()
        }
        _ => false,
    }
}

impl Walk<'_> {
    /// All that `index` can be, or more. `None` if that is unknown.
    pub(super) fn reach(&mut self, index: Value) -> Option<Positions> {
        // Operands come first, and without recursion, since a chain of additions may be very long.
        let mut pending = vec![index];
        while let Some(&value) = pending.last() {
            let followed = self.kernel.definition(value).filter(|kind| follows(self.kernel, kind));
            let operands: SmallVec<[Value; 6]> = match followed {
                Some(OpKind::Load { access, fill }) => access.index.iter().chain(fill).copied().collect(),
                _ => followed.into_iter().flat_map(reached_operands).collect(),
            };
            if self.reached.contains_key(&value) {
                pending.pop();
            } else if let Some(&missing) = operands.iter().find(|operand| !self.reached.contains_key(operand))
            {
                pending.push(missing);
            } else {
                let operands = operands.iter().map(|operand| self.reached[operand].clone()).collect();
                let positions = match (followed, operands) {
                    (Some(kind), Some::<Vec<_>>(operands)) => self.follow(kind, &operands),
                    (Some(_), None) => None,
                    (None, _) => self.look_up(value),
                };
                self.reached.insert(value, positions);
            }
        }
        self.reached[&index].clone()
    }

    fn follow(&mut self, kind: &OpKind, operands: &[Positions]) -> Option<Positions> {
        self.spend(operands.iter().map(Positions::runs).max().unwrap_or(0))?;
        Some(match (kind, operands) {
            (OpKind::Index(axis), _) => self.positions(*axis)?,
            (OpKind::Load { access, .. }, _) => self.loaded(access, operands)?,
            (OpKind::Map(Elementwise::Select, _), [first, second]) => first.union(second),
            (OpKind::Map(Elementwise::Binary(op), _), [left, right]) => match op {
                BinaryOp::Add => left.plus(right),
                BinaryOp::Sub => left.monotonic(right, i64::saturating_sub),
                BinaryOp::Mul => left.times(right),
                BinaryOp::Div => left.over(right)?,
                BinaryOp::Rem => left.modulo(right)?,
                BinaryOp::Minimum => left.monotonic(right, i64::min),
                BinaryOp::Maximum => left.monotonic(right, i64::max),
                _ => return None,
            },
            (OpKind::Map(Elementwise::Unary(_), _), [only]) => {
                Positions::of([0]).monotonic(only, i64::saturating_sub)
            }
            _ => operands.first()?.clone(),
        })
    }

    /// A value that a loop defines, or that was interpreted.
    fn look_up(&mut self, value: Value) -> Option<Positions> {
        let (block, source) = match self.kernel.values[value].source {
            source @ (Source::BlockStart(block) | Source::BlockEnd(block) | Source::BlockNumber(block)) => {
                (block, source)
            }
            Source::Result(_) | Source::Carry => {
                let elements = self.machine.tile(value).ok()?.elements();
                return Some(Positions::of(elements.map(as_position)));
            }
        };
        let visit = self.visit_of(block)?;
        let starts = match visit.size {
            1 => self.positions(block)?,
            size => Positions::stepping(visit.start, size.min(i64::MAX as u64).cast_signed(), visit.blocks),
        };
        Some(match source {
            Source::BlockStart(_) => starts,
            Source::BlockEnd(_) => starts.plus(&Positions::of([visit.size.min(visit.length).cast_signed()])),
            _ => Positions::stepping(visit.first.cast_signed(), 1, visit.blocks),
        })
    }

    fn positions(&self, axis: Axis) -> Option<Positions> {
        let (start, length) = match self.kernel.axes[axis].origin {
            AxisOrigin::Alias(parent) => return self.positions(parent),
            AxisOrigin::Block { parent, .. } => match self.visit_of(axis)? {
                visit if visit.is_whole() => return self.positions(parent),
                visit => (visit.start, visit.length.cast_signed()),
            },
            AxisOrigin::Whole | AxisOrigin::Range(_) => {
                (self.machine.start(axis).ok()?, self.machine.length(axis).ok()? as i64)
            }
        };
        Some(Positions::between(start, start + length - 1))
    }

    /// What a load can give. `operands` are its indices, and then its fill if it has one.
    fn loaded(&mut self, access: &Access, operands: &[Positions]) -> Option<Positions> {
        let (index, fill) = operands.split_at(access.index.len());
        let count = index.iter().fold(1_u128, |count, positions| count.saturating_mul(positions.count()));
        self.spend(usize::try_from(count).ok()?)?;
        if count == 0 {
            return Some(Positions::default());
        }
        let memory = self.memory(access.tensor)?;
        let index: Vec<Vec<i64>> = index.iter().map(|positions| positions.iter().collect()).collect();
        let mut is_filled = access.mask.is_some();
        let found = Positions::of((0..count as usize).filter_map(|mut place| {
            let element = memory.element(index.iter().map(|members| {
                let position = members[place % members.len()];
                place /= members.len();
                position
            }));
            is_filled |= element.is_none();
            element.map(|element| as_position(element.read()))
        }));
        Some(if is_filled { found.union(fill.first().unwrap_or(&Positions::of([0]))) } else { found })
    }
}

fn as_position(element: Scalar) -> i64 {
    element.as_integer().unwrap_or(0) as i64
}
