//! Bytes that are wrong under a good checksum, as bad memory or a mix-up of files leaves them.

use naydb::unstable::decoders::seal;
use naydb::{Error, Result};

use crate::check::repaired;
use crate::repair::{first_table, store};
use crate::sample::{DIR, Files, MANIFEST, SAMPLE, disk_with, edited, file_name, options, rows};

const LARGEST_VARINT: [u8; 10] = [0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 1];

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
    assert!(matches!(use_store(), Ok(()) | Err(Error::Damaged { .. })));
    repaired(&disk_with(files));
}

#[test]
fn a_huge_number_in_the_manifest_overflows_nothing() {
    for offset in 16..SAMPLE.closed[MANIFEST].len() {
        assert_no_panic(&edited(&SAMPLE.closed, MANIFEST, |bytes| {
            bytes.splice(offset..=offset, LARGEST_VARINT);
            seal(0, 0, bytes);
        }));
    }
}

#[test]
fn a_huge_number_in_a_footer_overflows_nothing() {
    let table = &SAMPLE.tables[0];
    for offset in table.footer.start as usize..table.footer.end as usize - 8 {
        let mut files = edited(&SAMPLE.closed, file_name(&table.info.path), |bytes| {
            bytes[offset..][..8].fill(0xFF);
            seal(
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
    let number = SAMPLE.log.trim_end_matches(".wal").parse().unwrap();
    let sealed = |body: &[u8]| {
        let mut bytes = [&[0; 4], body].concat();
        seal(number, 0, &mut bytes);
        bytes
    };
    let put_k_as_batch_9 = [9, 1, 1, b'k', 1, b'v'];
    for offset in 0..put_k_as_batch_9.len() {
        let mut payload = put_k_as_batch_9.to_vec();
        payload.splice(offset..=offset, LARGEST_VARINT);
        let header = [
            &sealed(&payload)[..4],
            &(payload.len() as u32).to_le_bytes(),
            &[0; 8],
        ]
        .concat();
        let mut files = edited(&SAMPLE.killed, &SAMPLE.log, |bytes| {
            *bytes = [sealed(&header), payload].concat()
        });
        assert!(disk_with(&files).open_store(&options(), DIR).is_err());
        files.remove(MANIFEST);
        assert_no_panic(&files);
    }
}

#[test]
fn verify_checks_each_record_as_well_as_its_block() {
    let table = &SAMPLE.tables[0];
    let files = edited(&SAMPLE.closed, file_name(&table.info.path), |bytes| {
        let frame_len = 9 + u32::from_le_bytes(*bytes[4..].first_chunk().unwrap()) as usize;
        bytes[frame_len - 1] ^= 1;
        seal(table.info.number, 0, &mut bytes[..frame_len]);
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
    const FOOTER_BYTES: usize = 63;
    const ID_OFFSET: usize = 28;
    let [ours, theirs] = ['a', 'z'].map(|letter| {
        store(&options().table_bytes(1 << 10), |db| {
            for keys in [0..3, 1..2] {
                keys.for_each(|key| db.put(format!("{letter}{key}"), [0; 1024]).unwrap());
                db.flush().unwrap();
            }
        })
    });
    let name = first_table(&ours);
    let disk = disk_with(&edited(&ours, name, |bytes| {
        let (footer, id) = (
            bytes.len() - FOOTER_BYTES,
            bytes.len() - FOOTER_BYTES + ID_OFFSET,
        );
        bytes[..id].copy_from_slice(&theirs[name][..id]);
        bytes[id + 8..].copy_from_slice(&theirs[name][id + 8..]);
        seal(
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
