//! What the host does: it reads the words, sizes the workspace, and runs the control flow around the grids.
//!
//! The host never waits for the GPU. Where a loop or a branch depends on loaded data, it starts every grid that might
//! be needed, and the programs check for themselves.

use std::collections::{BTreeSet, HashMap};

use cranelift_entity::PrimaryMap;
use tegula_ir::{Axis, CompareOp, DType, OpId, OpKind, Param, Split, TensorId, TensorRole, Value};

use super::buffer::Workspace;
use super::scope::{Binding, Scope};
use super::{Entry, Lowering};
use crate::class::{Alignment, Stride, VECTOR_BYTES};
use crate::facts::Facts;
use crate::gpu::Target;
use crate::gpu::outline::{Nest, Step};
use crate::gpu::plan::{NestPlan, Plan};
use crate::machine::gpu::Memory;
use crate::machine::{Builder, Control, Processor, Reg, Type};
use crate::pack::Slots;
use crate::survey::{Survey, cone};

const LINE_BYTES: u64 = 128;

#[derive(Clone)]
pub(super) struct Tensor {
    pub(super) memory: Memory,
    pub(super) base: Reg,
    /// In bytes.
    pub(super) strides: Vec<Reg>,
    /// The shape, with at least one element along each dimension of scratch.
    pub(super) room: Vec<Reg>,
}

#[derive(Clone, Copy)]
pub(super) enum Guard {
    Condition(Value, bool),
    /// The loop must have a step with this number.
    Step {
        split: Split,
        step: Reg,
        reverse: bool,
    },
}

impl<'a> Lowering<'a> {
    pub(super) fn new(
        survey: Survey<'a>,
        target: &'a Target,
        (whole_plan, plan): (&'a Plan, &'a NestPlan),
        crowded: BTreeSet<usize>,
    ) -> Self {
        let kernel = survey.kernel;
        let of_param = |param: &Param| match *param {
            Param::Scalar(scalar) => vec![kernel.scalars[scalar].dtype],
            Param::Tensor(tensor) => vec![DType::I64; kernel.tensors[tensor].shape.len() + 1],
        };
        let dtypes = kernel.extents.keys().map(|_| DType::I64).chain(kernel.params.iter().flat_map(of_param));
        let processor = Processor::Gpu { is_portable: !target.is_nvidia() };
        let (mut code, words) = Builder::new(processor, &dtypes.map(Type::scalar).collect::<Vec<_>>());
        let zero = code.int(0);
        let mut lowering = Self {
            kernel,
            survey,
            target,
            whole_plan,
            plan,
            code,
            tensors: PrimaryMap::new(),
            workspace: Workspace::new(zero, zero),
            scope: Scope::default(),
            guards: Vec::new(),
            exports: HashMap::new(),
            crowded,
            entry: Entry::new(0, zero),
        };
        whole_plan
            .host_blocks
            .iter()
            .for_each(|(&block, &size)| lowering.survey.lengths.set_block(block, size));
        lowering.bind_words(&words);
        lowering
    }

    fn bind_words(&mut self, words: &[Reg]) {
        let (kernel, class, slots) = (self.kernel, self.survey.class, Slots::of(self.kernel));
        let mut sizes = HashMap::<Value, Facts>::new();
        let size = Facts::up_to(tegula_ir::index::MAX_SIZE.cast_unsigned());
        sizes.extend(kernel.axes.keys().map(|axis| (kernel.axes[kernel.root(axis)].end, size)));
        for (id, tensor) in &kernel.tensors {
            for (dimension, &length) in tensor.shape.iter().enumerate() {
                let ends_aligned = class.alignment(kernel, id) == Alignment::StartsAndEnds
                    && class.stride(kernel, id, dimension) == Stride::Unit;
                let known = sizes.entry(length).or_insert(size);
                *known = known.multiple_of(if ends_aligned {
                    VECTOR_BYTES / tensor.dtype.bytes() as u64
                } else {
                    1
                });
            }
        }
        for op in kernel.body.ops.iter().map(|&id| &kernel.ops[id]) {
            let Some(&value) =
                op.results.first().filter(|&&value| self.survey.lengths.is_launch_uniform(value))
            else {
                continue;
            };
            let reg = match op.kind {
                OpKind::Argument(scalar) => words[slots.scalars[scalar]],
                OpKind::Extent(extent) => match class.size(extent).facts() {
                    facts if facts.low == facts.high => self.code.int(facts.low as i64),
                    facts => {
                        self.code.assume(words[extent.as_u32() as usize], facts);
                        words[extent.as_u32() as usize]
                    }
                },
                _ => self.first(value),
            };
            if let Some(&facts) = sizes.get(&value).filter(|_| self.code.as_constant(reg).is_none()) {
                self.code.assume(reg, facts);
            }
            self.scope.bind(value, Binding::Uniform(reg));
        }
        for id in kernel.tensors.keys() {
            let is_passed = kernel.tensors[id].role != TensorRole::Scratch;
            let tensor = self.passed_tensor(id, if is_passed { &words[slots.tensors[id]..] } else { &[] });
            self.tensors.push(tensor);
        }
    }

    /// A scratch tensor has no words, and gets its place later.
    fn passed_tensor(&mut self, id: TensorId, words: &[Reg]) -> Tensor {
        let (kernel, class, definition) = (self.kernel, self.survey.class, &self.kernel.tensors[id]);
        let alignment = Facts::default().multiple_of(if class.alignment(kernel, id) >= Alignment::Starts {
            VECTOR_BYTES
        } else {
            1
        });
        let mut strides = Vec::new();
        for (dimension, &word) in words.iter().skip(1).take(definition.shape.len()).enumerate() {
            strides.push(match class.stride(kernel, id, dimension) {
                Stride::Zero => self.code.int(0),
                Stride::Unit => self.code.size(definition.dtype.bytes() as u64),
                Stride::Least | Stride::Other => word,
            });
            self.code.assume(word, alignment);
        }
        words.first().inspect(|&&base| self.code.assume(base, alignment));
        let (memory, base) = match words.first() {
            Some(&base) => (Memory::Argument(id), base),
            None => (Memory::Workspace, self.workspace.base),
        };
        Tensor {
            memory,
            base,
            strides,
            room: definition.shape.iter().map(|&length| self.first(length)).collect(),
        }
    }

    fn place_scratch(&mut self, id: TensorId) {
        let (mut tensor, one) = (self.tensors[id].clone(), self.code.int(1));
        let mut bytes = self.code.size(self.kernel.tensors[id].dtype.bytes() as u64);
        for length in tensor.room.iter_mut().rev() {
            tensor.strides.insert(0, bytes);
            *length = self.code.max(*length, one);
            let row = self.saturating_product(bytes, *length);
            // A long row that starts on a line of the cache touches the fewest of them.
            bytes = self
                .aligned_up(row, if self.code.facts(row).high > 1024 { LINE_BYTES } else { VECTOR_BYTES });
        }
        tensor.base = self.reserve(bytes).0;
        self.tensors[id] = tensor;
    }

    pub(super) fn run_on_host(&mut self, declared_tensors: usize) {
        self.with_workspace(|this, memory| {
            this.workspace.base = this.code.address_of(memory);
            this.code.assume(this.workspace.base, Facts::default().multiple_of(256));
            let mut zeroed = this.workspace.used;
            for (id, _) in this.kernel.tensors.iter().filter(|(_, tensor)| tensor.role == TensorRole::Scratch)
            {
                this.place_scratch(id);
                if (id.as_u32() as usize) < declared_tensors {
                    zeroed = this.workspace.used;
                }
            }
            this.run_steps(&this.whole_plan.outline.steps);
            (this.workspace.peak, zeroed)
        });
    }

    fn run_steps(&mut self, steps: &[Step]) {
        for (place, step) in steps.iter().enumerate() {
            // The grid before a loop writes its first carry.
            if let Some(Step::Control(id, _)) = steps.get(place + 1) {
                self.make_host_room(*id);
            }
            match step {
                Step::Launch(number) => self.launch_nest(*number),
                Step::Control(id, regions) => {
                    self.make_host_room(*id);
                    self.control(*id, regions);
                }
            }
        }
    }

    fn make_host_room(&mut self, id: OpId) {
        let op = &self.kernel.ops[id];
        for (place, &result) in op.results.iter().enumerate() {
            if matches!(self.scope.binding(result), Binding::Unbound) {
                let buffer = Binding::Memory(self.new_buffer(result, Self::reserve));
                op.kind.regions()[0]
                    .params
                    .get(place)
                    .inspect(|&&carry| self.scope.bind(carry, buffer.clone()));
                self.scope.bind(result, buffer);
            }
        }
    }

    fn control(&mut self, id: OpId, regions: &[Vec<Step>]) {
        match self.kernel.ops[id].kind {
            OpKind::If { condition, .. } if self.host_knows(condition) => {
                let condition = self.first(condition);
                self.branch(condition, |this, taken| {
                    this.scoped(|this| this.run_steps(&regions[usize::from(!taken)]));
                    Vec::new()
                });
            }
            OpKind::If { condition, .. } => {
                for (steps, taken) in regions.iter().zip([true, false]) {
                    self.run_guarded(Guard::Condition(condition, taken), steps);
                }
            }
            OpKind::Serial { split, reverse, .. } => {
                let is_known = self.host_knows_axis(split.span);
                let length = if is_known { self.length(split.span) } else { self.capacity(split.span) };
                let (zero, count) = (self.code.int(0), self.pieces(length, self.block_size(split)));
                self.for_range((zero, count), 1, |this, step| {
                    this.code.assume(
                        step,
                        Facts { low: 0, high: (this.code.facts(count).high - 1).max(1), zeros: 0 },
                    );
                    if !is_known {
                        return this.run_guarded(Guard::Step { split, step, reverse }, &regions[0]);
                    }
                    this.scoped(|this| {
                        let number = this.in_order(step, count, reverse);
                        this.enter_block(split, number);
                        this.run_steps(&regions[0]);
                    });
                });
            }
            _ => {}
        }
    }

    fn run_guarded(&mut self, guard: Guard, steps: &[Step]) {
        self.guards.push(guard);
        self.scoped(|this| this.run_steps(steps));
        self.guards.pop();
    }

    /// Has the threads check the guards from number `first` on.
    pub(super) fn under_guards(&mut self, first: usize, body: &mut dyn FnMut(&mut Self)) {
        match self.guards.get(first).copied() {
            None => body(self),
            Some(Guard::Condition(condition, wanted)) => {
                let condition = self.first(condition);
                let holds = if wanted { condition } else { self.code.not(condition) };
                self.provided(holds, |this| this.under_guards(first + 1, body));
            }
            Some(Guard::Step { split, step, reverse }) => {
                let count = self.block_count(split);
                let exists = self.code.compare(CompareOp::Lt, step, count);
                self.provided(exists, |this| {
                    let number = this.in_order(step, count, reverse);
                    this.enter_block(split, number);
                    this.under_guards(first + 1, body);
                });
            }
        }
    }

    fn host_knows(&self, value: Value) -> bool {
        let is_unbound = |value| matches!(self.scope.binding(value), Binding::Unbound);
        cone(self.kernel, [value], is_unbound).into_iter().all(|value| match self.scope.binding(value) {
            Binding::Unbound => {
                matches!(self.kernel.definition(value), Some(OpKind::Constant(_) | OpKind::Map(..)))
            }
            binding => matches!(binding, Binding::Uniform(_)),
        })
    }

    pub(super) fn host_knows_axis(&self, axis: Axis) -> bool {
        self.host_knows(self.kernel.axes[axis].start) && self.host_knows(self.kernel.axes[axis].end)
    }

    /// Makes room for what a lone program keeps, and returns those values.
    pub(super) fn export_results(&mut self, nest: &Nest) -> Vec<Value> {
        let (kernel, mut exported) = (self.kernel, Vec::new());
        for id in nest
            .region()
            .ops
            .into_iter()
            .filter(|id| nest.has_one_program() && !self.plan.joined_scans.contains_key(id))
        {
            for (place, &result) in kernel.ops[id].results.iter().enumerate() {
                let buffer = self.new_buffer(result, Self::reserve);
                let carry =
                    kernel.ops[id].kind.regions().first().and_then(|body| body.params.get(place).copied());
                self.exports.extend(carry.into_iter().chain([result]).map(|value| (value, buffer.clone())));
                exported.push(result);
            }
        }
        exported
    }

    pub(super) fn bind_exports(&mut self, exported: Vec<Value>) {
        exported
            .into_iter()
            .for_each(|value| self.scope.bind(value, Binding::Memory(self.exports[&value].clone())));
    }
}
