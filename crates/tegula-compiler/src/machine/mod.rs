//! Machine IR: structured SSA over scalars, vectors and pointers.
//!
//! Tiles and axes are gone. Everything here maps to a few instructions, so emitters only translate.

mod arithmetic;
mod builder;
mod control;
pub(crate) mod gpu;
mod narrow;
mod packed;
mod prune;
mod simplify;
mod threads;
mod verify;
mod words;

use std::collections::BTreeSet;

pub(crate) use builder::{Builder, Processor};
pub(crate) use control::Control;
use cranelift_entity::{PrimaryMap, entity_impl};
use smallvec::SmallVec;
use tegula_ir::{DType, Elementwise, Scalar};
pub(crate) use threads::Variables;
pub(crate) use verify::verify;

pub(crate) const ZERO_BYTES: i64 = 512;

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Reg(u32);
entity_impl!(Reg, "r");

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Type {
    Pointer,
    /// One lane is a scalar.
    Data {
        dtype: DType,
        lanes: u32,
    },
}

impl Type {
    pub(crate) fn scalar(dtype: DType) -> Self {
        Self::Data { dtype, lanes: 1 }
    }

    /// A pointer counts as the integer of its size.
    pub(crate) fn dtype(self) -> DType {
        match self {
            Self::Pointer => DType::U64,
            Self::Data { dtype, .. } => dtype,
        }
    }

    pub(crate) fn lanes(self) -> u32 {
        match self {
            Self::Pointer => 1,
            Self::Data { lanes, .. } => lanes,
        }
    }
}

/// A computation with no effect, which cannot trap unless it is a load.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Expr {
    /// The same in every lane.
    Constant(Scalar),
    /// 0, 1, 2, … across the lanes.
    Iota,
    /// A pointer to [`ZERO_BYTES`] of zeros.
    Zeros,
    /// A pointer to these bytes.
    Table(Vec<u8>),
    Splat(Reg),
    /// Never a maths function, and only the casts that `expand_cast` leaves. `Select` also takes pointers.
    Map(Elementwise, SmallVec<[Reg; 3]>),
    ScaleByPowerOfTwo(Reg, Reg),
    /// The lanes of an `f32` table that the low four bits of each `u32` choose. A table of eight stands for itself
    /// followed by its negation.
    LookUp(Reg, Reg),
    /// The 32 `f32`s that the nibbles of 16 bytes choose from a table of `bf16`s. The table is two vectors, of the
    /// low bytes and of the high bytes.
    LookUpRun([Reg; 3]),
    /// A total plus the products of the parts of two `u32`s, which have this type. Subnormal `bf16`s count as zero. If the
    /// first's parts are `u8`s, the second's are `i8`s.
    AddWordProducts([Reg; 3], DType),
    /// Picks lanes from two vectors laid end to end.
    Shuffle(Reg, Reg, Vec<u32>),
    Lane(Reg, u32),
    /// A pointer moved by a number of bytes. It may point anywhere.
    Offset(Reg, Reg),
    AddressOf(Reg),
    PointerTo(Reg),
    /// Only a vector has a mask, and the lanes that it leaves out are zero.
    /// Loads with one `epoch` see the same memory.
    Load {
        place: Place,
        epoch: u32,
    },
    Intrinsic(gpu::Intrinsic, SmallVec<[Reg; 3]>),
}

/// The memory that each lane touches. A `bool` is never loaded or stored as such.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Place {
    pub(crate) pointer: Reg,
    /// Each lane's distance from `pointer` in bytes. Without it, the lanes are adjacent.
    pub(crate) lane_offsets: Option<Reg>,
    /// Lanes that touch nothing where it is false.
    pub(crate) mask: Option<Reg>,
}

impl Place {
    pub(crate) fn at(pointer: Reg) -> Self {
        Self { pointer, lane_offsets: None, mask: None }
    }

    fn operands(self) -> impl Iterator<Item = Reg> {
        [self.pointer].into_iter().chain(self.lane_offsets).chain(self.mask)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum AtomicOp {
    Read,
    Add,
    /// Writes the second operand if the first is there.
    CompareExchange,
}

#[derive(Clone, Debug)]
pub(crate) enum Statement {
    Let(Reg),
    /// A streaming store goes around the caches, and must be aligned to its whole size.
    Store {
        place: Place,
        value: Reg,
        streaming: bool,
    },
    /// Acts on one integer in memory, indivisibly and with no ordering. The result is what was there before.
    Atomic {
        op: AtomicOp,
        pointer: Reg,
        operands: Vec<Reg>,
        result: Reg,
    },
    Prefetch(Reg),
    /// Orders streaming stores before whatever follows.
    Fence,
    /// Runs while the index, the body's first parameter, is below `end`. The other parameters are the carry.
    /// The results are the first index that did not run, then the carry.
    For {
        start: Reg,
        end: Reg,
        step: Reg,
        init: Vec<Reg>,
        body: Block,
        results: Vec<Reg>,
    },
    /// Runs at least once. The body yields whether to go on, then the carry.
    Repeat {
        init: Vec<Reg>,
        body: Block,
        results: Vec<Reg>,
    },
    If {
        condition: Reg,
        then: Block,
        otherwise: Block,
        results: Vec<Reg>,
    },
    /// Shares programs among threads. The body's parameters are the thread's scratch memory and the first and
    /// end numbers of its programs.
    Fork {
        programs: Reg,
        scratch_bytes: Reg,
        nanoseconds: Reg,
        body: Block,
    },
    /// Gives the body memory for the whole launch, of which the first `zeroed` bytes are zero.
    Workspace {
        bytes: Reg,
        zeroed: Reg,
        body: Block,
    },
    /// Runs the body in every thread of a grid. Its parameters are the `i32` numbers of the thread and of its
    /// program, the number of programs, and the address of shared memory.
    Launch {
        grid: gpu::Grid,
        body: Block,
    },
    Instruction {
        op: gpu::Instruction,
        operands: Vec<Reg>,
        /// Threads in which this is false do nothing.
        guard: Option<Reg>,
        results: Vec<Reg>,
    },
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Block {
    pub(crate) params: Vec<Reg>,
    pub(crate) statements: Vec<Statement>,
    pub(crate) yields: Vec<Reg>,
}

#[derive(Clone, Debug)]
pub(crate) struct RegDef {
    pub(crate) ty: Type,
    /// None for a parameter, or a result of a statement.
    pub(crate) expr: Option<Expr>,
}

/// One launch. On a CPU, the body's parameters point to the argument words and to the runtime's services. For a
/// GPU they are the words, and the host interprets whatever lies outside a [`Statement::Launch`].
#[derive(Clone, Debug)]
pub(crate) struct Program {
    pub(crate) regs: PrimaryMap<Reg, RegDef>,
    pub(crate) body: Block,
}

impl Expr {
    /// Literals belong to no block, and emitters write them out where they are used.
    pub(crate) fn is_literal(&self) -> bool {
        matches!(self, Self::Constant(_) | Self::Iota | Self::Zeros | Self::Table(_))
    }

    pub(crate) fn operands(&self) -> SmallVec<[Reg; 3]> {
        match self {
            Self::Constant(_) | Self::Iota | Self::Zeros | Self::Table(_) => SmallVec::new(),
            Self::Splat(x) | Self::Lane(x, _) | Self::AddressOf(x) | Self::PointerTo(x) => {
                SmallVec::from_slice(&[*x])
            }
            Self::ScaleByPowerOfTwo(x, y) | Self::Shuffle(x, y, _) | Self::Offset(x, y) => {
                SmallVec::from_slice(&[*x, *y])
            }
            Self::LookUp(table, index) => SmallVec::from_slice(&[*table, *index]),
            Self::LookUpRun(operands) | Self::AddWordProducts(operands, _) => SmallVec::from_slice(operands),
            Self::Map(_, operands) | Self::Intrinsic(_, operands) => operands.clone(),
            Self::Load { place, .. } => place.operands().collect(),
        }
    }
}

impl Statement {
    /// What the statement itself reads, leaving out its blocks.
    pub(crate) fn operands(&self, regs: &PrimaryMap<Reg, RegDef>) -> Vec<Reg> {
        match self {
            Self::Let(reg) => regs[*reg].expr.iter().flat_map(Expr::operands).collect(),
            Self::Store { place, value, .. } => place.operands().chain([*value]).collect(),
            Self::Prefetch(operand) | Self::If { condition: operand, .. } => vec![*operand],
            Self::Atomic { pointer, operands, .. } => {
                [pointer].into_iter().chain(operands).copied().collect()
            }
            Self::Fence => Vec::new(),
            Self::For { start, end, step, init, .. } => {
                [start, end, step].into_iter().chain(init).copied().collect()
            }
            Self::Repeat { init, .. } => init.clone(),
            Self::Fork { programs, scratch_bytes, nanoseconds, .. } => {
                vec![*programs, *scratch_bytes, *nanoseconds]
            }
            Self::Workspace { bytes, zeroed, .. } => vec![*bytes, *zeroed],
            Self::Launch { grid, .. } => grid.operands(),
            Self::Instruction { operands, guard, .. } => operands.iter().chain(guard).copied().collect(),
        }
    }

    pub(crate) fn results(&self) -> &[Reg] {
        match self {
            Self::Let(reg) | Self::Atomic { result: reg, .. } => std::slice::from_ref(reg),
            Self::For { results, .. }
            | Self::Repeat { results, .. }
            | Self::If { results, .. }
            | Self::Instruction { results, .. } => results,
            _ => &[],
        }
    }

    pub(crate) fn blocks(&self) -> SmallVec<[&Block; 2]> {
        match self {
            Self::For { body, .. }
            | Self::Repeat { body, .. }
            | Self::Fork { body, .. }
            | Self::Launch { body, .. }
            | Self::Workspace { body, .. } => [body].into_iter().collect(),
            Self::If { then, otherwise, .. } => [then, otherwise].into_iter().collect(),
            _ => SmallVec::new(),
        }
    }

    fn blocks_mut(&mut self) -> SmallVec<[&mut Block; 2]> {
        match self {
            Self::For { body, .. }
            | Self::Repeat { body, .. }
            | Self::Fork { body, .. }
            | Self::Launch { body, .. }
            | Self::Workspace { body, .. } => [body].into_iter().collect(),
            Self::If { then, otherwise, .. } => [then, otherwise].into_iter().collect(),
            _ => SmallVec::new(),
        }
    }
}

impl Program {
    pub(crate) fn constant(&self, reg: Reg) -> Option<Scalar> {
        match self.regs[reg].expr {
            Some(Expr::Constant(value)) => Some(value),
            _ => None,
        }
    }

    pub(crate) fn is_literal(&self, reg: Reg) -> bool {
        self.regs[reg].expr.as_ref().is_some_and(Expr::is_literal)
    }

    /// The registers that `block` reads and does not define, in order, without literals.
    pub(crate) fn free_regs(&self, block: &Block) -> Vec<Reg> {
        let (mut used, mut defined) = (BTreeSet::new(), BTreeSet::new());
        let mut pending = vec![block];
        while let Some(block) = pending.pop() {
            defined.extend(&block.params);
            used.extend(block.yields.iter().copied());
            for statement in &block.statements {
                defined.extend(statement.results());
                used.extend(statement.operands(&self.regs));
                pending.extend(statement.blocks());
            }
        }
        used.difference(&defined).copied().filter(|&reg| !self.is_literal(reg)).collect()
    }
}
