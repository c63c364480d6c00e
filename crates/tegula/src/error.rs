//! What goes wrong, and who has to change something.

use std::fmt;

use tegula_ir::{Diagnostic, DiagnosticKind};

/// The result of anything in Tegula that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A mistake in a kernel or its arguments, or a failure of a device.
///
/// `Display` and `Debug` both give the full report, with the source line if there is one and a way out. The
/// text is for people and may change; programs should look at the [`kind`](Self::kind).
#[derive(Clone)]
pub struct Error(Box<Report>);

#[derive(Clone)]
struct Report {
    kind: ErrorKind,
    diagnostic: Diagnostic,
}

/// The broad cause of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The kernel breaks a rule of the language.
    Kernel,
    /// An argument does not suit the kernel or function that it was given to.
    Argument,
    /// There is not enough memory.
    OutOfMemory,
    /// A device is missing, cannot be set up or has failed.
    Device,
    /// A fault in Tegula.
    Internal,
}

impl Error {
    /// An error of your own, for libraries that wrap kernels.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let diagnostic_kind = match kind {
            ErrorKind::Kernel => DiagnosticKind::Kernel,
            ErrorKind::Argument | ErrorKind::Device => DiagnosticKind::Argument,
            ErrorKind::OutOfMemory => DiagnosticKind::OutOfMemory,
            ErrorKind::Internal => DiagnosticKind::Internal,
        };
        Self(Box::new(Report { kind, diagnostic: Diagnostic::new(diagnostic_kind, message) }))
    }

    /// Adds a way out.
    #[must_use]
    pub fn with_help(mut self, help: impl Into<String>) -> Self {
        self.0.diagnostic.help = Some(help.into());
        self
    }

    /// The broad cause.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// What is wrong, without the source line or the help.
    pub fn message(&self) -> &str {
        &self.0.diagnostic.message
    }

    /// A way out, if there is a known one.
    pub fn help(&self) -> Option<&str> {
        self.0.diagnostic.help.as_deref()
    }

    pub(crate) fn argument(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Argument, message)
    }
}

#[doc(hidden)]
impl From<Diagnostic> for Error {
    #[cold]
    fn from(diagnostic: Diagnostic) -> Self {
        let kind = match diagnostic.kind {
            DiagnosticKind::Kernel => ErrorKind::Kernel,
            DiagnosticKind::Argument => ErrorKind::Argument,
            DiagnosticKind::OutOfMemory => ErrorKind::OutOfMemory,
            DiagnosticKind::Internal => ErrorKind::Internal,
        };
        Self(Box::new(Report { kind, diagnostic }))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0.diagnostic, f)
    }
}

/// The same text as `Display`, because this is what `main` and `unwrap` print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

#[doc(hidden)]
impl From<tegula_runtime::Error> for Error {
    fn from(error: tegula_runtime::Error) -> Self {
        use tegula_runtime::Error as Cause;
        let kind = match error {
            Cause::NoLlvm(_) | Cause::Setting { .. } | Cause::Card(_) => ErrorKind::Device,
            Cause::OutOfMemory { .. } | Cause::OutOfCardMemory { .. } | Cause::BeyondBindingLimit { .. } => {
                ErrorKind::OutOfMemory
            }
            Cause::CodeGeneration(_) | Cause::Load(_) | Cause::Ptx(_) | Cause::Shader(_) => {
                ErrorKind::Internal
            }
        };
        Self::new(kind, error.to_string())
    }
}
