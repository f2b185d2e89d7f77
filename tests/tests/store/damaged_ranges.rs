//! Damage to one keyspace's table of range tombstones stays within that keyspace.

use std::collections::BTreeMap;

use naydb::{Db, Error, Options};
use naydb_tests::sim::SimDisk;

use crate::support::{disk_with, keys_of};

/// A closed store for each of several places in which that table has a bad byte. In the keyspaces
/// `hurt` and `sound`, a range delete hides `b`, and `d` is only in the log.
fn damaged_stores() -> impl Iterator<Item = BTreeMap<String, Vec<u8>>> {
    let disk = SimDisk::default();
    let options = Options::new().auto_compaction(false);
    let db = disk.open_store(&options, "/store").unwrap();
    let keyspaces = ["hurt", "sound"].map(|name| db.keyspace(name).unwrap());
    for keyspace in &keyspaces {
        keyspace
            .ingest(["a", "b", "c"].map(|key| (key, "")))
            .unwrap();
        keyspace.delete_range("b".."c").unwrap();
    }
    db.flush().unwrap();
    keyspaces.iter().for_each(|it| it.put("d", "").unwrap());
    let table = format!("{:06}.table", keyspaces[0].stats().range_table.unwrap());
    drop(keyspaces);
    db.close().unwrap();

    let files = disk.files("/store");
    // No checksum covers the zeroes that bring the blocks to a multiple of 64 bytes, and nothing reads them.
    let bytes = files[&table].clone();
    let is_padding = move |at: usize| {
        bytes
            .get(at..(at + 1).next_multiple_of(64))
            .is_some_and(|it| it.iter().all(|&byte| byte == 0))
    };
    let offsets = (0..files[&table].len()).step_by(13);
    offsets
        .filter(move |&at| !is_padding(at))
        .map(move |offset| {
            let mut files = files.clone();
            files.get_mut(&table).unwrap()[offset] ^= 0x10;
            files
        })
}

fn assert_only_one_keyspace_fails(db: &Db) {
    let sound = db.existing_keyspace("sound").unwrap();
    assert_eq!(keys_of(sound.iter()), [b"a", b"c", b"d"]);
    let hurt = db.existing_keyspace("hurt").unwrap();
    // A read may not need the bad byte, but the deleted row must never come back.
    for found in [
        hurt.contains_key("b"),
        hurt.prefix("b").next().transpose().map(|it| it.is_some()),
    ] {
        assert!(
            matches!(found, Ok(false) | Err(Error::Damaged { .. })),
            "{found:?}"
        );
    }
    assert!(matches!(db.verify(), Err(Error::Damaged { .. })));
}

#[test]
fn the_other_keyspaces_open_and_take_writes() {
    for files in damaged_stores() {
        let disk = disk_with(&files);
        let open = |options| disk.open_store(&options, "/store").unwrap();
        assert_only_one_keyspace_fails(&open(Options::new().read_only(true)));
        assert_only_one_keyspace_fails(&open(Options::new().follow(true)));

        let db = open(Options::new());
        assert_only_one_keyspace_fails(&db);
        // The flush has a write for the damaged keyspace too, and must not forget the damage.
        db.put("k", "v").and_then(|()| db.flush()).unwrap();
        db.keyspace("sound").unwrap().compact().unwrap();
        drop(db);
        let db = open(Options::new());
        assert_only_one_keyspace_fails(&db);
        assert!(db.contains_key("k").unwrap());
    }
}

#[test]
fn the_damaged_keyspace_can_be_cleared_or_dropped() {
    let cures: [fn(&Db) -> naydb::Result<()>; 2] = [
        |db| db.keyspace("hurt")?.clear(),
        |db| db.drop_keyspace("hurt"),
    ];
    for (files, cure) in damaged_stores().flat_map(|it| cures.map(|cure| (it.clone(), cure))) {
        let disk = disk_with(&files);
        let open = || disk.open_store(&Options::new(), "/store").unwrap();
        let db = open();
        cure(&db).unwrap();
        db.keyspace("hurt").unwrap().put("new", "").unwrap();
        let assert_is_cured = |db: Db| {
            db.verify().unwrap();
            assert_eq!(keys_of(db.keyspace("hurt").unwrap().iter()), [b"new"]);
            assert_eq!(db.keyspace("sound").unwrap().iter().count(), 3);
        };
        assert_is_cured(db);
        assert_is_cured(open());
    }
}
