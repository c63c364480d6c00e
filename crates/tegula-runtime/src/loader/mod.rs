//! Maps an ELF relocatable object into executable memory, with no help from LLVM or the system's linker.
//!
//! An object holds code and constants, and refers to nothing outside itself.

mod image;
mod relocate;

use std::collections::BTreeMap;
use std::{fmt, mem};

use memmap2::{Mmap, MmapMut};

use crate::{Architecture, Entry, Error};
pub use image::Image;
use image::Layout;

/// Machine code that is ready to run. Dropping it unmaps the code.
#[derive(Debug)]
pub struct Module {
    memory: Mmap,
    symbols: BTreeMap<String, usize>,
}

impl Module {
    /// Loads an object that was compiled for this machine's architecture.
    pub fn load(object: &[u8]) -> Result<Self, Error> {
        let layout = Layout::of(object)?;
        if layout.architecture != Architecture::HOST {
            let (wanted, host) = (layout.architecture, Architecture::HOST);
            return Err(load_error(format!("it is for {wanted}, and this machine is {host}")));
        }
        // The pages are first writable and then executable, never both.
        let mut memory = MmapMut::map_anon(layout.size).map_err(load_error)?;
        let image = layout.link(memory.as_ptr() as u64)?;
        memory.copy_from_slice(&image.bytes);
        let memory = memory
            .make_exec()
            .map_err(|error| load_error(format!("the system refuses executable memory: {error}")))?;
        #[cfg(target_arch = "aarch64")]
        flush_instruction_cache(&memory);
        Ok(Self { memory, symbols: image.symbols })
    }

    /// The address of a global symbol, valid while the module lives.
    pub fn symbol(&self, name: &str) -> Option<*const u8> {
        self.symbols.get(name).map(|&offset| self.memory.as_ptr().wrapping_add(offset))
    }

    /// A global symbol as a kernel's entry. Whoever calls it vouches that it is one, and that the module
    /// is still alive.
    pub fn entry(&self, name: &str) -> Result<Entry, Error> {
        let address = self.symbol(name).ok_or_else(|| load_error(format!("it does not define `{name}`")))?;
        // SAFETY: the address is not null, and the function is unsafe to call.
        Ok(unsafe { mem::transmute::<*const u8, Entry>(address) })
    }
}

fn load_error(reason: impl fmt::Display) -> Error {
    Error::Load(reason.to_string())
}

#[cfg(all(target_arch = "aarch64", target_os = "linux"))]
fn flush_instruction_cache(code: &[u8]) {
    unsafe extern "C" {
        fn __clear_cache(start: *const u8, end: *const u8);
    }
    let range = code.as_ptr_range();
    // SAFETY: the range is mapped, and its contents do not change.
    unsafe { __clear_cache(range.start, range.end) }
}

#[cfg(all(target_arch = "aarch64", target_os = "macos"))]
fn flush_instruction_cache(code: &[u8]) {
    unsafe extern "C" {
        fn sys_icache_invalidate(start: *const u8, length: usize);
    }
    // SAFETY: the range is mapped, and its contents do not change.
    unsafe { sys_icache_invalidate(code.as_ptr(), code.len()) }
}
