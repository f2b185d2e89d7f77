//! Scans jump over streaks of deleted keys, whichever handles have found those.

use std::collections::BTreeSet;

use fastrand::Rng;
use naydb::{Db, Iter, Options, Transaction};
use tempfile::TempDir;

use crate::support::{key, keys_of, open_stepped};

const KEYS: u64 = 600;

fn filled(dir: &TempDir, rows: u64) -> Db {
    let db = open_stepped(Options::new(), dir);
    (0..rows).for_each(|number| db.put(key(number), "").unwrap());
    db.flush().unwrap();
    db
}

#[test]
fn a_short_streak_of_a_transaction_within_a_long_one_brings_no_row_back() {
    let dir = TempDir::new().unwrap();
    let db = filled(&dir, 2000);
    (10..50).for_each(|number| db.delete(key(number)).unwrap());
    db.flush().unwrap();
    (50..1000).for_each(|number| db.delete(key(number)).unwrap());
    let mut transaction = db.transaction();
    transaction.delete(&db, key(20));
    assert_eq!(transaction.range(&db, key(10)..key(50)).count(), 0);
    assert_eq!(db.iter().count(), 1010);
    assert_eq!(transaction.iter(&db).count(), 1010);
}

#[test]
fn a_snapshot_and_the_present_do_not_undo_what_the_other_has_found() {
    let dir = TempDir::new().unwrap();
    let db = filled(&dir, 2000);
    (0..1999).for_each(|number| db.delete(key(number)).unwrap());
    let snapshot = db.snapshot();
    (0..1999).for_each(|number| db.put(key(number), "").unwrap());
    for _ in 0..20 {
        assert_eq!(snapshot.first_key_value(&db).unwrap().unwrap().0, key(1999));
        assert_eq!(db.first_key_value().unwrap().unwrap().0, key(0));
    }
    assert!(db.stats().scan_entries_skipped < 10_000);
}

#[test]
fn an_iterator_passes_the_keys_that_its_transaction_put_later_and_the_next_one_finds_them() {
    let dir = TempDir::new().unwrap();
    let db = filled(&dir, 1);
    let mut transaction = db.transaction();
    transaction.put(&db, key(100), "");
    let (forward, backward) = (transaction.iter(&db), transaction.iter(&db).rev());
    (1..100).for_each(|number| transaction.put(&db, key(number), ""));
    assert_eq!(keys_of(forward), [key(0), key(100)]);
    assert_eq!(keys_of(backward), [key(100), key(0)]);
    assert_eq!(transaction.iter(&db).count(), 101);
}

fn check_a_scan(rng: &mut Rng, live: &BTreeSet<u64>, scan: impl Fn([u8; 16], [u8; 16]) -> Iter) {
    let start = rng.u64(..KEYS) * rng.u64(0..2);
    let end = rng.u64(start..=KEYS);
    let (rows, expected) = (
        scan(key(start), key(end)),
        live.range(start..end).map(|&it| key(it)),
    );
    if rng.bool() {
        assert_eq!(keys_of(rows), expected.collect::<Vec<_>>());
    } else {
        assert_eq!(keys_of(rows.rev()), expected.rev().collect::<Vec<_>>());
    }
}

#[test]
fn transactions_of_many_ages_see_their_own_rows_among_long_streaks() {
    for seed in 0..40 {
        let (dir, rng) = (TempDir::new().unwrap(), &mut Rng::with_seed(seed));
        let (db, mut live) = (filled(&dir, KEYS), BTreeSet::from_iter(0..KEYS));
        let mut open: Vec<(Transaction, BTreeSet<u64>)> = vec![(db.transaction(), live.clone())];
        for _ in 0..300 {
            let (start, at) = (rng.u64(..KEYS), rng.usize(..open.len()));
            let streak = start..KEYS.min(start + rng.u64(1..100));
            let (transaction, seen) = &mut open[at];
            match rng.u8(..20) {
                0..2 => streak.for_each(|number| {
                    db.delete(key(number)).unwrap();
                    live.remove(&number);
                }),
                2..4 => streak.step_by(rng.usize(1..40)).for_each(|number| {
                    db.put(key(number), "").unwrap();
                    live.insert(number);
                }),
                4 => streak.for_each(|number| {
                    transaction.delete(&db, key(number));
                    seen.remove(&number);
                }),
                5 => {
                    transaction.put(&db, key(start), "");
                    seen.insert(start);
                }
                6 => db.flush().unwrap(),
                7 => {
                    open.truncate(3);
                    open.insert(0, (db.transaction(), live.clone()));
                }
                8..12 => check_a_scan(rng, &live, |start, end| db.range(start..end)),
                _ => check_a_scan(rng, seen, |start, end| transaction.range(&db, start..end)),
            }
        }
    }
}
