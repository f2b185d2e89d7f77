//! Under `ulimit -v`, maps and the heap draw on the same addresses.

use std::fs;
use std::path::Path;

use naydb::{Compression, Db, Options};
use rustix::process::Resource;
use rusty_fork::rusty_fork_test;

use crate::limits::limit;
use crate::maps::{mappable_dir, mapped_bytes};
use crate::settle;

const MIB: u64 = 1 << 20;
static VALUE: [u8; 1 << 16] = [7; _];

fn fill(db: &Db, bytes: u64) -> usize {
    let rows = bytes / VALUE.len() as u64;
    (0..rows).for_each(|row| db.put(row.to_be_bytes(), &VALUE[..]).unwrap());
    settle(db);
    rows as usize
}

fn count_rows(db: &Db) -> usize {
    let rows = db.iter().map(Result::unwrap);
    rows.filter(|(_, value)| value[..] == VALUE).count()
}

fn used_addresses() -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let size = status.lines().find_map(|it| it.strip_prefix("VmSize:"));
    let kilobytes = size.unwrap().trim_matches([' ', '\t', 'k', 'B']);
    kilobytes.parse::<u64>().unwrap() << 10
}

/// Reads a store through its writer and a follower, and then puts one large value.
fn read_then_put(options: Options, store_bytes: u64, put_bytes: u64, limit_of: fn() -> u64) {
    let (dir, options) = (mappable_dir(), options.compression(Compression::None));
    let rows = fill(&options.clone().open(&dir).unwrap(), store_bytes);
    let db = options.clone().open(&dir).unwrap();
    limit(Resource::As, limit_of());
    let follower = options.follow(true).open(&dir).unwrap();
    assert_eq!((count_rows(&db), count_rows(&follower)), (rows, rows));

    let large = vec![1; put_bytes as usize];
    db.put("large", &large).and_then(|()| db.flush()).unwrap();
    follower.refresh().unwrap();
    let is_equal = follower.get_with("large", |found| found == large);
    assert_eq!(is_equal.unwrap(), Some(true));
}

/// Puts enough to have the log mapped, and says whether it is.
fn maps_its_log(db: &Db, dir: &Path) -> bool {
    (0..150u8).for_each(|key| db.put([key], [0; 2000]).unwrap());
    mapped_bytes(dir, ".wal") > 0
}

rusty_fork_test! {
    #[test]
    fn reading_a_store_larger_than_the_free_addresses_leaves_room_for_a_put() {
        let options = Options::new().table_bytes(4 << 20).memtable_bytes(4 << 20);
        let limit_of = || used_addresses() + 300 * MIB;
        read_then_put(options.cache_bytes(1 << 20), 160 * MIB, 34 * MIB, limit_of);
    }

    #[test]
    #[ignore = "needs 2 GB of disk"]
    fn under_1_gib_of_addresses_a_store_of_1400_mb_is_read_and_takes_130_mb() {
        read_then_put(Options::new(), 1_400_000_000, 130_000_000, || 1 << 30);
    }

    #[test]
    fn logs_and_tables_are_mapped_while_they_take_a_small_part_of_the_addresses() {
        let dir = mappable_dir();
        let db = Options::new().compression(Compression::None).open(&dir).unwrap();
        let addresses = used_addresses() + 200 * MIB;
        limit(Resource::As, 4 * addresses);
        let rows = fill(&db, addresses / 16 + MIB);
        assert_eq!(count_rows(&db), rows);
        assert!(mapped_bytes(dir.path(), ".table") > addresses / 16);
        assert!(maps_its_log(&db, dir.path()));

        db.sync().unwrap();
        limit(Resource::As, addresses);
        assert!(!maps_its_log(&db, dir.path()));
        db.clear().and_then(|()| db.sync()).unwrap();
        drop(db);
        assert!(maps_its_log(&Db::open(&dir).unwrap(), dir.path()));
    }
}
