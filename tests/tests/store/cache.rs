//! The cache of records, for tables that are not read in place.

use std::time::{Duration, UNIX_EPOCH};

use naydb::unstable::{ManualClock, with_clock};
use naydb::{Compression, Db, FilterBits, Options, ReadMode};
use naydb_tests::values::{event, noise};

use crate::support::{key, scratch};

fn with_lz4(cache_bytes: usize) -> Options {
    let options = Options::new().compression(Compression::Lz4);
    options.cache_bytes(cache_bytes).auto_compaction(false)
}

fn with_pread() -> Options {
    Options::new()
        .read_mode(ReadMode::Pread)
        .auto_compaction(false)
}

fn flush_rows(db: &Db, numbers: impl Iterator<Item = u64>, value: impl Fn(u64) -> Vec<u8>) {
    numbers.for_each(|number| db.put(key(number), value(number)).unwrap());
    db.flush().unwrap();
}

/// How often the cache is missed by a get of each key, which must find `value`.
fn misses(db: &Db, numbers: impl Iterator<Item = u64>, value: impl Fn(u64) -> Vec<u8>) -> u64 {
    let before = db.stats().cache_misses;
    numbers.for_each(|number| assert!(db.get(key(number)).unwrap().unwrap() == value(number)));
    db.stats().cache_misses - before
}

#[test]
fn a_job_that_reads_every_row_once_leaves_the_hot_set_in_the_cache() {
    const CACHE_BYTES: usize = 1 << 20;
    const ROWS: u64 = 40_000;
    let jobs: [fn(&Db); 3] = [
        |db| {
            let keys: Vec<_> = (0..ROWS).map(key).collect();
            keys.chunks(100)
                .for_each(|keys| drop(db.multi_get(keys).unwrap()));
        },
        |db| (0..ROWS).for_each(|number| drop(db.get(key(number)).unwrap())),
        |db| assert_eq!(db.iter().count() as u64, ROWS),
    ];
    let (_dir, db) = scratch(with_lz4(CACHE_BYTES));
    flush_rows(&db, 0..ROWS, event);
    let hot = || (0..ROWS).step_by(20);
    assert_eq!(misses(&db, hot(), event), 2000);
    let used = db.stats().cache_used_bytes as usize;
    assert!(used.abs_diff(CACHE_BYTES / 2) < CACHE_BYTES / 10, "{used}");
    for job in jobs {
        job(&db);
        let lost = misses(&db, hot(), event);
        assert!(lost <= 2000 / 4, "{lost}");
    }
}

#[test]
fn small_and_large_rows_that_fill_two_thirds_of_the_cache_are_never_missed_twice() {
    let value = |seed: u64| noise(seed, [64, 20_000][seed as usize % 2]);
    for mebibytes in [1, 8, 16, 32] {
        let rows = (mebibytes << 20) * 2 / 3 / 20_064 * 2;
        let (_dir, db) = scratch(with_lz4((mebibytes << 20) as usize));
        flush_rows(&db, 0..rows, value);
        let passes = [(); 2].map(|()| misses(&db, 0..rows, value));
        assert_eq!(passes, [rows, 0], "{mebibytes} MiB");
    }
}

#[test]
fn a_scan_warms_the_cache_for_lookups() {
    for options in [with_pread(), with_lz4(16 << 20)] {
        let (_dir, db) = scratch(options);
        flush_rows(&db, 0..10_000, event);
        assert_eq!(db.range(..key(5000)).count(), 5000);
        assert_eq!(misses(&db, 0..5000, event), 0);
        assert_eq!(misses(&db, 6000..7000, event), 1000);
    }
}

#[test]
fn one_hot_value_of_8_megabytes_is_cached() {
    let (_dir, db) = scratch(Options::new().compression(Compression::Lz4));
    let value = |seed| noise(seed, 4000).repeat(2000);
    flush_rows(&db, 0..1, value);
    assert_eq!([(); 2].map(|()| misses(&db, 0..1, value)), [1, 0]);
}

#[test]
fn records_are_cached_as_they_are_stored_and_mapped_tables_need_no_cache() {
    let used_bytes = |options: Options| {
        let (_dir, db) = scratch(options.cache_bytes(4 << 20));
        flush_rows(&db, 0..10_000, event);
        misses(&db, 0..10_000, event);
        assert_eq!(misses(&db, 0..10_000, event), 0);
        db.stats().cache_used_bytes
    };
    let (encoded, raw) = (
        used_bytes(with_pread()),
        used_bytes(with_pread().compression(Compression::None)),
    );
    assert!(0 < encoded && encoded < raw / 2, "{encoded}, {raw}");
    assert_eq!(used_bytes(Options::new()), 0);
}

#[test]
fn a_false_positive_reads_its_block_once_and_hides_no_other_table() {
    let (_dir, db) = scratch(with_pread().filter_bits(FilterBits::Uniform(1.0)));
    flush_rows(&db, (0..3000).step_by(3), event);
    flush_rows(&db, (1..3000).step_by(3), event);
    let pass = || {
        let before = db.stats();
        for number in 0..3000 {
            let expected = (number % 3 < 2).then(|| event(number));
            assert_eq!(db.get(key(number)).unwrap().as_deref(), expected.as_deref());
        }
        let after = db.stats();
        let false_positives = after.total().false_positives - before.total().false_positives;
        (false_positives, after.cache_misses - before.cache_misses)
    };
    let (false_positives, first_misses) = pass();
    assert!(false_positives > 1000);
    assert_eq!(first_misses, 2000 + false_positives);
    assert_eq!(pass(), (false_positives, 0));

    flush_rows(&db, (2..3000).step_by(3), event);
    misses(&db, 0..3000, event);
}

#[test]
fn snapshots_of_every_age_read_their_own_version_whichever_fills_the_cache() {
    const AGES: usize = 6;
    // A key's versions lie in one block, in several, and in blocks of their own.
    let version = |age: usize, number: u64| {
        let seed = number * 10 + age as u64;
        let len = [50, 1500, 20_000][number as usize % 3];
        (age > 0 && !seed.is_multiple_of(7)).then(|| noise(seed, len))
    };
    for (options, first) in
        (0..AGES).flat_map(|age| [(with_pread(), age), (with_lz4(8 << 20), age)])
    {
        let (_dir, db) = scratch(options);
        let snapshots: [_; AGES] = std::array::from_fn(|age| {
            for number in (0..30).filter(|_| age > 0) {
                match version(age, number) {
                    Some(value) => db.put(key(number), value).unwrap(),
                    None => db.delete(key(number)).unwrap(),
                }
            }
            db.snapshot()
        });
        db.flush().unwrap();
        for age in (first..first + 2 * AGES).map(|it| it % AGES) {
            let found = snapshots[age].multi_get(&db, (0..30).map(key)).unwrap();
            for (number, found) in (0..).zip(found) {
                assert!(
                    found.as_deref() == version(age, number).as_deref(),
                    "{age}, {number}"
                );
                assert!(snapshots[age].get(&db, key(number)).unwrap() == found);
            }
        }
        assert!(db.stats().cache_hits > 0);
    }
}

#[test]
fn a_cached_record_still_expires_and_yields_to_a_range_delete() {
    let (clock, at) = (ManualClock::default(), |it| {
        UNIX_EPOCH + Duration::from_secs(it)
    });
    clock.set(at(1));
    let (_dir, db) = scratch(with_clock(with_pread(), &clock));
    db.put_until(key(0), event(0), at(2)).unwrap();
    flush_rows(&db, 1..3, event);
    assert_eq!([(); 2].map(|()| misses(&db, 0..3, event)), [3, 0]);

    let before = db.snapshot();
    db.delete_range(key(1)..key(2)).unwrap();
    clock.set(at(3));
    let found = [0, 1, 2].map(|number| db.get(key(number)).unwrap().is_some());
    assert_eq!(found, [false, false, true]);
    assert!(before.get(&db, key(1)).unwrap().unwrap() == event(1));
    assert_eq!(db.stats().cache_misses, 3);
}

#[test]
fn a_cache_of_any_size_works() {
    for bytes in [0, 1, 100, 5000, usize::MAX] {
        let (_dir, db) = scratch(with_pread().cache_bytes(bytes));
        flush_rows(&db, 0..100, event);
        let passes = [(); 2].map(|()| misses(&db, 0..100, event));
        assert_eq!(passes[1] == 0, bytes == usize::MAX);
        assert!(db.stats().cache_used_bytes <= bytes as u64);
    }
}
