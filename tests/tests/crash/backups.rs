//! Shelves with several backups, on disks that crash, fail, fill up or have no hard links.

use std::io::ErrorKind;

use naydb::{Durability, Error, Options};
use naydb_tests::sim::{Fault, Op};

use crate::crashes::{crashes_of, moments_of, recover};
use crate::faults;
use crate::run::{Run, SHELF};
use crate::workload::{Action, Workload};

/// The later backups have tables and a log to link, others to copy, and once the tail of the active log.
fn four_backups() -> Workload {
    let actions = vec![
        Action::Open,
        Action::ingest(0..8, "first"),
        Action::put(8, "logged", Durability::Buffered),
        Action::Backup,
        Action::Close,
        Action::Open,
        Action::put(9, &"long".repeat(100), Durability::Buffered),
        Action::Backup,
        Action::delete_range(0..2),
        Action::Backup,
        Action::ingest(6..12, "second"),
        Action::Backup,
        Action::Prune(1),
    ];
    Workload {
        seed: 0,
        options: Options::new().auto_compaction(false),
        actions,
    }
}

#[test]
fn a_backup_or_a_pruning_that_is_killed_leaves_the_others_whole_and_the_next_succeeds() {
    let Workload {
        options, actions, ..
    } = four_backups();
    let mut at_shelf = 0;
    for moment in moments_of(Run::new(&options), &actions) {
        if moment.promise.lock().shelf.was_used {
            at_shelf += 1;
            // A power loss has many outcomes here, since each name is kept or lost by itself.
            for (_, run) in (0..6).flat_map(|seed| {
                crashes_of(&moment, seed)
                    .into_iter()
                    .skip(usize::from(seed > 0))
            }) {
                recover(run, at_shelf);
            }
        }
    }
    assert!(at_shelf > 80, "{at_shelf}");
}

#[test]
fn a_backup_or_a_pruning_that_fails_at_any_step_names_the_cause_and_harms_no_other() {
    assert!(faults::fail(&four_backups()) > 500);
}

#[test]
fn a_power_loss_after_a_killed_pruning_brings_back_no_backup_in_part() {
    let Workload {
        options, actions, ..
    } = four_backups();
    let (pruning, before) = actions.split_last().unwrap();
    let mut run = Run::new(&options);
    run.take_all(before);
    for killed in moments_of(run, std::slice::from_ref(pruning)) {
        let moments = moments_of(killed, &[Action::Open, Action::Backup]);
        for (moment, seed) in moments.iter().zip(0..) {
            let [_, (_, powerless)] = crashes_of(moment, seed);
            powerless.check_shelf();
        }
    }
}

#[test]
fn where_there_are_no_hard_links_each_backup_is_copied_whole() {
    let workload = four_backups();
    let mut run = Run::new(&workload.options);
    let no_links = Fault::Refused(ErrorKind::Unsupported);
    let disk = run.disk.clone();
    disk.set_hook(move |_, step| (step.op == Op::HardLink).then_some(no_links));
    run.take_all(&workload.actions);
    assert!(disk.faults() > 0);
    disk.clear_hook();
    assert!(run.check_shelf());
}

#[test]
fn a_backup_that_does_not_fit_takes_no_room_and_succeeds_once_there_is_some() {
    let mut run = Run::new(&Options::new());
    let rows = Action::ingest(0..8, &"x".repeat(100_000));
    run.take_all([&Action::Open, &Action::Backup, &rows]);
    let (used, written) = (run.disk.used_bytes(), run.disk.bytes_written());
    run.disk.set_capacity(used + run.db().disk_bytes() / 2);

    let error = run.take(&Action::Backup).unwrap_err();
    let is_full =
        matches!(&error, Error::Io { cause, .. } if cause.kind() == ErrorKind::StorageFull);
    assert!(is_full && error.to_string().contains("shelf"), "{error}");
    assert_eq!(run.disk.bytes_written(), written);
    assert_eq!(
        run.disk.names(SHELF),
        [".naydb-shelf.lock", "backup-000001"]
    );
    run.check_shelf();

    run.disk.set_capacity(3 * used);
    run.check_next_backup();
}
