//! What a launch asks of the runtime.

/// Work in order on one stream of a GPU.
pub trait Queue {
    type Error;

    /// The address of memory that lasts until this launch's entries have run. It is aligned to 256 bytes, and its
    /// first `zeroed` bytes are zero. A launch asks at most once, and never for nothing.
    fn workspace(&mut self, bytes: u64, zeroed: u64) -> Result<u64, Self::Error>;

    fn tensor_map(&mut self, map: &TensorMap) -> Result<[u8; 128], Self::Error>;

    /// Runs at least one block of the [entry](super::LaunchProgram::entries) with this number.
    fn launch(&mut self, entry: usize, programs: u32, parameters: &[u8]) -> Result<(), Self::Error>;
}

/// One function of the PTX module. Its only parameter is an array of bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub name: String,
    pub threads: u32,
    /// All of it is dynamic.
    pub shared_bytes: u32,
}

/// A tensor as the copy engine sees it: tiled, not interleaved, with zeros outside and 128-byte L2 promotion.
///
/// The arrays start with the dimension whose elements are adjacent, and hold `rank` entries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TensorMap {
    pub address: u64,
    /// 1, 2, 4 or 8. The elements are only ever copied.
    pub element_bytes: u32,
    pub rank: usize,
    pub shape: [u64; 5],
    /// In bytes. The first is `element_bytes`.
    pub strides: [u64; 5],
    /// The shape of what one instruction copies.
    pub window: [u32; 5],
    /// How many positions lie from each of its elements to the next. The first is 1.
    pub steps: [u32; 5],
    /// 32, 64 or 128, or 0 for none.
    pub swizzle_bytes: u32,
}
