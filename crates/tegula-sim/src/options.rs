//! Which device is simulated, and which of its legal behaviours.

/// When `cp.async`, tensor copies and `wgmma` take effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Completion {
    /// As they are issued.
    Early,
    /// Only when a wait demands it.
    Late,
    /// Each block draws early, late or a mixture from the seed.
    Seeded,
}

#[derive(Clone, Debug)]
pub struct Options {
    /// The compute capability as in `sm_90`: 80, 89 or 90.
    pub capability: u32,
    pub multiprocessors: u32,
    /// The most shared memory that a block may have, in bytes.
    pub shared_memory: u32,
    /// The device's memory, in bytes.
    pub memory: usize,
    pub completion: Completion,
    /// Decides the order of blocks and warps, and how long a warp runs at a time.
    pub seed: u64,
    /// How many instructions the warps of one block may run before the block counts as endless.
    pub step_limit: u64,
}

impl Options {
    /// An A100 with few multiprocessors, so that small problems already fill it.
    pub fn sm_80() -> Self {
        Self {
            capability: 80,
            multiprocessors: 4,
            shared_memory: 163 << 10,
            memory: 2 << 30,
            completion: Completion::Seeded,
            seed: 0,
            step_limit: 500_000_000,
        }
    }

    /// Likewise an RTX 4090.
    pub fn sm_89() -> Self {
        Self { capability: 89, shared_memory: 99 << 10, ..Self::sm_80() }
    }

    /// Likewise an H100.
    pub fn sm_90() -> Self {
        Self { capability: 90, shared_memory: 227 << 10, ..Self::sm_80() }
    }
}
