//! What must hold of the sample store when one of its files is damaged.

use std::path::Path;
use std::sync::Arc;

use naydb::unstable::repair_with;
use naydb::{Db, Error, Key, Keyspace, Loss, ReadMode, RepairReport, Result, Value};
use naydb_tests::sim::SimDisk;

use crate::sample::{
    DIR, Files, KEYSPACES, MANIFEST, Rows, SAMPLE, contents, disk_with, file_name, options, rows,
};

pub const REPAIRED: &str = "/repaired";

/// The sample store with damage in one file.
pub struct Damaged<'a> {
    pub files: Files,
    pub name: &'a str,
}

impl Damaged<'_> {
    /// Every read is right or blames the file. Returns whether opening or `verify` saw the damage.
    pub fn check_reads(&self, mode: ReadMode) -> bool {
        let disk = disk_with(&self.files);
        let Some(db) = self.or_blamed(disk.open_store(&options().read_mode(mode), DIR)) else {
            assert!(disk.files(DIR) == self.files, "a refused store was changed");
            return true;
        };
        self.check_keyspaces(&db);
        self.check_transaction(&db);
        self.or_blamed(db.verify()).is_none()
    }

    /// A compaction must not give damaged bytes a good checksum, nor delete what it could not read.
    pub fn check_compaction(&self, mode: ReadMode) {
        let disk = disk_with(&self.files);
        if let Some(db) = self.or_blamed(disk.open_store(&options().read_mode(mode), DIR)) {
            match self.or_blamed(db.compact()) {
                Some(()) => assert!(
                    contents(&db) == SAMPLE.contents,
                    "a compaction changed the contents"
                ),
                None => assert!(
                    disk.files(DIR).contains_key(self.name),
                    "the damaged file was deleted"
                ),
            }
            self.check_keyspaces(&db);
        }
    }

    /// Each key is right unless the report says that it may not be, and no value is made up.
    /// Returns the report, and how many keys are wrong.
    pub fn check_repair(&self) -> (RepairReport, usize) {
        let (report, db) = repaired(&disk_with(&self.files));
        assert!(
            report
                .damage
                .iter()
                .all(|damage| file_name(&damage.path) == self.name),
            "{report:?}"
        );
        // Names are only in the manifest, but the default keyspace sorts first under any of them.
        let mut names = db.keyspace_names();
        names.sort_by_key(|name| name != KEYSPACES[0]);
        assert!(
            names == KEYSPACES || self.name == MANIFEST && names.len() == 2,
            "{names:?}"
        );

        let mut wrong = 0;
        for (index, name) in names.iter().enumerate() {
            let (found, expected) = (rows(&db, name), &SAMPLE.contents[index]);
            for (key, value) in &found {
                assert!(
                    SAMPLE
                        .written
                        .contains(&(index, key.clone(), value.clone())),
                    "{key:?} has a made-up value"
                );
            }
            for key in SAMPLE
                .keys
                .iter()
                .filter(|&key| found.get(key) != expected.get(key))
            {
                assert!(
                    admits(&report, name, key),
                    "{key:?} in {name} is wrong: {report:?}"
                );
                wrong += 1;
            }
        }
        (report, wrong)
    }

    fn check_keyspaces(&self, db: &Db) {
        assert_eq!(db.keyspace_names(), KEYSPACES);
        for (name, rows) in KEYSPACES.into_iter().zip(&SAMPLE.contents) {
            self.check_keyspace(&db.existing_keyspace(name).unwrap(), rows);
        }
    }

    fn check_transaction(&self, db: &Db) {
        let (mut transaction, mut rows) = (db.transaction(), SAMPLE.contents[0].clone());
        transaction.delete_prefix(db, "k1");
        rows.retain(|key, _| !key.starts_with(b"k1"));
        self.check_scan(transaction.iter(db), rows.iter());
    }

    fn check_keyspace(&self, keyspace: &Keyspace, rows: &Rows) {
        let check = |key: &Vec<u8>, found: Option<Value>| {
            assert_eq!(
                found.as_deref(),
                rows.get(key).map(Vec::as_slice),
                "key {key:?}"
            );
        };
        for key in &SAMPLE.keys {
            if let Some(found) = self.or_blamed(keyspace.get(key)) {
                check(key, found);
            }
        }
        for keys in SAMPLE.keys.chunks(12) {
            if let Some(found) = self.or_blamed(keyspace.multi_get(keys)) {
                assert_eq!(found.len(), keys.len());
                keys.iter()
                    .zip(found)
                    .for_each(|(key, found)| check(key, found));
            }
        }
        let mut cursor = keyspace.cursor();
        for key in SAMPLE.keys.iter().step_by(11) {
            if let Some(found) = self.or_blamed(cursor.seek(key)) {
                let expected = rows.range(key.clone()..).next();
                assert_eq!(found, expected.map(|(key, value)| (&key[..], &value[..])));
            }
            if let Some(len) = self.or_blamed(keyspace.get_with(key, <[u8]>::len)) {
                assert_eq!(len, rows.get(key).map(Vec::len));
            }
            self.or_blamed(keyspace.approximate_bytes(key..));
        }
        if let Some(keys) = self.or_blamed(keyspace.iter().keys().collect::<Result<Vec<_>>>()) {
            assert!(keys.iter().map(|key| &key[..]).eq(rows.keys()));
        }
        self.check_scan(keyspace.iter(), rows.iter());
        self.check_scan(keyspace.iter().rev(), rows.iter().rev());
        for prefix in [b"k1", b"k4"] {
            let expected = rows.iter().filter(|(key, _)| key.starts_with(prefix));
            self.check_scan(keyspace.prefix(prefix), expected.clone());
            self.check_scan(keyspace.prefix(prefix).rev(), expected.rev());
        }
    }

    /// The rows before an error must be right too.
    fn check_scan<'a>(
        &self,
        scan: impl Iterator<Item = Result<(Key, Value)>>,
        mut expected: impl Iterator<Item = (&'a Vec<u8>, &'a Vec<u8>)>,
    ) {
        for row in scan {
            let Some((key, value)) = self.or_blamed(row) else {
                return;
            };
            assert_eq!(
                Some((&*key, &*value)),
                expected.next().map(|(key, value)| (&key[..], &value[..]))
            );
        }
        assert_eq!(expected.next(), None, "a scan ended early");
    }

    fn or_blamed<T>(&self, result: Result<T>) -> Option<T> {
        let blames = |error: &Error| matches!(error, Error::Damaged { path, .. } if path.ends_with(self.name));
        result
            .inspect_err(|error| assert!(blames(error), "{error}"))
            .ok()
    }
}

pub fn repair_on(disk: &SimDisk) -> Result<RepairReport> {
    repair_with(Arc::new(disk.clone()), Path::new(DIR), Path::new(REPAIRED))
}

/// Repairs the store on `disk`, which must not change, and opens the result, which must be sound.
pub fn repaired(disk: &SimDisk) -> (RepairReport, Db) {
    let original = disk.files(DIR);
    let report = repair_on(disk).unwrap();
    assert!(disk.files(DIR) == original, "repair changed the original");
    let db = disk
        .after_power_loss(0)
        .open_store(&options(), REPAIRED)
        .unwrap();
    assert_eq!(db.verify().unwrap().keyspaces, report.keyspaces as u64);
    (report, db)
}

/// Whether the report says that this key may be wrong.
pub fn admits(report: &RepairReport, name: &str, key: &Vec<u8>) -> bool {
    report.damage.iter().any(|damage| match &damage.loss {
        Loss::Keys {
            keyspace,
            first,
            last,
            ..
        } => keyspace == name && (first..=last).contains(&key),
        loss => *loss == Loss::AnyKey,
    })
}
