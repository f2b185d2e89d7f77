//! Kinds of fault that other stores have shipped, each with a way to provoke it.

use std::collections::{BTreeMap, VecDeque};

use naydb::{Db, KeyspaceOptions, Options};
use naydb_tests::values::filler;

use crate::support::{contents, keys_of, open_unsynced, scratch, sized};

fn assert_prefix_scans(db: &Db, sorted_keys: &[Vec<u8>], prefix: &[u8]) {
    let mut expected: Vec<_> = sorted_keys
        .iter()
        .filter(|key| key.starts_with(prefix))
        .cloned()
        .collect();
    assert!(keys_of(db.prefix(prefix)) == expected, "{prefix:?}");
    expected.reverse();
    assert!(
        keys_of(db.prefix(prefix).rev()) == expected,
        "{prefix:?}, backwards"
    );
}

#[test]
fn a_prefix_that_spans_tables_is_in_the_filter_of_each() {
    let (_dir, db) = scratch(
        Options::new()
            .table_bytes(1 << 10)
            .default_keyspace(KeyspaceOptions::new().prefix_len(3)),
    );
    let keys: Vec<Vec<u8>> = (0..50_000)
        .map(|number| format!("{:02}/{number:05}", number / 2500).into())
        .collect();
    keys.iter().for_each(|key| db.put(key, "").unwrap());
    db.compact().unwrap();
    assert!(db.tables().len() > 200);
    for prefix in 0..=20 {
        assert_prefix_scans(&db, &keys, format!("{prefix:02}/").as_bytes());
    }
}

#[test]
fn a_prefix_scan_gives_exactly_the_keys_with_the_prefix() {
    let mut keys = vec![Vec::new()];
    for shorter in 0..85 {
        keys.extend([0, 1, 0xFE, 0xFF].map(|byte| [&keys[shorter][..], &[byte]].concat()));
    }
    keys.sort();
    let stored: Vec<_> = keys.iter().step_by(2).cloned().collect();
    let (_dir, db) = scratch(sized(1 << 10).default_keyspace(KeyspaceOptions::new().prefix_len(2)));
    stored
        .iter()
        .for_each(|key| db.put(key, filler::<100>()).unwrap());
    keys.iter()
        .for_each(|prefix| assert_prefix_scans(&db, &stored, prefix));
}

#[test]
fn a_tombstone_outlives_the_value_that_it_hides() {
    let (dir, db) = scratch(sized(4 << 10));
    let key = |number: u32, kind: &str| format!("{number:05}{kind}");
    (0..2000).for_each(|number| db.put(key(number, "old"), filler::<100>()).unwrap());
    db.compact().unwrap();
    let (mut rng, mut remaining) = (fastrand::Rng::with_seed(1), (0..2000).collect::<Vec<_>>());
    rng.shuffle(&mut remaining);
    let assert_left = |db: &Db, remaining: &[u32]| {
        let mut expected: Vec<Vec<u8>> = remaining
            .iter()
            .map(|&number| key(number, "old").into())
            .collect();
        expected.sort();
        assert!(
            keys_of(db.iter())
                .into_iter()
                .filter(|key| key.ends_with(b"old"))
                .eq(expected)
        );
    };
    for _ in 0..100 {
        for number in remaining.split_off(remaining.len() - 10) {
            db.delete(key(number, "old")).unwrap();
            db.put(key(rng.u32(..2000), "new"), filler::<100>())
                .unwrap();
        }
        db.flush().unwrap();
        assert_left(&db, &remaining);
    }
    db.wait_for_compaction().unwrap();
    assert!(
        db.stats().levels.len() > 2,
        "compactions must have been partial"
    );
    drop(db);
    assert_left(&open_unsynced(Options::new(), &dir), &remaining);
}

#[test]
fn rotating_snapshots_each_keep_their_own_values() {
    let (_dir, db) = scratch(sized(16 << 10).table_bytes(1 << 10));
    let mut rng = fastrand::Rng::with_seed(1);
    let (mut model, mut snapshots) = (BTreeMap::new(), VecDeque::new());
    for round in 0..1500_u16 {
        let (key, value) = (
            [rng.u8(..50)],
            round.to_be_bytes().repeat(rng.usize(200..1000)),
        );
        if rng.u8(..4) == 0 {
            db.delete(key).unwrap();
            model.remove(&key);
        } else {
            db.put(key, &value).unwrap();
            model.insert(key, value);
        }
        snapshots.push_back((db.snapshot(), model.clone()));
        if snapshots.len() > 100 {
            let (snapshot, then) = snapshots.pop_front().unwrap();
            for key in (0..50).map(|key| [key]) {
                assert!(
                    snapshot.get(&db, key).unwrap().map(Vec::from).as_ref() == then.get(&key),
                    "round {round}"
                );
                assert!(
                    db.get(key).unwrap().map(Vec::from).as_ref() == model.get(&key),
                    "round {round}"
                );
            }
        }
    }
}

#[test]
fn an_idle_keyspace_does_not_keep_logs_alive() {
    const MEMTABLE_BYTES: usize = 16 << 10;
    let (dir, db) = scratch(sized(MEMTABLE_BYTES));
    db.keyspace("idle").unwrap().put("key", "value").unwrap();
    for key in 0..100 * MEMTABLE_BYTES / 1000 {
        db.put(key.to_be_bytes(), filler::<1000>()).unwrap();
    }
    drop(db);
    let logs = contents(&dir)
        .into_iter()
        .filter(|(name, _)| name.to_str().unwrap().ends_with(".wal"));
    let log_bytes: usize = logs.map(|(_, bytes)| bytes.len()).sum();
    assert!((1..=4 * MEMTABLE_BYTES).contains(&log_bytes), "{log_bytes}");
    assert!(
        open_unsynced(Options::new(), &dir)
            .keyspace("idle")
            .unwrap()
            .contains_key("key")
            .unwrap()
    );
}

#[test]
fn a_seek_among_deleted_keys_reads_no_more_than_before_once_compaction_settles() {
    let (_dir, db) = scratch(sized(1 << 20));
    let blocks_for_a_seek = |first: u32| {
        db.flush().unwrap();
        db.wait_for_compaction().unwrap();
        let before = db.stats();
        assert_eq!(
            db.range(10_000_u32.to_be_bytes()..)
                .next()
                .unwrap()
                .unwrap()
                .0,
            first.to_be_bytes()
        );
        db.stats().since(&before).scan_blocks_read
    };
    (0..150_000_u32).for_each(|key| db.put(key.to_be_bytes(), filler::<20>()).unwrap());
    let before = blocks_for_a_seek(10_000);
    (10_000..110_000_u32).for_each(|key| db.delete(key.to_be_bytes()).unwrap());
    let after = blocks_for_a_seek(110_000);
    // The deletes may leave a few more runs, and a seek reads a block of each.
    assert!(after <= before + 4, "{before} blocks before, {after} after");
}
