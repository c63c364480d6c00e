//! Reads the tensor that an argument names: `PATH[:NAME][:TYPE][:SHAPE]`.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use tegula::DType;

use super::format::Format;
use super::npz::Npz;
use super::safetensors::Safetensors;
use super::{STANDARD_STREAM, Suffix, npy};
use crate::array::Array;
use crate::bytes::Bytes;
use crate::error::{Error, Result, error};
use crate::progress::Progress;
use crate::{shape, suggest};

/// Smaller files are read, which is quicker for them.
const MAP_FROM_BYTES: u64 = 1 << 20;

/// Opens each file once, so that several arguments may come from one pipe.
#[derive(Default)]
pub(crate) struct Reader {
    opened: HashMap<PathBuf, Bytes>,
}

impl Reader {
    pub(crate) fn names_a_file(argument: &str) -> bool {
        split_at_file(argument).is_some()
    }

    /// The files that have been read.
    pub(crate) fn paths(&self) -> Vec<&Path> {
        self.opened.keys().map(PathBuf::as_path).collect()
    }

    pub(crate) fn read(&mut self, argument: &str) -> Result<Array> {
        let (path, rest) = split_at_file(argument).ok_or_else(|| missing_file(argument))?;
        let contents = match self.opened.entry(path.to_owned()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => place.insert(load(path).map_err(|error| error.about(path.display()))?),
        };
        let (array, suffix) = extract(contents, path, rest).map_err(|error| error.about(path.display()))?;
        apply(array, &suffix, argument).map_err(|error| error.about(argument))
    }
}

/// Each way to cut `argument` at a colon, with the longest first part first.
fn cuts(argument: &str) -> impl Iterator<Item = (&Path, &str)> {
    let at_colons =
        argument.rmatch_indices(':').map(|(colon, _)| (&argument[..colon], &argument[colon + 1..]));
    std::iter::once((argument, "")).chain(at_colons).map(|(path, rest)| (Path::new(path), rest))
}

/// Both paths and names may hold colons, so the file system says where the path ends.
fn split_at_file(argument: &str) -> Option<(&Path, &str)> {
    cuts(argument).find(|(path, _)| *path == Path::new(STANDARD_STREAM) || path.exists())
}

fn missing_file(argument: &str) -> Error {
    let meant = cuts(argument).find(|(path, _)| Format::from_extension(path).is_some());
    let path = meant.map_or(Path::new(argument), |(path, _)| path);
    let error = match fs::metadata(path) {
        Err(cause) if cause.kind() != io::ErrorKind::NotFound => Error::from(cause),
        _ if path.is_symlink() => error!("this is a link to a file that does not exist"),
        _ => error!("there is no such file"),
    };
    let error = error.about(path.display());
    // `numpy.save` adds the extension unasked.
    let mut extended = Format::ALL.iter().map(|format| path.with_added_extension(format.extension()));
    match extended.find(|path| path.exists()) {
        Some(path) => error.help(format_args!("did you mean `{}`?", path.display())),
        None => error,
    }
}

pub(super) fn load(path: &Path) -> Result<Bytes> {
    let mut stream: Box<dyn Read> = if path == Path::new(STANDARD_STREAM) {
        Box::new(io::stdin())
    } else if path.is_dir() {
        return Err(error!("this is a folder, not a tensor file"));
    } else {
        let file = File::open(path)?;
        // Some file systems cannot map, and pipes have no length.
        if file.metadata()?.len() >= MAP_FROM_BYTES
            && let Ok(mapped) = Bytes::map(&file)
        {
            return Ok(mapped);
        }
        Box::new(file)
    };
    let _progress = Progress::open_ended(format!("reading {}", path.display()));
    let mut contents = Vec::new();
    // The start is enough to say what is wrong with a stream that may never end.
    stream.by_ref().take(MAP_FROM_BYTES).read_to_end(&mut contents)?;
    if Format::from_magic(&contents).is_some() {
        stream.read_to_end(&mut contents)?;
    }
    Ok(Bytes::new(contents))
}

/// `rest` is what follows the path.
fn extract(contents: &Bytes, path: &Path, rest: &str) -> Result<(Array, Suffix)> {
    let tensor_error = |name: &str, error: Error| error.about(format_args!("tensor `{name}`"));
    match Format::detect(contents, path)? {
        Format::Npy => match Suffix::split(rest) {
            ("", suffix) => Ok((npy::read(contents, suffix.dtype)?, suffix)),
            (name, _) => {
                Err(error!("an .npy file holds one unnamed array, and `{name}` is no type or shape"))
            }
        },
        Format::Npz => {
            let mut archive = Npz::open(contents)?;
            let (name, index, suffix) = choose(rest, &archive.names(), |name| archive.find(name))?;
            Ok((archive.read(index, suffix.dtype).map_err(|error| tensor_error(&name, error))?, suffix))
        }
        Format::Safetensors => {
            let file = Safetensors::open(contents)?;
            let (name, tensor, suffix) = choose(rest, &file.names(), |name| file.find(name))?;
            Ok((file.read(tensor).map_err(|error| tensor_error(&name, error))?, suffix))
        }
    }
}

/// Finds the tensor that `rest` names. A name that exists wins over reading its end as a suffix.
fn choose<T>(rest: &str, names: &[String], find: impl Fn(&str) -> Option<T>) -> Result<(String, T, Suffix)> {
    let named =
        Suffix::readings(rest).find_map(|(name, suffix)| Some((name.to_owned(), find(name)?, suffix)));
    if let Some(found) = named {
        return Ok(found);
    }
    let (name, suffix) = Suffix::split(rest);
    match (name, names) {
        (_, []) => Err(error!("the file holds no tensors")),
        ("", [only]) if let Some(tensor) = find(only) => Ok((only.clone(), tensor, suffix)),
        ("", _) if suffix.shape.as_ref().is_none_or(|shape| shape.len() != 1) => {
            Err(error!("the file holds {} tensors; add `:NAME` to choose one", names.len())
                .help(format_args!("the tensors are {}", suggest::listing(names))))
        }
        _ => {
            // A final number is likelier to be a part of the name than a shape.
            let name = if rest.ends_with(|last: char| last.is_ascii_digit()) && name.is_empty() {
                rest
            } else {
                name
            };
            Err(error!("there is no tensor named `{name}`").help(suggest::hint(name, names, "tensors")))
        }
    }
}

/// Holds an input to the type and shape that its argument states.
fn apply(array: Array, suffix: &Suffix, argument: &str) -> Result<Array> {
    let found = array.layout();
    let dtype = suffix.dtype.unwrap_or(found.dtype);
    // People save the bits of the types that NumPy lacks as integers.
    let holds_bits = match found.dtype {
        DType::U16 | DType::I16 => dtype == DType::BF16,
        DType::U8 => npy::OPAQUE_BYTES.contains(&dtype),
        _ => false,
    };
    if dtype != found.dtype && !holds_bits {
        let (source, _) = Suffix::split(argument);
        return Err(error!("it holds {}, not {dtype}", found.dtype)
            .help(format_args!("convert it with `tegula run cast x={source} y=converted.npy:{dtype}`")));
    }
    let array = array.reinterpreted(dtype)?;
    let found = array.layout();
    match &suffix.shape {
        Some(stated) if *stated != found.shape => {
            // With the same rank, another shape is likelier a mistake than a wish to reshape.
            let count = |shape: &[usize]| shape::byte_count(DType::U8, shape);
            let fits = stated.len() != found.shape.len() && count(stated)? == count(&found.shape)?;
            if !fits {
                return Err(error!(
                    "its shape is {}, not {}",
                    shape::spell(&found.shape),
                    shape::spell(stated)
                ));
            }
            array.reshaped(stated.clone())
        }
        _ => Ok(array),
    }
}
