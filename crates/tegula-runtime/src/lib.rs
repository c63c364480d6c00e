//! Tegula's code loading, thread pool and cache (internal).
