//! Deletes the first nine tenths of a keyspace with one call.

use naydb::{Db, Options};
use tempfile::TempDir;

use crate::support::{bytes_in, key, noise, open_stepped, sized};

#[derive(Debug)]
struct Purge {
    /// By flush and compaction, over the purged keys and values.
    written: f64,
    /// The whole store, over the keys and values that are left.
    space: f64,
    /// By `first_key_value`: before, straight after, and once the store has settled.
    skipped: [u64; 3],
}

fn purge(options: Options, rows: u64, value_len: usize, is_random: bool) -> Purge {
    let dir = TempDir::new().unwrap();
    let db = open_stepped(options, &dir);
    let (mut numbers, value): (Vec<_>, _) = ((0..rows).collect(), |seed| noise(seed, value_len));
    if is_random {
        fastrand::Rng::with_seed(1).shuffle(&mut numbers);
    }
    for numbers in numbers.chunks(rows as usize / 100) {
        numbers
            .iter()
            .for_each(|&it| db.put(key(it), value(it)).unwrap());
        db.wait_for_compaction().unwrap();
    }
    let (purged, row_bytes) = (rows / 10 * 9, 16.0 + value_len as f64);
    let (before, at_first) = (db.stats(), skipped_to(&db, 0));
    db.delete_range(..key(purged)).unwrap();
    db.put(key(rows - 1), value(rows)).unwrap();
    let at_once = skipped_to(&db, purged);
    db.wait_for_compaction().unwrap();
    let upkeep = db.stats().since(&before).upkeep;
    let purge = Purge {
        written: (upkeep.flush_bytes + upkeep.compaction_bytes) as f64 / purged as f64 / row_bytes,
        space: bytes_in(dir.path(), "") as f64 / (rows - purged) as f64 / row_bytes,
        skipped: [at_first, at_once, skipped_to(&db, purged)],
    };
    assert_eq!(db.iter().count() as u64, rows - purged);
    purge
}

fn skipped_to(db: &Db, first: u64) -> u64 {
    let before = db.stats();
    assert_eq!(db.first_key_value().unwrap().unwrap().0, key(first));
    db.stats().since(&before).scan_entries_skipped
}

fn check(rows: u64, options: impl Fn() -> Options) {
    let mut purges = Vec::new();
    for (value_len, is_random) in [(100, false), (100, true), (1000, false), (1000, true)] {
        let purge = purge(options(), rows, value_len, is_random);
        println!("values of {value_len} bytes, random order: {is_random}: {purge:.4?}");
        purges.push(purge);
    }
    for purge in purges {
        // At worst the tenth that is left is flushed and then compacted.
        assert!(purge.written < 2.0 / 9.0 && purge.space < 2.0, "{purge:?}");
        assert!(purge.skipped.iter().all(|&it| it < 50), "{purge:?}");
    }
}

#[test]
fn a_purge_rewrites_only_what_is_left_and_returns_the_space() {
    check(1_000_000 / 50, || sized((64 << 20) / 50));
}

#[test]
#[ignore = "writes gigabytes"]
fn a_purge_of_900_000_in_a_million_does_so_with_the_default_options() {
    check(1_000_000, Options::new);
}
