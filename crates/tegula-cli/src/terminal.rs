//! Printing that survives a closed pipe.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};

use crate::error::{Error, Result};

/// Whether anybody still reads standard output.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reader {
    Present,
    Gone,
}

/// Prints a line of the result. A reader that has seen enough, as `head` has, is no error.
pub(crate) fn print(text: impl Display) -> Result<Reader> {
    match writeln!(io::stdout().lock(), "{text}") {
        Ok(()) => Ok(Reader::Present),
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(Reader::Gone),
        Err(error) => Err(Error::from(error).about("standard output")),
    }
}

/// Prints a line on standard error, if that is possible.
pub(crate) fn remark(text: impl Display) {
    writeln!(io::stderr().lock(), "{text}").ok();
}
