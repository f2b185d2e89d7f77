//! A log that is synced after every small write, on a real Linux file system.

use std::collections::BTreeSet;
use std::{fs, thread};

use naydb::{Db, Durability, Options, ReadMode};
use rustix::process::Resource;
use rusty_fork::rusty_fork_test;
use tempfile::TempDir;

use crate::limits::limit;
use crate::maps::{bytes_of, files, mappable_dir};

const PUTS: u64 = 400;
/// More than a put and its marker take.
const RECORD_BYTES: u64 = 150;

fn synced() -> Options {
    Options::new().durability(Durability::Synced)
}

fn put(db: &Db, number: u64) {
    db.put(number.to_be_bytes(), [7; 100]).unwrap();
}

fn count(db: &Db) -> u64 {
    db.iter().map(Result::unwrap).count() as u64
}

fn log_bytes(dir: &TempDir) -> u64 {
    bytes_of(&files(dir, "wal"))
}

#[test]
fn few_syncs_change_the_length_and_closing_cuts_the_zeroes_off() {
    for mode in [ReadMode::Mmap, ReadMode::Pread] {
        let dir = mappable_dir();
        let db = synced().read_mode(mode).open(&dir).unwrap();
        let mut lengths = BTreeSet::new();
        for number in 0..PUTS {
            put(&db, number);
            lengths.insert(log_bytes(&dir));
            assert!(log_bytes(&dir) < 2 * (number + 1) * RECORD_BYTES);
        }
        assert!(lengths.len() < 40, "{lengths:?}");

        let killed = TempDir::new().unwrap();
        for file in fs::read_dir(&dir).unwrap().map(Result::unwrap) {
            fs::copy(file.path(), killed.path().join(file.file_name())).unwrap();
        }
        let copy = Db::open(&killed).unwrap();
        assert_eq!((count(&copy), copy.recovery().dropped_log_bytes), (PUTS, 0));

        assert!(log_bytes(&dir) > PUTS * RECORD_BYTES);
        db.close().unwrap();
        assert!(log_bytes(&dir) < PUTS * RECORD_BYTES);
    }
}

#[test]
fn a_follower_keeps_up_with_writes_into_the_zeroes() {
    let dir = mappable_dir();
    let db = synced().open(&dir).unwrap();
    let follower = Options::new().follow(true).open(&dir).unwrap();
    thread::scope(|scope| {
        let writer = scope.spawn(|| (0..PUTS).for_each(|number| put(&db, number)));
        while !writer.is_finished() {
            let written = count(&db);
            follower.refresh().unwrap();
            assert!(count(&follower) >= written);
        }
    });
    db.close().unwrap();
    follower.refresh().unwrap();
    assert_eq!(count(&follower), PUTS);
}

rusty_fork_test! {
    #[test]
    fn allocating_ahead_stays_within_the_file_size_limit() {
        limit(Resource::Fsize, PUTS * RECORD_BYTES);
        let dir = mappable_dir();
        let db = synced().open(&dir).unwrap();
        (0..PUTS).for_each(|number| put(&db, number));
        db.close().unwrap();
    }
}
