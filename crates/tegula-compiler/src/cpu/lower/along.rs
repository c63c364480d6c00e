//! A reduction or product whose lanes run along an axis that it removes.

use tegula_ir::{Axis, AxisSet};

use super::Lowering;
use super::buffer::Buffer;
use super::cursor::Cursor;
use super::fold::Fold;
use crate::machine::{Control, Reg};

/// Enough independent totals to hide the latency of adding.
const ACCUMULATORS: u32 = 8;

impl Lowering<'_> {
    pub(super) fn fold_along(
        &mut self,
        fold: &Fold<'_>,
        lane: Option<Axis>,
        jam: &[(Axis, u32)],
        result: &Buffer,
    ) {
        let jammed: AxisSet = jam.iter().map(|jammed| jammed.0).collect();
        let others = self.survey.live_axes(fold.result).difference(&jammed);
        self.for_each(&others, &Cursor::default(), |this, cursor| {
            this.for_jammed(jam, std::slice::from_ref(cursor), &mut |this, cursors| {
                let states = this.totals(fold, lane.filter(|&lane| fold.removed.contains(lane)), cursors);
                // All are read before any is written, since the result may replace the addend.
                let mut conclude = |(state, cursor): (&Vec<Reg>, &Cursor)| {
                    let (total, addend) =
                        (this.conclude(fold, state), fold.addend.map(|addend| this.evaluate(addend, cursor)));
                    addend.map_or(total, |addend| this.code.add(addend, total))
                };
                let totals: Vec<Reg> = states.iter().zip(cursors).map(&mut conclude).collect();
                totals.into_iter().zip(cursors).for_each(|(total, cursor)| this.write(result, cursor, total));
            });
        });
    }

    /// Visits several positions of each jammed axis at once. At a ragged end the last position is repeated.
    fn for_jammed(
        &mut self,
        jam: &[(Axis, u32)],
        cursors: &[Cursor],
        body: &mut dyn FnMut(&mut Self, &[Cursor]),
    ) {
        let Some((&(axis, count), rest)) = jam.split_first() else { return body(self, cursors) };
        let range = self.range(axis, &cursors[0]);
        self.for_range(range, count.into(), |this, first| {
            let positions: Vec<Reg> = (0..count).map(|offset| this.clamped(first, offset, range.1)).collect();
            let cursors: Vec<Cursor> = cursors
                .iter()
                .flat_map(|cursor| positions.iter().map(|&position| cursor.at(axis, position)))
                .collect();
            this.for_jammed(rest, &cursors, body);
        });
    }

    /// The scalar state for each cursor, over all the removed axes.
    fn totals(&mut self, fold: &Fold<'_>, lane: Option<Axis>, cursors: &[Cursor]) -> Vec<Vec<Reg>> {
        let parts = fold.state.len();
        let Some(lane) = lane else {
            let mut total = |cursor| {
                let init = self.initial_state(fold, 1);
                self.fold_each(&fold.removed, cursor, init, &mut |this, cursor, state| {
                    this.accumulate(fold, &state, &cursor)
                })
            };
            return cursors.iter().map(&mut total).collect();
        };
        let mut lanes = self.lanes_for(&fold.values(), lane);
        self.fetch_ahead(fold.stage, &mut lanes);
        let mut sets = lanes.unroll.min(ACCUMULATORS / (parts * cursors.len()) as u32).max(1);
        // Vectors that share a scale go in one step, and take turns at the accumulators.
        if !lanes.accesses.iter().any(|access| self.survey.is_shared_along(access, lane, 2 * lanes.width)) {
            lanes.unroll = sets;
        }
        let bounds = self.bounds_along(&lanes.accesses, lane);
        if cursors.len() > 1 && bounds.iter().any(|bound| self.small_slope(bound.0, lane).is_some()) {
            // The interior depends on the other rows, so it must not decide which accumulator gets an element.
            (lanes.unroll, sets) = (1, 1);
        }
        let init = self.initial_state(fold, lanes.width).repeat(sets as usize * cursors.len());
        let outer = fold.removed.without(lane);
        let states = self.fold_each(&outer, &cursors[0], init, &mut |this, first, states| {
            let moved = |cursor: &Cursor| {
                outer.iter().fold(cursor.clone(), |cursor, axis| cursor.following(&first, axis))
            };
            let cursors: Vec<Cursor> = cursors.iter().map(moved).collect();
            this.lane_loop(&lanes, &cursors, states, &mut |this, vectors, mut states| {
                for (cursor, place) in vectors.iter().flatten().zip((0..states.len()).step_by(parts).cycle())
                {
                    let state = &mut states[place..place + parts];
                    let next = this.accumulate(fold, state, cursor);
                    state.copy_from_slice(&next);
                }
                states
            })
        });
        let total = |number: usize| {
            let vectors: Vec<&[Reg]> = states.chunks(parts).skip(number).step_by(cursors.len()).collect();
            self.merge_lanes(fold, &vectors)
        };
        (0..cursors.len()).map(total).collect()
    }
}
