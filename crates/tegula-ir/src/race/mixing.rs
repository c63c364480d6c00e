//! Scatters and atomic updates need no proof, as long as nothing else in their nest touches their tensor.

use std::collections::HashMap;

use super::survey::{Site, Survey};
use crate::{Diagnostic, DiagnosticKind, OpKind, ReduceOp, Write};

pub(super) fn check_kinds_stay_apart(survey: &Survey<'_>) -> Result<(), Diagnostic> {
    let ops = &survey.kernel.ops;
    let mut first_sites = HashMap::new();
    for site in &survey.sites {
        let nest = site.scopes.iter().find(|scope| matches!(ops[scope.op].kind, OpKind::Parallel { .. }));
        let Some(nest) = nest else { continue };
        let first: &Site = first_sites.entry((nest.op, site.tensor)).or_insert(site);
        // A load goes with the stores that the proof covers.
        if first.write.unwrap_or(Write::Exclusive) != site.write.unwrap_or(Write::Exclusive) {
            let (tensor, earlier, later) =
                (&survey.kernel.tensors[site.tensor].name, name(first), name(site));
            let message = format!("one `parallel` cannot use both `{earlier}` and `{later}` on `{tensor}`");
            return Err(Diagnostic::new(DiagnosticKind::Kernel, message)
                .at(&ops[site.op].location)
                .with_related(&ops[first.op].location, format!("the `{earlier}` is here"))
                .with_help(
                    "their order would be left to chance; give each a top-level `parallel` of its own",
                ));
        }
    }
    Ok(())
}

fn name(site: &Site) -> &'static str {
    match site.write {
        None => "load",
        Some(Write::Exclusive) => "store",
        Some(Write::Scatter) => "scatter",
        Some(Write::Atomic(ReduceOp::Max)) => "atomic_max",
        Some(Write::Atomic(ReduceOp::Min)) => "atomic_min",
        Some(Write::Atomic(_)) => "atomic_add",
    }
}
