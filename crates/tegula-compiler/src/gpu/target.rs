//! What the compiler knows of a GPU.

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    /// The compute capability, as in 89 for `sm_89`. At least 80.
    pub capability: u32,
    pub multiprocessors: u32,
    /// The most shared memory that one block of threads may opt in to.
    pub shared_bytes: u32,
    pub l2_bytes: u64,
}

impl Target {
    /// The best-known card of an architecture: an A100, an RTX 4090 or an H100.
    pub fn typical(capability: u32) -> Self {
        let (multiprocessors, shared_kib, l2_mib) = match capability {
            80 => (108, 163, 40),
            90 => (132, 227, 50),
            _ => (128, 99, 72),
        };
        Self { capability, multiprocessors, shared_bytes: shared_kib << 10, l2_bytes: l2_mib << 20 }
    }

    /// The architecture that the PTX names. The driver compiles `sm_80` code for any later card.
    pub fn architecture(&self) -> &'static str {
        if self.is_hopper() { "sm_90a" } else { "sm_80" }
    }

    /// Whether there are `wgmma` and the tensor copy engine, TMA.
    pub(crate) fn is_hopper(&self) -> bool {
        self.capability == 90
    }
}
