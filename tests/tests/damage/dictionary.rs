//! Damage to a table that has a dictionary, and values in each encoding.

use std::ops::Range;
use std::sync::LazyLock;
use std::time::Duration;

use naydb::unstable::decoders::write_checksum;
use naydb::{Db, Error, Options, ReadMode, Result, TableLayout};
use naydb_tests::sim::SimDisk;
use naydb_tests::values::{echo, noise, words};

use crate::check::repaired;
use crate::sample::{DIR, Files, MANIFEST, Rows, disk_with, edited, file_name, rows, without};

const FRAME_HEADER_BYTES: usize = 9;

struct Store {
    files: Files,
    rows: Rows,
    table: TableLayout,
}

/// Its first block has tokens, LZ4 and raw bytes, each with and without a deadline. The other blocks only
/// make the table large enough for a dictionary.
static STORE: LazyLock<Store> = LazyLock::new(|| {
    let disk = SimDisk::default();
    let db = disk.open_store(&Options::new(), DIR).unwrap();
    for number in 0..50_u8 {
        let (key, seed) = ([number], number.into());
        let value = match number {
            0 | 1 => echo(seed, 20_000),
            2 | 3 => noise(seed, 20),
            4..8 => words(seed, 100 + usize::from(number)),
            _ => words(seed, 3500),
        };
        match number % 2 {
            0 => db.put(key, value).unwrap(),
            _ => db.put_with_ttl(key, value, Duration::MAX).unwrap(),
        }
    }
    db.flush().unwrap();
    let (rows, table) = (
        rows(&db, "default"),
        db.inspect_table(db.tables()[0].number).unwrap(),
    );
    assert!(table.dictionary_bytes > 0);
    drop(db);
    let files = disk.files(DIR);
    Store { files, rows, table }
});

impl Store {
    fn name(&self) -> &str {
        file_name(&self.table.info.path)
    }

    fn edited(&self, edit: impl FnOnce(&mut Vec<u8>)) -> Files {
        edited(&self.files, self.name(), edit)
    }

    fn dictionaries(&self) -> [Range<usize>; 2] {
        let (len, end) = (
            self.table.dictionary_bytes as usize,
            self.table.footer.start as usize,
        );
        [0..FRAME_HEADER_BYTES + len, end - len..end]
    }

    fn first_frame(&self) -> Range<usize> {
        let start = self.table.data.start as usize;
        let len = self.files[self.name()][start + 4..].first_chunk().unwrap();
        start..start + FRAME_HEADER_BYTES + u32::from_le_bytes(*len) as usize
    }

    /// Whether `read` succeeded. Otherwise it must blame the table.
    fn is_read<T>(&self, read: Result<T>, check: impl FnOnce(T)) -> bool {
        let blames = |error: &Error| matches!(error, Error::Damaged { path, .. } if path.ends_with(self.name()));
        read.map(check)
            .inspect_err(|error| assert!(blames(error), "{error}"))
            .is_ok()
    }

    /// Each read of the first block is right or refused, and `verify` sees the damage. Returns how many
    /// reads were refused.
    fn check_reads(&self, db: &Db) -> usize {
        let (mut refused, mut scan) = (0, db.iter());
        for (key, value) in self.rows.iter().take(12) {
            refused += usize::from(!self.is_read(db.get(key), |it| assert!(it.unwrap() == *value)));
            if let Some(row) = scan.next() {
                refused +=
                    usize::from(!self.is_read(row, |it| assert!(it.0 == *key && it.1 == *value)));
            }
        }
        assert!(!self.is_read(db.verify(), drop), "nothing saw the damage");
        refused
    }

    /// Returns how many rows a repair has lost, which it must admit.
    fn check_repair(&self, files: &Files) -> usize {
        let (report, db) = repaired(&disk_with(files));
        let saved = rows(&db, "default");
        assert!(saved.iter().all(|(key, value)| self.rows[key] == *value));
        let lost = self.rows.len() - saved.len();
        assert!(
            !report.damage.is_empty() && (lost == 0 || !report.is_complete()),
            "{report:?}"
        );
        lost
    }
}

fn open(files: &Files, mode: ReadMode) -> Db {
    let options = Options::new().read_mode(mode).read_only(true);
    disk_with(files).open_store(&options, DIR).unwrap()
}

/// Gives `check` the offset, the store's files, and how many reads were refused in each mode.
fn flip_each_byte(offsets: Range<usize>, check: impl Fn(usize, &Files, [usize; 2])) {
    for offset in offsets {
        let bit = 1 << fastrand::Rng::with_seed(offset as u64).u8(..8);
        let files = STORE.edited(|bytes| bytes[offset] ^= bit);
        let refused =
            [ReadMode::Mmap, ReadMode::Pread].map(|mode| STORE.check_reads(&open(&files, mode)));
        check(offset, &files, refused);
    }
}

#[test]
fn a_flip_in_either_copy_of_a_dictionary_gives_no_wrong_answer_and_a_repair_loses_nothing() {
    for (copy, is_used_by_reads) in STORE.dictionaries().into_iter().zip([false, true]) {
        flip_each_byte(copy.clone(), |offset, files, refused| {
            assert_eq!(
                refused.map(|it| it > 0),
                [is_used_by_reads; 2],
                "byte {offset}"
            );
            if offset < copy.start + 20 || offset % 32 == 0 {
                assert_eq!(STORE.check_repair(files), 0, "byte {offset}");
            }
        });
    }
}

#[test]
fn a_flip_among_the_codes_gives_no_wrong_answer_and_costs_at_most_their_block() {
    flip_each_byte(STORE.first_frame(), |offset, files, refused| {
        assert!(refused.iter().all(|&it| it > 0), "byte {offset}");
        if offset % 32 == 0 {
            let lost = STORE.check_repair(files);
            assert!(
                lost <= 8 + STORE.rows.len() / (STORE.table.blocks - 1),
                "byte {offset}: {lost}"
            );
        }
    });
}

#[test]
fn either_copy_of_the_dictionary_is_enough_for_a_repair_without_a_manifest() {
    for copy in STORE.dictionaries() {
        let files = without(&STORE.edited(|bytes| bytes[copy].fill(0)), MANIFEST);
        assert_eq!(STORE.check_repair(&files), 0);
    }
}

#[test]
fn a_table_that_is_cut_short_keeps_the_values_of_its_whole_blocks() {
    let files = STORE.edited(|bytes| bytes.truncate(STORE.table.data.end as usize));
    assert_eq!(STORE.check_repair(&files), 0);
}

#[test]
fn without_both_copies_a_repair_saves_the_values_that_need_no_dictionary() {
    let files = STORE.edited(|bytes| {
        STORE
            .dictionaries()
            .into_iter()
            .for_each(|it| bytes[it].fill(0))
    });
    assert_eq!(STORE.check_repair(&files), STORE.rows.len() - 4);
}

#[test]
fn codes_that_name_no_token_are_damage_even_under_the_blocks_checksum() {
    let (frame, number) = (STORE.first_frame(), STORE.table.info.number);
    let mut undecodable = 0;
    for offset in frame.clone().step_by(100).skip(2) {
        let files = STORE.edited(|bytes| {
            bytes[offset..(offset + 3).min(frame.end)].fill(0xFF);
            write_checksum(number, frame.start as u64, &mut bytes[frame.clone()]);
        });
        // LZ4 has such bytes in a long length.
        if files == STORE.files {
            continue;
        }
        let db = open(&files, ReadMode::Mmap);
        let scan = db.iter().collect::<Result<Vec<_>>>();
        undecodable += usize::from(
            scan.as_ref()
                .is_err_and(|it| it.to_string().contains("codes")),
        );
        STORE.is_read(scan, drop);
        assert!(!STORE.is_read(db.verify(), drop));
    }
    assert!(undecodable > 20, "{undecodable}");
}

#[test]
fn a_damaged_dictionary_stops_no_flush_and_no_compaction_makes_it_sound() {
    let files = STORE.edited(|bytes| bytes[STORE.dictionaries()[1].end - 1] ^= 1);
    let disk = disk_with(&files);
    let db = disk.open_store(&Options::new(), DIR).unwrap();
    for number in 100..200 {
        db.put([number], words(number.into(), 3000)).unwrap();
    }
    db.flush().unwrap();
    assert!(!STORE.is_read(db.compact(), drop));
    assert!(db.get([150]).unwrap().unwrap() == words(150, 3000));
    assert!(disk.files(DIR)[STORE.name()] == files[STORE.name()]);
}
