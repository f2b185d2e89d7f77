//! Fails every step, reads included: once, and for good. Then it crashes, and it carries on.

use std::io::ErrorKind::{self, Other, StorageFull};
use std::mem;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use naydb::{Durability, Error, Stats, UpkeepStats};
use naydb_tests::sim::{FAULT_MESSAGE, Fault, Op};
use parking_lot::Mutex;

use crate::crashes::{crashes_of, recover};
use crate::run::{Context, Run, SHELF, STORE, change};
use crate::workload::{Action, Workload, read_contents};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Failure {
    /// One call gives EIO.
    Glitch,
    /// One call gives ENOSPC after a short write, a sync that drops its pages, or a rename that
    /// happens all the same.
    Botch,
    /// Every call gives EIO from then on.
    DeadDisk,
    /// Every call that needs room gives ENOSPC from then on, after any harm that it can do.
    FullDisk,
}

impl Failure {
    const ALL: [Self; 4] = [Self::Glitch, Self::Botch, Self::DeadDisk, Self::FullDisk];

    fn lasts(self) -> bool {
        matches!(self, Self::DeadDisk | Self::FullDisk)
    }

    fn kind(self) -> ErrorKind {
        match self {
            Self::Glitch | Self::DeadDisk => Other,
            Self::Botch | Self::FullDisk => StorageFull,
        }
    }

    fn fault(self, op: Op) -> Option<Fault> {
        match (self, op) {
            (Self::Glitch | Self::DeadDisk, _)
            | (Self::FullDisk, Op::CreateDir | Op::Create | Op::HardLink | Op::SyncDir) => {
                Some(Fault::Refused(self.kind()))
            }
            (_, Op::Append | Op::Sync | Op::Rewrite | Op::Rename) => {
                Some(Fault::Botched(self.kind()))
            }
            _ => None,
        }
    }
}

/// Replays the workload once for each step and each failure that the step can have.
pub fn fail(workload: &Workload) -> u64 {
    let mut points = 0;
    for (op, index) in steps_of(workload).into_iter().zip(0..) {
        for failure in Failure::ALL
            .into_iter()
            .filter(|failure| failure.fault(op).is_some())
        {
            let _context = Context(|| format!("after a {failure:?} at step {index}, {op:?}"));
            let mut trial = Trial::new(workload, failure, index);
            let rest = trial.take_until_an_error(&workload.actions);
            assert!(trial.run.disk.faults() > 0, "the replay took other steps");
            for (_, run) in crashes_of(&trial.run, index) {
                recover(run, index);
            }
            if !rest.is_empty() {
                let _context = Context(|| "and carrying on".to_owned());
                for (_, run) in crashes_of(&trial.carry_on(rest), index) {
                    recover(run, index);
                }
            }
            points += 1;
        }
    }
    points
}

fn steps_of(workload: &Workload) -> Vec<Op> {
    let (mut run, ops) = (
        Run::new(&workload.options),
        Arc::new(Mutex::new(Vec::new())),
    );
    let seen = ops.clone();
    run.disk.set_hook(move |_, step| {
        seen.lock().push(step.op);
        None
    });
    run.take_all(&workload.actions);
    mem::take(&mut ops.lock())
}

struct Trial {
    run: Run,
    failure: Failure,
    /// The steps that have failed.
    failed: Arc<Mutex<Vec<(Op, PathBuf)>>>,
}

impl Trial {
    fn new(workload: &Workload, failure: Failure, first: u64) -> Self {
        let (run, failed) = (
            Run::new(&workload.options),
            Arc::new(Mutex::new(Vec::new())),
        );
        let seen = failed.clone();
        run.disk.set_hook(move |_, step| {
            let is_due = step.index == first || (step.index > first && failure.lasts());
            let fault = failure.fault(step.op).filter(|_| is_due)?;
            seen.lock().push((step.op, step.path.to_owned()));
            Some(fault)
        });
        Self {
            run,
            failure,
            failed,
        }
    }

    /// Returns the action that failed and those after it.
    fn take_until_an_error<'a>(&mut self, actions: &'a [Action]) -> &'a [Action] {
        for (index, action) in actions.iter().enumerate() {
            // Upkeep can halt the store in a call that succeeds. A read or a checkpoint still
            // runs after that, and may fail for a cause of its own.
            let earlier_halt = self.upkeep().filter(|it| it.halted);
            if let Some(error) = self.take(action) {
                if self.is_halted() {
                    self.check_halted(&match earlier_halt {
                        Some(upkeep) => upkeep.last_failure.expect("a halt has a cause"),
                        None => cause_of(&error).to_string(),
                    });
                } else if self.run.db.is_some() {
                    self.run.promise.lock().refuse();
                }
                return &actions[index..];
            }
        }
        &[]
    }

    /// Takes an action, which must report what failed in it.
    fn take(&mut self, action: &Action) -> Option<Error> {
        let (before, jobs_before) = (self.failed.lock().len(), self.failed_jobs());
        let total = |trial: &Self, figure| trial.total_kept_by(action, figure);
        let had_range_tombstones = total(self, |it| it.range_tombstones) > 0;
        let flushed_bytes = total(self, |it| it.upkeep.flush_bytes);
        let error = self.run.take(action).err();
        let failed = self.failed.lock().clone();
        match error.as_ref().map(cause_of) {
            Some(error @ Error::Io { path, cause, .. }) => {
                assert!(failed.iter().any(|(_, failed)| failed == path), "{error}");
                assert_eq!(
                    (cause.kind(), &*cause.to_string()),
                    (self.failure.kind(), FAULT_MESSAGE)
                );
            }
            Some(error) => panic!("{action:?} hides the cause: {error}"),
            // The next open removes what is left, a copy stands in for a link, a sync can do
            // without its marker or its look at the log, and upkeep that the call did not ask for is reported in `stats`.
            None => {
                let is_harmless = |(op, path): &(Op, PathBuf)| match op {
                    Op::Append | Op::Contains => {
                        action.is_synced() && path.extension().is_some_and(|it| it == "wal")
                    }
                    // A flush keeps a range tombstone if it cannot read the table under that.
                    Op::Open | Op::Read
                        if path.parent().is_some_and(|it| it.ends_with(&STORE[1..])) =>
                    {
                        path.extension().is_some_and(|it| it == "table")
                            && had_range_tombstones
                            && total(self, |it| it.upkeep.flush_bytes) > flushed_bytes
                    }
                    // A file of the last backup that cannot be read is copied afresh.
                    Op::Open | Op::Read => {
                        let is_shelved = |dir: &Path| {
                            dir.parent().is_some_and(|it| it.ends_with(&SHELF[1..]))
                                && dir.extension().is_none()
                        };
                        path.parent().is_some_and(is_shelved) && !path.ends_with("naydb.manifest")
                    }
                    // The zeroes after a mapped log may stay.
                    Op::Truncate => matches!(action, Action::Close),
                    op => matches!(op, Op::Remove | Op::HardLink),
                };
                assert!(
                    failed[before..].iter().all(is_harmless) || self.failed_jobs() > jobs_before,
                    "{action:?} passed over {failed:?}"
                );
            }
        }
        error
    }

    fn upkeep(&self) -> Option<UpkeepStats> {
        self.run.db.as_ref().map(|db| db.stats().upkeep)
    }

    /// The sum of a figure over all keyspaces but one that `action` drops, whose share would vanish.
    fn total_kept_by(&self, action: &Action, figure: fn(Stats) -> u64) -> u64 {
        let Some(db) = &self.run.db else { return 0 };
        let is_kept = |name: &String| !matches!(action, Action::DropKeyspace(it) if it == name);
        let names = db.keyspace_names().into_iter().filter(is_kept);
        let keyspaces = names.map(|name| db.existing_keyspace(&name).unwrap());
        keyspaces.map(|it| figure(it.stats())).sum()
    }

    fn failed_jobs(&self) -> u64 {
        self.upkeep().map_or(0, |it| it.failed_jobs)
    }

    fn is_halted(&self) -> bool {
        self.upkeep().is_some_and(|it| it.halted)
    }

    /// A store halts only if it cannot know what is on disk. It then reads on, and leaves the disk
    /// alone.
    fn check_halted(&mut self, first_cause: &str) {
        let leaves_doubt = |(op, path): &(Op, PathBuf)| match op {
            Op::Sync => path.extension().is_some_and(|kind| kind == "wal"),
            op => matches!(op, Op::SyncDir | Op::Rename | Op::Truncate),
        };
        assert!(
            self.failed.lock().iter().any(leaves_doubt),
            "halted by: {first_cause}"
        );

        let (disk, db) = (self.run.disk.clone(), self.run.db());
        let contents = disk.unobserved(|| read_contents(db)).unwrap();
        self.run.promise.lock().check(&contents);
        let steps = disk.steps();
        for action in Action::each_write() {
            match change(db, &action) {
                Err(Error::Halted { cause, .. }) => {
                    assert_eq!(cause.to_string(), first_cause)
                }
                other => panic!("{action:?} gave {other:?} after: {first_cause}"),
            }
        }
        assert_eq!(disk.steps(), steps, "a halted store used the disk");
        if self.failure.lasts() {
            assert!(db.resume().is_err() && self.is_halted());
        }
    }

    /// Mends the disk, and takes the failed action again and a few of those after it.
    fn carry_on(mut self, rest: &[Action]) -> Run {
        const ACTIONS: usize = 8;
        let was_halted = self.is_halted();
        let run = &mut self.run;
        run.disk.clear_hook();
        run.fork().check_checkpoint();
        run.fork().check_shelf();
        if was_halted {
            run.db().resume().unwrap();
            let mut promise = run.promise.lock();
            promise.settle_on(&read_contents(run.db()).unwrap());
            promise.sync();
        }
        let is_over = match rest[0] {
            Action::Close => true,
            // A checkpoint cannot clear its directory on a dead disk, nor on a full one once it
            // may have a manifest, whose removal would need a sync.
            Action::Checkpoint(_) => match self.failure {
                Failure::FullDisk => matches!(self.failed.lock()[0].0, Op::Rename | Op::SyncDir),
                failure => failure == Failure::DeadDisk,
            },
            _ => false,
        };
        run.take_all(rest.iter().skip(is_over.into()).take(ACTIONS));
        if run.db.is_none() {
            run.take_all([&Action::Open]);
        }
        run.take_all([&Action::put(0, "next", Durability::Buffered), &Action::Read]);
        self.run
    }
}

fn cause_of(error: &Error) -> &Error {
    match error {
        Error::Halted { cause, .. } => cause,
        error => error,
    }
}
