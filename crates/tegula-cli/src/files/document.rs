//! Writes a text file whole, or not at all.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::write::GzEncoder;

use super::STANDARD_STREAM;
use super::destination::Sink;
use super::replace::{self, Replacement};
use crate::error::{Result, error};
use crate::progress::Progress;

/// A place that was found fit for text. A name that ends in `.gz` gets it compressed.
pub(crate) struct Document {
    path: PathBuf,
    sink: Sink,
}

impl Document {
    /// Checks, before any long work, that `path` can be written and is none of `inputs`.
    pub(crate) fn check(path: &Path, inputs: &[&Path]) -> Result<Self> {
        let check = || {
            let is_standard = path == Path::new(STANDARD_STREAM) || path == Path::new("/dev/stdout");
            let sink = if is_standard { Sink::StandardOutput } else { Sink::at(path)? };
            if let Sink::File(target) = &sink {
                if inputs.iter().any(|input| replace::resolve(input).is_ok_and(|input| input == *target)) {
                    return Err(
                        error!("this is also an input, and would be lost").help("write to another path")
                    );
                }
                Replacement::new(target)?;
            }
            Ok(Self { path: path.to_owned(), sink })
        };
        check().map_err(|error| error.about(path.display()))
    }

    pub(crate) fn is_standard_output(&self) -> bool {
        self.sink == Sink::StandardOutput
    }

    pub(crate) fn write(&self, contents: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
        let _progress = Progress::open_ended(format!("writing {}", self.path.display()));
        let encode = |file: &mut dyn Write| {
            if self.path.extension().is_none_or(|extension| extension != "gz") {
                contents(file)?;
                return Ok(file.flush()?);
            }
            let mut encoder = GzEncoder::new(file, Compression::default());
            contents(&mut encoder)?;
            Ok(encoder.finish()?.flush()?)
        };
        let write = || match &self.sink {
            Sink::StandardOutput => encode(&mut io::stdout().lock()),
            Sink::Stream(path) => encode(&mut File::options().write(true).open(path)?),
            Sink::File(target) => {
                let mut replacement = Replacement::new(target)?;
                encode(replacement.file())?;
                replacement.file().sync_all()?;
                replace::commit(vec![replacement])
            }
        };
        write().map_err(|error| error.about(self.path.display()))
    }
}
