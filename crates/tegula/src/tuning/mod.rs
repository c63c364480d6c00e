//! Plans that the compiler would not take by itself: pinned by an expert, found by measuring, or loaded from a record.

mod entry;
mod form;
mod notices;
mod pins;
mod plan;
mod record;
mod report;
mod steering;
mod trial;
mod tuner;
mod winners;

pub use notices::handle_notices;
pub use pins::Pins;
pub use plan::Plan;
pub use record::load_tuning;
pub use report::{TuneOptions, Tuning};
pub(crate) use steering::Steering;
pub use trial::compile_together;
pub(crate) use winners::Winners;
pub use winners::note_constants;
