//! Runs PTX on the processor, and reports races, deadlocks and other faults.
//!
//! [`Gpu`] runs launches directly. [`Simulator`] puts one behind the runtime's driver interface, so that it can be
//! a Tegula device. `docs/simulator.md` says what is checked, and where the model is simpler than a card.

mod driver;
mod fault;
mod gpu;
mod instructions;
mod machine;
mod options;
mod ptx;
pub mod ptxas;
mod tensor_map;

pub use driver::Simulator;
pub use fault::{Fault, FaultKind};
pub use gpu::{Gpu, Launch};
pub use options::{Completion, Options};
pub use ptx::{Entry, Module};
