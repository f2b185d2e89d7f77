//! No call reads a large value that it does not return.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use naydb::unstable::{ManualClock, with_clock};
use naydb::{Compression, Db, Error, Options, ReadMode};
use naydb_tests::sim::SimDisk;

use crate::support::{allocated_by, assert_level, disk_with, key};

const ROWS: u64 = 10;
/// The last row has a small value, which the calls may return.
const LAST: u64 = ROWS - 1;
const FILL: u8 = 0xAB;

/// Its name, and whether it gave the right answer.
type Call = (&'static str, fn(&Db) -> bool);

fn is_last(row: Option<naydb::Result<(naydb::Key, naydb::Value)>>) -> bool {
    row.is_some_and(|row| row.is_ok_and(|(found, _)| found == key(LAST)))
}

const LOOKUPS: &[Call] = &[
    ("contains_key", |db| {
        db.contains_key(key(3)).is_ok_and(|found| found)
    }),
    ("in a snapshot", |db| {
        db.snapshot()
            .contains_key(db, key(3))
            .is_ok_and(|found| found)
    }),
    ("in a transaction", |db| {
        db.transaction()
            .contains_key(db, key(3))
            .is_ok_and(|found| found)
    }),
    ("deadline", |db| db.deadline(key(3)).is_ok()),
];

const SCANS: &[Call] = &[
    ("count", |db| db.iter().count() as u64 == ROWS),
    ("count in a transaction", |db| {
        db.transaction().iter(db).count() as u64 == ROWS
    }),
    ("keys", |db| {
        db.iter().keys().flatten().count() as u64 == ROWS
    }),
    ("keys backwards", |db| {
        db.iter().keys().rev().flatten().count() as u64 == ROWS
    }),
    ("nth", |db| is_last(db.iter().nth(LAST as usize))),
    ("skip", |db| {
        let rest = db.iter().skip(LAST as usize);
        rest.map(Some).map(is_last).eq([true])
    }),
    ("nth_back", |db| {
        db.range(..key(LAST)).nth_back(LAST as usize).is_none()
    }),
    ("last", |db| is_last(db.iter().last())),
];

/// Reads of rows that have expired or been deleted, and so return nothing.
const MISSES: &[Call] = &[
    ("get", |db| {
        db.get(key(3)).is_ok_and(|found| found.is_none())
    }),
    ("multi_get", |db| {
        db.multi_get([key(3)]).is_ok_and(|found| found == [None])
    }),
    ("first_key_value", |db| {
        is_last(db.first_key_value().transpose())
    }),
];

fn deadline() -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(60)
}

fn options(clock: &ManualClock) -> Options {
    let options = Options::new().compression(Compression::None);
    with_clock(options.auto_compaction(false), clock)
}

/// A closed store with its rows in a table.
fn store(value_bytes: u64, expires: bool) -> SimDisk {
    let (disk, value) = (SimDisk::default(), vec![FILL; value_bytes as usize]);
    let db = disk
        .open_store(&options(&ManualClock::default()), "/store")
        .unwrap();
    for row in 0..LAST {
        match expires {
            true => db.put_until(key(row), &value, deadline()).unwrap(),
            false => db.put(key(row), &value).unwrap(),
        }
    }
    db.put(key(LAST), "small")
        .and_then(|()| db.flush())
        .unwrap();
    disk
}

/// A read through a map leaves no trace, except that it would find this damage.
fn with_every_large_value_damaged(disk: &SimDisk) -> SimDisk {
    let mut files = disk.files("/store");
    for (_, table) in files
        .iter_mut()
        .filter(|(name, _)| name.ends_with(".table"))
    {
        let within_values = table
            .chunks_exact_mut(4096)
            .filter(|it| **it == [FILL; 4096]);
        within_values.for_each(|page| page[2048] = 0);
    }
    disk_with(&files)
}

/// Makes the `calls` on cold stores, after `prepare`.
fn assert_no_large_value_is_read(calls: &[Call], expires: bool, prepare: fn(&Db, &ManualClock)) {
    for mode in [ReadMode::Mmap, ReadMode::Pread] {
        let (disk, clock) = (
            with_every_large_value_damaged(&store(100_000, expires)),
            ManualClock::default(),
        );
        let db = disk
            .open_store(&options(&clock).read_mode(mode), "/store")
            .unwrap();
        assert!(matches!(db.get(key(3)), Err(Error::Damaged { .. })));
        prepare(&db, &clock);
        let readers = calls.iter().filter(|(_, is_right)| !is_right(&db));
        let readers: Vec<_> = readers.map(|(name, _)| name).collect();
        assert!(
            readers.is_empty(),
            "{mode:?}, expiring: {expires}: {readers:?}"
        );
    }
    // Without a map, what is read needs a buffer.
    assert_level("bytes allocated", 30_000, 0, |value_bytes| {
        let (disk, clock) = (store(value_bytes, expires), ManualClock::default());
        let options = options(&clock).read_mode(ReadMode::Pread).cache_bytes(0);
        let db = disk.open_store(&options, "/store").unwrap();
        prepare(&db, &clock);
        allocated_by(|| assert!(calls.iter().all(|(_, is_right)| is_right(&db))))
    });
}

#[test]
fn asking_whether_a_key_is_there_reads_no_large_value() {
    for expires in [false, true] {
        assert_no_large_value_is_read(LOOKUPS, expires, |_, _| ());
    }
}

#[test]
fn counting_and_skipping_rows_read_no_large_value() {
    for expires in [true, false] {
        assert_no_large_value_is_read(SCANS, expires, |_, _| ());
    }
}

#[test]
fn a_large_value_that_has_expired_is_not_read() {
    assert_no_large_value_is_read(MISSES, true, |_, clock| clock.set(deadline()));
}

#[test]
fn a_large_value_under_a_range_delete_is_not_read() {
    assert_no_large_value_is_read(MISSES, false, |db, _| db.delete_range(..key(LAST)).unwrap());
}
