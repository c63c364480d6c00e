//! Loads that slide a window over a tensor's border, and so read each element many times under a mask.

use tegula_ir::{Access, Axis, AxisSet, Elementwise, OpKind, Value};

use crate::survey::Survey;

/// So that the length of a patch cannot overflow.
const MAX_SLOPE: u64 = 16;

/// A load whose elements fill a box of its tensor, its *patch*.
pub(super) struct Window<'a> {
    pub(super) load: Value,
    pub(super) access: &'a Access,
    pub(super) fill: Option<Value>,
    /// The axis along which the patch's elements are adjacent.
    pub(super) grain: Axis,
    /// The one with the grain comes last.
    pub(super) dimensions: Vec<Dimension>,
}

pub(super) struct Dimension {
    pub(super) index: Value,
    /// What the index gains with each step along each of its axes.
    pub(super) slopes: Vec<(Axis, i64)>,
    has_border: bool,
}

impl Dimension {
    fn slides(&self, removed: &AxisSet) -> bool {
        self.has_border && self.slopes.iter().any(|&(axis, _)| removed.contains(axis))
    }
}

impl<'a> Window<'a> {
    /// `value`, if it is such a load and its lanes are adjacent in the patch.
    pub(super) fn of(survey: &Survey<'a>, value: Value, lane: Axis, removed: &AxisSet) -> Option<Self> {
        Self::with_grain(survey, value, lane)
            .filter(|window| window.dimensions.last().is_some_and(|dimension| dimension.slides(removed)))
    }

    /// The load that `operand` is, or is cast from, if a product that takes one element at a time slides it.
    pub(super) fn of_elements(survey: &Survey<'a>, operand: Value, removed: &AxisSet) -> Option<Self> {
        let mut load = operand;
        while let OpKind::Map(Elementwise::Cast(_), source) = survey.kernel.definition(load)? {
            load = source[0];
        }
        let window =
            Self::with_grain(survey, load, survey.grain(survey.kernel.definition(load)?.access()?)?)?;
        let is_shared = |dimension: &Dimension| dimension.slides(removed) && dimension.slopes.len() > 1;
        window.dimensions.iter().any(is_shared).then_some(window)
    }

    fn with_grain(survey: &Survey<'a>, load: Value, grain: Axis) -> Option<Self> {
        let Some(OpKind::Load { access, fill }) = survey.kernel.definition(load) else { return None };
        let tensor = &survey.kernel.tensors[access.tensor];
        let (mut dimensions, mut seen) = (Vec::new(), AxisSet::new());
        for (&index, &extent) in access.index.iter().zip(&tensor.shape) {
            let axes = survey.live_axes(index);
            if !axes.intersection(&seen).is_empty() {
                return None;
            }
            seen = seen.union(&axes);
            let slope = |axis| survey.slope(index, axis).filter(|slope| slope.unsigned_abs() <= MAX_SLOPE);
            let slopes = axes.iter().map(|axis| Some((axis, slope(axis)?))).collect::<Option<_>>()?;
            dimensions.push(Dimension { index, slopes, has_border: !survey.is_within(index, extent) });
        }
        let place = dimensions.iter().position(|dimension| dimension.slopes.contains(&(grain, 1)))?;
        let along = dimensions.remove(place);
        let is_plain = access.mask.is_none()
            && fill.is_none_or(|fill| survey.live_axes(fill).is_empty())
            && !tensor.dtype.is_packed();
        dimensions.push(along);
        is_plain.then_some(Self { load, access, fill: *fill, grain, dimensions })
    }

    /// Whether the patch's rows hold positions of `axis` and nothing else.
    pub(super) fn has_rows_of(&self, axis: Axis) -> bool {
        self.dimensions.last().is_some_and(|dimension| dimension.slopes == [(axis, 1)])
    }

    /// Whether a step along either axis leads to the same element, further on in the patch.
    pub(super) fn moves_alike(&self, axes: [Axis; 2]) -> bool {
        self.dimensions.iter().any(|dimension| {
            let slope = |axis| dimension.slopes.iter().find(|slope| slope.0 == axis).map(|slope| slope.1);
            slope(axes[0]) > Some(0) && slope(axes[0]) == slope(axes[1])
        })
    }
}
