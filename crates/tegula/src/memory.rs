//! Host memory for tensors.

use std::alloc;
use std::ptr::NonNull;

use memmap2::MmapMut;

use crate::{Error, ErrorKind, Result};

/// A cache line, and the widest vector.
const ALIGNMENT: usize = 64;
const HUGE_PAGE: usize = 2 << 20;

/// Bytes that start as zeros.
pub(crate) struct Allocation {
    start: NonNull<u8>,
    owner: Owner,
}

enum Owner {
    Heap(alloc::Layout),
    Pages { _unmapped_on_drop: MmapMut },
}

// SAFETY: an allocation owns its bytes, as a `Box<[u8]>` does.
unsafe impl Send for Allocation {}
// SAFETY: as above. Its owner writes through `start` only while it is borrowed mutably.
unsafe impl Sync for Allocation {}

impl Allocation {
    pub(crate) fn zeroed(bytes: usize) -> Result<Self> {
        let allocation = if bytes < HUGE_PAGE { Self::on_heap(bytes) } else { Self::on_huge_pages(bytes) };
        allocation.ok_or_else(|| out_of_memory(bytes as u128))
    }

    pub(crate) fn start(&self) -> *mut u8 {
        self.start.as_ptr()
    }

    fn on_heap(bytes: usize) -> Option<Self> {
        let layout = alloc::Layout::from_size_align(bytes.max(1), ALIGNMENT).ok()?;
        // SAFETY: the size is not zero.
        let start = NonNull::new(unsafe { alloc::alloc_zeroed(layout) })?;
        Some(Self { start, owner: Owner::Heap(layout) })
    }

    /// With small pages, a walk down a column misses the TLB at every row.
    fn on_huge_pages(bytes: usize) -> Option<Self> {
        // The slack that aligns the start is never touched, so it takes no memory.
        let mut pages = MmapMut::map_anon(bytes.checked_add(HUGE_PAGE)?).ok()?;
        let slack = pages.as_ptr().addr().wrapping_neg() % HUGE_PAGE;
        // This is only advice, which a system without huge pages refuses.
        #[cfg(target_os = "linux")]
        let _ = pages.advise_range(memmap2::Advice::HugePage, slack, bytes);
        let start = NonNull::new(pages.as_mut_ptr().wrapping_add(slack))?;
        Some(Self { start, owner: Owner::Pages { _unmapped_on_drop: pages } })
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        if let Owner::Heap(layout) = self.owner {
            // SAFETY: `on_heap` allocated this address with this layout.
            unsafe { alloc::dealloc(self.start(), layout) };
        }
    }
}

pub(crate) fn out_of_memory(bytes: u128) -> Error {
    Error::new(ErrorKind::OutOfMemory, format!("could not allocate {bytes} bytes"))
}
