//! Scans that ask the filters for a prefix.

use std::collections::BTreeSet;
use std::ops::Bound::{self, Excluded, Included, Unbounded};
use std::ops::RangeBounds;

use fastrand::Rng;
use naydb::{Compression, Db, Iter, KeyspaceOptions, Options};
use tempfile::TempDir;

use crate::support::{keys_of, scratch};

fn store(settings: KeyspaceOptions) -> (TempDir, Db) {
    scratch(
        Options::new()
            .auto_compaction(false)
            .default_keyspace(settings),
    )
}

/// The rows of `scans`, and the blocks that they read.
fn cost(db: &Db, scans: impl Iterator<Item = Iter>) -> (usize, u64) {
    let before = db.stats().scan_blocks_read;
    let rows = scans.flatten().map(Result::unwrap).count();
    (rows, db.stats().scan_blocks_read - before)
}

#[test]
fn an_empty_scan_of_a_delimited_prefix_of_any_depth_seldom_reads_a_block() {
    let (_dir, db) = store(KeyspaceOptions::new().prefix_delimiter(b'/'));
    for run in 0..3 {
        for owner in (0..4000).step_by(2) {
            db.put(format!("at://{owner}/post/{run}"), "").unwrap();
        }
        db.flush().unwrap();
    }
    let scans = |first, rest| {
        let prefixes = (first..4000)
            .step_by(2)
            .map(move |it| format!("at://{it}/{rest}"));
        cost(&db, prefixes.map(|prefix| db.prefix(prefix)))
    };
    assert_eq!(
        (scans(0, "").0, scans(0, "post/").0, scans(0, "po").0),
        (6000, 6000, 6000)
    );
    for (rows, blocks) in [scans(1, ""), scans(1, "po"), scans(0, "like/")] {
        assert!(rows == 0 && blocks < 60, "{rows} rows, {blocks} blocks");
    }
}

#[test]
fn a_range_whose_bounds_share_a_prefix_reads_the_same_blocks_as_a_scan_of_the_prefix() {
    let lz4 = || KeyspaceOptions::new().compression(Compression::Lz4);
    for settings in [lz4().prefix_len(8), lz4().prefix_delimiter(b':')] {
        let (_dir, db) = store(settings);
        for run in 0..6 {
            for user in (run..3000).step_by(6) {
                db.put(format!("{user:07}:5"), "").unwrap();
            }
            db.flush().unwrap();
        }
        let (users, at) = (|| 0..3000, |user, rest| format!("{user:07}:{rest}"));
        let by_prefix = cost(&db, users().map(|it| db.prefix(at(it, ""))));
        let by_range = cost(&db, users().map(|it| db.range(at(it, "")..=at(it, "9"))));
        assert_eq!(by_range, by_prefix);
        assert!(by_prefix.0 == 3000 && by_prefix.1 < 3300, "{by_prefix:?}");
    }
}

/// Its bytes are neighbours of the delimiters, and of the ends of the byte's range. A few keys have
/// delimiters on both sides of the 256 bytes within which those count.
fn awkward_key(rng: &mut Rng) -> Vec<u8> {
    const BYTES: [u8; 6] = [0, b'.', b'/', b'0', 0xFE, 0xFF];
    let mut key = vec![b'.'; if rng.u8(..8) == 0 { 253 } else { 0 }];
    key.extend((0..rng.usize(..7)).map(|_| BYTES[rng.usize(..BYTES.len())]));
    key
}

/// Bounds that share much more often than random ones would.
fn bound_near(rng: &mut Rng, stem: &[u8]) -> Bound<Vec<u8>> {
    let mut key = stem.to_vec();
    match (rng.u8(..4), key.last_mut()) {
        (0, Some(last)) => *last = last.wrapping_add(1),
        (1, _) => key.truncate(key.len().saturating_sub(rng.usize(..3))),
        _ => key.extend(awkward_key(rng).iter().take(2)),
    }
    match rng.u8(..10) {
        0 => Unbounded,
        1..5 => Included(key),
        _ => Excluded(key),
    }
}

#[test]
fn no_range_or_prefix_loses_a_row_to_a_filter_whatever_each_table_has_in_it() {
    for seed in 0..12 {
        let (rng, mut model) = (&mut Rng::with_seed(seed), BTreeSet::new());
        let (_dir, db) = store(KeyspaceOptions::new());
        for _ in 0..5 {
            let mut settings = KeyspaceOptions::new().prefix_len([0, 0, 1, 3, 257][rng.usize(..5)]);
            settings.prefix_delimiter = [b'/', b'/', 0, 0xFF].get(rng.usize(..5)).copied();
            db.keyspace_with("default", settings).unwrap();
            for _ in 0..60 {
                let key = awkward_key(rng);
                if rng.u8(..4) == 0 {
                    db.delete(&key).unwrap();
                    model.remove(&key);
                } else {
                    db.put(&key, "").unwrap();
                    model.insert(key);
                }
            }
            db.flush().unwrap();
        }
        db.verify().unwrap();
        for _ in 0..2000 {
            let stem = awkward_key(rng);
            let range = (bound_near(rng, &stem), bound_near(rng, &stem));
            let expected = model.iter().filter(|&key| range.contains(key));
            let found = keys_of(db.range(range.clone()));
            assert!(found.iter().eq(expected), "seed {seed}: {range:?}");

            let expected = model.iter().rev().filter(|key| key.starts_with(&stem));
            let found = keys_of(db.prefix(&stem).rev());
            assert!(found.iter().eq(expected), "seed {seed}: {stem:?}");
        }
        assert!(db.stats().scan_tables_skipped > 100, "seed {seed}");
    }
}
