//! The heap.

use std::sync::Arc;

use naydb::unstable::{OsFileSystem, open_with};
use naydb::{FilterBits, Options, ReadMode};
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
    fn the_block_cache_keeps_to_its_size() {
        fill_the_cache();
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

fn fill_the_cache() {
    const CACHE_BYTES: usize = 1 << 20;
    let dir = TempDir::new().unwrap();
    let db = Options::new()
        .read_mode(ReadMode::Pread)
        .cache_bytes(CACHE_BYTES)
        .open(&dir)
        .unwrap();
    (0..10_000).for_each(|number| db.put(key(number), [0; 1000]).unwrap());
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
