//! Loads of real programs, each held to a count of the entries visited or the bytes written.

mod large_values;
mod range_deletes;
mod snapshots;
mod transactions;
mod upkeep;

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use naydb::unstable::{compaction_step, flush_step};
use naydb::{Compression, Db, Options, ReadMode};
use naydb_tests::sim::SimDisk;
use naydb_tests::values::{filler, noise};
use tempfile::TempDir;

use crate::support::{Unsynced, bytes_in, eventually, open_stepped, open_unsynced, scratch, sized};

fn random(number: u64) -> [u8; 16] {
    let hash = ohbf::hash(&number.to_le_bytes());
    (u128::from(hash) << 64 | u128::from(number)).to_be_bytes()
}

fn ascending(number: u64) -> [u8; 16] {
    u128::from(number).to_be_bytes()
}

/// What a store without threads writes for `load`, logs included, over the bytes that `load` says
/// it was given. Upkeep keeps up, as the threads would.
fn amplification(options: Options, load: impl FnOnce(&Db, &dyn Fn()) -> u64) -> f64 {
    let disk = SimDisk::default();
    let db = disk.open_store(&options, "/store").unwrap();
    let data_bytes = load(&db, &|| db.wait_for_compaction().unwrap());
    db.wait_for_compaction().unwrap();
    disk.bytes_written() as f64 / data_bytes as f64
}

/// Eight memtables and a bit, like three million keys with the default options.
fn load_of_puts(extra: &[&[u8]], key: fn(u64) -> [u8; 16]) -> f64 {
    const KEYS: u64 = 94_000;
    amplification(sized(2 << 20), |db, keep_up| {
        for number in 0..KEYS {
            db.put(key(number + 1), filler::<100>()).unwrap();
            if number % 1000 == 0 {
                extra
                    .iter()
                    .for_each(|key| db.put(key, number.to_le_bytes()).unwrap());
                keep_up();
            }
        }
        KEYS * 116
    })
}

#[test]
fn loads_write_their_data_few_times() {
    let ends: [&[u8]; 2] = [&[], &[0xFF]];
    for (extra, key, most) in [
        (&[][..], random as fn(u64) -> _, 3.5),
        (&[], ascending, 2.3),
        (&ends, ascending, 3.0),
    ] {
        let written = load_of_puts(extra, key);
        assert!(written <= most, "{written} against {most}");
    }
}

#[test]
fn a_long_ascending_load_with_small_tables_is_not_rewritten() {
    let written = amplification(
        Options::new()
            .memtable_bytes(1 << 20)
            .table_bytes(256 << 10),
        |db, keep_up| {
            for number in 0..200_000 {
                db.put(ascending(number), filler::<100>()).unwrap();
                if number % 1000 == 0 {
                    keep_up();
                }
            }
            assert!(db.stats().total().bits_per_key().unwrap() < 12.5);
            200_000 * 116
        },
    );
    assert!(written <= 2.3, "{written}");
}

#[test]
fn updates_of_small_records_leave_the_large_ones_beside_them_alone() {
    let (_dir, db) = scratch(Options::new());
    let key = |item: u64, kind: &str| format!("{item:08}/{kind}");
    for item in 0..400 {
        db.put(key(item, "blob"), filler::<100_000>()).unwrap();
        db.put(key(item, "meta"), filler::<32>()).unwrap();
    }
    db.flush().unwrap();
    let before = db.stats();
    for update in 0..200_000 {
        db.put(key(update * 7 % 400, "meta"), filler::<32>())
            .unwrap();
        if update % 10_000 == 0 {
            db.flush().and_then(|()| db.wait_for_compaction()).unwrap();
        }
    }
    let upkeep = db.stats().since(&before).upkeep;
    assert!(
        upkeep.flush_bytes + upkeep.compaction_bytes < 200_000 * 45 / 10,
        "{upkeep:?}"
    );
}

#[test]
fn a_queue_costs_the_same_for_every_item_at_either_end_and_under_a_prefix() {
    const ITEMS: u64 = 20_000;
    for (backlog, queues, is_backwards) in [
        (0, 1, false),
        (0, 1, true),
        (3000, 5, false),
        (3000, 5, true),
    ] {
        let (_dir, db) = scratch(sized(1 << 20));
        let key = |queue: u64, item: u64| {
            let item = if is_backwards { !item } else { item };
            [queue, item].map(u64::to_be_bytes).concat()
        };
        for item in 0..backlog + ITEMS / queues {
            for queue in 0..queues {
                db.put(key(queue, item), filler::<50>()).unwrap();
                let Some(oldest) = item.checked_sub(backlog) else {
                    continue;
                };
                let mut rows = db.prefix(queue.to_be_bytes());
                let head = if is_backwards {
                    rows.next_back()
                } else {
                    rows.next()
                };
                assert_eq!(head.unwrap().unwrap().0, key(queue, oldest));
                db.delete(key(queue, oldest)).unwrap();
            }
        }
        let skipped = db.stats().scan_entries_skipped;
        assert!(skipped < 20 * ITEMS, "{skipped} with {backlog} waiting");
    }
}

#[test]
fn scans_that_jump_over_deleted_keys_miss_none_that_came_back() {
    let (_dir, db) = scratch(sized(256 << 10));
    let (mut rng, mut model) = (fastrand::Rng::with_seed(1), BTreeMap::new());
    let mut then = (db.snapshot(), model.clone());
    for round in 0..20_000u32 {
        let key = rng.u16(..600).to_be_bytes();
        if rng.u8(..30) == 0 {
            db.put(key, round.to_le_bytes()).unwrap();
            model.insert(key, round);
        } else {
            db.delete(key).unwrap();
            model.remove(&key);
        }
        if round % 97 == 0 {
            then = (db.snapshot(), model.clone());
        }
        let from = rng.u16(..600).to_be_bytes();
        let (rows, model) = match rng.u8(..4) {
            0 => (
                [then.0.range(&db, from..), then.0.range(&db, ..from)],
                &then.1,
            ),
            _ => ([db.range(from..), db.range(..from)], &model),
        };
        let [mut after, mut before] = rows.map(|rows| rows.map(|row| row.unwrap().0.to_vec()));
        assert_eq!(
            after.next(),
            model.range(from..).next().map(|(key, _)| key.to_vec())
        );
        assert_eq!(
            before.next_back(),
            model.range(..from).next_back().map(|(key, _)| key.to_vec())
        );
    }
}

#[test]
fn an_idle_store_gives_deleted_space_back_whatever_the_sizes_of_the_values() {
    type Sizes = fn(u64) -> (usize, bool);
    // The size of each value, and whether it is deleted.
    let loads: [(u64, Sizes); 3] = [
        (6000, |number| (4000, number % 20 != 0)),
        (20_000, |number| (20, number < 19_000)),
        (20_000, |number| {
            if number % 2000 == 7 {
                (2 << 20, true)
            } else {
                (100, false)
            }
        }),
    ];
    thread::scope(|scope| {
        for (load, reopens) in loads
            .into_iter()
            .flat_map(|load| [(load, false), (load, true)])
        {
            scope.spawn(move || {
                let ((keys, sizes), options) = (load, Options::new().memtable_bytes(6 << 20));
                let (dir, mut db) = scratch(options.clone());
                let mut live = 0;
                for number in 0..keys {
                    db.put(random(number), vec![0; sizes(number).0]).unwrap();
                }
                for number in 0..keys {
                    match sizes(number) {
                        (_, true) => db.delete(random(number)).unwrap(),
                        (len, false) => live += 16 + len as u64,
                    }
                }
                if reopens {
                    drop(db);
                    db = open_unsynced(options, &dir);
                }
                eventually(|| bytes_in(dir.path(), "") <= 2 * live);
                db.first_key_value().unwrap();
                assert!(db.stats().scan_entries_skipped < 100);
            });
        }
    });
}

#[test]
fn an_idle_settled_store_does_no_io_even_after_a_reopen() {
    let disk = SimDisk::default();
    for keys in [20_000, 0] {
        let db = disk
            .open_threaded_store(&sized(256 << 10), "/store")
            .unwrap();
        if keys > 0 {
            (0..keys).for_each(|number| db.put(random(number), filler::<50>()).unwrap());
            let settle = || db.flush().and_then(|()| db.wait_for_compaction()).unwrap();
            settle();
            // A late compaction merges everything, and the test needs runs that could be merged.
            if db.stats().total().runs == 1 {
                db.put(random(keys), filler::<50>()).unwrap();
                settle();
            }
            // The threads may still be making a log.
            thread::sleep(Duration::from_millis(1100));
            assert!(db.stats().total().runs > 1);
        }
        let steps = disk.steps();
        thread::sleep(Duration::from_millis(2500));
        assert_eq!(disk.steps(), steps);
    }
}

#[test]
fn a_retention_window_takes_little_more_than_itself() {
    const WINDOW: u64 = 8000;
    let dir = TempDir::new().unwrap();
    let db = open_stepped(sized(2 << 20), &dir);
    for number in 0..10 * WINDOW {
        db.put(ascending(number), filler::<1000>()).unwrap();
        if let Some(oldest) = number.checked_sub(WINDOW) {
            db.delete(ascending(oldest)).unwrap();
        }
        if number % 200 == 0 {
            while flush_step(&db).unwrap() || compaction_step(&db).unwrap() {
                assert!(bytes_in(dir.path(), ".table") <= 2 * WINDOW * 1016);
            }
        }
    }
    let upkeep = db.stats().upkeep;
    assert!(
        upkeep.compaction_bytes < upkeep.flush_bytes / 2,
        "{upkeep:?}"
    );
}

#[test]
fn writers_go_on_while_compact_is_in_the_middle_of_a_step() {
    let dir = TempDir::new().unwrap();
    let (entered, inside) = mpsc::channel();
    let may_go_on = Arc::new(AtomicBool::new(false));
    let gate = may_go_on.clone();
    let hook = move || {
        if thread::current().name() == Some("compact") && entered.send(()).is_ok() {
            eventually(|| gate.load(SeqCst));
        }
    };
    let db = Unsynced(Arc::new(hook)).open_store(Options::new().memtable_bytes(64 << 10), &dir);
    let (large, other) = (db.keyspace("large").unwrap(), db.keyspace("other").unwrap());
    (0..10_000).for_each(|number| large.put(random(number), filler::<100>()).unwrap());
    db.flush().and_then(|()| db.wait_for_compaction()).unwrap();

    thread::scope(|scope| {
        let compact = thread::Builder::new().name("compact".into());
        let compact = compact.spawn_scoped(scope, || large.compact()).unwrap();
        // The background thread may take the only step itself.
        while inside.recv_timeout(Duration::from_millis(10)).is_err() && !compact.is_finished() {}
        for keyspace in [&other, &large] {
            (10_000..20_000)
                .for_each(|number| keyspace.put(random(number), filler::<100>()).unwrap());
        }
        may_go_on.store(true, SeqCst);
        compact.join().unwrap().unwrap();
    });
    assert_eq!(
        (large.iter().count(), other.iter().count()),
        (20_000, 10_000)
    );
}

#[test]
fn runs_that_reads_keep_passing_through_are_merged() {
    let (_dir, db) = scratch(Options::new());
    for run in 0..3 {
        (0..1000).for_each(|number| db.put(random(3 * number + run), "").unwrap());
        db.flush().unwrap();
    }
    db.wait_for_compaction().unwrap();
    assert_eq!(db.stats().total().runs, 3);
    (5000..400_000).for_each(|number| assert!(!db.contains_key(random(number)).unwrap()));
    eventually(|| db.stats().total().runs == 1);
}

#[test]
fn a_scan_reads_no_large_value_that_it_does_not_return() {
    for options in [
        Options::new(),
        Options::new()
            .read_mode(ReadMode::Pread)
            .compression(Compression::Lz4),
    ] {
        let (_dir, db) = scratch(options);
        for key in ["b", "d"] {
            db.put(key, noise(0, 10 << 20)).unwrap();
        }
        db.flush().unwrap();
        db.delete("d").unwrap();
        for prefix in ["a", "ba", "c", "d", "e"] {
            assert_eq!(
                (db.prefix(prefix).count(), db.prefix(prefix).rev().count()),
                (0, 0)
            );
        }
        assert_eq!(db.stats().scan_blocks_read, 0);
        assert_eq!(db.last_key_value().unwrap().unwrap().1.len(), 10 << 20);
        assert_eq!(db.stats().scan_blocks_read, 1);
    }
}

#[test]
fn a_thousand_keyspaces_share_their_commits_and_are_rewritten_no_more_than_one() {
    let written = [1, 1000].map(|count| {
        let disk = SimDisk::default();
        let db = disk
            .open_store(&Options::new().memtable_bytes(4 << 20), "/store")
            .unwrap();
        let keyspaces: Vec<_> = (0..count)
            .map(|id| db.keyspace(&id.to_string()).unwrap())
            .collect();
        let before = disk.bytes_written();
        for (number, keyspace) in (0..125_000).zip(keyspaces.iter().cycle()) {
            keyspace.put(random(number), filler::<100>()).unwrap();
            if number % 5000 == 0 {
                db.wait_for_compaction().unwrap();
            }
        }
        disk.bytes_written() - before
    });
    assert!(written[1] < written[0] * 3 / 2, "{written:?}");
}

#[test]
fn cache_hits_and_misses_are_counted() {
    let (_dir, db) = scratch(Options::new().read_mode(ReadMode::Pread));
    db.put("k", "v").and_then(|()| db.flush()).unwrap();
    db.multi_get(["k"]).and_then(|_| db.get("k")).unwrap();
    assert_eq!((db.stats().cache_hits, db.stats().cache_misses), (1, 1));
    // Lookups cache the record, and scans the block.
    (0..3).for_each(|_| drop(db.first_key_value().unwrap()));
    assert_eq!((db.stats().cache_hits, db.stats().cache_misses), (3, 2));
}

#[test]
fn a_queue_costs_the_same_for_a_reader_that_is_behind() {
    const ITEMS: u64 = 10_000;
    for lag in [1, 100] {
        let (_dir, db) = scratch(Options::new());
        (0..ITEMS).for_each(|item| db.put(ascending(item), "").unwrap());
        let mut behind = VecDeque::new();
        for item in 0..ITEMS {
            behind.push_back((item, db.iter()));
            db.delete(db.first_key_value().unwrap().unwrap().0).unwrap();
            if behind.len() > lag {
                let (head, mut rows) = behind.pop_front().unwrap();
                assert_eq!(rows.next().unwrap().unwrap().0, ascending(head));
            }
        }
        let skipped = db.stats().scan_entries_skipped / ITEMS;
        assert!(
            skipped < 20 + 3 * lag as u64,
            "{skipped} an item, {lag} behind"
        );
    }
}

#[test]
fn calls_of_compact_that_overlap_each_return() {
    let (_dir, db) = scratch(sized(64 << 10));
    (0..20_000).for_each(|number| db.put(random(number), filler::<100>()).unwrap());
    let mut calls = 0;
    thread::scope(|scope| {
        let patient = scope.spawn(|| db.compact().unwrap());
        // Each call would start the sweep again if it could, and they go on until the first is back.
        while !patient.is_finished() {
            calls += 1;
            assert!(calls < 200);
            let before = db.stats().upkeep.compaction_bytes;
            scope.spawn(|| db.compact().unwrap());
            while db.stats().upkeep.compaction_bytes == before && !patient.is_finished() {
                thread::yield_now();
            }
        }
    });
    assert_eq!((db.stats().total().runs, db.iter().count()), (1, 20_000));
}
