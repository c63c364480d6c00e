//! Memory for tensors.

use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::{alloc, fmt};

use memmap2::MmapMut;
use tegula_runtime::cuda::Buffer;

use crate::backend::Backend;
use crate::backend::wgpu::Wgpu;
use crate::{Device, Error, ErrorKind, Result};

/// A cache line, and the widest vector.
const ALIGNMENT: usize = 64;
const HUGE_PAGE: usize = 2 << 20;

/// Bytes on a device.
pub(crate) struct Allocation {
    /// On a GPU, this means nothing to the host.
    start: *mut u8,
    bytes: usize,
    owner: Owner,
}

enum Owner {
    Heap(alloc::Layout),
    Pages { _unmapped_on_drop: MmapMut },
    Card(Buffer),
    Adapter(Arc<Wgpu>),
}

// SAFETY: an allocation owns its bytes, as a `Box<[u8]>` does.
unsafe impl Send for Allocation {}
// SAFETY: as above. A tensor writes through `start` only while it is borrowed mutably, and a graph only in its
// turn.
unsafe impl Sync for Allocation {}

impl Allocation {
    pub(crate) fn zeroed(device: &Device, bytes: usize) -> Result<Self> {
        let allocation = Self::to_overwrite(device, bytes)?;
        if let Owner::Card(buffer) = &allocation.owner {
            buffer.zero()?;
        }
        Ok(allocation)
    }

    /// Host memory, and an adapter's, starts as zeros all the same.
    pub(crate) fn to_overwrite(device: &Device, bytes: usize) -> Result<Self> {
        if let Backend::Wgpu(gpu) = device.backend() {
            let start = ptr::without_provenance_mut(gpu.adapter().allocate(bytes as u64)? as usize);
            return Ok(Self { start, bytes, owner: Owner::Adapter(Arc::clone(gpu)) });
        }
        if let Some(gpu) = device.backend().cuda() {
            let buffer = Buffer::new(gpu.card(), bytes as u64)?;
            let start = ptr::with_exposed_provenance_mut(buffer.address() as usize);
            return Ok(Self { start, bytes, owner: Owner::Card(buffer) });
        }
        let allocation = if bytes < HUGE_PAGE { Self::on_heap(bytes) } else { Self::on_huge_pages(bytes) };
        allocation.ok_or_else(|| out_of_memory(bytes as u128))
    }

    #[inline]
    pub(crate) fn start(&self) -> *mut u8 {
        self.start
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    fn on_heap(bytes: usize) -> Option<Self> {
        let layout = alloc::Layout::from_size_align(bytes.max(1), ALIGNMENT).ok()?;
        // SAFETY: the size is not zero.
        let start = NonNull::new(unsafe { alloc::alloc_zeroed(layout) })?.as_ptr();
        Some(Self { start, bytes, owner: Owner::Heap(layout) })
    }

    /// With small pages, a walk down a column misses the TLB at every row.
    fn on_huge_pages(bytes: usize) -> Option<Self> {
        // The slack that aligns the start is never touched, so it takes no memory.
        let mut pages = MmapMut::map_anon(bytes.checked_add(HUGE_PAGE)?).ok()?;
        let slack = pages.as_ptr().addr().wrapping_neg() % HUGE_PAGE;
        // This is only advice, which a system without huge pages refuses.
        #[cfg(target_os = "linux")]
        let _ = pages.advise_range(memmap2::Advice::HugePage, slack, bytes);
        let start = pages.as_mut_ptr().wrapping_add(slack);
        Some(Self { start, bytes, owner: Owner::Pages { _unmapped_on_drop: pages } })
    }
}

impl fmt::Debug for Allocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes at {:p}", self.bytes, self.start)
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        match &self.owner {
            // SAFETY: `on_heap` allocated this address with this layout.
            &Owner::Heap(layout) => unsafe { alloc::dealloc(self.start(), layout) },
            Owner::Adapter(gpu) => gpu.adapter().free(self.start.addr() as u64),
            Owner::Pages { .. } | Owner::Card(_) => {}
        }
    }
}

pub(crate) fn out_of_memory(bytes: u128) -> Error {
    Error::new(ErrorKind::OutOfMemory, format!("could not allocate {bytes} bytes"))
}
