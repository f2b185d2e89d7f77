//! What the store refuses, it refuses with a clear error and without writing.

use std::fs;

use naydb::{DEFAULT_KEYSPACE, Db, Error, FilterBits, KeyspaceOptions, Options};
use naydb::{MAX_BATCH_BYTES, MAX_KEY_BYTES, MAX_NAME_BYTES, MAX_VALUE_BYTES};
use tempfile::TempDir;

use crate::support::{contents, open_unsynced, scratch};

/// Asserts the kind of error, and that its message holds the given words.
macro_rules! assert_refused {
    ($result:expr, $kind:ident, $words:expr) => {{
        let error = $result.map(drop).unwrap_err();
        assert!(matches!(error, Error::$kind { .. }), "{error:?}");
        assert!(error.to_string().contains($words), "{error}");
    }};
}

#[test]
fn a_second_open_says_that_the_store_is_in_use() {
    let (dir, db) = scratch(Options::new());
    let snapshot = db.snapshot();
    drop(db);
    assert_refused!(Db::open(&dir), InUse, "in use");
    assert_refused!(Options::new().read_only(true).open(&dir), InUse, "in use");
    drop(snapshot);
    let _reader = Options::new().read_only(true).open(&dir).unwrap();
    assert_refused!(Db::open(&dir), InUse, dir.path().to_str().unwrap());
}

#[test]
fn a_missing_store_is_created_only_if_allowed() {
    let dir = TempDir::new().unwrap();
    for options in [
        Options::new().read_only(true),
        Options::new().create_if_missing(false),
    ] {
        assert_refused!(
            options.clone().open(dir.path().join("missing")),
            NoStore,
            "missing"
        );
        assert_refused!(options.open(&dir), NoStore, "no store");
    }
    assert!(contents(&dir).is_empty());
}

#[test]
fn senseless_options_create_nothing() {
    let dir = TempDir::new().unwrap();
    let bits = |bits| Options::new().filter_bits(bits);
    for (options, named) in [
        (Options::new().memtable_bytes(0), "memtable_bytes"),
        (Options::new().memtable_bytes(usize::MAX), "memtable_bytes"),
        (Options::new().table_bytes(0), "table_bytes"),
        (Options::new().max_open_files(0), "max_open_files"),
        (bits(FilterBits::Average(f64::NAN)), "bits"),
        (bits(FilterBits::Uniform(0.0)), "bits"),
        (bits(FilterBits::PerLevel(vec![10.0, 65.0])), "bits"),
        (bits(FilterBits::PerLevel(Vec::new())), "levels"),
        (
            Options::new().default_keyspace(KeyspaceOptions::new().prefix_len(usize::MAX)),
            "prefix_len",
        ),
    ] {
        assert_refused!(
            options.open(dir.path().join("store")),
            InvalidArgument,
            named
        );
    }
    assert!(contents(&dir).is_empty());
}

#[test]
fn the_largest_settings_work() {
    let keyspace = KeyspaceOptions::new()
        .filter_bits(FilterBits::Average(64.0))
        .prefix_len(MAX_KEY_BYTES);
    let options = Options::new()
        .memtable_bytes(2 << 30)
        .table_bytes(2 << 30)
        .cache_bytes(usize::MAX);
    let (_dir, db) = scratch(options.max_open_files(1 << 20).default_keyspace(keyspace));
    db.put("key", "value").unwrap();
    db.compact().unwrap();
    assert_eq!(db.get("key").unwrap().unwrap(), "value");
}

#[test]
fn one_byte_past_a_limit_writes_nothing() {
    let (dir, db) = scratch(Options::new());
    let before = contents(&dir);
    let zeroes = vec![0; MAX_VALUE_BYTES + 1];
    let long_key = &zeroes[..=MAX_KEY_BYTES];
    assert_refused!(
        db.put(long_key, ""),
        TooLarge,
        "key is too large: 65537 bytes, and the limit is 65536"
    );
    assert_refused!(db.delete(long_key), TooLarge, "key");
    assert_refused!(db.put("key", &zeroes), TooLarge, "value");
    assert_refused!(
        db.compare_and_swap("key", None, Some(&zeroes)),
        TooLarge,
        "value"
    );
    assert_refused!(
        db.keyspace(&"n".repeat(MAX_NAME_BYTES + 1)),
        TooLarge,
        "name"
    );
    assert_refused!(db.keyspace(""), InvalidArgument, "name");
    assert_refused!(
        db.keyspace_with("new", KeyspaceOptions::new().prefix_len(usize::MAX)),
        InvalidArgument,
        "prefix_len"
    );

    let mut batch = db.batch();
    batch.put(&db, "before", "");
    batch.put(&db, long_key, "");
    batch.put(&db, "after", "");
    assert_eq!(batch.len(), 3);
    assert_refused!(batch.commit(), TooLarge, "key");

    assert_eq!((db.iter().count(), db.get(long_key).unwrap()), (0, None));
    assert!(contents(&dir) == before);
    db.keyspace(&"n".repeat(MAX_NAME_BYTES))
        .unwrap()
        .put(&long_key[1..], "still writable")
        .unwrap();
}

#[test]
#[ignore = "needs 3 GiB of memory"]
fn the_largest_value_comes_back_and_a_batch_past_its_limit_is_refused() {
    let (dir, db) = scratch(Options::new());
    let (key, value) = (
        vec![0xFF; MAX_KEY_BYTES],
        (0..=u8::MAX)
            .collect::<Vec<_>>()
            .repeat(MAX_VALUE_BYTES / 256),
    );
    let mut batch = db.batch();
    for _ in 0..MAX_BATCH_BYTES / MAX_VALUE_BYTES {
        batch.put(&db, "key", &value);
    }
    assert_refused!(batch.commit(), TooLarge, "batch");

    db.put(&key, &value).unwrap();
    drop(db);
    let db = open_unsynced(Options::new(), &dir);
    assert!(db.get(&key).unwrap().unwrap() == value);
    db.compact().unwrap();
    assert!(db.get(&key).unwrap().unwrap() == value);
    assert_eq!(db.verify().unwrap().entries, 1);
}

#[test]
fn a_dropped_keyspace_stays_dropped_for_its_old_handles() {
    let (_dir, db) = scratch(Options::new());
    let old = db.keyspace("users").unwrap();
    old.put("key", "old").unwrap();
    let mut batch = db.batch();
    batch.put(&db, "key", "half of a batch");
    batch.put(&old, "key", "the other half");
    db.drop_keyspace("users").unwrap();
    assert_refused!(db.existing_keyspace("users"), NoKeyspace, "users");
    assert_refused!(db.drop_keyspace("users"), NoKeyspace, "users");
    assert_refused!(
        db.drop_keyspace(DEFAULT_KEYSPACE),
        InvalidArgument,
        "default"
    );

    let new = db.keyspace("users").unwrap();
    for result in [
        batch.commit(),
        old.put("key", "value"),
        old.delete("key"),
        old.compare_and_swap("key", None, None).map(drop),
        old.get("key").map(drop),
        old.multi_get(["key"]).map(drop),
        old.explain("key").map(drop),
        old.iter().next().unwrap().map(drop),
        old.last_key_value().map(drop),
        db.snapshot().get(&old, "key").map(drop),
        old.clear(),
        old.compact(),
    ] {
        assert_refused!(
            result,
            NoKeyspace,
            r#"keyspace "users" does not exist or was dropped"#
        );
    }
    assert_eq!(
        (db.get("key").unwrap(), new.get("key").unwrap()),
        (None, None)
    );
}

#[test]
fn a_keyspace_of_another_store_is_refused() {
    let ((_dir, db), (_other_dir, other)) = (scratch(Options::new()), scratch(Options::new()));
    let mut batch = db.batch();
    batch.put(&other, "key", "value");
    assert_refused!(batch.commit(), InvalidArgument, "another store");
    assert_refused!(
        db.snapshot().get(&other, "key"),
        InvalidArgument,
        "another store"
    );
    assert_refused!(
        db.snapshot().iter(&other).next().unwrap(),
        InvalidArgument,
        "another store"
    );
    assert_eq!(
        (db.get("key").unwrap(), other.get("key").unwrap()),
        (None, None)
    );
}

#[test]
fn a_read_only_store_refuses_every_change() {
    let (dir, db) = scratch(Options::new());
    db.keyspace("users").unwrap().put("key", "value").unwrap();
    drop(db);
    let db = Options::new().read_only(true).open(&dir).unwrap();
    let users = db.keyspace("users").unwrap();
    let mut batch = db.batch();
    batch.delete(&users, "key");
    for result in [
        batch.commit(),
        users.put("key", "other"),
        users.delete("key"),
        users
            .compare_and_swap("key", Some(b"value"), None)
            .map(drop),
        users.update("key", |_| Some("new")).map(drop),
        db.ingestion().ingest(&users, [("key", "new")]),
        users.clear(),
        users.flush(),
        db.compact(),
        db.drop_keyspace("users"),
        db.keyspace_with("users", KeyspaceOptions::new().prefix_len(1))
            .map(drop),
        db.keyspace("new").map(drop),
    ] {
        assert_refused!(result, ReadOnly, "read-only");
    }
    assert_eq!(users.get("key").unwrap().unwrap(), "value");
}

#[test]
fn a_checkpoint_leaves_an_occupied_directory_alone() {
    let (dir, db) = scratch(Options::new());
    let occupied = TempDir::new().unwrap();
    fs::write(occupied.path().join("notes.txt"), "mine").unwrap();
    for target in [&occupied, &dir] {
        let before = contents(target);
        assert_refused!(
            db.checkpoint(target),
            Occupied,
            target.path().to_str().unwrap()
        );
        assert!(contents(target) == before);
    }
    db.put("still", "writable").unwrap();
}
