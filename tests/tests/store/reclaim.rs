//! What the store keeps for snapshots and bulk loads, and that it lets go again.

use std::thread;

use naydb::Options;
use naydb_tests::values::filler;

use crate::support::{contents, scratch, sized};

#[test]
fn what_was_kept_for_a_snapshot_goes_after_it() {
    for deletes in [true, false] {
        let (_dir, db) = scratch(sized(64 << 10));
        let keys = || (0..1000u32).map(u32::to_be_bytes);
        let mut snapshots = Vec::new();
        for _ in 0..4 {
            keys().for_each(|key| db.put(key, filler::<100>()).unwrap());
            snapshots.push(db.snapshot());
        }
        if deletes {
            keys().for_each(|key| db.delete(key).unwrap());
        }
        db.compact().unwrap();
        assert!(db.stats().total().entries >= 4000);

        drop(snapshots);
        db.wait_for_compaction().unwrap();
        assert_eq!(db.stats().total().entries, if deletes { 0 } else { 1000 });
    }
}

#[test]
fn a_snapshot_keeps_only_the_cleared_data_that_it_sees() {
    let (dir, db) = scratch(Options::new());
    let mut snapshots = Vec::new();
    for round in 0..10 {
        db.put("k", [round]).unwrap();
        db.flush().unwrap();
        if round % 5 == 0 {
            snapshots.push((round, db.snapshot()));
        }
        db.clear().unwrap();
    }
    let files = contents(&dir).into_keys();
    let tables = files.filter(|name| name.to_string_lossy().ends_with(".table"));
    assert_eq!(tables.count(), 2);
    for (round, snapshot) in snapshots {
        assert_eq!(snapshot.get(&db, "k").unwrap().unwrap(), [round]);
    }
}

#[test]
fn a_key_seen_cleared_is_in_no_later_snapshot() {
    let (_dir, db) = scratch(sized(64 << 10));
    for key in (0..300u32).map(u32::to_be_bytes) {
        db.put(key, "").unwrap();
        assert!(db.snapshot().contains_key(&db, key).unwrap());
        thread::scope(|scope| {
            let clear = scope.spawn(|| db.clear().unwrap());
            // Take the snapshot as soon as the key is seen to go, without waiting for `clear`.
            while db.contains_key(key).unwrap() && !clear.is_finished() {}
            assert!(!db.snapshot().contains_key(&db, key).unwrap());
        });
    }
}

#[test]
fn a_bulk_load_keeps_a_bounded_number_of_runs() {
    let (_dir, db) = scratch(sized(1 << 10).auto_compaction(false));
    let mut most_runs = 0;
    for number in 0..600u32 {
        db.put(number.to_le_bytes(), filler::<1000>()).unwrap();
        most_runs = most_runs.max(db.stats().total().runs);
    }
    assert!((250..=262).contains(&most_runs), "{most_runs}");
    assert_eq!(db.iter().map(Result::unwrap).count(), 600);
}
