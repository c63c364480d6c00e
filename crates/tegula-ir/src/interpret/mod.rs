//! The reference interpreter, which defines what a kernel means.
//!
//! It runs one program after another and works out every tile in full. A tile holds only the positions that
//! exist, so there is no padding to hide.

mod blockings;
mod combine;
mod count;
mod custom;
mod debug;
mod machine;
mod memory;
mod rearrange;
mod tile;

use std::num::NonZeroU64;

pub use self::blockings::{compare_blockings, first_difference};
pub use self::count::{Counts, Traffic, count_work};
pub use self::debug::show as show_scalar;
use crate::{Argument, Diagnostic, Kernel};

/// The choices that the language leaves to a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InterpretOptions {
    free_block_size: NonZeroU64,
}

impl InterpretOptions {
    /// One block for each span whose block size is not pinned.
    pub const WHOLE: Self = Self { free_block_size: NonZeroU64::MAX };

    /// Blocks of `size`, or of 1 if that is zero, wherever the size is not pinned.
    pub fn with_block_size(size: u64) -> Self {
        Self { free_block_size: NonZeroU64::new(size).unwrap_or(NonZeroU64::MIN) }
    }
}

impl Default for InterpretOptions {
    /// Blocks of 3, which leave most spans ragged.
    fn default() -> Self {
        Self::with_block_size(3)
    }
}

/// Runs a verified kernel on arguments that suit it. `extents` is indexed by [`ExtentId`](crate::ExtentId).
///
/// # Errors
///
/// Fails if a tile or a scratch tensor does not fit in memory, or if an assertion does not hold. Outputs may
/// then be partly written.
///
/// # Safety
///
/// For the whole call, every element of every tensor argument must be readable and written by nobody else,
/// and those of outputs must be writable and read by nobody else.
pub unsafe fn interpret(
    kernel: &Kernel,
    arguments: &[Argument],
    extents: &[i64],
    options: &InterpretOptions,
) -> Result<(), Diagnostic> {
    // SAFETY: the caller promises just what the machine needs, and the machine ends with this call.
    let mut machine = unsafe { machine::Machine::new(kernel, arguments, extents, options.free_block_size) };
    machine.run_region(&kernel.body)
}
