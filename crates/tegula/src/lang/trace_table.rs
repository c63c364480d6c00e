//! The traces of one `#[kernel]` function.

use std::any::Any;
use std::sync::OnceLock;

use crate::Kernel;

/// A list that only grows, so that a warm launch finds its kernel with no lock, hash or allocation.
///
/// A `static` in a generic function is shared by all its instances. The *type* of the key tells those apart.
#[derive(Default)]
pub struct TraceTable(OnceLock<Box<Entry>>);

struct Entry {
    key: Box<dyn Any + Send + Sync>,
    kernel: Kernel,
    rest: TraceTable,
}

impl TraceTable {
    /// A table with no kernels.
    pub const fn new() -> Self {
        Self(OnceLock::new())
    }

    /// The kernel for `key`. Threads that race to trace it all get the one that was stored first.
    pub fn get_or_trace<Key>(&self, key: Key, trace: impl FnOnce() -> Kernel) -> Kernel
    where
        Key: Any + Copy + Eq + Send + Sync,
    {
        let mut end = self;
        while let Some(entry) = end.0.get() {
            if entry.key.downcast_ref() == Some(&key) {
                return entry.kernel.clone();
            }
            end = &entry.rest;
        }
        // The user's code runs with nothing locked: it may panic, or trace this very function again.
        let kernel = trace();
        loop {
            let entry = end.0.get_or_init(|| {
                Box::new(Entry { key: Box::new(key), kernel: kernel.clone(), rest: Self::new() })
            });
            if entry.key.downcast_ref() == Some(&key) {
                return entry.kernel.clone();
            }
            end = &entry.rest;
        }
    }
}
