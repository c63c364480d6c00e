//! A library of tensor kernels written in Tegula.
//!
//! Each kernel takes its inputs, then its outputs, then its scalars. Tensors may have any strides. `f16` and
//! `bf16` are computed in `f32`.

#![warn(missing_docs)]

mod activation;
mod attention;
pub mod catalogue;
mod convolution;
mod experts;
mod lookup;
mod pointwise;
mod products;
mod quantised;
mod rows;

pub use activation::*;
pub use attention::*;
pub use convolution::*;
pub use experts::*;
pub use lookup::*;
pub use pointwise::*;
pub use products::*;
pub use quantised::*;
pub use rows::*;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/library.md")]
struct LibraryManual;
