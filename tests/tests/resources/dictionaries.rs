//! The heap that dictionaries and their training take.

use std::sync::Arc;

use naydb::unstable::{OsFileSystem, open_with};
use naydb::{Db, Options};
use naydb_tests::values::event;
use rusty_fork::rusty_fork_test;
use tempfile::TempDir;

use crate::{HEAP, key, peak_heap_of, settle};

/// Of each keyspace. They have about 200 KB.
const ROWS: u64 = 1000;

rusty_fork_test! {
    #[test]
    fn a_small_keyspace_takes_under_24_kib_for_its_dictionaries_and_training_8_mib_in_all() {
        let (held, compacting) = heap_of(50);
        assert!(held < 50 * (24 << 10) && compacting < 8 << 20);
    }

    #[test]
    #[ignore = "writes 200 MB"]
    fn dictionaries_and_training_take_under_32_mib_for_a_thousand_small_keyspaces() {
        let (held, compacting) = heap_of(1000);
        assert!(held + compacting < 32 << 20);
    }
}

/// The most heap that all tables hold once they have been read, and what a `compact` of one keyspace takes
/// beyond that. These are upper bounds, since they include filters, fences and buffers.
fn heap_of(keyspaces: usize) -> (usize, usize) {
    let dir = TempDir::new().unwrap();
    // Without background threads, whose allocations would count too.
    let open = || open_with(&Options::new(), Arc::new(OsFileSystem), dir.path(), false).unwrap();
    let all = |db: &Db| -> Vec<_> {
        let names = (0..keyspaces).map(|it| it.to_string());
        names.map(|name| db.keyspace(&name).unwrap()).collect()
    };
    // The heap, and how many tables have a dictionary.
    let read_all_tables = || {
        let keyspaces = all(&open());
        let (before, mut with_dictionary) = (HEAP.current_usage(), 0);
        for keyspace in &keyspaces {
            for table in keyspace.tables() {
                let layout = keyspace.inspect_table(table.number).unwrap();
                with_dictionary += usize::from(layout.dictionary_bytes > 0);
            }
        }
        (HEAP.current_usage() - before, with_dictionary)
    };

    let db = open();
    let handles = all(&db);
    for number in 0..ROWS {
        let value = event(number);
        handles
            .iter()
            .for_each(|it| it.put(key(number), &value).unwrap());
    }
    settle(&db);
    drop((handles, db));
    let settled = read_all_tables();

    let db = open();
    let compacting = peak_heap_of(|| db.keyspace("0").unwrap().compact().unwrap());
    db.compact().unwrap();
    drop(db);
    let compacted = read_all_tables();
    println!(
        "heap and dictionaries: {settled:?} settled, {compacted:?} compacted; {compacting} to compact"
    );
    assert_eq!(compacted.1, keyspaces);
    (settled.0.max(compacted.0), compacting)
}
