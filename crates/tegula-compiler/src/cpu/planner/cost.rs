//! Estimates of work, in issue slots for each element.

use cranelift_entity::{EntitySet, SecondaryMap};
use tegula_ir::{Access, Axis, AxisSet, OpKind, Value};

use super::Planner;
use crate::cpu::vectors;
use crate::survey::{Step, Survey, cone};

/// Setting up a loop over the lane axis, and its ragged end.
pub(super) const ROW_SLOTS: f64 = 14.0;
/// A vector's share of a transposition through registers.
const TRANSPOSE_SLOTS: f64 = 8.0;
const GATHER_SLOTS_PER_LANE: f64 = 2.5;
const SCATTER_SLOTS_PER_LANE: f64 = 5.0;

/// The longest chain of operations that an estimate follows.
const HORIZON: u32 = 64;

/// What a stage does besides working out its operands.
#[derive(Clone, Copy, Default)]
pub(super) struct Extra {
    pub(super) each_vector: f64,
    pub(super) each_row: f64,
    /// Whether the stage can transpose operands that lie across its lanes.
    pub(super) transposes: bool,
}

/// The values at which estimates stop looking, so that planning a long chain of stages takes linear time.
pub(super) fn find_horizon(survey: &Survey<'_>) -> EntitySet<Value> {
    let (mut horizon, mut sizes) = (EntitySet::new(), SecondaryMap::<Value, u32>::new());
    survey.kernel.walk(&survey.kernel.body, &mut |_, op| {
        if let [value] = op.results[..]
            && matches!(op.kind, OpKind::Map(..))
        {
            let size = 1 + op.kind.operands().iter().map(|&operand| sizes[operand]).max().unwrap_or(0);
            if size < HORIZON {
                sizes[value] = size
            } else {
                horizon.insert(value);
            }
        }
    });
    horizon
}

impl Planner<'_> {
    /// `roots` and what they are worked out from, as far as the horizon, if no elementwise value has a buffer.
    pub(super) fn inputs(&self, roots: impl IntoIterator<Item = Value>) -> Vec<Value> {
        let survey = &self.survey;
        let is_tile = |value| !survey.live_axes(value).is_empty();
        let values = cone(survey.kernel, roots, |value| {
            survey.is_pointwise(value) && is_tile(value) && !self.horizon.contains(value)
        });
        values.into_iter().filter(|&value| is_tile(value)).collect()
    }

    pub(super) fn has_axis(&self, value: Value, axis: Axis) -> bool {
        self.survey.kernel.axes_of(value).contains(axis)
    }

    pub(super) fn access_of(&self, value: Value) -> Option<&Access> {
        self.survey.kernel.definition(value).and_then(OpKind::access)
    }

    /// The axis along which a load's or a buffer's elements are adjacent.
    pub(super) fn grain_of(&self, value: Value) -> Option<Axis> {
        let grain = |access| self.survey.grain(access).or_else(|| self.survey.shared_axis(access));
        self.access_of(value).map_or(self.plan.grains[value], grain)
    }

    pub(super) fn width(&self, values: &[Value]) -> u32 {
        vectors::width(&self.survey, self.target.isa, values.iter().copied())
    }

    /// The share of lanes that hold an element.
    pub(super) fn occupancy(&self, lane: Axis, width: u32) -> f64 {
        let length = self.survey.lengths.estimate(lane);
        length as f64 / length.next_multiple_of(width.into()) as f64
    }

    /// The cost of working out `values`, a whole cone, at each point of a stage with its lanes along `lane`.
    pub(super) fn sweep_cost(&self, values: &[Value], lane: Axis, extra: Extra) -> f64 {
        let (width, lengths) = (self.width(values), &self.survey.lengths);
        let lanes_used = f64::from(width) * self.occupancy(lane, width);
        let points = lengths.volume(&self.survey.kernel.union_of_axes(values.iter().copied())) as f64;
        // A value is worked out once for each point of its own axes.
        let cost = |&value: &Value| {
            let share = lengths.volume(self.survey.kernel.axes_of(value)) as f64 / points;
            match self.has_axis(value, lane) {
                true => share * self.vector_cost(value, lane, width, extra.transposes) / lanes_used,
                false => share * f64::from(vectors::slots(&self.survey, value)),
            }
        };
        let each_row = (extra.each_row + ROW_SLOTS) / lengths.estimate(lane) as f64;
        values.iter().map(cost).sum::<f64>() + extra.each_vector / lanes_used + each_row
    }

    pub(super) fn store_cost(&self, access: &Access, lane: Axis, width: u32) -> f64 {
        if self.survey.step(access, lane) == Step::Adjacent {
            1.0
        } else {
            SCATTER_SLOTS_PER_LANE * f64::from(width)
        }
    }

    /// The cheapest lane axis for filling a buffer with `value`, and its cost.
    pub(super) fn cheapest_fill(&self, value: Value) -> Option<(Axis, f64)> {
        let (values, extra) =
            (self.inputs([value]), Extra { each_vector: 1.0, each_row: 0.0, transposes: true });
        cheapest(&self.survey.live_axes(value), |lane| self.sweep_cost(&values, lane, extra))
    }

    pub(super) fn vector_cost(&self, value: Value, lane: Axis, width: u32, transposes: bool) -> f64 {
        let step = match (self.access_of(value), self.plan.grains[value]) {
            (Some(access), _) if self.survey.is_shared_along(access, lane, width) => Step::Still,
            (Some(access), _) => self.survey.step(access, lane),
            (None, Some(grain)) if grain != lane => Step::Far,
            (None, _) => return f64::from(vectors::slots(&self.survey, value)),
        };
        self.read_cost(step, self.grain_of(value), width, transposes)
    }

    /// The cost of reading a vector from the buffer of `value`.
    pub(super) fn buffer_cost(&self, value: Value, lane: Axis, width: u32, transposes: bool) -> f64 {
        let grain = self.plan.grains[value];
        let step = if grain.is_none_or(|grain| grain == lane) { Step::Adjacent } else { Step::Far };
        self.read_cost(step, grain, width, transposes)
    }

    fn read_cost(&self, step: Step, grain: Option<Axis>, width: u32, transposes: bool) -> f64 {
        let gather = GATHER_SLOTS_PER_LANE * f64::from(width);
        match (step, grain) {
            (Step::Still | Step::Adjacent, _) => 1.0,
            (Step::Near, _) => 0.8 * gather,
            (Step::Far, Some(grain)) if transposes => {
                gather.min(TRANSPOSE_SLOTS / self.occupancy(grain, width))
            }
            (Step::Far, _) => gather,
        }
    }
}

/// The axis of least cost; among equals, the newest.
pub(super) fn cheapest(axes: &AxisSet, cost: impl Fn(Axis) -> f64) -> Option<(Axis, f64)> {
    axes.iter().rev().map(|axis| (axis, cost(axis))).min_by(|left, right| left.1.total_cmp(&right.1))
}
