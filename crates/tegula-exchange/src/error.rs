//! What goes wrong, and where.

use std::fmt;

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Input that makes no sense, or a schedule that breaks a rule.
///
/// The text names the phase, transfer and field where they are known. It is for people and may change;
/// programs should look at the [`kind`](Self::kind).
#[derive(Clone)]
pub struct Error(Box<Report>);

#[derive(Clone)]
struct Report {
    kind: ErrorKind,
    phase: Option<String>,
    transfer: Option<usize>,
    field: Option<String>,
    message: String,
}

/// The broad cause of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A file, fabric, transfer or layout is malformed.
    Input,
    /// The input is beyond a documented limit.
    TooLarge,
    /// Reading or writing failed.
    Io,
    /// A schedule breaks this rule.
    Broken(Rule),
}

/// What [`validate`](crate::validate) demands of a schedule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Rule {
    /// There is one start for each transfer.
    Coverage,
    /// Nothing is sent or selected before cycle 0.
    Start,
    /// Only an eligible transfer has the paired width.
    Width,
    /// A send port serves one transfer at a time.
    SendPort,
    /// A receive port serves one transfer at a time.
    ReceivePort,
    /// No send overlaps a landing in the same memory element.
    Hazard,
    /// Transfers that touch the same bytes keep their order.
    Dependency,
    /// The stated horizon is the true one.
    Horizon,
    /// The rows decode, and say what the starts say.
    Rows,
    /// Running the rows leaves the same bytes as copying in input order.
    Bytes,
}

impl Error {
    #[cold]
    pub(crate) fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        let message = message.to_string();
        Self(Box::new(Report { kind, phase: None, transfer: None, field: None, message }))
    }

    pub(crate) fn input(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Input, message)
    }

    pub(crate) fn in_phase(mut self, number: impl fmt::Display) -> Self {
        self.0.phase = Some(number.to_string());
        self
    }

    pub(crate) fn in_transfer(mut self, index: usize) -> Self {
        self.0.transfer = Some(index);
        self
    }

    pub(crate) fn in_field(mut self, name: impl Into<String>) -> Self {
        self.0.field = Some(name.into());
        self
    }

    /// The broad cause.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Report { phase, transfer, field, message, .. } = &*self.0;
        let places = [
            phase.as_ref().map(|number| format!("phase {number}")),
            transfer.map(|index| format!("transfer {index}")),
            field.as_ref().map(|name| format!("`{name}`")),
        ];
        let place = Vec::from_iter(places.into_iter().flatten()).join(", ");
        if place.is_empty() { f.write_str(message) } else { write!(f, "{place}: {message}") }
    }
}

/// The same text as `Display`, because this is what `main` and `unwrap` print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::new(ErrorKind::Io, error)
    }
}
