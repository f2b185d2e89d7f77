//! Bytes that are wrong under a good checksum, as bad memory or a mix-up of files leaves them.

use std::fs;
use std::ops::Range;

use naydb::unstable::decoders::{EMPTY_LOG_BYTES, append_log_record, write_checksum};
use naydb::{Error, Outcome, Result};
use naydb_tests::fixture_files;
use naydb_tests::values::{filler, noise};

use crate::check::repaired;
use crate::repair::{first_table, store};
use crate::sample::{DIR, Files, MANIFEST, SAMPLE, disk_with, edited, file_name, options, rows};

const LARGEST_VARINT: [u8; 10] = [0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 1];

/// A footer ends with its length, the version and the magic.
const TRAILER_BYTES: usize = 16;

fn footer_offset(table: &[u8]) -> usize {
    let trailer = &table[table.len() - TRAILER_BYTES..];
    table.len() - u32::from_le_bytes(*trailer.first_chunk().unwrap()) as usize
}

/// No answer is known to be right here, but nothing may panic, and a repair must give a sound store.
fn assert_no_panic(files: &Files) {
    let use_store = || -> Result<()> {
        let db = disk_with(files).open_store(&options(), DIR)?;
        let _ = (
            db.stats().total(),
            db.approximate_len(),
            db.total_disk_bytes(),
        );
        db.keyspace("new")?.put("k", "v")?;
        db.compact()
    };
    let result = use_store();
    assert!(
        matches!(result, Ok(()) | Err(Error::Damaged { .. })),
        "{result:?}"
    );
    repaired(&disk_with(files));
}

#[test]
fn a_huge_number_in_the_manifest_overflows_nothing() {
    // This is one saved copy of `SAMPLE.closed`. A splice makes fields of the ids after it, and random ids
    // now and then spell a field of a later release, for which `NewerFormat` is right. These ids spell none.
    let files = fixture_files("damage-sample");
    for offset in 16..files[MANIFEST].len() {
        assert_no_panic(&edited(&files, MANIFEST, |bytes| {
            bytes.splice(offset..=offset, LARGEST_VARINT);
            write_checksum(0, 0, bytes);
        }));
    }
}

#[test]
fn a_huge_number_in_a_footer_overflows_nothing() {
    let table = &SAMPLE.tables[0];
    for offset in table.footer.start as usize..table.footer.end as usize - 8 {
        let mut files = edited(&SAMPLE.closed, file_name(&table.info.path), |bytes| {
            bytes[offset..][..8].fill(0xFF);
            write_checksum(
                table.info.number,
                table.footer.start,
                &mut bytes[table.footer.start as usize..],
            );
        });
        assert_no_panic(&files);
        files.remove(MANIFEST);
        assert_no_panic(&files);
    }
}

#[test]
fn a_huge_number_in_a_log_overflows_nothing() {
    let put_k_as_batch_9 = [9, 1, 1, b'k', 1, b'v'];
    for offset in 0..put_k_as_batch_9.len() {
        let mut payload = put_k_as_batch_9.to_vec();
        payload.splice(offset..=offset, LARGEST_VARINT);
        let mut files = edited(&SAMPLE.killed, &SAMPLE.log, |bytes| {
            bytes.truncate(EMPTY_LOG_BYTES);
            append_log_record(bytes, &payload);
        });
        assert!(disk_with(&files).open_store(&options(), DIR).is_err());
        files.remove(MANIFEST);
        assert_no_panic(&files);
    }
}

#[test]
fn a_log_whose_numbers_fall_is_refused_and_repaired_in_the_order_of_its_batches() {
    let disk = disk_with(&Files::new());
    let db = disk.open_store(&options(), DIR).unwrap();
    (0..3).for_each(|_| db.put("k", "old").unwrap());
    let files = disk.files(DIR);
    let log = files.keys().find(|name| name.ends_with(".wal")).unwrap();
    let put_k_as_batch_1 = [1, 1, 1, b'k', 1, b'v'];
    let disk = disk_with(&edited(&files, log, |bytes| {
        append_log_record(bytes, &put_k_as_batch_1);
    }));

    let error = disk.open_store(&options(), DIR).unwrap_err();
    assert!(error.to_string().contains("out of order"), "{error}");
    let (report, copy) = repaired(&disk);
    assert!(!report.is_complete());
    assert_eq!(copy.get("k").unwrap().unwrap(), "v");
}

#[test]
fn a_follower_refuses_numbers_that_fall_from_one_refresh_to_the_next() {
    let dir = tempfile::tempdir().unwrap();
    let db = options().open(&dir).unwrap();
    (0..3).for_each(|_| db.put("k", "old").unwrap());
    let follower = options().follow(true).open(&dir).unwrap();
    let paths = fs::read_dir(&dir).unwrap().map(|it| it.unwrap().path());
    let logs = paths.filter(|path| path.extension().is_some_and(|it| it == "wal"));
    let log = logs.min().unwrap();
    let (mut bytes, put_k_as_batch_1) = (fs::read(&log).unwrap(), [1, 1, 1, b'k', 1, b'v']);
    append_log_record(&mut bytes, &put_k_as_batch_1);
    fs::write(&log, bytes).unwrap();

    let error = follower.refresh().unwrap_err();
    assert!(error.to_string().contains("out of order"), "{error}");
    assert_eq!(follower.get("k").unwrap().unwrap(), "old");
}

#[test]
fn verify_checks_each_record_as_well_as_its_block() {
    let table = &SAMPLE.tables[0];
    let files = edited(&SAMPLE.closed, file_name(&table.info.path), |bytes| {
        let frame_len = 9 + u32::from_le_bytes(*bytes[4..].first_chunk().unwrap()) as usize;
        bytes[frame_len - 1] ^= 1;
        write_checksum(table.info.number, 0, &mut bytes[..frame_len]);
    });
    let error = disk_with(&files)
        .open_store(&options(), DIR)
        .unwrap()
        .verify()
        .unwrap_err();
    assert!(
        error.to_string().contains("a record fails its checksum"),
        "{error}"
    );
}

#[test]
fn another_stores_table_under_our_id_is_neither_merged_out_of_order_nor_salvaged() {
    /// The ids of the store and the table, after the checksum.
    const IDS: Range<usize> = 4..20;
    let [ours, theirs] = ['a', 'z'].map(|letter| {
        store(&options().table_bytes(1 << 10), |db| {
            for keys in [0..3, 1..2] {
                keys.for_each(|key| db.put(format!("{letter}{key}"), filler::<1024>()).unwrap());
                db.flush().unwrap();
            }
        })
    });
    let name = first_table(&ours);
    let disk = disk_with(&edited(&ours, name, |bytes| {
        let footer = footer_offset(bytes);
        let our_ids = bytes[footer..][IDS].to_vec();
        bytes.copy_from_slice(&theirs[name]);
        bytes[footer..][IDS].copy_from_slice(&our_ids);
        write_checksum(
            name[..6].parse().unwrap(),
            footer as u64,
            &mut bytes[footer..],
        );
    }));
    let (report, copy) = repaired(&disk);
    assert!(!report.is_complete() && rows(&copy, "default").keys().eq([b"a1", b"a2"]));

    let db = disk.open_store(&options(), DIR).unwrap();
    assert!(db.verify().unwrap_err().to_string().contains(name));
    assert!(
        db.compact()
            .unwrap_err()
            .to_string()
            .contains("out of order")
    );
}

#[test]
fn a_filter_or_a_section_of_an_unknown_kind_is_done_without() {
    let files = store(&options(), |db| {
        db.put("a", noise(1, 20_000))
            .and_then(|()| db.put("z", ""))
            .unwrap();
        db.flush().unwrap();
    });
    let name = first_table(&files);
    let files = edited(&files, name, |bytes| {
        let footer = footer_offset(bytes);
        let filter_name = bytes[footer..]
            .windows(4)
            .position(|it| it == b"ohbf")
            .unwrap();
        bytes[footer + filter_name] = b'x';
        // The last section has a kind, an offset of three bytes, a length and a checksum.
        let large_entries = bytes.len() - TRAILER_BYTES - 9;
        assert_eq!(std::mem::replace(&mut bytes[large_entries], 99), 3);
        write_checksum(
            name[..6].parse().unwrap(),
            footer as u64,
            &mut bytes[footer..],
        );
    });
    let db = disk_with(&files).open_store(&options(), DIR).unwrap();
    assert_eq!(db.explain("m").unwrap().steps[0].outcome, Outcome::Missing);
    assert_eq!(db.first_key_value().unwrap().unwrap().1, noise(1, 20_000));
    assert_eq!(db.verify().unwrap().entries, 2);
}
