//! Many range deletes, and those that hide little or nothing.

use std::collections::BTreeSet;
use std::sync::Arc;

use naydb::{Db, Options};
use naydb_tests::sim::{Op, SimDisk};
use parking_lot::Mutex;
use tempfile::TempDir;

use crate::support::{allocated_by, assert_level, key, noise, open_stepped, sized};

/// No count of reads shows the work of finding a snapshot's range tombstones, but its memory does.
#[test]
fn snapshots_of_many_ages_get_at_a_level_cost_among_range_deletes() {
    for ages in [20, 100] {
        assert_level("bytes allocated for a get", 1000, 1000, |deletes| {
            let dir = TempDir::new().unwrap();
            let db = open_stepped(Options::new(), &dir);
            db.ingest((0..deletes).map(|it| (key(2 * it), ""))).unwrap();
            let (mut snapshots, between) = (Vec::new(), deletes / ages);
            for number in 0..deletes {
                if number % between == 0 {
                    snapshots.push((number, db.snapshot()));
                }
                db.delete_range(key(2 * number)..key(2 * number + 1))
                    .unwrap();
            }
            let take_turns = || {
                for (first_kept, snapshot) in &snapshots[1..] {
                    assert!(snapshot.contains_key(&db, key(2 * first_kept)).unwrap());
                    assert!(!snapshot.contains_key(&db, key(2 * first_kept - 2)).unwrap());
                }
            };
            take_turns();
            allocated_by(take_turns) / (2 * ages)
        });
    }
}

/// Deletes prefixes under which there is no key, beside a snapshot of the rows that there are.
fn assert_dropped_by_compact(prefix: fn(u64) -> String) {
    for deletes in [1000, 10_000] {
        let disk = SimDisk::default();
        let db = disk.open_store(&Options::new(), "/store").unwrap();
        db.ingest((0..100).map(|row| (format!("{row:02}/row"), "")))
            .unwrap();
        let snapshot = db.snapshot();
        (0..deletes).for_each(|number| db.delete_prefix(prefix(number)).unwrap());
        db.compact().unwrap();
        assert_eq!(db.stats().range_tombstones, 0);

        let before = disk.bytes_written();
        db.delete_prefix("00/").and_then(|()| db.flush()).unwrap();
        let written = disk.bytes_written() - before;
        assert!(written < 10_000, "a flush wrote {written} bytes");
        assert_eq!((db.iter().count(), snapshot.iter(&db).count()), (99, 100));
    }
}

#[test]
fn range_deletes_beyond_all_rows_are_dropped_beside_a_snapshot() {
    assert_dropped_by_compact(|number| format!("absent/{number}/"));
}

#[test]
fn range_deletes_between_the_rows_are_dropped_beside_a_snapshot() {
    assert_dropped_by_compact(|number| format!("{:02}/absent/{number}/", number % 100));
}

/// At the smaller size, this is 750,000 objects among 300 MB with the default options, scaled down
/// 256 times.
#[test]
fn saving_objects_by_delete_prefix_leaves_the_other_rows_alone() {
    for (scale, are_spread) in [(1, true), (1, false), (10, true)] {
        let (other_rows, objects) = (1150 * scale, 2930 * scale);
        // The other rows lie between the objects, or on both sides of them all. Either way a table
        // spans each deleted prefix, and has no key under it.
        let other_key = |row: u64| match are_spread {
            true => format!("object/{:08}+other", row * objects / other_rows),
            false if row <= other_rows / 2 => format!("before/{row:08}"),
            false => format!("past/{row:08}"),
        };
        let dir = TempDir::new().unwrap();
        let db = open_stepped(sized(256 << 10), &dir);
        db.ingest((0..other_rows).map(|it| (other_key(it), noise(it, 1000))))
            .unwrap();
        let other_bytes = db.stats().total().bytes;
        for object in 0..objects {
            let (mut batch, prefix) = (db.batch(), format!("object/{object:08}/"));
            batch.delete_prefix(&db, &prefix);
            for field in ["mail", "name"] {
                batch.put(&db, format!("{prefix}{field}"), noise(object, 20));
            }
            batch.commit().unwrap();
            if object % 200 == 0 {
                db.wait_for_compaction().unwrap();
            }
        }
        db.flush().and_then(|()| db.wait_for_compaction()).unwrap();
        let written = db.stats().upkeep.compaction_bytes;
        assert!(
            written <= other_bytes * 3 / 2,
            "compaction wrote {written} bytes, among {other_bytes}"
        );
        assert_eq!(db.iter().count() as u64, other_rows + 2 * objects);
    }
}

/// How many of a cold store's tables are opened by `delete` and the upkeep that follows it.
fn tables_opened(rows: u64, delete: impl Fn(&Db)) -> usize {
    let (disk, options) = (SimDisk::default(), Options::new().table_bytes(4 << 10));
    let db = disk.open_store(&options, "/store").unwrap();
    db.ingest((0..rows).map(|it| (key(it), noise(it, 100))))
        .unwrap();
    db.wait_for_compaction().unwrap();
    let tables: BTreeSet<_> = db.tables().into_iter().map(|table| table.path).collect();
    assert!(tables.len() as u64 > rows / 100);
    drop(db);

    let opened = Arc::new(Mutex::new(BTreeSet::new()));
    let seen = opened.clone();
    disk.set_hook(move |_, step| {
        if step.op == Op::Open && tables.contains(step.path) {
            seen.lock().insert(step.path.to_owned());
        }
        None
    });
    let db = disk.open_store(&options, "/store").unwrap();
    delete(&db);
    db.wait_for_compaction().unwrap();
    db.flush().and_then(|()| db.wait_for_compaction()).unwrap();
    opened.lock().len()
}

#[test]
fn a_range_delete_opens_only_the_tables_that_it_overlaps() {
    for rows in [700, 7000] {
        let beyond = |db: &Db| db.delete_range(key(rows)..).unwrap();
        assert_eq!(tables_opened(rows, beyond), 0);
        let within = |db: &Db| db.delete_range(key(rows / 2)..key(rows / 2 + 2)).unwrap();
        let opened = tables_opened(rows, within);
        assert!(opened <= 2, "{opened} tables, with {rows} rows");
    }
}
