//! A reduction or product whose lanes run along an axis that it removes.
//!
//! Rows that are worked on together lie as far apart as they can, and each moves on to its neighbour:
//!
//! ```text
//! rows 0, 4, 8   then   1, 5, 9   then   2, 6, 10   then   3, 7, 11
//! ```
//!
//! Memory then sees a few long streams. On rows of 1 KiB it serves those over twice as fast as neighbouring rows.

use tegula_ir::{Axis, AxisSet, CompareOp};

use super::Lowering;
use super::buffer::Buffer;
use super::cursor::Cursor;
use super::fold::Fold;
use super::loops::LaneLoop;
use crate::machine::Reg;

/// Enough independent totals to hide the latency of adding.
const ACCUMULATORS: u32 = 8;

impl<'a> Lowering<'a> {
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

    /// Visits several positions of each jammed axis at once. One that is past the end repeats the one before it.
    fn for_jammed(
        &mut self,
        jam: &[(Axis, u32)],
        cursors: &[Cursor],
        body: &mut dyn FnMut(&mut Self, &[Cursor]),
    ) {
        let Some((&(axis, count), rest)) = jam.split_first() else { return body(self, cursors) };
        let (start, end) = self.range(axis, &cursors[0]);
        let run = self.run_length((start, end), count);
        let first_end = if count == 1 { end } else { self.code.add(start, run) };
        let is_single = self.most_positions(axis, &cursors[0]).is_some_and(|most| most <= count.into());
        self.for_steps((start, first_end), 1, is_single, |this, first| {
            let mut positions = vec![first];
            for number in 1..count as usize {
                let next = this.code.add(positions[number - 1], run);
                let exists = this.code.compare(CompareOp::Lt, next, end);
                positions.push(this.code.select(exists, next, positions[number - 1]));
            }
            // The vectors of the inner of these two loops stay in registers, so it is the shorter.
            let mut pairs: Vec<(usize, usize)> = (0..cursors.len())
                .flat_map(|outer| (0..positions.len()).map(move |own| (outer, own)))
                .collect();
            if positions.len() > cursors.len() {
                pairs.sort_by_key(|&(_, own)| own);
            }
            let cursors: Vec<Cursor> =
                pairs.into_iter().map(|(outer, own)| cursors[outer].at(axis, positions[own])).collect();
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
        let (lanes, sets) = self.accumulating_loop(fold, lane, cursors);
        let init = self.initial_state(fold, lanes.width).repeat(sets * cursors.len());
        let outer = fold.removed.without(lane);
        let states = self.fold_each(&outer, &cursors[0], init, &mut |this, first, states| {
            let moved = |cursor: &Cursor| {
                outer.iter().fold(cursor.clone(), |cursor, axis| cursor.following(&first, axis))
            };
            let cursors: Vec<Cursor> = cursors.iter().map(moved).collect();
            this.lane_loop(&lanes, &cursors, states, &mut |this, vectors, states| {
                this.accumulate_step(fold, lanes.width, &vectors, states)
            })
        });
        let rows = (0..cursors.len()).map(|row| states.chunks(parts).skip(row).step_by(cursors.len()));
        if fold.is_total() && cursors.len() > 1 && lanes.width > 1 {
            let totals = self.merge_rows(fold, rows.map(|sets| sets.flatten().copied().collect()).collect());
            return totals.into_iter().map(|total| vec![total]).collect();
        }
        rows.map(|sets| self.merge_lanes(fold, &sets.collect::<Vec<_>>())).collect()
    }

    /// The loop along the lanes, and how many sets of accumulators take turns in it.
    fn accumulating_loop(
        &mut self,
        fold: &Fold<'_>,
        lane: Axis,
        cursors: &[Cursor],
    ) -> (LaneLoop<'a>, usize) {
        let mut lanes = self.lanes_for(&fold.values(), lane);
        self.fetch_ahead(fold.stage, &mut lanes);
        if fold.is_total() {
            self.join_runs(&mut lanes, &fold.values(), &cursors[0]);
        }
        // A run takes many registers to widen, and long enough to hide the latency.
        let accumulators = if lanes.is_joined { ACCUMULATORS / 2 } else { ACCUMULATORS };
        let sets = lanes.unroll.min(accumulators / (fold.state.len() * cursors.len()) as u32).max(1);
        // Vectors that share a scale go in one step.
        let is_scaled = |access: &&_| self.survey.is_shared_along(access, lane, 2 * lanes.width);
        if !lanes.is_joined && !lanes.accesses.iter().any(is_scaled) {
            lanes.unroll = sets;
        }
        (lanes, sets as usize)
    }

    /// Each vector goes to the first set of accumulators, which then goes last. So it does not matter to the sums
    /// where the interior ends, which depends on the rows that happen to be taken together.
    fn accumulate_step(
        &mut self,
        fold: &Fold<'_>,
        width: u32,
        vectors: &[Vec<Cursor>],
        mut states: Vec<Reg>,
    ) -> Vec<Reg> {
        let parts = fold.state.len();
        for rows in vectors {
            let (set, pieces) = (rows.len() * parts, rows[0].width() / width);
            for (row, cursor) in rows.iter().enumerate() {
                let terms = self.terms(fold, cursor);
                for piece in 0..pieces {
                    let cut = |&term: &Reg| match self.code.lanes(term) > width {
                        true => self.code.shuffle(term, term, piece * width..(piece + 1) * width),
                        false => term,
                    };
                    let terms: Vec<Reg> = terms.iter().map(cut).collect();
                    let place = (piece as usize * set + row * parts) % states.len();
                    let next = self.add_terms(fold, &states[place..place + parts], &terms, cursor);
                    states[place..place + parts].copy_from_slice(&next);
                }
            }
            let used = pieces as usize * set % states.len();
            states.rotate_left(used);
        }
        states
    }
}
