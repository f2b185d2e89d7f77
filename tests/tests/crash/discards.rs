//! Crashes and faults while tables are deleted unread, which random workloads seldom come to.

use std::time::{Duration, UNIX_EPOCH};

use naydb::Options;
use naydb::unstable::{ManualClock, with_clock};
use naydb_tests::sim::SimDisk;

use crate::crashes::{crash, crashes_of, moments_of, recover};
use crate::faults::fail;
use crate::run::{Run, STORE};
use crate::workload::{Action, Workload, key, read_contents};

#[test]
fn covered_tables_and_then_their_range_tombstones_go_safely() {
    let actions = vec![
        Action::Open,
        Action::ingest(0..4, "0,"),
        Action::ingest(4..12, "1,"),
        Action::delete_range(0..6),
        Action::Flush("default"),
        // This drops the first table, and keeps the range tombstone for the second.
        Action::CompactionStep,
        Action::Checkpoint("/copy".to_owned()),
        Action::ingest(2..3, "2,"),
        Action::delete_range(6..12),
        Action::Flush("default"),
        Action::CompactionStep,
        Action::Read,
    ];
    let options = Options::new()
        .memtable_bytes(4 << 10)
        .auto_compaction(false);
    let mut run = Run::new(&options);
    for (actions, left) in [(&actions[..6], (1, 1)), (&actions[6..], (1, 0))] {
        run.take_all(actions);
        let stats = run.db().stats();
        assert_eq!((stats.total().tables, stats.range_tombstones), left);
        assert_eq!(stats.upkeep.compaction_bytes, 0);
    }

    let workload = Workload {
        seed: 0,
        options,
        actions,
    };
    assert!(crash(&workload) > 100 && fail(&workload) > 100);
}

#[test]
fn a_halt_while_dropping_a_table_is_reported_and_ends_the_compaction() {
    let workload = Workload {
        seed: 0,
        options: Options::new().auto_compaction(false),
        actions: vec![
            Action::Open,
            Action::ingest(0..4, "0,"),
            Action::ingest(4..12, "1,"),
            Action::delete_range(0..6),
            // This drops the first table, and then has the second to rewrite.
            Action::Compact,
        ],
    };
    assert!(fail(&workload) > 100);
}

#[test]
fn expired_tables_go_safely_and_uncover_nothing() {
    const TTL: Duration = Duration::from_secs(1);
    let (disk, clock) = (SimDisk::default(), ManualClock::default());
    let options = with_clock(Options::new().memtable_bytes(4 << 10), &clock);
    let db = disk.open_store(&options, STORE).unwrap();
    db.ingest([(key(0), "old"), (key(1), "old")]).unwrap();
    // Only the second of these tables has nothing under it.
    for index in [0, 5] {
        db.put_with_ttl(key(index), "new", TTL).unwrap();
        db.flush().unwrap();
    }
    clock.set(UNIX_EPOCH + TTL);
    let contents = read_contents(&db).unwrap();
    assert!(contents["default"].keys().eq([&key(1)]));
    drop(db);

    let actions = [Action::Open, Action::CompactionStep, Action::Compact];
    let moments = moments_of(Run::resume(disk, &options, contents.into()), &actions);
    for (moment, seed) in moments.iter().zip(0..) {
        for (_, run) in crashes_of(moment, seed) {
            recover(run, seed);
        }
    }
}
