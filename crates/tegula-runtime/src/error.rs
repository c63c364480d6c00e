/// Why code could not be generated, loaded or run.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// No usable LLVM was found. The message lists what was tried and says what to install.
    #[error("{0}")]
    NoLlvm(String),
    /// The code generator refused a request.
    #[error("LLVM could not compile the kernel: {0}")]
    CodeGeneration(String),
    /// An object is malformed, or needs something that the loader does not provide.
    #[error("cannot load the kernel's machine code: {0}")]
    Load(String),
    /// An environment variable holds something that makes no sense.
    #[error("{name} must be {expected}, but it is {value:?}")]
    Setting {
        /// The variable.
        name: &'static str,
        /// What it may hold.
        expected: String,
        /// What it holds.
        value: String,
    },
    /// A launch needed more working memory than the system would give.
    #[error("out of memory: the kernel needs {bytes} bytes of working memory")]
    OutOfMemory {
        /// The size of the request that failed; `u64::MAX` if it is too large to count.
        bytes: u64,
    },
    /// A card is missing, cannot be used or has failed. The message says which, and what to do.
    #[error("{0}")]
    Card(String),
    /// The driver refused a kernel's PTX. The message holds its log.
    #[error("the driver could not compile the kernel: {0}")]
    Ptx(String),
    /// wgpu or its driver refused a kernel's WGSL.
    #[error("wgpu could not compile the kernel: {0}")]
    Shader(String),
    /// A tensor, or a launch's working memory, is more than an adapter lets a shader see.
    #[error("could not allocate {bytes} bytes: this adapter binds at most {limit} bytes in one buffer")]
    BeyondBindingLimit {
        /// The size of the request.
        bytes: u64,
        /// The most that would have been allowed.
        limit: u64,
    },
    /// A card has no room for an allocation.
    #[error("could not allocate {bytes} bytes on the card")]
    OutOfCardMemory {
        /// The size of the request that failed.
        bytes: u64,
    },
}
