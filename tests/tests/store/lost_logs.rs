//! A log that was cut, overwritten, padded or swapped while no process had the store open, or removed
//! while one had.

use std::collections::BTreeMap;

use naydb::unstable::{FileSystem, repair_with};
use naydb::{Db, Durability, Error, Options};
use naydb_tests::sim::SimDisk;

use crate::support::{contents, disk_with, eventually, key, noise, scratch};

type Files = BTreeMap<String, Vec<u8>>;

/// The files of a store whose process is killed after `work`, in which every write is synced.
fn killed_after(work: impl FnOnce(&Db)) -> Files {
    let disk = SimDisk::default();
    let options = Options::new().durability(Durability::Synced);
    let db = disk.open_store(&options, "/store").unwrap();
    work(&db);
    disk.files("/store")
}

fn put(db: &Db, rows: u64, value: &str) {
    (0..rows).for_each(|number| db.put(key(number), value).unwrap());
}

/// The name of the log that took the writes. An empty one may be waiting behind it.
fn live_log(files: &Files) -> String {
    let logs = files.keys().filter(|name| name.ends_with(".wal"));
    logs.max_by_key(|name| files[*name].len()).unwrap().clone()
}

/// `files` after an `edit` of the live log, without the zeroes that were allocated ahead of it.
fn with_log_edited(files: &Files, edit: impl FnOnce(&mut Vec<u8>)) -> Files {
    let mut edited = files.clone();
    let log = edited.get_mut(&live_log(files)).unwrap();
    log.truncate(log.iter().rposition(|&byte| byte != 0).unwrap() + 1);
    edit(log);
    edited
}

#[track_caller]
fn assert_not_opened(files: &Files, log: &str, case: &str) {
    for options in [Options::new(), Options::new().read_only(true)] {
        match disk_with(files).open_store(&options, "/store") {
            Err(Error::Damaged { path, .. }) => assert!(path.ends_with(log), "{case}: {path:?}"),
            Err(error) => panic!("{case}: {error}"),
            Ok(db) => panic!("{case}: it opened, with {} rows", db.iter().count()),
        }
    }
}

#[track_caller]
fn assert_repair_admits_a_loss(files: &Files, case: &str) {
    let disk = std::sync::Arc::new(disk_with(files));
    let report = repair_with(disk, "/store".as_ref(), "/repaired".as_ref()).unwrap();
    assert!(!report.is_complete(), "{case}: {report:?}");
}

#[test]
fn a_log_that_has_lost_much_of_what_was_synced_is_damaged() {
    for rows in [100, 1000] {
        let files = killed_after(|db| put(db, rows, "value"));
        let log = live_log(&files);
        // The note of the synced length lags by at most a quarter of the log.
        for percent in [50, 70, 10, 0] {
            let cut = with_log_edited(&files, |log| log.truncate(log.len() * percent / 100));
            let zeroed = with_log_edited(&files, |log| {
                let kept = log.len() * percent / 100;
                log[kept..].fill(0);
            });
            for (files, how) in [(cut, "cut"), (zeroed, "zeroed")] {
                let case = format!("{rows} rows, {how} at {percent}%");
                assert_not_opened(&files, &log, &case);
                assert_repair_admits_a_loss(&files, &case);
            }
        }
    }
}

#[test]
fn the_repair_of_a_log_that_was_wholly_overwritten_is_not_complete() {
    let files = killed_after(|db| {
        put(db, 1000, "value");
        db.flush().unwrap();
        (0..501).for_each(|number| db.delete(key(number)).unwrap());
    });
    for (files_then, case) in [
        (
            with_log_edited(&files, |it| *it = noise(1, it.len())),
            "noise",
        ),
        (with_log_edited(&files, |it| it.fill(0)), "zeroes"),
        (with_log_edited(&files, |it| it.fill(0xFF)), "erased flash"),
    ] {
        // The deleted keys are back, and the report must not say that all is well.
        assert_repair_admits_a_loss(&files_then, case);
        assert_not_opened(&files_then, &live_log(&files), case);
    }
}

#[test]
fn a_log_of_another_store_is_not_taken_for_ours() {
    let [mut ours, theirs] = ["ours", "them"].map(|value| killed_after(|db| put(db, 10, value)));
    let log = live_log(&ours);
    ours.insert(log.clone(), theirs[&log].clone());
    assert_not_opened(&ours, &log, "swapped");
    assert_repair_admits_a_loss(&ours, "swapped");
}

/// The padding is a hole, which takes no room on Unix.
#[test]
#[cfg(unix)]
fn a_log_that_is_padded_past_any_possible_length_is_damaged() {
    let files = killed_after(|db| put(db, 10, "value"));
    let dir = tempfile::tempdir().unwrap();
    for (name, bytes) in &files {
        std::fs::write(dir.path().join(name), bytes).unwrap();
    }
    let log = dir.path().join(live_log(&files));
    for len in [(4 << 30) + (1 << 20), 50 << 30] {
        let file = std::fs::File::options().write(true).open(&log).unwrap();
        file.set_len(len).unwrap();
        let reading = [Options::new().read_only(true), Options::new().follow(true)];
        for options in reading.into_iter().chain([Options::new()]) {
            let opened = options.open(&dir);
            assert!(matches!(opened, Err(Error::Damaged { .. })), "{opened:?}");
        }
    }
}

#[test]
fn the_last_syncs_of_a_burst_are_noted_once_the_store_is_idle() {
    let (dir, db) = scratch(Options::new());
    put(&db, 1000, "value");
    db.sync().unwrap();
    db.put("last", "value").and_then(|()| db.sync()).unwrap();
    eventually(|| {
        let name = |(name, bytes): (std::ffi::OsString, _)| (name.into_string().unwrap(), bytes);
        let files = contents(&dir).into_iter().map(name).collect();
        let cut = with_log_edited(&files, |log| log.truncate(log.len() - 25));
        let opened = disk_with(&cut).open_store(&Options::new(), "/store");
        matches!(opened, Err(Error::Damaged { .. }))
    });
}

/// An open store with 20 rows, and the names of its logs: a recovered one, the active one and a spare one.
fn with_three_logs() -> (SimDisk, Db, [String; 3]) {
    let (disk, options) = (SimDisk::default(), Options::new().memtable_bytes(4 << 10));
    put(&disk.open_store(&options, "/store").unwrap(), 1, "old");
    let db = disk.open_threaded_store(&options, "/store").unwrap();
    put(&db, 20, "new");
    let logs = || {
        let names = disk.names("/store").into_iter();
        names.filter(|it| it.ends_with(".wal")).collect::<Vec<_>>()
    };
    eventually(|| logs().len() == 3);
    // This change of the manifest waits for the one that lists the spare log.
    db.keyspace("other").unwrap();
    let logs = logs().try_into().unwrap();
    (disk, db, logs)
}

fn remove(disk: &SimDisk, name: &str) {
    let dir = disk.open_dir(&std::path::absolute("/store").unwrap());
    dir.unwrap().remove(name).unwrap();
}

#[test]
fn a_sync_notices_any_log_that_has_vanished_and_resume_needs_none_of_them() {
    for lost in [0..1, 1..2, 2..3, 0..3] {
        let (disk, db, logs) = with_three_logs();
        let lost = &logs[lost];
        lost.iter().for_each(|name| remove(&disk, name));
        let synced = db.sync();
        assert!(
            matches!(&synced, Err(Error::Damaged { path, .. }) if path.ends_with(&lost[0])),
            "{lost:?}: {synced:?}"
        );
        assert!(matches!(db.put("k", ""), Err(Error::Halted { .. })));

        db.resume().unwrap();
        db.put("k", "").and_then(|()| db.sync()).unwrap();
        let opened = disk
            .after_power_loss(0)
            .open_store(&Options::new(), "/store");
        assert_eq!(opened.unwrap().iter().count(), 21, "{lost:?}");
    }
}

#[test]
fn a_flush_or_compaction_notices_that_the_log_which_it_leaves_has_vanished() {
    let calls: [fn(&Db) -> naydb::Result<()>; 2] = [|db| db.flush(), Db::compact];
    for call in calls {
        for (lost, is_left) in [(0, false), (1, false), (2, true)] {
            let (disk, db, logs) = with_three_logs();
            remove(&disk, &logs[lost]);
            match call(&db) {
                Err(Error::Damaged { path, .. }) => assert!(is_left && path.ends_with(&logs[lost])),
                result => assert!(!is_left && result.is_ok(), "log {lost}: {result:?}"),
            }
            db.resume().unwrap();
            let opened = disk
                .after_power_loss(0)
                .open_store(&Options::new(), "/store");
            assert_eq!(opened.unwrap().iter().count(), 20, "log {lost}");
        }
    }
}

#[test]
fn a_close_fails_only_if_a_log_with_writes_has_vanished() {
    for (lost, has_writes) in [(0, true), (1, true), (2, false)] {
        let (disk, db, logs) = with_three_logs();
        remove(&disk, &logs[lost]);
        assert_eq!(db.close().is_err(), has_writes, "log {lost}");
        let opened = disk.open_store(&Options::new(), "/store");
        let rows = opened.ok().map(|db| db.iter().count());
        assert_eq!(rows, (!has_writes).then_some(20), "log {lost}");
    }
}

#[test]
fn a_stray_file_with_a_huge_number_does_no_harm() {
    for number in [(1 << 59) - 2, 1_799_035_437_000_000_000, u64::MAX - 1] {
        let mut files = killed_after(|db| put(db, 10, "value"));
        files.insert(format!("{number}.wal"), b"not ours".into());
        let disk = disk_with(&files);
        for _ in 0..2 {
            let db = disk.open_store(&Options::new(), "/store").unwrap();
            assert_eq!(db.iter().count(), 10);
            db.flush().unwrap();
        }
    }
}
