use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, SystemTime};

use tegula_runtime::cache::{Cache, Key};
use tempfile::TempDir;

use crate::support::in_new_process;

fn new_cache(bytes: u64) -> (TempDir, Cache) {
    let parent = tempfile::tempdir().unwrap();
    let cache = Cache::new(parent.path().join("not/made/yet"), bytes);
    (parent, cache)
}

fn key(number: u32) -> Key {
    Key::new(&[&number.to_le_bytes()])
}

fn files(cache: &Cache) -> Vec<PathBuf> {
    let list = |directory: &Path| fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    list(cache.directory()).flat_map(|shard| list(&shard)).collect()
}

#[test]
fn returns_what_was_stored() {
    let (_parent, cache) = new_cache(Cache::DEFAULT_BYTES);
    assert_eq!(cache.get(&key(0)), None);
    for contents in [&b"code"[..], b"", b"other code"] {
        cache.put(&key(0), contents);
        assert_eq!(cache.get(&key(0)).as_deref(), Some(contents));
    }
    assert_eq!(cache.get(&key(1)), None);
    assert_eq!(files(&cache).len(), 1);
}

#[test]
fn a_key_depends_on_where_its_parts_divide() {
    assert_eq!(Key::new(&[b"ab", b"c"]), Key::new(&[b"ab", b"c"]));
    assert_ne!(Key::new(&[b"ab", b"c"]), Key::new(&[b"a", b"bc"]));
}

#[test]
fn any_damage_is_a_miss_and_the_next_write_mends_it() {
    let (_parent, cache) = new_cache(Cache::DEFAULT_BYTES);
    cache.put(&key(0), b"code");
    let file = &files(&cache)[0];
    let intact = fs::read(file).unwrap();
    for position in 0..intact.len() {
        let mut flipped = intact.clone();
        flipped[position] ^= 1;
        for damaged in [&flipped, &intact[..position]] {
            fs::write(file, damaged).unwrap();
            assert_eq!(cache.get(&key(0)), None);
        }
    }
    cache.put(&key(0), b"code");
    assert!(cache.get(&key(0)).is_some());
}

#[test]
fn an_entry_under_another_name_is_a_miss() {
    let (_parent, cache) = new_cache(Cache::DEFAULT_BYTES);
    cache.put(&key(0), b"first");
    let first = fs::read(&files(&cache)[0]).unwrap();
    cache.put(&key(1), b"second");
    files(&cache).iter().for_each(|file| fs::write(file, &first).unwrap());
    assert!(cache.get(&key(0)).is_some());
    assert_eq!(cache.get(&key(1)), None);
}

#[test]
fn is_private_and_ignores_what_others_can_write() {
    let (_parent, cache) = new_cache(Cache::DEFAULT_BYTES);
    cache.put(&key(0), b"code");
    let file = &files(&cache)[0];
    for (path, loose) in [(&**file, 0o620), (file.parent().unwrap(), 0o770), (cache.directory(), 0o777)] {
        let private = fs::metadata(path).unwrap().permissions();
        assert_eq!(private.mode() & 0o077, 0);
        fs::set_permissions(path, Permissions::from_mode(loose)).unwrap();
        assert_eq!(cache.get(&key(0)), None);
        fs::set_permissions(path, private).unwrap();
        assert!(cache.get(&key(0)).is_some());
    }
}

#[test]
fn a_directory_that_cannot_be_made_is_a_miss() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let cache = Cache::new(file.path(), Cache::DEFAULT_BYTES);
    cache.put(&key(0), b"code");
    assert_eq!(cache.get(&key(0)), None);
}

#[test]
fn stays_within_its_limit_and_keeps_what_is_used() {
    const LIMIT: u64 = 256 << 10;
    let (_parent, cache) = new_cache(LIMIT);
    cache.put(&key(0), &[0; 1000]);
    let favourite = files(&cache).remove(0);
    let bystander = favourite.with_file_name("notes.txt");
    fs::write(&bystander, "").unwrap();
    for round in 0..20 {
        // Everything grows old, the favourite most of all, and then it alone is used.
        for file in files(&cache) {
            let days = if file == favourite { 9 } else { 2 };
            let modified = SystemTime::now() - Duration::from_secs(days * 86_400);
            File::open(file).unwrap().set_modified(modified).unwrap();
        }
        assert!(cache.get(&key(0)).is_some());
        for number in 1..=25 {
            cache.put(&key(25 * round + number), &[0; 1000]);
            assert!(cache.get(&key(25 * round + number)).is_some());
        }
    }
    cache.put(&key(0), &[0; LIMIT as usize]);
    let total: u64 = files(&cache).iter().map(|file| fs::metadata(file).unwrap().len()).sum();
    assert!((LIMIT / 2..=LIMIT).contains(&total), "{total}");
    assert!(bystander.exists());
}

#[test]
fn a_reader_never_sees_half_a_write() {
    let (_parent, cache) = new_cache(Cache::DEFAULT_BYTES);
    thread::scope(|scope| {
        for writer in 0..4 {
            let cache = &cache;
            scope.spawn(move || {
                for _ in 0..50 {
                    cache.put(&key(0), &[writer; 10_000]);
                    let contents = cache.get(&key(0)).unwrap();
                    assert_eq!(contents, [contents[0]; 10_000]);
                }
            });
        }
    });
}

#[test]
fn the_setting_chooses_the_directory() {
    in_new_process(&[("TEGULA_CACHE_DIR", &"/chosen"), ("XDG_CACHE_HOME", &"/caches")], || {
        assert_eq!(Cache::from_environment().unwrap().directory(), Path::new("/chosen"));
    });
}

#[test]
fn the_default_is_among_the_users_caches() {
    in_new_process(&[("TEGULA_CACHE_DIR", &""), ("XDG_CACHE_HOME", &"/caches")], || {
        assert_eq!(Cache::from_environment().unwrap().directory(), Path::new("/caches/tegula"));
    });
}

/// With `action` for the signal that a write past the limit raises.
fn limit_files_to(bytes: u64, action: libc::sighandler_t) {
    // SAFETY: the calls only read their arguments, and the action is not a function.
    unsafe {
        libc::signal(libc::SIGXFSZ, action);
        assert_eq!(libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 }), 0);
        assert_eq!(
            libc::setrlimit(libc::RLIMIT_FSIZE, &libc::rlimit { rlim_cur: bytes, rlim_max: bytes }),
            0
        );
    }
}

#[test]
fn a_full_disk_keeps_the_old_entry_and_leaves_no_litter() {
    in_new_process(&[], || {
        let (_parent, cache) = new_cache(Cache::DEFAULT_BYTES);
        cache.put(&key(0), b"old");
        limit_files_to(1000, libc::SIG_IGN);
        cache.put(&key(0), &[1; 5000]);
        assert_eq!(cache.get(&key(0)).unwrap(), b"old");
        assert_eq!(files(&cache).len(), 1);
    });
}

#[test]
fn a_writer_that_is_killed_halfway_spoils_nothing() {
    in_new_process(&[], || {
        let (_parent, cache) = new_cache(Cache::DEFAULT_BYTES);
        cache.put(&key(0), b"old");
        let mut status = 0;
        // SAFETY: no other thread of this process is at work, and the child never returns.
        unsafe {
            let child = libc::fork();
            if child == 0 {
                limit_files_to(1000, libc::SIG_DFL);
                cache.put(&key(0), &[1; 5000]);
                libc::_exit(0);
            }
            libc::waitpid(child, &raw mut status, 0);
        }
        assert_eq!(libc::WTERMSIG(status), libc::SIGXFSZ);
        assert_eq!(files(&cache).len(), 2, "the entry, and the part that was written");
        assert_eq!(cache.get(&key(0)).unwrap(), b"old");
        cache.put(&key(0), b"new");
        assert_eq!(cache.get(&key(0)).unwrap(), b"new");
    });
}

/// Whether this process was root's, whom permissions do not bind, and now acts as a user with no files.
fn leave_root() -> bool {
    const NOBODY: libc::uid_t = 65534;
    // SAFETY: the calls take no pointers.
    unsafe { libc::geteuid() == 0 && libc::seteuid(NOBODY) == 0 }
}

#[test]
fn a_read_only_cache_still_serves() {
    in_new_process(&[("TMPDIR", &"/tmp")], || {
        leave_root();
        let (_parent, cache) = new_cache(Cache::DEFAULT_BYTES);
        cache.put(&key(0), b"old");
        let file = &files(&cache)[0];
        let set_mode = |mode| {
            for directory in [cache.directory(), file.parent().unwrap()] {
                fs::set_permissions(directory, Permissions::from_mode(mode)).unwrap();
            }
        };
        set_mode(0o500);
        (0..2).for_each(|number| cache.put(&key(number), b"new"));
        assert_eq!([0, 1].map(|number| cache.get(&key(number))), [Some(b"old".to_vec()), None]);
        set_mode(0o700);
    });
}

#[test]
fn another_users_cache_is_neither_read_nor_written() {
    let (_parent, cache) = new_cache(Cache::DEFAULT_BYTES);
    cache.put(&key(0), b"theirs");
    // Only root can give a directory away.
    if std::os::unix::fs::chown(cache.directory(), Some(65534), None).is_ok() {
        cache.put(&key(1), b"ours");
        assert_eq!([0, 1].map(|number| cache.get(&key(number))), [None, None]);
        assert_eq!(files(&cache).len(), 1);
    }
}
