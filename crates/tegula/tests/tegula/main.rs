//! Tests of the public API.

mod common;
mod hazards;
mod interpreter;
mod language;
mod math_functions;
mod numbers;
mod tensors;
mod vectors;
