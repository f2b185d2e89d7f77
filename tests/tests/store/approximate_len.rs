//! The estimate of a keyspace's rows, under each way to make entries that are no rows.

use std::time::{Duration, UNIX_EPOCH};

use naydb::unstable::{ManualClock, with_clock};
use naydb::{Db, Options};
use tempfile::TempDir;

use crate::support::{key, open_stepped};

const MINUTE: Duration = Duration::from_secs(60);

/// Puts the even keys below `2 * rows`, calls `change`, and lets a minute pass. No compaction
/// cleans up. The puts and the change each lie in the memtable or in tables.
fn assert_within_a_quarter(change: impl Fn(&Db, u64)) {
    for rows in [1000, 10_000] {
        for flushes in [[false, false], [true, false], [false, true], [true, true]] {
            let (dir, clock) = (TempDir::new().unwrap(), ManualClock::default());
            let options = Options::new().auto_compaction(false).table_bytes(64 << 10);
            let open = || open_stepped(with_clock(options.clone(), &clock), &dir);
            let db = open();
            (0..rows).for_each(|row| db.put(key(2 * row), "value").unwrap());
            if flushes[0] {
                db.flush().unwrap();
            }
            // It makes a flush keep old versions, which are no rows either.
            let snapshot = db.snapshot();
            change(&db, rows);
            if flushes[1] {
                db.flush().unwrap();
            }
            clock.set(UNIX_EPOCH + MINUTE);
            let check = |db: Db| {
                let (estimate, count) = (db.approximate_len(), db.iter().count() as u64);
                assert!(
                    estimate.abs_diff(count) <= count / 4,
                    "{estimate} for {count} of {rows} rows, flushes: {flushes:?}"
                );
            };
            check(db);
            drop(snapshot);
            check(open());
        }
    }
}

#[test]
fn deleted_rows_count_as_gone_once() {
    assert_within_a_quarter(|db, rows| {
        (0..rows / 2).for_each(|row| db.delete(key(2 * row)).unwrap());
    });
}

/// A sample of every second, fourth or sixteenth row would see only one side of this.
#[test]
fn deletes_of_every_other_row_leave_half() {
    assert_within_a_quarter(|db, rows| {
        (0..rows / 2).for_each(|row| db.delete(key(4 * row)).unwrap());
    });
}

#[test]
fn deletes_of_absent_keys_take_nothing_away() {
    assert_within_a_quarter(|db, rows| {
        (0..rows).for_each(|row| db.delete(key(2 * row + 1)).unwrap());
    });
}

#[test]
fn an_overwritten_row_counts_once() {
    assert_within_a_quarter(|db, rows| {
        (0..2 * rows).for_each(|turn| db.put(key(2 * (turn % rows)), "again").unwrap());
    });
}

#[test]
fn rows_under_a_range_delete_do_not_count() {
    assert_within_a_quarter(|db, rows| db.delete_range(key(rows / 2)..).unwrap());
}

#[test]
fn expired_rows_do_not_count() {
    assert_within_a_quarter(|db, rows| {
        (0..rows / 2).for_each(|row| db.put_with_ttl(key(2 * row), "brief", MINUTE).unwrap());
    });
}

#[test]
fn a_mix_of_all_changes_is_estimated_within_a_quarter() {
    assert_within_a_quarter(|db, rows| {
        let mut rng = fastrand::Rng::with_seed(rows);
        for _ in 0..2 * rows {
            let number = rng.u64(..2 * rows);
            match rng.u8(..100) {
                0 => db.delete_range(key(number)..key(number + 40)),
                1..35 => db.delete(key(number)),
                35..60 => db.put_with_ttl(key(number), "brief", MINUTE),
                _ => db.put(key(number), "again"),
            }
            .unwrap();
        }
    });
}
