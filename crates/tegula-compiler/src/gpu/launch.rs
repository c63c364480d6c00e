//! The host's part of a launch: the Machine IR outside the entries, in a form that is quick to interpret.

mod portable;

use std::collections::HashMap;

use smallvec::SmallVec;
use tegula_ir::scalar::evaluate;
use tegula_ir::{DType, Elementwise, Scalar};

use super::parameters::{MAP_BYTES, Parameters};
use super::{Entry, Queue, TensorMap};
use crate::machine::gpu::Grid;
use crate::machine::{self, Block, Expr, Program, Reg, Statement, Type};

#[derive(Clone, Debug)]
pub struct LaunchProgram {
    entries: Vec<Entry>,
    /// What the slots hold at the start. The first ones take the words.
    initial: Vec<Scalar>,
    steps: Vec<Step>,
}

/// Reused from launch to launch, so that a warm one allocates nothing.
#[derive(Clone, Debug, Default)]
pub struct LaunchState {
    slots: Vec<Scalar>,
    parameters: Vec<u8>,
}

type Slot = usize;

#[derive(Clone, Debug)]
enum Step {
    Compute {
        op: Elementwise,
        operands: SmallVec<[Slot; 3]>,
        result: Slot,
    },
    Workspace {
        bytes: Slot,
        zeroed: Slot,
        address: Slot,
    },
    /// Counts from zero.
    Repeat {
        index: Slot,
        count: Slot,
        body: Vec<Step>,
    },
    Choose {
        condition: Slot,
        then: Vec<Step>,
        otherwise: Vec<Step>,
    },
    Launch {
        entry: usize,
        programs: Slot,
        maps: Vec<Map>,
        fields: Vec<(usize, Slot)>,
        bytes: usize,
    },
}

#[derive(Clone, Debug)]
struct Map {
    fixed: TensorMap,
    address: Slot,
    /// Each one's length and stride.
    dimensions: Vec<(Slot, Slot)>,
}

impl LaunchProgram {
    pub(super) fn of(program: &Program, name: &str) -> Self {
        let mut translator =
            Translator { program, name, slots: HashMap::new(), initial: Vec::new(), entries: Vec::new() };
        for &word in &program.body.params {
            translator.slot(word);
        }
        let steps = translator.block(&program.body);
        Self { entries: translator.entries, initial: translator.initial, steps }
    }

    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// Queues one launch, with words of the class that this was compiled for.
    pub fn run<Q: Queue>(
        &self,
        words: &[u64],
        state: &mut LaunchState,
        queue: &mut Q,
    ) -> Result<(), Q::Error> {
        state.slots.clone_from(&self.initial);
        for (slot, &word) in state.slots.iter_mut().zip(words) {
            *slot = Scalar::from_bits(slot.dtype(), word);
        }
        state.run(&self.steps, queue)
    }
}

impl LaunchState {
    fn run<Q: Queue>(&mut self, steps: &[Step], queue: &mut Q) -> Result<(), Q::Error> {
        for step in steps {
            match *step {
                Step::Compute { op, ref operands, result } => {
                    let operands: SmallVec<[Scalar; 3]> =
                        operands.iter().map(|&slot| self.slots[slot]).collect();
                    self.slots[result] = evaluate(op, &operands);
                }
                Step::Workspace { bytes, zeroed, address } if self.bits(bytes) > 0 => {
                    self.slots[address] =
                        queue.workspace(self.bits(bytes), self.bits(zeroed))?.cast_signed().into();
                }
                Step::Repeat { index, count, ref body } => {
                    for number in 0..self.bits(count).cast_signed() {
                        self.slots[index] = number.into();
                        self.run(body, queue)?;
                    }
                }
                Step::Choose { condition, ref then, ref otherwise } => {
                    self.run(if self.bits(condition) != 0 { then } else { otherwise }, queue)?;
                }
                Step::Launch { entry, programs, ref maps, ref fields, bytes } if self.bits(programs) > 0 => {
                    self.parameters.clear();
                    for map in maps {
                        let encoded: [u8; MAP_BYTES] = queue.tensor_map(&self.fill(map))?;
                        self.parameters.extend(encoded);
                    }
                    self.parameters.resize(bytes, 0);
                    for &(offset, slot) in fields {
                        self.parameters[offset..offset + 8]
                            .copy_from_slice(&self.slots[slot].bits().to_le_bytes());
                    }
                    queue.launch(entry, self.bits(programs) as u32, &self.parameters)?;
                }
                Step::Workspace { .. } | Step::Launch { .. } => {}
            }
        }
        Ok(())
    }

    fn fill(&self, map: &Map) -> TensorMap {
        let mut filled = TensorMap { address: self.bits(map.address), ..map.fixed };
        for (number, &(length, stride)) in map.dimensions.iter().enumerate() {
            (filled.shape[number], filled.strides[number]) = (self.bits(length), self.bits(stride));
        }
        filled
    }

    fn bits(&self, slot: Slot) -> u64 {
        self.slots[slot].bits()
    }
}

struct Translator<'a> {
    program: &'a Program,
    name: &'a str,
    slots: HashMap<Reg, Slot>,
    initial: Vec<Scalar>,
    entries: Vec<Entry>,
}

impl Translator<'_> {
    fn slot(&mut self, reg: Reg) -> Slot {
        let definition = &self.program.regs[reg];
        if let Some(Expr::AddressOf(pointer)) = definition.expr {
            return self.slot(pointer);
        }
        *self.slots.entry(reg).or_insert_with(|| {
            let unset =
                Scalar::zero(if definition.ty == Type::Pointer { DType::I64 } else { definition.ty.dtype() });
            self.initial.push(self.program.constant(reg).unwrap_or(unset));
            self.initial.len() - 1
        })
    }

    fn block(&mut self, block: &Block) -> Vec<Step> {
        let mut steps = Vec::new();
        for statement in &block.statements {
            match statement {
                &Statement::Let(reg) => {
                    if let Some(Expr::Map(op, operands)) = &self.program.regs[reg].expr {
                        let operands = operands.iter().map(|&operand| self.slot(operand)).collect();
                        steps.push(Step::Compute { op: *op, operands, result: self.slot(reg) });
                    }
                }
                Statement::Workspace { bytes, zeroed, body } => {
                    let [bytes, zeroed, address] =
                        [*bytes, *zeroed, body.params[0]].map(|reg| self.slot(reg));
                    steps.push(Step::Workspace { bytes, zeroed, address });
                    steps.extend(self.block(body));
                }
                Statement::For { end, body, .. } => {
                    let (index, count) = (self.slot(body.params[0]), self.slot(*end));
                    steps.push(Step::Repeat { index, count, body: self.block(body) });
                }
                Statement::If { condition, then, otherwise, .. } => {
                    let condition = self.slot(*condition);
                    steps.push(Step::Choose {
                        condition,
                        then: self.block(then),
                        otherwise: self.block(otherwise),
                    });
                }
                Statement::Launch { grid, body } => steps.push(self.launch(grid, body)),
                _ => {}
            }
        }
        steps
    }

    fn launch(&mut self, grid: &Grid, body: &Block) -> Step {
        let (entry, parameters) = (self.entries.len(), Parameters::of(self.program, grid, body));
        let name = super::entries::name(self.name, entry);
        self.entries.push(Entry { name, threads: grid.threads, shared_bytes: grid.shared_bytes });
        Step::Launch {
            entry,
            programs: self.slot(grid.programs),
            maps: grid.maps.iter().map(|map| self.map(map)).collect(),
            fields: parameters.fields.iter().map(|&(offset, reg)| (offset, self.slot(reg))).collect(),
            bytes: parameters.bytes,
        }
    }

    fn map(&mut self, map: &machine::gpu::TensorMap) -> Map {
        let (element_bytes, swizzle_bytes) = (map.element_bytes, map.swizzle_bytes);
        let mut fixed =
            TensorMap { element_bytes, swizzle_bytes, rank: map.dimensions.len(), ..TensorMap::default() };
        for (number, dimension) in map.dimensions.iter().enumerate() {
            (fixed.window[number], fixed.steps[number]) = (dimension.window, dimension.step);
        }
        let dimensions =
            map.dimensions.iter().map(|dimension| (self.slot(dimension.length), self.slot(dimension.stride)));
        Map { fixed, dimensions: dimensions.collect(), address: self.slot(map.address) }
    }
}
