//! Global and shared memory, with every access checked.

use super::shadow::{Access, Demands, Shadow};
use super::{POISON, Problem};
use crate::FaultKind;

/// Where dynamic shared memory starts. On a card, too, the first kilobyte is the system's.
pub(crate) const SHARED_BASE: u64 = 1024;
pub(crate) const PARAMETER_BASE: u64 = 0x200;

/// Where the two small spaces appear among generic addresses.
pub(crate) const SHARED_WINDOW: u64 = 0x7e00_0000_0000;
pub(crate) const PARAMETER_WINDOW: u64 = 0x7f00_0000_0000;

/// Just under a multiple of 2³², so that a lost carry shows.
const GLOBAL_BASE: u64 = 0x70ff_ffff_f000;
const GAP: u64 = 1 << 20;
const ALIGNMENT: u64 = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Space {
    Global,
    Shared,
}

/// One allocation, or a block's shared memory.
#[derive(Default)]
pub(crate) struct Region {
    pub base: u64,
    pub bytes: Vec<u8>,
    pub shadow: Shadow,
}

impl Region {
    pub(crate) fn new(base: u64, length: usize) -> Self {
        let mut region = Self { base, bytes: vec![0; length], shadow: Shadow::default() };
        region.poison();
        region
    }

    pub(crate) fn poison(&mut self) {
        let (words, rest) = self.bytes.as_chunks_mut();
        words.fill(POISON.to_le_bytes());
        rest.copy_from_slice(&POISON.to_le_bytes()[..rest.len()]);
        self.shadow.clear();
    }

    #[inline(always)]
    fn holds(&self, address: u64) -> bool {
        address.wrapping_sub(self.base) < self.bytes.len() as u64
    }

    #[inline(always)]
    pub(crate) fn offset(&self, address: u64, length: usize) -> Result<usize, Problem> {
        let offset = address.wrapping_sub(self.base) as usize;
        if offset <= self.bytes.len() && length <= self.bytes.len() - offset {
            Ok(offset)
        } else {
            Err(self.stray(address, length))
        }
    }

    #[cold]
    fn stray(&self, address: u64, length: usize) -> Problem {
        let name = if self.base == SHARED_BASE { "shared memory" } else { "the nearest allocation" };
        let (offset, size) = (address.wrapping_sub(self.base) as i64, self.bytes.len());
        let message =
            format!("an access of {length} bytes at offset {offset} of {name}, which has {size} bytes");
        Problem::new(FaultKind::StrayAddress, message).at(address)
    }

    /// The bytes, with no regard to races.
    #[inline(always)]
    pub(crate) fn slice(&mut self, address: u64, length: usize) -> Result<&mut [u8], Problem> {
        let offset = self.offset(address, length)?;
        Ok(&mut self.bytes[offset..][..length])
    }

    #[inline(always)]
    pub(crate) fn read(
        &mut self,
        address: u64,
        length: usize,
        access: &Access,
        demands: Demands,
    ) -> Result<&[u8], Problem> {
        let offset = self.offset(address, length)?;
        self.shadow
            .read(offset, length, access, demands)
            .map_err(|conflict| Problem::conflict(conflict, address))?;
        Ok(&self.bytes[offset..][..length])
    }

    #[inline(always)]
    pub(crate) fn write(&mut self, address: u64, bytes: &[u8], access: &Access) -> Result<(), Problem> {
        let offset = self.offset(address, bytes.len())?;
        let place = &mut self.bytes[offset..][..bytes.len()];
        let checked = self.shadow.write(offset, bytes.len(), access, place == bytes);
        place.copy_from_slice(bytes);
        checked.map_err(|conflict| Problem::conflict(conflict, address))
    }

    /// Records a write whose bytes come later.
    #[inline(always)]
    pub(crate) fn claim(&mut self, address: u64, length: usize, access: &Access) -> Result<(), Problem> {
        let offset = self.offset(address, length)?;
        self.shadow
            .write(offset, length, access, false)
            .map_err(|conflict| Problem::conflict(conflict, address))
    }
}

#[inline(always)]
pub(crate) fn check_alignment(address: u64, alignment: usize) -> Result<(), Problem> {
    if address & (alignment as u64 - 1) == 0 { Ok(()) } else { Err(misaligned(address, alignment)) }
}

#[cold]
fn misaligned(address: u64, alignment: usize) -> Problem {
    Problem::new(FaultKind::MisalignedAddress, format!("the address must be a multiple of {alignment}"))
        .at(address)
}

/// The device's allocations. Addresses are never used twice, so a use after freeing is a stray access.
#[derive(Default)]
pub(crate) struct Global {
    /// In order of address.
    regions: Vec<Region>,
    recent: usize,
    spent_addresses: u64,
    pub used: usize,
}

impl Global {
    pub(crate) fn allocate(&mut self, length: usize) -> u64 {
        let base = GLOBAL_BASE + self.spent_addresses;
        self.spent_addresses += (length as u64).next_multiple_of(ALIGNMENT) + GAP;
        self.used += length;
        self.regions.push(Region::new(base, length));
        base
    }

    /// Returns whether an allocation starts at `address`.
    pub(crate) fn free(&mut self, address: u64) -> bool {
        let place = self.regions.binary_search_by_key(&address, |region| region.base);
        place.map(|place| self.used -= self.regions.remove(place).bytes.len()).is_ok()
    }

    /// The allocation that holds `address`, or else one close by.
    #[inline(always)]
    pub(crate) fn near(&mut self, address: u64) -> Result<&mut Region, Problem> {
        if !self.regions.get(self.recent).is_some_and(|region| region.holds(address)) {
            let after = self.regions.partition_point(|region| region.base - GAP / 2 <= address);
            self.recent = after.saturating_sub(1);
        }
        let nothing = || Problem::new(FaultKind::StrayAddress, "no memory is allocated").at(address);
        self.regions.get_mut(self.recent).ok_or_else(nothing)
    }

    /// The end of a launch orders all its accesses.
    pub(crate) fn forget_accesses(&mut self) {
        self.regions.iter_mut().for_each(|region| region.shadow = Shadow::default());
    }
}
