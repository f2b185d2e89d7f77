//! How load time, open time and heap grow with the store. Times are printed, not asserted.
//!
//! ```text
//! NAYDB_KEYS=5000000,50000000 cargo test --release -p naydb-tests --test resources scale -- --ignored --nocapture
//! ```
//!
//! The store goes in the system's temporary directory, and needs 300 bytes of it for each key.

use std::time::Instant;

use naydb::{Db, Options, ReadMode};
use tempfile::TempDir;

use crate::{HEAP, key, peak_heap_of, settle};

const SAMPLED_KEYS: u64 = 100_000;

fn value(number: u64) -> [u8; 100] {
    let mut bytes = [0; 100];
    fastrand::Rng::with_seed(number).fill(&mut bytes);
    bytes
}

#[test]
#[ignore = "loads millions of keys; run it alone"]
fn the_heap_stays_under_three_bytes_a_key() {
    for keys in std::env::var("NAYDB_KEYS")
        .as_deref()
        .unwrap_or("5000000")
        .split(',')
    {
        let keys = keys
            .parse()
            .expect("NAYDB_KEYS is a list of counts, such as 5000000,50000000");
        let dir = TempDir::new().unwrap();
        load(&dir, keys);
        for mode in [ReadMode::Mmap, ReadMode::Pread] {
            reopen(&dir, keys, mode);
        }
    }
}

fn load(dir: &TempDir, keys: u64) {
    let db = Db::open(dir).unwrap();
    let (start, written_before) = (Instant::now(), bytes_written());
    let peak = peak_heap_of(|| {
        (0..keys).for_each(|number| db.put(key(number), value(number)).unwrap());
        settle(&db);
    });
    let seconds = start.elapsed().as_secs_f64();
    let tables: Vec<_> = db.stats().levels.iter().map(|level| level.tables).collect();
    println!(
        "{keys} keys: {:.1} bytes a key on disk, tables by level {tables:?}",
        db.total_disk_bytes() as f64 / keys as f64
    );
    println!(
        "  load and settle: {seconds:.1} s, {:.2} us a key, peak heap {} MiB",
        seconds * 1e6 / keys as f64,
        peak >> 20
    );
    if let Some((after, before)) = bytes_written().zip(written_before) {
        let times = (after - before) as f64 / (keys * (16 + 100)) as f64;
        println!("  written to logs and tables: {times:.1} times the data");
    }
}

/// By this process so far, where the system tells.
fn bytes_written() -> Option<u64> {
    let counts = std::fs::read_to_string("/proc/self/io").ok()?;
    counts
        .lines()
        .find_map(|line| line.strip_prefix("wchar: ")?.parse().ok())
}

fn reopen(dir: &TempDir, keys: u64, mode: ReadMode) {
    let before = HEAP.current_usage();
    let start = Instant::now();
    let db = Options::new()
        .read_mode(mode)
        .cache_bytes(0)
        .open(dir)
        .unwrap();
    let open_ms = start.elapsed().as_secs_f64() * 1e3;

    // Tables load their fences and filters on first use, so use them all.
    for table in db.tables() {
        db.inspect_table(table.number).unwrap();
    }
    for number in (0..keys).step_by(keys.div_ceil(SAMPLED_KEYS) as usize) {
        assert_eq!(db.get(key(number)).unwrap().unwrap(), value(number));
        assert_eq!(db.get(key(number + keys)).unwrap(), None);
    }
    let heap = HEAP.current_usage() - before - db.stats().memtable.filter_bytes as usize;
    let per_key = heap as f64 / keys as f64;
    println!(
        "  {mode:?}: open {open_ms:.1} ms, heap beyond memtables and cache {per_key:.2} bytes a key"
    );
    assert!(per_key <= 3.0);
}
