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
