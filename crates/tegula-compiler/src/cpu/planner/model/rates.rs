//! What each unit of counted work costs a core, in cycles unless a name says otherwise.
//!
//! The widths are those that Zen 3 to 5, Intel's cores since Ice Lake and Arm's Neoverse V1 roughly share. The others
//! were fitted to the calibration set of `tegula-regret`.

pub(super) const CYCLES_PER_NANOSECOND: f64 = 3.0;

pub(super) const MULTIPLICATIONS_PER_CYCLE: f64 = 2.0;
pub(super) const MULTIPLICATION_LATENCY: f64 = 4.0;
/// Vector instructions of any kind.
pub(super) const SLOTS_PER_CYCLE: f64 = 2.5;
/// In a register tile's loop, where loads and counting have ports of their own.
pub(super) const TILE_SLOTS_PER_CYCLE: f64 = 4.5;
pub(super) const TILE_LOADS_PER_CYCLE: f64 = 2.0;

/// Starting and leaving each of these.
pub(super) const TILE_CYCLES: f64 = 25.0;
pub(super) const ROW_CYCLES: f64 = 4.0;
pub(super) const STAGE_CYCLES: f64 = 15.0;
pub(super) const PROGRAM_CYCLES: f64 = 20.0;
pub(super) const FORK_CYCLES: f64 = 2500.0;
/// Loading or storing one vector of a tile's totals.
pub(super) const TOTAL_CYCLES: f64 = 1.5;
pub(super) const MASKED_VECTOR_CYCLES: f64 = 2.0;

pub(super) const L2_BYTES_PER_CYCLE: f64 = 32.0;
pub(super) const L3_BYTES_PER_CYCLE: f64 = 20.0;
pub(super) const MEMORY_BYTES_PER_CYCLE: f64 = 6.0;
/// Starting a run of adjacent elements takes as long as moving this many bytes.
pub(super) const L2_RUN_BYTES: f64 = 16.0;
pub(super) const L3_RUN_BYTES: f64 = 128.0;
pub(super) const MEMORY_RUN_BYTES: f64 = 512.0;
/// The time of a store that goes around the caches, over that of a load from memory.
pub(super) const STREAMED_STORE_SHARE: f64 = 0.8;

/// The share of a miss that no other work hides, in each kind of loop.
pub(super) const SWEEP_EXPOSURE: f64 = 0.5;
pub(super) const PREFETCHED_EXPOSURE: f64 = 0.3;
pub(super) const PACKING_EXPOSURE: f64 = 0.8;
pub(super) const TILE_EXPOSURE: f64 = 0.2;
pub(super) const UNPACKED_EXPOSURE: f64 = 0.4;

/// As shares of a cache: it keeps all of a footprint up to the first, and none beyond the second.
pub(super) const CACHE_FITS: f64 = 0.5;
pub(super) const CACHE_OVERFLOWS: f64 = 1.5;
