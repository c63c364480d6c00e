//! A kernel as text.
//!
//! The text is also the key of the compile cache. Kernels that differ in meaning print differently, and neither
//! source locations nor unreachable operations appear.

mod names;

use std::fmt::{self, Write};

use cranelift_entity::SecondaryMap;

use self::names::{Names, spell};
use crate::{
    Access, Axis, AxisOrigin, AxisSet, Combination, DType, Elementwise, ExtentId, Kernel, Op, OpKind, Param,
    Region, Scalar, ScalarId, Split, TensorId, TensorRole, Value,
};

impl fmt::Display for Kernel {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        Printer::new(self, out).print()
    }
}

struct Printer<'a, W> {
    kernel: &'a Kernel,
    out: W,
    depth: usize,
    numbers: SecondaryMap<Value, Option<usize>>,
    axes: Names<Axis>,
    extents: Names<ExtentId>,
    scalars: Names<ScalarId>,
    tensors: Names<TensorId>,
}

impl<'a, W: Write> Printer<'a, W> {
    fn new(kernel: &'a Kernel, out: W) -> Self {
        Self {
            kernel,
            out,
            depth: 0,
            numbers: number_values(kernel),
            axes: Names::of([]),
            extents: Names::of(&kernel.extents),
            scalars: Names::of(kernel.scalars.iter().map(|(id, scalar)| (id, &scalar.name))),
            tensors: Names::of(kernel.tensors.iter().map(|(id, tensor)| (id, &tensor.name))),
        }
    }

    fn print(mut self) -> fmt::Result {
        let kernel = self.kernel;
        let extents = list(kernel.extents.keys().map(|extent| self.extents.get(extent)));
        let params = list(kernel.params.iter().map(|param| match *param {
            Param::Tensor(tensor) => format!("@{}", self.tensors.get(tensor)),
            Param::Scalar(scalar) => self.scalars.get(scalar).to_owned(),
        }));
        self.line(&format!("kernel {}<{extents}>({params}) {{", spell(&kernel.name)))?;
        self.depth += 1;
        self.declarations()?;
        self.depth -= 1;
        self.region(&kernel.body)?;
        self.line("}")
    }

    fn declarations(&mut self) -> fmt::Result {
        let kernel = self.kernel;
        for (id, tensor) in &kernel.tensors {
            let role = match tensor.role {
                TensorRole::Input => "input",
                TensorRole::Output => "output",
                TensorRole::Scratch => "scratch",
            };
            let (name, shape) = (self.tensors.get(id), self.values(&tensor.shape));
            self.line(&format!("{role} @{name}: {}[{shape}]", tensor.dtype))?;
        }
        for (id, scalar) in &kernel.scalars {
            self.line(&format!("scalar {}: {}", self.scalars.get(id), scalar.dtype))?;
        }
        for requirement in &kernel.requirements {
            self.line(&format!("require {}, {:?}", self.value(requirement.condition), requirement.message))?;
        }
        Ok(())
    }

    fn line(&mut self, text: &str) -> fmt::Result {
        writeln!(self.out, "{:indent$}{text}", "", indent = 2 * self.depth)
    }

    fn region(&mut self, region: &Region) -> fmt::Result {
        self.depth += 1;
        for &op in &region.ops {
            self.op(&self.kernel.ops[op])?;
        }
        if !region.results.is_empty() {
            self.line(&format!("yield {}", self.values(&region.results)))?;
        }
        self.depth -= 1;
        Ok(())
    }

    fn op(&mut self, op: &Op) -> fmt::Result {
        let kernel = self.kernel;
        let spans = op.kind.splits().iter().map(|split| split.span);
        for axis in kernel.union_of_axes(op.results.iter().copied()).iter().chain(spans) {
            self.declare_axis(axis)?;
        }
        for split in op.kind.splits() {
            self.axes.add(split.block, &kernel.axes[split.block].name);
        }

        let results = list(op.results.iter().map(|&result| self.typed_value(result)));
        let equals = if results.is_empty() { "" } else { " = " };
        let regions = op.kind.regions();
        let brace = if regions.is_empty() { "" } else { " {" };
        self.line(&format!("{results}{equals}{}{brace}", self.operation(&op.kind)))?;
        for (place, region) in regions.iter().enumerate() {
            self.region(region)?;
            let between = match &op.kind {
                OpKind::Serial { merge: Some(merge), .. } => {
                    format!("}} merge {} {{", self.values(&merge.params))
                }
                _ => "} else {".to_owned(),
            };
            self.line(if place + 1 < regions.len() { &between } else { "}" })?;
        }
        Ok(())
    }

    /// No operation defines a whole axis, an alias or a range, so each is shown just before its first use.
    fn declare_axis(&mut self, axis: Axis) -> fmt::Result {
        let kernel = self.kernel;
        let unseen: Vec<Axis> = kernel.lineage(axis).take_while(|&axis| !self.axes.contains(axis)).collect();
        for axis in unseen.into_iter().rev() {
            self.axes.add(axis, &kernel.axes[axis].name);
            let origin = match kernel.axes[axis].origin {
                AxisOrigin::Whole => "whole".to_owned(),
                AxisOrigin::Alias(parent) => format!("alias of {}", self.axes.get(parent)),
                AxisOrigin::Range(parent) => format!("range of {}", self.axes.get(parent)),
                AxisOrigin::Block { parent, .. } => format!("block of {}", self.axes.get(parent)),
            };
            self.line(&format!("axis {} = {}, {origin}", self.axes.get(axis), self.bounds(axis)))?;
        }
        Ok(())
    }

    fn operation(&self, kind: &OpKind) -> String {
        let operands = self.values(&kind.operands());
        let reversed = |reverse: &bool| if *reverse { " reversed" } else { "" };
        match kind {
            OpKind::Constant(constant) => format!("constant {}", literal(*constant)),
            OpKind::Extent(extent) => format!("extent {}", self.extents.get(*extent)),
            OpKind::Argument(scalar) => format!("argument {}", self.scalars.get(*scalar)),
            OpKind::Index(axis) => format!("index {}", self.axes.get(*axis)),
            OpKind::Broadcast(_) => format!("broadcast {operands}"),
            OpKind::Map(op, _) => format!("{} {operands}", mnemonic(*op)),
            OpKind::Load { access, fill: None } => format!("load {}", self.access(access)),
            OpKind::Load { access, fill: Some(fill) } => {
                format!("load {} else {}", self.access(access), self.value(*fill))
            }
            OpKind::Store { access, value, write } => {
                let verb = match write {
                    crate::Write::Exclusive => "store".to_owned(),
                    crate::Write::Scatter => "scatter".to_owned(),
                    crate::Write::Atomic(op) => format!("atomic {}", snake_case(op)),
                };
                format!("{verb} {} to {}", self.value(*value), self.access(access))
            }
            OpKind::Reduce { op, axes, .. } => {
                format!("reduce {} {operands} over {}", snake_case(op), self.axis_set(axes))
            }
            OpKind::Scan { op, axis, reverse, .. } => {
                format!(
                    "scan {} {operands} along {}{}",
                    snake_case(op),
                    self.axes.get(*axis),
                    reversed(reverse)
                )
            }
            OpKind::Mma { .. } => format!("mma {operands}"),
            OpKind::Gather { axis, .. } => format!("gather {operands} along {}", self.axes.get(*axis)),
            OpKind::Order { axis, ranks, .. } => {
                format!("order {operands} along {} into {}", self.axes.get(*axis), self.axes.get(*ranks))
            }
            OpKind::Combine { axis, form, join, .. } => {
                let (axis, params) = (self.axes.get(*axis), self.values(&join.params));
                match form {
                    Combination::Reduce { .. } => format!("reduce {operands} over {axis} joining {params}"),
                    Combination::Scan { reverse } => {
                        format!("scan {operands} along {axis}{} joining {params}", reversed(reverse))
                    }
                }
            }
            OpKind::Debug { text, asserts: true, .. } => format!("assert {operands}, {text:?}"),
            OpKind::Debug { text, .. } => format!("print {operands}, {text:?}"),
            OpKind::Parallel { splits, .. } => {
                format!("parallel {}", list(splits.iter().map(|split| self.split(split))))
            }
            OpKind::Serial { split, reverse, init, body, .. } => {
                let carries = body.params.iter().zip(init).map(|(&param, &init)| {
                    format!(", carry {} from {}", self.value(param), self.value(init))
                });
                format!("serial {}{}{}", self.split(split), reversed(reverse), carries.collect::<String>())
            }
            OpKind::If { .. } => format!("if {operands}"),
        }
    }

    fn split(&self, split: &Split) -> String {
        let pin = match self.kernel.axes[split.block].origin {
            AxisOrigin::Block { pinned: Some(size), .. } => format!(" by {size}"),
            _ => String::new(),
        };
        let (block, span) = (self.axes.get(split.block), self.axes.get(split.span));
        format!("{block} = {} #{} of {span}{pin}", self.bounds(split.block), self.value(split.number))
    }

    fn access(&self, access: &Access) -> String {
        let mask = access.mask.map(|mask| format!(" if {}", self.value(mask))).unwrap_or_default();
        format!("@{}[{}]{mask}", self.tensors.get(access.tensor), self.values(&access.index))
    }

    fn bounds(&self, axis: Axis) -> String {
        let axis = &self.kernel.axes[axis];
        format!("{}..{}", self.value(axis.start), self.value(axis.end))
    }

    fn axis_set(&self, axes: &AxisSet) -> String {
        format!("({})", list(axes.iter().map(|axis| self.axes.get(axis))))
    }

    fn typed_value(&self, value: Value) -> String {
        let axes = self.kernel.axes_of(value);
        let axes = if axes.is_empty() { String::new() } else { self.axis_set(axes) };
        format!("{}: {}{axes}", self.value(value), self.kernel.dtype(value))
    }

    fn values(&self, values: &[Value]) -> String {
        list(values.iter().map(|&value| self.value(value)))
    }

    /// A value that nothing defines keeps the name that the verifier's complaint has for it.
    fn value(&self, value: Value) -> String {
        self.numbers[value].map_or_else(|| value.to_string(), |number| format!("%{number}"))
    }
}

/// Numbers the values in the order of their definitions.
fn number_values(kernel: &Kernel) -> SecondaryMap<Value, Option<usize>> {
    let mut defined = Vec::new();
    kernel.walk(&kernel.body, &mut |_, op| {
        defined.extend(&op.results);
        for split in op.kind.splits() {
            let block = &kernel.axes[split.block];
            defined.extend([block.start, block.end, split.number]);
        }
        defined.extend(op.kind.regions().iter().flat_map(|region| &region.params));
    });
    defined.into_iter().zip((0..).map(Some)).collect()
}

/// Exact: Rust prints the shortest text that reads back as the same float, and all else shows its bits.
fn literal(constant: Scalar) -> String {
    let bits = constant.bits();
    let (single, double) = (f32::from_bits(bits as u32), f64::from_bits(bits));
    match (constant.dtype(), constant.as_integer()) {
        (DType::Bool, _) => (bits != 0).to_string(),
        (_, Some(integer)) => integer.to_string(),
        (DType::F32, _) if !single.is_nan() => format!("{single:?}"),
        (DType::F64, _) if !double.is_nan() => format!("{double:?}"),
        _ => format!("{bits:#x}"),
    }
}

/// The target of a cast is the type of its result.
fn mnemonic(op: Elementwise) -> String {
    match op {
        Elementwise::Unary(op) => snake_case(&op),
        Elementwise::Binary(op) => snake_case(&op),
        Elementwise::Compare(op) => snake_case(&op),
        Elementwise::Math(function) => format!("math.{}", snake_case(&function)),
        Elementwise::MulAdd | Elementwise::Select => snake_case(&op),
        Elementwise::Cast(_) => "cast".to_owned(),
        Elementwise::SaturatingCast(_) => "saturating_cast".to_owned(),
        Elementwise::Bitcast(_) => "bitcast".to_owned(),
    }
}

fn snake_case(variant: &impl fmt::Debug) -> String {
    let mut name = String::new();
    for letter in format!("{variant:?}").chars() {
        if letter.is_uppercase() && !name.is_empty() {
            name.push('_');
        }
        name.push(letter.to_ascii_lowercase());
    }
    name
}

fn list<S: std::borrow::Borrow<str>>(items: impl Iterator<Item = S>) -> String {
    items.collect::<Vec<_>>().join(", ")
}
