//! A tile language and JIT compiler for tensor kernels.

mod element;

pub use element::Element;
pub use half::{bf16, f16};
pub use tegula_ir::DType;
