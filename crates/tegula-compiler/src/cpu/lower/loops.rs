//! Loops over axes.
//!
//! A loop along the lane axis has two bodies. The interior one takes several whole vectors a step, and checks no
//! bounds that are linear in the position. The edge one takes a single vector under a mask, before and after.

use std::collections::BTreeSet;

use tegula_ir::{Access, Axis, AxisSet, CompareOp, OpKind, Value};

use super::cursor::{Bounds, Cursor};
use super::prefetch::Ahead;
use super::{Binding, Lowering};
use crate::machine::{Control, Reg};

/// Indices and slopes beyond these keep their checks, so that finding the interior cannot overflow.
const MAX_INDEX: i64 = 1 << 60;
const MAX_SLOPE: u64 = 1 << 10;

/// A loop's body. It takes the carry and returns the next.
pub(super) type Body<'b, 'a, At> = &'b mut dyn FnMut(&mut Lowering<'a>, At, Vec<Reg>) -> Vec<Reg>;

pub(super) struct LaneLoop<'a> {
    pub(super) axis: Axis,
    pub(super) width: u32,
    /// Vectors in each step of the interior.
    pub(super) unroll: u32,
    /// The body gets the vectors of such a step as one.
    pub(super) is_joined: bool,
    /// The loads and stores that the body makes.
    pub(super) accesses: Vec<&'a Access>,
    /// A store whose vectors are to be aligned in the interior. It must be adjacent along the axis.
    pub(super) aligned: Option<&'a Access>,
    /// The loop is too cheap or too rare to be worth an interior.
    pub(super) is_all_edge: bool,
    /// What each step of the interior fetches.
    pub(super) ahead: Vec<Ahead<'a>>,
}

impl LaneLoop<'_> {
    /// Unrolls no further than the cursor's window is long, or the interior would never run.
    pub(super) fn fit_to(&mut self, cursor: &Cursor) {
        if let Some(size) = cursor.window_size(self.axis) {
            self.unroll = (size / u64::from(self.width)).clamp(1, self.unroll.into()) as u32;
        }
    }
}

impl<'a> Lowering<'a> {
    /// Visits every position of `axes`, the oldest axis outermost.
    pub(super) fn for_each(
        &mut self,
        axes: &AxisSet,
        cursor: &Cursor,
        mut body: impl FnMut(&mut Self, &Cursor),
    ) {
        self.fold_each(axes, cursor, Vec::new(), &mut |this, cursor, carry| {
            body(this, &cursor);
            carry
        });
    }

    pub(super) fn fold_each(
        &mut self,
        axes: &AxisSet,
        cursor: &Cursor,
        init: Vec<Reg>,
        body: Body<'_, 'a, Cursor>,
    ) -> Vec<Reg> {
        let Some(axis) = axes.iter().next() else { return body(self, cursor.clone(), init) };
        let (range, one) = (self.range(axis, cursor), self.code.int(1));
        let step = |this: &mut Self, position, carry| {
            this.fold_each(&axes.without(axis), &cursor.at(axis, position), carry, body)
        };
        self.fold_range(range, one, init, step).1
    }

    /// Visits `axis` in windows of at most `size` positions.
    pub(super) fn for_windows(
        &mut self,
        axis: Axis,
        size: u64,
        cursor: &Cursor,
        body: impl FnOnce(&mut Self, &Cursor),
    ) {
        let range = self.range(axis, cursor);
        let visit = |this: &mut Self, start| {
            let window = this.narrowed(cursor, axis, start, size);
            body(this, &window);
        };
        let is_single = self.most_positions(axis, cursor).is_some_and(|most| most <= size);
        self.for_steps(range, size, is_single, visit);
    }

    /// A loop, or only a test if it cannot repeat: LLVM is slow to compile loops. Returns where it stopped.
    pub(super) fn for_steps(
        &mut self,
        (start, end): (Reg, Reg),
        step: u64,
        is_single: bool,
        body: impl FnOnce(&mut Self, Reg),
    ) -> Reg {
        if !is_single {
            return self.for_range((start, end), step, body);
        }
        let (runs, next) =
            (self.code.compare(CompareOp::Lt, start, end), self.code.add_int(start, step.cast_signed()));
        self.when(runs, |this| {
            // The position exists only in here, and so must every load at it.
            this.code.begin_stable_memory();
            body(this, start);
        });
        self.code.select(runs, next, start)
    }

    pub(super) fn most_positions(&self, axis: Axis, cursor: &Cursor) -> Option<u64> {
        self.survey.lengths.bound(axis).into_iter().chain(cursor.window_size(axis)).min()
    }

    /// The loads that working out `values` makes.
    pub(super) fn loads_in(&self, values: &[Value]) -> Vec<&'a Access> {
        let is_computed = |&&value: &&Value| matches!(self.bindings[value], Binding::Unbound);
        values
            .iter()
            .filter(is_computed)
            .filter_map(|&value| self.kernel.definition(value).and_then(OpKind::access))
            .collect()
    }

    /// Runs along the lane axis from all of `cursors` together. The body gets, for each vector of its step, a
    /// cursor for each of those.
    pub(super) fn lane_loop(
        &mut self,
        lanes: &LaneLoop<'a>,
        cursors: &[Cursor],
        init: Vec<Reg>,
        body: Body<'_, 'a, Vec<Vec<Cursor>>>,
    ) -> Vec<Reg> {
        let (axis, width) = (lanes.axis, lanes.width);
        let (start, end) = self.range(axis, &cursors[0]);
        let (inside, (low, high)) = self.interior(lanes, cursors);
        let (vector, step) = (self.code.size(width), self.code.size(width * lanes.unroll));
        let last_start = self.code.add_int(high, 1 - i64::from(width * lanes.unroll));

        let edge = |this: &mut Self, range: (Reg, Reg), carry, body: Body<'_, 'a, Vec<Vec<Cursor>>>| {
            let visit = |this: &mut Self, position, carry| {
                let vectors = cursors
                    .iter()
                    .map(|cursor| this.partial_vector(cursor, axis, (position, range.1), width))
                    .collect();
                body(this, vec![vectors], carry)
            };
            this.fold_range(range, vector, carry, visit).1
        };
        let interior = |this: &mut Self, from: Reg, carry, body: Body<'_, 'a, Vec<Vec<Cursor>>>| {
            this.fold_range((from, last_start), step, carry, |this, first, carry| {
                for (&ahead, cursor) in
                    lanes.ahead.iter().flat_map(|ahead| cursors.iter().map(move |cursor| (ahead, cursor)))
                {
                    this.prefetch(ahead, &cursor.at(axis, first), width * lanes.unroll);
                }
                let (count, width) =
                    if lanes.is_joined { (1, width * lanes.unroll) } else { (lanes.unroll, width) };
                let vectors = (0..count).map(|number| {
                    let position = this.code.add_int(first, (number * width).into());
                    let whole =
                        |cursor: &Cursor| cursor.vector_at(axis, position, width, None).knowing(&inside);
                    cursors.iter().map(whole).collect()
                });
                let vectors = vectors.collect();
                body(this, vectors, carry)
            })
        };

        let is_short =
            self.most_positions(axis, &cursors[0]).is_some_and(|most| most < (width * lanes.unroll).into());
        if is_short || lanes.is_all_edge {
            return edge(self, (start, end), init, body);
        }
        if low == start {
            let (reached, carry) = interior(self, start, init, body);
            return edge(self, (reached, end), carry, body);
        }
        // The first round runs the leading edge and the interior, and the second the trailing edge.
        let last = self.repeat([vec![start, low], init].concat(), |this, state| {
            let carry = edge(this, (state[0], state[1]), state[2..].to_vec(), body);
            let (reached, carry) = interior(this, state[1], carry, body);
            (this.code.compare(CompareOp::Lt, reached, end), [vec![reached, end], carry].concat())
        });
        last[2..].to_vec()
    }

    /// The bounds that need no check between two positions, and those positions.
    fn interior(&mut self, lanes: &LaneLoop<'a>, cursors: &[Cursor]) -> (Bounds, (Reg, Reg)) {
        let (start, end) = self.range(lanes.axis, &cursors[0]);
        let (mut skipped, mut length) = (self.code.int(0), self.code.sub(end, start));
        let mut inside = Vec::new();
        for bound @ (index, extent) in self.bounds_along(&lanes.accesses, lanes.axis) {
            let is_settled =
                self.open_axes(self.kernel.axes_of(index), &cursors[0]).without(lanes.axis).is_empty();
            // A group lies within its extent while the position lies within that many groups.
            let (position, shift) = self.survey.as_group(index).unwrap_or((index, 0));
            let Some(slope) = self.small_slope(position, lanes.axis).filter(|_| is_settled) else { continue };
            let extent = self.scalar(extent);
            let extent = if shift == 0 { extent } else { self.positions_in_groups(extent, shift) };
            for cursor in cursors {
                let first =
                    self.evaluate_form(&self.survey.forms.get(position), &cursor.at(lanes.axis, start));
                let (mut from, to) = self.steps_within(first, slope, extent);
                // A group's position is never negative.
                if position != index && slope > 0 {
                    from = self.code.int(0);
                }
                (skipped, length) = (self.code.max(skipped, from), self.code.min(length, to));
            }
            inside.push(bound);
        }

        // Whole vectors of the leading edge reach the interior, after a short one if that aligns it.
        let head = match lanes.aligned {
            Some(store) => self.elements_to_alignment(store, &cursors[0].at(lanes.axis, start), lanes.width),
            None => self.code.int(0),
        };
        let mut low = self.code.add(start, head);
        if !inside.is_empty() {
            let (beyond_head, zero) = (self.code.sub(skipped, head), self.code.int(0));
            let beyond_head = self.code.max(beyond_head, zero);
            let vectors = self.code.round_up(beyond_head, lanes.width.into());
            low = self.code.add(low, vectors);
        }
        let low = if low == start { start } else { self.code.min(low, end) };
        let high = if inside.is_empty() { end } else { self.code.add(start, length) };
        (inside.into(), (low, high))
    }

    fn positions_in_groups(&mut self, groups: Reg, shift: u32) -> Reg {
        let most = self.code.int(MAX_INDEX >> shift);
        let groups = self.code.min(groups, most);
        self.code.mul_int(groups, 1 << shift)
    }

    /// The distinct unproven bounds of those `accesses` that move along `axis`.
    pub(super) fn bounds_along(&self, accesses: &[&Access], axis: Axis) -> BTreeSet<(Value, Value)> {
        let moves =
            |access: &&&Access| access.index.iter().any(|&index| self.kernel.axes_of(index).contains(axis));
        accesses.iter().filter(moves).flat_map(|access| self.unproven_bounds(access)).collect()
    }

    pub(super) fn small_slope(&self, index: Value, axis: Axis) -> Option<i64> {
        self.survey.slope(index, axis).filter(|slope| slope.unsigned_abs() <= MAX_SLOPE)
    }

    /// A range of steps `t` in which `0 <= first + slope · t < extent`.
    fn steps_within(&mut self, first: Reg, slope: i64, extent: Reg) -> (Reg, Reg) {
        let [zero, least, most] = [0, -MAX_INDEX, MAX_INDEX].map(|bound| self.code.int(bound));
        if slope == 0 {
            let is_within = self.is_below(first, extent);
            return (zero, self.code.select(is_within, most, zero));
        }
        let code = &mut self.code;
        // So far out, no axis is long enough to come back.
        let first = code.max(first, least);
        let mut first = code.min(first, most);
        if slope < 0 {
            let last = code.add_int(extent, -1);
            first = code.sub(last, first);
        }
        let [below, room] = [zero, extent].map(|bound| {
            let distance = code.sub(bound, first);
            code.max(distance, zero)
        });
        let slope = code.int(slope.abs());
        (code.div_ceil(below, slope), code.div_ceil(room, slope))
    }

    fn elements_to_alignment(&mut self, store: &Access, cursor: &Cursor, width: u32) -> Reg {
        let element = self.kernel.tensors[store.tensor].dtype.bytes() as i64;
        let pointer = self.address(store, cursor);
        let code = &mut self.code;
        let (address, low_bits) =
            (code.address_of(pointer), code.int((i64::from(width) * element).max(64) - 1));
        let ahead = code.mul_int(address, -1);
        let (bytes, element) = (code.and(ahead, low_bits), code.int(element));
        code.div(bytes, element)
    }
}
