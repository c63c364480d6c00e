//! Tests of the runtime, on small modules of LLVM IR and on tasks written in Rust.

mod cache;
mod host;
mod launch;
mod llvm;
mod loader;
mod pool;
mod support;
