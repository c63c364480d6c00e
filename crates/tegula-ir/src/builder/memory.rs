//! Loads and stores.

use super::{Builder, Checked};
use crate::{Access, Axis, AxisSet, DType, OpKind, ReduceOp, TensorDef, TensorId, TensorRole, Value, Write};

/// The index for one dimension of a tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subscript {
    /// A bare axis or block, standing for its positions.
    Axis(Axis),
    /// A tile of any integer type.
    Tile(Value),
}

impl From<Axis> for Subscript {
    fn from(axis: Axis) -> Self {
        Self::Axis(axis)
    }
}

impl From<Value> for Subscript {
    fn from(value: Value) -> Self {
        Self::Tile(value)
    }
}

impl Builder {
    /// Reads `tensor`. Gives `fill`, or zero, outside it and where `mask` is false.
    pub fn load(
        &mut self,
        tensor: TensorId,
        index: &[Subscript],
        mask: Option<Value>,
        fill: Option<Value>,
    ) -> Value {
        self.attempt_tile(|builder| {
            let access = builder.access(tensor, index, mask)?;
            if let Some(fill) = fill {
                builder.check_element(tensor, builder.check_value(fill)?, "fill")?;
            }
            let kind = OpKind::Load { access, fill };
            let axes = builder.kernel.union_of_axes(kind.operands());
            Ok(builder.emit(kind, builder.kernel.tensors[tensor].dtype, axes))
        })
    }

    /// Writes `value` to `tensor`, inside it and where `mask` is true.
    pub fn store(&mut self, tensor: TensorId, index: &[Subscript], value: Value, mask: Option<Value>) {
        self.write(Write::Exclusive, tensor, index, value, mask);
    }

    /// A store, a scatter or an atomic update.
    pub fn write(
        &mut self,
        write: Write,
        tensor: TensorId,
        index: &[Subscript],
        value: Value,
        mask: Option<Value>,
    ) {
        self.attempt((), |builder| {
            let access = builder.access(tensor, index, mask)?;
            builder.check_writable(tensor, write)?;
            let axes = builder.kernel.union_of_axes(access.index.iter().copied());
            let merged_axes = builder.merge_partial(value, write, &axes)?;
            builder.check_element(tensor, builder.check_scope(value)?, "value")?;
            for &subscript in &access.index {
                builder.check_hides_blocking(subscript, "the index of this store")?;
            }
            builder.check_axis_count(&axes)?;
            for (operand, what) in [(Some(value), "the stored value"), (mask, "the mask of this store")] {
                let Some(operand) = operand else { continue };
                builder.check_no_extra_axes(operand, &axes, what, "the index")?;
                builder.check_hides_blocking(operand, what)?;
            }
            builder.check_write_follows_blocks(
                &builder.kernel.tensors[tensor].name,
                &axes.union(&merged_axes),
            )?;
            builder.place(OpKind::Store { access, value, write }, &[], builder.location.clone());
            Ok(())
        });
    }

    fn check_writable(&self, tensor: TensorId, write: Write) -> Checked<()> {
        let TensorDef { name, dtype, role, .. } = &self.kernel.tensors[tensor];
        if *role == TensorRole::Input {
            return Err(self
                .error(format!("`{name}` is an input, so it cannot be written"))
                .with_help("declare it as an output"));
        }
        self.check_outside_fold(name)?;
        let Write::Atomic(op) = write else { return Ok(()) };
        if !matches!(op, ReduceOp::Sum | ReduceOp::Max | ReduceOp::Min) {
            return Err(self.error("an atomic update takes a sum, a maximum or a minimum"));
        }
        if dtype.bits() < if dtype.is_float() { 16 } else { 32 } {
            return Err(self
                .error(format!("`{name}` holds `{dtype}`, which cannot be updated atomically"))
                .with_help("use an integer of at least 32 bits, or a float of at least 16"));
        }
        Ok(())
    }

    /// Checks that `value`, which is `what`, can be broadcast to the `axes` of `target`.
    pub(super) fn check_no_extra_axes(
        &self,
        value: Value,
        axes: &AxisSet,
        what: &str,
        target: &str,
    ) -> Checked<()> {
        let extra = self.kernel.axes_of(value).difference(axes);
        if extra.is_empty() {
            return Ok(());
        }
        Err(self.error(format!("{what} has {}, which {target} lacks", self.describe_all(&extra))).with_help(
            format!(
                "{target} has {}; add what is missing there, or reduce over it first",
                self.describe_all(axes)
            ),
        ))
    }

    fn access(&mut self, tensor: TensorId, index: &[Subscript], mask: Option<Value>) -> Checked<Access> {
        let definition = self.kernel.tensors.get(tensor).ok_or_else(|| self.foreign("tensor"))?;
        let (name, rank) = (&definition.name, definition.shape.len());
        if index.len() != rank {
            return Err(self
                .error(format!("`{name}` has rank {rank}, but this index has rank {}", index.len()))
                .with_related(&definition.location, "declared here")
                .with_help("give one integer tile, axis or block for each dimension"));
        }
        let mut access = Access { tensor, index: Default::default(), mask };
        for (dimension, &subscript) in index.iter().enumerate() {
            access.index.push(match subscript {
                Subscript::Tile(value) => self.position(value, "an index")?,
                Subscript::Axis(axis) => self.bare_subscript(axis, &index[..dimension])?,
            });
        }
        if let Some(mask) = mask {
            self.check_bool(mask, "a mask")?;
        }
        Ok(access)
    }

    fn bare_subscript(&mut self, axis: Axis, earlier: &[Subscript]) -> Checked<Value> {
        let positions = self.positions(axis)?;
        if earlier.contains(&axis.into()) && !self.axis_facts[axis].single_index {
            return Err(self.error(format!("{} indexes two dimensions at once", self.describe(axis))).with_help(
                "for every pair of positions, use an `alias()` in one of them; for the diagonal, use `index()`",
            ));
        }
        Ok(positions)
    }

    fn check_element(&self, tensor: TensorId, given: DType, what: &str) -> Checked<()> {
        let definition = &self.kernel.tensors[tensor];
        if given == definition.dtype {
            return Ok(());
        }
        Err(self
            .error(format!("`{}` holds `{}`, but the {what} is `{given}`", definition.name, definition.dtype))
            .with_help(format!("there are no implicit conversions; `cast` the {what}")))
    }
}
