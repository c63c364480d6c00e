//! Writes the tensor that an argument names: `PATH[:NAME]`.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use super::format::Format;
use super::npz::{self, Npz};
use super::replace::{self, Replacement};
use super::safetensors::{self, Safetensors};
use super::{STANDARD_STREAM, Suffix, npy, source};
use crate::array::Array;
use crate::bytes::Bytes;
use crate::error::{Result, error};
use crate::progress::{CHUNK_BYTES, Progress};

/// A place that was found fit to write to.
#[derive(Debug)]
pub(crate) struct Destination {
    /// As the user typed it.
    path: PathBuf,
    sink: Sink,
    format: Format,
    /// The tensor's name, in the formats that have names.
    name: String,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Sink {
    /// A regular file, new or old, by its resolved path.
    File(PathBuf),
    /// A pipe or a device, which must not be renamed over.
    Stream(PathBuf),
    StandardOutput,
}

impl Destination {
    /// Cuts the type and shape off the argument of an output of this rank.
    pub(crate) fn split_suffix(argument: &str, rank: usize) -> (&str, Suffix) {
        // A name may end in a number, as `dense/kernel:0` does.
        let is_named = split_name(argument).1.is_some();
        let takes_from_name = |suffix: &Suffix| {
            is_named && rank != 1 && suffix.shape.as_ref().is_some_and(|shape| shape.len() == 1)
        };
        Suffix::readings(argument).filter(|(_, suffix)| !takes_from_name(suffix)).last().unwrap_or_default()
    }

    /// Checks, before any long work, that `place` can be written and is none of `others`.
    pub(crate) fn check(place: &str, default_name: &str, others: &[Self]) -> Result<Self> {
        let (path, name) = split_name(place);
        if path.is_empty() {
            return Err(error!("`{default_name}` needs the path of a file to write"));
        }
        let name = name.filter(|name| !name.is_empty()).unwrap_or(default_name);
        Self::check_path(Path::new(path), name, others).map_err(|error| error.about(path))
    }

    fn check_path(path: &Path, name: &str, others: &[Self]) -> Result<Self> {
        let sink = Sink::at(path)?;
        if let Some(other) = others.iter().find(|other| other.sink == sink) {
            return Err(error!("another output already goes to this file, as {}", other.path.display()));
        }
        let format = match (Format::from_extension(path), &sink) {
            (Some(format), _) => format,
            (None, Sink::File(_)) if path.extension().is_some() || path.to_string_lossy().contains(':') => {
                return Err(error!("an output is an .npy, .npz or .safetensors file")
                    .help("write it as in `out.npy`, `out.npy:f16:8x4` or `out.safetensors:NAME`"));
            }
            (None, _) => Format::Npy,
        };
        if format == Format::Safetensors && name == safetensors::RESERVED_NAME {
            return Err(error!("the format reserves the name `{name}`"));
        }
        let destination = Self { path: path.to_owned(), sink, format, name: name.to_owned() };
        if let Sink::File(target) = &destination.sink {
            Replacement::new(target)?;
            destination.contents_to_keep(target)?;
        } else if format == Format::Npz {
            return Err(error!("an .npz archive cannot be written to a pipe"));
        }
        Ok(destination)
    }

    /// The old file, if it may hold other tensors. Fails if writing would lose any.
    fn contents_to_keep(&self, target: &Path) -> Result<Option<Bytes>> {
        if !fs::metadata(target).is_ok_and(|old| old.len() > 0) {
            return Ok(None);
        }
        let contents = source::load(target)?;
        let readable = match (self.format, Format::from_magic(&contents)) {
            (Format::Npy, None | Some(Format::Npy)) => return Ok(None),
            (Format::Npz, Some(Format::Npz)) => Npz::open(&contents).map(drop),
            (Format::Safetensors, Some(Format::Safetensors)) => Safetensors::open(&contents).map(drop),
            _ => Format::detect(&contents, target)
                .and_then(|found| Err(error!("it is in the {found} format, not {}", self.format))),
        };
        readable.map_err(|error| {
            error
                .about("what the existing file holds would be lost")
                .help("remove it, or write to another path")
        })?;
        Ok(Some(contents))
    }

    fn stage(&self, target: &Path, array: &Array) -> Result<Replacement> {
        let existing = self.contents_to_keep(target)?;
        let progress = self.progress(array.bytes().len() + existing.as_ref().map_or(0, |old| old.len()));
        let mut replacement = Replacement::new(target)?;
        match self.format {
            Format::Npz => npz::write(replacement.file(), existing.as_ref(), &self.name, array, &progress)?,
            _ => self.write_sequentially(replacement.file(), existing.as_ref(), array, &progress)?,
        }
        replacement.file().sync_all()?;
        Ok(replacement)
    }

    fn stream(&self, mut stream: impl Write, array: &Array) -> Result<()> {
        self.write_sequentially(&mut stream, None, array, &self.progress(array.bytes().len()))?;
        Ok(stream.flush()?)
    }

    fn write_sequentially(
        &self,
        file: &mut impl Write,
        existing: Option<&Bytes>,
        array: &Array,
        progress: &Progress,
    ) -> Result<()> {
        if self.format == Format::Safetensors {
            return safetensors::write(file, existing, &self.name, array, progress);
        }
        file.write_all(&npy::header(array.layout())?)?;
        write_in_chunks(file, array.bytes(), progress)
    }

    fn progress(&self, bytes: usize) -> Progress {
        Progress::counted(format!("writing {}", self.path.display()), bytes)
    }

    pub(crate) fn is_numpy(&self) -> bool {
        self.format != Format::Safetensors
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.format {
            Format::Npy => write!(f, "{}", self.path.display()),
            Format::Npz | Format::Safetensors => write!(f, "{}:{}", self.path.display(), self.name),
        }
    }
}

impl Sink {
    pub(super) fn at(path: &Path) -> Result<Self> {
        if path == Path::new(STANDARD_STREAM) || path == Path::new("/dev/stdout") {
            if io::stdout().is_terminal() {
                return Err(error!("standard output is a terminal, and a tensor file is binary"));
            }
            return Ok(Self::StandardOutput);
        }
        if path.is_dir() || path.to_string_lossy().ends_with(std::path::is_separator) {
            return Err(error!("this is a folder; an output needs the name of a file"));
        }
        match fs::metadata(path) {
            Ok(old) if !old.is_file() => Ok(Self::Stream(path.to_owned())),
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => Err(cause.into()),
            _ => replace::resolve(path).map(Self::File),
        }
    }
}

/// The file may not exist yet, so its extension says where the path ends.
fn split_name(place: &str) -> (&str, Option<&str>) {
    let has_names =
        |path: &str| Format::from_extension(Path::new(path)).is_some_and(|format| format != Format::Npy);
    let colon = place.match_indices(':').map(|(colon, _)| colon).find(|&colon| has_names(&place[..colon]));
    colon.map_or((place, None), |colon| (&place[..colon], Some(&place[colon + 1..])))
}

/// Writes every row-major array to its destination. No file changes unless all of them can.
pub(crate) fn save_all(outputs: &[(Destination, Array)]) -> Result<()> {
    let mut replacements = Vec::new();
    for (destination, array) in outputs {
        let mut write = || match &destination.sink {
            Sink::File(target) => destination.stage(target, array).map(|staged| replacements.push(staged)),
            Sink::Stream(path) => destination.stream(File::options().write(true).open(path)?, array),
            Sink::StandardOutput => destination.stream(io::stdout().lock(), array),
        };
        write().map_err(|error| error.about(destination.path.display()))?;
    }
    replace::commit(replacements)
}

pub(super) fn write_in_chunks(file: &mut impl Write, bytes: &[u8], progress: &Progress) -> Result<()> {
    for chunk in bytes.chunks(CHUNK_BYTES) {
        file.write_all(chunk)?;
        progress.advance(chunk.len());
    }
    Ok(())
}
