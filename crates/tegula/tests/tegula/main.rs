//! Tests of the public API.

mod common;
mod tensors;
