//! The arrays through which an entry sees memory.
//!
//! An array has one type of element, and writing part of an element may disturb the rest. So a buffer is bound once
//! for each width of access to it. Drivers take the bindings for different memory, which is harmless: lowering puts a
//! barrier between any two accesses to an element, unless one feeds the other.
//!
//! Shared memory cannot be seen twice. Each of its parts is an array of the narrowest access to it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use tegula_ir::DType;

use super::Obstacle;
use crate::gpu::Features;
use crate::gpu::entries::Source;
use crate::machine::gpu::{Cooperative, Instruction, Memory, Space};
use crate::machine::{Block, Program, Reg, Statement};

/// The type of an array's elements. A part of shared memory takes the first of those that its accesses want.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Element {
    AtomicWord,
    Word,
    /// A cooperative matrix has the type of its array's scalars. Threads only write these four `f16`s.
    Factors,
    /// Threads only read these four `f32`s.
    Totals,
    Pair,
    Quad,
    Half,
    AtomicFloat,
    AtomicWide,
}

pub(super) struct View {
    pub(super) name: String,
    pub(super) element: Element,
    /// The byte of shared memory at which it starts, if it lies there.
    pub(super) start: Option<u32>,
}

pub(super) struct Views {
    entry: usize,
    features: Features,
    global: BTreeSet<(Memory, Element)>,
    /// By the byte at which each part starts.
    shared: BTreeMap<u32, Element>,
    shared_bytes: u32,
}

impl Element {
    pub(super) fn bytes(self) -> u32 {
        [4, 4, 8, 16, 8, 16, 2, 4, 8][self as usize]
    }

    pub(super) fn name(self) -> &'static str {
        [
            "atomic<u32>",
            "u32",
            "vec4<f16>",
            "vec4<f32>",
            "vec2<u32>",
            "vec4<u32>",
            "u16",
            "atomic<f32>",
            "atomic<u64>",
        ][self as usize]
    }
}

impl Views {
    pub(super) fn of(program: &Program, source: &Source<'_>, entry: usize, features: Features) -> Self {
        let (global, shared, shared_bytes) = (BTreeSet::new(), BTreeMap::new(), source.grid.shared_bytes);
        let mut views = Self { entry, features, global, shared, shared_bytes };
        views.survey(program, source.body);
        if views.global.len() > features.bindings as usize {
            views.use_fewest();
        }
        views
    }

    fn survey(&mut self, program: &Program, block: &Block) {
        for statement in &block.statements {
            statement.blocks().into_iter().for_each(|inner| self.survey(program, inner));
            let Statement::Instruction { op, operands, results, .. } = statement else { continue };
            match self.wanted(program, *op, operands, results) {
                Some((Space::Shared(part), element)) => {
                    self.shared.entry(part).and_modify(|own| *own = element.min(*own)).or_insert(element);
                }
                Some((Space::Global(memory) | Space::Constant(memory), element)) => {
                    self.global.insert((memory, element));
                }
                None => {}
            }
        }
    }

    /// Gives up wide accesses, to have one binding for each buffer.
    fn use_fewest(&mut self) {
        let stand_in = |&(memory, element): &(Memory, Element)| {
            let has = |element| self.global.contains(&(memory, element));
            match element {
                Element::AtomicFloat | Element::AtomicWide => (memory, element),
                _ if has(Element::AtomicWord) || has(Element::Half) => (memory, Element::AtomicWord),
                _ => (memory, Element::Word),
            }
        };
        self.global = self.global.iter().map(stand_in).collect();
    }

    /// Where an instruction goes, and the element that suits it best.
    fn wanted(
        &self,
        program: &Program,
        op: Instruction,
        operands: &[Reg],
        results: &[Reg],
    ) -> Option<(Space, Element)> {
        let dtype = |reg: Reg| program.regs[reg].ty.dtype();
        let bytes = |elements: &[Reg]| elements.len() * dtype(elements[0]).bytes();
        let whole = |bytes| match bytes {
            16 => Element::Quad,
            8 => Element::Pair,
            _ => Element::Word,
        };
        Some(match op {
            Instruction::Load(space) => (space, whole(bytes(results))),
            Instruction::Store(space) => match bytes(&operands[2..]) {
                2 if self.features.u16 && !space.is_shared() => (space, Element::Half),
                ..4 => (space, Element::AtomicWord),
                bytes => (space, whole(bytes)),
            },
            Instruction::Cooperative(Cooperative::Load { space, .. }) => (space, Element::Factors),
            Instruction::Cooperative(Cooperative::Store(space)) => (space, Element::Totals),
            Instruction::Update(memory, _) if dtype(operands[2]) == DType::F32 => {
                (Space::Global(memory), Element::AtomicFloat)
            }
            Instruction::Peek(memory) | Instruction::CompareAndSwap(memory) if bytes(results) == 8 => {
                (Space::Global(memory), Element::AtomicWide)
            }
            Instruction::Update(memory, _)
            | Instruction::Peek(memory)
            | Instruction::CompareAndSwap(memory) => (Space::Global(memory), Element::AtomicWord),
            _ => return None,
        })
    }

    /// The array for an instruction, if it touches memory.
    pub(super) fn find(
        &self,
        program: &Program,
        op: Instruction,
        operands: &[Reg],
        results: &[Reg],
    ) -> Option<View> {
        match self.wanted(program, op, operands, results)? {
            (Space::Shared(part), _) => {
                Some(View { name: self.shared_name(part), element: self.shared[&part], start: Some(part) })
            }
            (Space::Global(memory) | Space::Constant(memory), wanted) => {
                let candidates = [wanted, Element::Word, Element::AtomicWord];
                let element =
                    candidates.into_iter().find(|&element| self.global.contains(&(memory, element)))?;
                Some(View { name: self.global_name(memory, element), element, start: None })
            }
        }
    }

    fn shared_name(&self, part: u32) -> String {
        format!("shared{}_from_{part}", self.entry)
    }

    fn global_name(&self, memory: Memory, element: Element) -> String {
        let memory = match memory {
            Memory::Argument(tensor) => format!("tensor{}", tensor.as_u32()),
            Memory::Workspace => "workspace".to_owned(),
        };
        let elements =
            ["atomics", "words", "factors", "totals", "pairs", "quads", "halves", "floats", "wides"]
                [element as usize];
        format!("entry{}_{memory}_{elements}", self.entry)
    }

    pub(super) fn bindings(&self) -> Vec<Memory> {
        self.global.iter().map(|&(memory, _)| memory).collect()
    }

    pub(super) fn obstacle(&self, features: Features) -> Option<Obstacle> {
        let (needed, limit) = (self.global.len(), features.bindings);
        if !features.u64_atomics && self.global.iter().any(|&(_, element)| element == Element::AtomicWide) {
            return Some(Obstacle::NoWideAtomics);
        }
        (needed > limit as usize).then_some(Obstacle::TooManyBindings { needed, limit })
    }

    /// All are writable, because two arguments may lie in one buffer, and wgpu refuses to bind it both ways.
    pub(super) fn declarations(&self) -> String {
        let mut text = "\n".to_owned();
        for (binding, &(memory, element)) in self.global.iter().enumerate() {
            let (name, element) = (self.global_name(memory, element), element.name());
            let _ = writeln!(
                text,
                "@group(1) @binding({binding}) var<storage, read_write> {name}: array<{element}>;"
            );
        }
        let ends = self.shared.keys().skip(1).chain([&self.shared_bytes]);
        for ((&start, element), end) in self.shared.iter().zip(ends) {
            let (name, length) = (self.shared_name(start), (end - start).div_ceil(element.bytes()));
            let _ = writeln!(text, "var<workgroup> {name}: array<{}, {length}>;", element.name());
        }
        text
    }
}
