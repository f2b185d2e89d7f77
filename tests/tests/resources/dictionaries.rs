//! The heap that dictionaries and their training take.

use std::sync::Arc;

use naydb::unstable::{OsFileSystem, open_with};
use naydb::{Compression, Options};
use naydb_tests::values::event;
use rusty_fork::rusty_fork_test;
use tempfile::TempDir;

use crate::{HEAP, key, peak_heap_of, settle};

rusty_fork_test! {
    #[test]
    fn dictionaries_take_under_32_kib_for_each_small_keyspace() {
        assert_small_keyspaces_fit(50, 1000);
    }

    #[test]
    #[ignore = "writes gigabytes"]
    fn dictionaries_of_a_thousand_small_keyspaces_take_under_32_mib() {
        for rows in [1000, 5000] {
            assert_small_keyspaces_fit(1000, rows);
        }
    }
}

fn assert_small_keyspaces_fit(keyspaces: usize, rows: u64) {
    let [plain, tokens] =
        [Compression::None, Compression::Tokens].map(|it| heap(it, keyspaces, rows));
    let extra = [0, 1].map(|nth| tokens[nth].saturating_sub(plain[nth]));
    println!(
        "{keyspaces} keyspaces of {rows} rows: {extra:?} bytes more, at rest and while compacting"
    );
    assert!(
        extra[0] > 0
            && extra
                .iter()
                .all(|&bytes| bytes < keyspaces * (32 << 20) / 1000)
    );
}

/// The most heap that the keyspaces take at rest, and the most while they are compacted.
fn heap(compression: Compression, keyspaces: usize, rows: u64) -> [usize; 2] {
    let (dir, before) = (TempDir::new().unwrap(), HEAP.current_usage());
    let options = Options::new().compression(compression);
    // Without background threads, so that each run allocates alike.
    let db = open_with(&options, Arc::new(OsFileSystem), dir.path(), false).unwrap();
    let keyspaces: Vec<_> = (0..keyspaces)
        .map(|it| db.keyspace(&it.to_string()).unwrap())
        .collect();
    for number in 0..rows {
        let value = event(number);
        keyspaces
            .iter()
            .for_each(|it| it.put(key(number), &value).unwrap());
    }
    settle(&db);
    let settled = HEAP.current_usage() - before;
    let compacting = settled + peak_heap_of(|| db.compact().unwrap());
    for keyspace in &keyspaces {
        assert!(keyspace.get(key(0)).unwrap().unwrap() == event(0));
        let table = keyspace.inspect_table(keyspace.tables()[0].number).unwrap();
        assert_eq!(
            table.dictionary_bytes > 0,
            compression == Compression::Tokens
        );
    }
    [settled.max(HEAP.current_usage() - before), compacting]
}
