//! Compiled code kept on disk between processes. Any fault in the cache is a miss, never an error.
//!
//! An entry is one file: a header, a checksum of the key and the contents, and the contents. Entries are
//! spread over shard directories, each with an equal part of the size limit, so a write looks through
//! only one shard to stay within it.

use std::env;
use std::fs::{self, DirBuilder, File, Metadata};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::{current_user, setting};

/// The last byte is the version of the file format.
const HEADER: &[u8] = b"tegula\0\x01";
const ENTRY_SUFFIX: &str = ".kernel";
const PARTIAL_SUFFIX: &str = ".partial";
const SHARDS: u8 = 64;
/// A hit renews an entry's time only if it is older than this, so that most hits write nothing.
const RENEW_AFTER: Duration = Duration::from_secs(3600);

const GROUP_WRITE: u32 = 0o020;
const WORLD_WRITE: u32 = 0o002;

/// The name of an entry: a hash of everything that its contents depend on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key(blake3::Hash);

impl Key {
    /// Hashes byte strings and where they are divided, so that `["ab", "c"]` is not `["a", "bc"]`.
    pub fn new(parts: &[&[u8]]) -> Self {
        let mut hasher = blake3::Hasher::new();
        for part in parts {
            hasher.update(&(part.len() as u64).to_le_bytes()).update(part);
        }
        Self(hasher.finalize())
    }

    /// Covers the key too, so that an entry is no good under another name.
    fn checksum(&self, contents: &[u8]) -> blake3::Hash {
        blake3::keyed_hash(self.0.as_bytes(), contents)
    }
}

/// A directory of entries, which any number of threads and processes may use at once.
#[derive(Clone, Debug)]
pub struct Cache {
    directory: PathBuf,
    shard_bytes: u64,
}

impl Cache {
    /// The size limit of the user's cache.
    pub const DEFAULT_BYTES: u64 = 256 << 20;

    /// The user's cache: `TEGULA_CACHE_DIR`, or else `tegula` in the system's usual place for caches.
    /// There is none for a user with no home directory.
    pub fn from_environment() -> Option<Self> {
        let directory = match setting("TEGULA_CACHE_DIR") {
            Some(directory) => directory.into(),
            None => user_caches()?.join("tegula"),
        };
        Some(Self::new(directory, Self::DEFAULT_BYTES))
    }

    /// A cache of at most `bytes` in `directory`, which the first write creates.
    pub fn new(directory: impl Into<PathBuf>, bytes: u64) -> Self {
        Self { directory: directory.into(), shard_bytes: bytes / u64::from(SHARDS) }
    }

    /// Where the entries are kept.
    pub fn directory(&self) -> &Path {
        &self.directory
    }

    /// What was stored under `key`, if it is still there and intact.
    pub fn get(&self, key: &Key) -> Option<Vec<u8>> {
        self.read(key).ok()
    }

    /// Stores `contents` under `key` if it can, and evicts the entries that have gone unused longest.
    pub fn put(&self, key: &Key, contents: &[u8]) {
        // A read-only or full disk only means compiling again next time.
        let _ = self.write(key, contents);
    }

    fn read(&self, key: &Key) -> io::Result<Vec<u8>> {
        let (shard, path) = self.paths(key);
        self.check_directory()?;
        check_private(&fs::symlink_metadata(shard)?)?;
        // Without `O_NONBLOCK`, a pipe in the entry's place would hang the process.
        let mut file =
            File::options().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path)?;
        let metadata = file.metadata()?;
        check_private(&metadata)?;
        require(metadata.is_file() && metadata.len() <= self.shard_bytes)?;

        let (mut header, mut checksum, mut contents) = ([0; HEADER.len()], [0; blake3::OUT_LEN], Vec::new());
        file.read_exact(&mut header)?;
        file.read_exact(&mut checksum)?;
        file.read_to_end(&mut contents)?;
        require(header == HEADER && key.checksum(&contents) == checksum)?;

        if metadata.modified()?.elapsed().is_ok_and(|age| age > RENEW_AFTER) {
            // An entry on a read-only disk is still a hit.
            let _ = file.set_modified(SystemTime::now());
        }
        Ok(contents)
    }

    fn write(&self, key: &Key, contents: &[u8]) -> io::Result<()> {
        let entry = [HEADER, key.checksum(contents).as_bytes(), contents].concat();
        let room = self.shard_bytes.checked_sub(entry.len() as u64).ok_or(io::ErrorKind::FileTooLarge)?;
        let (shard, path) = self.paths(key);
        create_private_directory(&self.directory)?;
        self.check_directory()?;
        create_private_directory(&shard)?;
        check_private(&fs::symlink_metadata(&shard)?)?;
        evict(&shard, room)?;

        // There is no `fsync`: the checksum catches a file that a crash left incomplete.
        let mut file = tempfile::Builder::new().suffix(PARTIAL_SUFFIX).tempfile_in(&shard)?;
        file.write_all(&entry)?;
        file.persist(path)?;
        Ok(())
    }

    /// The shard and the file of an entry.
    fn paths(&self, key: &Key) -> (PathBuf, PathBuf) {
        let shard = self.directory.join(format!("{:02x}", key.0.as_bytes()[0] % SHARDS));
        let file = shard.join(format!("{}{ENTRY_SUFFIX}", key.0.to_hex()));
        (shard, file)
    }

    /// Many systems give each user a group, and let it write the directories that the user makes. That
    /// is harmless at this level, because shards and entries must still be private.
    fn check_directory(&self) -> io::Result<()> {
        let metadata = fs::metadata(&self.directory)?;
        require(metadata.uid() == current_user() && metadata.mode() & WORLD_WRITE == 0)
    }
}

fn user_caches() -> Option<PathBuf> {
    let usual = if cfg!(target_os = "macos") { "Library/Caches" } else { ".cache" };
    let chosen = setting("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    chosen.or_else(|| Some(env::home_dir()?.join(usual)))
}

/// Entries are run as code, so nobody else may have had the chance to write them.
fn check_private(metadata: &Metadata) -> io::Result<()> {
    require(metadata.uid() == current_user() && metadata.mode() & (GROUP_WRITE | WORLD_WRITE) == 0)
}

fn create_private_directory(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

fn require(condition: bool) -> io::Result<()> {
    if condition { Ok(()) } else { Err(io::ErrorKind::InvalidData.into()) }
}

/// Keeps the newest of a shard's files that fit in `room` bytes. Files that are not ours are left alone.
fn evict(shard: &Path, room: u64) -> io::Result<()> {
    let mut files = Vec::new();
    for entry in fs::read_dir(shard)?.flatten() {
        let name = entry.file_name();
        let is_ours =
            [ENTRY_SUFFIX, PARTIAL_SUFFIX].iter().any(|suffix| name.to_string_lossy().ends_with(suffix));
        if is_ours && let Ok(metadata) = entry.metadata() {
            files.push((metadata.modified()?, metadata.len(), entry.path()));
        }
    }
    files.sort_unstable();
    let mut kept = 0_u64;
    for (_, bytes, path) in files.into_iter().rev() {
        kept = kept.saturating_add(bytes);
        if kept > room {
            // Another process may have removed it first.
            let _ = fs::remove_file(path);
        }
    }
    Ok(())
}
