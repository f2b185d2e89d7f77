//! Fails every step, reads included: once, and for good.

use std::io::ErrorKind::{self, Other, StorageFull};
use std::mem;
use std::path::PathBuf;
use std::sync::Arc;

use naydb::{Durability, Error};
use naydb_tests::sim::{FAULT_MESSAGE, Fault, Op};
use parking_lot::Mutex;

use crate::crashes::{crashes_of, recover};
use crate::run::{Context, Run, change};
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
            (_, Op::Append | Op::Sync | Op::Rename) => Some(Fault::Botched(self.kind())),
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
            let run = Trial::new(workload, failure, index).take_until_an_error(&workload.actions);
            assert!(run.disk.faults() > 0, "the replay took other steps");
            for (_, run) in crashes_of(&run, index) {
                recover(run, index);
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
    /// The steps that have failed during the latest action.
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

    fn take_until_an_error(mut self, actions: &[Action]) -> Run {
        if let Some((action, error)) = actions
            .iter()
            .find_map(|action| Some((action, self.take(action)?)))
        {
            match action {
                Action::Open => {}
                Action::Read | Action::Checkpoint(_) => self.check_unharmed(action),
                _ => self.check_halted(&error),
            }
        }
        self.run
    }

    /// Takes an action, which must report what failed in it.
    fn take(&mut self, action: &Action) -> Option<Error> {
        let error = self.run.take(action).err();
        let failed = mem::take(&mut *self.failed.lock());
        match &error {
            Some(error @ Error::Io { path, cause, .. }) => {
                assert!(failed.iter().any(|(_, failed)| failed == path), "{error}");
                assert_eq!(
                    (cause.kind(), &*cause.to_string()),
                    (self.failure.kind(), FAULT_MESSAGE)
                );
            }
            Some(error) => panic!("{action:?} hides the cause: {error}"),
            // The next open removes what is left, a copy stands in for a link, and a drop is mute.
            None => assert!(
                matches!(action, Action::Close)
                    || failed
                        .iter()
                        .all(|(op, _)| matches!(op, Op::Remove | Op::HardLink)),
                "{action:?} passed over {failed:?}"
            ),
        }
        error
    }

    /// A failed read or checkpoint leaves the store as it was.
    fn check_unharmed(&mut self, action: &Action) {
        let run = &mut self.run;
        run.disk.clear_hook();
        run.fork().check_checkpoint();
        // A dead disk does not let a checkpoint clear its directory.
        if self.failure != Failure::DeadDisk {
            run.take_all([action]);
        }
        run.take_all([&Action::put(0, "next", Durability::Synced), &Action::Read]);
    }

    /// After a failed write, the store reads on but never touches the disk again.
    fn check_halted(&mut self, error: &Error) {
        let (disk, db) = (self.run.disk.clone(), self.run.db());
        self.run
            .promise
            .lock()
            .check(&disk.unobserved(|| read_contents(db)).unwrap());
        let steps = disk.steps();
        for action in Action::each_write() {
            match change(db, &action) {
                Err(Error::Halted { cause, .. }) => {
                    assert_eq!(cause.to_string(), error.to_string())
                }
                other => panic!("{action:?} gave {other:?} after: {error}"),
            }
        }
        self.run.db = None;
        assert_eq!(disk.steps(), steps, "a halted store used the disk");

        if self.failure == Failure::FullDisk {
            self.run.check_read_only();
        }
        if self.failure.lasts() {
            self.take(&Action::Open);
        }
    }
}
