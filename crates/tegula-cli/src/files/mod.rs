//! Tensor files: `.npy`, `.npz` and `.safetensors`.

mod destination;
mod document;
mod format;
mod npy;
mod npz;
mod python_literal;
mod replace;
mod safetensors;
mod source;
mod suffix;

pub(crate) use destination::{Destination, save_all};
pub(crate) use document::Document;
pub(crate) use replace::save_together;
pub(crate) use source::Reader;
pub(crate) use suffix::{Suffix, parse_dtype};

/// The path that stands for standard input or output.
pub(crate) const STANDARD_STREAM: &str = "-";
