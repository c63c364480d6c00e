//! The reference device: the interpreter of Tile IR.

use tegula_ir::InterpretOptions;

use super::Call;
use crate::{Explanation, Result};

pub(super) const DESCRIPTION: &str = "the interpreter that defines what a kernel means";

/// # Safety
///
/// As for [`Compiled::launch`](super::Compiled::launch).
pub(super) unsafe fn launch(call: Call<'_>) -> Result<()> {
    // SAFETY: the binder has accepted the arguments, and the caller vouches for their memory.
    Ok(unsafe { tegula_ir::interpret(call.ir, call.arguments, call.extents, &InterpretOptions::default()) }?)
}

pub(super) fn explain(call: Call<'_>) -> Explanation {
    let plan = "interpreted on one thread, in blocks of 3 where the size is not pinned";
    Explanation::new(plan.to_owned(), call.ir.to_string(), None)
}
