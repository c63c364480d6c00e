//! Tests of what other crates of Tegula rely on.

mod builder;
mod diagnostics;
mod expansions;
