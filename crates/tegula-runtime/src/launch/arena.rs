//! Working memory that is reused from launch to launch.

use std::ptr;

use memmap2::MmapMut;

const PAGE: usize = 4096;
const HUGE_PAGE: usize = 2 << 20;
/// More than this goes back to the system when the launch ends.
const MOST_KEPT: usize = 64 << 20;
/// Repeated, this is a NaN in every floating-point format.
const POISON: u8 = 0xff;

/// One page-aligned block, which is replaced when a larger one is needed.
pub(super) struct Arena {
    /// Inside `mapping`, if there is one.
    start: *mut u8,
    capacity: usize,
    mapping: Option<MmapMut>,
}

impl Default for Arena {
    fn default() -> Self {
        // Even a block of no bytes is aligned, and is not the null that means failure.
        Self { start: ptr::without_provenance_mut(PAGE), capacity: 0, mapping: None }
    }
}

impl Arena {
    /// A block of at least `bytes`, with any contents, that is valid until the next call.
    #[inline]
    pub(super) fn reserve(&mut self, bytes: u64) -> Option<*mut u8> {
        if bytes > self.capacity as u64 {
            self.grow(usize::try_from(bytes).ok()?)?;
        }
        Some(self.start)
    }

    #[inline]
    pub(super) fn release_if_large(&mut self) {
        if self.capacity > MOST_KEPT {
            *self = Self::default();
        }
    }

    #[cold]
    fn grow(&mut self, bytes: usize) -> Option<()> {
        // Doubling saves a slowly growing need from remapping each time. Untouched pages are free.
        let capacity = if bytes <= MOST_KEPT { bytes.next_power_of_two().max(PAGE) } else { bytes };
        let alignment = if capacity >= HUGE_PAGE { HUGE_PAGE } else { PAGE };
        let length = capacity.checked_next_multiple_of(alignment)?.checked_add(alignment - PAGE)?;

        drop(self.mapping.take());
        *self = Self::default();
        let mut mapping = MmapMut::map_anon(length).ok()?;
        #[cfg(target_os = "linux")]
        if alignment == HUGE_PAGE {
            // Only a hint: the block works without it.
            let _ = mapping.advise(memmap2::Advice::HugePage);
        }
        let padding = mapping.as_ptr().addr().wrapping_neg() % alignment;
        let block = &mut mapping[padding..][..capacity];
        if cfg!(debug_assertions) {
            block[..capacity.min(MOST_KEPT)].fill(POISON);
        }
        *self = Self { start: block.as_mut_ptr(), capacity, mapping: Some(mapping) };
        Some(())
    }
}
