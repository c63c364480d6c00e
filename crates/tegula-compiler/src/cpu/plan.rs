//! A plan: every choice that lowering follows, as plain data.
//!
//! A *stage* is one loop nest over a tile's axes: a store, a reduction, a scan, a product, or the filling of a
//! buffer. Its vectors run along one of those axes, the *lane axis*. Elementwise operations and loads have no
//! loops of their own. Each stage that needs them works them out in registers, unless they have a buffer.

use cranelift_entity::SecondaryMap;
use smallvec::SmallVec;
use tegula_ir::{Axis, OpId, Value};

use crate::lengths::Lengths;

#[derive(Clone, Debug, Default)]
pub(crate) struct Plan {
    /// For each block that the kernel did not pin.
    pub(crate) blocks: SecondaryMap<Axis, Option<BlockSize>>,
    pub(crate) stages: SecondaryMap<OpId, Stage>,
    pub(crate) homes: SecondaryMap<Value, Home>,
    /// For each value with a buffer, the axis along which its elements are adjacent.
    pub(crate) grains: SecondaryMap<Value, Option<Axis>>,
    /// Stores go around the caches, and rows are fetched ahead.
    pub(crate) streaming: bool,
    /// The most threads that a launch may use.
    pub(crate) threads: Option<u64>,
    /// The most statements of Machine IR in a block that stays in one function.
    pub(crate) longest_block: usize,
}

/// High, since the parts pass their values through memory.
pub(crate) const LONGEST_BLOCK: usize = 16_000;

impl Plan {
    pub(crate) fn set_blocks(&self, lengths: &mut Lengths<'_>) {
        for (block, size) in self.blocks.iter() {
            if let Some(size) = size {
                lengths.set_block(block, size.largest);
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct BlockSize {
    pub(crate) largest: u64,
    /// If set, the launch may shrink the block, to share work evenly among threads.
    pub(crate) shrinking: Option<Shrinking>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Shrinking {
    /// Sizes are multiples of this.
    pub(crate) granule: u64,
    /// What each block costs beyond its positions, in positions.
    pub(crate) overhead: u64,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Stage {
    /// None if the stage has no axes, and so no vectors.
    pub(crate) lane: Option<Axis>,
    pub(crate) schedule: Schedule,
    /// Values that the stage works out anyway, and writes to their buffers on the way.
    pub(crate) side_outputs: Vec<Value>,
    /// Loads to fetch ahead of time.
    pub(crate) prefetches: Vec<(Value, Prefetch)>,
    /// For a store: the scan or product that hands it results as they are finished.
    pub(crate) producer: Option<OpId>,
    /// For a store: earlier stores that run in its loops.
    pub(crate) companions: Vec<OpId>,
    /// For a store: it is a companion of a later one.
    pub(crate) joins_next: bool,
    /// The estimated issue slots for each point of the stage's axes.
    pub(crate) cost: f64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Prefetch {
    /// This many bytes on from where the stage reads.
    Ahead(u64),
    /// What an earlier stage will read in the next block of this axis.
    NextBlock(Axis),
}

#[derive(Clone, Debug, Default)]
pub(crate) enum Schedule {
    /// A store or a scan.
    #[default]
    Sweep,
    /// A reduction or product with its lanes along an axis that it removes, as in a dot product.
    /// It works on several positions of these kept axes at once, so that they share loads.
    Along { jam: SmallVec<[(Axis, u32); 2]> },
    /// A reduction or product with its lanes along an axis that it keeps, as in an outer product.
    Across(Tiling),
}

/// ```text
/// for each `lane_chunk` of the lane axis, for each `depth_chunk` of `depth`:
///     pack the operand that has the lane axis into panels
///     for each `row_chunk` of `rows`:
///         pack the other operand
///         for each tile of `tile_rows` × `tile_vectors` registers: accumulate over the chunk of `depth`
/// ```
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tiling {
    pub(crate) rows: Option<Axis>,
    /// The longest of the axes that are removed.
    pub(crate) depth: Axis,
    pub(crate) tile_rows: u32,
    pub(crate) tile_vectors: u32,
    /// If set, a few rows at the end are taken so many at a time, and not by a whole tile.
    pub(crate) last_tile_rows: Option<u32>,
    /// In tiles.
    pub(crate) lane_chunk: u64,
    /// In tiles.
    pub(crate) row_chunk: u64,
    pub(crate) depth_chunk: u64,
    /// The depth is cut into this many runs, and a chunk takes its positions from each, so that memory sees a few
    /// long streams. With more than one, nothing is packed.
    pub(crate) depth_runs: u32,
    /// For the other axes that are removed, if together they are too long to take whole.
    pub(crate) minor_chunk: Option<u64>,
    /// Whether vectors that are read straight from memory are fetched a chunk of the depth ahead.
    pub(crate) prefetches_streams: bool,
    /// Whether each [window](super::window) is read from a padded copy. Then nothing is packed.
    pub(crate) copies_patches: bool,
    /// An operand that has the lane axis and lacks `rows`, to copy into panels before use.
    pub(crate) panel_operand: Option<Value>,
    pub(crate) words: Option<Words>,
    /// An operand without the lane axis, to copy before use, with the axis to keep adjacent.
    pub(crate) strip_operand: Option<(Value, Option<Axis>)>,
    /// Whether that is a window, whose patch is copied once for all strips.
    pub(crate) has_patch_for_strips: bool,
}

/// Narrow operands that are multiplied as they are, several positions of the depth in each lane.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Words {
    /// What the panel's operand and the strip's are cast from.
    pub(crate) panel: Value,
    pub(crate) strip: Value,
    /// How many fit in 32 bits.
    pub(crate) count: u32,
    /// Whether the strip's words lie in a tensor, and so need a copy only where the last is not whole.
    pub(crate) is_strip_in_place: bool,
}

impl Tiling {
    /// The positions of the depth that one multiplication takes.
    pub(crate) fn depth_step(&self) -> u32 {
        self.words.map_or(1, |words| words.count)
    }
}

/// Where a tile's elements come from when a stage needs them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Home {
    /// They are worked out again.
    #[default]
    Nowhere,
    /// A buffer, filled where the value is defined.
    Buffer,
    /// A buffer, filled by the first stage that needs it.
    SideOutput,
    /// A product that accumulates in the buffer of this carry, which it replaces.
    Carry(Value),
    /// A scan or product that runs as part of the one store that needs it.
    Store,
}
