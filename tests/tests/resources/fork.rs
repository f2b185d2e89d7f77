//! Only the process that opened a store for writing may use its handles.

use std::io::{self, Read, Write};
use std::os::unix::process::parent_id;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, UNIX_EPOCH};
use std::{fs, mem, process, thread};

use naydb::{Db, Error, Iter, Options};
use rusty_fork::rusty_fork_test;
use tempfile::TempDir;

use crate::key;
use crate::limits::{fork, in_a_child, wait_for};
use crate::maps::{mappable_dir, mapped_bytes};

rusty_fork_test! {
    #[test]
    fn a_child_cannot_write_and_the_parent_loses_nothing() {
        write_in_both_processes();
    }

    #[test]
    fn every_call_of_a_child_is_refused_whenever_the_fork_came() {
        fork_beside_busy_threads();
    }

    #[test]
    fn a_child_opens_the_store_itself_once_the_parent_has_exited() {
        hand_over(mem::forget);
    }

    #[test]
    fn a_child_gets_no_signal_when_the_parent_closes_a_mapped_log() {
        hand_over(drop);
    }

    #[test]
    fn read_only_handles_and_followers_go_on_working_in_a_child() {
        read_in_a_child();
    }
}

fn is_forked(error: &Error) -> bool {
    matches!(error, Error::Forked { .. }) && error.to_string().contains("after forking")
}

#[track_caller]
pub fn assert_forked<T>(outcome: naydb::Result<T>) {
    let outcome = outcome.map(drop);
    assert!(outcome.as_ref().is_err_and(is_forked), "{outcome:?}");
}

fn synced_put(db: &Db, number: u64) -> naydb::Result<()> {
    db.put(key(number), "value").and_then(|()| db.sync())
}

fn assert_holds(db: &Db, rows: u64) {
    assert!((0..rows).all(|number| db.contains_key(key(number)).unwrap()));
    assert_eq!(db.iter().count() as u64, rows);
    db.verify().unwrap();
}

fn write_in_both_processes() {
    let dir = TempDir::new().unwrap();
    let db = Db::open(&dir).unwrap();
    synced_put(&db, 0).unwrap();
    let db = in_a_child(db, |db| {
        (1000..1100).for_each(|number| assert_forked(synced_put(&db, number)));
    });
    (1..100).for_each(|number| synced_put(&db, number).unwrap());
    db.close().unwrap();
    assert_holds(&Db::open(&dir).unwrap(), 100);
}

/// Makes a handle of each kind, and returns what a child is to do with them all.
fn calls_on_every_handle(db: &Db, elsewhere: &TempDir) -> impl FnOnce() + use<> {
    let (db, data) = (db.clone(), db.keyspace("data").unwrap());
    let (snapshot, mut tx, mut batch) = (db.snapshot(), db.transaction(), db.batch());
    let (mut rows, mut cursor, mut replacement) = (data.iter(), data.cursor(), db.replacement());
    let ingestion = db.ingestion();
    rows.next().unwrap().unwrap();
    cursor.first().unwrap().unwrap();
    tx.put(&db, "own", "");
    batch.put(&db, "own", "");
    let checkpoint = elsewhere.path().join("checkpoint");
    let assert_scan_is_refused = |mut scan: Iter| assert_forked(scan.next().transpose());
    move || {
        assert_forked(data.put("k", "v"));
        assert_forked(data.put_until("k", "v", UNIX_EPOCH));
        assert_forked(data.put_with_ttl("k", "v", Duration::MAX));
        assert_forked(data.delete("k"));
        assert_forked(data.delete_range(..));
        assert_forked(data.delete_prefix("k"));
        assert_forked(data.compare_and_swap("k", Some(b"other"), None));
        assert_forked(data.ingest([("k", "v")]));
        assert_forked(data.update("k", |_| Some("v")));
        assert_forked(ingestion.ingest(&data, [("k", "v")]));
        assert_forked(ingestion.commit());
        assert_forked(db.transaction().commit_unchecked());
        assert_forked(data.clear());
        assert_forked(replacement.ingest(&data, [("k", "v")]));
        assert_forked(replacement.commit());
        assert_forked(batch.commit());
        assert_forked(db.batch().commit());

        assert_forked(data.get("k"));
        assert_forked(data.get_with("k", |_| ()));
        assert_forked(data.contains_key("k"));
        assert_forked(data.deadline("k"));
        assert_forked(data.multi_get(["k"]));
        assert_forked(data.first_key_value());
        assert_forked(data.last_key_value());
        assert_forked(data.cursor().seek("k"));
        assert_forked(data.approximate_bytes(..));
        assert_forked(data.explain("k"));
        assert_forked(data.inspect_table(1));
        assert_scan_is_refused(data.iter());
        assert_scan_is_refused(rows);
        assert_forked(cursor.next());

        assert_forked(snapshot.get(&data, "k"));
        assert_forked(db.snapshot().get(&data, "k"));
        assert_scan_is_refused(snapshot.iter(&data));
        assert_forked(tx.get(&data, "k"));
        assert_forked(tx.get(&db, "own"));
        assert_scan_is_refused(tx.iter(&data));
        assert_forked(tx.multi_get(&data, ["k"]));
        assert_forked(tx.cursor(&data).first());
        assert_forked(tx.commit());
        assert_forked(db.transact(|_| Ok(())));

        assert_forked(db.keyspace("data"));
        assert_forked(db.keyspace("new"));
        assert_forked(db.existing_keyspace("data"));
        assert_forked(db.drop_keyspace("data"));
        assert_forked(db.sync());
        assert_forked(db.flush());
        assert_forked(db.preload());
        assert_forked(db.compact());
        assert_forked(data.compact());
        assert_forked(db.wait_for_compaction());
        assert_forked(db.verify());
        assert_forked(db.checkpoint(&checkpoint));
        assert_forked(db.backup(&checkpoint));
        assert_forked(db.prune_backups(&checkpoint, 1));
        assert_forked(db.resume());

        // These cannot fail, and must not wait for a lock that a thread of the parent held.
        drop((
            data.stats(),
            data.tables(),
            data.options(),
            db.keyspace_names(),
        ));
        std::hint::black_box((
            data.approximate_len(),
            data.disk_bytes(),
            db.total_disk_bytes(),
        ));
        drop((snapshot, cursor, data));
        assert_forked(db.close());
    }
}

fn fork_beside_busy_threads() {
    const ROWS: u64 = 500;
    let (dir, elsewhere) = (mappable_dir(), TempDir::new().unwrap());
    let db = Options::new().memtable_bytes(64 << 10).open(&dir).unwrap();
    let data = db.keyspace("data").unwrap();
    (0..ROWS).for_each(|number| data.put(key(number), [0; 100]).unwrap());
    let is_done = AtomicBool::new(false);
    let turns = || (0..ROWS).cycle().take_while(|_| !is_done.load(SeqCst));
    thread::scope(|scope| {
        scope.spawn(|| turns().for_each(|number| data.put(key(number), [1; 100]).unwrap()));
        scope.spawn(|| {
            for number in turns() {
                assert!(
                    db.snapshot()
                        .range(&data, key(number)..)
                        .next()
                        .unwrap()
                        .is_ok()
                );
                assert!(!data.stats().upkeep.halted);
            }
        });
        let forks = panic::catch_unwind(AssertUnwindSafe(|| {
            (0..40).for_each(|_| wait_for(fork(calls_on_every_handle(&db, &elsewhere))));
        }));
        is_done.store(true, SeqCst);
        forks.unwrap();
    });
    assert_eq!(fs::read_dir(&elsewhere).unwrap().count(), 0);
    assert_eq!((db.iter().count(), data.iter().count() as u64), (0, ROWS));
    db.verify().unwrap();
}

/// A parent opens the store, forks, calls `leave` on its handle and exits, as a daemon's does.
fn hand_over(leave: fn(Db)) {
    const ROWS: u64 = 150;
    let dir = mappable_dir();
    let (mut report, mut reporter) = io::pipe().unwrap();
    let path = dir.path();
    wait_for(fork(move || {
        let (mut db, parent) = (Some(Db::open(path).unwrap()), process::id());
        for number in 0..ROWS {
            db.as_ref().unwrap().put(key(number), [0; 2000]).unwrap();
        }
        assert!(mapped_bytes(path, ".wal") > 0);
        fork(|| {
            while parent_id() == parent {
                thread::sleep(Duration::from_millis(1));
            }
            let inherited = db.take().unwrap();
            assert_forked(inherited.put("lost", [0; 100_000]));
            assert_forked(inherited.sync());
            drop(inherited);

            let own = Db::open(path).unwrap();
            (ROWS..ROWS + 40).for_each(|number| synced_put(&own, number).unwrap());
            own.close().unwrap();
            reporter.write_all(b"done").unwrap();
        });
        leave(db.unwrap());
    }));
    // The child is not ours to wait for, but the pipe closes when it ends.
    let mut said = String::new();
    report.read_to_string(&mut said).unwrap();
    assert_eq!(said, "done", "the child panicked or got a signal");
    assert_holds(&Db::open(&dir).unwrap(), ROWS + 40);
}

fn read_in_a_child() {
    let dir = TempDir::new().unwrap();
    let db = Db::open(&dir).unwrap();
    synced_put(&db, 0).and_then(|()| db.flush()).unwrap();
    let follower = Options::new().follow(true).open(&dir).unwrap();
    synced_put(&db, 1).unwrap();
    in_a_child(follower, |follower| {
        assert_holds(&follower, 1);
        follower.refresh().unwrap();
        assert_holds(&follower, 2);
        follower.close().unwrap();
    });
    db.close().unwrap();

    let reader = Options::new().read_only(true).open(&dir).unwrap();
    let reader = in_a_child(reader, |reader| assert_holds(&reader, 2));
    // The child's drop has not unlocked the store for the parent.
    assert!(matches!(Db::open(&dir), Err(Error::InUse { .. })));
    assert_holds(&reader, 2);
}
