//! For the readers that take a path.

use std::path::Path;
use std::sync::LazyLock;

use tempfile::NamedTempFile;

pub(crate) fn file_with(bytes: &[u8]) -> &'static Path {
    static FILE: LazyLock<NamedTempFile> = LazyLock::new(|| NamedTempFile::new().unwrap());
    std::fs::write(FILE.path(), bytes).unwrap();
    FILE.path()
}
