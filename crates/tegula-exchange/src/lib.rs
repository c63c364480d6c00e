//! Schedules the transfers that change the layout of a tensor split over many memories.
//!
//! A [`Fabric`] describes the machine and a [`Phase`] the transfers. A [`Scheduler`] gives each a start, so
//! that no port is booked twice and the last ends early, and [`validate`] proves the result.
//!
//! ```
//! use tegula_exchange::{Fabric, Phase, Scheduler, Transfer, validate};
//!
//! let fabric = Fabric::ipu(64)?;
//! let mut phase = Phase::new(0);
//! phase.push(Transfer::new(0, &[0x80000], &[(16, 0x98000)], 4148));
//!
//! let schedule = Scheduler::new(fabric.clone()).schedule(&phase)?;
//! assert_eq!((schedule.starts(), schedule.horizon()), (&[45][..], 4222));
//! assert_eq!(schedule.lower_bound(), 4222);
//! validate(&fabric, &phase, &schedule)?;
//! # Ok::<(), tegula_exchange::Error>(())
//! ```
//!
//! [`Recipes`] reuses schedules after relocation, [`Reshard`] derives transfers from two layouts, and
//! [`Capture`] reads and writes phases as JSON.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod agenda;
mod buckets;
mod check;
mod dependencies;
mod error;
mod fabric;
mod files;
mod hazards;
mod phase;
mod picture;
mod recipes;
mod reshard;
mod rows;
mod schedule;
mod scheduler;
mod timing;
mod validate;

pub use error::{Error, ErrorKind, Result, Rule};
pub use fabric::Fabric;
pub use files::{Capture, MAX_FILE_BYTES, read_schedules, write_schedules};
pub use phase::{Phase, Transfer, Width};
pub use picture::draw_timeline;
pub use recipes::{Recipes, Reuse};
pub use reshard::{Layout, Piece, Placement, Reshard};
pub use rows::Rows;
pub use schedule::Schedule;
pub use scheduler::Scheduler;
pub use validate::{Proof, validate};

#[cfg(doctest)]
#[doc = include_str!("../../../docs/exchange.md")]
struct Manual;
