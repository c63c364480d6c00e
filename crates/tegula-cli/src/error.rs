//! What the command says when it fails.

use std::fmt::{self, Display};

use tegula::ErrorKind;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// A cause, then lines that add facts or a way out.
#[derive(Debug)]
pub(crate) struct Error {
    message: String,
    footers: Vec<(&'static str, String)>,
}

impl Error {
    pub(crate) fn new(message: impl Display) -> Self {
        Self { message: message.to_string(), footers: Vec::new() }
    }

    /// Names the file or argument that the message is about.
    pub(crate) fn about(mut self, subject: impl Display) -> Self {
        self.message = format!("{subject}: {}", self.message);
        self
    }

    pub(crate) fn note(mut self, fact: impl Display) -> Self {
        let after_notes = self.footers.partition_point(|&(label, _)| label == "note");
        self.footers.insert(after_notes, ("note", fact.to_string()));
        self
    }

    pub(crate) fn help(mut self, way_out: impl Display) -> Self {
        self.footers.push(("help", way_out.to_string()));
        self
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        self.footers.iter().try_for_each(|(label, text)| write!(f, "\n  {label}: {text}"))
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::new(error)
    }
}

impl From<tegula::Error> for Error {
    fn from(error: tegula::Error) -> Self {
        // The source of a library kernel helps only when the fault is not the user's.
        if matches!(error.kind(), ErrorKind::Kernel | ErrorKind::Internal) {
            return Self::new(error);
        }
        error.help().into_iter().fold(Self::new(error.message()), Self::help)
    }
}

/// An [`Error`] with a formatted message.
macro_rules! error {
    ($($format:tt)*) => { $crate::error::Error::new(format_args!($($format)*)) };
}
pub(crate) use error;
