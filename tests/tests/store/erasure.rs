//! A dictionary holds pieces of values. After `compact`, no file has a piece of an erased one.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use naydb::unstable::{self, ManualClock, with_clock};
use naydb::{Db, Options};
use naydb_tests::values::event;
use parking_lot::Mutex;
use tempfile::TempDir;

use crate::support::{Unsynced, contents, key, open_stepped};

const SECRET: &[u8] = b"QZXJWKVYGHBNDTRP";
/// Those with the secret come first. Each part is large enough for a dictionary.
const SECRET_ROWS: Range<u64> = 0..2000;
const KEPT_ROWS: Range<u64> = 2000..12_000;

fn with_secret(number: u64) -> Vec<u8> {
    [&event(number), SECRET].concat()
}

fn put_events(db: &Db, numbers: Range<u64>) {
    numbers.for_each(|number| db.put(key(number), event(number)).unwrap());
}

fn put_secrets(db: &Db) {
    SECRET_ROWS.for_each(|number| db.put(key(number), with_secret(number)).unwrap());
}

/// A piece of five bytes is too long to turn up by chance.
fn has_piece_of_secret(dir: &Path) -> bool {
    let is_piece = |bytes: &[u8]| SECRET.windows(5).any(|piece| piece == bytes);
    let has_piece = |file: &Vec<u8>| {
        let mut windows = file.windows(5);
        windows.any(|it| it[0].is_ascii_uppercase() && is_piece(it))
    };
    contents(dir).values().any(has_piece)
}

#[track_caller]
fn assert_is_erased(db: &Db, dir: &Path) {
    assert!(!has_piece_of_secret(dir));
    for table in db.tables() {
        assert!(db.inspect_table(table.number).unwrap().dictionary_bytes > 0);
    }
    KEPT_ROWS.for_each(|number| assert!(db.get(key(number)).unwrap().unwrap() == event(number)));
}

#[test]
fn compact_leaves_no_piece_of_a_deleted_or_overwritten_value() {
    let erasures: [fn(&Db); 3] = [
        |db| SECRET_ROWS.for_each(|number| db.delete(key(number)).unwrap()),
        |db| put_events(db, SECRET_ROWS),
        |db| db.delete_range(..key(SECRET_ROWS.end)).unwrap(),
    ];
    for erase in erasures {
        // In one table, the compaction's steps are one. In many, later steps reuse the first's dictionary.
        for table_bytes in [64 << 20, 128 << 10] {
            let dir = TempDir::new().unwrap();
            let db = open_stepped(Options::new().table_bytes(table_bytes), &dir);
            put_secrets(&db);
            put_events(&db, KEPT_ROWS);
            db.flush().unwrap();
            assert!(has_piece_of_secret(dir.path()));
            erase(&db);
            db.compact().unwrap();
            assert_is_erased(&db, dir.path());
        }
    }
}

#[test]
fn compact_leaves_no_piece_of_an_expired_value_or_of_one_that_only_a_snapshot_had_kept() {
    let (dir, clock) = (TempDir::new().unwrap(), ManualClock::default());
    let at = |seconds| UNIX_EPOCH + Duration::from_secs(seconds);
    clock.set(at(1));
    let db = open_stepped(with_clock(Options::new(), &clock), &dir);
    put_secrets(&db);
    let snapshot = db.snapshot();
    SECRET_ROWS.for_each(|number| {
        db.put_until(key(number), with_secret(number), at(2))
            .unwrap()
    });
    put_events(&db, KEPT_ROWS);
    db.flush().unwrap();
    clock.set(at(3));
    db.compact().unwrap();
    assert!(snapshot.get(&db, key(0)).unwrap().unwrap() == with_secret(0));
    assert!(has_piece_of_secret(dir.path()));
    drop(snapshot);
    db.compact().unwrap();
    assert_is_erased(&db, dir.path());
}

#[test]
fn a_value_that_is_deleted_before_its_flush_enters_no_dictionary() {
    let dir = TempDir::new().unwrap();
    let db = open_stepped(Options::new(), &dir);
    put_secrets(&db);
    put_events(&db, KEPT_ROWS);
    (0..1000).for_each(|number| db.delete(key(number)).unwrap());
    db.delete_range(key(1000)..key(SECRET_ROWS.end)).unwrap();
    db.flush().unwrap();
    assert_is_erased(&db, dir.path());
}

#[test]
fn a_flush_during_compact_does_not_carry_the_old_dictionary_on() {
    let (dir, armed) = (TempDir::new().unwrap(), Arc::new(Mutex::new(None::<Db>)));
    // The compaction syncs its new table while the tree still has the old one.
    let flush_meanwhile = {
        let armed = armed.clone();
        move || {
            let db = armed.lock().take();
            if let Some(db) = db {
                put_events(&db, KEPT_ROWS);
                db.flush().unwrap();
            }
        }
    };
    let files = Arc::new(Unsynced(Arc::new(flush_meanwhile)));
    let db = unstable::open_with(&Options::new(), files, dir.path(), false).unwrap();
    put_secrets(&db);
    put_events(&db, KEPT_ROWS);
    db.flush().unwrap();
    SECRET_ROWS.for_each(|number| db.delete(key(number)).unwrap());
    db.flush().unwrap();

    *armed.lock() = Some(db.clone());
    db.compact().unwrap();
    assert_eq!(db.stats().total().runs, 2);
    assert_is_erased(&db, dir.path());
}
