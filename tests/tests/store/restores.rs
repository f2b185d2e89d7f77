//! A follower stays open while the store is put back to a checkpoint.

use std::fs;
use std::path::Path;

use naydb::{Db, Options};
use tempfile::TempDir;

use crate::support::{contents, keys_of, open_stepped};

/// The names are of one length, so the records of both histories start at the same offsets.
fn put(db: &Db, history: char, rows: u32) {
    (0..rows).for_each(|number| db.put(format!("{history}{number:03}"), "value").unwrap());
}

/// Copies the files over the old ones, as `cp` does, or in their place, as `rsync` does.
fn restore(checkpoint: &Path, store: &Path, is_in_place: bool) {
    let (saved, present) = (contents(checkpoint), contents(store));
    for name in present.keys() {
        if !is_in_place || !saved.contains_key(name) {
            fs::remove_file(store.join(name)).unwrap();
        }
    }
    for (name, bytes) in &saved {
        if !is_in_place || present.get(name) != Some(bytes) {
            fs::write(store.join(name), bytes).unwrap();
        }
    }
}

#[test]
fn a_follower_never_shows_a_history_that_a_restore_has_undone() {
    // The new history is longer than the undone one, as long, shorter, or empty.
    for new_rows in [20, 10, 5, 0] {
        for (is_reopened, is_in_place) in
            [(true, false), (true, true), (false, false), (false, true)]
        {
            let case = format!("{new_rows} rows, reopened: {is_reopened}, in place: {is_in_place}");
            let (dir, checkpoint) = (TempDir::new().unwrap(), TempDir::new().unwrap());
            let mut db = open_stepped(Options::new(), &dir);
            put(&db, 'a', 10);
            db.checkpoint(&checkpoint).unwrap();
            // Then each history starts a log of its own, and both logs get the same number.
            if is_reopened {
                db.close().unwrap();
                db = open_stepped(Options::new(), &dir);
            }
            put(&db, 'b', 10);
            let follow = || Options::new().follow(true).open(&dir).unwrap();
            let follower = follow();
            assert_eq!(follower.iter().count(), 20);
            db.close().unwrap();

            restore(checkpoint.path(), dir.path(), is_in_place);
            let db = open_stepped(Options::new(), &dir);
            put(&db, 'c', new_rows);
            let expected = keys_of(db.iter());
            assert_eq!(expected.len() as u32, 10 + new_rows);
            // An error is a right answer too, but a second try must not then give a wrong one.
            for _ in 0..2 {
                if follower.refresh().is_ok() {
                    let found = keys_of(follower.iter());
                    let shown: Vec<_> = found.iter().map(|it| str::from_utf8(it)).collect();
                    assert!(found == expected, "{case}: {shown:?}");
                }
            }
            assert!(keys_of(follow().iter()) == expected, "{case}");
        }
    }
}

#[test]
fn a_follower_sees_a_clear_that_takes_the_number_of_an_undone_change() {
    let (dir, checkpoint) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let db = open_stepped(Options::new(), &dir);
    db.put("old", "row").and_then(|()| db.sync()).unwrap();
    db.checkpoint(&checkpoint).unwrap();
    db.keyspace("undone").unwrap();
    let follower = Options::new().follow(true).open(&dir).unwrap();
    drop(db);

    restore(checkpoint.path(), dir.path(), true);
    let db = open_stepped(Options::new(), &dir);
    db.clear().and_then(|()| db.put("new", "row")).unwrap();
    follower.refresh().unwrap();
    assert_eq!(keys_of(follower.iter()), [b"new"]);
}
