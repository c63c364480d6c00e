//! A scratch folder to run the command in, and tensor files made without the command's own code.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use tempfile::TempDir;

/// The 2x3 matrix that every fixture holds.
pub(crate) const MATRIX: [f32; 6] = [0.0, 1.0, 2.0, 3.0, 4.0, 5.0];

/// Starts with a copy of the fixtures.
pub(crate) struct Folder(TempDir);

impl Folder {
    pub(crate) fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        for fixture in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures")).unwrap() {
            let fixture = fixture.unwrap();
            folder.write(fixture.file_name(), fs::read(fixture.path()).unwrap());
        }
        folder
    }

    pub(crate) fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: impl AsRef<Path>, contents: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    /// The name and contents of every file.
    pub(crate) fn snapshot(&self) -> Vec<(PathBuf, Option<Vec<u8>>)> {
        let paths = fs::read_dir(&self.0).unwrap().map(|entry| entry.unwrap().path());
        let mut files: Vec<_> = paths.map(|path| (path.clone(), fs::read(path).ok())).collect();
        files.sort();
        files
    }

    /// `line` is split at spaces.
    pub(crate) fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tegula"));
        command.args(line.split_whitespace()).current_dir(&self.0);
        command.env("TEGULA_CACHE_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("kernels"));
        command
    }

    /// Gives standard output.
    #[track_caller]
    pub(crate) fn succeeds(&self, line: &str) -> String {
        let Output { status, stdout, stderr } = self.command(line).output().unwrap();
        assert!(status.success(), "`{line}` failed:\n{}", String::from_utf8_lossy(&stderr));
        String::from_utf8(stdout).unwrap()
    }

    /// The command must end with an error that has all of `phrases`, and change no file.
    #[track_caller]
    pub(crate) fn fails(&self, line: &str, phrases: &[&str]) {
        let before = self.snapshot();
        let output = self.command(line).output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(1), "`{line}` said:\n{message}");
        for phrase in phrases {
            assert!(message.contains(phrase), "`{line}` did not say `{phrase}`:\n{message}");
        }
        assert!(before == self.snapshot(), "`{line}` changed a file");
    }

    /// The matrix that `argument` names must have this shape and these values.
    #[track_caller]
    pub(crate) fn reads_as(&self, argument: &str, shape: &[usize], values: &[f32]) {
        self.succeeds(&format!("run cast x={argument} y=read.npy:f32"));
        assert_eq!(self.read("read.npy"), npy(shape, values), "from {argument}");
    }

    /// The elements of an f32 `.npy` file, which must have this shape.
    #[track_caller]
    pub(crate) fn values(&self, name: &str, shape: &[usize]) -> Vec<f32> {
        let contents = self.read(name);
        let data = contents.strip_prefix(&npy(shape, &[])[..]).expect("an f32 array of this shape");
        data.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect()
    }
}

pub(crate) fn bytes_of(values: &[f32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

/// An f32 array, as NumPy saves it.
pub(crate) fn npy(shape: &[usize], values: &[f32]) -> Vec<u8> {
    typed_npy("<f4", shape, &bytes_of(values))
}

pub(crate) fn typed_npy(descr: &str, shape: &[usize], data: &[u8]) -> Vec<u8> {
    let comma = if shape.len() == 1 { "," } else { "" };
    let extents = Vec::from_iter(shape.iter().map(usize::to_string)).join(", ");
    let header = format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': ({extents}{comma}), }}");
    raw_npy(&format!("{header:117}\n"), data)
}

/// A version 1 file with exactly this header.
pub(crate) fn raw_npy(header: &str, data: &[u8]) -> Vec<u8> {
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data].concat()
}

pub(crate) fn raw_safetensors(header: &str, data: &[u8]) -> Vec<u8> {
    [&(header.len() as u64).to_le_bytes()[..], header.as_bytes(), data].concat()
}

/// A stored zip64 archive.
pub(crate) fn zip(members: &[(&str, &[u8])]) -> Vec<u8> {
    use std::io::Write;
    let stored = zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    let mut writer = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, contents) in members {
        writer.start_file(name, stored.large_file(true)).unwrap();
        writer.write_all(contents).unwrap();
    }
    writer.finish().unwrap().into_inner()
}
