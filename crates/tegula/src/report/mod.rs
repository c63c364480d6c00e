//! What a kernel's author is told: fallbacks, resources, benchmarks, and all of them as a page.

mod benchmark;
mod fallback;
mod html;
mod listing;
mod markup;
mod resources;
mod roofline;

pub use benchmark::Benchmark;
pub use fallback::Fallback;
pub(crate) use listing::Listing;
pub(crate) use resources::{Grid, Resources};
