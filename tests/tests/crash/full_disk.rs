//! A disk of a fixed size, filled by the store or by someone else.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, UNIX_EPOCH};

use naydb::unstable::{FileSystem, ManualClock, with_clock};
use naydb::{Db, Keyspace, Options};
use naydb_tests::sim::{Fault, Op, SimDisk};
use naydb_tests::values::filler;

use crate::run::{Context, STORE};

const DISK_BYTES: u64 = 12 << 20;

fn small_disk() -> SimDisk {
    let disk = SimDisk::default();
    disk.set_capacity(DISK_BYTES);
    disk
}

fn random(number: u64) -> [u8; 8] {
    ohbf::hash(&number.to_le_bytes()).to_be_bytes()
}

/// Puts keys from `first` on until the disk is full, and returns the next.
fn fill(keyspace: &Keyspace, first: u64, key: fn(u64) -> [u8; 8]) -> u64 {
    let refused = |number| Some((number, keyspace.put(key(number), filler::<300>()).err()?));
    let (number, error) = (first..).find_map(refused).unwrap();
    assert_eq!(io::Error::from(error).kind(), ErrorKind::StorageFull);
    assert!(!keyspace.contains_key(key(number)).unwrap());
    number
}

fn reopened(disk: &SimDisk, db: Db, options: &Options) -> Db {
    disk.kill(db);
    disk.open_store(options, STORE).unwrap()
}

#[test]
fn deleting_half_of_a_full_disk_makes_room_again() {
    let ascending: fn(u64) -> [u8; 8] = u64::to_be_bytes;
    for (memtable_bytes, key, reopens) in [
        (64 << 20, random as fn(u64) -> _, false),
        (1 << 20, random, true),
        (1 << 20, ascending, false),
    ] {
        let _context =
            Context(|| format!("with memtables of {memtable_bytes}, reopening: {reopens}"));
        let (disk, options) = (small_disk(), Options::new().memtable_bytes(memtable_bytes));
        let mut db = disk.open_store(&options, STORE).unwrap();
        let full = fill(&db, 0, key);
        assert!(
            disk.used_bytes() > DISK_BYTES * 3 / 4,
            "{}",
            disk.used_bytes()
        );
        if reopens {
            db = reopened(&disk, db, &options);
        }
        (0..full)
            .step_by(2)
            .for_each(|number| db.delete(key(number)).unwrap());
        let full_again = fill(&db, full, key);
        assert!(
            full_again - full > full * 4 / 10,
            "{full}, then {full_again}"
        );
        let db = reopened(&disk, db, &options);
        assert_eq!(
            db.iter().map(Result::unwrap).count() as u64,
            full_again - full.div_ceil(2)
        );
    }
}

#[test]
fn with_no_byte_free_a_store_opens_and_dropping_or_clearing_frees_space() {
    type Removal = fn(&Db) -> naydb::Result<()>;
    let removals: [Removal; 2] = [
        |db| db.drop_keyspace("data"),
        |db| db.keyspace("data")?.clear(),
    ];
    // The data is all in the log, or mostly in tables.
    for memtable_bytes in [64 << 20, 1 << 20] {
        for remove in removals {
            let (disk, options) = (small_disk(), Options::new().memtable_bytes(memtable_bytes));
            let db = disk.open_store(&options, STORE).unwrap();
            let data = db.keyspace("data").unwrap();
            (0..12_000).for_each(|number| data.put(random(number), filler::<300>()).unwrap());
            let other = disk
                .open_dir(Path::new("/"))
                .unwrap()
                .create("other")
                .unwrap();
            other.append(&vec![0; DISK_BYTES as usize]).unwrap_err();
            assert!(data.put("k", "v").is_err() && !db.stats().upkeep.halted);
            drop(data);

            let db = reopened(&disk, db, &options);
            remove(&db).unwrap();
            assert!(disk.used_bytes() < DISK_BYTES - (3 << 20));
            assert!(fill(&db, 0, random) > 4000);
        }
    }
}

#[test]
fn compacting_needs_room_for_a_few_tables_only() {
    const TABLE_BYTES: u64 = 128 << 10;
    let disk = small_disk();
    let options = Options::new()
        .memtable_bytes(2 << 20)
        .table_bytes(TABLE_BYTES as usize);
    let db = disk.open_store(&options, STORE).unwrap();
    (0..23_000).for_each(|number| db.put(random(number), filler::<300>()).unwrap());
    db.flush().unwrap();
    let (before, runs) = (disk.used_bytes(), db.stats().total().runs);
    assert!(before > DISK_BYTES * 55 / 100 && runs > 3);

    let peak = Arc::new(AtomicU64::new(0));
    let seen = peak.clone();
    disk.set_hook(move |disk, _| {
        seen.fetch_max(disk.used_bytes(), Relaxed);
        None
    });
    db.compact().unwrap();
    assert_eq!((db.stats().total().runs, db.iter().count()), (1, 23_000));
    assert!(peak.load(Relaxed) <= before + (runs + 2) * TABLE_BYTES);
}

#[test]
fn keyspaces_that_take_turns_at_compaction_do_not_use_up_each_others_room() {
    for count in [8, 50] {
        let disk = small_disk();
        let db = disk
            .open_store(&Options::new().memtable_bytes(2 << 20), STORE)
            .unwrap();
        let keyspaces: Vec<_> = (0..count)
            .map(|id| db.keyspace(&id.to_string()).unwrap())
            .collect();
        let of = |number: u64| &keyspaces[(number / 2 % count) as usize];
        let fill = |first| {
            (first..)
                .find(|&number| of(number).put(random(number), filler::<300>()).is_err())
                .unwrap()
        };
        let full = fill(0);
        (0..full)
            .step_by(2)
            .for_each(|number| of(number).delete(random(number)).unwrap());
        assert!(fill(full) - full > full * 4 / 10, "{count} keyspaces");
        assert_eq!(db.stats().upkeep.last_failure, None);
    }
}

#[test]
fn compacting_again_after_a_failure_leaves_no_keyspace_out() {
    let disk = small_disk();
    let options = Options::new().table_bytes(64 << 10).auto_compaction(false);
    let db = disk.open_store(&options, STORE).unwrap();
    let keyspaces = ["a", "b", "c"].map(|name| db.keyspace(name).unwrap());
    for _ in 0..2 {
        for keyspace in &keyspaces {
            (0..1000).for_each(|number| keyspace.put(random(number), filler::<300>()).unwrap());
        }
        db.flush().unwrap();
    }
    // The third keyspace's step fails, and the other two compactions are left half done.
    let tables = AtomicU64::new(0);
    disk.set_hook(move |_, step| {
        let is_table = step.op == Op::Create && step.path.extension() == Some("table".as_ref());
        (is_table && tables.fetch_add(1, Relaxed) >= 2)
            .then_some(Fault::Refused(ErrorKind::StorageFull))
    });
    db.compact().unwrap_err();
    disk.clear_hook();

    // There is room for one compaction at a time.
    disk.set_capacity(disk.used_bytes() + (300 << 10));
    db.compact().unwrap();
    assert_eq!(keyspaces.map(|it| it.stats().total().runs), [1; 3]);
}

#[test]
fn deleting_a_few_large_values_lets_puts_in_again() {
    let disk = small_disk();
    let db = disk.open_store(&Options::new(), STORE).unwrap();
    let put = |number: u64| db.put(random(number), filler::<100_000>());
    let full = (0..).find(|&number| put(number).is_err()).unwrap();
    (0..full / 8).for_each(|number| db.delete(random(number)).unwrap());
    (full..full + full / 16).for_each(|number| put(number).unwrap());
}

#[test]
fn one_range_delete_makes_room_on_a_full_disk() {
    let ascending: fn(u64) -> [u8; 8] = u64::to_be_bytes;
    for memtable_bytes in [64 << 20, 1 << 20] {
        for key in [ascending, random] {
            let (disk, options) = (small_disk(), Options::new().memtable_bytes(memtable_bytes));
            let db = disk.open_store(&options, STORE).unwrap();
            let full = fill(&db, 0, key);
            let (middle, _) = db.iter().nth(full as usize / 2).unwrap().unwrap();
            db.delete_range(..middle).unwrap();
            let added = fill(&db, full, key) - full;
            assert!(
                added > full * 4 / 10,
                "{memtable_bytes}: {full}, then {added}"
            );
            let rows = reopened(&disk, db, &options)
                .iter()
                .map(Result::unwrap)
                .count();
            assert_eq!(rows as u64, full - full / 2 + added);
        }
    }
}

#[test]
fn expiry_makes_room_on_a_full_disk() {
    const TTL: Duration = Duration::from_secs(1);
    for memtable_bytes in [64 << 20, 1 << 20] {
        let (disk, clock) = (small_disk(), ManualClock::default());
        let options = with_clock(Options::new().memtable_bytes(memtable_bytes), &clock);
        let db = disk.open_store(&options, STORE).unwrap();
        let is_refused = |&number: &u64| {
            db.put_with_ttl(random(number), filler::<300>(), TTL)
                .is_err()
        };
        let full = (0..).find(is_refused).unwrap();
        clock.set(UNIX_EPOCH + TTL);
        let added = fill(&db, full, random) - full;
        assert!(
            added > full * 8 / 10,
            "{memtable_bytes}: {full}, then {added}"
        );
    }
}

#[test]
fn an_ingestion_that_does_not_fit_gives_back_all_that_it_took() {
    for table_bytes in [64 << 20, 256 << 10] {
        let (disk, options) = (small_disk(), Options::new().table_bytes(table_bytes));
        let db = disk.open_store(&options, STORE).unwrap();
        db.put("before", "").unwrap();
        let pairs = |count: u64| (0..count).map(|number| (number.to_be_bytes(), filler::<300>()));
        let used = disk.used_bytes();
        let error = db.ingest(pairs(u64::MAX)).unwrap_err();
        assert_eq!(io::Error::from(error).kind(), ErrorKind::StorageFull);
        assert_eq!((disk.used_bytes(), db.iter().count()), (used, 1));

        db.ingest(pairs(20_000)).unwrap();
        assert_eq!(reopened(&disk, db, &options).iter().count(), 20_001);
    }
}
