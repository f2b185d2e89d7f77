//! Pending writes that outgrow the memory succeed or give an error. They never end the process.

use std::fs;
use std::sync::Arc;

use naydb::unstable::{OsFileSystem, open_with};
use naydb::{Db, Options};
use rustix::process::{Resource, getrlimit, setrlimit};
use rusty_fork::rusty_fork_test;
use tempfile::TempDir;

use crate::limits::{fork, limit, wait_for};

/// With 32 MiB to spare, these are as 1.5 million range deletes are with 320 MiB, and as 50 million
/// puts are with 1 GiB.
const RANGE_DELETES: u64 = 150_000;
const PUTS: u64 = 1_500_000;

/// Adds the range deletes or the puts to a batch or a transaction, and commits it.
macro_rules! commit {
    ($db:ident.$start:ident(), $count:expr, |$pending:ident, $number:ident| $add:expr) => {{
        let mut $pending = $db.$start();
        $pending.put($db, "first", "");
        (0..$count).for_each(|$number| $add);
        $pending.put($db, "last", "");
        $pending.commit()
    }};
}

fn key(number: u64) -> [u8; 8] {
    number.to_be_bytes()
}

rusty_fork_test! {
    #[test]
    fn a_batch_of_many_range_deletes_succeeds_or_is_refused() {
        assert_all_or_nothing(|db| {
            commit!(db.batch(), RANGE_DELETES, |batch, it| batch.delete_prefix(db, key(2 * it)))
        });
    }

    #[test]
    fn a_transaction_of_many_range_deletes_succeeds_or_is_refused() {
        assert_all_or_nothing(|db| {
            commit!(db.transaction(), RANGE_DELETES, |tx, it| tx.delete_prefix(db, key(2 * it)))
        });
    }

    #[test]
    fn a_transaction_of_many_puts_succeeds_or_is_refused() {
        assert_all_or_nothing(|db| commit!(db.transaction(), PUTS, |tx, it| tx.put(db, key(it), "x")));
    }
}

/// What counts against the limit on data. That on addresses would let the allocator use the many
/// that it has reserved already.
fn data_bytes() -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmData:"));
    line.unwrap()
        .trim_matches([' ', '\t', 'k', 'B'])
        .parse::<u64>()
        .unwrap()
        << 10
}

/// Each try has a process of its own, since memory that was freed stays with the allocator.
fn assert_all_or_nothing(commit: fn(&Db) -> naydb::Result<()>) {
    for spare_bytes in [32 << 20, 16 << 20, 4 << 20] {
        let dir = TempDir::new().unwrap();
        // Without background threads, which would take some of the memory at any moment.
        let open =
            || open_with(&Options::new(), Arc::new(OsFileSystem), dir.path(), false).unwrap();
        wait_for(fork(|| {
            let (db, usual) = (open(), getrlimit(Resource::Data));
            limit(Resource::Data, data_bytes() + spare_bytes);
            let committed = commit(&db);
            setrlimit(Resource::Data, usual).unwrap();

            let assert_is_whole = |db: &Db| {
                for key in ["first", "last"] {
                    assert_eq!(
                        db.contains_key(key).unwrap(),
                        committed.is_ok(),
                        "{committed:?}"
                    );
                }
            };
            assert_is_whole(&db);
            db.put("later", "").and_then(|()| db.close()).unwrap();
            assert_is_whole(&open());
        }));
    }
}
