//! Prints and assertions.

use std::io::Write;

use super::machine::{Machine, Result};
use crate::scalar::evaluate;
use crate::{DType, Diagnostic, DiagnosticKind, Elementwise, Scalar, Value};

impl Machine<'_> {
    /// Writes a line for each element to standard error.
    pub(super) fn print(&self, value: Value, label: &str) -> Result<()> {
        let shape = self.shape(self.kernel.axes_of(value))?;
        let mut elements = self.tile(value)?.along(&shape);
        for place in 0..shape.count() {
            let line = format!("{label}{}: {}\n", self.whereabouts(value, place)?, show(elements.read()));
            // A closed stream is no reason to fail the launch.
            let _ = std::io::stderr().write_all(line.as_bytes());
        }
        Ok(())
    }

    pub(super) fn assert(&self, condition: Value, why: &str) -> Result<()> {
        let shape = self.shape(self.kernel.axes_of(condition))?;
        let mut elements = self.tile(condition)?.along(&shape);
        let Some(place) = (0..shape.count()).find(|_| elements.read() == false.into()) else { return Ok(()) };
        let (kernel, whereabouts) = (&self.kernel.name, self.whereabouts(condition, place)?);
        Err(Diagnostic::new(
            DiagnosticKind::Argument,
            format!("`{kernel}`: an assertion failed{whereabouts}: {why}"),
        ))
    }

    /// Such as " at rows = 2, cols = 0". Empty for a tile with no axes.
    fn whereabouts(&self, value: Value, mut place: usize) -> Result<String> {
        let mut positions = Vec::new();
        for axis in self.kernel.axes_of(value).iter().rev() {
            let (name, length) = (&self.kernel.axes[axis].name, self.length(axis)?);
            positions.insert(0, format!("{name} = {}", self.start(axis)? + (place % length) as i64));
            place /= length;
        }
        Ok(if positions.is_empty() { String::new() } else { format!(" at {}", positions.join(", ")) })
    }
}

pub(super) fn as_f64(element: Scalar) -> f64 {
    f64::from_bits(evaluate(Elementwise::Cast(DType::F64), &[element]).bits())
}

pub fn show(element: Scalar) -> String {
    match (element.dtype(), element.as_integer()) {
        (DType::Bool, _) => (element.bits() != 0).to_string(),
        (_, Some(integer)) => integer.to_string(),
        (DType::F64, _) => format!("{:?}", as_f64(element)),
        _ => format!("{:?}", as_f64(element) as f32),
    }
}
