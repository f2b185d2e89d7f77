//! Crashes and failed I/O on the simulated disk. `docs/durability.md` states the promise.
//!
//! When that disk loses power, each unsynced name keeps any value that it has had, each file ends
//! anywhere past its synced length, and each unsynced block holds its data, zeros, noise or part of
//! another file. Seeded workloads mix batches, keyspace changes, flushes, compactions, checkpoints,
//! backups and restarts under varied options. A failure prints its workload and step, and repeats on every run.
//!
//! | Test | What it does |
//! |---|---|
//! | Crashes | A kill and a power loss before every step that changes the disk, and after every call. The store must recover a promised state, verify, leave no stray file, and survive another power loss |
//! | Crashes in recovery | The same, throughout the recovery from one first crash in 32 |
//! | Faults | Every step fails, once and for good: EIO, ENOSPC, short writes, and syncs that drop their pages. Each is followed by a kill, by a power loss, and by carrying on, with `resume` if the store has halted |
//! | Threads | Power losses among four synced writers; a failure and a panic at each of a worker's first 20 steps |

mod backups;
mod crashes;
mod discards;
mod faults;
mod followers;
mod full_disk;
mod promise;
mod run;
mod scenarios;
mod threads;
mod upgrade;
mod workload;

use std::collections::HashSet;
use std::mem::discriminant;

use naydb::ReadMode;

use crate::run::{Context, Run};
use crate::workload::{Action, Workload};

/// One way to break a workload, and how many points of it the ordinary tests check.
struct Search {
    name: &'static str,
    points: u64,
    actions: usize,
    /// Breaks the workload throughout, and says at how many points.
    check: fn(&Workload) -> u64,
}

const CRASHES: Search = Search {
    name: "crashes",
    points: 6_000,
    actions: 80,
    check: crashes::crash,
};
const SECOND_CRASHES: Search = Search {
    name: "crashes in recovery",
    points: 3_000,
    actions: 40,
    check: crashes::crash_twice,
};
const FAULTS: Search = Search {
    name: "faults",
    points: 2_000,
    actions: 30,
    check: faults::fail,
};

/// Enough to try every call, however many steps a workload comes to.
const LEAST_WORKLOADS: usize = 6;

const _: () = assert!(CRASHES.points + SECOND_CRASHES.points + FAULTS.points >= 10_000);

impl Search {
    /// Checks workloads from seed 0 up, until that makes `scale` times its points. Returns them.
    fn run(&self, scale: u64) -> Vec<Workload> {
        let (mut points, mut workloads) = (0, Vec::new());
        while points < self.points * scale || workloads.len() < LEAST_WORKLOADS {
            let workload = Workload::new(workloads.len() as u64, self.actions);
            let seed = workload.seed;
            let _context = Context(|| format!("in workload {seed}"));
            let checked = (self.check)(&workload);
            assert!(checked > 0);
            points += checked;
            workloads.push(workload);
        }
        println!("{points} {} in {} workloads", self.name, workloads.len());
        workloads
    }
}

/// Guards against a change that leaves, say, every compaction step with nothing to do.
fn assert_every_call_did_io(workloads: &[Workload]) {
    let mut busy = HashSet::new();
    for workload in workloads {
        let mut run = Run::new(&workload.options);
        for action in &workload.actions {
            let steps = run.disk.steps();
            run.take_all([action]);
            busy.extend((run.disk.steps() > steps).then_some(discriminant(action)));
        }
    }
    let calls = Action::each_write().into_iter().chain([
        Action::Checkpoint(String::new()),
        Action::Backup,
        Action::Prune(1),
        Action::Close,
        Action::Read,
    ]);
    let idle: Vec<_> = calls
        .filter(|call| !busy.contains(&discriminant(call)))
        .collect();
    assert!(idle.is_empty(), "{idle:?}");
}

#[test]
fn a_crash_at_any_step_keeps_a_prefix_of_whole_batches_with_every_synced_one() {
    assert_every_call_did_io(&CRASHES.run(1));
}

#[test]
fn a_second_crash_at_any_step_of_recovery_loses_no_synced_write() {
    SECOND_CRASHES.run(1);
}

#[test]
fn a_failure_at_any_step_names_its_cause_and_loses_nothing() {
    assert_every_call_did_io(&FAULTS.run(1));
}

/// In this workload, dropping a keyspace starts a flush of others that have range tombstones.
#[test]
fn a_failure_in_the_flush_after_a_drop_loses_nothing() {
    assert!(faults::fail(&Workload::new(105, FAULTS.actions)) > 0);
}

/// The other workloads sync too often for much of their logs to be mapped.
#[test]
fn a_crash_or_a_failure_around_a_mapped_log_loses_nothing() {
    let mut mapped_appends = 0;
    for (seed, search) in (0..).zip([CRASHES, CRASHES, SECOND_CRASHES, FAULTS]) {
        let _context = Context(|| format!("in busy workload {seed}"));
        let workload = Workload::busy(seed, search.actions / 3);
        assert!((search.check)(&workload) > 0);
        let mut run = Run::new(&workload.options);
        run.take_all(&workload.actions);
        mapped_appends += run.disk.mapped_appends();
    }
    assert!(mapped_appends >= 100, "{mapped_appends}");
}

#[test]
fn a_crash_or_a_failure_around_tables_with_dictionaries_loses_nothing() {
    for (read_mode, search) in [(ReadMode::Mmap, CRASHES), (ReadMode::Pread, FAULTS)] {
        let workload = Workload::with_dictionaries(read_mode);
        assert!((search.check)(&workload) > 0);
        let mut run = Run::new(&workload.options);
        for action in &workload.actions {
            run.take_all([action]);
            for table in run.db().tables() {
                assert!(
                    run.db()
                        .inspect_table(table.number)
                        .unwrap()
                        .dictionary_bytes
                        > 0
                );
            }
        }
    }
}

#[test]
#[ignore = "long; see docs/durability.md"]
fn a_hundred_times_as_many_crashes_lose_nothing() {
    CRASHES.run(100);
    SECOND_CRASHES.run(100);
}

#[test]
#[ignore = "long; see docs/durability.md"]
fn a_hundred_times_as_many_faults_lose_nothing() {
    FAULTS.run(100);
}
