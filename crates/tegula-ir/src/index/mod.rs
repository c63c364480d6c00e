//! Index analysis: integer tiles as polynomials over positions, extents and opaque values.

mod forms;
mod polynomial;
mod ranges;
mod sizes;

pub use forms::Forms;
pub use polynomial::{Atom, Monomial, Polynomial};
pub(crate) use ranges::Envelope;
pub use ranges::Ranges;
pub use sizes::{MAX_SIZE, Sizes};
