//! Folders that last as long as a task.

use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::process::Outcome;

pub(crate) struct TemporaryFolder(PathBuf);

impl TemporaryFolder {
    pub(crate) fn new(purpose: &str) -> Outcome<Self> {
        let path = env::temp_dir().join(format!("tegula-{purpose}-{}", std::process::id()));
        // An interrupted run may have left one behind.
        let _ = fs::remove_dir_all(&path);
        fs::create_dir(&path).map_err(|error| format!("cannot create {}: {error}", path.display()))?;
        Ok(Self(path))
    }

    pub(crate) fn path(&self) -> &Path {
        &self.0
    }

    pub(crate) fn write(&self, name: &str, contents: &str) -> Outcome {
        fs::write(self.0.join(name), contents).map_err(|error| format!("cannot write {name}: {error}"))
    }
}

impl Drop for TemporaryFolder {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}
