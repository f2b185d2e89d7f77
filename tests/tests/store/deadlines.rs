//! Deadlines that must survive a swap, and that a transaction must heed.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use naydb::unstable::{ManualClock, with_clock};
use naydb::{Db, Error, Options, Transaction};

use crate::support::{open_unsynced, scratch};

fn second(count: u64) -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(count)
}

fn swap(db: &Db, expected: Option<&str>, new: Option<&str>) {
    let (expected, new) = (expected.map(str::as_bytes), new.map(str::as_bytes));
    db.compare_and_swap("k", expected, new).unwrap().unwrap();
}

#[test]
fn compare_and_swap_keeps_the_deadline() {
    for is_flushed in [false, true] {
        let clock = ManualClock::default();
        let options = with_clock(Options::new(), &clock);
        let (dir, db) = scratch(options.clone());
        db.put_until("k", "1", second(10)).unwrap();
        if is_flushed {
            db.flush().unwrap();
        }
        clock.set(second(5));
        swap(&db, Some("1"), Some("2"));
        assert_eq!(db.deadline("k").unwrap(), Some(second(10)));

        drop(db);
        let db = open_unsynced(options, &dir);
        assert_eq!(db.get("k").unwrap().unwrap(), "2");
        clock.set(second(10));
        assert_eq!(db.get("k").unwrap(), None);
    }
}

#[test]
fn compare_and_swap_takes_no_deadline_from_a_value_that_is_gone() {
    let clock = ManualClock::default();
    let (_dir, db) = scratch(with_clock(Options::new(), &clock));
    let assert_a_new_value_lasts = || {
        swap(&db, None, Some("new"));
        assert!(db.contains_key("k").unwrap());
        assert_eq!(db.deadline("k").unwrap(), None);
    };
    db.put_until("k", "deleted", second(10)).unwrap();
    swap(&db, Some("deleted"), None);
    assert_a_new_value_lasts();

    db.put_until("k", "range deleted", second(10)).unwrap();
    db.delete_range(..).unwrap();
    assert_a_new_value_lasts();

    db.put_until("k", "expired", second(10)).unwrap();
    clock.set(second(10));
    assert_a_new_value_lasts();
}

/// The ways in which a transaction can learn whether the key `lease` is there.
const LOOKS: &[fn(&Transaction, &Db) -> bool] = &[
    |tx, db| tx.get(db, "lease").unwrap().is_some(),
    |tx, db| tx.contains_key(db, "lease").unwrap(),
    |tx, db| tx.prefix(db, "lease").next().is_some(),
    |tx, db| tx.prefix(db, "lease").keys().next_back().is_some(),
    |tx, db| tx.prefix(db, "lease").count() == 1,
    |tx, db| tx.first_key_value(db).unwrap().is_some(),
    |tx, db| tx.last_key_value(db).unwrap().is_some(),
    |tx, db| tx.deadline(db, "lease").unwrap().is_some(),
    |tx, db| tx.multi_get(db, ["lease"]).unwrap()[0].is_some(),
    |tx, db| tx.cursor(db).seek("lease").unwrap().is_some(),
    |tx, db| tx.iter(db).entries().next().is_some(),
];

#[test]
fn a_transaction_that_saw_a_lease_conflicts_with_one_that_saw_it_expired() {
    for (index, sees_the_lease) in LOOKS.iter().enumerate() {
        for is_flushed in [false, true] {
            let clock = ManualClock::default();
            let (_dir, db) = scratch(with_clock(Options::new(), &clock));
            let work = db.keyspace("work").unwrap();
            db.put_until("lease", "first", second(1)).unwrap();
            if is_flushed {
                db.flush().unwrap();
            }
            let mut first = db.transaction();
            assert!(sees_the_lease(&first, &db));
            first.put(&work, "done by", "first");

            clock.set(second(2));
            let mut rival = db.transaction();
            assert!(!sees_the_lease(&rival, &db));
            rival.put(&work, "done by", "rival");
            rival.commit().unwrap();

            // What it saw puts it before the rival, and its write would land after the rival's.
            let committed = first.commit();
            assert!(
                matches!(committed, Err(Error::Conflict { .. })),
                "look {index}: {committed:?}"
            );
            assert_eq!(work.get("done by").unwrap().unwrap(), "rival");
        }
    }
}

#[test]
fn a_deadline_that_did_not_pass_during_a_transaction_is_no_conflict() {
    for sees_the_lease in LOOKS {
        for (deadline, is_seen) in [(1, false), (4, true)] {
            let clock = ManualClock::default();
            let (_dir, db) = scratch(with_clock(Options::new(), &clock));
            let work = db.keyspace("work").unwrap();
            db.put_until("lease", "", second(deadline)).unwrap();
            work.put_until("unread", "", second(3)).unwrap();
            clock.set(second(2));
            let mut tx = db.transaction();
            assert_eq!(sees_the_lease(&tx, &db), is_seen);
            clock.set(second(3));
            work.put("other", "").unwrap();
            tx.put(&work, "done", "");
            tx.commit().unwrap();
        }
    }
}
