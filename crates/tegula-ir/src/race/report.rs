//! What the user is told about accesses that may race.

use super::pair::Goal;
use crate::{
    AxisOrigin, Diagnostic, DiagnosticKind, Kernel, OpId, OpKind, Requirement, Split, TensorId, Value,
};

/// A store and another access, or the store again, that may meet although they differ in the goal.
#[derive(Clone, Copy, Debug)]
pub(super) struct Conflict {
    pub(super) store: OpId,
    pub(super) other: OpId,
    pub(super) tensor: TensorId,
    pub(super) goal: Goal,
}

impl Conflict {
    pub(super) fn diagnostic(&self, kernel: &Kernel) -> Diagnostic {
        let (tensor, axis, parts) =
            (&kernel.tensors[self.tensor].name, self.axis(kernel), self.parts(kernel));
        let (store, other) = (&kernel.ops[self.store], &kernel.ops[self.other]);
        let is_read = matches!(other.kind, OpKind::Load { .. });
        let (verb, help) = if is_read {
            let help = "write to another tensor, such as `scratch`, or read in a `parallel` of its own";
            ("write and read", help.to_owned())
        } else {
            ("write", help_for_colliding_writes(&axis))
        };
        let message = format!("different {parts} of {axis} may {verb} the same element of `{tensor}`");
        let mut diagnostic =
            Diagnostic::new(DiagnosticKind::Kernel, message).at(&store.location).with_help(help);
        if self.other != self.store {
            let label = if is_read { "read here" } else { "also written here" };
            diagnostic = diagnostic.with_related(&other.location, label);
        }
        match self.goal {
            Goal::Block(split) => diagnostic
                .with_related(&kernel.axes[split.block].location, format!("{axis} runs in parallel here")),
            Goal::Position(_) => diagnostic,
        }
    }

    pub(super) fn requirement(&self, kernel: &Kernel, condition: Value) -> Requirement {
        let (tensor, axis, parts) =
            (&kernel.tensors[self.tensor].name, self.axis(kernel), self.parts(kernel));
        let other = &kernel.ops[self.other];
        let beside = match other.kind {
            _ if self.other == self.store => String::new(),
            OpKind::Load { .. } => format!(" in this store and the load on line {}", other.location.line),
            _ => format!(" in this store and the one on line {}", other.location.line),
        };
        Requirement {
            condition,
            message: format!("different {parts} of {axis} must touch different elements of `{tensor}`{beside}"),
            help: Some(
                "each stride in the index must be larger than all that the smaller ones and the offsets span, \
                 and the whole must stay below 2^53"
                    .to_owned(),
            ),
            location: kernel.ops[self.store].location.clone(),
        }
    }

    fn axis(&self, kernel: &Kernel) -> String {
        let (Goal::Position(axis) | Goal::Block(Split { block: axis, .. })) = self.goal;
        format!("`{}`", kernel.axes[axis].name)
    }

    fn parts(&self, kernel: &Kernel) -> &'static str {
        match self.goal {
            Goal::Position(_) => "positions",
            Goal::Block(split) => match kernel.axes[split.block].origin {
                AxisOrigin::Block { pinned: Some(2..), .. } => "blocks",
                _ => "indices",
            },
        }
    }
}

/// The one place that says what to do about writes that cannot be told apart.
fn help_for_colliding_writes(axis: &str) -> String {
    format!(
        "give each its own elements, with an index that adds up positions times literals, extents or scalars; \
         or walk {axis} with `serial` and `each()`, where a later write replaces an earlier one; \
         or use `scatter`, which needs no proof"
    )
}
