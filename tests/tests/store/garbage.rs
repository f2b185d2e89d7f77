//! What no reader sees is freed by itself, whichever snapshots are open.

use std::time::{Duration, UNIX_EPOCH};

use naydb::unstable::{ManualClock, with_clock};
use naydb::{Db, Error, Options};
use naydb_tests::values::filler;
use tempfile::TempDir;

use crate::support::{bytes_in, key, noise, open_stepped, sized};

const VALUE_BYTES: usize = 1000;
/// With its key, and its share of a table's filter and fences.
const ROW_BYTES: u64 = 1050;
const WINDOW: u64 = 500;

/// Appends a row a second, while `forget` leaves only the last [`WINDOW`] of them. One snapshot is
/// of the empty store, and another sees the first window.
fn assert_the_disk_stays_level(append_and_forget: impl Fn(&Db, u64, Vec<u8>)) {
    let (dir, clock) = (TempDir::new().unwrap(), ManualClock::default());
    let db = open_stepped(with_clock(sized(128 << 10), &clock), &dir);
    let (of_nothing, mut of_a_window) = (db.snapshot(), None);
    for number in 0..20 * WINDOW {
        clock.set(UNIX_EPOCH + Duration::from_secs(number));
        append_and_forget(&db, number, noise(number, VALUE_BYTES));
        if number + 1 == WINDOW {
            of_a_window = Some(db.snapshot());
        }
        if number % 100 == 0 {
            db.wait_for_compaction().unwrap();
            // Two windows are live. A third allows for garbage, and a fourth for what the memtable
            // has yet to tell the tables.
            let used = bytes_in(dir.path(), ".table");
            assert!(used <= 4 * WINDOW * ROW_BYTES, "{used} after {number} rows");
        }
    }
    assert_eq!(db.iter().count() as u64, WINDOW);
    assert_eq!(of_nothing.iter(&db).count(), 0);
    let of_a_window = of_a_window.unwrap();
    // Those that have a deadline have expired in the snapshot too.
    let lasts = db
        .deadline(db.last_key_value().unwrap().unwrap().0)
        .unwrap()
        .is_none();
    for number in 0..WINDOW {
        let found = of_a_window.get(&db, key(number)).unwrap().map(Vec::from);
        assert!(found == lasts.then(|| noise(number, VALUE_BYTES)));
    }
}

#[test]
fn rows_under_a_range_delete_are_freed_beside_snapshots_that_never_saw_them() {
    assert_the_disk_stays_level(|db, number, value| {
        db.put(key(number), value).unwrap();
        if number % 50 == 49 {
            db.delete_range(..key((number + 1).saturating_sub(WINDOW)))
                .unwrap();
        }
    });
}

#[test]
fn deleted_rows_are_freed_beside_snapshots_that_never_saw_them() {
    assert_the_disk_stays_level(|db, number, value| {
        db.put(key(number), value).unwrap();
        if let Some(oldest) = number.checked_sub(WINDOW) {
            db.delete(key(oldest)).unwrap();
        }
    });
}

#[test]
fn overwritten_rows_are_freed_beside_snapshots_that_never_saw_them() {
    assert_the_disk_stays_level(|db, number, value| db.put(key(number % WINDOW), value).unwrap());
}

#[test]
fn expired_rows_are_freed_beside_older_snapshots() {
    assert_the_disk_stays_level(|db, number, value| {
        db.put_with_ttl(key(number), value, Duration::from_secs(WINDOW))
            .unwrap();
    });
}

#[test]
fn the_versions_of_dropped_snapshots_are_freed_while_an_older_one_lives() {
    for (rows, older_sees_rows) in [(100, false), (100, true), (1000, false)] {
        let dir = TempDir::new().unwrap();
        let db = open_stepped(Options::new().table_bytes(256 << 10), &dir);
        let overwrite = |version: u64| {
            for row in 0..rows {
                db.put(key(row), noise(version * rows + row, VALUE_BYTES))
                    .unwrap();
            }
        };
        if older_sees_rows {
            overwrite(0);
        }
        let older = db.snapshot();
        let keep_a_version = |version| {
            overwrite(version);
            db.snapshot()
        };
        let younger: Vec<_> = (1..=10).map(keep_a_version).collect();
        db.compact().unwrap();
        assert!(bytes_in(dir.path(), ".table") > 10 * rows * VALUE_BYTES as u64);

        drop(younger);
        db.wait_for_compaction().unwrap();
        let seen_by_older = older.iter(&db).count() as u64;
        assert_eq!(seen_by_older, if older_sees_rows { rows } else { 0 });
        let (used, live) = (
            bytes_in(dir.path(), ".table"),
            (rows + seen_by_older) * ROW_BYTES,
        );
        assert!(used * 7 / 10 <= live, "{used} bytes for {live} live");
    }
}

#[test]
fn tombstones_that_hide_nothing_are_dropped_beside_a_snapshot() {
    let dir = TempDir::new().unwrap();
    let db = open_stepped(Options::new(), &dir);
    db.put("kept", "").unwrap();
    let snapshot = db.snapshot();
    for number in 0..1000 {
        db.put(key(number), "")
            .and_then(|()| db.delete(key(number)))
            .unwrap();
    }
    db.compact().unwrap();
    assert_eq!(db.stats().total().entries, 1);
    assert_eq!(snapshot.iter(&db).count(), 1);
}

/// A commit finds its conflicts in the store, so a transaction needs what a snapshot does not.
#[test]
fn a_transaction_still_conflicts_with_a_delete_that_hid_nothing() {
    let deletes: [fn(&Db) -> naydb::Result<()>; 2] =
        [|db| db.delete("k"), |db| db.delete_range(..)];
    for delete in deletes {
        let dir = TempDir::new().unwrap();
        let db = open_stepped(Options::new(), &dir);
        let mut tx = db.transaction();
        assert!(!tx.contains_key(&db, "k").unwrap());
        db.put("k", "v").and_then(|()| delete(&db)).unwrap();
        db.compact()
            .and_then(|()| db.wait_for_compaction())
            .unwrap();
        tx.put(&db, "other", "");
        assert!(matches!(tx.commit(), Err(Error::Conflict { .. })));
    }
}

#[test]
fn a_snapshot_keeps_only_what_it_sees_of_a_cleared_keyspace() {
    let dir = TempDir::new().unwrap();
    let db = open_stepped(sized(128 << 10).auto_compaction(false), &dir);
    let rows = db.keyspace("rows").unwrap();
    let put = |numbers: std::ops::Range<u64>| {
        numbers.for_each(|it| rows.put(key(it), noise(it, VALUE_BYTES)).unwrap());
        db.flush().unwrap();
        db.snapshot()
    };
    let rows_on_disk = || {
        db.wait_for_compaction().unwrap();
        bytes_in(dir.path(), ".table").div_ceil(ROW_BYTES)
    };
    let (of_none, of_few, of_many) = (put(0..0), put(0..100), put(100..1000));
    drop(put(1000..3000));
    rows.clear().unwrap();
    assert!(rows_on_disk() <= 1100);
    assert_eq!(of_many.iter(&rows).count(), 1000);
    drop(of_many);
    assert!(rows_on_disk() <= 110);
    assert_eq!(
        [&of_none, &of_few].map(|it| it.iter(&rows).count()),
        [0, 100]
    );
    db.drop_keyspace("rows").unwrap();
    assert_eq!(rows_on_disk(), 0);
}

#[test]
fn range_tombstones_go_with_what_they_hid_beside_an_older_snapshot() {
    let dir = TempDir::new().unwrap();
    let db = open_stepped(Options::new(), &dir);
    let _of_nothing = db.snapshot();
    (0..20_000).for_each(|number| db.put(key(2 * number), filler::<100>()).unwrap());
    db.flush().unwrap();
    for number in (0..20_000).filter(|number| number % 10 != 0) {
        db.delete_prefix(key(2 * number)).unwrap();
    }
    db.flush().and_then(|()| db.wait_for_compaction()).unwrap();
    assert_eq!((db.stats().range_tombstones, db.iter().count()), (0, 2000));
}

#[test]
fn a_snapshot_keeps_the_recovered_rows_of_a_cleared_keyspace() {
    let dir = TempDir::new().unwrap();
    open_stepped(Options::new(), &dir).put("a", "1").unwrap();
    let db = open_stepped(Options::new(), &dir);
    let snapshot = db.snapshot();
    db.put("b", "2").and_then(|()| db.clear()).unwrap();
    assert_eq!(snapshot.get(&db, "a").unwrap().unwrap(), "1");
    assert_eq!(snapshot.iter(&db).count(), 1);
}
