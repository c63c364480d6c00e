//! Tegula's compiler: a pure function of a kernel's IR, the class of its arguments and a target.
//!
//! This crate is internal to Tegula and may change in any release. Use the `tegula` crate.

mod choices;
mod class;
mod course;
pub mod cpu;
mod details;
pub mod export;
mod facts;
mod flatten;
pub mod gpu;
mod lengths;
mod machine;
mod pack;
mod parts;
mod remarks;
mod rewrite;
mod search;
mod survey;

pub use choices::Choices;
pub use class::Class;
pub use pack::{Packed, Packer};
pub use parts::{Part, Pins};
pub use remarks::{Fallback, Remark};
pub use search::{Appraisal, Candidate, Search};
