//! Mistakes in a kernel or in its arguments, described in the user's terms.

mod render;
mod sources;

use std::sync::Arc;

pub use sources::{lines_around, register_source};

/// A place in the user's source, in any front end's language. Lines and columns count from 1.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Location {
    pub file: Arc<str>,
    pub line: u32,
    pub column: u32,
}

/// Who has to change something.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DiagnosticKind {
    /// The kernel breaks a rule of the language.
    Kernel,
    /// The arguments do not suit the kernel.
    Argument,
    /// The launch needs more memory than there is.
    OutOfMemory,
    /// A fault in Tegula.
    Internal,
}

/// One mistake, with where it is and a way out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    pub kind: DiagnosticKind,
    pub message: String,
    pub location: Option<Location>,
    /// Other places that take part, each with what it does.
    pub related: Vec<(Location, String)>,
    pub help: Option<String>,
}

impl Diagnostic {
    pub fn new(kind: DiagnosticKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), location: None, related: Vec::new(), help: None }
    }

    #[must_use]
    pub fn at(mut self, location: &Location) -> Self {
        self.location = Some(location.clone());
        self
    }

    #[must_use]
    pub fn with_related(mut self, location: &Location, label: impl Into<String>) -> Self {
        self.related.push((location.clone(), label.into()));
        self
    }

    #[must_use]
    pub fn with_help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(help.into());
        self
    }
}

impl std::error::Error for Diagnostic {}
