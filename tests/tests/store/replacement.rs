//! What readers see of a replacement, and what an abandoned or refused one leaves.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use naydb::{Error, Options};
use naydb_tests::values::filler;

use crate::support::{contents, key, keys_of, scratch, sized};

#[test]
fn it_hides_all_older_writes_from_all_but_older_readers() {
    let (dir, db) = scratch(sized(1 << 10));
    let [emptied, untouched] = ["emptied", "untouched"].map(|it| db.keyspace(it).unwrap());
    for keyspace in [&*db, &emptied, &untouched] {
        (0..50).for_each(|it| keyspace.put(key(it), "old").unwrap());
    }
    let mut replacement = db.replacement();
    replacement
        .ingest(&db, [(key(7), "new"), (key(70), "new")])
        .unwrap();
    replacement.ingest(&emptied, [("", ""); 0]).unwrap();
    db.delete_range(key(5)..key(10)).unwrap();
    db.put(key(60), "meanwhile").unwrap();
    let follower = Options::new().follow(true).open(&dir).unwrap();
    let (before, mut transaction) = (db.snapshot(), db.transaction());
    assert!(!transaction.contains_key(&db, key(70)).unwrap());
    transaction.put(&untouched, "k", "");
    replacement.commit().unwrap();
    db.put(key(8), "after").unwrap();

    let check = |db: &naydb::Db| {
        assert_eq!(keys_of(db.iter()), [7, 8, 70].map(key));
        let count = |name| db.existing_keyspace(name).unwrap().iter().count();
        assert_eq!((count("emptied"), count("untouched")), (0, 50));
    };
    check(&db);
    follower.refresh().unwrap();
    check(&follower);
    assert!(matches!(transaction.commit(), Err(Error::Conflict { .. })));
    assert_eq!(before.iter(&db).count(), 46);
    assert_eq!(before.iter(&emptied).count(), 50);
    drop((before, emptied, untouched, follower, db));

    let db = Options::new().open(&dir).unwrap();
    check(&db);
    db.compact().unwrap();
    check(&db);
    db.verify().unwrap();
}

#[test]
fn no_reader_finds_a_keyspace_empty_or_two_out_of_step() {
    let (_dir, db) = scratch(Options::new());
    let other = db.keyspace("other").unwrap();
    let replace = |number| {
        let mut replacement = db.replacement();
        replacement.ingest(&db, [("k", key(number))])?;
        replacement.ingest(&other, [("k", key(number))])?;
        replacement.commit()
    };
    replace(0).unwrap();
    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Relaxed) {
                let (latest, snapshot) = (db.get("k").unwrap().unwrap(), db.snapshot());
                let [first, second] = [&*db, &other].map(|it| snapshot.get(it, "k").unwrap());
                assert!(first == second && first >= Some(latest));
            }
        });
        let replaced = (1..50).try_for_each(replace);
        is_done.store(true, Relaxed);
        replaced.unwrap();
    });
}

#[test]
fn one_that_is_refused_or_dropped_leaves_no_file() {
    let ((dir, db), (_other_dir, other)) = (scratch(sized(1 << 10)), scratch(Options::new()));
    let tables = || {
        let names = contents(&dir).into_keys();
        names
            .filter(|it| it.to_string_lossy().ends_with(".table"))
            .count()
    };
    let pairs = || (0..10).map(|it| (key(it), filler::<500>()));
    for commits in [false, true] {
        let doomed = db.keyspace("doomed").unwrap();
        let mut replacement = db.replacement();
        replacement.ingest(&db, pairs()).unwrap();
        let written = tables();
        for refused in [
            replacement.ingest(&db, pairs()),
            replacement.ingest(&other, pairs()),
            replacement.ingest(&doomed, pairs().chain(pairs())),
        ] {
            assert!(matches!(refused, Err(Error::InvalidArgument { .. })));
        }
        assert!(written > 1 && tables() == written);
        replacement.ingest(&doomed, pairs()).unwrap();
        if commits {
            db.drop_keyspace("doomed").unwrap();
            assert!(matches!(
                replacement.commit(),
                Err(Error::NoKeyspace { .. })
            ));
        } else {
            drop(replacement);
        }
        assert_eq!((db.iter().count(), tables()), (0, 0));
    }
}
