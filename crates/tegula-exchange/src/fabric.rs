//! The machine: tiles, the delays between them, and what their ports and memories allow.

use std::fmt;
use std::sync::Arc;

use crate::error::{Error, Result};

const IPU_TILES: u32 = 1472;
pub(crate) const MAX_TILES: u32 = 1 << 16;
const MIN_ELEMENT_BYTES: u64 = 1 << 10;

/// Tiles, each with its own memory, one send port and one receive port.
///
/// A transfer of `k` cycles that starts at `t` holds its source's send port over `[t, t + k)`. It holds each
/// destination's receive port from `t + delay + 1`, and is written to memory that tile's *landing* later.
///
/// Start from a preset, and change what differs:
///
/// ```
/// # use tegula_exchange::Fabric;
/// let hops = |from, to| ((to + 8 - from) % 8) as i16;
/// let ring = Fabric::ranks(8)?.with_delays(move |from, to| 10 * hops(from, to)).with_multicast(true);
/// assert_eq!(ring.delay(6, 1), Some(30));
/// # Ok::<(), tegula_exchange::Error>(())
/// ```
#[derive(Clone)]
pub struct Fabric {
    /// `None` once a preset has been changed.
    pub(crate) preset: Option<Preset>,
    pub(crate) delays: Arc<dyn Fn(u32, u32) -> i16 + Send + Sync>,
    pub(crate) landings: Vec<u16>,
    pub(crate) guard: u16,
    pub(crate) multicast: bool,
    pub(crate) max_words: u32,
    pub(crate) min_paired_words: Option<u32>,
    /// In order of address. Empty if sends and landings never conflict.
    pub(crate) zones: Vec<Zone>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Preset {
    #[default]
    Ipu,
    Ranks,
}

/// Memory from `start` to the next zone, in elements of `1 << shift` bytes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Zone {
    pub(crate) start: u64,
    pub(crate) shift: u32,
    pub(crate) first_element: u64,
}

impl Fabric {
    /// The first `tiles` of an IPU-like chip's 1,472.
    pub fn ipu(tiles: u32) -> Result<Self> {
        check_tile_count(tiles, IPU_TILES, "an IPU-like fabric")?;
        let sites = Vec::from_iter((0..tiles).map(Site::of));
        let fabric = Self::ranks(tiles)?
            .with_landing(|tile| 52 + 2 * sites[tile as usize].row as u16, 5)
            .with_delays(move |from, to| sites[from as usize].delay_to(sites[to as usize]))
            .with_multicast(true)
            .with_max_words(4148)
            .with_pairing(Some(128))
            .with_elements(&[(0, 16 << 10), (0x80000, 32 << 10)])?;
        Ok(Self { preset: Some(Preset::Ipu), ..fabric })
    }

    /// Up to 65,536 ranks joined by links: no delays, multicast, paired width or memory elements.
    pub fn ranks(ranks: u32) -> Result<Self> {
        check_tile_count(ranks, MAX_TILES, "a fabric")?;
        Ok(Self {
            preset: Some(Preset::Ranks),
            delays: Arc::new(|_, _| 0),
            landings: vec![0; ranks as usize],
            guard: 0,
            multicast: false,
            max_words: u32::MAX,
            min_paired_words: None,
            zones: Vec::new(),
        })
    }

    /// Sets the delay from one tile to another, which may be negative. It must not change between calls.
    #[must_use]
    pub fn with_delays(self, delay: impl Fn(u32, u32) -> i16 + Send + Sync + 'static) -> Self {
        Self { preset: None, delays: Arc::new(delay), ..self }
    }

    /// Sets each tile's cycles from receiving to writing, and the cycles for which a write is then guarded.
    #[must_use]
    pub fn with_landing(self, landing: impl Fn(u32) -> u16, guard: u16) -> Self {
        Self { preset: None, landings: (0..self.tile_count()).map(landing).collect(), guard, ..self }
    }

    /// Sets whether a transfer may have several destinations.
    #[must_use]
    pub fn with_multicast(self, multicast: bool) -> Self {
        Self { preset: None, multicast, ..self }
    }

    /// Sets the most words that one transfer may move, which is at least 1.
    #[must_use]
    pub fn with_max_words(self, max_words: u32) -> Self {
        Self { preset: None, max_words: max_words.max(1), ..self }
    }

    /// Allows [`Width::Paired64`](crate::Width::Paired64) from this many words on, or never.
    #[must_use]
    pub fn with_pairing(self, min_words: Option<u32>) -> Self {
        Self { preset: None, min_paired_words: min_words, ..self }
    }

    /// Divides memory into elements, none of which can be sent from while it is written.
    ///
    /// Each zone is a first address and an element size: a power of two from 1,024 bytes. The first zone
    /// starts at 0, and each holds whole elements.
    pub fn with_elements(self, zones: &[(u64, u64)]) -> Result<Self> {
        let mut built: Vec<Zone> = Vec::new();
        for &(start, bytes) in zones {
            if !bytes.is_power_of_two() || bytes < MIN_ELEMENT_BYTES {
                let rule = format_args!("is not a power of two from {MIN_ELEMENT_BYTES}");
                return Err(Error::input(format_args!("the element size {bytes} {rule}")));
            }
            let first_element = match built.last() {
                None if start == 0 => 0,
                Some(last) if start > last.start && (start - last.start).trailing_zeros() >= last.shift => {
                    last.first_element + ((start - last.start) >> last.shift)
                }
                _ => return Err(Error::input("zones must start at 0, ascend, and hold whole elements")),
            };
            built.push(Zone { start, shift: bytes.ilog2(), first_element });
        }
        Ok(Self { preset: None, zones: built, ..self })
    }

    /// The number of tiles, or ranks.
    pub fn tile_count(&self) -> u32 {
        self.landings.len() as u32
    }

    /// The delay between two tiles, if both exist.
    pub fn delay(&self, from: u32, to: u32) -> Option<i16> {
        (from.max(to) < self.tile_count()).then(|| (self.delays)(from, to))
    }
}

impl fmt::Debug for Fabric {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Fabric");
        fields.field("preset", &self.preset).field("tiles", &self.tile_count()).finish_non_exhaustive()
    }
}

fn check_tile_count(tiles: u32, most: u32, fabric: &str) -> Result<()> {
    if (1..=most).contains(&tiles) {
        return Ok(());
    }
    Err(Error::input(format_args!("{fabric} has 1 to {most} tiles, not {tiles}")))
}

/// Where a tile lies on the IPU-like chip. Tile numbers snake up and down blocks of 23 rows.
#[derive(Clone, Copy)]
struct Site {
    row: i16,
    /// From 0 to 15, out along one half of the chip and back along the other.
    column: i16,
    /// The parity of the block.
    side: i16,
    is_odd: bool,
}

impl Site {
    fn of(tile: u32) -> Self {
        let (block, step) = ((tile / 2 / 23) as i16, (tile / 2 % 23) as i16);
        let side = block % 2;
        Self { row: if side == 1 { 22 - step } else { step }, column: block / 2, side, is_odd: tile % 2 == 1 }
    }

    fn half(self) -> i16 {
        self.column / 8
    }

    fn depth(self) -> i16 {
        self.column.min(15 - self.column)
    }

    fn delay_to(self, to: Self) -> i16 {
        let entry = match (to.is_odd, to.half() == to.side) {
            (false, true) => 1,
            (false, false) => 5,
            (true, true) => 2,
            (true, false) => 4,
        };
        let turn = if self.half() == to.half() { self.column % 8 + 1 } else { 16 - self.column % 8 };
        let deeper = to.depth() - self.depth();
        let across = (6 * (deeper - (self.half() ^ self.side)) + entry).abs();
        8 * self.half() - to.column - 4 * deeper + turn + across + 2 * (self.row - to.row) - 31
    }
}
