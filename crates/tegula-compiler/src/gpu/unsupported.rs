//! The operations that have no lowering for a GPU.

use tegula_ir::{Diagnostic, DiagnosticKind, Kernel, OpKind, Write};

use crate::rewrite::remove_dead_code;

pub(super) fn refuse(kernel: &Kernel) -> Result<(), Diagnostic> {
    let mut live = kernel.clone();
    remove_dead_code(&mut live);
    let mut found = Vec::new();
    live.walk(&live.body, &mut |_, op| found.extend(unsupported(&op.kind).map(|what| (what, op))));
    let Some((what, op)) = found.first() else { return Ok(()) };
    Err(Diagnostic::new(
        DiagnosticKind::Argument,
        format!("`{}`: {what} do not run on a GPU yet", kernel.name),
    )
    .at(&op.location)
    .with_help("launch this kernel on the CPU"))
}

fn unsupported(op: &OpKind) -> Option<&'static str> {
    match op {
        OpKind::Store { write: Write::Atomic(_), .. } => Some("atomic updates"),
        OpKind::Gather { .. } => Some("`at` and `rename`"),
        OpKind::Order { .. } => Some("`sort` and `top_k`"),
        OpKind::Combine { .. } => Some("`reduce` and `scan` with a `combine`"),
        _ => None,
    }
}
