//! Lowers planned Tile IR to Machine IR for a CPU.
//!
//! The kernel's top level runs on the caller, and each outermost `parallel` becomes a fork. A value with no axes
//! is a register. Every other value is either in a buffer, or is worked out by the stages that read it.

mod access;
mod across;
mod along;
mod atomic;
mod buffer;
mod combine;
mod control;
mod cursor;
mod evaluate;
mod fold;
mod gather;
mod grid;
mod groups;
mod loops;
mod order;
mod packed;
mod patch;
mod prefetch;
mod rows;
mod scan;
mod sweep;
mod tile;
mod transpose;
mod words;

use cranelift_entity::{PrimaryMap, SecondaryMap};
use tegula_ir::{DType, ExtentId, Kernel, OpId, OpKind, Region, TensorId, TensorRole, Value, Write};

use self::buffer::{Arena, Buffer};
use self::cursor::Cursor;
use self::rows::Rows;
use super::abi::THREADS_OFFSET;
use super::plan::{Home, Plan, Schedule, Tiling};
use super::{Isa, Target};
use crate::class::Stride;
use crate::machine::{Builder, Control, Place, Processor, Program, Reg, Statement, Type};
use crate::pack::Slots;
use crate::survey::Survey;

struct Lowering<'a> {
    kernel: &'a Kernel,
    survey: &'a Survey<'a>,
    plan: &'a Plan,
    isa: Isa,
    code: Builder,
    extents: PrimaryMap<ExtentId, Reg>,
    tensors: PrimaryMap<TensorId, Tensor>,
    bindings: SecondaryMap<Value, Binding>,
    arena: Arena,
    /// How many threads a fork would get. None inside a fork.
    threads: Option<Reg>,
    /// The current operation runs beside a loop of products, so its code had better be short than fast.
    is_cold: bool,
}

#[derive(Clone)]
struct Tensor {
    base: Reg,
    /// In bytes.
    strides: Vec<Reg>,
}

#[derive(Clone, Default)]
enum Binding {
    /// To be worked out from its operands.
    #[default]
    Unbound,
    Register(Reg),
    Buffer(Buffer),
    /// A load whose rows have been found.
    Rows(Rows),
}

pub(super) fn lower(survey: &Survey<'_>, plan: &Plan, target: &Target) -> Program {
    let processor = Processor::Cpu {
        scales_by_power_of_two: target.isa == Isa::Avx512,
        underflows_slowly: target.isa != Isa::Neon,
    };
    let (mut code, params) = Builder::new(processor, &[Type::Pointer; 2]);
    let (words, services) = (params[0], params[1]);
    let threads = load_field(&mut code, services, THREADS_OFFSET, Type::scalar(DType::I64));
    let mut lowering = Lowering {
        kernel: survey.kernel,
        survey,
        plan,
        isa: target.isa,
        arena: Arena::new(&mut code, words),
        code,
        extents: PrimaryMap::new(),
        tensors: PrimaryMap::new(),
        bindings: SecondaryMap::new(),
        threads: Some(threads),
        is_cold: false,
    };
    let slots = Slots::of(survey.kernel);
    lowering.bind_launch_uniform_values(words, &slots);
    lowering.with_workspace(|this, memory| {
        this.arena = Arena::new(&mut this.code, memory);
        this.bind_tensors(words, &slots);
        let zeroed = this.arena.peak();
        this.region(&survey.kernel.body);
        this.finish_streaming();
        (this.arena.peak(), zeroed)
    });
    lowering.code.finish()
}

fn load_field(code: &mut Builder, record: Reg, offset: i64, ty: Type) -> Reg {
    let offset = code.int(offset);
    let field = code.offset(record, offset);
    code.load(ty, Place::at(field), 0)
}

impl Control for Lowering<'_> {
    fn builder(&mut self) -> &mut Builder {
        &mut self.code
    }
}

impl Lowering<'_> {
    fn word(&mut self, words: Reg, number: usize, ty: Type) -> Reg {
        load_field(&mut self.code, words, 8 * number as i64, ty)
    }

    /// These come first and outside everything, because the sizes of all memory are made from them.
    fn bind_launch_uniform_values(&mut self, words: Reg, slots: &Slots) {
        let kernel = self.kernel;
        for (number, extent) in kernel.extents.keys().enumerate() {
            let is_one = self.survey.class.size(extent).is_one();
            let length =
                if is_one { self.code.int(1) } else { self.word(words, number, Type::scalar(DType::I64)) };
            self.extents.push(length);
        }
        for op in kernel.body.ops.iter().map(|&id| &kernel.ops[id]) {
            let Some(&value) =
                op.results.first().filter(|&&value| self.survey.lengths.is_launch_uniform(value))
            else {
                continue;
            };
            let reg = match op.kind {
                OpKind::Argument(scalar) => {
                    let dtype = kernel.scalars[scalar].dtype;
                    let stored =
                        self.word(words, slots.scalars[scalar], Type::scalar(buffer::stored_as(dtype)));
                    self.code.cast(stored, dtype)
                }
                _ => self.scalar(value),
            };
            self.bindings[value] = Binding::Register(reg);
        }
    }

    fn bind_tensors(&mut self, words: Reg, slots: &Slots) {
        for (id, definition) in &self.kernel.tensors {
            let element = self.code.int(definition.dtype.bytes() as i64);
            let tensor = if definition.role == TensorRole::Scratch {
                let lengths: Vec<Reg> = definition.shape.iter().map(|&length| self.scalar(length)).collect();
                let (strides, bytes) = buffer::dense_strides(&mut self.code, &lengths, element);
                Tensor { base: self.arena.take(&mut self.code, bytes), strides }
            } else {
                let first = slots.tensors[id];
                let stride = |dimension| match self.survey.class.stride(self.kernel, id, dimension) {
                    Stride::Zero => self.code.int(0),
                    Stride::Unit => element,
                    Stride::Least | Stride::Other => {
                        self.word(words, first + 1 + dimension, Type::scalar(DType::I64))
                    }
                };
                let strides = (0..definition.shape.len()).map(stride).collect();
                Tensor { base: self.word(words, first, Type::Pointer), strides }
            };
            self.tensors.push(tensor);
        }
    }

    fn region(&mut self, region: &Region) {
        let is_cold = region.ops.iter().any(|&id| self.is_loop_of_products(id));
        for &id in &region.ops {
            self.is_cold = is_cold;
            self.code.begin_stable_memory();
            self.operation(id);
        }
        self.code.begin_stable_memory();
    }

    fn is_loop_of_products(&self, id: OpId) -> bool {
        let is_tiled = |&inner: &OpId| {
            matches!(
                self.plan.stages[inner].schedule,
                Schedule::Across(Tiling { panel_operand: Some(_), .. })
            )
        };
        matches!(&self.kernel.ops[id].kind, OpKind::Serial { body, .. } if body.ops.iter().any(is_tiled))
    }

    fn operation(&mut self, id: OpId) {
        let op = &self.kernel.ops[id];
        match &op.kind {
            OpKind::Parallel { splits, body } => self.parallel(splits, body),
            OpKind::Serial { split, reverse, init, body, .. } => {
                self.serial(*split, *reverse, init, body, &op.results)
            }
            OpKind::If { condition, then, otherwise } => {
                self.conditional(*condition, [then, otherwise], &op.results)
            }
            OpKind::Store { access, value, write: Write::Atomic(op) } => {
                self.atomic_stage(*op, access, *value)
            }
            OpKind::Gather { value, axis, index } => self.gather(*value, *axis, *index, op.results[0]),
            OpKind::Order { keys, axis, ranks } => self.order(*keys, *axis, *ranks, op.results[0]),
            OpKind::Combine { .. } => self.combine_tuples(id),
            OpKind::Store { .. } if self.plan.stages[id].joins_next => {}
            OpKind::Store { .. } => match self.plan.stages[id].producer {
                Some(producer) => self.produce(producer, Destination::Store(id)),
                None => self.store_stage(id),
            },
            OpKind::Reduce { .. } | OpKind::Scan { .. } | OpKind::Mma { .. } => {
                let result = op.results[0];
                let buffer = match self.plan.homes[result] {
                    Home::Store => return,
                    Home::Carry(carry) if let Binding::Buffer(buffer) = &self.bindings[carry] => {
                        buffer.clone()
                    }
                    _ => self.buffer_for(result),
                };
                self.produce(id, Destination::Buffer(buffer.clone()));
                self.bind_buffer(result, buffer);
            }
            _ => self.pointwise(op.results[0]),
        }
    }

    fn pointwise(&mut self, value: Value) {
        if self.survey.live_axes(value).is_empty() {
            self.bindings[value] = Binding::Register(self.scalar(value));
        } else if self.plan.homes[value] == Home::Buffer {
            let buffer = self.copy_of(value, self.plan.grains[value], &Cursor::default());
            self.bind_buffer(value, buffer);
        }
    }

    /// Runs a reduction, scan or product.
    fn produce(&mut self, id: OpId, destination: Destination) {
        let side_outputs = self.side_outputs(id);
        self.with_temporaries(|this| {
            let rows = this.locate_rows(id);
            this.with_bindings(rows, |this| {
                match (&this.plan.stages[id].schedule, this.plan.stages[id].lane, &destination) {
                    (Schedule::Across(tiling), Some(lane), _) => {
                        let fold = this.fold(id, &side_outputs);
                        this.fold_across(&fold, lane, tiling, &destination);
                    }
                    (Schedule::Along { jam }, lane, Destination::Buffer(buffer)) => {
                        let fold = this.fold(id, &side_outputs);
                        this.fold_along(&fold, lane, jam, buffer);
                    }
                    _ => this.scan(id, &destination),
                }
            });
        });
        side_outputs.into_iter().for_each(|(value, buffer)| self.bind_buffer(value, buffer));
    }

    fn side_outputs(&mut self, stage: OpId) -> Vec<(Value, Buffer)> {
        self.plan.stages[stage].side_outputs.iter().map(|&value| (value, self.buffer_for(value))).collect()
    }

    /// A buffer of one element is read at once, so that every value with no axes is a register.
    fn bind_buffer(&mut self, value: Value, buffer: Buffer) {
        self.bindings[value] = if self.survey.live_axes(value).is_empty() {
            self.code.begin_stable_memory();
            Binding::Register(self.read(&buffer, &Cursor::default()))
        } else {
            Binding::Buffer(buffer)
        };
    }

    fn with_binding<R>(&mut self, value: Value, binding: Binding, body: impl FnOnce(&mut Self) -> R) -> R {
        self.with_bindings(vec![(value, binding)], body)
    }

    fn with_bindings<R>(&mut self, bindings: Vec<(Value, Binding)>, body: impl FnOnce(&mut Self) -> R) -> R {
        let replace = |(value, binding)| (value, std::mem::replace(&mut self.bindings[value], binding));
        let earlier: Vec<(Value, Binding)> = bindings.into_iter().map(replace).collect();
        let result = body(self);
        earlier.into_iter().rev().for_each(|(value, binding)| self.bindings[value] = binding);
        result
    }

    fn finish_streaming(&mut self) {
        if self.plan.streaming {
            self.code.push(Statement::Fence);
        }
    }
}

/// Where a reduction, scan or product puts its result.
enum Destination {
    Buffer(Buffer),
    /// Straight into the store that needs it.
    Store(OpId),
}
