//! Every decision that lowering for a GPU follows. It is plain data, and every legal plan gives a right result.

use std::collections::{BTreeMap, BTreeSet};

use cranelift_entity::EntitySet;
use tegula_ir::{Axis, DType, OpId, Value};

use super::arrangement::Arrangement;
use super::layout::{Bit, Layout};
use super::outline::Outline;

pub(super) struct Plan {
    pub(super) outline: Outline,
    pub(super) snapshots: EntitySet<Value>,
    /// The sizes of the blocks that the host walks.
    pub(super) host_blocks: BTreeMap<Axis, u64>,
    /// One for each nest of the outline.
    pub(super) nests: Vec<NestPlan>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct NestPlan {
    /// Those that compute. A power of two, and at least a warp.
    pub(super) threads: u32,
    /// The sizes of the blocks that the kernel leaves free.
    pub(super) blocks: BTreeMap<Axis, u64>,
    /// If there is one, only this many programs are started for each multiprocessor, and they share all the work.
    pub(super) persistent: Option<u32>,
    /// How many programs must fit on a multiprocessor, if their registers should be limited for that.
    pub(super) resident_programs: Option<u32>,
    pub(super) traversal: Traversal,
    /// If there are any, programs whose blocks along these axes are all whole run code of their own, with no masks.
    pub(super) interior: Vec<Axis>,
    /// The products that two warpgroups start in turn, so that each does its other work while the other's runs.
    pub(super) alternating: BTreeSet<OpId>,
    /// How each value that is kept gets worked out.
    pub(super) values: BTreeMap<Value, Stage>,
    /// The kept values that do not stay in registers.
    pub(super) in_memory: BTreeSet<Value>,
    pub(super) stores: BTreeMap<OpId, Stage>,
    /// Loads that a program starts with, though only later stages need them.
    pub(super) early_loads: Vec<(Value, Layout)>,
    /// The stores of totals that each warp gathers in shared memory first.
    pub(super) gathered_stores: BTreeMap<OpId, Gathering>,
    /// Each scan that is walked together with the one store that needs it.
    pub(super) joined_scans: BTreeMap<OpId, OpId>,
    /// Each reduction that shares the sweep of an earlier one, and so its loads.
    pub(super) joined_reductions: BTreeMap<OpId, OpId>,
    /// The `mma`s that run as tiled products. The others are reductions.
    pub(super) products: BTreeMap<OpId, Product>,
    pub(super) feeds: Vec<Feed>,
    /// For each product's operands in shared memory, the number of the feed and the place in it.
    pub(super) sources: BTreeMap<OpId, Vec<(usize, usize)>>,
    pub(super) loops: BTreeMap<OpId, Loop>,
    pub(super) batches: BTreeMap<OpId, Batch>,
}

/// The order in which programs take their blocks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Traversal {
    /// The last split varies fastest.
    #[default]
    InOrder,
    /// This split varies fastest.
    Along(Axis),
    /// From the end, where the grid before left its data in L2.
    Backwards,
    /// These two splits are walked in bands of so many blocks of the first, so that programs that run together share
    /// their operands in L2.
    Banded { rows: Axis, columns: Axis, band: u64 },
    /// Work grows or shrinks along this split, so each persistent program takes a block from either end in turn.
    Paired(Axis),
}

/// A pass over some axes. Where the layout is narrower than an axis, a loop moves it along.
#[derive(Clone, Debug, Default)]
pub(super) struct Stage {
    pub(super) layout: Layout,
    /// Loads that are made in a layout of their own, and then moved to the stage's.
    pub(super) relays: BTreeMap<Value, Layout>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Atom {
    /// Each thread multiplies and adds a tile of its own.
    Scalar,
    /// `mma.sync`
    Warp,
    /// `wgmma`
    Warpgroup,
    /// WGSL's cooperative matrices.
    Subgroup(Squares),
}

/// The size of a cooperative matrix, and of the subgroup that holds it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Squares {
    pub(super) side_bits: usize,
    pub(super) lane_bits: usize,
}

impl Atom {
    pub(super) fn takes(self, dtype: DType) -> bool {
        match self {
            Self::Scalar => true,
            Self::Warp => matches!(dtype, DType::F16 | DType::BF16 | DType::I8 | DType::U8),
            Self::Warpgroup => Self::Warp.takes(dtype) || is_small_float(dtype),
            Self::Subgroup(_) => dtype == DType::F16,
        }
    }

    /// Whether it is known which thread holds which element of the matrix units' operands and totals.
    pub(super) fn has_fragments(self) -> bool {
        matches!(self, Self::Warp | Self::Warpgroup)
    }
}

fn is_small_float(dtype: DType) -> bool {
    matches!(dtype, DType::F8E4M3 | DType::F8E5M2)
}

#[derive(Clone, Debug)]
pub(super) struct Product {
    pub(super) atom: Atom,
    /// The operand with the rows, then that with the columns.
    pub(super) operands: [Value; 2],
    /// Their type in shared memory: their own, or that of the totals.
    pub(super) fed_dtype: DType,
    pub(super) rows: Vec<Bit>,
    pub(super) columns: Vec<Bit>,
    pub(super) depth: Vec<Bit>,
    /// Of the totals. It has bits of the depth if threads share that.
    pub(super) layout: Layout,
    /// Whether the first operand goes straight from registers to the matrix units.
    pub(super) takes_registers: bool,
    /// The loads that it is worked out from, if the copy engine brings them. They lead the product's sources.
    pub(super) ingredients: Vec<Value>,
    /// The carry that the product only adds to, and that nothing else in the loop reads.
    pub(super) running_total: Option<Value>,
}

impl Product {
    /// The layout in which the matrix units take the first operand.
    pub(super) fn row_fragments(&self) -> Layout {
        let (rows, (word, depth)) = (&self.rows, self.depth.split_at(self.word_bits()));
        let mut layout = self.layout.filtered(|bit| rows.contains(bit));
        (layout.threads[0], layout.threads[1]) = (Some(depth[0]), Some(depth[1]));
        layout.registers.extend(word.iter().chain(&depth[2..]));
        layout.led_by(&[word, &[rows[3], depth[2]]].concat())
    }

    /// The registers that those fill.
    pub(super) fn row_words(&self) -> usize {
        self.row_fragments().count() >> self.word_bits()
    }

    /// How many bits number the operands' elements within a word.
    pub(super) fn word_bits(&self) -> usize {
        (4 / self.fed_dtype.bytes()).max(1).ilog2() as usize
    }

    /// One of NVIDIA's instructions takes eight words of the depth.
    pub(super) fn instruction_depth_bits(&self) -> usize {
        self.word_bits() + 3
    }

    /// The matrix units sum 8-bit floats with far fewer bits than an `f32` has, so the threads add up short sums.
    pub(super) fn sums_in_parts(&self) -> bool {
        self.atom == Atom::Warpgroup && is_small_float(self.fed_dtype)
    }

    /// The bits that number the totals of one cooperative matrix, row by row.
    pub(super) fn square(&self, Squares { side_bits, .. }: Squares) -> Vec<Bit> {
        [&self.columns[..side_bits], &self.rows[..side_bits]].concat()
    }

    /// The room through which each subgroup hands its totals to its threads, a matrix at a time.
    pub(super) fn handover_bytes(&self) -> u64 {
        match self.atom {
            Atom::Subgroup(Squares { side_bits, lane_bits }) => {
                4 << (2 * side_bits + self.layout.threads.len() - lane_bits)
            }
            _ => 0,
        }
    }
}

/// Operands of products that go to shared memory together.
#[derive(Clone, Debug)]
pub(super) struct Feed {
    pub(super) method: Method,
    pub(super) operands: Vec<FedOperand>,
    /// They are needed from the first of these operations to the end of the second, which lie in one region.
    pub(super) first: OpId,
    pub(super) last: OpId,
    /// How many sets of them there is room for.
    pub(super) slots: u64,
    /// Whether it holds just the rows of one product inside `first`, which are read into registers at once.
    pub(super) is_for_registers: bool,
    /// Whether warpgroup products read them.
    pub(super) is_read_asynchronously: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Method {
    /// The threads work the operands out and write them, just before they are needed.
    Write,
    /// The threads start asynchronous copies some steps ahead in this `serial`.
    Copy(OpId),
    /// A further warp runs ahead, and has the copy engine fill a ring of slots.
    Engine,
}

#[derive(Clone, Debug)]
pub(super) struct FedOperand {
    pub(super) value: Value,
    pub(super) arrangement: Arrangement,
    /// How threads share the writing or copying.
    pub(super) stage: Stage,
    /// How many elements one asynchronous copy moves. They come first in the layout.
    pub(super) vector: usize,
    /// The axes that are summed over. Past their ends the operand must be zero.
    pub(super) summed: Vec<Axis>,
    /// Whether only the matrix units read it, which take whatever lies at positions that do not exist.
    pub(super) may_have_gaps: bool,
    pub(super) window: Option<Window>,
}

/// An access that is made of boxes in a tensor, as the copy engine needs.
#[derive(Clone, Debug)]
pub(super) struct Window {
    /// One for each axis of the access. The first runs through adjacent elements.
    pub(super) edges: Vec<Edge>,
    /// The tensor's dimensions in the engine's order: those of the edges, and then the others.
    pub(super) dimensions: Vec<usize>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Edge {
    pub(super) axis: Axis,
    /// What the index gains from each element to the next.
    pub(super) step: u32,
    /// The lowest bit of a position that a box cannot span.
    pub(super) end: u32,
}

impl Window {
    /// The start of `bits`, which are in the order of shared memory, that one box covers.
    pub(super) fn box_of<'a>(&self, bits: &'a [Bit]) -> &'a [Bit] {
        let mut edges = self.edges.iter().peekable();
        let is_covered = |bit: &&Bit| {
            while edges.next_if(|edge| edge.axis != bit.axis).is_some() {}
            edges.peek().is_some_and(|edge| bit.place < edge.end)
        };
        &bits[..bits.iter().take_while(is_covered).count()]
    }
}

/// Totals leave the matrix units in short runs. A warp gathers them into rectangles, and stores whole rows.
#[derive(Clone, Debug)]
pub(super) struct Gathering {
    /// The side along which the tensor's elements are adjacent, and the other.
    pub(super) inner: Vec<Bit>,
    pub(super) outer: Vec<Bit>,
    /// If there is one, the copy engine stores the rectangles while the next product starts.
    pub(super) window: Option<Window>,
}

/// How a `serial` around products runs.
#[derive(Clone, Debug, Default)]
pub(super) struct Loop {
    /// Whether there is a second body for whole blocks, on which `masks` are all true and `scales` are positive.
    pub(super) has_interior: bool,
    pub(super) masks: Vec<Value>,
    pub(super) scales: Vec<Value>,
    /// Whether each step's products are waited for only after the next step has started its own.
    pub(super) is_streaming: bool,
    /// A product that is put off until the next step has started its first, so that it runs beside that step's
    /// other work.
    pub(super) postponed: Option<OpId>,
}

/// A `serial` that makes the loads of several steps together, and so waits for memory once for them all.
#[derive(Clone, Debug)]
pub(super) struct Batch {
    pub(super) steps: u64,
    pub(super) loads: Vec<(Value, Layout)>,
}

impl Feed {
    /// Each operand starts where the widest swizzle repeats.
    pub(super) const ALIGNMENT: u64 = 1024;

    pub(super) fn slot_bytes(&self) -> u64 {
        self.operands
            .iter()
            .map(|operand| operand.arrangement.bytes().next_multiple_of(Self::ALIGNMENT))
            .sum()
    }
}

impl NestPlan {
    /// The room that each warp has for the rectangles that it gathers: two of 16 rows.
    pub(super) const STAGING_BYTES_PER_WARP: u64 = 2 * 16 * 128;

    pub(super) fn has_loader(&self) -> bool {
        self.feeds.iter().any(|feed| feed.method == Method::Engine)
    }

    /// Whether the loader has more to keep track of than the corners of rectangles.
    pub(super) fn has_intricate_windows(&self) -> bool {
        let is_intricate = |operand: &FedOperand| {
            operand.window.as_ref().is_some_and(|window| {
                let ends_early = |edge: &Edge| operand.stage.layout.width(edge.axis) > 1 << edge.end;
                window.edges.len() > 2 || window.edges.iter().any(ends_early)
            })
        };
        self.feeds.iter().flat_map(|feed| &feed.operands).any(is_intricate)
    }

    pub(super) fn staging_bytes(&self) -> u64 {
        if self.gathered_stores.is_empty() {
            self.products.values().map(Product::handover_bytes).max().unwrap_or(0)
        } else {
            u64::from(self.threads / super::layout::WARP) * Self::STAGING_BYTES_PER_WARP
        }
    }
}
