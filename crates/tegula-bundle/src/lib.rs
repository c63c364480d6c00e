//! The format of a bundle: a kernel that was compiled ahead of time.
//!
//! Every release must open the bundles of all earlier ones, so nothing here may change its meaning.
//! `docs/bundle-format.md` is the specification. A bundle carries its own choice of variant, as [`Step`]s, and so
//! freezes nothing of the compiler.
//!
//! This crate is internal to Tegula and may change in any release. Use the `tegula` crate.

mod container;
mod manifest;
mod signature;
mod step;
mod validate;
mod values;

pub use container::{Contents, Fault, VERSION};
pub use manifest::{Action, Entry, Manifest, Needs, Parameter, Requirement, Role, Signature, Variant};
pub use step::{Dimension, Grid, Op, Step, TensorMap, Type, Value};
pub use values::Values;
