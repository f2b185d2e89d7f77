//! What a build without zstd makes of a store that uses it. The workspace's commands turn the feature
//! on, so this needs its own: `cargo test -p naydb --features unstable --test without_zstd`.
//!
//! Such a build cannot write zstd and never looks inside it, so the store is one in LZ4, relabelled.

#![cfg(all(feature = "unstable", not(feature = "zstd")))]

use std::fs;

use naydb::unstable::decoders::write_checksum;
use naydb::{Compression, Db, Error, KeyspaceOptions, Options, Result};
use tempfile::TempDir;

#[track_caller]
fn assert_needs_zstd<T>(result: Result<T>) {
    let error = result.err().expect("it must be refused");
    assert!(matches!(error, Error::MissingFeature { .. }), "{error}");
    assert!(error.to_string().contains("`zstd` feature"), "{error}");
}

#[test]
fn the_setting_is_refused_and_no_store_is_made() {
    let dir = TempDir::new().unwrap();
    assert_needs_zstd(Options::new().compression(Compression::Zstd).open(&dir));
    assert_eq!(fs::read_dir(&dir).unwrap().count(), 0);
    let db = Db::open(&dir).unwrap();
    assert_needs_zstd(db.keyspace_with("new", db.options().compression(Compression::Zstd)));
}

#[test]
fn reading_verifying_and_repairing_name_the_feature_whatever_else_is_lost() {
    let (dir, repaired) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let assert_repair_refused = || {
        assert_needs_zstd(naydb::repair(&dir, &repaired));
        assert!(Options::new().read_only(true).open(&repaired).is_err());
    };
    let lz4 = KeyspaceOptions::new().compression(Compression::Lz4);
    let options = Options::new().default_keyspace(lz4.block_bytes(16 << 10));
    let db = options.open(&dir).unwrap();
    db.put("k", [0; 1000]).and_then(|()| db.flush()).unwrap();
    let table = db.tables().remove(0);
    drop(db);

    let mut bytes = fs::read(&table.path).unwrap();
    let frame_len = 9 + u32::from_le_bytes(*bytes[4..].first_chunk().unwrap()) as usize;
    bytes[8] = Compression::Zstd as u8;
    write_checksum(table.number, 0, &mut bytes[..frame_len]);
    fs::write(&table.path, &bytes).unwrap();
    let db = Options::new().read_only(true).open(&dir).unwrap();
    assert_needs_zstd(db.get("k"));
    assert_needs_zstd(db.verify());
    drop(db);
    assert_repair_refused();

    let path = dir.path().join("naydb.manifest");
    let mut manifest = fs::read(&path).unwrap();
    // The name grows by a byte. Blocks of 4 KiB take one less, so the lengths around them hold.
    let old = b"\x03lz4\x0f\x01\x03\x10\x80\x80\x01";
    let at = manifest
        .windows(old.len())
        .position(|it| it == old)
        .unwrap();
    manifest.splice(at..at + old.len(), *b"\x04zstd\x0f\x01\x03\x10\x80\x20");
    write_checksum(0, 0, &mut manifest);
    fs::write(&path, &manifest).unwrap();
    assert_needs_zstd(Db::open(&dir));
    assert_needs_zstd(Options::new().follow(true).open(&dir));
    assert_repair_refused();

    fs::remove_file(path).unwrap();
    assert_repair_refused();
    // With no footer, and found only by searching past damage.
    let mut remains = [&[0xFF; 100], &bytes[..frame_len]].concat();
    write_checksum(table.number, 100, &mut remains[100..]);
    fs::write(&table.path, remains).unwrap();
    assert_repair_refused();
}
