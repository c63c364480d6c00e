//! Reductions and scans with an operator of your own.

use super::control::handles;
use super::trace::record;
use super::{Axes, Carry, Direction};

/// Reduces `tiles` over `axes` with `combine`, in any order and grouping.
///
/// `tiles` is a tile, or a tuple or array of tiles, which are repeated along each other's axes. `combine` joins two
/// elements of each by elementwise operations. It must be associative and commutative, and `identity`, which has no
/// axes, must change nothing.
#[track_caller]
#[must_use]
pub fn reduce<C: Carry>(axes: impl Axes, mut tiles: C, identity: C, combine: impl Fn(C, C) -> C) -> C {
    for axis in record(|trace| axes.list(trace)).into_iter().rev() {
        let (first, second) = open_join(tiles);
        let joined = combine(first, second);
        tiles = record(|trace| {
            let [tiles, identity, joined] = [tiles, identity, joined].map(|tuple| tuple.values(trace));
            let totals = trace.builder.close_reduce(&tiles, axis, &identity, &joined);
            C::rebuild(&mut handles(trace, &totals))
        });
    }
    tiles
}

/// The inclusive scan of `tiles` along an axis, or backwards along `axis.rev()`.
///
/// `tiles` and `combine` are as for [`reduce`], but `combine` need only be associative: its first operand is always
/// the one that the scan meets first.
#[track_caller]
#[must_use]
pub fn scan<C: Carry>(along: impl Direction, tiles: C, combine: impl Fn(C, C) -> C) -> C {
    let (earlier, later) = open_join(tiles);
    let joined = combine(earlier, later);
    record(|trace| {
        let (span, tiles, joined) = (along.span(trace), tiles.values(trace), joined.values(trace));
        let running = trace.builder.close_scan(&tiles, span.axis, span.reverse, &joined);
        C::rebuild(&mut handles(trace, &running))
    })
}

#[track_caller]
fn open_join<C: Carry>(tiles: C) -> (C, C) {
    record(|trace| {
        let tiles = tiles.values(trace);
        let both = trace.builder.open_join(&tiles);
        Carry::rebuild(&mut handles(trace, &both))
    })
}
