//! Replaces files so that a failure leaves every one of them as it was.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use tempfile::{Builder, NamedTempFile, TempPath};

use crate::error::{Error, Result, error};

/// As many as Linux follows.
const MAX_LINKS: usize = 40;
const TEMPORARY_PREFIX: &str = ".tegula-";

/// The absolute path of the file that writing to `path` would change or create.
pub(super) fn resolve(path: &Path) -> Result<PathBuf> {
    let mut path = std::path::absolute(path)?;
    for _ in 0..MAX_LINKS {
        let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else {
            return Err(error!("this is not the name of a file"));
        };
        let folder = folder.canonicalize().map_err(|cause| match cause.kind() {
            ErrorKind::NotFound => error!("the folder {} does not exist", folder.display()),
            _ => Error::from(cause),
        })?;
        match fs::read_link(&path) {
            Ok(target) => path = folder.join(target),
            Err(_) => return Ok(folder.join(name)),
        }
    }
    Err(error!("its symbolic links form a loop"))
}

/// The next contents of a file, beside it. Dropping this removes them.
pub(super) struct Replacement {
    temporary: NamedTempFile,
    target: PathBuf,
}

impl Replacement {
    /// `target` has been [resolved](resolve).
    pub(super) fn new(target: &Path) -> Result<Self> {
        let old = fs::metadata(target).ok();
        if let Some(old) = &old {
            // A rename asks only the folder for leave, so ask the file too.
            if old.permissions().readonly() {
                return Err(error!("the file is read-only"));
            }
            File::options().write(true).open(target)?;
        }
        // Unlike a usual temporary file, this one gets the permissions of any new file.
        let temporary = Builder::new()
            .prefix(TEMPORARY_PREFIX)
            .make_in(folder_of(target), |path| File::create_new(path))
            .map_err(|cause| error!("no file can be created in its folder: {}", cause.kind()))?;
        if let Some(old) = old {
            #[cfg(unix)]
            keep_owner(temporary.as_file(), &old);
            temporary.as_file().set_permissions(old.permissions())?;
        }
        Ok(Self { temporary, target: target.to_owned() })
    }

    pub(super) fn file(&mut self) -> &mut File {
        self.temporary.as_file_mut()
    }
}

/// Only a privileged user may give a file away, so this does what it can.
#[cfg(unix)]
fn keep_owner(file: &File, old: &fs::Metadata) {
    use std::os::unix::fs::{MetadataExt, fchown};
    fchown(file, None, Some(old.gid())).ok();
    fchown(file, Some(old.uid()), None).ok();
}

fn folder_of(target: &Path) -> &Path {
    target.parent().unwrap_or(target)
}

/// Renames every replacement into place. If one rename fails, those before it are undone.
pub(super) fn commit(replacements: Vec<Replacement>) -> Result<()> {
    let mut done = Vec::new();
    let mut pending = replacements.into_iter().peekable();
    while let Some(Replacement { temporary, target }) = pending.next() {
        let rename = || {
            let needs_backup = pending.peek().is_some() && target.exists();
            let backup = needs_backup.then(|| back_up(&target)).transpose()?;
            temporary.persist(&target).map(|_| backup).map_err(|failure| failure.error)
        };
        match rename() {
            Ok(backup) => done.push((target, backup)),
            Err(cause) => {
                let error = Error::from(cause).about(target.display());
                return Err(done
                    .into_iter()
                    .fold(error, |error, (target, backup)| undo(&target, backup, error)));
            }
        }
    }
    Ok(())
}

/// Gives each file its contents, or none of them.
pub(crate) fn save_together(files: &[(&Path, &[u8])]) -> Result<()> {
    let prepare = |path: &Path, contents: &[u8]| -> Result<Replacement> {
        let target = resolve(path)?;
        if target.exists() && !target.is_file() {
            return Err(error!("this is not a plain file"));
        }
        let mut replacement = Replacement::new(&target)?;
        replacement.file().write_all(contents)?;
        replacement.file().sync_all()?;
        Ok(replacement)
    };
    let prepared = files
        .iter()
        .map(|&(path, contents)| prepare(path, contents).map_err(|error| error.about(path.display())));
    commit(prepared.collect::<Result<_>>()?)
}

fn back_up(target: &Path) -> io::Result<TempPath> {
    let link_or_copy = |backup: &Path| match fs::hard_link(target, backup) {
        Err(cause) if cause.kind() != ErrorKind::AlreadyExists => fs::copy(target, backup).map(drop),
        linked => linked,
    };
    Ok(Builder::new().prefix(TEMPORARY_PREFIX).make_in(folder_of(target), link_or_copy)?.into_temp_path())
}

/// Puts a file back as it was, or adds to `error` that it could not.
fn undo(target: &Path, backup: Option<TempPath>, error: Error) -> Error {
    let Some(backup) = backup else {
        fs::remove_file(target).ok();
        return error;
    };
    match backup.persist(target) {
        Ok(()) => error,
        Err(mut failure) => {
            failure.path.disable_cleanup(true);
            error.note(format_args!("the old {} is now {}", target.display(), failure.path.display()))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_late_failure_undoes_earlier_renames() {
        let folder = tempfile::tempdir().unwrap();
        let [old, new, blocked] = ["old", "new", "blocked"].map(|name| folder.path().join(name));
        fs::write(&old, "before").unwrap();
        let replacements = [&old, &new, &blocked].map(|target| {
            let mut replacement = Replacement::new(target).unwrap();
            replacement.file().write_all(b"after").unwrap();
            replacement
        });
        fs::create_dir(&blocked).unwrap();

        let message = commit(replacements.into()).unwrap_err().to_string();

        assert!(message.contains("blocked"), "{message}");
        assert_eq!(fs::read_to_string(&old).unwrap(), "before");
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 2, "only `old` and `blocked` remain");
    }
}
