//! A tile language and JIT compiler for tensor kernels.

#![warn(missing_docs)]

// `#[kernel]` names this crate as its users do.
extern crate self as tegula;

mod arg;
mod backend;
#[cfg(feature = "candle")]
pub mod candle;
mod chain;
mod device;
mod element;
mod error;
mod explanation;
mod export;
mod gate;
mod graph;
mod kernel;
mod lang;
mod low_precision;
mod measure;
mod memory;
mod parameter;
mod report;
mod stream;
mod tensor;
mod tuning;
mod view;

pub use arg::Arg;
pub use device::Device;
pub use element::Element;
pub use error::{Error, ErrorKind, Result};
pub use explanation::Explanation;
pub use export::{Bundle, CExport, Coverage};
pub use gate::{Comparison, Decision, Finding, Gate, Scenario, Verdict};
pub use graph::Graph;
pub use half::{bf16, f16};
pub use kernel::Kernel;
pub use lang::{
    Axes, Axis, Bitwise, Block, Carry, Count, Direction, Each, Float, In, Index, Integer, Number, OneAxis,
    Operand, Out, Position, Reversed, Span, Tile, Tiled, axis, branch, debug_assert, debug_print, dot, fold,
    full, kernel, mma, mma_tf32, parallel, random, reduce, require, scan, scratch, serial, uniform, when,
    zeros,
};
pub use low_precision::{e8m0, f4e2m1, f8e4m3, f8e5m2, u4};
pub use measure::{Floor, Limit, Timing, Work};
pub use parameter::{Known, Parameter, Role};
pub use report::{Benchmark, Fallback};
pub use stream::Stream;
pub use tegula_ir::DType;
pub use tensor::Tensor;
pub use tuning::{Pins, Plan, TuneOptions, Tuning, load_tuning};
pub use view::{AsView, AsViewMut, View, ViewMut};

/// What writing and launching a kernel needs, for `use tegula::prelude::*`.
///
/// The crate root has the same names, for a module in which one of them means something else.
pub mod prelude {
    pub use crate::{
        Axes, Axis, Block, Device, Element, Float, In, Integer, Number, Operand, Out, Tensor, Tile, View,
        ViewMut, axis, bf16, branch, debug_assert, debug_print, dot, e8m0, f4e2m1, f8e4m3, f8e5m2, f16, fold,
        full, kernel, mma, mma_tf32, parallel, random, reduce, require, scan, scratch, serial, u4, uniform,
        when, zeros,
    };
}

/// For Tegula's own crates and generated code. It may change in any release.
#[doc(hidden)]
pub mod __private {
    pub use crate::arg::scalar_argument;
    pub use crate::device::{adapter_of, device_from_adapter, device_from_driver};
    pub use crate::kernel::{kernel_from_trace, kernel_ir};
    pub use crate::lang::generated;
    pub use crate::tuning::{compile_together, handle_notices, note_constants};
}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/host.md")]
struct HostManual;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/explain.md")]
struct ExplainManual;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/gate.md")]
struct GateManual;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/tuning.md")]
struct TuningManual;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/export.md")]
struct ExportManual;

#[cfg(doctest)]
#[doc = include_str!("../../../README.md")]
struct Readme;
