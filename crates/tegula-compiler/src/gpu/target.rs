//! What the compiler knows of a GPU.

use tegula_ir::DType;

use super::layout::LANE_BITS;
use super::plan::{Atom, Squares};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    pub dialect: Dialect,
    pub multiprocessors: u32,
    /// The most shared memory that one block of threads may opt in to.
    pub shared_bytes: u32,
    pub l2_bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Ptx {
        /// The compute capability, as in 89 for `sm_89`. At least 80.
        capability: u32,
    },
    Wgsl(Features),
}

/// What an adapter has beyond plain WGSL.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Features {
    /// The size of its smallest subgroup, or 1 without subgroup operations.
    pub subgroup: u32,
    /// The side of the square matrices of `f16` that a subgroup multiplies. Every subgroup then has the same size, and
    /// at least four elements of one for each lane.
    pub matrix_side: Option<u32>,
    /// How many storage buffers one entry may have.
    pub bindings: u32,
    /// Conversions to and from `f16` that round to nearest even and keep subnormals.
    pub f16: bool,
    pub u16: bool,
    pub u64: bool,
    /// Only together with `u64`, as is `u64_atomics`.
    pub f64: bool,
    pub u64_atomics: bool,
    pub f32_atomics: bool,
    /// Whether the driver silently leaves loops that have run for long, so that entries must check for that.
    pub cuts_loops: bool,
    /// Whether it runs on the processor. Compiling a long shader then takes far longer than running it.
    pub is_software: bool,
}

impl Features {
    /// What every adapter has.
    pub const LEAST: Self = Self {
        subgroup: 1,
        matrix_side: None,
        bindings: 8,
        f16: false,
        u16: false,
        u64: false,
        f64: false,
        u64_atomics: false,
        f32_atomics: false,
        cuts_loops: false,
        is_software: false,
    };
}

impl Target {
    /// The best-known card of an architecture: an A100, an RTX 4090 or an H100.
    pub fn typical(capability: u32) -> Self {
        let (multiprocessors, shared_kib, l2_mib) = match capability {
            80 => (108, 163, 40),
            90 => (132, 227, 50),
            _ => (128, 99, 72),
        };
        let dialect = Dialect::Ptx { capability };
        Self { dialect, multiprocessors, shared_bytes: shared_kib << 10, l2_bytes: l2_mib << 20 }
    }

    /// The architecture that the code is for. NVIDIA's driver compiles `sm_80` code for any later card.
    pub fn architecture(&self) -> &'static str {
        match self.dialect {
            Dialect::Wgsl(_) => "wgsl",
            Dialect::Ptx { .. } if self.is_hopper() => "sm_90a",
            Dialect::Ptx { .. } => "sm_80",
        }
    }

    /// That of an NVIDIA card.
    pub fn capability(&self) -> Option<u32> {
        match self.dialect {
            Dialect::Ptx { capability } => Some(capability),
            Dialect::Wgsl(_) => None,
        }
    }

    /// Whether there are `wgmma` and the tensor copy engine, TMA.
    pub(crate) fn is_hopper(&self) -> bool {
        self.capability() == Some(90)
    }

    /// Whether there are warps of 32 lanes, with their votes and matrix instructions, and asynchronous copies.
    pub(crate) fn is_nvidia(&self) -> bool {
        self.capability().is_some()
    }

    /// The quickest atom for the types that it takes.
    pub(super) fn matrix_atom(&self) -> Atom {
        match self.dialect {
            Dialect::Ptx { .. } if self.is_hopper() => Atom::Warpgroup,
            Dialect::Ptx { .. } => Atom::Warp,
            Dialect::Wgsl(Features { matrix_side: Some(side), subgroup, .. }) => Atom::Subgroup(Squares {
                side_bits: side.ilog2() as usize,
                lane_bits: subgroup.ilog2() as usize,
            }),
            Dialect::Wgsl(_) => Atom::Scalar,
        }
    }

    pub(super) fn adds_atomically(&self, dtype: DType) -> bool {
        match self.dialect {
            Dialect::Ptx { .. } => dtype != DType::BF16 || self.is_hopper(),
            Dialect::Wgsl(features) => dtype.is_integer() || (dtype == DType::F32 && features.f32_atomics),
        }
    }

    pub(super) fn wants_short_code(&self) -> bool {
        matches!(self.dialect, Dialect::Wgsl(Features { is_software: true, .. }))
    }

    /// How many of the lowest bits of a thread's number an exchange between lanes can cross.
    pub(super) fn exchange_bits(&self) -> usize {
        match self.dialect {
            Dialect::Ptx { .. } => LANE_BITS,
            Dialect::Wgsl(features) => (features.subgroup.max(1).ilog2() as usize).min(LANE_BITS),
        }
    }

    /// More would have too few registers each. Every adapter takes 256, whatever registers they need.
    pub(super) fn max_threads(&self) -> u64 {
        if self.is_nvidia() { 512 } else { 256 }
    }
}
