//! Disk space.

use std::fs;
use std::path::Path;

use naydb::Options;
use naydb_tests::values::filler;
use tempfile::TempDir;

use crate::key;

/// A file that goes while it is being counted counts as nothing.
fn bytes_in(dir: &Path) -> u64 {
    fs::read_dir(dir)
        .unwrap()
        .map(|entry| entry.unwrap().metadata().map_or(0, |file| file.len()))
        .sum()
}

#[test]
fn endless_overwrites_take_bounded_space_and_settle_within_twice_the_live_data() {
    const MEMTABLE_BYTES: usize = 128 << 10;
    const ENTRY_BYTES: u64 = 16 + 500;
    // Live data of one, a few and many memtables.
    for keys in [200, 900, 6000] {
        let dir = TempDir::new().unwrap();
        let db = Options::new()
            .memtable_bytes(MEMTABLE_BYTES)
            .table_bytes(MEMTABLE_BYTES)
            .open(&dir)
            .unwrap();
        let (live, log) = (keys * ENTRY_BYTES, MEMTABLE_BYTES as u64);
        let mut rng = fastrand::Rng::with_seed(keys);
        (0..keys).for_each(|number| db.put(key(number), filler::<500>()).unwrap());
        for round in 0..12 {
            for write in 0..keys.max(1000) * 2 / 3 {
                db.put(key(rng.u64(..keys)), filler::<500>()).unwrap();
                if write % 100 == 0 {
                    // Level 0 may back up, and a compaction's inputs stay until it ends.
                    let used = bytes_in(dir.path());
                    assert!(
                        used <= 4 * live + 24 * log,
                        "{used} bytes for {live} live, in round {round}"
                    );
                }
            }
            if round % 3 == 2 {
                db.wait_for_compaction().unwrap();
                let used = bytes_in(dir.path());
                assert!(
                    used <= 2 * live + log,
                    "{used} bytes for {live} live, settled after round {round}"
                );
            }
        }
    }
}
