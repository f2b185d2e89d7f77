//! The first open for writing of a store in an older format.

use naydb::{Durability, Options};
use naydb_tests::fixture_files;
use naydb_tests::sim::SimDisk;

use crate::crashes::{crashes_of, moments_of};
use crate::run::{Run, STORE};
use crate::workload::{Action, read_contents};

const FIXTURES: [&str; 5] = [
    "store-v1",
    "store-v1-closed",
    "store-v2",
    "store-v2-closed",
    "store-v2-merging",
];
/// These keyspaces have a few rows of each kind that came with format 2.
const SMALL_KEYSPACES: [&str; 2] = ["kinds", "versions"];

fn disk_with(fixture: &str) -> SimDisk {
    SimDisk::with_files(STORE, fixture_files(fixture))
}

#[test]
fn a_crash_at_any_step_of_the_upgrade_loses_nothing() {
    for fixture in FIXTURES {
        let disk = disk_with(fixture);
        let reader = disk
            .open_store(&Options::new().read_only(true), STORE)
            .unwrap();
        let contents = read_contents(&reader).unwrap();
        for (name, rows) in &contents {
            let least = if SMALL_KEYSPACES.contains(&&name[..]) {
                1
            } else {
                200
            };
            assert!(rows.len() > least, "{fixture}: {name}");
        }
        drop(reader);

        let table_bytes = if fixture.ends_with("merging") {
            16 << 10
        } else {
            2 << 10
        };
        let options = Options::new().table_bytes(table_bytes);
        let run = Run::resume(disk, &options, contents.into());
        let actions = [
            Action::Open,
            Action::put(0, "on top of the old log", Durability::Synced),
            Action::Flush("default"),
            Action::Compact,
        ];
        let moments = moments_of(run, &actions);
        assert!(moments.len() > 50);
        for (moment, seed) in moments.iter().zip(0..) {
            for (_, mut run) in crashes_of(moment, seed) {
                run.check_recovery();
            }
        }
    }
}

#[test]
fn the_checkpoint_of_a_follower_that_saw_the_upgrade_survives_a_crash() {
    for fixture in ["store-v1-closed", "store-v2-closed"] {
        check_a_followers_checkpoint(fixture);
    }
}

fn check_a_followers_checkpoint(fixture: &str) {
    let (disk, options) = (disk_with(fixture), Options::new());
    let following = options.clone().follow(true);
    let follower = disk.open_store(&following, STORE).unwrap();
    let writer = disk.open_store(&options, STORE).unwrap();
    writer.compact().unwrap();
    follower.refresh().unwrap();
    follower.checkpoint("/copy").unwrap();

    // The iterator keeps the writer's tables in the copy after they are no longer listed.
    let copy = disk.open_store(&options, "/copy").unwrap();
    let _rows = copy.iter();
    copy.compact().unwrap();
    let recovered = disk.after_kill().open_store(&options, "/copy").unwrap();
    assert!(read_contents(&recovered).unwrap() == read_contents(&writer).unwrap());
}
