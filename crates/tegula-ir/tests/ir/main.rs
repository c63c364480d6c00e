//! Tests of what other crates of Tegula rely on.

mod expansions;
