//! NumPy's `.npz`: a zip archive of `.npy` files.

use std::fs::File;
use std::io::{self, Cursor, Read, Write};

use tegula::DType;
use zip::result::ZipError;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::destination::write_in_chunks;
use super::npy;
use crate::array::Array;
use crate::bytes::Bytes;
use crate::error::{Error, Result, error};
use crate::progress::{CHUNK_BYTES, Progress};

const MEMBER_EXTENSION: &str = ".npy";

/// A member at least this large needs the zip64 extension. Its header counts too, so this leaves room.
const ZIP64_BYTES: usize = 1 << 31;

pub(super) struct Npz<'a> {
    contents: &'a Bytes,
    archive: ZipArchive<Cursor<&'a [u8]>>,
    /// By their index in the archive.
    members: Vec<String>,
}

impl<'a> Npz<'a> {
    pub(super) fn open(contents: &'a Bytes) -> Result<Self> {
        let archive = ZipArchive::new(Cursor::new(&contents[..])).map_err(|cause| {
            error!("the archive is cut short or corrupt: its directory cannot be read").note(cause)
        })?;
        let members: Vec<_> =
            archive.file_names().map(|name| Ok(name?.into_owned())).collect::<Result<_>>()?;
        if members.iter().any(|member| member.ends_with("/data.pkl")) {
            return Err(error!("this is a PyTorch checkpoint, which is a pickle, not a tensor file")
                .help("load it in Python, and save it with `safetensors.torch.save_file`"));
        }
        Ok(Self { contents, archive, members })
    }

    /// The arrays' names, as `numpy.load` gives them, without the folders that archivers add.
    pub(super) fn names(&self) -> Vec<String> {
        let arrays =
            self.members.iter().filter(|name| !name.ends_with('/') && !name.starts_with("__MACOSX/"));
        arrays.map(|name| name.strip_suffix(MEMBER_EXTENSION).unwrap_or(name).to_owned()).collect()
    }

    /// The member that has this name, with or without `.npy`.
    pub(super) fn find(&self, name: &str) -> Option<usize> {
        let position = |name: &str| self.members.iter().position(|member| member == name);
        position(name).or_else(|| position(&format!("{name}{MEMBER_EXTENSION}")))
    }

    pub(super) fn read(&mut self, index: usize, stated: Option<DType>) -> Result<Array> {
        npy::read(&self.unpack(index)?, stated)
    }

    /// Reads a member to its end, which verifies its checksum.
    fn unpack(&mut self, index: usize) -> Result<Bytes> {
        let corrupt = |cause: io::Error| error!("the archive is corrupt: {cause}");
        let mut member = self.archive.by_index(index)?;
        let size = usize::try_from(member.size()).map_err(Error::new)?;
        let progress = Progress::counted(format!("reading {}", self.members[index]), size);
        let stored_at = member.data_start().filter(|_| member.compression() == CompressionMethod::Stored);

        let (unpacked, surplus) = if let Some(start) = stored_at {
            let stored = usize::try_from(start).ok().and_then(|start| self.contents.part(start, size));
            let stored = stored.ok_or_else(|| corrupt(io::ErrorKind::UnexpectedEof.into()))?;
            let mut scratch = vec![0; CHUNK_BYTES.min(size)];
            for chunk in stored.chunks(CHUNK_BYTES) {
                member.read_exact(&mut scratch[..chunk.len()]).map_err(corrupt)?;
                progress.advance(chunk.len());
            }
            (stored, member.read(&mut [0]))
        } else {
            let inflated = Bytes::build(size, |buffer| {
                buffer.chunks_mut(CHUNK_BYTES).try_for_each(|chunk| {
                    progress.advance(chunk.len());
                    member.read_exact(chunk).map_err(corrupt)
                })
            })?;
            (inflated, member.read(&mut [0]))
        };
        match surplus.map_err(corrupt)? {
            0 => Ok(unpacked),
            _ => Err(error!("the archive is corrupt: the array is longer than its directory says")),
        }
    }
}

/// Writes an archive of `array` and of every other member of `existing`.
pub(super) fn write(
    file: &mut File,
    existing: Option<&Bytes>,
    name: &str,
    array: &Array,
    progress: &Progress,
) -> Result<()> {
    let name = name.strip_suffix(MEMBER_EXTENSION).unwrap_or(name);
    let mut writer = ZipWriter::new(file);
    if let Some(contents) = existing {
        let mut old = Npz::open(contents)?;
        let replaced = old.find(name);
        for index in (0..old.members.len()).filter(|&index| Some(index) != replaced) {
            let member = old.archive.by_index_raw(index)?;
            progress.advance(member.compressed_size() as usize);
            writer.raw_copy_file(member)?;
        }
    }
    let options = SimpleFileOptions::default()
        .compression_method(CompressionMethod::Stored)
        .large_file(array.bytes().len() >= ZIP64_BYTES);
    writer.start_file(format!("{name}{MEMBER_EXTENSION}"), options)?;
    writer.write_all(&npy::header(array.layout())?)?;
    write_in_chunks(&mut writer, array.bytes(), progress)?;
    writer.finish()?;
    Ok(())
}

impl From<ZipError> for Error {
    fn from(cause: ZipError) -> Self {
        match cause {
            ZipError::Io(cause) => cause.into(),
            ZipError::CompressionMethodNotSupported(_) => {
                Self::new(cause).help("save it with `numpy.savez` or `numpy.savez_compressed`")
            }
            _ => Self::new(cause),
        }
    }
}
