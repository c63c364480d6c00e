//! What planning and lowering both need to know of a kernel's tiles, for one class of arguments.

use std::cell::RefCell;
use std::collections::HashMap;

use cranelift_entity::EntitySet;
use tegula_ir::index::{Atom, Forms, Ranges};
use tegula_ir::{
    Access, Axis, AxisOrigin, AxisSet, BinaryOp, DType, Elementwise, Kernel, OpKind, ReduceOp, TensorId,
    Value,
};

use crate::Class;
use crate::class::Stride;
use crate::lengths::Lengths;

pub(crate) struct Survey<'a> {
    pub(crate) kernel: &'a Kernel,
    pub(crate) class: &'a Class,
    pub(crate) forms: Forms,
    ranges: Ranges,
    proofs: RefCell<HashMap<(Value, Value), bool>>,
    pub(crate) lengths: Lengths<'a>,
}

/// How an access moves through memory with each step along an axis, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Step {
    Still,
    /// To the next element.
    Adjacent,
    /// By a few elements, forwards or backwards.
    Near,
    Far,
}

impl<'a> Survey<'a> {
    pub(crate) fn new(kernel: &'a Kernel, class: &'a Class) -> Self {
        let forms = Forms::of(kernel);
        let (ranges, lengths) = (Ranges::of(kernel, &forms), Lengths::new(kernel, class, &forms));
        Self { kernel, class, forms, ranges, proofs: RefCell::default(), lengths }
    }

    /// The axes of `value` that need loops.
    pub(crate) fn live_axes(&self, value: Value) -> AxisSet {
        self.lengths.live(self.kernel.axes_of(value))
    }

    /// The axes that an operation runs over.
    pub(crate) fn domain(&self, op: &OpKind) -> AxisSet {
        self.lengths.live(&self.kernel.union_of_axes(op.operands()))
    }

    /// The estimated size of a tile.
    pub(crate) fn bytes(&self, value: Value) -> u64 {
        self.lengths
            .volume(self.kernel.axes_of(value))
            .saturating_mul(self.kernel.dtype(value).bytes() as u64)
    }

    /// Whether a tensor's elements lie closest together along this dimension.
    pub(crate) fn is_innermost(&self, tensor: TensorId, dimension: usize) -> bool {
        matches!(self.class.stride(self.kernel, tensor, dimension), Stride::Unit | Stride::Least)
    }

    /// The estimated number of positions of the whole axes that these are parts of.
    pub(crate) fn whole_volume(&self, axes: &AxisSet) -> u64 {
        axes.iter().map(|axis| self.lengths.estimate(self.kernel.root(axis))).fold(1, u64::saturating_mul)
    }

    /// The estimated size of a whole tensor.
    pub(crate) fn tensor_bytes(&self, tensor: TensorId) -> f64 {
        let definition = &self.kernel.tensors[tensor];
        let is_repeated = |dimension| self.class.stride(self.kernel, tensor, dimension) == Stride::Zero;
        let lengths = definition.shape.iter().enumerate().filter(|&(dimension, _)| !is_repeated(dimension));
        let elements: f64 = lengths.map(|(_, &length)| self.lengths.typical_size(length) as f64).product();
        elements * if definition.dtype.is_packed() { 0.5 } else { definition.dtype.bytes() as f64 }
    }

    /// Whether a scan's result depends on how its terms are grouped.
    pub(crate) fn rounds(&self, scan: &OpKind) -> bool {
        match *scan {
            OpKind::Scan { op: ReduceOp::Sum | ReduceOp::Product, value, .. } => {
                self.kernel.dtype(value).is_float()
            }
            _ => false,
        }
    }

    /// Whether `0 <= index < extent` is proved.
    pub(crate) fn is_within(&self, index: Value, extent: Value) -> bool {
        *self
            .proofs
            .borrow_mut()
            .entry((index, extent))
            .or_insert_with(|| self.ranges.is_within(index, extent))
    }

    /// What an index gains with each step along `axis`, if that is a constant.
    pub(crate) fn slope(&self, index: Value, axis: Axis) -> Option<i64> {
        self.forms.slope(self.kernel, index, axis)?.as_constant()
    }

    pub(crate) fn step(&self, access: &Access, axis: Axis) -> Step {
        let mut step = Step::Still;
        for (dimension, &index) in access.index.iter().enumerate() {
            let here =
                match (self.class.stride(self.kernel, access.tensor, dimension), self.slope(index, axis)) {
                    (Stride::Zero, _) | (_, Some(0)) => continue,
                    (Stride::Unit, Some(1)) => Step::Adjacent,
                    (Stride::Unit | Stride::Least, _) => Step::Near,
                    (Stride::Other, _) => Step::Far,
                };
            step = if step == Step::Still { here } else { Step::Far };
        }
        step
    }

    /// `(position, shift)`, if `index` is a position divided by a power of two and rounded down.
    pub(crate) fn as_group(&self, index: Value) -> Option<(Value, u32)> {
        self.as_bits_of_position(index, |op, constant| match op {
            BinaryOp::Shr => Some(constant),
            BinaryOp::Div if constant.is_power_of_two() => Some(constant.ilog2().into()),
            _ => None,
        })
    }

    /// The same for the remainder.
    pub(crate) fn as_place_in_group(&self, index: Value) -> Option<(Value, u32)> {
        self.as_bits_of_position(index, |op, constant| {
            let size = match op {
                BinaryOp::Rem => constant,
                BinaryOp::And => constant.wrapping_add(1),
                _ => return None,
            };
            size.is_power_of_two().then(|| size.ilog2().into())
        })
    }

    fn as_bits_of_position(
        &self,
        index: Value,
        shift_of: fn(BinaryOp, u64) -> Option<u64>,
    ) -> Option<(Value, u32)> {
        let OpKind::Map(Elementwise::Binary(op), operands) = self.kernel.definition(index)? else {
            return None;
        };
        let constant = self.kernel.as_constant(operands[1]).filter(|constant| constant.dtype() == DType::I64);
        let shift = shift_of(*op, constant?.bits())?;
        (shift < 32 && self.ranges.bounds(operands[0]).0 >= 0).then_some((operands[0], shift as u32))
    }

    /// Whether an access stays on each element for an aligned run of at least `length` steps along `axis`, as
    /// the scales of quantised weights do.
    pub(crate) fn is_shared_along(&self, access: &Access, axis: Axis, length: u32) -> bool {
        let is_shared = |&index: &Value| {
            self.as_group(index).is_some_and(|(position, shift)| {
                1 << shift >= length && self.slope(position, axis) == Some(1)
            })
        };
        let mut moving = access.index.iter().filter(|&&index| self.kernel.axes_of(index).contains(axis));
        moving.next().is_some_and(is_shared) && moving.all(is_shared)
    }

    /// How many low bits of the distance from the start of `axis` make no difference to an access that moves along it.
    pub(crate) fn idle_bits(&self, access: &Access, axis: Axis) -> u32 {
        let of_index = |&index: &Value| match self.as_group(index) {
            Some((position, shift)) if self.slope(position, axis) == Some(1) => {
                shift.min(self.start_zeros(position, axis))
            }
            _ => 0,
        };
        let moves = |value: &&Value| self.kernel.axes_of(**value).contains(axis);
        let is_masked = access.mask.iter().any(|mask| moves(&mask));
        access.index.iter().filter(moves).map(of_index).min().filter(|_| !is_masked).unwrap_or(0)
    }

    /// Whether adjacent positions of some axis share an access's elements.
    pub(crate) fn is_grouped(&self, access: &Access) -> bool {
        let axes = self.lengths.live(&self.kernel.union_of_axes(access.index.iter().copied()));
        axes.iter().any(|axis| self.is_shared_along(access, axis, 2))
    }

    /// The axis along which an access [stays on each element](Self::is_shared_along) for a few steps.
    pub(crate) fn shared_axis(&self, access: &Access) -> Option<Axis> {
        let axes = self.lengths.live(&self.kernel.union_of_axes(access.index.iter().copied()));
        axes.iter().find(|&axis| self.is_shared_along(access, axis, 8))
    }

    /// The axis along which an access runs through adjacent elements.
    pub(crate) fn grain(&self, access: &Access) -> Option<Axis> {
        let axes = self.lengths.live(&self.kernel.union_of_axes(access.index.iter().copied()));
        let adjacent = axes.iter().filter(|&axis| self.step(access, axis) == Step::Adjacent);
        adjacent.max_by_key(|&axis| self.lengths.estimate(axis))
    }

    /// How many low bits of an index are zero at the start of its axes, which an aligned access needs to know.
    pub(crate) fn start_zeros(&self, index: Value, along: Axis) -> u32 {
        let of_atom = |atom: &Atom| match *atom {
            Atom::Position(axis) if axis == along => {
                self.kernel.lineage(axis).map(|axis| self.cut_zeros(axis)).min().unwrap_or(0)
            }
            Atom::Position(_) => 0,
            Atom::Extent(extent) => self.class.size(extent).facts().zeros,
            Atom::Value(value) => self.lengths.facts(value).zeros,
        };
        let form = self.forms.get(index);
        let terms = form
            .terms()
            .map(|(atoms, factor)| factor.trailing_zeros() + atoms.iter().map(of_atom).sum::<u32>());
        terms.min().unwrap_or(64)
    }

    /// The same for the distance of an axis's start from its parent's.
    pub(crate) fn cut_zeros(&self, axis: Axis) -> u32 {
        match self.kernel.axes[axis].origin {
            AxisOrigin::Whole | AxisOrigin::Alias(_) => 64,
            AxisOrigin::Range(_) if self.ranges.bounds(self.kernel.axes[axis].start) == (0, 0) => 64,
            AxisOrigin::Range(_) => 0,
            AxisOrigin::Block { .. } => self.lengths.block_size(axis).map_or(0, u64::trailing_zeros),
        }
    }

    /// Whether the positions of `axis` among the first `width` all exist, or else lie past a dimension's end.
    pub(crate) fn ends_with(&self, axis: Axis, width: u64, (index, extent): (Value, Value)) -> bool {
        let kernel = self.kernel;
        let is_positions = kernel.definition(index) == Some(&OpKind::Index(axis));
        // Such blocks are short only at the end of the whole axis.
        let is_regular = kernel.lineage(axis).all(|axis| match kernel.axes[axis].origin {
            AxisOrigin::Whole | AxisOrigin::Alias(_) => true,
            AxisOrigin::Range(_) => false,
            AxisOrigin::Block { .. } => {
                self.lengths.block_size(axis).is_some_and(|size| size.is_multiple_of(width))
            }
        });
        let is_cut = kernel.lineage(axis).any(|axis| self.lengths.block_size(axis).is_some());
        let length = kernel.axes[kernel.root(axis)].end;
        let is_full = self.lengths.facts(length).zeros >= width.ilog2()
            && (is_cut || self.lengths.facts(length).low > 0);
        is_regular && (is_full || (is_positions && length == extent))
    }

    /// Whether each element of `value` can be worked out by itself, from the same point of its operands.
    pub(crate) fn is_pointwise(&self, value: Value) -> bool {
        matches!(
            self.kernel.definition(value),
            Some(OpKind::Index(_) | OpKind::Broadcast(_) | OpKind::Map(..) | OpKind::Load { .. })
        )
    }
}

/// `roots` and all that they are made from, operands first, going only through values that `enters` accepts.
pub(crate) fn cone(
    kernel: &Kernel,
    roots: impl IntoIterator<Item = Value>,
    enters: impl Fn(Value) -> bool,
) -> Vec<Value> {
    let (mut order, mut seen) = (Vec::new(), EntitySet::new());
    let mut pending: Vec<(Value, bool)> = roots.into_iter().map(|root| (root, false)).collect();
    pending.reverse();
    while let Some((value, operands_done)) = pending.pop() {
        if operands_done {
            order.push(value);
        } else if seen.insert(value) {
            pending.push((value, true));
            if let Some(op) = kernel.definition(value).filter(|_| enters(value)) {
                pending.extend(op.operands().into_iter().rev().map(|operand| (operand, false)));
            }
        }
    }
    order
}

/// Whether `axis` is a block, or a part of one.
pub(crate) fn is_cut(kernel: &Kernel, axis: Axis) -> bool {
    kernel.lineage(axis).any(|axis| matches!(kernel.axes[axis].origin, AxisOrigin::Block { .. }))
}
