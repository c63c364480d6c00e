//! Random kernels with their arguments, to test a device against the interpreter.
//!
//! The result of a case depends neither on block sizes nor on the order of summation, so two runs must agree to
//! the bit. The exceptions are the payloads of NaNs and the signs of zeros, where the language leaves them open.
//!
//! ```
//! use tegula_fuzz::Case;
//! use tegula_ir::InterpretOptions;
//!
//! let case = Case::generate(7);
//! let expected = case.interpret(&InterpretOptions::default());
//! let actual = case.interpret(&InterpretOptions::WHOLE);
//! case.compare(&expected, &actual).unwrap();
//! ```
//!
//! To run a case elsewhere, launch [`Case::kernel`] on the [arguments](Buffers::arguments) of fresh
//! [buffers](Case::buffers).

mod buffers;
mod case;
mod chance;
mod contents;
mod generate;
mod layout;
mod options;
mod shrink;

pub use buffers::Buffers;
pub use case::{Case, Mismatch};
pub use options::{Favourite, Feature, Options};
