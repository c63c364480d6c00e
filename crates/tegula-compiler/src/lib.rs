//! Tegula's compiler: a pure function of a kernel's IR, the class of its arguments and a target.
//!
//! This crate is internal to Tegula and may change in any release. Use the `tegula` crate.

mod choices;
mod class;
pub mod cpu;
mod facts;
mod flatten;
pub mod gpu;
mod lengths;
mod machine;
mod pack;
mod remarks;
mod rewrite;
mod survey;

pub use choices::Choices;
pub use class::Class;
pub use pack::{Packed, Packer};
pub use remarks::{Fallback, Remark};
