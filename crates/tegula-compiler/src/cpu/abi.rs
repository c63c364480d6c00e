//! How the runtime and generated code call each other.
//!
//! The entry is `extern "C" fn(words: *const u64, services: *mut Services) -> u32`, and takes the words of a
//! [`Packed`](crate::Packed).

pub const ENTRY_SYMBOL: &str = "tegula_launch";

// Where the fields of the runtime's `Services` lie.
pub(crate) const WORKSPACE_SERVICE_OFFSET: i64 = 0;
pub(crate) const RUN_SERVICE_OFFSET: i64 = 8;
pub(crate) const THREADS_OFFSET: i64 = 16;
