//! `update` among threads, and with closures that misbehave.

use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, UNIX_EPOCH};

use naydb::unstable::{ManualClock, with_clock};
use naydb::{Db, Error, MAX_KEY_BYTES, Options};

use crate::support::{scratch, sized};

fn add_one(old: Option<&[u8]>) -> Option<[u8; 8]> {
    let count = old.map_or(0, |it| u64::from_be_bytes(it.try_into().unwrap()));
    Some((count + 1).to_be_bytes())
}

fn increment(db: &Db) -> u64 {
    u64::from_be_bytes(db.update("count", add_one).unwrap().unwrap())
}

#[test]
fn threads_lose_no_increment_and_each_gets_its_own_count() {
    const EACH: u64 = 3000;
    let (_dir, db) = scratch(sized(16 << 10));
    let mut counts: Vec<_> = thread::scope(|scope| {
        let work = || Vec::from_iter((0..EACH).map(|_| increment(&db)));
        let threads = [(); 4].map(|()| scope.spawn(work));
        threads.map(|it| it.join().unwrap()).concat()
    });
    counts.sort_unstable();
    assert!(counts.into_iter().eq(1..=4 * EACH));
}

#[test]
fn a_slow_update_gets_through_a_stream_of_quick_ones() {
    let (_dir, db) = scratch(Options::new());
    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        let quick = scope.spawn(|| {
            let counts = (0..).take_while(|_| !is_done.load(Relaxed));
            Vec::from_iter(counts.map(|_| increment(&db))).len() as u64
        });
        let slow = db.update("count", |old| {
            thread::sleep(Duration::from_millis(5));
            add_one(old)
        });
        is_done.store(true, Relaxed);
        slow.unwrap();
        assert_eq!(quick.join().unwrap() + 2, increment(&db));
    });
}

#[test]
fn a_closure_that_panics_at_any_try_writes_nothing_and_halts_nothing() {
    let (_dir, db) = scratch(Options::new());
    let mut count = 0;
    // The last of these tries holds other writers back.
    for fatal_try in 1..=8 {
        let mut tries = 0;
        let update = || {
            db.update("count", |_| {
                (count, tries) = (increment(&db), tries + 1);
                assert!(tries < fatal_try, "the closure's own panic");
                Some("never written")
            })
        };
        panic::catch_unwind(AssertUnwindSafe(update)).unwrap_err();
        let next = thread::scope(|scope| scope.spawn(|| increment(&db)).join().unwrap());
        assert_eq!(next, count + 1);
    }
}

#[test]
fn a_closure_can_make_any_call_and_wait_for_another_threads() {
    let (_dir, db) = scratch(Options::new());
    let mut calls = 0;
    let updated = db.update("key", |old| {
        calls += 1;
        increment(&db);
        db.ingest([("ingested", "")]).unwrap();
        db.keyspace("other").unwrap().clear().unwrap();
        db.compact().unwrap();
        thread::scope(|scope| scope.spawn(|| increment(&db)).join().unwrap());
        add_one(old)
    });
    assert_eq!((updated.unwrap(), calls), (add_one(None), 1));
}

#[test]
fn a_closure_that_keeps_changing_its_own_key_gets_an_error() {
    let (_dir, db) = scratch(Options::new());
    let updated = db.update("count", |_| Some(increment(&db).to_string()));
    let error = updated.unwrap_err();
    assert!(matches!(error, Error::InvalidArgument { .. }), "{error}");
    assert!(error.to_string().contains("its own key"), "{error}");
    assert_eq!(increment(&db), 1001);
}

#[test]
fn it_sees_a_clear_or_an_ingestion_that_comes_while_its_closure_runs() {
    type Change = fn(&Db) -> naydb::Result<()>;
    let changes: [(Change, u64); 2] = [
        (|db| db.clear(), 1),
        (|db| db.ingest([("count", 40u64.to_be_bytes())]), 41),
    ];
    for (change, expected) in changes {
        let (_dir, db) = scratch(Options::new());
        increment(&db);
        let mut change = Some(change);
        let updated = db.update("count", |old| {
            change.take().inspect(|change| change(&db).unwrap());
            add_one(old)
        });
        assert_eq!(updated.unwrap(), Some(expected.to_be_bytes()));
    }
}

#[test]
fn it_keeps_the_deadline_and_starts_afresh_if_that_passes_meanwhile() {
    let (clock, deadline) = (ManualClock::default(), UNIX_EPOCH + Duration::from_secs(60));
    let (_dir, db) = scratch(with_clock(Options::new(), &clock));
    db.put_until("count", 7u64.to_be_bytes(), deadline).unwrap();
    assert_eq!(increment(&db), 8);
    assert_eq!(db.deadline("count").unwrap(), Some(deadline));

    let updated = db.update("count", |old| {
        clock.set(deadline);
        add_one(old)
    });
    assert_eq!(updated.unwrap(), add_one(None));
    assert_eq!(db.deadline("count").unwrap(), None);
    assert_eq!(increment(&db), 2);
}

#[test]
fn a_key_that_is_too_large_is_refused() {
    let (_dir, db) = scratch(Options::new());
    let updated = db.update(vec![0; MAX_KEY_BYTES + 1], add_one);
    assert!(matches!(updated, Err(Error::TooLarge { .. })));
}
