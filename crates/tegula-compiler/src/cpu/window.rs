//! Loads that slide a window over a tensor's border, and so read each element many times under a mask.

use tegula_ir::{Access, Axis, AxisSet, OpKind, Value};

use crate::survey::Survey;

/// So that the length of a patch cannot overflow.
const MAX_SLOPE: u64 = 16;

/// A load whose elements fill a box of its tensor, its *patch*.
pub(super) struct Window<'a> {
    pub(super) access: &'a Access,
    pub(super) fill: Option<Value>,
    /// The one that the lanes run along comes last.
    pub(super) dimensions: Vec<Dimension>,
}

pub(super) struct Dimension {
    pub(super) index: Value,
    /// What the index gains with each step along each of its axes.
    pub(super) slopes: Vec<(Axis, i64)>,
}

impl<'a> Window<'a> {
    /// `value`, if it is such a load and its lanes are adjacent in the patch.
    pub(super) fn of(survey: &Survey<'a>, value: Value, lane: Axis, removed: &AxisSet) -> Option<Self> {
        let Some(OpKind::Load { access, fill }) = survey.kernel.definition(value) else { return None };
        let tensor = &survey.kernel.tensors[access.tensor];
        let (mut dimensions, mut seen) = (Vec::new(), AxisSet::new());
        for &index in &access.index {
            let axes = survey.live_axes(index);
            if !axes.intersection(&seen).is_empty() {
                return None;
            }
            seen = seen.union(&axes);
            let slope = |axis| survey.slope(index, axis).filter(|slope| slope.unsigned_abs() <= MAX_SLOPE);
            let slopes = axes.iter().map(|axis| Some((axis, slope(axis)?))).collect::<Option<_>>()?;
            dimensions.push(Dimension { index, slopes });
        }
        let place = dimensions.iter().position(|dimension| dimension.slopes.contains(&(lane, 1)))?;
        let along = dimensions.remove(place);
        let slides = along.slopes.iter().any(|&(axis, _)| removed.contains(axis))
            && !survey.is_within(along.index, tensor.shape[place]);
        let is_plain = access.mask.is_none()
            && fill.is_none_or(|fill| survey.live_axes(fill).is_empty())
            && !tensor.dtype.is_packed();
        dimensions.push(along);
        (slides && is_plain).then_some(Self { access, fill: *fill, dimensions })
    }

    /// Whether a step along either axis leads to the same element, further on in the patch.
    pub(super) fn moves_alike(&self, axes: [Axis; 2]) -> bool {
        self.dimensions.iter().any(|dimension| {
            let slope = |axis| dimension.slopes.iter().find(|slope| slope.0 == axis).map(|slope| slope.1);
            slope(axes[0]) > Some(0) && slope(axes[0]) == slope(axes[1])
        })
    }
}
