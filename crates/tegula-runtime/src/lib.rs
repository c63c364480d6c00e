//! What Tegula needs to run generated code, knowing nothing of how that code was written.
//!
//! A kernel's text becomes an object ([`llvm`]), is kept on disk ([`cache`]), is mapped into memory
//! ([`loader`]) and runs on a pool of threads ([`launch()`]). [`host`] describes the processor,
//! [`cuda`] drives NVIDIA's cards, and [`wgpu`] any other GPU.
//!
//! This crate is internal to Tegula and may change in any release. Use the `tegula` crate.

#[cfg(not(all(
    any(target_os = "linux", target_os = "macos"),
    any(target_arch = "x86_64", target_arch = "aarch64")
)))]
compile_error!("Tegula runs on Linux and macOS, on x86-64 and AArch64");

mod architecture;
pub mod cache;
pub mod cuda;
mod error;
mod float_mode;
pub mod fork;
pub mod host;
mod launch;
pub mod llvm;
pub mod loader;
pub mod wgpu;

pub use architecture::Architecture;
pub use error::Error;
pub use launch::{Entry, Pool, Services, Task, launch};

/// Reads an environment variable. An empty one counts as unset.
fn setting(name: &str) -> Option<std::ffi::OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}

fn current_user() -> u32 {
    // SAFETY: `geteuid` has no preconditions and cannot fail.
    unsafe { libc::geteuid() }
}
