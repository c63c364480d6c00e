//! Random numbers, which depend on a seed and an index alone and are the same on every device.

use super::{Position, Tile};

/// Word 0 of Philox4x32-10, with `seed` as its key and `index` as its counter, each taken as 64 bits.
#[track_caller]
#[must_use]
pub fn random(seed: impl Position, index: impl Position) -> Tile<u32> {
    Tile::record(|trace| {
        let (seed, index) = (seed.integer(trace), index.integer(trace));
        trace.builder.random(seed, index)
    })
}

/// A number strictly between 0 and 1: `((random(seed, index) >> 9) + 0.5) / 2²³`.
#[track_caller]
#[must_use]
pub fn uniform(seed: impl Position, index: impl Position) -> Tile<f32> {
    Tile::record(|trace| {
        let (seed, index) = (seed.integer(trace), index.integer(trace));
        trace.builder.uniform(seed, index)
    })
}
