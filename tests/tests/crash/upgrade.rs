//! The first open for writing of a store in format 1.

use std::fs;
use std::path::Path;

use naydb::Options;
use naydb_tests::sim::SimDisk;

use crate::crashes::{crashes_of, moments_of};
use crate::run::{Run, STORE};
use crate::workload::{Action, read_contents};

#[test]
fn a_crash_at_any_step_of_the_upgrade_loses_nothing() {
    for fixture in ["store-v1", "store-v1-closed"] {
        let dir = Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("fixtures")
            .join(fixture);
        let read = |file: fs::DirEntry| (file.file_name(), fs::read(file.path()).unwrap());
        let disk = SimDisk::with_files(STORE, fs::read_dir(dir).unwrap().flatten().map(read));
        let reader = disk
            .open_store(&Options::new().read_only(true), STORE)
            .unwrap();
        let contents = read_contents(&reader).unwrap();
        assert!(contents.values().all(|rows| rows.len() > 200));
        drop(reader);

        let options = Options::new().table_bytes(2 << 10);
        let run = Run::resume(disk, &options, contents.into());
        let actions = [Action::Open, Action::Flush("default"), Action::Compact];
        let moments = moments_of(run, &actions);
        assert!(moments.len() > 50);
        for (moment, seed) in moments.iter().zip(0..) {
            for (_, mut run) in crashes_of(moment, seed) {
                run.check_recovery();
            }
        }
    }
}
