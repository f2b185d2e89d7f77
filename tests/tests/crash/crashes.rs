//! Crashes at every step that changes the disk, and again at every such step of the recovery.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::run::{Context, Run};
use crate::workload::{Action, Workload};

/// Takes `actions`, and returns the run as it stood before each write and after each action.
pub fn moments_of(mut run: Run, actions: &[Action]) -> Vec<Run> {
    let moments = Arc::new(Mutex::new(Vec::new()));
    let (seen, options, promise) = (moments.clone(), run.options.clone(), run.promise.clone());
    run.disk.set_hook(move |disk, step| {
        if step.op.writes() {
            seen.lock().push(Run::resume(
                disk.after_kill(),
                &options,
                promise.lock().clone(),
            ));
        }
        None
    });
    for action in actions {
        run.take_all([action]);
        moments.lock().push(run.fork());
    }
    std::mem::take(&mut moments.lock())
}

/// The run after a kill, and after a power loss.
pub fn crashes_of(moment: &Run, seed: u64) -> [(&'static str, Run); 2] {
    let mut promise = moment.promise.lock().clone();
    promise.lose_power();
    let powerless = Run::resume(moment.disk.after_power_loss(seed), &moment.options, promise);
    [("a kill", moment.fork()), ("a power loss", powerless)]
}

/// Crashes at each moment of `actions`, and gives each crashed run to `then`. Returns the sum of
/// the points that `then` says it has checked.
fn crash_throughout(
    run: Run,
    actions: &[Action],
    seed: u64,
    then: impl Fn(Run, u64) -> u64,
) -> u64 {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut points = 0;
    for (index, moment) in moments_of(run, actions).iter().enumerate() {
        for (crash, run) in crashes_of(moment, rng.u64(..)) {
            let _context = Context(|| format!("after {crash} at moment {index}"));
            points += then(run, rng.u64(..));
        }
    }
    points
}

/// Checks one point.
pub fn recover(mut run: Run, seed: u64) -> u64 {
    run.check_checkpoint();
    let was_at_shelf = run.check_shelf();
    run.check_recovery();
    if was_at_shelf {
        run.check_next_backup();
    }
    run.check_life_goes_on(seed);
    1
}

/// Crashes at each moment of the recovery.
pub fn crash_in_recovery(run: Run, seed: u64) -> u64 {
    crash_throughout(run, &[Action::Open], seed, recover)
}

pub fn crash(workload: &Workload) -> u64 {
    crash_throughout(
        Run::new(&workload.options),
        &workload.actions,
        workload.seed,
        recover,
    )
}

/// Each first crash leads to dozens of second ones, so a sample of them leaves time for more
/// workloads.
pub fn crash_twice(workload: &Workload) -> u64 {
    let sample = |run, seed: u64| {
        if seed.is_multiple_of(32) {
            crash_in_recovery(run, seed)
        } else {
            0
        }
    };
    crash_throughout(
        Run::new(&workload.options),
        &workload.actions,
        workload.seed,
        sample,
    )
}
