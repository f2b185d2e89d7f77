//! The heap.

use std::sync::Arc;
use std::sync::mpsc;
use std::thread;

use naydb::unstable::{OsFileSystem, open_with};
use naydb::{Compression, Db, FilterBits, KeyspaceOptions, Options, ReadMode};
use naydb_tests::values::filler;
use rusty_fork::rusty_fork_test;
use tempfile::TempDir;

use crate::{HEAP, key, peak_heap_of, settle};

rusty_fork_test! {
    #[test]
    fn an_absent_key_or_a_short_value_costs_no_allocation() {
        lookups_allocate_nothing();
    }

    #[test]
    fn loading_and_compacting_stay_near_the_memory_budget() {
        load_and_compact(40_000, 1 << 20);
    }

    #[test]
    #[ignore = "writes gigabytes"]
    fn loading_and_compacting_500_000_long_keys_stay_near_the_memory_budget() {
        load_and_compact(500_000, 8 << 20);
    }

    #[test]
    fn the_fences_of_long_keys_that_compress_take_little_memory() {
        write_and_open_a_table_of_long_keys();
    }

    #[test]
    fn the_cache_keeps_to_its_size() {
        fill_the_cache();
    }

    #[test]
    fn a_forgotten_transaction_holds_no_growing_memory() {
        forget_a_transaction();
    }

    #[test]
    fn an_ingestion_is_written_once_in_bounded_memory_beside_a_writer() {
        ingest_beside_a_writer();
    }
}

fn lookups_allocate_nothing() {
    let dir = TempDir::new().unwrap();
    // Without background threads, whose allocations would count too.
    let options = Options::new().filter_bits(FilterBits::Uniform(4.0));
    let db = open_with(&options, Arc::new(OsFileSystem), dir.path(), false).unwrap();
    for number in 0..7000 {
        db.put(key(number), [0; 16]).unwrap();
        if number % 2000 == 1999 {
            settle(&db);
        }
    }
    db.put("long", [0; 1000]).unwrap();
    // A thread's first lookup sets up its counters.
    db.get("first").unwrap();

    let lookups = || {
        (0..20_000)
            .for_each(|number| assert_eq!(db.get(key(number)).unwrap().is_some(), number < 7000))
    };
    assert_eq!(peak_heap_of(lookups), 0);
    assert!(
        db.stats().total().false_positives > 100,
        "absent keys must reach blocks too"
    );
    assert_eq!(
        peak_heap_of(|| drop(db.get("long").unwrap())),
        1000,
        "an allocation must show"
    );
}

/// Filters are built from hashes, so keys of 1 KiB must not pile up in memory.
fn load_and_compact(keys: u64, memtable_bytes: usize) {
    // A flush and a compaction each buffer 2 MiB of a table, in a vector that doubles.
    const TABLE_BUFFERS: usize = 12 << 20;
    let dir = TempDir::new().unwrap();
    let db = Options::new()
        .memtable_bytes(memtable_bytes)
        .open(&dir)
        .unwrap();
    let peak = peak_heap_of(|| {
        (0..keys).for_each(|number| db.put(key(number).repeat(64), "").unwrap());
        db.compact().unwrap();
    });
    println!("{peak} bytes of heap for {keys} keys and memtables of {memtable_bytes} bytes");
    // Three memtables, whose arenas grow by doubling.
    assert!(peak < 6 * memtable_bytes + TABLE_BUFFERS);
    assert_eq!(db.approximate_len(), keys);
}

/// Each key fills a block and differs from the one before only at its end, so its separator is as long.
fn write_and_open_a_table_of_long_keys() {
    const KEYS: u16 = 512;
    const KEY_BYTES: usize = 32 << 10;
    let long_key = |number: u16| {
        let [high, low] = number.to_be_bytes();
        [vec![high; KEY_BYTES], vec![low]].concat()
    };
    let dir = TempDir::new().unwrap();
    let db = Db::open(&dir).unwrap();
    let options = KeyspaceOptions::new().compression(Compression::Lz4);
    let keyspace = db.keyspace_with("long", options).unwrap();
    let peak = peak_heap_of(|| {
        let pairs = (0..KEYS).map(|number| (long_key(number), ""));
        keyspace.ingest(pairs).unwrap();
        for number in [0, 255, 256, KEYS - 1, KEYS] {
            let is_there = keyspace.contains_key(long_key(number)).unwrap();
            assert_eq!(is_there, number < KEYS);
        }
    });
    assert!(peak < usize::from(KEYS) * KEY_BYTES / 4, "{peak}");
}

fn fill_the_cache() {
    const CACHE_BYTES: usize = 1 << 20;
    let dir = TempDir::new().unwrap();
    let db = Options::new()
        .read_mode(ReadMode::Pread)
        .cache_bytes(CACHE_BYTES)
        .open(&dir)
        .unwrap();
    (0..10_000).for_each(|number| db.put(key(number), filler::<1000>()).unwrap());
    settle(&db);
    let before = HEAP.current_usage();
    (0..10_000).for_each(|number| assert!(db.contains_key(key(number)).unwrap()));
    assert_eq!(db.iter().count(), 10_000);
    let cached = HEAP.current_usage() - before;
    assert!(
        (CACHE_BYTES / 2..CACHE_BYTES * 11 / 10).contains(&cached),
        "{cached}"
    );
}

fn forget_a_transaction() {
    let dir = TempDir::new().unwrap();
    let options = Options::new().memtable_bytes(1 << 20);
    let db = open_with(&options, Arc::new(OsFileSystem), dir.path(), false).unwrap();
    let mut forgotten = db.transaction();
    assert_eq!(forgotten.iter(&db).count(), 0);
    let heap_after = |rounds| {
        for _ in 0..rounds {
            for number in 0..5000 {
                db.put(key(number), [0; 50]).unwrap();
                let swap = |tx: &mut naydb::Transaction| {
                    let value = tx.get(&db, key(number))?.unwrap();
                    tx.put(&db, key(number), value);
                    Ok(())
                };
                db.transact(swap).unwrap();
            }
            db.delete_range(..).unwrap();
        }
        db.compact().unwrap();
        HEAP.current_usage()
    };
    let (early, late) = (heap_after(2), heap_after(10));
    // Less than a byte for each write.
    assert!(late < early + 100_000, "{early}, then {late}");
    forgotten.put(&db, "late", "");
    assert!(matches!(
        forgotten.commit(),
        Err(naydb::Error::Conflict { .. })
    ));
}

fn ingest_beside_a_writer() {
    const PAIRS: u64 = 600_000;
    const PAIRS_FOR_A_PUT: u64 = 1000;
    let dir = TempDir::new().unwrap();
    let db = Options::new().open(&dir).unwrap();
    // The source waits for the writer, so an ingestion that held it up would never end.
    let (sender, receiver) = mpsc::sync_channel(0);
    let peak = peak_heap_of(|| {
        thread::scope(|scope| {
            let writer = db.clone();
            scope.spawn(move || {
                receiver
                    .iter()
                    .for_each(|it| writer.put(key(it), "").unwrap())
            });
            let pairs = (0..PAIRS).map(move |number| {
                if number % PAIRS_FOR_A_PUT == 0 {
                    sender.send(number).unwrap();
                }
                (u128::from(number).to_be_bytes(), filler::<100>())
            });
            db.ingest(pairs).unwrap();
        });
    });
    db.wait_for_compaction().unwrap();
    let upkeep = db.stats().upkeep;
    let written = (upkeep.flush_bytes + upkeep.compaction_bytes) as f64 / (PAIRS * 116) as f64;
    println!("{written:.3} times its data, with {peak} bytes of heap");
    assert!((0.8..=1.15).contains(&written) && peak < 24 << 20);
    assert_eq!(db.iter().count() as u64, PAIRS + PAIRS / PAIRS_FOR_A_PUT);
}
