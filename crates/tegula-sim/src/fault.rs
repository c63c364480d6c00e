//! What the simulator reports.

use std::fmt;

/// The sort of mistake that a [`Fault`] reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    /// PTX that is malformed, unknown to the simulator, or not meant for this device.
    InvalidPtx,
    /// A grid, block, parameter or amount of shared memory that the driver would refuse.
    InvalidLaunch,
    /// A tensor map that the driver would refuse, or bytes that are no tensor map.
    InvalidTensorMap,
    /// An operand whose value the instruction does not allow.
    InvalidOperand,
    OutOfMemory,
    StrayAddress,
    MisalignedAddress,
    /// Two accesses, one of them a write, that nothing orders.
    Race,
    /// A read of shared memory that an asynchronous copy may not have filled yet.
    ReadBeforeArrival,
    /// An ordinary read of shared memory that nothing has written.
    NeverWritten,
    /// A write to shared memory that a `wgmma` or a tensor store may still be reading.
    OverwriteInUse,
    /// A use of a register that belongs to an unfinished `wgmma`.
    RegisterInUse,
    /// A missing `fence.proxy.async` or `wgmma.fence`.
    MissingFence,
    /// An instruction for a whole warp that only some lanes reach.
    Divergence,
    Deadlock,
    /// A block that ends before its asynchronous work is known to be complete.
    ExitInFlight,
    /// A block that runs longer than [`Options::step_limit`](crate::Options::step_limit).
    Endless,
}

/// A mistake in a program or in a call, with everything that is known of where it happened.
#[derive(Clone, Debug)]
pub struct Fault {
    pub kind: FaultKind,
    /// The line of the PTX, counted from 1.
    pub line: Option<u32>,
    report: String,
}

impl Fault {
    pub(crate) fn new(kind: FaultKind, report: impl Into<String>) -> Self {
        Self { kind, line: None, report: report.into() }
    }

    pub(crate) fn at_line(kind: FaultKind, message: &str, source: &str, line: u32) -> Self {
        Self { kind, line: Some(line), report: format!("{message}\n  at {}", quote(source, line)) }
    }

    pub(crate) fn note(mut self, note: impl fmt::Display) -> Self {
        self.report += &format!("\n  {note}");
        self
    }
}

/// A line of `source` with its number. The middle of a long list of registers is left out.
pub(crate) fn quote(source: &str, line: u32) -> String {
    let text = source.lines().nth((line as usize).saturating_sub(1)).unwrap_or_default().trim();
    match (text.get(..100), text.get(text.len().saturating_sub(80)..)) {
        (Some(start), Some(end)) if text.len() > 200 => format!("line {line}: {start} … {end}"),
        _ => format!("line {line}: {text}"),
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{:?}: {}", self.kind, self.report)
    }
}

impl std::error::Error for Fault {}
