//! What range deletes cost, and the ways in which covered data could come back.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use naydb::unstable::compaction_step;
use naydb::{Db, KeyspaceOptions, Options, Outcome};
use naydb_tests::sim::{Op, SimDisk};
use naydb_tests::values::filler;
use tempfile::TempDir;

use crate::support::{eventually, key, keys_of, open_stepped, scratch, sized};

#[test]
fn an_idle_store_drops_covered_tables_without_reading_them() {
    const ROWS: u64 = 24_000;
    let disk = SimDisk::default();
    let db = disk
        .open_store(&Options::new().table_bytes(3 << 20), "/store")
        .unwrap();
    db.ingest((0..ROWS).map(|it| (key(it), filler::<1000>())))
        .unwrap();
    let mut tables = db.tables();
    tables.sort_by_key(|table| table.number);
    let kept = tables.pop().unwrap().entries;
    let covered: Vec<_> = tables.into_iter().map(|table| table.path).collect();
    assert!(covered.len() > 5);
    drop(db);

    let reads = Arc::new(AtomicU64::new(0));
    let seen = reads.clone();
    disk.set_hook(move |_, step| {
        let is_covered = covered.iter().any(|path| path == step.path);
        seen.fetch_add(u64::from(is_covered && step.op != Op::Remove), Relaxed);
        None
    });
    let db = disk.open_threaded_store(&Options::new(), "/store").unwrap();
    let (used, before) = (disk.used_bytes(), db.stats());
    db.delete_range(..key(ROWS - kept)).unwrap();
    eventually(|| disk.used_bytes() < used - (ROWS - kept) * 1000);
    eventually(|| db.stats().range_tombstones == 0);
    let upkeep = db.stats().since(&before).upkeep;
    assert!(
        upkeep.flush_bytes + upkeep.compaction_bytes < 1000,
        "{upkeep:?}"
    );
    assert_eq!((reads.load(Relaxed), db.iter().count() as u64), (0, kept));
}

#[test]
fn a_scan_jumps_over_a_covered_stretch() {
    const ROWS: u64 = 30_000;
    let dir = TempDir::new().unwrap();
    let open = || open_stepped(Options::new().auto_compaction(false), &dir);
    let check = |db: &Db, stage: &str| {
        for is_forward in [true, false] {
            // A transaction with writes cannot use what earlier scans have learnt.
            let mut tx = db.transaction();
            tx.delete(db, "other");
            for scan in [tx.iter(db), db.iter()] {
                let before = db.stats();
                let rows = if is_forward {
                    keys_of(scan)
                } else {
                    keys_of(scan.rev())
                };
                let cost = db.stats().since(&before);
                let (skipped, blocks) = (cost.scan_entries_skipped, cost.scan_blocks_read);
                assert_eq!(rows.len(), 21, "{stage}");
                assert!(skipped < 200 && blocks < 20, "{stage}: {skipped}, {blocks}");
            }
        }
    };
    // Two runs and the memtable each hold a third of the keys.
    let db = open();
    for third in 0..3 {
        db.flush().unwrap();
        for number in (third..ROWS).step_by(3) {
            db.put(key(number), filler::<100>()).unwrap();
        }
    }
    db.delete_range(key(10)..key(ROWS - 10)).unwrap();
    db.put(key(ROWS), "newer").unwrap();
    check(&db, "in the memtable");
    drop(db);
    let db = open();
    check(&db, "replayed");
    // A memtable with a newer key within the stretch has to be stepped through, but its table not.
    db.delete(key(ROWS)).unwrap();
    db.put(key(ROWS / 2), "newer").unwrap();
    assert_eq!(db.iter().count(), 21);
    db.flush().unwrap();
    check(&db, "flushed");
    drop(db);
    check(&open(), "reopened");
}

#[test]
fn a_filter_that_lacks_the_key_does_not_hide_the_range_delete() {
    let (_dir, db) = scratch(Options::new().auto_compaction(false));
    let options = KeyspaceOptions::new().prefix_len(2);
    let keyspace = db.keyspace_with("filtered", options).unwrap();
    keyspace
        .ingest(["aa", "mm1", "zz"].map(|key| (key, "")))
        .unwrap();
    // The memtable and then the table that come with the range delete span the key, and lack it.
    keyspace.put("bb", "").unwrap();
    keyspace.delete_range("c".."x").unwrap();
    keyspace.put("yy", "").unwrap();
    for _ in 0..2 {
        assert_eq!(keyspace.get("mm1").unwrap(), None);
        assert_eq!(keyspace.multi_get(["mm1"; 20]).unwrap(), vec![None; 20]);
        assert_eq!(keyspace.prefix("mm").count(), 0);
        let steps = keyspace.explain("mm1").unwrap().steps;
        assert_eq!(steps.last().unwrap().outcome, Outcome::RangeDeleted);
        keyspace.flush().unwrap();
    }
}

#[test]
fn compaction_moves_no_key_to_the_other_side_of_a_range_delete() {
    for holds_snapshot in [false, true] {
        let dir = TempDir::new().unwrap();
        let open = || open_stepped(Options::new().auto_compaction(false), &dir);
        let db = open();
        db.ingest([("a", "old"), ("b", "old")]).unwrap();
        let snapshot = holds_snapshot.then(|| db.snapshot());
        db.delete_range(..).unwrap();
        db.put("b", "new").unwrap();
        db.compact().unwrap();
        db.put("c", "new").unwrap();
        db.compact().unwrap();
        assert_eq!(keys_of(db.iter()), [b"b", b"c"]);
        if let Some(snapshot) = snapshot {
            assert_eq!(keys_of(snapshot.iter(&db)), [b"a", b"b"]);
        }
        drop(db);

        let db = open();
        assert_eq!(keys_of(db.iter()), [b"b", b"c"]);
        db.compact().unwrap();
        assert_eq!(keys_of(db.iter()), [b"b", b"c"]);
        assert_eq!(
            (db.stats().range_tombstones, db.verify().unwrap().entries),
            (0, 2)
        );
    }
}

#[test]
fn a_compaction_whose_inputs_are_discarded_meanwhile_brings_nothing_back() {
    for first_kept in [100, 50] {
        let (disk, options) = (SimDisk::default(), Options::new().auto_compaction(false));
        let db = disk.open_store(&options, "/store").unwrap();
        for numbers in [0..50, 50..100, 0..50, 50..100] {
            db.ingest(numbers.map(|it| (key(it), "value"))).unwrap();
        }
        let (other, has_run) = (db.clone(), AtomicBool::new(false));
        disk.set_hook(move |_, step| {
            let is_table = step.path.extension().is_some_and(|it| it == "table");
            if step.op == Op::Sync && is_table && !has_run.swap(true, Relaxed) {
                other.delete_range(..key(first_kept)).unwrap();
                other.flush().unwrap();
                compaction_step(&other).unwrap();
                let stats = other.stats();
                assert_eq!(stats.total().entries, 2 * (100 - first_kept));
                assert_eq!(stats.range_tombstones, 0);
            }
            None
        });
        db.compact().unwrap();
        disk.clear_hook();
        let kept: Vec<_> = (first_kept..100).map(key).collect();
        assert_eq!(keys_of(db.iter()), kept);
        let tables = db.verify().unwrap().tables as usize;
        let files = disk.files("/store").into_keys();
        assert_eq!(
            files.filter(|name| name.ends_with(".table")).count(),
            tables
        );
        drop(db);
        assert_eq!(
            keys_of(disk.open_store(&options, "/store").unwrap().iter()),
            kept
        );
    }
}

/// Takes 10,000 `step`s, and returns the bytes written in each quarter of them.
fn quarters(disk: &SimDisk, db: &Db, mut step: impl FnMut(u64)) -> [u64; 4] {
    [0, 1, 2, 3].map(|quarter| {
        let before = disk.bytes_written();
        for number in quarter * 2500..(quarter + 1) * 2500 {
            step(number);
            if number % 100 == 0 {
                db.wait_for_compaction().unwrap();
            }
        }
        disk.bytes_written() - before
    })
}

#[test]
fn ten_thousand_range_deletes_stay_level_and_are_retired() {
    let disk = SimDisk::default();
    let db = disk.open_store(&sized(128 << 10), "/store").unwrap();
    db.ingest((0..100_000).map(|it| (key(it), ""))).unwrap();
    let mut most = 0;
    let written = quarters(&disk, &db, |number| {
        let first = number * 7919 % 10_000 * 10;
        db.delete_range(key(first)..key(first + 2)).unwrap();
        if number % 50 == 0 {
            most = most.max(db.stats().range_tombstones);
        }
    });
    assert!(
        written[3] < 2 * written[1] && most < 4000,
        "{written:?}, {most}"
    );
    assert_eq!(db.iter().count(), 80_000);
    db.compact().unwrap();
    assert_eq!(db.stats().range_tombstones, 0);
    assert_eq!(db.verify().unwrap().entries, 80_000);
}

#[test]
fn a_get_among_ten_thousand_live_range_deletes_reads_one_block() {
    let (_dir, db) = scratch(Options::new().auto_compaction(false));
    db.ingest((0..30_000).map(|it| (key(it), ""))).unwrap();
    for first in (0..30_000).step_by(3) {
        db.delete_range(key(first)..key(first + 1)).unwrap();
    }
    for _ in 0..2 {
        let before = db.stats();
        assert_eq!(before.range_tombstones, 10_000);
        for number in 0..30_000 {
            assert_eq!(db.contains_key(key(number)).unwrap(), number % 3 > 0);
        }
        assert!(db.stats().since(&before).total().blocks_read <= 30_000);
        db.flush().unwrap();
    }
}

#[test]
fn a_log_that_is_cut_from_the_front_stays_level() {
    const KEPT: u64 = 500;
    for options in [sized(128 << 10), Options::new()] {
        let disk = SimDisk::default();
        let db = disk.open_store(&options, "/store").unwrap();
        let written = quarters(&disk, &db, |number| {
            let first = number.saturating_sub(KEPT);
            db.delete_range(..key(first)).unwrap();
            db.put(key(number), filler::<300>()).unwrap();
            if number % 20 == 0 {
                let before = db.stats();
                assert_eq!(db.first_key_value().unwrap().unwrap().0, key(first));
                let cost = db.stats().since(&before);
                assert!(cost.scan_entries_skipped < 50, "{number}: {cost:?}");
                assert!(cost.range_tombstones < 20, "{number}: {cost:?}");
                assert!(cost.total().bytes < 4 * KEPT * 316, "{number}: {cost:?}");
            }
        });
        assert!(written.iter().all(|&it| it < 4 * 2500 * 316), "{written:?}");
    }
}

#[test]
fn a_scan_passes_nested_range_deletes_in_one_jump() {
    const ROWS: u64 = 10_000;
    for is_forward in [true, false] {
        let dir = TempDir::new().unwrap();
        let db = Db::open(&dir).unwrap();
        (0..ROWS).for_each(|number| db.put(key(number), "value").unwrap());
        for deleted in (100..ROWS).step_by(100) {
            let before = db.stats();
            let (row, expected) = if is_forward {
                db.delete_range(..key(deleted)).unwrap();
                (db.first_key_value(), deleted)
            } else {
                db.delete_range(key(ROWS - deleted)..).unwrap();
                (db.last_key_value(), ROWS - deleted - 1)
            };
            assert_eq!(row.unwrap().unwrap().0, key(expected));
            // A scan steps over 8 entries before each jump.
            let skipped = db.stats().since(&before).scan_entries_skipped;
            assert!(skipped <= 8, "{deleted}: {skipped}");
        }
    }
}
