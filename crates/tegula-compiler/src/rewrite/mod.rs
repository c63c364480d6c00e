//! Rewrites from Tile IR to Tile IR. Each keeps the kernel's meaning, and none knows a device.

mod align_operands;
mod copy;
mod cut;
mod decide_conditions;
mod edit;
mod fix_steps;
mod fold_reductions;
mod hoist_invariants;
mod merge_accumulating_loops;
mod merge_long_sorts;
mod remove_dead_code;
mod roll_products;
mod shape_byte_products;
mod sites;
mod skip_exact_roundings;
mod split_long_axes;
mod unpack_bytes;
mod widen_products;
mod widen_small_floats;

pub(crate) use align_operands::align_operands;
pub(crate) use cut::values_along;
pub(crate) use decide_conditions::decide_conditions;
pub(crate) use edit::count_uses;
pub(crate) use fix_steps::fix_steps;
pub(crate) use fold_reductions::fold_reductions;
pub(crate) use hoist_invariants::hoist_invariants;
pub(crate) use merge_accumulating_loops::{is_zero, merge_accumulating_loops};
pub(crate) use merge_long_sorts::{Merging, merge_long_sorts};
pub(crate) use remove_dead_code::remove_dead_code;
pub(crate) use roll_products::roll_products;
pub(crate) use shape_byte_products::shape_byte_products;
pub(crate) use skip_exact_roundings::{
    cut_exact_roundings, skip_exact_roundings, skip_roundings_of_operands,
};
pub(crate) use split_long_axes::{Splitting, split_long_axes};
pub(crate) use unpack_bytes::unpack_bytes;
pub(crate) use widen_products::widen_products;
pub(crate) use widen_small_floats::widen_small_floats;
