//! The file that keeps tuned plans. docs/tuning.md has its format.
//!
//! Every release reads the records of all earlier ones. Whatever a release does not understand or cannot use, it writes
//! back as it found it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use super::entry::{Entry, FIELDS, Subject};
use super::notices::notify;
use super::winners;
use crate::{Error, Result};

const FORMAT: &str = "tegula-tuning";
const VERSION: u64 = 1;
/// As many as Linux follows.
const MAX_LINKS: usize = 40;

#[derive(Default)]
struct Record {
    entries: Vec<Value>,
    other_fields: Map<String, Value>,
    has_carriage_returns: bool,
}

/// Makes this process's launches follow the plans of a tuning record, from now on.
///
/// An entry applies to launches of its kernel on its model of device, with tensors of its shapes and order in memory.
/// The latest such entry wins. One that cannot be followed is skipped, with a notice on standard error: here if it
/// cannot be read, and at the first launch that it is about if it is for another device or is no longer legal.
pub fn load_tuning(path: impl AsRef<Path>) -> Result<()> {
    let path = path.as_ref();
    let bytes = fs::read(path).map_err(|cause| failure("read", path, &cause))?;
    let read = |(number, value): (usize, Value)| {
        let skip = |why: &String| notify(&format!("skipping entry {number} of {}: {why}", path.display()));
        Entry::read(&value).inspect_err(skip).ok()
    };
    let entries = (1..).zip(Record::parse(&bytes, path)?.entries).filter_map(read);
    winners::adopt_everywhere(entries.collect(), &path.display().to_string());
    Ok(())
}

/// Puts `entry` in the record at `path`, in place of any about the same launches.
pub(super) fn save(path: &Path, entry: &Entry, note: String) -> Result<()> {
    let target = follow_links(path);
    let folder = target.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    // The folder outlasts the file's replacement, so writers take turns at it. On a file system without locks one of two
    // writers can lose its entry, but the record is still whole.
    let _turn = File::open(folder).and_then(|folder| folder.lock().map(|()| Turn(folder)));
    let mut record = match fs::read(&target) {
        Ok(bytes) => Record::parse(&bytes, path)?,
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Record::default(),
        Err(cause) => return Err(failure("read", path, &cause)),
    };
    record.put(&entry.subject, entry.write(note));
    replace(&target, folder, record.text().as_bytes()).map_err(|cause| failure("write", path, &cause))
}

/// Closing the file would not be enough, if a forked child has it open too.
struct Turn(File);

impl Drop for Turn {
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

fn follow_links(path: &Path) -> PathBuf {
    let follow = |path: &PathBuf| Some(path.parent()?.join(fs::read_link(path).ok()?));
    std::iter::successors(Some(path.to_owned()), follow)
        .take(MAX_LINKS)
        .last()
        .unwrap_or_else(|| path.to_owned())
}

/// A reader, or a run that is interrupted, finds all of the old contents or all of the new.
fn replace(target: &Path, folder: &Path, contents: &[u8]) -> io::Result<()> {
    let old = fs::metadata(target).ok();
    if old.as_ref().is_some_and(|old| !old.is_file() || old.permissions().readonly()) {
        return Err(io::Error::other("it is read-only, or not a regular file"));
    }
    // Unlike a usual temporary file, this one gets the permissions of any new file.
    let mut temporary =
        tempfile::Builder::new().prefix(".tegula-").make_in(folder, |path| File::create_new(path))?;
    if let Some(old) = old {
        temporary.as_file().set_permissions(old.permissions())?;
    }
    temporary.write_all(contents)?;
    temporary.as_file().sync_all()?;
    temporary.persist(target).map(drop).map_err(|failure| failure.error)
}

fn failure(verb: &str, path: &Path, cause: &io::Error) -> Error {
    Error::argument(format!("cannot {verb} the tuning record {}: {cause}", path.display()))
}

impl Record {
    fn parse(bytes: &[u8], path: &Path) -> Result<Self> {
        let mistake =
            |why: String| Error::argument(format!("{} is not a tuning record: {why}", path.display()));
        let text = decode(bytes).ok_or_else(|| mistake("it is neither UTF-8 nor UTF-16".to_owned()))?;
        if text.trim().is_empty() {
            return Ok(Self::default());
        }
        let mut fields: Map<String, Value> =
            serde_json::from_str(&text).map_err(|cause| mistake(cause.to_string()))?;
        if fields.remove("format").is_none_or(|format| format != FORMAT) {
            return Err(mistake(format!("its `format` is not \"{FORMAT}\"")));
        }
        match fields.remove("version").and_then(|version| version.as_u64()) {
            Some(1..=VERSION) => {}
            Some(later @ 2..) => {
                let message =
                    format!("the tuning record {} has version {later}, from a later release", path.display());
                return Err(
                    Error::argument(message).with_help(format!("this release reads up to version {VERSION}"))
                );
            }
            _ => return Err(mistake("its `version` is not a positive whole number".to_owned())),
        }
        let Some(Value::Array(entries)) = fields.remove("entries") else {
            return Err(mistake("its `entries` are not an array".to_owned()));
        };
        Ok(Self { entries, other_fields: fields, has_carriage_returns: text.contains("\r\n") })
    }

    /// An entry that is replaced keeps its place, and any fields that its owner has added.
    fn put(&mut self, subject: &Subject, fields: Map<String, Value>) {
        let is_same = |value: &&mut Value| Subject::read(value).is_ok_and(|other| other == *subject);
        match self.entries.iter_mut().rfind(is_same).and_then(Value::as_object_mut) {
            Some(old) => old.extend(fields),
            None => self.entries.push(fields.into()),
        }
    }

    /// Each field of an entry has a line, so that a change makes a small difference.
    fn text(&self) -> String {
        let entry = |entry: &Value| match entry.as_object().filter(|fields| !fields.is_empty()) {
            Some(fields) => {
                let mut fields = Vec::from_iter(fields);
                fields.sort_by_key(|(name, _)| {
                    FIELDS.iter().position(|known| known == name).unwrap_or(FIELDS.len())
                });
                format!(
                    "    {{\n      {}\n    }}",
                    Vec::from_iter(fields.into_iter().map(field)).join(",\n      ")
                )
            }
            None => format!("    {entry}"),
        };
        let entries = Vec::from_iter(self.entries.iter().map(entry)).join(",\n");
        let others = String::from_iter(self.other_fields.iter().map(|pair| format!("  {},\n", field(pair))));
        let text = format!(
            "{{\n  \"format\": \"{FORMAT}\",\n  \"version\": {VERSION},\n{others}  \"entries\": [\n{entries}\n  ]\n}}\n"
        );
        if self.has_carriage_returns { text.replace('\n', "\r\n") } else { text }
    }
}

fn field((name, value): (&String, &Value)) -> String {
    let value = match value {
        Value::Object(fields) => format!("{{{}}}", Vec::from_iter(fields.iter().map(field)).join(", ")),
        other => other.to_string(),
    };
    format!("{}: {value}", Value::from(name.as_str()))
}

/// Editors and shells on Windows write a byte-order mark, and some write UTF-16.
fn decode(bytes: &[u8]) -> Option<String> {
    let wide = |bytes: &[u8], unit: fn([u8; 2]) -> u16| match bytes.as_chunks() {
        (pairs, []) => char::decode_utf16(pairs.iter().copied().map(unit)).map(Result::ok).collect(),
        _ => None,
    };
    match bytes {
        [0xFF, 0xFE, rest @ ..] => wide(rest, u16::from_le_bytes),
        [0xFE, 0xFF, rest @ ..] => wide(rest, u16::from_be_bytes),
        [0xEF, 0xBB, 0xBF, rest @ ..] | rest => str::from_utf8(rest).ok().map(str::to_owned),
    }
}
