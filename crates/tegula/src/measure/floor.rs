//! The least time that some work can take on a device.

use std::fmt;
use std::time::Duration;

use super::ceilings::{self, Stream};
use super::timing::duration;
use super::units::{amount, time};
use crate::{DType, Device, Result, Work, graph};

/// Unmatched reads or writes below this share of the bytes are not worth a probe of their own.
const SLIGHT: f64 = 0.05;

/// The time that some [`Work`] takes at a device's measured ceilings, from [`Device::floor`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Floor {
    /// The seconds that the bytes take, and those that the operations take.
    memory: f64,
    arithmetic: f64,
    bandwidth: f64,
    peak: f64,
}

/// What decides a [`Floor`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Limit {
    /// The bytes take longer than the operations.
    Memory,
    /// The operations take longer than the bytes.
    Arithmetic,
}

impl Device {
    /// The time that `work` takes at this device's ceilings: that of its bytes or of its operations, whichever is
    /// longer.
    ///
    /// The ceilings are measured, each once in a process, in about a tenth of a second. Bytes are held to plain
    /// copies, reads and writes of about as many, and operations to a large matrix product of their type.
    pub fn floor(&self, work: &Work) -> Result<Floor> {
        graph::refuse_any_recording("measuring a ceiling")?;
        let (read, written) = (work.bytes_read() as f64, work.bytes_written() as f64);
        let bandwidth = self.bandwidth(read, written)?;

        let mut products = 0.0;
        for (&dtype, operations) in &work.0.products {
            products += operations / ceilings::peak(self, dtype)?;
        }
        let mut others = 0.0;
        for (&dtype, operations) in &work.0.others {
            // A vector holds more of a narrower type.
            let (held_to, lanes) =
                if dtype == DType::F64 { (dtype, 1) } else { (DType::F32, (32 / dtype.bits()).max(1)) };
            others += operations / (f64::from(lanes) * ceilings::peak(self, held_to)?);
        }
        // Matrix units work beside the others.
        let arithmetic = f64::max(products, others);
        let peak = if arithmetic > 0.0 { work.operations() as f64 / arithmetic } else { 0.0 };
        Ok(Floor { memory: (read + written) / bandwidth, arithmetic, bandwidth, peak })
    }

    /// The bytes a second of this mix of reads and writes.
    pub(crate) fn bandwidth(&self, read: f64, written: f64) -> Result<f64> {
        let (bytes, unmatched) = (read + written, (read - written).abs());
        let copying = ceilings::bandwidth(self, Stream::Copy, bytes)?;
        if unmatched <= SLIGHT * bytes {
            return Ok(copying);
        }
        let one_way =
            ceilings::bandwidth(self, if read > written { Stream::Read } else { Stream::Write }, bytes)?;
        Ok(bytes / ((bytes - unmatched) / copying + unmatched / one_way.max(copying)))
    }
}

impl Floor {
    /// The floor itself.
    pub fn time(&self) -> Duration {
        duration(self.seconds())
    }

    pub(crate) fn seconds(&self) -> f64 {
        self.memory.max(self.arithmetic)
    }

    /// Which of the two ceilings decides it.
    pub fn limit(&self) -> Limit {
        if self.arithmetic > self.memory { Limit::Arithmetic } else { Limit::Memory }
    }

    /// The ceiling for the work's bytes, in bytes a second.
    pub fn bandwidth(&self) -> f64 {
        self.bandwidth
    }

    /// The ceiling for the work's operations, in operations a second. It is 0 if there are none.
    pub fn peak(&self) -> f64 {
        self.peak
    }
}

impl fmt::Display for Floor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (what, rate) = match self.limit() {
            Limit::Memory => ("bytes", amount(self.bandwidth, "B/s")),
            Limit::Arithmetic => ("operations", amount(self.peak, "FLOP/s")),
        };
        write!(f, "{}, for the {what} at the measured {rate}", time(self.seconds()))
    }
}
