//! What scheduling gives.

use crate::phase::Width;
use crate::rows::Rows;
use crate::timing::Time;

/// A start and a width for each transfer of a phase, and the programs that carry them out.
///
/// One that was read from a file is only a claim until [`validate`](crate::validate) accepts it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Schedule {
    pub(crate) phase: u64,
    pub(crate) starts: Vec<Time>,
    pub(crate) widths: Vec<Width>,
    pub(crate) horizon: Time,
    pub(crate) bounds: Bounds,
    pub(crate) rows: Option<Rows>,
    pub(crate) work: u64,
}

/// No schedule with the same widths ends before any of these.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Bounds {
    /// The busiest port's cycles.
    pub(crate) port: Time,
    /// With delays and landings, but nothing that depends on addresses.
    pub(crate) structural: Time,
    /// With memory elements and dependencies too.
    pub(crate) lower: Time,
}

impl Schedule {
    /// The number of the phase that this schedules.
    pub fn phase(&self) -> u64 {
        self.phase
    }

    /// The cycle at which each transfer starts, in input order.
    pub fn starts(&self) -> &[i64] {
        &self.starts
    }

    /// The width of each transfer, in input order.
    pub fn widths(&self) -> &[Width] {
        &self.widths
    }

    /// The cycle at which the last send or guard ends.
    pub fn horizon(&self) -> i64 {
        self.horizon
    }

    /// No schedule with these widths has a shorter horizon. It is 0 for a schedule that was read from a file.
    pub fn lower_bound(&self) -> i64 {
        self.bounds.lower
    }

    /// The total cycles of the busiest port. It is 0 for a schedule that was read from a file.
    pub fn port_bound(&self) -> i64 {
        self.bounds.port
    }

    /// Each tile's program. Only a schedule from a file without rows has none.
    pub fn rows(&self) -> Option<&Rows> {
        self.rows.as_ref()
    }

    /// The steps that the search took: a measure of time that is the same on every machine.
    pub fn work(&self) -> u64 {
        self.work
    }
}
