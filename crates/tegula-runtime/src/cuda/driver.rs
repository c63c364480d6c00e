//! What the runtime needs from NVIDIA's driver. A simulator can stand in for it.

use crate::Error;

/// An address in the card's memory.
pub type Address = u64;

/// A queue of work that runs in order. The number is the driver's handle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Stream(pub usize);

/// Loaded code. It stays loaded as long as its driver lives, since a foreign graph may launch it at any time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Module(pub usize);

/// An entry of a [`Module`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Function(pub usize);

/// Captured work, ready to replay.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Graph(pub usize);

/// A place in a stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event(pub usize);

/// What a card is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Properties {
    /// Such as `NVIDIA H100 80GB HBM3`.
    pub name: String,
    /// Ten times the major compute capability plus the minor: 90 for sm_90.
    pub capability: u32,
    pub multiprocessors: u32,
    /// The most shared memory that one program can be allowed.
    pub shared_bytes_per_program: u32,
    pub l2_bytes: u64,
    pub memory_bytes: u64,
}

/// What each thread of a compiled [`Function`] takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Usage {
    pub registers: u32,
    /// Of local memory, where registers spill.
    pub local_bytes: u32,
}

/// A tiled window on a tensor, for the tensor memory accelerator. Dimension 0 is the innermost, and contiguous.
///
/// There is no interleaving, and reads outside the tensor give zero bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TensorMap {
    pub address: Address,
    /// 1, 2, 4 or 8.
    pub element_bytes: u32,
    /// 1 to 5. The arrays mean nothing beyond it.
    pub rank: u32,
    /// In elements.
    pub extents: [u64; 5],
    /// In bytes. `strides[0]` is the stride of dimension 1.
    pub strides: [u64; 4],
    /// The elements that one copy moves.
    pub box_extents: [u32; 5],
    /// How many positions lie from each of those to the next: up to 8, and 1 along dimension 0.
    pub steps: [u32; 5],
    /// 0 for none, 32, 64 or 128.
    pub swizzle_bytes: u32,
}

/// One launch of a function, with a grid and programs of one dimension.
#[derive(Clone, Copy, Debug)]
pub struct Launch<'a> {
    pub function: Function,
    /// At least 1.
    pub programs: u32,
    pub threads: u32,
    /// Of dynamic shared memory.
    pub shared_bytes: u32,
    /// The function's one parameter, all of it. It is copied before the call returns.
    pub parameter: &'a [u8],
}

/// What becomes of work that is given to a stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StreamState {
    /// It runs. Unlike the handle, `id` is never that of another stream.
    Running { id: u64 },
    /// It goes into a graph. `id` is never that of another capture.
    Capturing { id: u64 },
}

/// One card. Any thread may call any method, also while any other stream is being captured.
///
/// Work is *queued*: it may run at any time up to the stream's next [`synchronize`](Self::synchronize). Once
/// queued work has failed, every later `synchronize` and [`download`](Self::download) fails.
///
/// # Safety
///
/// Each `unsafe` method needs live handles of this card, and memory that is allocated, in the stream's order,
/// wherever the work touches it.
#[expect(clippy::missing_safety_doc, reason = "the trait states one contract for all its methods")]
pub trait Driver: Send + Sync {
    fn properties(&self) -> &Properties;

    /// A stream that is ordered with no other, not even the legacy default stream. It lives as long as `self`.
    fn create_stream(&self) -> Result<Stream, Error>;

    /// Waits for all that is queued on a stream.
    unsafe fn synchronize(&self, stream: Stream) -> Result<(), Error>;

    /// At least one byte of undefined contents, aligned to 256, for work queued from now on. Fails with
    /// [`Error::OutOfCardMemory`] if there is no room. The stream is never one that is being captured.
    unsafe fn allocate(&self, stream: Stream, bytes: u64) -> Result<Address, Error>;

    /// Frees an allocation after the work that is queued so far. The stream is never being captured.
    unsafe fn free(&self, stream: Stream, address: Address) -> Result<(), Error>;

    /// Gives freed memory back to the system.
    fn trim(&self) -> Result<(), Error>;

    /// Queues the clearing of at least one byte.
    unsafe fn zero(&self, stream: Stream, address: Address, bytes: u64) -> Result<(), Error>;

    /// Copies at least one byte to the card after the queued work, and waits for that.
    unsafe fn upload(&self, stream: Stream, source: &[u8], target: Address) -> Result<(), Error>;

    /// Copies at least one byte from the card after the queued work, and waits for that.
    unsafe fn download(&self, stream: Stream, source: Address, target: &mut [u8]) -> Result<(), Error>;

    /// Compiles PTX for this card, and loads it.
    fn load(&self, ptx: &str) -> Result<Module, Error>;

    /// Finds an entry, and allows it `shared_bytes` of dynamic shared memory, or more if it already had more.
    unsafe fn function(&self, module: Module, name: &str, shared_bytes: u32) -> Result<Function, Error>;

    /// Only a driver that allocates registers can tell.
    unsafe fn usage(&self, _function: Function) -> Result<Option<Usage>, Error> {
        Ok(None)
    }

    /// Encodes a tensor map, without allocating.
    fn tensor_map(&self, map: &TensorMap) -> Result<[u8; 128], Error>;

    /// Queues a launch, without allocating.
    unsafe fn launch(&self, stream: Stream, launch: &Launch<'_>) -> Result<(), Error>;

    /// From now on, [`launch`](Self::launch) and [`zero`](Self::zero) on this stream go into a graph.
    unsafe fn begin_capture(&self, stream: Stream) -> Result<(), Error>;

    /// Ends the capture, even if it fails.
    unsafe fn end_capture(&self, stream: Stream) -> Result<Graph, Error>;

    /// Queues a graph's work. No two threads replay one graph at once.
    unsafe fn replay(&self, stream: Stream, graph: Graph) -> Result<(), Error>;

    /// Replays that are already queued still run.
    unsafe fn destroy_graph(&self, graph: Graph) -> Result<(), Error>;

    /// Does not allocate.
    unsafe fn stream_state(&self, stream: Stream) -> Result<StreamState, Error>;

    /// Keeps `token` until the graph that `stream` is being captured into can never run again.
    unsafe fn keep_with_capture(&self, stream: Stream, token: Box<dyn Send>) -> Result<(), Error>;

    /// Marks the end of the work that is queued so far.
    unsafe fn record_event(&self, stream: Stream) -> Result<Event, Error>;

    /// Holds back the stream's later work until `event` is reached.
    unsafe fn wait_for_event(&self, stream: Stream, event: Event) -> Result<(), Error>;

    /// Waits for `end`, and gives the seconds between the two on the card's clock.
    unsafe fn seconds_between(&self, start: Event, end: Event) -> Result<f64, Error>;

    /// Waits that are already queued still hold.
    unsafe fn destroy_event(&self, event: Event) -> Result<(), Error>;
}
