//! Values with a deadline, under a clock that the test sets.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use naydb::unstable::{ManualClock, stack_level, with_clock};
use naydb::{Db, Options, Outcome};
use naydb_tests::values::filler;
use tempfile::TempDir;

use crate::support::{bytes_in, eventually, key, open_unsynced, scratch};

const MINUTE: Duration = Duration::from_secs(60);

fn minute(count: u32) -> SystemTime {
    UNIX_EPOCH + count * MINUTE
}

fn assert_gone(db: &Db, key: &str) {
    let (snapshot, tx) = (db.snapshot(), db.transaction());
    assert!(db.get(key).unwrap().is_none() && db.deadline(key).unwrap().is_none());
    assert_eq!(db.multi_get([key]).unwrap(), [None]);
    assert!(!snapshot.contains_key(db, key).unwrap() && !tx.contains_key(db, key).unwrap());
    assert_eq!(
        db.prefix(key).count() + db.prefix(key).keys().rev().count(),
        0
    );
    assert_eq!(db.cursor().seek(key).unwrap(), None);
}

#[test]
fn an_expired_value_is_never_read_and_never_uncovers_an_older_one() {
    for is_flushed_alive in [false, true] {
        let clock = ManualClock::default();
        let (_dir, db) = scratch(with_clock(Options::new().auto_compaction(false), &clock));
        db.put("k", "old").unwrap();
        db.compact().unwrap();
        db.put_with_ttl("k", "new", MINUTE).unwrap();
        if is_flushed_alive {
            db.flush().unwrap();
        }
        clock.set(minute(1) - Duration::from_millis(1));
        assert_eq!(db.deadline("k").unwrap(), Some(minute(1)));
        let (snapshot, mut scan) = (db.snapshot(), db.iter());

        clock.set(minute(1));
        assert!(snapshot.get(&db, "k").unwrap().is_none() && scan.next().is_none());
        drop((snapshot, scan));
        assert_gone(&db, "k");
        let steps = db.explain("k").unwrap().steps;
        assert_eq!(steps.last().unwrap().outcome, Outcome::Expired);
        // The next two leave the old value's table as it is.
        db.wait_for_compaction().unwrap();
        assert_gone(&db, "k");
        stack_level(&db).unwrap();
        assert_gone(&db, "k");
        db.compact().unwrap();
        assert_gone(&db, "k");
        assert_eq!(db.stats().total().entries, 0);
    }
}

#[test]
fn reads_and_new_deadlines_go_by_a_clock_that_was_set_back() {
    let clock = ManualClock::default();
    let (_dir, db) = scratch(with_clock(Options::new(), &clock));
    db.put_until("k", "v", minute(5)).unwrap();
    clock.set(minute(10));
    assert_gone(&db, "k");
    clock.step_to(minute(1));
    // No flush has come by to remove it.
    assert_eq!(db.deadline("k").unwrap(), Some(minute(5)));
    db.put_with_ttl("k", "v", MINUTE).unwrap();
    db.compact().unwrap();
    assert_eq!(db.deadline("k").unwrap(), Some(minute(2)));
    clock.set(minute(2));
    assert_gone(&db, "k");
}

#[test]
fn deadlines_beyond_the_calendar_count_as_its_ends() {
    let (_dir, db) = scratch(Options::new());
    db.put_with_ttl("far", "v", Duration::MAX).unwrap();
    db.put_until("past", "v", UNIX_EPOCH - MINUTE).unwrap();
    let last = UNIX_EPOCH + Duration::from_millis(253_402_300_799_999);
    assert_eq!(db.deadline("far").unwrap(), Some(last));
    assert_gone(&db, "past");
}

/// Lets all but every `lasting`th of 20 MB of values expire in an idle store.
fn space_comes_back(lasting: u64, is_in_tables: bool) {
    const ROWS: u64 = 20_000;
    let (dir, clock) = (TempDir::new().unwrap(), ManualClock::default());
    let open = || open_unsynced(with_clock(Options::new(), &clock), &dir);
    let mut db = open();
    for number in 1..=ROWS {
        match number % lasting {
            0 => db.put(key(number), filler::<1000>()).unwrap(),
            _ => db
                .put_with_ttl(key(number), filler::<1000>(), MINUTE)
                .unwrap(),
        }
    }
    if is_in_tables {
        db.flush().unwrap();
        drop(db);
        db = open();
    }
    db.wait_for_compaction().unwrap();
    let (used, before) = (bytes_in(dir.path(), ""), db.stats());
    assert!(used > ROWS * 1000 && (before.total().tables > 0) == is_in_tables);

    clock.set(minute(1));
    let left = ROWS / lasting;
    eventually(|| bytes_in(dir.path(), "") < used - (ROWS - left) * 900);
    let upkeep = db.stats().since(&before).upkeep;
    assert!(
        upkeep.flush_bytes + upkeep.compaction_bytes <= left * 1200,
        "{upkeep:?}"
    );
    assert_eq!(db.iter().count() as u64, left);
}

#[test]
fn an_idle_store_drops_a_table_that_has_expired() {
    space_comes_back(u64::MAX, true);
}

#[test]
fn an_idle_store_rewrites_a_table_that_has_mostly_expired() {
    space_comes_back(5, true);
}

#[test]
fn an_idle_store_frees_a_log_that_has_mostly_expired() {
    space_comes_back(5, false);
}
