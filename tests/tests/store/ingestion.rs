//! Where an ingestion falls among other writes, and what a failed one leaves.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{fs, thread};

use naydb::{Compression, Db, Error, MAX_KEY_BYTES, Options};
use naydb_tests::values::filler;
use tempfile::TempDir;

use crate::support::{bytes_in, contents, key, keys_of, scratch, sized};

#[test]
fn it_is_newer_than_all_that_was_written_while_it_ran() {
    for flushes in [false, true] {
        let (dir, db) = scratch(Options::new());
        let mut snapshot = None;
        let pairs = (0..10).map(|number| {
            if number == 5 {
                db.put(key(1), "meanwhile").unwrap();
                db.put(key(20), "meanwhile").unwrap();
                db.delete_range(key(2)..key(8)).unwrap();
                if flushes {
                    db.compact().unwrap();
                }
                snapshot = Some(db.snapshot());
            }
            (key(number), "ingested")
        });
        db.ingest(pairs).unwrap();
        db.put(key(0), "after").unwrap();
        let values = |db: &naydb::Db| db.iter().map(|row| row.unwrap().1).collect::<Vec<_>>();
        let expected = [&["after"][..], &["ingested"; 9], &["meanwhile"]].concat();
        assert_eq!(values(&db), expected);
        assert_eq!(
            keys_of(snapshot.take().unwrap().iter(&db)),
            [key(1), key(20)]
        );
        drop(db);

        let db = Options::new().open(&dir).unwrap();
        assert_eq!(values(&db), expected);
        db.compact().unwrap();
        assert_eq!(values(&db), expected);
    }
}

#[test]
fn a_scan_finds_what_is_ingested_where_an_earlier_scan_found_all_deleted() {
    let (_dir, db) = scratch(Options::new().auto_compaction(false));
    db.ingest((0..100).map(|it| (key(it), ""))).unwrap();
    (0..100).for_each(|it| db.delete(key(it)).unwrap());
    db.flush().unwrap();
    assert_eq!(db.iter().count(), 0);
    let (before, unread) = (db.snapshot(), db.iter());
    db.ingest([(key(50), "")]).unwrap();
    assert_eq!(before.iter(&db).count() + unread.count(), 0);
    assert_eq!(keys_of(db.iter()), [key(50)]);
}

#[test]
fn a_bad_key_at_any_place_leaves_no_file() {
    // With tokens, so few entries would all be held back.
    let (dir, db) = scratch(sized(1 << 10).compression(Compression::None));
    let tables = || {
        let names = contents(&dir).into_keys();
        names
            .filter(|it| it.to_string_lossy().ends_with(".table"))
            .count()
    };
    // Some of these places are the first of a table.
    for good in 2..40 {
        for bad in [
            key(good - 1).into(),
            key(0).into(),
            vec![9; MAX_KEY_BYTES + 1],
        ] {
            let keys = (0..good).map(|it| key(it).to_vec()).chain([bad]);
            let error = db
                .ingest(keys.map(|key| (key, filler::<500>())))
                .unwrap_err();
            let is_refusal = matches!(
                error,
                Error::InvalidArgument { .. } | Error::TooLarge { .. }
            );
            assert!(is_refusal, "{error}");
            assert_eq!((db.iter().count(), tables()), (0, 0));
        }
    }
}

#[test]
fn a_keyspace_that_is_dropped_meanwhile_takes_nothing() {
    let (_dir, db) = scratch(Options::new());
    let keyspace = db.keyspace("short-lived").unwrap();
    let pairs = [("k", "v")].into_iter();
    let ingested = keyspace.ingest(pairs.inspect(|_| db.drop_keyspace("short-lived").unwrap()));
    assert!(matches!(ingested, Err(Error::NoKeyspace { .. })));
    assert_eq!(db.keyspace("short-lived").unwrap().iter().count(), 0);
}

#[test]
fn parts_from_many_threads_make_one_run_if_they_do_not_overlap() {
    let (_dir, db) = scratch(sized(1 << 10).auto_compaction(false));
    let (other, ingestion) = (db.keyspace("other").unwrap(), db.ingestion());
    thread::scope(|scope| {
        for first in 0..4 {
            let (keyspaces, ingestion) = ([&*db, &other], &ingestion);
            scope.spawn(move || {
                for part in (first..40).step_by(4) {
                    let pairs = || (0..10).map(|it| (key(10 * part + it), filler::<200>()));
                    for keyspace in keyspaces {
                        ingestion.ingest(keyspace, pairs()).unwrap();
                    }
                }
            });
        }
    });
    assert_eq!(db.iter().count(), 0);
    ingestion.commit().unwrap();
    for keyspace in [&*db, &other] {
        assert_eq!(keys_of(keyspace.iter()), Vec::from_iter((0..400).map(key)));
        assert_eq!(keyspace.stats().total().runs, 1);
    }
    db.verify().unwrap();
}

#[test]
fn the_last_of_overlapping_parts_wins_and_one_too_many_is_refused_alone() {
    let (dir, db) = scratch(Options::new());
    let ingestion = db.ingestion();
    let part = |number| [key(0), key(number)].map(|it| (it, key(number)));
    (1..=256).for_each(|number| ingestion.ingest(&db, part(number)).unwrap());
    let written = bytes_in(dir.path(), ".table");
    let error = ingestion.ingest(&db, part(257)).unwrap_err();
    assert!(error.to_string().contains("256 overlapping"), "{error}");
    assert_eq!(bytes_in(dir.path(), ".table"), written);
    ingestion.ingest(&db, [(key(300), "apart")]).unwrap();
    ingestion.commit().unwrap();

    let check = |db: &Db| {
        assert_eq!(db.get(key(0)).unwrap().unwrap(), key(256)[..]);
        assert_eq!(db.iter().count(), 258);
    };
    check(&db);
    db.put(key(1), "a write gets through").unwrap();
    db.wait_for_compaction().unwrap();
    assert!(db.stats().total().runs < 4);
    drop(db);
    check(&Db::open(&dir).unwrap());
}

#[test]
fn no_reader_finds_only_some_of_the_parts() {
    let (_dir, db) = scratch(Options::new());
    let other = db.keyspace("other").unwrap();
    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Relaxed) {
                let snapshot = db.snapshot();
                let [first, second] = [&*db, &other].map(|it| snapshot.get(it, "k").unwrap());
                assert_eq!(first, second);
                assert_ne!(db.get("k").unwrap(), Some("overwritten".into()));
            }
        });
        let ingested = (0..50).try_for_each(|number| {
            let ingestion = db.ingestion();
            ingestion.ingest(&db, [("k", "overwritten")])?;
            ingestion.ingest(&db, [("k", key(number))])?;
            ingestion.ingest(&other, [("k", key(number))])?;
            ingestion.commit()
        });
        is_done.store(true, Relaxed);
        ingested.unwrap();
    });
}

#[test]
fn a_dropped_ingestion_or_one_that_loses_a_keyspace_adds_nothing_and_leaves_no_file() {
    let ((dir, db), (_other_dir, other)) = (scratch(Options::new()), scratch(Options::new()));
    for commits in [false, true] {
        let (doomed, ingestion) = (db.keyspace("doomed").unwrap(), db.ingestion());
        for keyspace in [&*db, &*db, &doomed] {
            ingestion.ingest(keyspace, [("k", "v")]).unwrap();
        }
        let foreign = ingestion.ingest(&other, [("k", "v")]);
        assert!(matches!(foreign, Err(Error::InvalidArgument { .. })));
        db.drop_keyspace("doomed").unwrap();
        if commits {
            assert!(matches!(ingestion.commit(), Err(Error::NoKeyspace { .. })));
        } else {
            drop(ingestion);
        }
        assert_eq!((db.iter().count(), bytes_in(dir.path(), ".table")), (0, 0));
    }
}

#[test]
fn a_repair_without_the_manifest_finds_every_key_of_overlapping_parts() {
    let ((dir, db), repaired) = (scratch(Options::new()), TempDir::new().unwrap());
    let ingestion = db.ingestion();
    for keys in [["a", "b"], ["b", "c"]] {
        ingestion.ingest(&db, keys.map(|it| (it, ""))).unwrap();
    }
    ingestion.commit().and_then(|()| db.close()).unwrap();
    fs::remove_file(dir.path().join("naydb.manifest")).unwrap();
    naydb::repair(&dir, &repaired).unwrap();
    let db = Db::open(&repaired).unwrap();
    assert_eq!(keys_of(db.iter()), [b"a", b"b", b"c"]);
    db.verify().unwrap();
}
