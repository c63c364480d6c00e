//! An unpinned `parallel` block acts as if each index ran alone.
//!
//! The compiler chooses the size of such a *free* block, so nothing that a kernel writes may depend on which
//! positions share one. Aliases, ranges and smaller blocks of a free block are other views of the same
//! positions, and follow the same rules: no combining along a view, and one view for each write.

use super::{Builder, Checked};
use crate::{Axis, AxisSet, Diagnostic, Value};

const PIN_IT: &str = "pin the block's size with `.tile(n)`";

impl Builder {
    /// Checks that `operation` may combine the positions of `axis`.
    pub(super) fn check_combinable(&self, axis: Axis, operation: &str) -> Checked<()> {
        let Some(free) = self.axis_facts[axis].free_block else { return Ok(()) };
        let problem = format!("{operation} combines positions along {}", self.describe(axis));
        Err(self
            .depends_on_blocking(&problem, free)
            .with_help(format!("use the whole axis, walk the axis with `serial`, or {PIN_IT}")))
    }

    /// Checks that `value`, which is used as `what`, does not show where a free block starts or ends.
    pub(super) fn check_hides_blocking(&self, value: Value, what: &str) -> Checked<()> {
        let Some(block) = self.value_facts[value].reveals_block else { return Ok(()) };
        let problem = format!("{what} is computed from the bounds of {}", self.describe(block));
        Err(self.depends_on_blocking(&problem, self.axis_facts[block].free_block.unwrap_or(block)).with_help(
            format!("these bounds may feed only `range`, `when` and `branch`; use `index()`, or {PIN_IT}"),
        ))
    }

    /// Checks that a loop over `span` does not pair the positions of a free block with each other.
    pub(super) fn check_walkable(&self, span: Axis) -> Checked<()> {
        let Some(free) = self.axis_facts[span].free_block else { return Ok(()) };
        let current = self.current_view(free);
        if self.is_derived_from(span, current) {
            return Ok(());
        }
        Err(self.pairs_positions("this loop", span, current, free))
    }

    /// Checks that a store whose index has `axes` writes once for each position of every free block.
    pub(super) fn check_write_follows_blocks(&self, tensor_name: &str, axes: &AxisSet) -> Checked<()> {
        for free in self.open_blocks().filter(|&block| self.axis_facts[block].free_block == Some(block)) {
            let current = self.current_view(free);
            let mut views = axes.iter().filter(|&axis| self.axis_facts[axis].free_block == Some(free));
            match (views.next(), views.next()) {
                (Some(first), Some(second)) => {
                    return Err(self.pairs_positions("this store", first, second, free));
                }
                (Some(view), None) if !self.is_derived_from(view, current) => {
                    return Err(self.pairs_positions("this store", view, current, free));
                }
                (Some(_), None) => {}
                // The race proof sees to it that the index depends on a single position.
                (None, _) if self.axis_facts[current].single_index => {}
                (None, _) => {
                    let problem = format!(
                        "the index of this store to `{tensor_name}` lacks {}",
                        self.describe(current)
                    );
                    return Err(self.depends_on_blocking(&problem, free).with_help(format!(
                        "put the block in the index, move the store out of the loop, or {PIN_IT} and index by `number()`"
                    )));
                }
            }
        }
        Ok(())
    }

    /// The innermost open block that is `free` or a part of it.
    fn current_view(&self, free: Axis) -> Axis {
        self.open_blocks()
            .filter(|&block| self.axis_facts[block].free_block == Some(free))
            .last()
            .unwrap_or(free)
    }

    fn is_derived_from(&self, axis: Axis, ancestor: Axis) -> bool {
        self.kernel.lineage(axis).any(|step| step == ancestor)
    }

    fn pairs_positions(&self, subject: &str, first: Axis, second: Axis, free: Axis) -> Diagnostic {
        let (first, second) = (self.describe(first), self.describe(second));
        self.depends_on_blocking(
            &format!("{subject} pairs positions of {first} with those of {second}"),
            free,
        )
        .with_help(format!("take one of them from the whole axis, or {PIN_IT}"))
    }

    fn depends_on_blocking(&self, problem: &str, free: Axis) -> Diagnostic {
        self.error(format!("{problem}, so the result would depend on the block size"))
            .with_related(&self.kernel.axes[free].location, "the compiler chooses the size of this block")
    }
}
