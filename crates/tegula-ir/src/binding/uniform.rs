//! The launch-uniform values that the host needs, as a straight-line program.

use cranelift_entity::SecondaryMap;
use smallvec::SmallVec;

use super::naming::number;
use super::{as_i64, parameter_name};
use crate::scalar::evaluate;
use crate::{BinaryOp, DType, Elementwise, ExtentId, Kernel, OpKind, Param, Scalar, UnaryOp, Value};

/// The place of a step, and of its result.
pub(super) type Slot = usize;

#[derive(Clone, Debug)]
pub(super) struct Program {
    /// Each comes after its operands.
    steps: Vec<Step>,
}

#[derive(Clone, Debug)]
enum Step {
    Constant(Scalar),
    Extent(ExtentId),
    /// The scalar at this place among the parameters.
    Argument(usize),
    Map(Elementwise, SmallVec<[Slot; 3]>),
    /// Not launch-uniform, which the verifier refuses.
    Unknown,
}

pub(super) struct ProgramBuilder<'a> {
    kernel: &'a Kernel,
    slots: SecondaryMap<Value, Option<Slot>>,
    steps: Vec<Step>,
}

impl<'a> ProgramBuilder<'a> {
    pub(super) fn new(kernel: &'a Kernel) -> Self {
        Self { kernel, slots: SecondaryMap::new(), steps: Vec::new() }
    }

    /// Adds what it takes to compute `wanted`. A chain of operations can be too long to recurse over.
    pub(super) fn slot(&mut self, wanted: Value) -> Slot {
        let mut waiting = Vec::new();
        let mut value = wanted;
        loop {
            match self.add(value) {
                Ok(slot) => match waiting.pop() {
                    Some(user) => value = user,
                    None => return slot,
                },
                Err(operand) => waiting.push(std::mem::replace(&mut value, operand)),
            }
        }
    }

    /// Gives the slot of `value`, or an operand that has to be added first.
    fn add(&mut self, value: Value) -> Result<Slot, Value> {
        if let Some(slot) = self.slots[value] {
            return Ok(slot);
        }
        let step = match self.kernel.definition(value) {
            Some(&OpKind::Constant(constant)) => Step::Constant(constant),
            Some(&OpKind::Extent(extent)) => Step::Extent(extent),
            Some(&OpKind::Argument(scalar)) => {
                let place = self.kernel.params.iter().position(|&param| param == Param::Scalar(scalar));
                place.map_or(Step::Unknown, Step::Argument)
            }
            Some(OpKind::Map(op, operands)) => {
                let slots = operands.iter().map(|&operand| self.slots[operand].ok_or(operand));
                Step::Map(*op, slots.collect::<Result<_, _>>()?)
            }
            _ => Step::Unknown,
        };
        let slot = self.steps.len();
        self.steps.push(step);
        self.slots[value] = Some(slot);
        Ok(slot)
    }

    pub(super) fn finish(self) -> Program {
        Program { steps: self.steps }
    }
}

impl Program {
    pub(super) fn is_empty(&self) -> bool {
        self.steps.is_empty()
    }

    /// Fills `slots`. A value is `None` if it rests on a missing input or on `i64` arithmetic that overflowed.
    pub(super) fn run(
        &self,
        extent: impl Fn(ExtentId) -> Option<i64>,
        scalar: impl Fn(usize) -> Option<Scalar>,
        slots: &mut Vec<Option<Scalar>>,
    ) {
        slots.clear();
        for step in &self.steps {
            let result = match step {
                Step::Constant(constant) => Some(*constant),
                Step::Extent(id) => extent(*id).map(Scalar::from),
                Step::Argument(place) => scalar(*place),
                Step::Map(op, operands) => apply(*op, operands, slots),
                Step::Unknown => None,
            };
            slots.push(result);
        }
    }

    /// Whether `slot` has no value although all its inputs have.
    pub(super) fn overflowed(&self, slot: Slot, slots: &[Option<Scalar>]) -> bool {
        slots[slot].is_none() && self.inputs(slot).into_iter().all(|input| slots[input].is_some())
    }

    /// The extents and scalars that `slot` depends on, as in "`heads` = 6, `scale` = 0.5".
    #[cold]
    pub(super) fn describe_inputs(&self, kernel: &Kernel, slot: Slot, slots: &[Option<Scalar>]) -> String {
        let describe = |input: Slot| {
            let name = match self.steps[input] {
                Step::Extent(extent) => &kernel.extents[extent],
                Step::Argument(parameter) => parameter_name(kernel, parameter),
                _ => return None,
            };
            Some(format!("`{name}` = {}", number(slots[input]?)))
        };
        self.inputs(slot).into_iter().filter_map(describe).collect::<Vec<_>>().join(", ")
    }

    /// The steps without operands that `slot` depends on, in order.
    fn inputs(&self, slot: Slot) -> Vec<Slot> {
        let mut needed = vec![false; slot + 1];
        needed[slot] = true;
        for place in (0..=slot).rev() {
            if let Step::Map(_, operands) = &self.steps[place]
                && std::mem::take(&mut needed[place])
            {
                operands.iter().for_each(|&operand| needed[operand] = true);
            }
        }
        (0..=slot).filter(|&place| needed[place]).collect()
    }
}

/// Where the known operands decide the result, the others may be missing.
#[inline]
fn apply(op: Elementwise, operands: &[Slot], slots: &[Option<Scalar>]) -> Option<Scalar> {
    let operand = |place: usize| slots[operands[place]];
    match op {
        Elementwise::Select => return operand(if operand(0)?.bits() != 0 { 1 } else { 2 }),
        Elementwise::Binary(logic @ (BinaryOp::And | BinaryOp::Or)) => {
            let decisive = Some(Scalar::from(logic == BinaryOp::Or));
            if operand(0) == decisive || operand(1) == decisive {
                return decisive;
            }
        }
        _ => {}
    }
    let mut values = [operand(0)?; 3];
    for (place, value) in values.iter_mut().enumerate().take(operands.len()).skip(1) {
        *value = operand(place)?;
    }
    if values[0].dtype() == DType::I64 && overflows(op, values.map(as_i64)) {
        return None;
    }
    Some(evaluate(op, &values[..operands.len()]))
}

#[inline]
fn overflows(op: Elementwise, [first, second, third]: [i64; 3]) -> bool {
    let exact = match op {
        Elementwise::Unary(UnaryOp::Neg | UnaryOp::Abs) => first.checked_neg(),
        Elementwise::Binary(BinaryOp::Add) => first.checked_add(second),
        Elementwise::Binary(BinaryOp::Sub) => first.checked_sub(second),
        Elementwise::Binary(BinaryOp::Mul) => first.checked_mul(second),
        Elementwise::Binary(BinaryOp::Div) if second != 0 => first.checked_div(second),
        Elementwise::Binary(BinaryOp::Shl) => {
            return !(0..64).contains(&second) || (first << second) >> second != first;
        }
        Elementwise::MulAdd => first.checked_mul(second).and_then(|product| product.checked_add(third)),
        _ => return false,
    };
    exact.is_none()
}
