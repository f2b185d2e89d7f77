//! `Compression::Tokens`, the default: what it saves, and which tables share a dictionary.

use std::collections::BTreeSet;
use std::fs;
use std::ops::Range;
use std::time::{Duration, UNIX_EPOCH};

use naydb::{Compression, Db, Keyspace, Options, ReadMode, TableInfo};
use naydb_tests::values::{echo, event, noise, words};
use tempfile::TempDir;

use crate::support::{key, open_stepped, scratch};

const ROWS: u64 = 4000;

fn without_compaction() -> Options {
    Options::new().auto_compaction(false)
}

fn flush_rows(db: &Db, numbers: impl Iterator<Item = u64>, value: impl Fn(u64) -> Vec<u8>) {
    numbers.for_each(|number| db.put(key(number), value(number)).unwrap());
    db.flush().unwrap();
}

#[track_caller]
fn assert_holds(keyspace: &Keyspace, numbers: Range<u64>, value: impl Fn(u64) -> Vec<u8>) {
    let rows = keyspace.iter().map(|row| row.unwrap().1.to_vec());
    assert!(rows.eq(numbers.clone().map(&value)));
    for number in numbers {
        assert!(keyspace.get(key(number)).unwrap().unwrap() == value(number));
    }
}

/// The dictionary as the file has it, or nothing.
fn dictionary_of(db: &Db, table: &TableInfo) -> Vec<u8> {
    let layout = db.inspect_table(table.number).unwrap();
    let end = layout.footer.start as usize;
    fs::read(&table.path).unwrap()[end - layout.dictionary_bytes as usize..end].to_vec()
}

fn dictionaries(db: &Db) -> BTreeSet<Vec<u8>> {
    db.tables().iter().map(|it| dictionary_of(db, it)).collect()
}

/// The size of the compacted rows, and what the store says that compression has saved.
fn sizes(compression: Compression, rows: u64, value: impl Fn(u64) -> Vec<u8>) -> (u64, u64) {
    let (_dir, db) = scratch(Options::new().compression(compression));
    flush_rows(&db, 0..rows, &value);
    db.compact().unwrap();
    assert_holds(&db, 0..rows, value);
    db.verify().unwrap();
    let total = db.stats().total();
    let saved: u64 = db.tables().iter().map(|table| table.saved_bytes).sum();
    assert_eq!(saved, total.saved_bytes);
    (total.bytes, saved)
}

#[test]
fn records_take_less_room_than_with_lz4_and_stats_say_how_much_is_saved() {
    assert_eq!(
        scratch(Options::new()).1.options().compression,
        Compression::Tokens
    );
    let [plain, lz4, tokens] =
        [Compression::None, Compression::Lz4, Compression::Tokens].map(|it| sizes(it, ROWS, event));
    assert!(
        tokens.0 < lz4.0 && tokens.0 < plain.0 / 3,
        "{tokens:?}, {lz4:?}"
    );
    assert_eq!(plain.1, 0);
    for (bytes, saved) in [lz4, tokens] {
        assert!(
            (bytes + saved).abs_diff(plain.0) < plain.0 / 20,
            "{bytes} + {saved}, {plain:?}"
        );
    }
}

#[test]
fn block_compression_is_smaller_for_long_keys_and_tiny_values_and_zstd_for_long_values() {
    let bytes_by_setting = |rows: u64, row: fn(u64) -> (Vec<u8>, Vec<u8>)| {
        [Compression::Tokens, Compression::Lz4, Compression::Zstd].map(|compression| {
            let (_dir, db) = scratch(Options::new().compression(compression));
            for (key, value) in (0..rows).map(row) {
                db.put(key, value).unwrap();
            }
            db.compact().unwrap();
            db.disk_bytes()
        })
    };
    let long_keys = bytes_by_setting(ROWS, |seed| (event(seed), Vec::new()));
    // So many that a dictionary is trained for them.
    let tiny_values = bytes_by_setting(40_000, |number| {
        (key(number).into(), (number % 100).to_be_bytes().into())
    });
    for [tokens, lz4, zstd] in [long_keys, tiny_values] {
        assert!(zstd < lz4 && lz4 < tokens, "{zstd}, {lz4}, {tokens}");
    }
    let [tokens, _, zstd] = bytes_by_setting(20, |number| {
        let events = (200 * number..).take(200).flat_map(event);
        (key(number).into(), events.collect())
    });
    assert!(zstd < tokens, "{zstd}, {tokens}");
}

#[test]
fn values_that_do_not_compress_take_no_more_room_than_without_compression() {
    for (rows, len) in [
        (100, 100),
        (20_000, 8),
        (ROWS, 100),
        (300, 3000),
        (20, 50_000),
    ] {
        let [plain, tokens] = [Compression::None, Compression::Tokens]
            .map(|compression| sizes(compression, rows, |seed| noise(seed, len)));
        assert_eq!(tokens, plain, "{len} bytes");
    }
}

#[test]
fn values_that_repeat_only_themselves_or_are_long_shrink_too() {
    for (rows, len) in [(10, 200), (ROWS, 200), (100, 16 << 10), (10, 300_000)] {
        let (bytes, _) = sizes(Compression::Tokens, rows, |seed| echo(seed, len));
        assert!(
            bytes < rows * len as u64 / 3,
            "{bytes} for values of {len} bytes"
        );
    }
}

#[test]
fn values_of_every_nature_and_size_share_a_table_and_keep_their_deadlines() {
    let value = |seed: u64| match seed % 500 {
        0 => words(seed, (16 << 10) - 1 + seed as usize / 500 % 3),
        1 => words(seed, 200_000),
        2 => noise(seed, 20_000),
        nth => [
            event(seed),
            echo(seed, 300),
            noise(seed, 40),
            words(seed, nth as usize % 20),
        ][nth as usize % 4]
            .clone(),
    };
    let deadline = |number: u64| {
        let seconds = (1 << 32) + number;
        number
            .is_multiple_of(3)
            .then(|| UNIX_EPOCH + Duration::from_secs(seconds))
    };
    for mode in [ReadMode::Mmap, ReadMode::Pread] {
        let (_dir, db) = scratch(Options::new().read_mode(mode));
        for number in 0..ROWS {
            match deadline(number) {
                Some(deadline) => db.put_until(key(number), value(number), deadline).unwrap(),
                None => db.put(key(number), value(number)).unwrap(),
            }
        }
        db.flush().unwrap();
        for _ in 0..2 {
            assert!(!dictionary_of(&db, &db.tables()[0]).is_empty());
            assert_holds(&db, 0..ROWS, value);
            assert!((0..ROWS).all(|number| db.deadline(key(number)).unwrap() == deadline(number)));
            let backward = db.iter().rev().map(|row| row.unwrap().1.to_vec());
            assert!(backward.eq((0..ROWS).rev().map(value)));
            db.compact().unwrap();
        }
    }
}

#[test]
fn flushes_and_merges_of_like_data_share_one_dictionary() {
    let dir = TempDir::new().unwrap();
    let db = open_stepped(Options::new(), &dir);
    for run in 0..4 {
        flush_rows(&db, (run..4 * ROWS).step_by(4), event);
    }
    let flushed = dictionaries(&db);
    assert_eq!((db.tables().len(), flushed.len()), (4, 1));
    db.wait_for_compaction().unwrap();
    assert_eq!(db.tables().len(), 1);
    assert!(!flushed.contains(&Vec::new()) && dictionaries(&db) == flushed);
    assert_holds(&db, 0..4 * ROWS, event);
}

#[test]
fn data_that_changes_its_nature_gets_a_new_dictionary_or_none() {
    let value = |seed: u64| match seed / ROWS {
        0 | 4 => event(seed),
        1 | 2 => words(seed, 200),
        _ => noise(seed, 200),
    };
    let (_dir, db) = scratch(without_compaction());
    let newest = [0, 1, 2, 3, 4].map(|run| {
        flush_rows(&db, run * ROWS..(run + 1) * ROWS, value);
        let table = db.tables().remove(0);
        assert_eq!(table.saved_bytes > 2 * table.bytes, run != 3, "{table:?}");
        dictionary_of(&db, &table)
    });
    assert!(newest[0] != newest[1] && newest[1] == newest[2] && newest[3].is_empty());
    assert_holds(&db, 0..5 * ROWS, value);
    db.compact().unwrap();
    assert_holds(&db, 0..5 * ROWS, value);
    assert!(db.stats().total().bytes < 5 * ROWS * 200 * 3 / 5);
}

#[test]
fn a_flush_whose_values_are_nearly_all_dead_carries_no_dictionary() {
    let (_dir, db) = scratch(without_compaction());
    flush_rows(&db, 0..ROWS, event);
    for number in 0..ROWS {
        db.put(key(number % 10), event(number)).unwrap();
    }
    db.flush().unwrap();
    assert!(db.tables()[0].bytes < 3000, "{:?}", db.tables()[0]);
}

#[test]
fn a_merge_whose_sample_finds_no_value_still_compresses() {
    let dir = TempDir::new().unwrap();
    let db = open_stepped(Options::new(), &dir);
    // Nearly all bytes are in long values, which lie so that no sample reaches the short ones.
    flush_rows(&db, 0..200, |seed| noise(seed, 100_000));
    flush_rows(&db, 200..400, |seed| echo(seed, 200));
    let saved = db.stats().total().saved_bytes;
    db.delete_range(..key(200)).unwrap();
    db.compact().unwrap();
    assert!(saved > 0 && db.stats().total().saved_bytes >= saved);
}

#[test]
fn a_change_of_compression_reaches_every_value_at_the_next_compact() {
    let (_dir, db) = scratch(Options::new());
    flush_rows(&db, 0..ROWS, event);
    use Compression::{Lz4, Tokens, Zstd};
    for compression in [Compression::None, Tokens, Zstd, Tokens, Lz4] {
        db.keyspace_with("default", db.options().compression(compression))
            .unwrap();
        db.compact().unwrap();
        let table = db.tables().remove(0);
        assert_eq!(table.compression, compression);
        assert_eq!(dictionary_of(&db, &table).is_empty(), compression != Tokens);
        assert_holds(&db, 0..ROWS, event);
        db.verify().unwrap();
    }
}

#[test]
fn followers_checkpoints_backups_and_repaired_copies_read_the_values() {
    let (dir, db) = scratch(without_compaction());
    let value = |seed| {
        if seed < ROWS {
            event(seed)
        } else {
            words(seed, 200)
        }
    };
    flush_rows(&db, 0..ROWS, value);
    let follower = Options::new().follow(true).open(&dir).unwrap();
    flush_rows(&db, ROWS..2 * ROWS, value);
    assert_eq!(dictionaries(&db).len(), 2);

    let copies = TempDir::new().unwrap();
    let [checkpoint, repaired] = ["checkpoint", "repaired"].map(|name| copies.path().join(name));
    db.checkpoint(&checkpoint).unwrap();
    let backup = db.backup(copies.path().join("shelf")).unwrap();
    assert!(naydb::repair(&checkpoint, &repaired).unwrap().is_complete());
    db.compact().unwrap();

    assert_holds(&follower, 0..ROWS, value);
    follower.refresh().unwrap();
    assert_holds(&follower, 0..2 * ROWS, value);
    for path in [checkpoint, backup, repaired] {
        let copy = Db::open(path).unwrap();
        assert_holds(&copy, 0..2 * ROWS, value);
        assert_eq!(copy.verify().unwrap().entries, 2 * ROWS);
        assert!(copy.stats().total().saved_bytes > 2 * copy.stats().total().bytes);
    }
}
