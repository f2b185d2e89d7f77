//! Each byte of each file flipped, each file cut short, zeroed, swapped and removed.

use std::panic::{self, AssertUnwindSafe};

use naydb::{Compression, ReadMode};

use crate::check::Damaged;
use crate::sample::{MANIFEST, SAMPLE, edited, without};

const MODES: [ReadMode; 2] = [ReadMode::Mmap, ReadMode::Pread];
/// The sample is about 10 KiB, so only a damaged length could ask for more.
const MAX_HEAP_BYTES: u64 = 4 << 20;

/// Checks reads in both modes and a repair. Returns whether the damage was seen, and how many keys
/// the repair got wrong.
fn check(damaged: &Damaged<'_>, compacts: bool) -> (bool, usize) {
    let mut outcome = None;
    let heap = allocation_counter::measure(|| {
        let [seen, seen_by_pread] = MODES.map(|mode| damaged.check_reads(mode));
        let (report, wrong) = damaged.check_repair();
        assert_eq!(seen, seen_by_pread);
        assert!(
            if seen {
                !report.damage.is_empty()
            } else {
                report.is_complete()
            },
            "{report:?}"
        );
        if compacts {
            MODES
                .into_iter()
                .for_each(|mode| damaged.check_compaction(mode));
        }
        outcome = Some((seen, wrong));
    });
    assert!(heap.bytes_max < MAX_HEAP_BYTES, "{heap:?}");
    outcome.unwrap()
}

/// Says which case it was if `check` fails.
fn case(what: std::fmt::Arguments<'_>, check: impl FnOnce()) {
    assert!(
        panic::catch_unwind(AssertUnwindSafe(check)).is_ok(),
        "with {what}"
    );
}

fn files() -> impl Iterator<Item = (&'static str, &'static [u8])> {
    let files = SAMPLE
        .closed
        .iter()
        .filter(|(name, _)| *name != "naydb.lock");
    files.map(|(name, bytes)| (&name[..], &bytes[..]))
}

/// Zeroes that fill up to an aligned offset among a table's blocks, which nothing reads.
fn is_padding(name: &str, offset: usize) -> bool {
    let among_blocks = match SAMPLE.table(name) {
        Some(table) => table.data.contains(&(offset as u64)),
        None => is_range_table(name),
    };
    let rest = SAMPLE.closed[name].get(offset..(offset + 1).next_multiple_of(64));
    among_blocks && rest.is_some_and(|rest| rest.iter().all(|&byte| byte == 0))
}

fn is_range_table(name: &str) -> bool {
    SAMPLE.range_tables.iter().any(|it| it == name)
}

fn flip_each_byte(is_chosen: impl Fn(&str) -> bool, masks: impl Fn(usize) -> Vec<u8>) {
    for (name, bytes) in files().filter(|(name, _)| is_chosen(name)) {
        for offset in 0..bytes.len() {
            for mask in masks(offset) {
                case(
                    format_args!("byte {offset} of {name} ^ {mask:#04x}"),
                    || {
                        let files = edited(&SAMPLE.closed, name, |bytes| bytes[offset] ^= mask);
                        let (seen, wrong) = check(&Damaged { files, name }, offset % 16 == 0);
                        assert!(seen || is_padding(name, offset), "nothing saw the damage");
                        assert!(
                            wrong <= most_wrong_after_flip(name, offset),
                            "{wrong} keys are wrong"
                        );
                    },
                );
            }
        }
    }
}

/// A repair gives up no more than the block or the batch that holds the byte.
fn most_wrong_after_flip(name: &str, offset: usize) -> usize {
    match SAMPLE.table(name) {
        Some(table) if table.data.contains(&(offset as u64)) => {
            table.info.entries as usize + 1 - table.blocks
        }
        None if name == SAMPLE.log => 2,
        // Its two ranges cover three keys each.
        None if is_range_table(name) => 6,
        _ => 0,
    }
}

fn one_bit(offset: usize) -> Vec<u8> {
    vec![1 << fastrand::Rng::with_seed(offset as u64).u8(..8)]
}

fn compression_of(name: &str) -> Option<Compression> {
    SAMPLE.table(name).map(|table| table.compression)
}

#[test]
fn a_flip_in_any_byte_of_a_plain_table_gives_no_wrong_answer() {
    flip_each_byte(
        |name| compression_of(name) == Some(Compression::None),
        one_bit,
    );
}

#[test]
fn a_flip_in_any_byte_of_a_table_of_compressed_values_gives_no_wrong_answer() {
    flip_each_byte(
        |name| compression_of(name) == Some(Compression::Tokens),
        one_bit,
    );
}

#[test]
fn a_flip_in_any_byte_of_a_compressed_table_gives_no_wrong_answer() {
    flip_each_byte(
        |name| compression_of(name) == Some(Compression::Lz4),
        one_bit,
    );
}

#[test]
fn a_flip_in_any_byte_of_a_table_of_range_tombstones_gives_no_wrong_answer() {
    flip_each_byte(is_range_table, one_bit);
}

#[test]
fn a_flip_in_any_byte_of_the_manifest_or_the_log_gives_no_wrong_answer() {
    flip_each_byte(|name| name == MANIFEST || name == SAMPLE.log, one_bit);
}

#[test]
#[ignore = "takes nine times as long as the five tests above"]
fn a_flip_of_any_bit_or_whole_byte_gives_no_wrong_answer() {
    flip_each_byte(
        |_| true,
        |_| (0..8).map(|bit| 1 << bit).chain([0xFF]).collect(),
    );
}

#[test]
fn a_file_cut_short_gives_no_wrong_answer() {
    for (name, bytes) in files() {
        let step = if name.ends_with(".table") { 16 } else { 1 };
        for len in (0..bytes.len()).step_by(step).chain([bytes.len() - 1]) {
            case(format_args!("{name} cut to {len} bytes"), || {
                let files = edited(&SAMPLE.closed, name, |bytes| bytes.truncate(len));
                assert!(check(&Damaged { files, name }, len % 256 == 0).0);
            });
        }
    }
}

#[test]
fn a_stretch_of_zeroes_or_noise_gives_no_wrong_answer() {
    let mut rng = fastrand::Rng::with_seed(1);
    for (name, bytes) in files() {
        for (len, is_noise) in [64, 512, 4096]
            .into_iter()
            .flat_map(|len| [(len, false), (len, true)])
        {
            for start in (0..bytes.len()).step_by(len) {
                let stretch = start..bytes.len().min(start + len);
                let files = edited(&SAMPLE.closed, name, |bytes| {
                    bytes[stretch.clone()].fill_with(|| if is_noise { rng.u8(..) } else { 0 });
                });
                let is_harmless = files == SAMPLE.closed
                    || stretch.clone().all(|offset| is_padding(name, offset));
                case(format_args!("{stretch:?} of {name} overwritten"), || {
                    assert!(check(&Damaged { files, name }, true).0 || is_harmless);
                });
            }
        }
    }
}

#[test]
fn a_file_that_holds_another_files_bytes_gives_no_wrong_answer() {
    for (name, _) in files() {
        for (other, bytes) in files().filter(|(other, _)| *other != name) {
            case(format_args!("{other} copied over {name}"), || {
                let files = edited(&SAMPLE.closed, name, |own| *own = bytes.to_vec());
                assert!(check(&Damaged { files, name }, true).0);
            });
        }
    }
}

#[test]
fn a_missing_file_is_named() {
    for (name, _) in files() {
        case(format_args!("{name} removed"), || {
            let files = without(&SAMPLE.closed, name);
            assert!(check(&Damaged { files, name }, true).0);
        });
    }
}
