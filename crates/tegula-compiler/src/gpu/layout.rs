//! Which thread holds which element of a tile.
//!
//! Each axis is padded to a power of two, so a position is a few bits. A layout says which bit of a register's or a
//! thread's number gives each of them. Eight threads may hold a 4×8 tile, over rows `r` and columns `c`, as
//!
//! ```text
//! registers: [c0, r1]          columns  0 1  2 3  4 5  6 7
//! threads:   [c1, c2, r0]      row 0    t0   t1   t2   t3     in registers 0 and 1
//!                              row 1    t4   t5   t6   t7
//!                              row 2    t0   t1   t2   t3     in registers 2 and 3
//!                              row 3    t4   t5   t6   t7
//! ```
//!
//! The sums of the rows then have the registers `[r1]` and the threads `[-, -, r0]`: threads that differ only in a
//! bit marked `-` hold copies. The fragments of the matrix units are such layouts too.

use tegula_ir::{Axis, AxisSet};

/// The lowest bits of a thread's number tell the lanes of a warp apart. Where subgroups have another size, that
/// is only a guess at which accesses coalesce, and exchanges go by the target.
pub(super) const LANE_BITS: usize = 5;
pub(super) const WARP: u32 = 1 << LANE_BITS;
/// Threads that combine their values through shared memory each read those of up to 2⁴ others at a time.
pub(super) const GATHERED_BITS: usize = 4;

/// One bit of the distance from an axis's start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Bit {
    pub(super) axis: Axis,
    pub(super) place: u32,
}

/// The bits that count `width` positions, lowest first.
pub(super) fn bits_of(axis: Axis, width: u64) -> Vec<Bit> {
    (0..width.next_power_of_two().ilog2()).map(|place| Bit { axis, place }).collect()
}

/// Each choice of `bits` to set, in order.
pub(super) fn subsets(bits: &[Bit]) -> Vec<Vec<Bit>> {
    let layout = Layout { registers: bits.to_vec(), threads: Vec::new() };
    (0..layout.count()).map(|register| layout.bits_in(register).collect()).collect()
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Layout {
    pub(super) registers: Vec<Bit>,
    pub(super) threads: Vec<Option<Bit>>,
}

impl Layout {
    /// Every thread holds the one element.
    pub(super) fn uniform(threads: u32) -> Self {
        Self { registers: Vec::new(), threads: vec![None; threads.ilog2() as usize] }
    }

    /// Deals `bits` out: the first `vector` to registers, the next to threads, and the rest to registers again.
    pub(super) fn dealt(bits: &[Bit], vector: usize, threads: u32) -> Self {
        let thread_bits = threads.ilog2() as usize;
        let (low, rest) = bits.split_at(vector.min(bits.len()));
        let high = rest.get(thread_bits..).unwrap_or_default();
        Self {
            registers: [low, high].concat(),
            threads: (0..thread_bits).map(|place| rest.get(place).copied()).collect(),
        }
    }

    /// How many elements each thread holds.
    pub(super) fn count(&self) -> usize {
        1 << self.registers.len()
    }

    pub(super) fn bits(&self) -> impl Iterator<Item = Bit> + '_ {
        self.registers.iter().chain(self.threads.iter().flatten()).copied()
    }

    pub(super) fn lanes(&self) -> impl Iterator<Item = Bit> + '_ {
        self.threads.iter().take(LANE_BITS).flatten().copied()
    }

    /// How many positions of `axis` it covers.
    pub(super) fn width(&self, axis: Axis) -> u64 {
        1 << self.bits().filter(|bit| bit.axis == axis).count()
    }

    /// The layout of a tile that has only the bits that `keeps` accepts.
    pub(super) fn filtered(&self, keeps: impl Fn(&Bit) -> bool) -> Self {
        Self {
            registers: self.registers.iter().copied().filter(&keeps).collect(),
            threads: self.threads.iter().map(|bit| bit.filter(&keeps)).collect(),
        }
    }

    pub(super) fn keeping(&self, axes: &AxisSet) -> Self {
        self.filtered(|bit| axes.contains(bit.axis))
    }

    /// Whether each thread holds the same elements in both, in any order.
    pub(super) fn agrees_with(&self, other: &Self) -> bool {
        self.threads == other.threads
            && self.registers.len() == other.registers.len()
            && self.registers.iter().all(|bit| other.registers.contains(bit))
    }

    /// The bits of a thread's number that tell copies apart.
    pub(super) fn copies(&self) -> u32 {
        (0..).zip(&self.threads).filter(|(_, bit)| bit.is_none()).map(|(place, _)| 1 << place).sum()
    }

    /// The bits that are set in the positions of a register.
    pub(super) fn bits_in(&self, register: usize) -> impl Iterator<Item = Bit> + '_ {
        self.registers
            .iter()
            .enumerate()
            .filter(move |(place, _)| register >> place & 1 != 0)
            .map(|(_, &bit)| bit)
    }

    /// What a register adds to a thread's distance along `axis`.
    pub(super) fn offset(&self, register: usize, axis: Axis) -> u64 {
        self.bits_in(register).filter(|bit| bit.axis == axis).map(|bit| 1 << bit.place).sum()
    }

    /// The register in which these bits are set. Any that is not a register's is passed over.
    pub(super) fn register_with(&self, bits: impl IntoIterator<Item = Bit>) -> usize {
        bits.into_iter()
            .filter_map(|bit| self.registers.iter().position(|&own| own == bit))
            .map(|place| 1 << place)
            .sum()
    }

    /// `elements`, which lie as in `source`, repeated and reordered to lie as in this layout.
    pub(super) fn spread<T: Copy>(&self, elements: &[T], source: &Self) -> Vec<T> {
        (0..self.count()).map(|register| elements[source.register_with(self.bits_in(register))]).collect()
    }

    /// The same layout with `leading` first among its registers, which then come in groups that differ in those.
    pub(super) fn led_by(&self, leading: &[Bit]) -> Self {
        let others = self.registers.iter().filter(|bit| !leading.contains(bit));
        Self { registers: leading.iter().chain(others).copied().collect(), threads: self.threads.clone() }
    }

    /// The longest start of `bits` that lies in registers.
    pub(super) fn run_in_registers<'a>(&self, bits: &'a [Bit]) -> &'a [Bit] {
        &bits[..bits.iter().take_while(|bit| self.registers.contains(bit)).count()]
    }
}
