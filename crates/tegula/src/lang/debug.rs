//! Looking inside a kernel. These act on the reference device and in `check`, and compiled code leaves them out.

use super::trace::record;
use super::{Operand, Tile};
use crate::Element;

/// Writes `label`, and each element of `tile` with its positions, to standard error.
///
/// It acts only on [`Device::reference`](crate::Device::reference) and in [`Kernel::check`](crate::Kernel::check).
#[track_caller]
pub fn debug_print<T: Element>(label: &str, tile: Tile<T>) {
    record(|trace| {
        let value = tile.value(trace);
        trace.builder.debug_print(label, value);
    });
}

/// Stops the launch with `why`, and the first position at fault, unless `condition` is true throughout.
///
/// It acts only on [`Device::reference`](crate::Device::reference) and in [`Kernel::check`](crate::Kernel::check).
#[track_caller]
pub fn debug_assert(condition: impl Operand<bool>, why: &str) {
    record(|trace| {
        let condition = condition.value(trace);
        trace.builder.debug_assert(condition, why);
    });
}
