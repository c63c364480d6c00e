//! What the compiler knows of a processor.

/// The vector instructions to use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Isa {
    /// x86-64 level 3: AVX2, FMA, F16C and BMI2.
    Avx2,
    /// x86-64 level 4: AVX-512 F, VL, BW and DQ.
    Avx512,
    Neon,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    pub isa: Isa,
    /// LLVM's name for the processor to schedule for. It adds no instructions.
    pub tuning: String,
    /// Whether AVX-512's `vdpbf16ps` is there, and faster than widening.
    pub multiplies_bf16_pairs: bool,
    /// Whether AVX-512's `vpdpbusd` is there.
    pub multiplies_byte_quads: bool,
    /// Bytes of data cache for each core, at the first and second level.
    pub l1_bytes: u64,
    pub l2_bytes: u64,
    /// Bytes of the largest cache.
    pub last_level_bytes: u64,
}

impl Isa {
    pub fn name(self) -> &'static str {
        match self {
            Self::Avx2 => "AVX2",
            Self::Avx512 => "AVX-512",
            Self::Neon => "NEON",
        }
    }

    /// Objects are ELF on every host, because the runtime maps them itself.
    pub fn triple(self) -> &'static str {
        match self {
            Self::Avx2 | Self::Avx512 => "x86_64-unknown-linux-gnu",
            Self::Neon => "aarch64-unknown-linux-gnu",
        }
    }

    /// LLVM's name for a processor with exactly these instructions.
    pub fn llvm_cpu(self) -> &'static str {
        match self {
            Self::Avx2 => "x86-64-v3",
            Self::Avx512 => "x86-64-v4",
            Self::Neon => "generic",
        }
    }

    pub fn llvm_features(self) -> &'static str {
        match self {
            Self::Avx2 | Self::Avx512 => "",
            // macOS keeps x18 for itself.
            Self::Neon => "+neon,+reserve-x18",
        }
    }

    pub(crate) fn vector_bytes(self) -> u32 {
        match self {
            Self::Avx2 => 32,
            Self::Avx512 => 64,
            Self::Neon => 16,
        }
    }

    pub fn vector_registers(self) -> u32 {
        match self {
            Self::Avx2 => 16,
            Self::Avx512 | Self::Neon => 32,
        }
    }

    /// Whether one instruction multiplies two `i16`s in each lane and adds the products.
    pub(crate) fn multiplies_integer_pairs(self) -> bool {
        self != Self::Neon
    }

    /// Whether one instruction loads or stores some of a vector's adjacent elements of this size.
    pub(crate) fn masks_accesses(self, element_bytes: usize) -> bool {
        match self {
            Self::Avx2 => element_bytes >= 4,
            Self::Avx512 => true,
            Self::Neon => false,
        }
    }
}

impl Target {
    /// A processor with these instructions and the caches that such processors commonly have.
    pub fn typical(isa: Isa) -> Self {
        let l2_bytes = if isa == Isa::Avx2 { 512 << 10 } else { 1 << 20 };
        Self {
            isa,
            tuning: "generic".to_owned(),
            multiplies_bf16_pairs: false,
            multiplies_byte_quads: false,
            l1_bytes: 32 << 10,
            l2_bytes,
            last_level_bytes: 32 << 20,
        }
    }
}
