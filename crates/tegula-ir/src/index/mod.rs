//! Index analysis: integer tiles as polynomials over positions, extents and opaque values.

mod forms;
mod polynomial;

pub use forms::Forms;
pub use polynomial::{Atom, Monomial, Polynomial};
