//! The operations that only a GPU has.
//!
//! A register holds one value for each thread, and an address is an integer. A *variable* is a register that may
//! change: only [`Instruction::Assign`], [`Instruction::Read`] and the matrix units touch one.

use tegula_ir::{BinaryOp, DType, TensorId};

use super::Reg;

/// A computation with no effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Intrinsic {
    /// `2^x` within 2 ULP, with subnormal results flushed.
    Exp2,
    /// `1 / x` within 1 ULP, where both are normal.
    Reciprocal,
    /// A `u32` of two or four narrow elements, the first lowest.
    Pack,
    /// A `u32` of two `f32`s, each rounded to this type.
    RoundPair(DType),
    /// `a · b + c`, rounded once, for each of the two elements of this type in a `u32`.
    MulAddPair(DType),
    /// One narrow element of a `u32`.
    Part(u32),
}

/// Where an access goes. WGSL has no pointers, and must be told the very array.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Space {
    Global(Memory),
    /// Global memory that nothing writes while the entry runs.
    Constant(Memory),
    /// The part of shared memory that runs from this byte to the start of the next part.
    Shared(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Memory {
    Argument(TensorId),
    Workspace,
}

impl Space {
    pub(crate) fn is_shared(self) -> bool {
        matches!(self, Self::Shared(_))
    }
}

/// Below, an *address* is two operands: a register and a constant displacement.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Instruction {
    /// Gives variables.
    Declare,
    /// Takes variables, then as many values.
    Assign,
    /// Takes variables.
    Read,
    /// Takes an address, and gives adjacent elements. They are zero if the guard is false.
    Load(Space),
    /// Takes an address, then adjacent elements.
    Store(Space),
    /// Takes a global address and an operand, which it combines with the element indivisibly.
    Update(Memory, BinaryOp),
    /// Takes a global address, and gives an element that other threads may be updating.
    Peek(Memory),
    /// Takes a global address, the expected element and the one to put in its place. Gives what was there.
    CompareAndSwap(Memory),
    /// The 32-bit operand of the lane whose number differs in these bits.
    Exchange(u32),
    /// The operand of the warp's first lane.
    Broadcast,
    /// Whether the operand is true in any lane of the warp.
    AnyLane,
    /// Marks the arm of a branch that seldom runs.
    Seldom,
    /// Gives true in one lane of the warp.
    Elect,
    /// Waits for this many threads, and orders their accesses to shared memory.
    Barrier {
        number: u32,
        threads: u32,
        orders_global: bool,
    },
    /// Takes the number of a barrier for this many threads, and waits there or only counts as one of them.
    Meet {
        threads: u32,
        waits: bool,
    },
    WarpBarrier,

    /// Takes each lane's address of a row of 8×8 matrices of 16-bit elements, and gives a word of each matrix.
    LoadMatrices {
        transposed: bool,
    },
    /// Takes such an address, then the words.
    StoreMatrices {
        transposed: bool,
    },
    /// A warp's 16×8 product, 32 bytes deep. Takes four words, two words and four totals, and gives the new totals.
    WarpProduct(DType),
    Cooperative(Cooperative),

    /// Starts a copy of this many bytes. Takes a shared address, a global one, and how many bytes to read. The
    /// rest become zero.
    Copy(u32),
    CommitCopies,
    /// Waits until no more than this many of the thread's committed groups are unfinished.
    AwaitCopies(u32),

    /// Takes the address of a phased barrier, whose phase ends after this many arrivals.
    InitPhases(u32),
    /// Shows new phased barriers to the copy engine.
    PublishPhases,
    /// Takes a phased barrier, whose phase then also waits for this many bytes.
    Arrive {
        expected_bytes: u32,
    },
    /// Takes a phased barrier and the parity of the phase whose end to wait for.
    AwaitPhase,
    /// Takes a shared address, a phased barrier and coordinates in the entry's tensor map of this number.
    LoadWindow(usize),
    /// Takes a shared address and coordinates.
    StoreWindow(usize),
    CommitWindowStores,
    /// Waits until no more than this many committed groups of window stores still read shared memory.
    AwaitWindowStores(u32),
    /// Shows the thread's writes to shared memory to the copy engine and to warpgroup products.
    PublishShared,
    /// Gives a warpgroup's threads this many registers each, more or fewer than they have.
    SetRegisters {
        count: u32,
        grows: bool,
    },

    /// Must come between other uses of registers and the products that use them.
    BeginProducts,
    /// Starts a warpgroup's 64×N product, 32 bytes deep. Takes N/2 variables, then `a` as four words or the low half
    /// of a descriptor, then the low half of `b`'s.
    GroupProduct(GroupProduct),
    CommitProducts,
    /// Waits until no more than this many committed groups are unfinished.
    AwaitProducts(u32),
}

/// What a subgroup does with square matrices. A register stands for a whole one, and no thread sees its elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cooperative {
    /// Gives variables for totals, all zero.
    Declare,
    /// Takes the address of a dense matrix of `f16`.
    Load { space: Space, is_left: bool, by_rows: bool },
    /// Takes a variable, and the two matrices whose product it gains.
    Multiply,
    /// Takes an address and a variable, whose totals go there row by row.
    Store(Space),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct GroupProduct {
    pub(crate) dtype: DType,
    pub(crate) columns: u32,
    /// None if it is in registers.
    pub(crate) a: Option<Descriptor>,
    pub(crate) b: Descriptor,
    /// Whether the variables' old values count.
    pub(crate) accumulates: bool,
}

/// The fixed part of how a warpgroup product finds an operand in shared memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Descriptor {
    pub(crate) high_half: u32,
    /// Whether the adjacent elements do not run along the summed axis.
    pub(crate) transposed: bool,
}

/// One start of an entry, by the host.
#[derive(Clone, Debug)]
pub(crate) struct Grid {
    pub(crate) programs: Reg,
    pub(crate) threads: u32,
    pub(crate) shared_bytes: u32,
    /// How many programs must fit on a multiprocessor, which limits their registers.
    pub(crate) resident_programs: Option<u32>,
    pub(crate) maps: Vec<TensorMap>,
}

/// A [`crate::gpu::TensorMap`] whose numbers the host has yet to work out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct TensorMap {
    pub(crate) address: Reg,
    pub(crate) dimensions: Vec<MapDimension>,
    pub(crate) element_bytes: u32,
    pub(crate) swizzle_bytes: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct MapDimension {
    pub(crate) length: Reg,
    pub(crate) stride: Reg,
    pub(crate) window: u32,
    pub(crate) step: u32,
}

impl Instruction {
    /// Whether it matters even if nothing uses its results.
    pub(crate) fn has_effect(self) -> bool {
        !matches!(
            self,
            Self::Declare
                | Self::Read
                | Self::Load(_)
                | Self::Exchange(_)
                | Self::Broadcast
                | Self::LoadMatrices { .. }
                | Self::WarpProduct(_)
        )
    }
}

impl Grid {
    pub(super) fn operands(&self) -> Vec<Reg> {
        let of_map = |map: &TensorMap| {
            let dimensions = map.dimensions.iter().flat_map(|dimension| [dimension.length, dimension.stride]);
            dimensions.chain([map.address]).collect::<Vec<_>>()
        };
        self.maps.iter().flat_map(of_map).chain([self.programs]).collect()
    }
}
