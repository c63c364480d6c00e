//! A tile language and JIT compiler for tensor kernels.

mod arg;
mod backend;
mod device;
mod element;
mod error;
mod explanation;
mod kernel;
mod memory;
mod parameter;
mod tensor;
mod view;

pub use arg::Arg;
pub use device::Device;
pub use element::Element;
pub use error::{Error, ErrorKind, Result};
pub use explanation::Explanation;
pub use half::{bf16, f16};
pub use kernel::Kernel;
pub use parameter::{Known, Parameter, Role};
pub use tegula_ir::DType;
pub use tensor::Tensor;
pub use view::{AsView, AsViewMut, View, ViewMut};

/// For Tegula's own crates and generated code. It may change in any release.
#[doc(hidden)]
pub mod __private {
    pub use crate::kernel::{kernel_from_trace, kernel_ir};
}
