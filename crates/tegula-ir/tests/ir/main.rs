//! Tests of what other crates of Tegula rely on.

mod analysis;
mod builder;
mod diagnostics;
mod expansions;
