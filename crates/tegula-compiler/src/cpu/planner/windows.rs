//! Reductions over a window that slides past a tensor's border.

use tegula_ir::{Access, Axis, AxisSet, Op, Value};

use super::Planner;
use crate::cpu::window::Window;

/// With more points of other removed axes, such as channels, a patch would overflow the caches.
const MAX_PATCH_LAYERS: u64 = 4;

impl Planner<'_> {
    /// The kept axis along which a window slides, besides the lanes. Its positions share the masks at the borders.
    pub(super) fn sliding_axis(&self, terms: &[Value], kept: &AxisSet, lane: Axis) -> Option<Axis> {
        let kernel = self.survey.kernel;
        let has_border = |access: &&Access| {
            access.index.iter().zip(&kernel.tensors[access.tensor].shape).any(|(&index, &extent)| {
                self.has_axis(index, lane)
                    && !self.survey.live_axes(index).is_subset(kept)
                    && !self.survey.is_within(index, extent)
            })
        };
        let values = self.inputs(terms.iter().copied());
        let window = values.into_iter().filter_map(|value| self.access_of(value)).find(has_border)?;
        let others = window.index.iter().rev().filter(|&&index| !self.has_axis(index, lane));
        others.flat_map(|&index| self.survey.live_axes(index).intersection(kept).iter().next_back()).next()
    }

    /// Whether the terms have windows, and all are worth copying.
    pub(super) fn repays_patches(&self, terms: &[Value], op: &Op, lane: Axis) -> bool {
        let (removed, values) = (self.removed_axes(op), self.inputs(terms.iter().copied()));
        let windows = Vec::from_iter(
            values.iter().filter_map(|&value| Window::of(&self.survey, value, lane, &removed)),
        );
        !windows.is_empty() && windows.iter().all(|window| self.repays_patch(window, &removed))
    }

    /// The removed axis that moves a window as `rows` does. With it innermost, a tile's rows pass their vectors on.
    pub(super) fn passing_depth(&self, terms: &[Value], op: &Op, [lane, rows]: [Axis; 2]) -> Option<Axis> {
        let (removed, values) = (self.removed_axes(op), self.inputs(terms.iter().copied()));
        let window =
            values.iter().rev().find_map(|&value| Window::of(&self.survey, value, lane, &removed))?;
        removed.iter().find(|&axis| window.moves_alike([rows, axis]))
    }

    /// The window that a product's `scalar` operand is, if its patch is smaller than its strips would be.
    pub(super) fn window_of_strips(&self, scalar: Value, result: Value) -> Option<Window<'_>> {
        let removed = self.survey.live_axes(scalar).difference(self.survey.kernel.axes_of(result));
        Window::of_elements(&self.survey, scalar, &removed)
            .filter(|window| self.overlaps_itself(window, &removed))
    }

    fn repays_patch(&self, window: &Window<'_>, removed: &AxisSet) -> bool {
        self.overlaps_itself(window, removed)
            && self.survey.lengths.volume(&removed.difference(&sliding_axes(window))) <= MAX_PATCH_LAYERS
    }

    /// A patch also holds the elements that steps of more than one skip.
    fn overlaps_itself(&self, window: &Window<'_>, removed: &AxisSet) -> bool {
        let slopes = window.dimensions.iter().flat_map(|dimension| &dimension.slopes);
        let spread = slopes.map(|(_, slope)| slope.unsigned_abs().max(1)).fold(1, u64::saturating_mul);
        self.survey.lengths.volume(&sliding_axes(window).intersection(removed)) >= spread
    }
}

/// Those that share a dimension with another.
fn sliding_axes(window: &Window<'_>) -> AxisSet {
    let shared = window.dimensions.iter().filter(|dimension| dimension.slopes.len() > 1);
    shared.flat_map(|dimension| &dimension.slopes).map(|&(axis, _)| axis).collect()
}
