//! Tests of the public API.

mod allocations;
mod common;
mod cuda;
mod endurance;
mod explaining;
mod export;
mod gate;
mod graphs;
mod hazards;
mod interpreter;
mod language;
mod large;
mod launches;
mod low_precision;
mod lowering;
mod math_functions;
mod measuring;
mod narrow_products;
#[cfg(feature = "ndarray")]
mod ndarray;
mod numbers;
mod overlap;
mod pipelines;
mod reuse;
mod tensors;
mod tuning;
mod vectors;
mod views;
mod wgpu;
