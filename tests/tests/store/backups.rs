//! What backups share, and what they make of damage and of a wrong shelf. Crashes have tests of their own.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use naydb::{CopyProgress, Db, Error, Options};
use tempfile::TempDir;

use crate::support::{bytes_in, contents, key, noise};

/// A store with several tables and a final log, beside a shelf that does not exist yet.
struct Site {
    db: Db,
    shelf: PathBuf,
    dir: TempDir,
}

impl Site {
    fn new() -> Self {
        let dir = TempDir::new().unwrap();
        let open = || {
            let options = Options::new().table_bytes(64 << 10).auto_compaction(false);
            options.open(dir.path().join("store")).unwrap()
        };
        let db = open();
        let rows = (0..1000).map(|it| (key(it), noise(it, 200)));
        db.ingest(rows).unwrap();
        db.put("logged", noise(0, 500)).unwrap();
        drop(db);
        let (db, shelf) = (open(), dir.path().join("shelf"));
        Self { db, shelf, dir }
    }

    /// Makes a backup, which must be sound and equal to the store.
    fn backup(&self) -> (PathBuf, CopyProgress) {
        let mut last = CopyProgress::default();
        let made = self.db.backup_with_progress(&self.shelf, |now| {
            assert!(now.copied_bytes >= last.copied_bytes);
            last = now;
        });
        assert_eq!(last.copied_bytes + last.linked_bytes, last.total_bytes);
        assert_eq!(last.total_bytes, self.db.total_disk_bytes());
        self.assert_equals_the_store(made.as_ref().unwrap());
        (made.unwrap(), last)
    }

    fn assert_equals_the_store(&self, backup: &Path) {
        let backup = Options::new().read_only(true).open(backup).unwrap();
        backup.verify().unwrap();
        let [ours, theirs] = [&self.db, &backup].map(|it| it.iter().map(Result::unwrap));
        assert!(ours.eq(theirs));
    }
}

fn names(dir: &Path) -> Vec<String> {
    let names = fs::read_dir(dir).unwrap().map(|it| it.unwrap().file_name());
    let mut names: Vec<_> = names.map(|it| it.into_string().unwrap()).collect();
    names.sort();
    names
}

fn first_file(dir: &Path, extension: &str) -> PathBuf {
    let mut names = names(dir).into_iter();
    dir.join(names.find(|it| it.ends_with(extension)).unwrap())
}

/// Changes the file in place, and so under all its names.
fn edit(path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    change(&mut bytes);
    // Windows refuses to empty a file that is mapped, as `fs::write` would.
    let mut file = fs::OpenOptions::new().write(true).open(path).unwrap();
    file.write_all(&bytes).unwrap();
    file.set_len(bytes.len() as u64).unwrap();
}

#[track_caller]
fn assert_refused<T>(result: naydb::Result<T>, words: &str) {
    let error = result.map(drop).unwrap_err();
    assert!(error.to_string().contains(words), "{error}");
}

#[test]
fn later_backups_copy_only_what_is_new_and_each_outlasts_the_others() {
    let site = Site::new();
    let (mut previous, first) = site.backup();
    assert_eq!(first.linked_bytes, 0);
    for number in 2..5 {
        let before = site.db.total_disk_bytes();
        let other = site.db.keyspace(&number.to_string()).unwrap();
        other.ingest([("k", "v")]).unwrap();
        let (made, sizes) = site.backup();
        assert_eq!(made, site.shelf.join(format!("backup-00000{number}")));
        assert_eq!(sizes.linked_bytes, before);
        fs::remove_dir_all(previous).unwrap();
        site.assert_equals_the_store(&made);
        previous = made;
    }
}

#[test]
fn backups_share_the_active_log_and_copy_only_its_tail_even_from_another_process() {
    for follows in [false, true] {
        let site = Site::new();
        let (doomed, mut puts) = (site.db.keyspace("doomed").unwrap(), 0..);
        let mut backup_after = |count| {
            for number in puts.by_ref().take(count) {
                site.db.put(key(number), noise(number, 1000)).unwrap();
            }
            doomed.put("k", "v").and_then(|()| doomed.clear()).unwrap();
            let mut batch = site.db.batch();
            batch.delete_range(&site.db, key(5)..key(8));
            batch.put_with_ttl(&site.db, "lease", "", Duration::from_secs(3600));
            batch.commit().unwrap();

            let follower = Options::new().follow(true).open(site.db.path()).unwrap();
            let (source, mut last) = (if follows { &follower } else { &site.db }, None);
            let made = source.backup_with_progress(&site.shelf, |now| last = Some(now));
            let (made, last) = (made.unwrap(), last.unwrap());
            assert_eq!(last.copied_bytes + last.linked_bytes, last.total_bytes);
            site.assert_equals_the_store(&made);
            (made, last.copied_bytes / 1000)
        };
        backup_after(1000);
        assert_eq!([backup_after(10).1, backup_after(10).1], [10, 20]);
        // A long tail would be copied again by each later backup.
        assert!(backup_after(300).1 > 1300);
        let (made, copied) = backup_after(10);
        assert_eq!(copied, 10);

        site.db.prune_backups(&site.shelf, 1).unwrap();
        let restored = Db::open(&made).unwrap();
        assert!(restored.deadline("lease").unwrap().is_some());
        assert_eq!(restored.keyspace("doomed").unwrap().iter().count(), 0);
        restored.compact().and_then(|()| restored.close()).unwrap();
        site.assert_equals_the_store(&made);
    }
}

#[test]
fn damage_to_the_tail_of_the_active_log_is_named() {
    let site = Site::new();
    site.db.put("first", noise(1, 1000)).unwrap();
    site.backup();
    site.db.put("second", noise(2, 100)).unwrap();
    let mut logs = names(site.db.path()).into_iter();
    let log = site
        .db
        .path()
        .join(logs.rfind(|it| it.ends_with(".wal")).unwrap());
    edit(&log, |bytes| bytes[1100] ^= 1);
    match site.db.backup(&site.shelf) {
        Err(Error::Damaged { path, .. }) => assert_eq!(path, log),
        other => panic!("{other:?}"),
    }
    assert_eq!(names(&site.shelf), [".naydb-shelf.lock", "backup-000001"]);
}

#[test]
fn a_checkpoint_tells_what_it_linked() {
    let site = Site::new();
    let before = site.db.total_disk_bytes();
    site.db.put("new", "in the active log").unwrap();
    let (mut last, copy) = (CopyProgress::default(), site.dir.path().join("copy"));
    site.db
        .checkpoint_with_progress(copy, |now| last = now)
        .unwrap();
    let copied = site.db.total_disk_bytes() - before;
    assert_eq!((last.linked_bytes, last.copied_bytes), (before, copied));
}

#[test]
#[cfg(unix)]
fn no_backup_shares_a_file_with_the_store_even_one_restored_by_a_move() {
    use std::os::unix::fs::MetadataExt;
    let inodes = |dir: &Path| {
        let files = fs::read_dir(dir).unwrap().map(Result::unwrap);
        Vec::from_iter(files.map(|it| it.metadata().unwrap().ino()))
    };
    let assert_shares_none = |site: &Site| {
        let (live, made) = (inodes(site.db.path()), site.backup().0);
        assert!(!inodes(&made).iter().any(|it| live.contains(it)));
        made
    };
    let mut site = Site::new();
    assert_shares_none(&site);
    let restored = site.dir.path().join("restored");
    fs::rename(assert_shares_none(&site), &restored).unwrap();
    site.db = Db::open(restored).unwrap();
    assert_shares_none(&site);
}

#[test]
fn a_restored_store_links_no_file_of_the_history_that_it_left() {
    let mut site = Site::new();
    let [first, second] = ["first", "second"].map(|it| site.dir.path().join(it));
    site.db.checkpoint(&first).unwrap();
    site.db.checkpoint(&second).unwrap();
    // Both histories give the same numbers to files of the same size.
    for (dir, value) in [(first, "one"), (second, "two")] {
        site.db = Db::open(dir).unwrap();
        site.db.ingest([("ingested", value)]).unwrap();
        site.db.put("put", value).unwrap();
        site.backup();
    }
}

#[test]
fn a_damaged_source_is_named_and_leaves_the_shelf_as_it_was() {
    for extension in [".table", ".wal"] {
        let site = Site::new();
        let file = first_file(site.db.path(), extension);
        edit(&file, |bytes| bytes[200] ^= 1);
        match site.db.backup(&site.shelf) {
            Err(Error::Damaged { path, .. }) => assert_eq!(path, file),
            other => panic!("{other:?}"),
        }
        assert_eq!(names(&site.shelf), [".naydb-shelf.lock"]);
    }
}

#[test]
fn damage_to_the_store_reaches_no_backup_that_has_the_file_already() {
    let site = Site::new();
    site.backup();
    let (table, mut sound) = (first_file(site.db.path(), ".table"), 0);
    edit(&table, |bytes| {
        sound = std::mem::replace(&mut bytes[200], 0)
    });
    assert!(site.db.verify().is_err());
    let made = site.db.backup(&site.shelf).unwrap();
    edit(&table, |bytes| bytes[200] = sound);
    site.assert_equals_the_store(&made);
}

#[test]
fn a_copy_that_its_disk_spoils_is_not_blamed_on_the_store() {
    let site = Site::new();
    let partial = site.shelf.join(".backup-000001.tmp");
    let mut is_spoilt = false;
    let made = site.db.backup_with_progress(&site.shelf, |now| {
        if now.copied_bytes > 0 && !std::mem::replace(&mut is_spoilt, true) {
            edit(&first_file(&partial, ".table"), |bytes| bytes[200] ^= 1);
        }
    });
    assert_refused(made, "the original is sound");
    assert_eq!(names(&site.shelf), [".naydb-shelf.lock"]);
}

#[test]
fn what_the_last_backup_has_lost_is_copied_afresh() {
    let harms: [fn(&Path); 4] = [
        |path| fs::remove_file(path).unwrap(),
        |path| edit(path, |bytes| bytes.truncate(bytes.len() / 2)),
        |path| edit(path, |bytes| bytes.truncate(32)),
        |path| edit(path, |bytes| *bytes.last_mut().unwrap() ^= 1),
    ];
    let site = Site::new();
    let mut last = site.backup().0;
    for extension in [".table", ".wal"] {
        for harm in harms {
            harm(&first_file(&last, extension));
            let (made, sizes) = site.backup();
            assert!(sizes.copied_bytes > 0 && sizes.linked_bytes > 0);
            last = made;
        }
    }
}

#[test]
fn a_backup_without_a_sound_manifest_is_passed_over_and_does_not_count_as_kept() {
    let site = Site::new();
    let [first, second, third] = [(); 3].map(|()| site.backup().0);
    edit(&third.join("naydb.manifest"), |bytes| bytes[20] ^= 1);
    assert_eq!(site.db.prune_backups(&site.shelf, 1).unwrap(), [first]);
    assert_eq!(site.backup().1.copied_bytes, 0);
    let removed = site.db.prune_backups(&site.shelf, 1).unwrap();
    assert_eq!(removed, [second, third]);
}

#[test]
fn pruning_leaves_open_backups_and_other_files_alone() {
    let site = Site::new();
    assert_refused(site.db.prune_backups(&site.shelf, 1), "not found");
    let [first, second, third] = [(); 3].map(|()| site.backup().0);
    fs::rename(first, site.shelf.join("before-upgrade")).unwrap();
    assert_refused(site.db.prune_backups(&site.shelf, 0), "at least one");
    let reader = Options::new().read_only(true).open(&second).unwrap();
    assert_refused(site.db.prune_backups(&site.shelf, 1), "in use");
    drop(reader);
    site.assert_equals_the_store(&second);

    fs::write(second.join("notes.txt"), "mine").unwrap();
    assert_eq!(site.db.prune_backups(&site.shelf, 1).unwrap(), [second]);
    assert_eq!(names(&site.shelf.join(".backup-000002.tmp")), ["notes.txt"]);
    site.assert_equals_the_store(&site.shelf.join("before-upgrade"));
    site.assert_equals_the_store(&third);
    site.backup();
}

#[test]
#[cfg(unix)]
fn pruning_removes_a_link_to_a_moved_backup_and_not_the_backup() {
    let site = Site::new();
    let (first, moved) = (site.backup().0, site.dir.path().join("archived"));
    fs::rename(&first, &moved).unwrap();
    std::os::unix::fs::symlink(&moved, &first).unwrap();
    site.backup();
    assert_eq!(site.db.prune_backups(&site.shelf, 1).unwrap(), [first]);
    assert_eq!(names(&site.shelf), [".naydb-shelf.lock", "backup-000002"]);
    site.assert_equals_the_store(&moved);
}

#[test]
#[cfg(unix)]
fn a_link_to_a_moved_backup_that_is_out_of_reach_stops_no_backup_and_stays() {
    let site = Site::new();
    let first = site.backup().0;
    fs::remove_dir_all(&first).unwrap();
    std::os::unix::fs::symlink(site.dir.path().join("unmounted"), &first).unwrap();
    let [second, _] = [(); 2].map(|()| site.backup().0);
    assert_eq!(site.db.prune_backups(&site.shelf, 1).unwrap(), [second]);
    assert_eq!(
        names(&site.shelf),
        [".naydb-shelf.lock", "backup-000001", "backup-000003"]
    );
}

/// A pruning that is killed can leave a link under its hidden name.
#[test]
#[cfg(unix)]
fn a_half_pruned_link_that_is_out_of_reach_stops_no_backup_and_is_removed() {
    let site = Site::new();
    site.backup();
    let link = site.shelf.join(".backup-000000.tmp");
    std::os::unix::fs::symlink(site.dir.path().join("unmounted"), link).unwrap();
    site.backup();
    assert_eq!(
        names(&site.shelf),
        [".naydb-shelf.lock", "backup-000001", "backup-000002"]
    );
}

#[test]
fn another_stores_shelf_or_directory_is_refused_and_left_as_it_was() {
    let (site, other) = (Site::new(), Site::new());
    let [first, _] = [(); 2].map(|()| other.backup().0);
    for (shelf, words) in [
        (&*other.shelf, "a backup of another store"),
        (other.db.path(), "the directory of a store"),
        (&first, "the directory of a store"),
    ] {
        let before = names(shelf);
        assert_refused(site.db.backup(shelf), words);
        assert_refused(site.db.prune_backups(shelf, 1), words);
        assert_eq!(names(shelf), before);
    }
    other.assert_equals_the_store(&first);
}

#[test]
fn a_shelf_within_the_store_or_around_it_is_refused_by_any_path() {
    let site = Site::new();
    let (root, before) = (site.dir.path(), names(site.db.path()));
    let mut inside = vec!["store", "store/a/shelf", "missing/../store/shelf"];
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink("store", root.join("link")).unwrap();
        inside.push("link/shelf");
    }
    for shelf in inside.drain(..) {
        assert_refused(site.db.backup(root.join(shelf)), "within the store");
    }
    assert_refused(site.db.backup(root), "the store itself lies within it");
    assert_eq!(names(site.db.path()), before);
    site.db.backup(root.join("store/../beside")).unwrap();
}

#[test]
fn a_second_backup_to_a_shelf_in_use_is_refused_and_writes_go_on() {
    let site = Site::new();
    let made = site.db.backup_with_progress(&site.shelf, |_| {
        assert_refused(site.db.backup(&site.shelf), "the shelf is in use");
        site.db.delete_range(..).unwrap();
        site.db.compact().unwrap();
    });
    assert_eq!(Db::open(made.unwrap()).unwrap().iter().count(), 1001);
    site.db.wait_for_compaction().unwrap();
    assert_eq!(bytes_in(site.db.path(), ".table"), 0);
}

#[test]
fn a_store_of_format_1_is_refused_until_it_has_an_id() {
    let (dir, shelf) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/store-v1");
    for (name, bytes) in contents(fixture) {
        fs::write(dir.path().join(name), bytes).unwrap();
    }
    let follower = Options::new().follow(true).open(&dir).unwrap();
    assert_refused(follower.backup(&shelf), "open it for writing");
    let made = Db::open(&dir).unwrap().backup(&shelf).unwrap();
    Db::open(made).unwrap().verify().unwrap();
}
