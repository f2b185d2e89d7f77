//! Descriptors, threads and mappings, as Linux counts them.

use std::fs;
use std::path::Path;
use std::time::Duration;

use naydb::{Options, ReadMode};
use naydb_tests::values::filler;
use rustix::process::{Resource, getrlimit, setrlimit};
use rusty_fork::rusty_fork_test;
use tempfile::TempDir;

use crate::{key, settle};

rusty_fork_test! {
    #[test]
    fn thousands_of_mapped_tables_work_under_128_descriptors() {
        use_thousands_of_tables(ReadMode::Mmap);
    }

    #[test]
    fn thousands_of_pread_tables_work_under_128_descriptors() {
        use_thousands_of_tables(ReadMode::Pread);
    }
}

#[derive(Debug, PartialEq)]
struct Held {
    descriptors: usize,
    threads: usize,
    mappings: usize,
}

impl Held {
    fn now(dir: &Path) -> Self {
        let count = |path| fs::read_dir(path).unwrap().count();
        let mappings = fs::read_to_string("/proc/self/maps")
            .unwrap()
            .matches(dir.to_str().unwrap())
            .count();
        Self {
            descriptors: count("/proc/self/fd"),
            threads: count("/proc/self/task"),
            mappings,
        }
    }

    /// A thread stays listed for a moment after it has been joined.
    fn assert_back_to(&self, dir: &Path) {
        let now = Self::now(dir);
        assert_eq!(
            (now.descriptors, now.mappings),
            (self.descriptors, self.mappings)
        );
        for _ in (0..1000).take_while(|_| Self::now(dir) != *self) {
            std::thread::sleep(Duration::from_millis(1));
        }
        assert_eq!(Self::now(dir), *self);
    }
}

fn use_thousands_of_tables(mode: ReadMode) {
    const KEYS: u64 = 2200;
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = Some(128);
    setrlimit(Resource::Nofile, limit).unwrap();
    let dir = TempDir::new().unwrap();
    let path = &dir.path().canonicalize().unwrap();
    let before = Held::now(path);
    let options = Options::new()
        .table_bytes(1 << 10)
        .read_mode(mode)
        .cache_bytes(0);

    let db = options.clone().open(path).unwrap();
    (0..KEYS).for_each(|number| db.put(key(number), filler::<1100>()).unwrap());
    settle(&db);
    assert_eq!(db.stats().total().tables, KEYS);
    drop(db);
    before.assert_back_to(path);

    let db = options.table_bytes(1 << 20).open(path).unwrap();
    assert!(
        db.multi_get((0..KEYS).map(key))
            .unwrap()
            .iter()
            .all(Option::is_some)
    );
    assert_eq!(db.verify().unwrap().tables, KEYS);
    let open = Held::now(path);
    assert!(
        open.threads > before.threads && open.descriptors > before.descriptors,
        "{open:?}"
    );
    assert_eq!(
        open.mappings as u64,
        if mode == ReadMode::Mmap { KEYS } else { 0 }
    );

    // The scan holds the old tables through the compaction, and is the last to let go of the store.
    let scan = db.iter();
    db.put(key(0), "newer").unwrap();
    db.compact().unwrap();
    let tables = db.tables().len();
    drop(db);
    assert_eq!(scan.rev().map(Result::unwrap).count() as u64, KEYS);
    before.assert_back_to(path);
    let files = fs::read_dir(path)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    assert_eq!(
        files
            .filter(|file| file.extension().is_some_and(|kind| kind == "table"))
            .count(),
        tables
    );
}
