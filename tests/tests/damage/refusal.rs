//! Directories that must not be opened or repaired, on real files.

use std::fs;
use std::path::Path;

use naydb::unstable::decoders::write_checksum;
use naydb::{Db, Error, Options};
use tempfile::TempDir;

use crate::sample::{Files, MANIFEST, SAMPLE, edited, file_name, without};

fn directory_with(files: &Files) -> TempDir {
    let dir = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        fs::write(dir.path().join(name), bytes).unwrap();
    }
    dir
}

fn files_in(dir: &Path) -> Files {
    let paths = fs::read_dir(dir)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    paths
        .map(|path| (file_name(&path).to_owned(), fs::read(&path).unwrap()))
        .collect()
}

/// Opening fails as `is_expected` says and changes nothing, with a lock file there or not.
fn assert_not_opened(files: &Files, is_expected: impl Fn(&Error) -> bool) {
    let mut unlocked = files.clone();
    unlocked.remove("naydb.lock");
    for files in [files, &unlocked] {
        let dir = directory_with(files);
        for read_only in [false, true] {
            let error = Options::new().read_only(read_only).open(&dir).unwrap_err();
            assert!(is_expected(&error), "{error}");
            assert!(files_in(dir.path()) == *files, "the directory was changed");
        }
    }
}

fn assert_not_repaired(files: &Files, is_expected: impl Fn(&Error) -> bool) {
    let (from, parent) = (directory_with(files), tempfile::tempdir().unwrap());
    let error = naydb::repair(&from, parent.path().join("new")).unwrap_err();
    assert!(is_expected(&error), "{error}");
    assert!(files_in(from.path()) == *files && files_in(parent.path()).is_empty());
}

#[test]
fn tables_or_a_log_without_a_manifest_are_not_taken_for_a_new_store() {
    let orphans = without(&SAMPLE.closed, MANIFEST);
    let only_log = Files::from([(SAMPLE.log.clone(), orphans[&SAMPLE.log].clone())]);
    for files in [without(&orphans, &SAMPLE.log), only_log, orphans] {
        assert_not_opened(
            &files,
            |error| matches!(error, Error::Damaged { path, .. } if path.ends_with(MANIFEST)),
        );
    }
}

#[test]
fn someone_elses_files_are_left_alone() {
    for names in [
        &["notes.txt"][..],
        &["000003.log", "CURRENT", "LOCK", "MANIFEST-000002"],
    ] {
        let files = names
            .iter()
            .map(|&name| (name.to_owned(), b"not ours".to_vec()))
            .collect();
        let is_expected = |error: &Error| matches!(error, Error::NotAStore { .. });
        assert_not_opened(&files, is_expected);
        assert_not_repaired(&files, is_expected);
    }
}

#[test]
fn someone_elses_file_in_a_store_outlives_its_cleaning_up() {
    let mut files = SAMPLE.killed.clone();
    let names = ["notes.txt", "7.table", "000099.table.bak"];
    files.extend(names.map(|name| (name.to_owned(), b"not ours".to_vec())));
    let dir = directory_with(&files);
    Db::open(&dir).unwrap().compact().unwrap();
    let left = files_in(dir.path());
    assert!(names.iter().all(|&name| left.get(name) == files.get(name)));
}

#[test]
fn a_newer_format_is_left_alone() {
    let files = edited(&SAMPLE.killed, MANIFEST, |bytes| {
        bytes[12..16].copy_from_slice(&1000_u32.to_le_bytes());
        bytes.extend(b"fields of the future");
        write_checksum(0, 0, bytes);
    });
    let is_expected = |error: &Error| matches!(error, Error::NewerFormat { version: 1000, .. });
    assert_not_opened(&files, is_expected);
    assert_not_repaired(&files, is_expected);
}

#[test]
fn an_empty_directory_has_nothing_to_repair() {
    assert_not_repaired(&Files::new(), |error| {
        matches!(error, Error::NoStore { .. })
    });
}

#[test]
fn repair_writes_into_nothing_that_exists_and_reads_nothing_that_is_being_written() {
    let (from, occupied) = (
        directory_with(&SAMPLE.closed),
        directory_with(&SAMPLE.killed),
    );
    assert!(matches!(
        naydb::repair(&from, &occupied),
        Err(Error::Occupied { .. })
    ));
    for inside in [from.path(), &from.path().join("new")] {
        assert!(matches!(
            naydb::repair(&from, inside),
            Err(Error::InvalidArgument { .. })
        ));
    }
    assert!(files_in(from.path()) == SAMPLE.closed && files_in(occupied.path()) == SAMPLE.killed);

    let (_open, to) = (Db::open(&from).unwrap(), tempfile::tempdir().unwrap());
    assert!(matches!(
        naydb::repair(&from, &to),
        Err(Error::InUse { .. })
    ));
}

#[test]
fn a_table_of_another_store_is_not_taken_for_ours() {
    let root = tempfile::tempdir().unwrap();
    let [ours, theirs] = ["old", "new"].map(|value| {
        let db = naydb::Db::open(root.path().join(value)).unwrap();
        db.put("k", value).unwrap();
        db.flush().unwrap();
        db.tables().remove(0)
    });
    assert_eq!((ours.number, ours.bytes), (theirs.number, theirs.bytes));
    std::fs::copy(&theirs.path, &ours.path).unwrap();

    let dir = root.path().join("old");
    let db = naydb::Db::open(&dir).unwrap();
    for error in [db.get("k").unwrap_err(), db.verify().unwrap_err()] {
        assert!(matches!(error, naydb::Error::Damaged { path, .. } if path == ours.path));
    }
    drop(db);
    let report = naydb::repair(&dir, root.path().join("repaired")).unwrap();
    assert!(!report.is_complete());
}
