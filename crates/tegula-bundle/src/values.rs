//! Carries out the steps that have no effect.

use tegula_ir::scalar::evaluate;
use tegula_ir::{Argument, BinaryOp, CompareOp, DType, Elementwise, Scalar, TensorArgument};

use crate::{Step, Value};

/// The stack of one launch. It is reused, so that a warm launch allocates nothing.
#[derive(Clone, Debug, Default)]
pub struct Values {
    stack: Vec<Scalar>,
}

impl Values {
    /// Starts afresh with a guard of a bundle that has been read, on arguments that suit its signature.
    #[inline]
    pub fn admit(&mut self, guard: &[Step], arguments: &[Argument<'_>], extents: &[i64]) -> bool {
        self.stack.clear();
        for step in guard {
            match *step {
                Step::Need(condition) if self.bits(condition) == 0 => return false,
                _ => self.compute(step, arguments, extents),
            }
        }
        true
    }

    /// Pushes the value of a step that only computes, and ignores any other.
    #[inline]
    pub fn compute(&mut self, step: &Step, arguments: &[Argument<'_>], extents: &[i64]) {
        let of_tensor = |number: usize, read: &dyn Fn(&TensorArgument<'_>) -> i64| match &arguments[number] {
            Argument::Tensor(tensor) => Scalar::from(read(tensor)),
            Argument::Scalar(scalar) => *scalar,
        };
        let value = match *step {
            Step::Constant(dtype, bits) => Scalar::from_bits(dtype.0, bits),
            Step::Extent(extent) => extents[extent].into(),
            Step::Scalar(number) | Step::Address(number) => {
                of_tensor(number, &|tensor| tensor.address.expose_provenance() as i64)
            }
            Step::Length(number, dimension) => of_tensor(number, &|tensor| tensor.shape[dimension] as i64),
            Step::Stride(number, dimension) => of_tensor(number, &|tensor| tensor.strides[dimension] as i64),
            Step::Apply(op, ref operands) => self.apply(op.0, operands),
            _ => return,
        };
        self.stack.push(value);
    }

    /// The bits of a value, extended with zeros.
    #[inline]
    pub fn bits(&self, value: Value) -> u64 {
        self.stack[value].bits()
    }

    #[inline]
    pub fn push(&mut self, integer: i64) {
        self.stack.push(integer.into());
    }

    /// Pops whatever `block` pushes.
    #[inline]
    pub fn scoped<R>(&mut self, block: impl FnOnce(&mut Self) -> R) -> R {
        let depth = self.stack.len();
        let result = block(self);
        self.stack.truncate(depth);
        result
    }

    #[inline]
    fn apply(&self, op: Elementwise, operands: &[Value]) -> Scalar {
        if let [left, right] = *operands
            && let Some(result) = quickly(op, self.stack[left], self.stack[right])
        {
            return result;
        }
        let mut values = [self.stack[operands[0]]; 3];
        for (value, &operand) in values.iter_mut().zip(operands) {
            *value = self.stack[operand];
        }
        evaluate(op, &values[..operands.len()])
    }
}

/// What guards mostly do, without the wide arithmetic that serves every type.
#[inline]
fn quickly(op: Elementwise, left: Scalar, right: Scalar) -> Option<Scalar> {
    let (x, y) = (left.bits().cast_signed(), right.bits().cast_signed());
    Some(match (left.dtype(), op) {
        (DType::I64, Elementwise::Binary(BinaryOp::Add)) => x.wrapping_add(y).into(),
        (DType::I64, Elementwise::Binary(BinaryOp::Mul)) => x.wrapping_mul(y).into(),
        (DType::I64, Elementwise::Compare(CompareOp::Eq)) => (x == y).into(),
        (DType::I64, Elementwise::Compare(CompareOp::Le)) => (x <= y).into(),
        (DType::Bool, Elementwise::Binary(BinaryOp::Or)) => (x | y != 0).into(),
        _ => return None,
    })
}
