//! A lookup keeps the tables that it reads for as long as it runs, and no longer.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Barrier;
use std::{fs, thread};

use naydb::{Db, Error, Keyspace};
use tempfile::TempDir;

/// A store whose keyspace `data` has one table, in which `k` is `old`.
fn store() -> (TempDir, Db, Keyspace) {
    let dir = TempDir::new().unwrap();
    let db = Db::open(&dir).unwrap();
    let data = db.keyspace("data").unwrap();
    rewrite(&data, "old");
    // A thread's first read is slower, and holds what it reads in another way.
    data.get("k").unwrap();
    (dir, db, data)
}

fn rewrite(data: &Keyspace, value: &str) {
    data.put("k", value).and_then(|()| data.compact()).unwrap();
}

/// Waits for the background threads, and counts the table files.
fn assert_tables_come_to(count: usize, dir: &TempDir) {
    let tables = || {
        let names = fs::read_dir(dir).unwrap().map(|it| it.unwrap().file_name());
        names
            .filter(|it| it.to_string_lossy().ends_with(".table"))
            .count()
    };
    for _ in (0..3000).take_while(|_| tables() != count) {
        thread::sleep(std::time::Duration::from_millis(10));
    }
    assert_eq!(tables(), count);
}

#[test]
fn a_lent_value_outlives_whatever_the_closure_does_to_the_store() {
    let (dir, db, data) = store();
    let read = |bytes: &[u8]| {
        rewrite(&data, "new");
        let nested = data.get_with("k", |inner| {
            data.clear().unwrap();
            assert_eq!(data.get("k").unwrap(), None);
            db.drop_keyspace("data").unwrap();
            assert_tables_come_to(2, &dir);
            inner == b"new"
        });
        assert!(matches!(data.get("k"), Err(Error::NoKeyspace { .. })));
        assert_tables_come_to(1, &dir);
        (bytes == b"old", nested.unwrap())
    };
    assert_eq!(data.get_with("k", read).unwrap(), Some((true, Some(true))));
    assert_tables_come_to(0, &dir);
}

#[test]
fn a_closure_that_panics_keeps_no_table() {
    let (dir, _db, data) = store();
    let lookup = || data.get_with("k", |_| panic::resume_unwind(Box::new(())));
    assert!(panic::catch_unwind(AssertUnwindSafe(lookup)).is_err());
    rewrite(&data, "new");
    assert_tables_come_to(1, &dir);
}

/// That is more threads than have a hazard pointer.
#[test]
fn a_hundred_blocked_readers_keep_only_their_own_table() {
    const READERS: usize = 100;
    let (dir, _db, data) = store();
    let barrier = Barrier::new(READERS + 1);
    let read = |bytes: &[u8]| {
        barrier.wait();
        barrier.wait();
        assert_eq!(bytes, b"old");
    };
    thread::scope(|scope| {
        for _ in 0..READERS {
            scope.spawn(|| {
                data.get("k")
                    .and_then(|_| data.get_with("k", read))
                    .unwrap()
            });
        }
        barrier.wait();
        let rewritten = panic::catch_unwind(AssertUnwindSafe(|| {
            ["a", "b", "c"].iter().for_each(|it| rewrite(&data, it));
            assert_tables_come_to(2, &dir);
        }));
        barrier.wait();
        rewritten.unwrap();
    });
    assert_tables_come_to(1, &dir);
}
