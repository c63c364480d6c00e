//! What a launch passes and checks: extents, tensors, scalars and requirements.

use cranelift_entity::packed_option::ReservedValue;

use super::{Builder, Checked};
use crate::{
    Axis, AxisOrigin, AxisSet, BinaryOp, CompareOp, DType, Diagnostic, DiagnosticKind, OpKind, Param,
    Requirement, ScalarDef, TensorDef, TensorId, TensorRole, Value,
};

impl Builder {
    /// The whole axis that the signature calls `name`. Some parameter must have its length as a dimension.
    pub fn extent(&mut self, name: &str) -> Axis {
        self.attempt(Axis::reserved_value(), |builder| {
            if let Some(&axis) = builder.named_extents.get(name) {
                return Ok(axis);
            }
            builder.check_name_is_free(name)?;
            let extent = builder.kernel.extents.push(name.to_owned());
            let end = builder.emit(OpKind::Extent(extent), DType::I64, AxisSet::new());
            let axis = builder.add_whole_axis(name, end);
            builder.named_extents.insert(name.to_owned(), axis);
            Ok(axis)
        })
    }

    /// Stands for an axis that only absent optional arguments have. Any use of it is a mistake.
    pub fn absent_extent(&mut self, name: &str) -> Axis {
        self.attempt(Axis::reserved_value(), |builder| {
            let end = builder.emit_constant(0_i64);
            let axis = builder.add_whole_axis(name, end);
            builder.axis_facts[axis].absent = true;
            Ok(axis)
        })
    }

    /// A quotient within a parameter's shape, where the launch must leave no remainder. `text` is how the
    /// user wrote it.
    pub fn exact_quotient(&mut self, dividend: Value, divisor: Value, text: &str) -> Value {
        self.attempt_tile(|builder| {
            let dividend = builder.uniform_integer(dividend, "an extent")?;
            let divisor = builder.uniform_integer(divisor, "an extent")?;
            let remainder = builder.emit_binary(BinaryOp::Rem, dividend, divisor);
            let exact = builder.emit_compare_with_zero(CompareOp::Eq, remainder);
            builder.add_requirement(exact, format!("the extent `{text}` must divide exactly"));
            Ok(builder.emit_binary(BinaryOp::Div, dividend, divisor))
        })
    }

    /// The next parameter: a tensor whose extents are the launch-uniform integers `shape`.
    pub fn tensor(&mut self, name: &str, dtype: DType, role: TensorRole, shape: &[Value]) -> TensorId {
        self.attempt(TensorId::reserved_value(), |builder| {
            builder.check_name_is_free(name)?;
            builder.add_tensor(name, dtype, role, shape)
        })
    }

    /// The next parameter: a run-time scalar.
    pub fn scalar(&mut self, name: &str, dtype: DType) -> Value {
        self.attempt_tile(|builder| {
            builder.check_name_is_free(name)?;
            let scalar = builder.kernel.scalars.push(ScalarDef { name: name.to_owned(), dtype });
            builder.kernel.params.push(Param::Scalar(scalar));
            Ok(builder.emit(OpKind::Argument(scalar), dtype, AxisSet::new()))
        })
    }

    /// A tensor that lives for one launch and starts as zeros.
    pub fn scratch(&mut self, dtype: DType, axes: &[Axis]) -> TensorId {
        self.attempt(TensorId::reserved_value(), |builder| {
            if !builder.frames.is_empty() {
                return Err(builder.error("`scratch` must be made at the top level of a kernel").with_help(
                    "there is one for the whole launch: make it before the loop or condition, \
                     with a dimension for each program that writes to it",
                ));
            }
            let shape: Vec<_> =
                axes.iter().map(|&axis| builder.scratch_extent(axis)).collect::<Checked<_>>()?;
            let earlier = builder.kernel.tensors.values().filter(|tensor| tensor.role == TensorRole::Scratch);
            let name = format!("scratch{}", earlier.count());
            builder.add_tensor(&name, dtype, TensorRole::Scratch, &shape)
        })
    }

    /// Has the host check `condition` before each launch.
    pub fn require(&mut self, condition: Value, why: &str) {
        self.attempt((), |builder| {
            builder.check_bool(condition, "the condition of `require`")?;
            builder.check_uniform(condition, "the condition of `require`")?;
            if let Some(condition_location) = builder.enclosing_condition() {
                return Err(builder
                    .error(
                        "`require` is checked before the launch, so it cannot be inside `when` or `branch`",
                    )
                    .with_related(condition_location, "inside this condition")
                    .with_help(
                        "move it out, and make the condition part of it: `require(!condition | needed, ..)`",
                    ));
            }
            builder.add_requirement(condition, why.to_owned());
            Ok(())
        });
    }

    /// Checks that the host can work `value` out, and gives it as `i64`.
    pub(super) fn uniform_integer(&mut self, value: Value, what: &str) -> Checked<Value> {
        let value = self.position(value, what)?;
        self.check_uniform(value, what)?;
        Ok(value)
    }

    pub(super) fn check_extents_are_bound(&self) -> Checked<()> {
        let parameters = self.kernel.tensors.values().filter(|tensor| tensor.role != TensorRole::Scratch);
        let dimensions: Vec<Value> = parameters.flat_map(|tensor| tensor.shape.iter().copied()).collect();
        for name in self.kernel.extents.values() {
            let axis = &self.kernel.axes[self.named_extents[name]];
            if !dimensions.contains(&axis.end) {
                let message = format!("no argument gives the extent of `{name}`");
                return Err(Diagnostic::new(DiagnosticKind::Kernel, message)
                    .at(&axis.location)
                    .with_help(format!("some tensor must have `{name}` by itself as a dimension")));
            }
        }
        Ok(())
    }

    fn check_uniform(&self, value: Value, what: &str) -> Checked<()> {
        if self.value_facts[value].uniform {
            return Ok(());
        }
        Err(self.error(format!("{what} must be known before the launch")).with_help(
            "compute it from literals, extents and scalar arguments; \
             `range` and `when` can depend on positions and loaded values",
        ))
    }

    fn check_name_is_free(&self, name: &str) -> Checked<()> {
        let taken = self.named_extents.contains_key(name)
            || self.kernel.tensors.values().any(|tensor| tensor.name == name)
            || self.kernel.scalars.values().any(|scalar| scalar.name == name);
        if taken {
            return Err(self
                .error(format!("`{name}` already names a parameter or an axis"))
                .with_help("rename one of them"));
        }
        Ok(())
    }

    fn scratch_extent(&self, axis: Axis) -> Checked<Value> {
        self.check_axis(axis)?;
        let mut origins = self.kernel.lineage(axis).map(|ancestor| self.kernel.axes[ancestor].origin);
        if origins.all(|origin| matches!(origin, AxisOrigin::Whole | AxisOrigin::Alias(_))) {
            return Ok(self.kernel.axes[axis].end);
        }
        Err(self
            .error(format!("a dimension of `scratch` must be a whole axis, not {}", self.describe(axis)))
            .with_help("use the axis that it came from, or make one with `axis(extent)`"))
    }

    fn add_tensor(
        &mut self,
        name: &str,
        dtype: DType,
        role: TensorRole,
        shape: &[Value],
    ) -> Checked<TensorId> {
        if shape.len() > Self::MAX_RANK {
            let (rank, limit) = (shape.len(), Self::MAX_RANK);
            return Err(self
                .error(format!("`{name}` has {rank} dimensions, and a tensor may have at most {limit}"))
                .with_help("merge dimensions that are always used together"));
        }
        if role != TensorRole::Input {
            self.check_not_read_only(dtype, &format!("`{name}` cannot be written"))?;
        }
        let mut extents = Vec::new();
        for (dimension, &extent) in shape.iter().enumerate() {
            let extent = self.uniform_integer(extent, "an extent")?;
            if !self.value_facts[extent].non_negative {
                let valid = self.emit_compare_with_zero(CompareOp::Ge, extent);
                let message = format!("the extent of dimension {dimension} of `{name}` must not be negative");
                self.add_requirement(valid, message);
            }
            extents.push(extent);
        }
        let location = self.location.clone();
        let definition = TensorDef { name: name.to_owned(), dtype, role, shape: extents, location };
        let tensor = self.kernel.tensors.push(definition);
        if role != TensorRole::Scratch {
            self.kernel.params.push(Param::Tensor(tensor));
        }
        Ok(tensor)
    }

    fn add_requirement(&mut self, condition: Value, message: String) {
        let settled = self.kernel.as_constant(condition) == Some(true.into())
            || self.kernel.requirements.iter().any(|earlier| earlier.condition == condition);
        if !settled {
            let location = self.location.clone();
            self.kernel.requirements.push(Requirement { condition, message, help: None, location });
        }
    }
}
