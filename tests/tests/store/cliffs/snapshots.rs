//! What snapshots cost those who read beside them.

use naydb::{Db, Options};
use tempfile::TempDir;

use crate::support::{allocated_by, assert_level, key, noise, open_stepped};

/// The entries that a snapshot from after a purge skips each time that it asks for the first row
/// again, while an older snapshot keeps the purged rows.
fn skipped_after_a_purge(
    rows: u64,
    purge: fn(&Db, u64),
    upkeep: fn(&Db) -> naydb::Result<()>,
) -> u64 {
    const ASKS: u64 = 50;
    let dir = TempDir::new().unwrap();
    let db = open_stepped(Options::new(), &dir);
    (0..=rows).for_each(|row| db.put(key(row), "").unwrap());
    db.flush().unwrap();
    let older = db.snapshot();
    purge(&db, rows);
    let snapshot = db.snapshot();
    // The store moves on, so the snapshot is not the present.
    db.put(key(rows + 1), "")
        .and_then(|()| upkeep(&db))
        .unwrap();

    let ask = || assert_eq!(snapshot.first_key_value(&db).unwrap().unwrap().0, key(rows));
    (0..3).for_each(|_| ask());
    let before = db.stats();
    (0..ASKS).for_each(|_| ask());
    let cost = db.stats().since(&before);
    // What the later snapshot has learnt does not hold for the older.
    assert_eq!(older.first_key_value(&db).unwrap().unwrap().0, key(0));
    (cost.scan_entries_skipped + cost.scan_blocks_read) / ASKS
}

fn assert_the_first_row_costs_the_same(purge: fn(&Db, u64)) {
    let upkeeps: [(_, fn(&Db) -> _); 3] = [
        ("in the memtable", |_| Ok(())),
        ("flushed", |db| db.flush()),
        ("compacted", |db| db.compact()),
    ];
    for (stage, upkeep) in upkeeps {
        assert_level(stage, 2000, 20, |rows| {
            skipped_after_a_purge(rows, purge, upkeep)
        });
    }
}

#[test]
fn a_snapshot_jumps_over_deleted_rows_that_an_older_one_keeps() {
    assert_the_first_row_costs_the_same(|db, rows| {
        (0..rows).for_each(|row| db.delete(key(row)).unwrap());
    });
}

#[test]
fn a_snapshot_jumps_over_a_deleted_range_that_an_older_one_keeps() {
    assert_the_first_row_costs_the_same(|db, rows| db.delete_range(..key(rows)).unwrap());
}

/// The entries that a snapshot skips in a short scan, once `rows` rows have been overwritten and as many
/// appended. Its first look at the end has to pass the appended ones.
fn skipped_beside_later_writes(rows: u64) -> u64 {
    let dir = TempDir::new().unwrap();
    let db = open_stepped(Options::new(), &dir);
    db.ingest((0..rows).map(|row| (key(row), "old"))).unwrap();
    // The snapshot sees part of the memtable.
    db.put(key(0), "old").unwrap();
    let snapshot = db.snapshot();
    (0..2 * rows).for_each(|row| db.put(key(row), "new").unwrap());
    let last = || snapshot.last_key_value(&db).unwrap().unwrap();
    assert_eq!(last().0, key(rows - 1));

    let before = db.stats();
    let page = snapshot.range(&db, key(rows / 2)..).take(10);
    assert!(page.map(|row| row.unwrap().1).eq(["old"; 10]));
    assert_eq!(last(), (key(rows - 1)[..].into(), "old".into()));
    db.stats().since(&before).scan_entries_skipped
}

#[test]
fn a_short_scan_of_a_snapshot_passes_only_the_later_writes_among_its_rows() {
    assert_level("entries skipped", 1000, 20, skipped_beside_later_writes);
}

#[test]
fn the_later_writes_that_a_snapshot_has_passed_cost_a_scan_of_the_present_nothing() {
    assert_level("bytes allocated", 300, 0, |rows| {
        let dir = TempDir::new().unwrap();
        let db = open_stepped(Options::new(), &dir);
        db.put(key(0), "").unwrap();
        let snapshot = db.snapshot();
        (1..rows).for_each(|row| db.put(key(row), "").unwrap());
        assert_eq!(snapshot.last_key_value(&db).unwrap().unwrap().0, key(0));
        allocated_by(|| assert_eq!(db.last_key_value().unwrap().unwrap().0, key(rows - 1)))
    });
}

/// What the writer does in the round of that number.
type Change = fn(&Db, u64);

/// The heap of a follower that keeps a snapshot from each refresh, with a `change` before each.
fn heap_of_a_follower(refreshes: u64, change: Change) -> u64 {
    const ROWS: u64 = 2000;
    let dir = TempDir::new().unwrap();
    let db = open_stepped(Options::new(), &dir);
    let small = db.keyspace("small").unwrap();
    (0..ROWS).for_each(|row| db.put(key(row), noise(row, 1000)).unwrap());

    let (mut follower, mut snapshots, mut heap) = (None, Vec::new(), 0);
    for round in 0..refreshes {
        small.put("k", "v").unwrap();
        change(&db, round);
        let refresh = || {
            let follow = || open_stepped(Options::new().follow(true), &dir);
            let follower = follower.get_or_insert_with(follow);
            follower.refresh().unwrap();
            snapshots.push(follower.snapshot());
        };
        heap += allocation_counter::measure(refresh).bytes_current;
    }
    let follower = follower.unwrap();
    for snapshot in &snapshots {
        assert!(snapshot.contains_key(&follower, key(ROWS - 1)).unwrap());
    }
    heap.try_into().unwrap()
}

#[test]
fn the_snapshots_of_a_follower_share_one_copy_of_the_memtables() {
    let changes: [(_, Change); 2] = [
        ("a clear", |db, _| {
            db.keyspace("small").unwrap().clear().unwrap()
        }),
        ("a new keyspace", |db, round| {
            drop(db.keyspace(&round.to_string()).unwrap())
        }),
    ];
    for (name, change) in changes {
        assert_level(name, 2, 1 << 20, |refreshes| {
            heap_of_a_follower(refreshes, change)
        });
    }
}
