//! Measuring: the work of a launch, its time on any device, and the floor that the device's ceilings give it.

mod ceilings;
mod copies;
mod floor;
mod stopwatch;
mod timing;
pub(crate) mod units;
mod work;

pub(crate) use copies::{ALIGNMENT, Copies, dense_bytes, span, spread};
pub use floor::{Floor, Limit};
pub(crate) use stopwatch::Stopwatch;
pub use timing::Timing;
pub(crate) use timing::{duration, median};
pub use work::Work;
