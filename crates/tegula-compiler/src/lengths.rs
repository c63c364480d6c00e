//! How long each axis is, as far as the class and the block sizes tell.

use cranelift_entity::SecondaryMap;
use tegula_ir::index::{Atom, Forms, Polynomial};
use tegula_ir::scalar::evaluate;
use tegula_ir::{Axis, AxisOrigin, AxisSet, BinaryOp, DType, Elementwise, Kernel, OpKind, Scalar, Value};

use crate::Class;
use crate::class::NARROW_LIMIT;
use crate::facts::Facts;

/// Stands in for an extent beyond the last class.
const HUGE: u64 = 1 << 22;
/// Stands in for an integer argument, and for a length that the stand-ins make no sense of.
const UNKNOWN: u64 = 1024;
/// Stands in for a block whose size is not chosen yet.
const PROVISIONAL_BLOCK: u64 = 256;

#[derive(Clone)]
pub(crate) struct Lengths<'a> {
    kernel: &'a Kernel,
    class: &'a Class,
    /// Launch-uniform values, with every extent at its class's ceiling.
    typical: SecondaryMap<Value, Option<Scalar>>,
    /// What holds of launch-uniform integers throughout the class.
    facts: SecondaryMap<Value, Facts>,
    blocks: SecondaryMap<Axis, Option<u64>>,
    widths: SecondaryMap<Axis, Vec<Polynomial>>,
}

impl<'a> Lengths<'a> {
    pub(crate) fn new(kernel: &'a Kernel, class: &'a Class, forms: &Forms) -> Self {
        let mut typical = SecondaryMap::<Value, Option<Scalar>>::new();
        let mut facts = SecondaryMap::<Value, Facts>::new();
        for op in kernel.body.ops.iter().map(|&id| &kernel.ops[id]) {
            if let [result] = op.results[..] {
                facts[result] = match &op.kind {
                    OpKind::Constant(constant) => Facts::of_constant(*constant),
                    OpKind::Extent(extent) => class.size(*extent).facts(),
                    OpKind::Map(op, operands) => {
                        let known: Vec<Facts> = operands.iter().map(|&operand| facts[operand]).collect();
                        Facts::of_result(*op, kernel.dtype(operands[operands.len() - 1]), &known)
                    }
                    _ => Facts::of_type(kernel.dtype(result)),
                };
            }
            let value = match &op.kind {
                OpKind::Constant(constant) => Some(*constant),
                OpKind::Extent(extent) => {
                    Some(class.size(*extent).ceiling().unwrap_or(HUGE).cast_signed().into())
                }
                OpKind::Argument(scalar) => Some(Scalar::from_bits(kernel.scalars[*scalar].dtype, UNKNOWN)),
                OpKind::Map(op, operands) => {
                    let operands: Option<Vec<Scalar>> =
                        operands.iter().map(|&operand| typical[operand]).collect();
                    operands.map(|operands| evaluate(*op, &operands))
                }
                _ => continue,
            };
            typical[op.results[0]] = value;
        }
        let mut lengths =
            Self { kernel, class, typical, facts, blocks: SecondaryMap::new(), widths: SecondaryMap::new() };
        for axis in kernel.axes.keys() {
            lengths.widths[axis] = lengths.find_widths(axis, forms);
        }
        lengths
    }

    /// Launch-uniform amounts that a range's length never exceeds, if they are read as unsigned. A sliding
    /// window's bounds move, but not the distance between them.
    pub(crate) fn widths(&self, axis: Axis) -> &[Polynomial] {
        &self.widths[axis]
    }

    fn find_widths(&self, axis: Axis, forms: &Forms) -> Vec<Polynomial> {
        let definition = &self.kernel.axes[axis];
        let AxisOrigin::Range(parent) = definition.origin else { return Vec::new() };
        let operands_of = |value, wanted| match self.kernel.definition(value) {
            Some(OpKind::Map(Elementwise::Binary(op), operands)) if *op == wanted => operands.to_vec(),
            _ => vec![value],
        };
        // The outer clamps act only on a range that is empty.
        let unclamped = |value, clamp, limit| match operands_of(value, clamp)[..] {
            [inner, other] if other == limit => inner,
            _ => value,
        };
        let start = unclamped(definition.start, BinaryOp::Minimum, self.kernel.axes[parent].end);
        let end = unclamped(definition.end, BinaryOp::Maximum, definition.start);
        let (lows, highs) = (operands_of(start, BinaryOp::Maximum), operands_of(end, BinaryOp::Minimum));
        let is_uniform = |atom| match atom {
            Atom::Extent(_) => true,
            Atom::Position(_) => false,
            Atom::Value(value) => self.is_launch_uniform(value),
        };
        let distances = highs
            .iter()
            .flat_map(|&high| lows.iter().map(move |&low| forms.get(high).minus(&forms.get(low))));
        distances.filter(|distance| distance.atoms().all(is_uniform)).collect()
    }

    fn constant_width(&self, axis: Axis) -> Option<u64> {
        self.widths[axis].iter().filter_map(|width| u64::try_from(width.as_constant()?).ok()).min()
    }

    pub(crate) fn is_launch_uniform(&self, value: Value) -> bool {
        self.typical[value].is_some()
    }

    pub(crate) fn facts(&self, value: Value) -> Facts {
        self.facts[value]
    }

    pub(crate) fn set_block(&mut self, block: Axis, size: u64) {
        self.blocks[block] = Some(size);
    }

    /// The most positions that a block takes from its span.
    pub(crate) fn block_size(&self, block: Axis) -> Option<u64> {
        match self.kernel.axes[block].origin {
            AxisOrigin::Block { pinned, .. } => pinned.or(self.blocks[block]),
            _ => None,
        }
    }

    /// A guess, for choosing among plans. Never zero.
    pub(crate) fn estimate(&self, axis: Axis) -> u64 {
        let limit = |axis| match self.kernel.axes[axis].origin {
            AxisOrigin::Whole => self.typical_size(self.kernel.axes[axis].end),
            AxisOrigin::Block { .. } => self.block_size(axis).unwrap_or(PROVISIONAL_BLOCK),
            AxisOrigin::Alias(_) | AxisOrigin::Range(_) => {
                self.constant_width(axis).map_or(u64::MAX, |width| width.max(1))
            }
        };
        self.kernel.lineage(axis).map(limit).min().unwrap_or(UNKNOWN)
    }

    /// The estimated number of elements in a tile with these axes.
    pub(crate) fn volume(&self, axes: &AxisSet) -> u64 {
        axes.iter().fold(1, |volume, axis| volume.saturating_mul(self.estimate(axis)))
    }

    /// A length that the axis never exceeds in any launch of the class.
    pub(crate) fn bound(&self, axis: Axis) -> Option<u64> {
        let limit = |axis| match self.kernel.axes[axis].origin {
            AxisOrigin::Whole => {
                let longest = self.facts[self.kernel.axes[axis].end].high;
                u64::try_from(longest).ok().filter(|&longest| longest <= NARROW_LIMIT)
            }
            _ => self.block_size(axis).or(self.constant_width(axis)),
        };
        self.kernel.lineage(axis).filter_map(limit).min()
    }

    /// Whether the axis has exactly one position wherever it is in scope. Tiles need no loop over it.
    pub(crate) fn is_unit(&self, axis: Axis) -> bool {
        let definition = &self.kernel.axes[axis];
        match definition.origin {
            AxisOrigin::Whole => match self.kernel.definition(definition.end) {
                Some(OpKind::Constant(length)) => length.bits() == 1,
                Some(OpKind::Extent(extent)) => self.class.size(*extent).is_one(),
                _ => false,
            },
            AxisOrigin::Alias(_) => {
                let is_alias = |&axis: &Axis| matches!(self.kernel.axes[axis].origin, AxisOrigin::Alias(_));
                self.kernel
                    .lineage(axis)
                    .find(|axis| !is_alias(axis))
                    .is_some_and(|original| self.is_unit(original))
            }
            AxisOrigin::Range(_) => false,
            AxisOrigin::Block { .. } => self.bound(axis).is_some_and(|bound| bound <= 1),
        }
    }

    /// The axes that need loops.
    pub(crate) fn live(&self, axes: &AxisSet) -> AxisSet {
        axes.iter().filter(|&axis| !self.is_unit(axis)).collect()
    }

    pub(crate) fn typical_size(&self, length: Value) -> u64 {
        let length =
            self.typical[length].filter(|length| length.dtype() == DType::I64).and_then(Scalar::as_integer);
        length.and_then(|length| u64::try_from(length).ok()).filter(|&length| length > 0).unwrap_or(UNKNOWN)
    }
}
