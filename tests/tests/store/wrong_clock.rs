//! The system's clock is wrong for a while, and is then put right.

use std::thread;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use naydb::unstable::{ManualClock, with_clock};
use naydb::{Db, Options};
use tempfile::TempDir;

use crate::support::{bytes_in, contents, key, noise, open_stepped};

const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3600);
const DAY: Duration = Duration::from_secs(24 * 3600);
/// Enough for an idle store to want their space back.
const SESSIONS: u64 = 400;

fn start() -> SystemTime {
    UNIX_EPOCH + 20_000 * DAY
}

struct Machine {
    dir: TempDir,
    clock: ManualClock,
}

impl Machine {
    fn new() -> Self {
        let (dir, clock) = (TempDir::new().unwrap(), ManualClock::default());
        clock.set(start());
        Self { dir, clock }
    }

    fn open(&self) -> Db {
        open_stepped(with_clock(Options::new(), &self.clock), &self.dir)
    }

    /// Opens the store and puts sessions that last an hour, into its log or into a table.
    fn open_with_sessions(&self, is_flushed: bool) -> Db {
        let db = self.open();
        for number in 0..SESSIONS {
            db.put_with_ttl(key(number), noise(number, 1000), HOUR)
                .unwrap();
        }
        if is_flushed {
            db.flush().unwrap();
        }
        db
    }

    fn assert_sessions_are_freed(&self, db: &Db) {
        db.flush().and_then(|()| db.wait_for_compaction()).unwrap();
        assert_eq!(bytes_in(self.dir.path(), ".table"), 0);
    }
}

#[track_caller]
fn assert_sessions_are_live(db: &Db) {
    assert_eq!(db.iter().count() as u64, SESSIONS);
    assert_eq!(db.first_key_value().unwrap().unwrap().0, key(0));
    assert_eq!(db.deadline(key(7)).unwrap(), Some(start() + HOUR));
}

#[test]
fn values_written_once_the_clock_is_right_have_their_true_lifetimes() {
    for wrong in [start() + DAY, start() - DAY] {
        let machine = Machine::new();
        let (db, clock) = (machine.open(), &machine.clock);
        clock.step_to(wrong);
        clock.set(wrong + 3 * SECOND);
        // The store reads the clock while it is wrong.
        db.put_with_ttl("meanwhile", "", SECOND).unwrap();
        db.compact().unwrap();
        let right = start() + 3 * SECOND;
        clock.step_to(right);

        db.put_with_ttl("lease", "", SECOND).unwrap();
        db.put_until("session", "", right + HOUR).unwrap();
        assert_eq!(db.deadline("lease").unwrap(), Some(right + SECOND));
        for (later, live) in [
            (Duration::ZERO, [true, true]),
            (SECOND, [false, true]),
            (HOUR - SECOND, [false, true]),
            (HOUR, [false, false]),
        ] {
            clock.set(right + later);
            let found = || ["lease", "session"].map(|key| db.contains_key(key).unwrap());
            assert_eq!(found(), live, "after {later:?}");
            db.compact().unwrap();
            assert_eq!(found(), live, "after {later:?} and a compaction");
        }
    }
}

#[test]
fn a_short_step_forward_destroys_nothing() {
    for (lasts, is_flushed) in [(3 * SECOND, false), (3 * SECOND, true), (9 * MINUTE, true)] {
        let machine = Machine::new();
        let (db, clock) = (machine.open_with_sessions(is_flushed), &machine.clock);
        clock.step_to(start() + DAY);
        for passed in [Duration::ZERO, lasts] {
            clock.set(start() + DAY + passed);
            // Scans that learn where there is nothing to read must not remember this.
            (0..3).for_each(|_| assert_eq!(db.first_key_value().unwrap(), None));
            assert_eq!(db.get(key(7)).unwrap(), None);
        }
        db.wait_for_compaction().unwrap();
        db.flush().and_then(|()| db.wait_for_compaction()).unwrap();
        db.compact().unwrap();

        clock.step_to(start() + lasts);
        assert_sessions_are_live(&db);
        drop(db);
        assert_sessions_are_live(&machine.open());
    }
}

#[test]
fn what_a_scan_passed_over_during_a_step_is_found_again() {
    for is_flushed in [false, true] {
        let machine = Machine::new();
        let db = machine.open_with_sessions(is_flushed);
        machine.clock.step_to(start() + DAY);
        for _ in 0..3 {
            assert_eq!((db.iter().count(), db.iter().rev().count()), (0, 0));
        }
        machine.clock.step_to(start());
        assert_sessions_are_live(&db);
        assert_eq!(db.last_key_value().unwrap().unwrap().0, key(SESSIONS - 1));
    }
}

#[test]
fn background_work_destroys_nothing_when_the_store_is_reopened_during_a_step() {
    for is_flushed in [false, true] {
        let machine = Machine::new();
        let mut db = machine.open_with_sessions(is_flushed);
        machine.clock.step_to(start() + DAY);
        // The first life during the step must not tell the second that the time is right.
        for life in 1..=2 {
            db.close().unwrap();
            db = machine.open();
            machine.clock.set(start() + DAY + life * SECOND);
            assert_eq!(db.iter().count(), 0);
            db.wait_for_compaction().unwrap();
        }
        machine.clock.step_to(start() + 2 * SECOND);
        assert_sessions_are_live(&db);
    }
}

/// As when a machine wakes from a long sleep, or its clock was wrong before the step.
#[test]
fn a_step_that_lasts_is_believed_and_the_space_comes_back() {
    for is_reopened in [false, true] {
        let machine = Machine::new();
        let mut db = machine.open_with_sessions(true);
        machine.clock.step_to(start() + DAY);
        if is_reopened {
            db.close().unwrap();
            db = machine.open();
        }
        db.wait_for_compaction().unwrap();
        assert_eq!(db.iter().count(), 0);
        machine.clock.set(start() + DAY + 11 * MINUTE);
        machine.assert_sessions_are_freed(&db);
    }
}

#[test]
fn a_clock_that_is_ahead_at_every_start_destroys_nothing() {
    let machine = Machine::new();
    machine.open_with_sessions(true).close().unwrap();
    for boot in 1..=3 {
        let right = start() + boot * 15 * MINUTE;
        machine.clock.set(right);
        machine.clock.step_to(right + DAY);
        let db = machine.open();
        db.wait_for_compaction().unwrap();
        db.compact().unwrap();
        machine.clock.step_to(right);
        assert_sessions_are_live(&db);
    }
}

#[test]
fn compacting_at_many_opens_during_a_step_destroys_nothing() {
    let machine = Machine::new();
    machine.open_with_sessions(true).close().unwrap();
    machine.clock.step_to(start() + DAY);
    (0..10).for_each(|_| machine.open().compact().unwrap());
    machine.clock.step_to(start());
    assert_sessions_are_live(&machine.open());
}

#[test]
fn a_correction_of_the_clock_outlasts_a_kill() {
    let (machine, killed) = (Machine::new(), Machine::new());
    machine.open_with_sessions(true).close().unwrap();
    machine.clock.step_to(start() + 15 * MINUTE + DAY);
    let db = machine.open();
    machine.clock.step_to(start() + 15 * MINUTE);
    db.wait_for_compaction().unwrap();
    for (name, bytes) in contents(&machine.dir) {
        std::fs::write(killed.dir.path().join(name), bytes).unwrap();
    }

    killed.clock.step_to(start() + 30 * MINUTE + DAY);
    let db = killed.open();
    db.wait_for_compaction().unwrap();
    killed.clock.step_to(start() + 30 * MINUTE);
    assert_sessions_are_live(&db);
}

#[test]
fn a_large_value_is_whole_or_absent_while_the_clock_steps_across_its_deadline() {
    let machine = Machine::new();
    let (db, clock, value) = (machine.open(), &machine.clock, noise(1, 20_000));
    db.put_with_ttl("large", &value, HOUR).unwrap();
    db.flush().unwrap();
    thread::scope(|scope| {
        let reader = scope.spawn(|| {
            // Counting the changes of the answer makes sure that the two threads have overlapped.
            let (mut last, mut changes) = (None, 0);
            while changes < 100 {
                let len = db.get_with("large", <[u8]>::len).unwrap();
                assert!(len.is_none_or(|len| len == value.len()), "{len:?}");
                (last, changes) = (len, changes + u32::from(len != last));
            }
        });
        while !reader.is_finished() {
            clock.step_to(start() + DAY);
            clock.step_to(start());
        }
    });
}

#[test]
fn what_a_transaction_passed_over_among_its_own_deletes_is_found_again() {
    let machine = Machine::new();
    let db = machine.open_with_sessions(true);
    machine.clock.step_to(start() + DAY);
    assert_eq!(db.iter().count(), 0);

    // Its scan jumps over all the sessions at once and gives its own row. It then passes its deletes, of
    // which the first five lie among the last ten sessions.
    let mut transaction = db.transaction();
    transaction.put(&db, key(100), "");
    for number in (SESSIONS - 10..).step_by(2).take(20) {
        transaction.delete(&db, key(number));
    }
    assert_eq!(transaction.iter(&db).count(), 1);

    machine.clock.step_to(start());
    assert_eq!(transaction.range(&db, key(SESSIONS - 10)..).count(), 5);
}
