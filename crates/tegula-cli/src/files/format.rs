//! Tells formats apart, and says what a file is when it is none of them.

use std::fmt;
use std::path::Path;

use super::npy;
use crate::error::{Error, Result, error};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Format {
    Npy,
    Npz,
    Safetensors,
}

const FROM_PYTHON: &str = "load it in Python, and save the tensor with `numpy.save` or `safetensors`";
const UNPACK: &str = "unpack it first";

/// Files that get mistaken for tensor files: how they start, what they are, and what to do.
const IMPOSTORS: &[(&[u8], &str, &str)] = &[
    (b"version https://git-lfs", "a Git LFS pointer", "fetch the real file with `git lfs pull`"),
    (b"/annex/objects", "a git-annex pointer", "fetch the real file with `git annex get`"),
    (b"\x80\x02", "a Python pickle", FROM_PYTHON),
    (b"\x80\x03", "a Python pickle", FROM_PYTHON),
    (b"\x80\x04", "a Python pickle", FROM_PYTHON),
    (b"\x80\x05", "a Python pickle", FROM_PYTHON),
    (b"\x89HDF", "an HDF5 file", FROM_PYTHON),
    (b"GGUF", "a GGUF file", FROM_PYTHON),
    (b"MATLAB", "a MATLAB file", FROM_PYTHON),
    (b"\x1f\x8b", "compressed with gzip", UNPACK),
    (b"\x28\xb5\x2f\xfd", "compressed with zstd", UNPACK),
    (b"\xfd7zXZ", "compressed with xz", UNPACK),
    (b"BZh", "compressed with bzip2", UNPACK),
    (b"<!DOCTYPE", "a web page", "download the file itself"),
    (b"<!doctype", "a web page", "download the file itself"),
    (b"<html", "a web page", "download the file itself"),
    (
        b"\xef\xbf\xbdNUMPY",
        "an .npy file that was damaged by being saved as text",
        "copy it again, as binary",
    ),
];

impl Format {
    pub(super) const ALL: [Self; 3] = [Self::Npy, Self::Npz, Self::Safetensors];

    pub(super) fn extension(self) -> &'static str {
        match self {
            Self::Npy => "npy",
            Self::Npz => "npz",
            Self::Safetensors => "safetensors",
        }
    }

    pub(super) fn from_extension(path: &Path) -> Option<Self> {
        let extension = path.extension()?;
        Self::ALL.into_iter().find(|format| extension.eq_ignore_ascii_case(format.extension()))
    }

    pub(super) fn from_magic(contents: &[u8]) -> Option<Self> {
        match contents {
            _ if contents.starts_with(npy::MAGIC) => Some(Self::Npy),
            // The length of the header, which is far below 4 GiB, then the start of its JSON.
            [_, _, _, _, 0, 0, 0, 0, b'{' | b' ' | b'\t' | b'\r' | b'\n', ..] => Some(Self::Safetensors),
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Some(Self::Npz),
            _ => None,
        }
    }

    /// The contents decide. The path only sharpens the message.
    pub(super) fn detect(contents: &[u8], path: &Path) -> Result<Self> {
        Self::from_magic(contents).ok_or_else(|| describe_stranger(contents, path))
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, ".{}", self.extension())
    }
}

fn describe_stranger(contents: &[u8], path: &Path) -> Error {
    if let Some((_, what, way_out)) = IMPOSTORS.iter().find(|(magic, ..)| contents.starts_with(magic)) {
        return error!("this is {what}, not a tensor file").help(way_out);
    }
    let start = &contents[..contents.len().min(256)];
    let is_text = start.iter().all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace());
    match (Format::from_extension(path), contents) {
        (_, []) => error!("the file is empty"),
        (_, short) if short.len() <= 8 => error!("the file is cut short: it has only {} bytes", short.len()),
        _ if is_text => error!("this is text, not an .npy, .npz or .safetensors file").help(FROM_PYTHON),
        (Some(Format::Safetensors), _) if contents[8] == b'{' => {
            error!("the header is corrupt: it claims a length of more than 4 GiB")
        }
        (Some(format), _) => error!("this is not a valid {format} file: it starts with the wrong bytes"),
        (None, _) => error!("this is not an .npy, .npz or .safetensors file"),
    }
}
