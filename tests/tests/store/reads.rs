//! What reads ask of the device and of the heap.

use naydb::{Options, ReadMode};
use naydb_tests::sim::SimDisk;
use naydb_tests::values::filler;
use tempfile::TempDir;

use crate::support::{key, noise, open_stepped};

#[test]
fn multi_get_reads_each_block_once_with_or_without_a_cache() {
    for cache_bytes in [0, 1 << 20] {
        let (disk, options) = (
            SimDisk::default(),
            Options::new().read_mode(ReadMode::Pread),
        );
        let db = disk
            .open_store(&options.cache_bytes(cache_bytes), "/db")
            .unwrap();
        let keys: Vec<_> = (0..20u8).map(|number| [number]).collect();
        // Each value fills a block of its own.
        keys.iter()
            .for_each(|key| db.put(key, filler::<5000>()).unwrap());
        db.flush().unwrap();
        assert!(db.contains_key(keys[0]).unwrap());

        let before = disk.steps();
        assert!(
            db.multi_get(&keys[1..])
                .unwrap()
                .iter()
                .all(Option::is_some)
        );
        assert_eq!(
            disk.steps() - before,
            19,
            "with {cache_bytes} bytes of cache"
        );
    }
}

#[test]
fn a_scan_of_keys_reads_no_large_value() {
    const VALUE_BYTES: usize = 100_000;
    let disk = SimDisk::default();
    let options = Options::new().read_mode(ReadMode::Pread).cache_bytes(0);
    let db = disk.open_store(&options, "/store").unwrap();
    for number in 0..50 {
        db.put(key(number), filler::<VALUE_BYTES>()).unwrap();
    }
    db.flush().unwrap();
    db.get(key(0)).unwrap();
    // With `pread`, whatever is read is first allocated.
    let most_held = |scan: &dyn Fn() -> usize| {
        allocation_counter::measure(|| assert_eq!(scan(), 50)).bytes_max as usize
    };
    assert!(most_held(&|| db.iter().map(Result::unwrap).count()) > VALUE_BYTES);
    assert!(most_held(&|| db.iter().keys().map(Result::unwrap).count()) < VALUE_BYTES / 2);
    assert!(most_held(&|| db.iter().keys().rev().map(Result::unwrap).count()) < VALUE_BYTES / 2);
}

#[test]
fn get_with_and_a_cursor_allocate_nothing_for_a_row() {
    const ROWS: u64 = 6000;
    let dir = TempDir::new().unwrap();
    let db = open_stepped(Options::new().auto_compaction(false), &dir);
    // Too long to be kept inline, in two runs and the memtable.
    let long_key = |number| [key(0), key(0), key(number)];
    for third in 0..3 {
        db.flush().unwrap();
        for number in (third..ROWS).step_by(3) {
            db.put(long_key(number).as_flattened(), filler::<200>())
                .unwrap();
        }
    }
    let mut cursor = db.cursor();
    let mut read_all = || {
        for number in 0..ROWS {
            let len = db.get_with(long_key(number).as_flattened(), <[u8]>::len);
            assert_eq!(len.unwrap(), Some(200));
        }
        (0..ROWS).for_each(|_| assert!(cursor.next().unwrap().is_some()));
        assert!(cursor.next().unwrap().is_none());
        (0..ROWS).for_each(|_| assert!(cursor.prev().unwrap().is_some()));
        assert!(cursor.prev().unwrap().is_none());
    };
    // The first pass opens the tables and grows the buffers.
    read_all();
    let allocations = allocation_counter::measure(read_all).count_total;
    assert!(allocations < 20, "{allocations}");
    // An iterator's rows cost allocations only if they are kept.
    let dropped = allocation_counter::measure(|| db.iter().for_each(drop)).count_total;
    assert!(dropped < 50, "{dropped}");
    let kept = allocation_counter::measure(|| drop(Vec::from_iter(db.iter()))).count_total;
    assert!(kept >= ROWS, "an allocation must show");
}

#[test]
fn approximate_bytes_is_near_the_truth() {
    const ROWS: u64 = 40_000;
    let dir = TempDir::new().unwrap();
    let db = open_stepped(Options::new().table_bytes(1 << 20), &dir);
    let value_len = |number| if number < ROWS / 2 { 100 } else { 400 };
    let check = |stage: &str| {
        for (first, end) in [(0, ROWS), (0, 4000), (15_000, 25_000), (31_000, 34_000)] {
            let truth: usize = (first..end).map(|it| 16 + value_len(it)).sum();
            let ratio = db.approximate_bytes(key(first)..key(end)).unwrap() as f64 / truth as f64;
            assert!(
                (0.75..1.3).contains(&ratio),
                "{stage}, {first}..{end}: {ratio}"
            );
        }
        assert_eq!(db.approximate_bytes(key(ROWS)..).unwrap(), 0, "{stage}");
        assert_eq!(db.approximate_bytes(key(9)..key(5)).unwrap(), 0, "{stage}");
    };
    for number in (0..ROWS).map(|it| it * 7919 % ROWS) {
        db.put(key(number), noise(number, value_len(number)))
            .unwrap();
    }
    check("in the memtable");
    db.flush().unwrap();
    check("in tables");
}
