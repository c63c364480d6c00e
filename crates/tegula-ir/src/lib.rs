//! Tile IR: what a Tegula kernel means, on any device.
//!
//! This crate is internal to Tegula and may change in any release. Use the `tegula` crate.

mod argument;
mod axes;
pub mod binding;
mod builder;
mod diagnostic;
mod dtype;
pub mod index;
mod interpret;
mod kernel;
mod op;
mod print;
mod race;
pub mod scalar;
mod verify;

pub use argument::{Argument, TensorArgument};
pub use axes::{Axis, AxisDef, AxisOrigin, AxisSet};
pub use builder::{Builder, Cut, Division, Span, Subscript};
pub use diagnostic::{Diagnostic, DiagnosticKind, Location, lines_around, register_source};
pub use dtype::DType;
pub use interpret::{
    Counts, InterpretOptions, Traffic, compare_blockings, count_work, first_difference, interpret,
    show_scalar,
};
pub use kernel::{
    ExtentId, Kernel, OpId, Param, Requirement, ScalarDef, ScalarId, Source, TensorDef, TensorId, TensorRole,
    Value, ValueDef,
};
pub use op::{Access, Combination, Op, OpKind, ReduceOp, Region, Split, Write};
pub use race::prove_race_free;
pub use scalar::{BinaryOp, CompareOp, Elementwise, MathFn, Scalar, UnaryOp};
pub use verify::verify;
