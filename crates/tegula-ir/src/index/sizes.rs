//! The lengths of tensors and of whole axes: what every launch checks of them, and the analyses rely on.

use cranelift_entity::EntitySet;

use crate::{AxisOrigin, BinaryOp, Elementwise, Kernel, OpKind, Value};

/// No dimension of a tensor, and no axis, is longer.
pub const MAX_SIZE: i64 = 1 << 48;

/// A launch goes ahead only if every size lies in `0..=MAX_SIZE`, and no sum, difference, product or negation
/// that goes into one overflows.
#[derive(Clone, Debug)]
pub struct Sizes {
    sizes: EntitySet<Value>,
    ingredients: EntitySet<Value>,
}

impl Sizes {
    pub fn of(kernel: &Kernel) -> Self {
        let dimensions = kernel.tensors.values().flat_map(|tensor| tensor.shape.iter().copied());
        let lengths =
            kernel.axes.values().filter(|axis| axis.origin == AxisOrigin::Whole).map(|axis| axis.end);
        let mut pending: Vec<Value> = dimensions.chain(lengths).collect();
        let (mut sizes, mut ingredients) = (EntitySet::new(), EntitySet::new());
        sizes.extend(pending.iter().copied());
        while let Some(value) = pending.pop() {
            if ingredients.insert(value)
                && let Some(OpKind::Map(op, operands)) = kernel.definition(value)
                && needs_every_operand(*op)
            {
                pending.extend(operands);
            }
        }
        Self { sizes, ingredients }
    }

    pub fn contains(&self, value: Value) -> bool {
        self.sizes.contains(value)
    }

    /// Whether `value` is a size or is always needed to work one out.
    pub fn depend_on(&self, value: Value) -> bool {
        self.ingredients.contains(value)
    }
}

/// An overflow in an operand that does not decide the result is no reason to refuse a launch.
fn needs_every_operand(op: Elementwise) -> bool {
    !matches!(op, Elementwise::Select | Elementwise::Binary(BinaryOp::And | BinaryOp::Or))
}
