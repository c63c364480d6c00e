//! Tests of the public API.

mod common;
mod language;
mod tensors;
