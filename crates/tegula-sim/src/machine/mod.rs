//! The state of a running block, and the checks on it.

mod block;
mod memory;
mod order;
mod registers;
mod report;
mod schedule;
mod shadow;

pub(crate) use block::{At, Block, Step, Wait};
pub(crate) use memory::{
    Global, PARAMETER_BASE, PARAMETER_WINDOW, Region, SHARED_BASE, SHARED_WINDOW, Space, check_alignment,
};
pub(crate) use order::{Agent, Knowledge, MOST_INSTRUCTIONS, Stamp, Stream};
pub(crate) use registers::{
    ALL_LANES, Address, Initial, LANE_BITS, Lanes, POISON, Predicate, Register, Registers, Word, each,
};
pub(crate) use report::Problem;
pub(crate) use shadow::{Access, CHUNK, Conflict, Demands};

/// Runs `work` with wide vectors and fused multiply-add where the processor has them, if it is inlined.
#[inline(always)]
pub(crate) fn vectorised<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
        #[target_feature(enable = "avx2,fma")]
        fn with_features<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: the processor has both features, as just checked.
        return unsafe { with_features(work) };
    }
    work()
}
