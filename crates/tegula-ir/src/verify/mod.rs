//! Checks that a kernel is well formed. A failure is a fault in the builder or in a rewrite.

mod types;

use cranelift_entity::EntitySet;

use crate::{
    Axis, AxisOrigin, DType, Diagnostic, DiagnosticKind, Kernel, OpId, OpKind, Param, Region, Scalar, Source,
    Split, TensorRole, Value,
};

/// Checks scopes, types and axes throughout `kernel`. Table entries that no region reaches are ignored.
pub fn verify(kernel: &Kernel) -> Result<(), Diagnostic> {
    let mut verifier = Verifier {
        kernel,
        current: None,
        placed: EntitySet::new(),
        defined: EntitySet::new(),
        visible: EntitySet::new(),
        visible_in_order: Vec::new(),
        uniform: EntitySet::new(),
        depth: 0,
    };
    verifier.check_kernel().map_err(|fault| {
        let message = format!("the IR of `{}` is malformed: {fault}", kernel.name);
        match verifier.current.map(|op| &kernel.ops[op]) {
            Some(op) => {
                let message = format!("{message}, in {:?} = {:?}", op.results, op.kind);
                Diagnostic::new(DiagnosticKind::Internal, message).at(&op.location)
            }
            None => Diagnostic::new(DiagnosticKind::Internal, message),
        }
    })
}

/// The error says what is wrong; [`verify`] adds where.
type Checked<T = ()> = Result<T, String>;

macro_rules! ensure {
    ($condition:expr, $($fault:tt)+) => {
        if !$condition {
            return Err(format!($($fault)+));
        }
    };
}
use ensure;

struct Verifier<'a> {
    kernel: &'a Kernel,
    current: Option<OpId>,
    placed: EntitySet<OpId>,
    defined: EntitySet<Value>,
    visible: EntitySet<Value>,
    visible_in_order: Vec<Value>,
    /// The launch-uniform values that the top-level body defines.
    uniform: EntitySet<Value>,
    depth: usize,
}

impl Verifier<'_> {
    fn check_kernel(&mut self) -> Checked {
        let kernel = self.kernel;
        ensure!(kernel.body.params.is_empty(), "the top-level body has parameters");
        ensure!(kernel.body.results.is_empty(), "the top-level body has results");
        self.check_ops(&kernel.body)?;
        self.check_signature()?;
        kernel.requirements.iter().try_for_each(|needed| self.check_uniform(needed.condition, DType::Bool))
    }

    fn check_signature(&self) -> Checked {
        let kernel = self.kernel;
        let times_passed = |param| kernel.params.iter().filter(|&&passed| passed == param).count();
        let mut bound = EntitySet::new();
        for (id, tensor) in &kernel.tensors {
            let (name, is_param) = (&tensor.name, tensor.role != TensorRole::Scratch);
            let count = times_passed(Param::Tensor(id));
            ensure!(count == usize::from(is_param), "{:?} `{name}` is passed {count} times", tensor.role);
            for &length in &tensor.shape {
                self.check_uniform(length, DType::I64)?;
                // A rewrite may have made a length a formula, as it does to count a packed tensor's bytes.
                let (mut parts, mut seen) = (Vec::from_iter(is_param.then_some(length)), EntitySet::new());
                while let Some(part) = parts.pop() {
                    match kernel.definition(part).filter(|_| seen.insert(part)) {
                        Some(OpKind::Extent(extent)) => _ = bound.insert(*extent),
                        other => parts.extend(other.into_iter().flat_map(OpKind::operands)),
                    }
                }
            }
        }
        for (id, scalar) in &kernel.scalars {
            let count = times_passed(Param::Scalar(id));
            ensure!(count == 1, "scalar `{}` is passed {count} times", scalar.name);
        }
        for (id, name) in &kernel.extents {
            ensure!(bound.contains(id), "no parameter binds the extent `{name}`");
        }
        Ok(())
    }

    fn check_uniform(&self, value: Value, dtype: DType) -> Checked {
        ensure!(self.uniform.contains(value), "{value} is not a launch-uniform value of the top-level body");
        types::check_scalar(self.kernel, value, dtype)
    }

    fn check_ops(&mut self, region: &Region) -> Checked {
        let enclosing = self.current;
        for &id in &region.ops {
            self.current = Some(id);
            self.check_op(id)?;
        }
        self.current = enclosing;
        region.results.iter().try_for_each(|&result| self.check_visible(result))
    }

    fn check_op(&mut self, id: OpId) -> Checked {
        let kernel = self.kernel;
        let op = &kernel.ops[id];
        ensure!(self.placed.insert(id), "{id} is placed twice");
        let operands = op.kind.operands();
        operands.iter().try_for_each(|&operand| self.check_visible(operand))?;
        op.kind.splits().iter().try_for_each(|split| self.check_axis(split.span))?;
        kernel.union_of_axes(op.results.iter().copied()).iter().try_for_each(|axis| self.check_axis(axis))?;
        types::check_op(kernel, op)?;
        for (number, region) in op.kind.regions().into_iter().enumerate() {
            self.check_region(region, if number == 0 { op.kind.splits() } else { &[] })?;
        }

        let is_uniform = op.kind.is_uniform_given(|operand| self.uniform.contains(operand));
        for &result in &op.results {
            self.define(result, Source::Result(id))?;
            if is_uniform && self.depth == 0 {
                self.uniform.insert(result);
            }
        }
        Ok(())
    }

    fn check_region(&mut self, region: &Region, splits: &[Split]) -> Checked {
        let outer_values = self.visible_in_order.len();
        self.depth += 1;
        splits.iter().try_for_each(|split| self.define_block(split))?;
        region.params.iter().try_for_each(|&param| self.define(param, Source::Carry))?;
        self.check_ops(region)?;
        self.depth -= 1;
        for value in self.visible_in_order.drain(outer_values..) {
            self.visible.remove(value);
        }
        Ok(())
    }

    fn define_block(&mut self, &Split { span, block, number }: &Split) -> Checked {
        let definition = &self.kernel.axes[block];
        let AxisOrigin::Block { parent, pinned } = definition.origin else {
            return Err(format!("a loop defines {block}, which is not a block"));
        };
        ensure!(parent == span, "{block} is a block of {parent}, but its loop cuts {span}");
        ensure!(pinned != Some(0), "{block} is pinned to no positions");
        for (value, source) in [
            (definition.start, Source::BlockStart(block)),
            (definition.end, Source::BlockEnd(block)),
            (number, Source::BlockNumber(block)),
        ] {
            types::check_scalar(self.kernel, value, DType::I64)?;
            self.define(value, source)?;
        }
        Ok(())
    }

    fn define(&mut self, value: Value, source: Source) -> Checked {
        let recorded = self.kernel.values[value].source;
        ensure!(recorded == source, "{value} comes from {source:?}, but its entry says {recorded:?}");
        ensure!(self.defined.insert(value), "{value} is defined twice");
        self.visible.insert(value);
        self.visible_in_order.push(value);
        Ok(())
    }

    fn check_visible(&self, value: Value) -> Checked {
        ensure!(self.visible.contains(value), "{value} is used out of scope or before its definition");
        Ok(())
    }

    fn check_axis(&self, axis: Axis) -> Checked {
        for (generation, ancestor) in self.kernel.lineage(axis).enumerate() {
            ensure!(generation < self.kernel.axes.len(), "{axis} descends from a cycle of axes");
            let name = &self.kernel.axes[ancestor].name;
            self.check_bounds(ancestor).map_err(|fault| format!("axis {ancestor} (`{name}`): {fault}"))?;
        }
        Ok(())
    }

    fn check_bounds(&self, axis: Axis) -> Checked {
        let kernel = self.kernel;
        let definition = &kernel.axes[axis];
        let (start, end) = (definition.start, definition.end);
        for bound in [start, end] {
            self.check_visible(bound)?;
            types::check_scalar(kernel, bound, DType::I64)?;
        }
        match definition.origin {
            AxisOrigin::Whole => {
                ensure!(
                    kernel.as_constant(start) == Some(Scalar::zero(DType::I64)),
                    "it does not start at 0"
                );
                self.check_uniform(end, DType::I64)?;
            }
            AxisOrigin::Alias(parent) => {
                let parent = &kernel.axes[parent];
                ensure!((start, end) == (parent.start, parent.end), "its bounds are not its parent's");
            }
            AxisOrigin::Range(_) => {}
            AxisOrigin::Block { .. } => {
                let sources = [start, end].map(|bound| kernel.values[bound].source);
                let expected = [Source::BlockStart(axis), Source::BlockEnd(axis)];
                ensure!(sources == expected, "no loop defines its bounds");
            }
        }
        Ok(())
    }
}
