//! The one way to combine the positions of an unpinned `parallel` block: a reduction that goes straight to the
//! atomic update with the same operator. However the blocks fall, each position then counts once.

use super::{Builder, Checked};
use crate::{AxisSet, Diagnostic, ReduceOp, Value, Write};

/// A reduction over such a block.
#[derive(Debug)]
pub(super) struct Partial {
    op: ReduceOp,
    axes: AxisSet,
    /// What any other use of it is told.
    refusal: Diagnostic,
    is_merged: bool,
}

impl Builder {
    /// None if the reduction `name` over `axes` is an ordinary one.
    pub(super) fn as_partial(&self, name: &str, op: ReduceOp, axes: &AxisSet) -> Checked<Option<Partial>> {
        match axes.iter().try_for_each(|axis| self.check_combinable(axis, &format!("`{name}`"))) {
            Ok(()) => Ok(None),
            Err(refusal) if matches!(op, ReduceOp::Sum | ReduceOp::Max | ReduceOp::Min) => {
                Ok(Some(Partial { op, axes: axes.clone(), refusal, is_merged: false }))
            }
            Err(refusal) => Err(refusal),
        }
    }

    pub(super) fn note_partial(&mut self, value: Value, partial: Option<Partial>) -> Value {
        self.partials.extend(partial.map(|partial| (value, partial)));
        value
    }

    pub(super) fn check_is_not_partial(&self, value: Value) -> Checked<()> {
        self.partials.get(&value).map_or(Ok(()), |partial| Err(partial.refusal.clone()))
    }

    /// The axes that `value` stands for beyond its own, in a write whose index has `index_axes`.
    pub(super) fn merge_partial(
        &mut self,
        value: Value,
        write: Write,
        index_axes: &AxisSet,
    ) -> Checked<AxisSet> {
        let Some(partial) = self.partials.get_mut(&value) else { return Ok(AxisSet::new()) };
        let mut shared = partial.axes.iter().filter(|&axis| index_axes.contains(axis));
        if write != Write::Atomic(partial.op) || shared.any(|axis| self.axis_facts[axis].free_block.is_some())
        {
            return Err(partial.refusal.clone());
        }
        partial.is_merged = true;
        Ok(partial.axes.clone())
    }

    pub(super) fn check_partials_are_merged(&self) -> Checked<()> {
        let stray = self.partials.values().find(|partial| !partial.is_merged);
        stray.map_or(Ok(()), |partial| Err(partial.refusal.clone()))
    }
}
