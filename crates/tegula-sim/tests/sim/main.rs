//! Small PTX programs: one for each family of instructions, and one for each kind of fault.
//!
//! `ptxas` must accept them all. The right ones also run on a card if there is one, which tests the model itself.

mod control;
mod copies;
mod driver;
mod faults;
mod harness;
mod matrices;
mod scalars;
