//! Greedy text generation with Llama-family models, written on Tegula's public API.
//!
//! To see how Tegula is used, read `kernels.rs`, then `model.rs` and `generation.rs`. The rest reads files.

mod checkpoint;
mod config;
mod generation;
mod kernels;
mod model;
mod rope;
mod source;
mod text;
mod weights;

pub use checkpoint::Checkpoint;
pub use generation::Generation;
pub use source::Source;
pub use text::{TextStream, Tokenizer};
