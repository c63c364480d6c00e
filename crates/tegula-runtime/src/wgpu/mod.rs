//! Runs WGSL on Metal, Vulkan and DX12, through wgpu.
//!
//! A buffer has no address, so it is given one: a number in the upper half, and in the lower half the place of a byte.
//! Views and the checks for overlap then work as for any memory.
//!
//! Without the `wgpu` feature this has the same interface, and no adapter can be opened.

#[cfg(not(feature = "wgpu"))]
mod absent;
#[cfg(feature = "wgpu")]
mod present;

#[cfg(not(feature = "wgpu"))]
pub use absent::{Adapter, Module, Queue, translate};
#[cfg(feature = "wgpu")]
pub use present::{Adapter, Module, Queue, translate};

/// What an adapter is, and what kernels may use of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Properties {
    pub name: String,
    /// Such as `Vulkan`.
    pub interface: String,
    pub kind: Kind,
    /// The most that one tensor can take.
    pub buffer_bytes: u64,
    pub shared_bytes: u32,
    /// How many buffers an entry can have.
    pub bindings: u32,
    /// The size of the smallest subgroup, or 1 if they cannot be used.
    pub subgroup: u32,
    /// The side of the cooperative matrices that sum products of `f16` in `f32`, if they can be used.
    pub matrix_side: Option<u32>,
    pub f16: bool,
    pub u16: bool,
    pub u64: bool,
    pub f64: bool,
    pub u64_atomics: bool,
    pub f32_atomics: bool,
    /// Whether entries must report that the driver has ended their loops early.
    pub cuts_loops: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Discrete,
    Integrated,
    Software,
}

/// Which adapter to open, and how much of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Request {
    pub needs_hardware: bool,
    /// Only the features and limits that every adapter has.
    pub is_least: bool,
}

/// What naga makes of WGSL for the adapters that do not take SPIR-V.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    Metal,
    Hlsl,
}

/// One start of an entry.
#[derive(Clone, Copy)]
pub struct Launch<'a> {
    pub module: &'a Module,
    pub entry: usize,
    /// For each binding, an address in its buffer, or [`NO_BUFFER`].
    pub buffers: &'a [u64],
    pub programs: u32,
    pub parameters: &'a [u8],
}

/// Stands for a tensor with no elements.
pub const NO_BUFFER: u64 = 0;
