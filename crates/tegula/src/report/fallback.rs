//! Places where the generated code is slow.

use std::fmt;

/// A line of a kernel that gets much slower code than it could, from
/// [`Explanation::fallbacks`](crate::Explanation::fallbacks).
///
/// `Display` gives its place, what the code does, the cause and the line's text. The words may change in any release.
#[derive(Clone, Debug)]
pub struct Fallback {
    pub(super) found: tegula_compiler::Fallback,
    source: Option<String>,
}

impl Fallback {
    pub(crate) fn new(found: tegula_compiler::Fallback) -> Self {
        let line =
            tegula_ir::lines_around(&found.location).into_iter().find(|line| line.0 == found.location.line);
        Self { found, source: line.map(|(_, text)| text) }
    }

    /// The source file.
    pub fn file(&self) -> &str {
        &self.found.location.file
    }

    /// The line in it, counted from 1.
    pub fn line(&self) -> u32 {
        self.found.location.line
    }

    /// What the code does, such as reading a tensor one element at a time.
    pub fn what(&self) -> &str {
        &self.found.what
    }

    /// What in the kernel, its arguments or the device rules out anything better.
    pub fn cause(&self) -> &str {
        &self.found.cause
    }
}

impl fmt::Display for Fallback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}: {}", self.file(), self.line(), self.what())?;
        self.source.iter().try_for_each(|line| write!(f, "\n    | {}", line.trim()))?;
        write!(f, "\n    = cause: {}", self.cause())
    }
}
