//! Rewrites from Tile IR to Tile IR. Each keeps the kernel's meaning, and none knows a device.

mod align_operands;
mod copy;
mod cut;
mod decide_conditions;
mod edit;
mod hoist_invariants;
mod merge_accumulating_loops;
mod remove_dead_code;
mod roll_products;
mod split_long_axes;
mod widen_products;

pub(crate) use align_operands::align_operands;
pub(crate) use cut::values_along;
pub(crate) use decide_conditions::decide_conditions;
pub(crate) use edit::count_uses;
pub(crate) use hoist_invariants::hoist_invariants;
pub(crate) use merge_accumulating_loops::{is_zero, merge_accumulating_loops};
pub(crate) use remove_dead_code::remove_dead_code;
pub(crate) use roll_products::roll_products;
pub(crate) use split_long_axes::{Splitting, split_long_axes};
pub(crate) use widen_products::widen_products;
