//! How much a repair saves, and what it does when the disk fails it.

use std::io::ErrorKind;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, UNIX_EPOCH};

use naydb::unstable::decoders::EMPTY_LOG_BYTES;
use naydb::{Compression, Db, Error, Loss, Options};
use naydb_tests::sim::{FAULT_MESSAGE, Fault, Op, SimDisk};

use crate::check::{Damaged, REPAIRED, admits, repair_on, repaired};
use crate::sample::{
    DIR, Files, KEYSPACES, MANIFEST, SAMPLE, contents, disk_with, edited, file_name, options, rows,
    without,
};

/// The files of a store that `fill` wrote to.
pub fn store(options: &Options, fill: impl FnOnce(&Db)) -> Files {
    let disk = SimDisk::default();
    fill(&disk.open_store(options, DIR).unwrap());
    disk.files(DIR)
}

pub fn first_table(files: &Files) -> &str {
    files.keys().find(|name| name.ends_with(".table")).unwrap()
}

fn position(bytes: &[u8], text: &str) -> usize {
    bytes
        .windows(text.len())
        .position(|window| window == text.as_bytes())
        .unwrap()
}

#[test]
fn a_sound_store_is_copied_whole_with_its_settings() {
    let original = disk_with(&SAMPLE.closed)
        .open_store(&options(), DIR)
        .unwrap();
    let (report, db) = repaired(&disk_with(&SAMPLE.closed));
    assert!(report.damage.is_empty() && report.is_complete());
    assert_eq!(report.entries, original.verify().unwrap().entries + 12);
    assert!(contents(&db) == SAMPLE.contents);
    for name in KEYSPACES {
        assert_eq!(
            db.keyspace(name).unwrap().options(),
            original.keyspace(name).unwrap().options()
        );
    }
}

#[test]
fn writes_after_a_repair_win_over_what_it_saved() {
    for files in [SAMPLE.closed.clone(), without(&SAMPLE.closed, MANIFEST)] {
        let (_, db) = repaired(&disk_with(&files));
        SAMPLE
            .keys
            .iter()
            .for_each(|key| db.put(key, "new").unwrap());
        assert!(db.keyspace("fresh").unwrap().iter().next().is_none());
        db.compact().unwrap();
        assert_eq!(
            rows(&db, "default").into_values().collect::<Vec<_>>(),
            vec![b"new"; SAMPLE.keys.len()]
        );
    }
}

#[test]
fn deadlines_survive_a_repair() {
    for files in [SAMPLE.closed.clone(), without(&SAMPLE.closed, MANIFEST)] {
        let (_, db) = repaired(&disk_with(&files));
        let has_deadline = |key: &&Vec<u8>| db.deadline(key).unwrap().is_some();
        let keys: Vec<_> = SAMPLE.keys.iter().filter(has_deadline).collect();
        assert_eq!(keys, [b"k06", b"k13", b"k27"]);
    }
}

#[test]
fn a_damaged_filter_fence_or_footer_costs_nothing() {
    for table in &SAMPLE.tables {
        let name = file_name(&table.info.path);
        for section in [&table.filter, &table.fences, &table.footer] {
            let section = section.start as usize..section.end as usize;
            let files = edited(&SAMPLE.closed, name, |bytes| bytes[section].fill(0xA5));
            let (report, _) = Damaged { files, name }.check_repair();
            assert!(
                report.is_complete() && report.damage.len() == 1,
                "{report:?}"
            );
        }
    }
}

#[test]
fn a_damaged_record_costs_only_itself_and_its_neighbours_are_named() {
    let name = file_name(&SAMPLE.tables[1].info.path);
    let offset = position(&SAMPLE.closed[name], "default 21");
    let files = edited(&SAMPLE.closed, name, |bytes| bytes[offset] ^= 1);
    let (report, wrong) = Damaged { files, name }.check_repair();
    assert_eq!((wrong, report.damage.len()), (1, 1));
    let Loss::Keys { first, last, .. } = &report.damage[0].loss else {
        panic!("{report:?}")
    };
    assert_eq!([first, last], [b"k20", b"k22"]);
}

#[test]
fn a_lost_page_of_a_large_table_costs_only_the_blocks_in_it() {
    for (compression, value_len) in [
        (Compression::None, 50),
        (Compression::None, 5000),
        (Compression::Lz4, 50),
        (Compression::Lz4, 5000),
        (Compression::Zstd, 50),
    ] {
        let (mut rng, keys) = (fastrand::Rng::with_seed(1), 100_000 / value_len);
        let files = store(&Options::new().compression(compression), |db| {
            for key in 0..keys {
                let noise: Vec<_> = (0..value_len / 2).map(|_| rng.u8(..)).collect();
                db.put(format!("{key:05}"), noise.repeat(2)).unwrap();
            }
            db.flush().unwrap();
        });
        let name = first_table(&files);
        for page in 0..files[name].len() / 4096 {
            let damaged = edited(&files, name, |bytes| bytes[page * 4096..][..4096].fill(0));
            let (report, db) = repaired(&disk_with(&damaged));
            let lost = keys - rows(&db, "default").len();
            // A page reaches into four blocks once they shrink to less than half of one.
            let blocks = 3 + usize::from(compression == Compression::Zstd);
            let most = blocks * 4096_usize.div_ceil(value_len + 10);
            assert!(
                lost <= most && report.is_complete() == (lost == 0),
                "{compression} page {page}: {lost} lost, {report:?}"
            );
        }
    }
}

/// A store whose one uncompressed table has `keys` values of `value_len` bytes.
fn plain_table(keys: usize, value_len: usize) -> Files {
    store(&Options::new().compression(Compression::None), |db| {
        let pairs = (0..keys).map(|key| (format!("{key:05}"), vec![b'v'; value_len]));
        db.ingest(pairs).unwrap();
    })
}

/// Repairs a damaged [`plain_table`], and returns how many of its `keys` are lost. The report must name each.
fn count_reported_losses(files: &Files, keys: usize) -> usize {
    let (report, db) = repaired(&disk_with(files));
    let saved = rows(&db, "default");
    for key in (0..keys).map(|key| format!("{key:05}").into_bytes()) {
        let is_accounted_for = saved.contains_key(&key) || admits(&report, "default", &key);
        assert!(
            is_accounted_for,
            "{} is lost unreported",
            key.escape_ascii()
        );
    }
    keys - saved.len()
}

#[test]
fn damage_across_the_border_of_two_blocks_reports_the_lost_keys_of_both() {
    let files = plain_table(600, 50);
    let name = first_table(&files);
    for page in 1..files[name].len() / 4096 {
        let damaged = edited(&files, name, |bytes| {
            bytes[page * 4096 - 512..][..1024].fill(0);
        });
        assert!(count_reported_losses(&damaged, 600) > 0);
    }
}

#[test]
fn a_damaged_length_that_leads_to_a_later_block_passes_over_none() {
    let files = plain_table(8, 3900);
    // Each block has a page to itself, so the first frame now claims the second block too.
    let damaged = edited(&files, first_table(&files), |bytes| {
        bytes[5] ^= 0x10;
        bytes[5 * 4096 + 2000] ^= 1;
    });
    assert_eq!(count_reported_losses(&damaged, 8), 1);
}

#[test]
fn a_value_that_holds_a_table_or_a_log_is_not_taken_for_one() {
    let inner = store(&options(), |db| {
        db.put("inner table", "x").unwrap();
        db.flush().unwrap();
        db.put("inner log", "x").unwrap();
    });
    let value = inner.values().flatten().copied().collect::<Vec<_>>();
    let mut files = store(&options(), |db| {
        db.put("a", &value).unwrap();
        db.flush().unwrap();
        db.put("z", &value).unwrap();
    });
    assert!(files.keys().eq(inner.keys()));
    for (name, bytes) in files.iter_mut().filter(|(_, bytes)| !bytes.is_empty()) {
        // The damage reaches the first record, which in a log comes after the preface.
        let is_log = name.ends_with(".wal");
        bytes[..usize::from(is_log) * EMPTY_LOG_BYTES + 16].fill(0);
    }
    assert!(rows(&repaired(&disk_with(&files)).1, "default").is_empty());
}

#[test]
fn without_a_manifest_the_newest_version_of_each_key_wins() {
    [300, 1200].into_iter().for_each(check_without_a_manifest);
}

fn check_without_a_manifest(keys: u32) {
    let mut rng = fastrand::Rng::with_seed(2);
    let tiny = Options::new().memtable_bytes(4 << 10).table_bytes(1 << 10);
    let files = store(&tiny, |db| {
        let other = db.keyspace("other").unwrap();
        for step in 0..3000 {
            let (keyspace, key) = (
                if rng.bool() { &other } else { &**db },
                rng.u32(..keys).to_string(),
            );
            let value = format!("{step:30}");
            let written = match rng.u8(..100) {
                0..25 => keyspace.delete(key),
                25..28 => keyspace.delete_range(key.clone()..key + "5"),
                28 => keyspace.ingest([(key, value)]),
                29..35 => keyspace.put_until(key, value, UNIX_EPOCH),
                35..45 => keyspace.put_with_ttl(key, value, Duration::MAX),
                _ => keyspace.put(key, value),
            };
            written.unwrap();
        }
    });
    let original = disk_with(&files).open_store(&options(), DIR).unwrap();
    assert!(original.tables().len() > 5);
    let (report, db) = repaired(&disk_with(&without(&files, MANIFEST)));
    assert_eq!(
        report
            .damage
            .iter()
            .map(|damage| &damage.loss)
            .collect::<Vec<_>>(),
        [&Loss::AnyKey]
    );
    assert_eq!(db.keyspace_names(), ["default", "recovered-1"]);
    for (name, old_name) in [("default", "default"), ("recovered-1", "other")] {
        let (mut found, expected) = (rows(&db, name), rows(&original, old_name));
        // Only the manifest says that an unfinished compaction has merged the start of a table
        // away, so a deleted value that still lies there may return.
        let tables = original.keyspace(old_name).unwrap().tables();
        let was_merged_away = |key: &Vec<u8>, value: &[u8]| {
            let later = tables.iter().filter(|table| *key < table.smallest_key);
            later
                .flat_map(|table| files[file_name(&table.path)].windows(value.len()))
                .any(|bytes| bytes == value)
        };
        found.retain(|key, value| expected.contains_key(key) || !was_merged_away(key, value));
        assert!(found == expected, "{keys} keys in {name}");
    }
}

#[test]
fn without_a_manifest_an_ingestion_lies_over_earlier_writes_though_other_keyspaces_were_busy() {
    let files = store(&options(), |db| {
        let other = db.keyspace("other").unwrap();
        db.put("k", "earlier").unwrap();
        let pairs = ["j", "k"].map(|key| (key, "ingested")).into_iter();
        let pairs = pairs.inspect(|_| other.put("busy", "").unwrap());
        db.ingest(pairs).unwrap();
    });
    let (_, db) = repaired(&disk_with(&without(&files, MANIFEST)));
    assert_eq!(db.get("k").unwrap().unwrap(), "ingested");
}

#[test]
fn names_that_a_damaged_manifest_still_shows_are_kept() {
    let files = edited(&SAMPLE.closed, MANIFEST, |bytes| bytes[0] ^= 1);
    assert!(contents(&repaired(&disk_with(&files)).1) == SAMPLE.contents);
}

#[test]
fn a_table_with_neither_manifest_nor_footer_is_kept_apart() {
    let table = &SAMPLE.tables[1];
    let files = edited(
        &without(&SAMPLE.closed, MANIFEST),
        file_name(&table.info.path),
        |bytes| bytes.truncate(table.footer.start as usize),
    );
    let (_, db) = repaired(&disk_with(&files));
    let apart = rows(&db, &format!("recovered-table-{}", table.info.number));
    assert_eq!(apart.len() as u64, table.info.entries);
}

#[test]
fn cleared_and_dropped_data_does_not_return() {
    let files = store(&options(), |db| {
        db.put("cleared", "x").unwrap();
        db.keyspace("dropped").unwrap().put("k", "x").unwrap();
        db.clear().unwrap();
        db.drop_keyspace("dropped").unwrap();
    });
    let (_, db) = repaired(&disk_with(&files));
    assert_eq!(db.keyspace_names(), ["default"]);
    assert!(
        rows(&db, "default").is_empty() && db.keyspace("dropped").unwrap().iter().next().is_none()
    );
}

#[test]
fn a_page_that_the_device_cannot_read_is_damage_and_its_cause_is_reported() {
    let plain = file_name(&SAMPLE.tables[1].info.path);
    for (name, good_reads) in [(MANIFEST, 0), (&SAMPLE.log[..], 0), (plain, 0), (plain, 1)] {
        let (disk, reads) = (disk_with(&SAMPLE.killed), AtomicUsize::new(0));
        disk.set_hook(move |_, step| {
            let is_read =
                step.op == Op::Read && step.path.starts_with(DIR) && step.path.ends_with(name);
            (is_read && reads.fetch_add(1, Relaxed) >= good_reads)
                .then_some(Fault::Refused(ErrorKind::Other))
        });
        let (report, db) = repaired(&disk);
        assert!(!report.is_complete(), "{name}");
        assert!(report.damage.iter().all(|damage| damage.path.ends_with(name) && damage.problem.contains(FAULT_MESSAGE)), "{report:?}");
        assert_eq!(
            db.contains_key("k03").unwrap(),
            name != plain || good_reads > 0
        );
    }
}

#[test]
fn a_repair_that_fails_or_loses_power_leaves_no_partial_store() {
    for files in [
        SAMPLE.closed.clone(),
        edited(&SAMPLE.closed, MANIFEST, |bytes| bytes[0] ^= 1),
    ] {
        let disk = disk_with(&files);
        let crashes = Arc::new(parking_lot::Mutex::new(Vec::new()));
        let taken = crashes.clone();
        disk.set_hook(move |disk, step| {
            if step.op.writes() && step.op != Op::Remove {
                taken
                    .lock()
                    .push((step.index, disk.after_power_loss(step.index)));
            }
            None
        });
        repair_on(&disk).unwrap();
        for seed in 0..8 {
            let db = disk
                .after_power_loss(seed)
                .open_store(&options(), REPAIRED)
                .unwrap();
            assert!(contents(&db) == SAMPLE.contents, "power lost at the end");
        }

        for (index, crashed) in std::mem::take(&mut *crashes.lock()) {
            if crashed.files(REPAIRED).contains_key(MANIFEST) {
                let db = crashed.open_store(&options(), REPAIRED).unwrap();
                assert!(
                    contents(&db) == SAMPLE.contents,
                    "power lost at step {index}"
                );
            }
            let disk = disk_with(&files);
            disk.set_hook(move |_, step| {
                (step.index == index).then_some(Fault::Refused(ErrorKind::StorageFull))
            });
            assert!(
                matches!(repair_on(&disk), Err(Error::Io { .. })),
                "step {index}"
            );
            assert!(
                disk.files(REPAIRED).is_empty() && disk.files(DIR) == files,
                "step {index}"
            );
        }
    }
}
