//! Visits loops: once if their steps look alike, and otherwise step by step, or on a sample of the steps.

use super::walk::Walk;
use crate::interpret::tile::Tile;
use crate::{Axis, AxisOrigin, AxisSet, Op, OpKind, Region, Split};

/// A visit to a loop's body, which stands for consecutive blocks. The machine sees the middle one.
#[derive(Clone, Copy)]
pub(super) struct Visit {
    block: Axis,
    /// The number of the first block.
    pub(super) first: u64,
    pub(super) blocks: u64,
    /// Of each block but the loop's last.
    pub(super) size: u64,
    /// The first position of the first block.
    pub(super) start: i64,
    /// The positions of all the blocks.
    pub(super) length: u64,
    /// Those of the block that the machine sees.
    seen_length: u64,
    span_length: u64,
    /// Whether the kernel left the size free, so that a device may do what lacks the block only once.
    is_free: bool,
}

impl Visit {
    pub(super) fn is_whole(&self) -> bool {
        self.length == self.span_length
    }
}

impl Walk<'_> {
    pub(super) fn visit_of(&self, block: Axis) -> Option<Visit> {
        self.visits.iter().copied().find(|visit| visit.block == block)
    }

    /// The positions of a tile with these axes, over all the steps that this visit stands for.
    pub(super) fn volume(&mut self, axes: &AxisSet) -> f64 {
        let mut volume: f64 = axes.iter().map(|axis| self.length(axis) as f64).product();
        for (depth, visit) in self.visits.iter().enumerate() {
            let mut within = axes.iter().chain(self.visits[depth + 1..].iter().map(|inner| inner.block));
            volume *= if within.any(|axis| self.kernel.lineage(axis).any(|outer| outer == visit.block)) {
                visit.length as f64 / visit.seen_length as f64
            } else if visit.is_free {
                visit.length as f64 / visit.span_length as f64
            } else {
                visit.blocks as f64
            };
        }
        volume
    }

    /// As [`volume`](Self::volume), but without sharing anything among the blocks of a free size.
    pub(super) fn unshared_volume(&mut self, axes: &AxisSet) -> f64 {
        let free = self.visits.iter().filter(|visit| visit.is_free && visit.size == 1);
        let axes = axes.iter().chain(free.map(|visit| visit.block)).collect();
        self.volume(&axes)
    }

    /// A range whose bounds are unknown is taken to be as long as it can be.
    fn length(&mut self, axis: Axis) -> u64 {
        self.bounds(axis).1
    }

    fn bounds(&mut self, axis: Axis) -> (i64, u64) {
        for axis in self.kernel.lineage(axis) {
            match (self.machine.start(axis), self.machine.length(axis)) {
                (Ok(start), Ok(length)) => return (start, length as u64),
                _ => self.counts.is_estimate = true,
            }
        }
        (0, 0)
    }

    /// Runs a `parallel` or `serial`, of which only `splits` are still to be entered.
    pub(super) fn run_loop(&mut self, op: &Op, splits: &[Split], body: &Region) {
        let Some((&split, inner_splits)) = splits.split_first() else {
            self.run_region(body);
            return self.pass(&body.params, &body.results);
        };
        let (start, span_length) = self.bounds(split.span);
        let is_serial = matches!(op.kind, OpKind::Serial { .. });
        let (size, is_free) = match self.kernel.axes[split.block].origin {
            AxisOrigin::Block { pinned: Some(size), .. } => (size.max(1), false),
            // The least work is done if each index has its own bounds, as under a causal mask.
            _ if !is_serial && self.steering.measured_blocks.contains(split.block) => (1, true),
            _ => (u64::MAX, true),
        };
        let blocks = span_length.div_ceil(size);
        let has_effects = body.params.iter().any(|&carry| self.steering.values.contains(carry))
            || self.steering.has_effects(self.kernel, body);
        let wanted = if has_effects || self.steering.seen_axes.contains(split.block) { blocks } else { 1 };
        let visits = wanted.min(blocks).min(self.visits_allowed);
        let is_sampled = visits < wanted.min(blocks);

        let outer = (self.visits_allowed, self.is_sampling);
        self.visits_allowed /= visits.max(1);
        self.is_sampling |= is_sampled;
        self.counts.is_estimate |= is_sampled;
        for step in 0..visits {
            let is_reversed = matches!(op.kind, OpKind::Serial { reverse: true, .. });
            let place = if is_reversed { visits - 1 - step } else { step };
            let [first, end] = [place, place + 1]
                .map(|place| (u128::from(place) * u128::from(blocks) / u128::from(visits)) as u64);
            let offset = |number: u64| number.saturating_mul(size).min(span_length);
            let seen = first + (end - first - 1) / 2;
            self.enter(split, seen, [seen, seen + 1].map(|number| start + offset(number).cast_signed()));
            self.visits.push(Visit {
                block: split.block,
                first,
                blocks: end - first,
                size,
                start: start + offset(first).cast_signed(),
                length: offset(end) - offset(first),
                seen_length: offset(seen + 1) - offset(seen),
                span_length,
                is_free,
            });
            if is_sampled {
                self.machine.forget(&body.params);
            }
            self.run_loop(op, inner_splits, body);
            self.visits.pop();
        }
        if is_sampled {
            self.machine.forget(&body.params);
        }
        (self.visits_allowed, self.is_sampling) = outer;
    }

    fn enter(&mut self, split: Split, number: u64, [start, end]: [i64; 2]) {
        let block = &self.kernel.axes[split.block];
        for (value, integer) in [(block.start, start), (block.end, end), (split.number, number.cast_signed())]
        {
            self.machine.define(value, Tile::scalar(integer.into()));
        }
        self.reached.clear();
    }
}
