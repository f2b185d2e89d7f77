//! What people and other programs do to a running store.

use std::cell::RefCell;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io, thread};

use naydb::{Db, Error, Options, ReadMode};
use naydb_tests::values::filler;
use tempfile::TempDir;

use crate::support::{contents, open_stepped, scratch, sized};

/// A closed store with 1,000 rows in a table.
fn closed_store(path: &Path) {
    let db = Db::open(path).unwrap();
    (0..1000u32).for_each(|key| db.put(key.to_be_bytes(), "theirs").unwrap());
    db.flush().unwrap();
}

#[test]
#[cfg(unix)]
fn a_handle_stays_with_its_directory_when_a_link_is_switched_or_it_is_moved() {
    use std::os::unix::fs::symlink;

    let root = TempDir::new().unwrap();
    let [ours, moved, theirs, link] =
        ["ours", "moved", "theirs", "current"].map(|name| root.path().join(name));
    closed_store(&ours);
    closed_store(&theirs);
    symlink(&ours, &link).unwrap();
    let (db, before) = (Db::open(&link).unwrap(), contents(&theirs));
    db.put("first", "").unwrap();

    fs::remove_file(&link).unwrap();
    symlink(&theirs, &link).unwrap();
    fs::rename(&ours, &moved).unwrap();
    db.put("second", "").unwrap();
    db.compact().unwrap();
    db.checkpoint(root.path().join("copy")).unwrap();
    db.close().unwrap();
    assert!(contents(&theirs) == before);
    for path in [moved, root.path().join("copy")] {
        assert_eq!(Db::open(path).unwrap().iter().count(), 1002);
    }
}

#[test]
#[cfg(windows)]
fn neither_an_open_stores_directory_nor_its_lock_file_can_be_taken_away() {
    let root = TempDir::new().unwrap();
    let [ours, moved] = ["ours", "moved"].map(|name| root.path().join(name));
    let db = Db::open(&ours).unwrap();
    db.put("k", "v").unwrap();
    fs::rename(&ours, &moved).unwrap_err();
    fs::remove_file(ours.join("naydb.lock")).unwrap_err();
    assert!(matches!(Db::open(&ours), Err(Error::InUse { .. })));
    db.close().unwrap();
    fs::rename(&ours, &moved).unwrap();
    assert!(Db::open(&moved).unwrap().contains_key("k").unwrap());
}

/// As a virus scanner does. On Windows the manifest cannot be replaced meanwhile.
#[test]
fn a_flush_outlasts_another_programs_look_at_the_manifest() {
    let (dir, db) = scratch(Options::new());
    db.put("k", "v").unwrap();
    let mut options = fs::File::options();
    #[cfg(windows)]
    std::os::windows::fs::OpenOptionsExt::share_mode(&mut options, 1); // `FILE_SHARE_READ`
    let manifest = dir.path().join("naydb.manifest");
    let held = options.read(true).open(manifest).unwrap();
    thread::scope(|scope| {
        scope.spawn(|| {
            thread::sleep(Duration::from_millis(300));
            drop(held);
        });
        db.flush().unwrap();
    });
    assert_eq!(db.tables().len(), 1);
}

#[test]
fn a_file_in_place_of_the_directory_is_refused_as_that() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for options in [Options::new(), Options::new().read_only(true)] {
        let Err(Error::Io { cause, .. }) = options.open(&file) else {
            panic!("not refused as an I/O error")
        };
        assert_eq!(cause.kind(), io::ErrorKind::NotADirectory);
    }
}

#[test]
fn tables_under_a_manifest_that_is_not_theirs_are_kept_and_repaired() {
    type Stranger = fn(&Db);
    let strangers: [Stranger; 3] = [
        |_| (),
        |db| db.put("k", "v").unwrap(),
        |db| db.put("k", "v").and_then(|()| db.flush()).unwrap(),
    ];
    for write in strangers {
        let root = TempDir::new().unwrap();
        let [ours, other, repaired] =
            ["ours", "other", "repaired"].map(|name| root.path().join(name));
        closed_store(&ours);
        write(&Db::open(&other).unwrap());
        fs::copy(other.join("naydb.manifest"), ours.join("naydb.manifest")).unwrap();

        let read = Db::open(&ours).and_then(|db| db.get("k"));
        assert!(matches!(read, Err(Error::Damaged { .. })), "{read:?}");
        assert!(!naydb::repair(&ours, &repaired).unwrap().is_complete());
        assert_eq!(Db::open(&repaired).unwrap().iter().count(), 1000);
    }
}

#[test]
fn a_manifest_restored_from_an_older_backup_does_not_hide_newer_rows_from_repair() {
    let (dir, repaired) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    closed_store(dir.path());
    let old = fs::read(dir.path().join("naydb.manifest")).unwrap();
    let db = Db::open(&dir).unwrap();
    db.put("newer", "").and_then(|()| db.compact()).unwrap();
    drop(db);
    fs::write(dir.path().join("naydb.manifest"), old).unwrap();
    naydb::repair(&dir, &repaired).unwrap();
    assert_eq!(Db::open(&repaired).unwrap().iter().count(), 1001);
}

#[test]
#[cfg(unix)]
fn a_sync_fails_once_the_directory_is_removed() {
    for finish in [|db: Db| db.sync(), |db: Db| db.flush(), Db::close] {
        let root = TempDir::new().unwrap();
        let db = Db::open(root.path().join("store")).unwrap();
        fs::remove_dir_all(db.path()).unwrap();
        assert!(db.put("k", "v").and_then(|()| finish(db)).is_err());
    }
}

#[test]
#[cfg(unix)]
fn removing_the_lock_file_lets_no_second_writer_in() {
    let (dir, _db) = scratch(Options::new());
    fs::remove_file(dir.path().join("naydb.lock")).unwrap();
    for options in [Options::new(), Options::new().read_only(true)] {
        assert!(matches!(options.open(&dir), Err(Error::InUse { .. })));
    }
}

#[test]
fn the_lock_file_alone_keeps_release_1_out_and_us_out_of_its_store() {
    let (dir, db) = scratch(Options::new());
    let lock = fs::File::open(dir.path().join("naydb.lock")).unwrap();
    assert!(lock.try_lock_shared().is_err());
    drop(db);
    lock.try_lock().unwrap();
    assert!(matches!(Db::open(&dir), Err(Error::InUse { .. })));
}

#[test]
fn a_copy_made_of_hard_links_is_unchanged_by_the_original() {
    let (original, copy) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    closed_store(original.path());
    Db::open(&original).unwrap().put("in the log", "").unwrap();
    for name in contents(&original).into_keys() {
        fs::hard_link(original.path().join(&name), copy.path().join(name)).unwrap();
    }
    let (db, before) = (Db::open(&original).unwrap(), contents(&copy));
    db.iter().for_each(|row| db.delete(row.unwrap().0).unwrap());
    db.sync().and_then(|()| db.compact()).unwrap();
    if cfg!(windows) {
        // There the two go on sharing their lock file.
        drop(db);
    }
    assert!(contents(&copy) == before);
    assert_eq!(Db::open(&copy).unwrap().iter().count(), 1001);
}

#[test]
#[cfg(unix)]
fn a_filter_in_use_is_beyond_the_reach_of_damage_to_its_file() {
    use std::os::unix::fs::FileExt;

    for mode in [ReadMode::Mmap, ReadMode::Pread] {
        let dir = TempDir::new().unwrap();
        closed_store(dir.path());
        let db = Options::new().read_mode(mode).open(&dir).unwrap();
        assert_eq!(db.stats().resident_filter_bytes, 0);
        let layout = db.inspect_table(db.tables()[0].number).unwrap();
        assert_eq!(db.stats().resident_filter_bytes, layout.info.filter_bytes);

        let file = fs::File::options()
            .write(true)
            .open(&layout.info.path)
            .unwrap();
        let zeroes = vec![0; layout.info.filter_bytes as usize];
        file.write_all_at(&zeroes, layout.filter.start).unwrap();
        assert!((0..1000u32).all(|key| db.contains_key(key.to_be_bytes()).unwrap()));
        assert!(matches!(db.verify(), Err(Error::Damaged { .. })));
    }
}

#[test]
fn a_damaged_table_holds_up_only_its_own_keyspace_which_can_be_cleared_or_dropped() {
    type Removal = fn(&Db) -> naydb::Result<()>;
    let removals: [Removal; 2] = [
        |db| db.drop_keyspace("bad"),
        |db| db.keyspace("bad")?.clear(),
    ];
    for remove in removals {
        let (_dir, db) = scratch(sized(16 << 10).read_mode(ReadMode::Pread).cache_bytes(0));
        let bad = db.keyspace("bad").unwrap();
        let key = |number: u32| (number % 200).to_le_bytes();
        (0..100).for_each(|number| bad.put(key(number), filler::<50>()).unwrap());
        bad.flush().unwrap();
        let path = &bad.tables()[0].path;
        let mut bytes = fs::read(path).unwrap();
        bytes[1000] ^= 1;
        fs::write(path, bytes).unwrap();

        let error = (0..)
            .find_map(|number| bad.put(key(number), filler::<50>()).err())
            .unwrap();
        assert!(
            matches!(&error, Error::Damaged { path: named, .. } if named == path),
            "{error}"
        );
        (0..5000).for_each(|number| db.put(key(number), filler::<50>()).unwrap());
        let upkeep = db.stats().upkeep;
        assert!(!upkeep.halted && upkeep.compaction_bytes > 0);
        assert_eq!(upkeep.last_failure, Some(error.to_string()));

        remove(&db).unwrap();
        let bad = db.keyspace("bad").unwrap();
        (0..5000).for_each(|number| bad.put(key(number), filler::<50>()).unwrap());
        db.wait_for_compaction().and_then(|()| db.verify()).unwrap();
    }
}

#[test]
fn a_destructor_of_a_thread_local_can_read_and_write() {
    struct LastWords(Db);

    impl Drop for LastWords {
        fn drop(&mut self) {
            let rows = self.0.iter().count() + usize::from(self.0.contains_key("k").unwrap());
            self.0.put("rows", rows.to_string()).unwrap();
        }
    }

    thread_local!(static LAST_WORDS: RefCell<Option<LastWords>> = const { RefCell::new(None) });
    for reads_earlier in [false, true] {
        let (_dir, db) = scratch(Options::new());
        db.put("k", "v").unwrap();
        let shared = db.clone();
        let exits = move || {
            LAST_WORDS.set(Some(LastWords(shared.clone())));
            if reads_earlier {
                shared.get("k").unwrap();
            }
        };
        thread::spawn(exits).join().unwrap();
        assert_eq!(db.get("rows").unwrap().unwrap(), "2");
        assert_eq!(db.stats().lookups, 2 + u64::from(reads_earlier));
    }
}

#[test]
fn the_applications_random_numbers_and_the_stores_have_nothing_to_do_with_each_other() {
    let tables = [(); 2].map(|()| {
        let dir = TempDir::new().unwrap();
        fastrand::seed(1);
        let db = open_stepped(Options::new(), &dir);
        db.put("k", "v").and_then(|()| db.flush()).unwrap();
        assert_eq!(fastrand::get_seed(), 1);
        fs::read(&db.tables()[0].path).unwrap()
    });
    assert!(tables[0] != tables[1]);
}

#[test]
fn a_store_is_made_beside_what_tools_leave_in_an_empty_directory() {
    for name in [".gitkeep", "Thumbs.db", "desktop.ini", ".directory"] {
        let dir = TempDir::new().unwrap();
        fs::write(dir.path().join(name), "theirs").unwrap();
        Db::open(&dir).unwrap().put("k", "v").unwrap();
        assert_eq!(fs::read(dir.path().join(name)).unwrap(), b"theirs");
    }
}

#[test]
fn close_ends_the_store_with_its_last_handle() {
    let (dir, db) = scratch(Options::new());
    let other = db.clone();
    db.close().unwrap();
    other.put("k", "v").unwrap();
    assert!(matches!(Db::open(&dir), Err(Error::InUse { .. })));
    other.close().unwrap();
    assert!(Db::open(&dir).unwrap().contains_key("k").unwrap());
}

#[test]
#[cfg(unix)]
fn a_follower_refuses_another_store_in_the_same_directory() {
    let dir = TempDir::new().unwrap();
    Db::open(&dir).unwrap().put("old", "").unwrap();
    let follower = Options::new().follow(true).open(&dir).unwrap();
    for name in contents(&dir).into_keys() {
        fs::remove_file(dir.path().join(name)).unwrap();
    }
    Db::open(&dir).unwrap().put("new", "").unwrap();
    assert!(
        follower
            .refresh()
            .unwrap_err()
            .to_string()
            .contains("another store")
    );
    assert_eq!(follower.last_key_value().unwrap().unwrap().0, "old");
}

#[test]
fn a_follower_shows_no_half_batch_while_another_thread_refreshes_it() {
    let (dir, db) = scratch(Options::new());
    let names: Vec<_> = (0..50).map(|id| id.to_string()).collect();
    let keyspaces: Vec<_> = names
        .iter()
        .map(|name| db.keyspace(name).unwrap())
        .collect();
    let follower = Options::new().follow(true).open(&dir).unwrap();
    let [first, last] = [&names[0], &names[49]].map(|name| follower.keyspace(name).unwrap());
    let (mut latest, mut changes_seen) = (None, 0);
    thread::scope(|scope| {
        let done = Arc::new(());
        let reading = Arc::downgrade(&done);
        let (db, follower, keyspaces) = (&db, &follower, &keyspaces);
        scope.spawn(move || {
            for round in (0u64..).take_while(|_| reading.strong_count() > 0) {
                let mut batch = db.batch();
                for keyspace in [&keyspaces[0], &keyspaces[49]] {
                    batch.put(keyspace, "round", round.to_be_bytes());
                }
                // After a flush, a refresh gives every keyspace new memtables.
                batch.commit().and_then(|()| db.flush()).unwrap();
                follower.refresh().unwrap();
            }
        });
        while changes_seen < 100 {
            let round = first.get("round").unwrap();
            assert!(last.get("round").unwrap() >= round);
            changes_seen += usize::from(round != latest);
            latest = round;
        }
    });
}
