//! Runs the jobs that the [scheduler](super::schedule) gives out. The [`policy`](super::policy) makes
//! every decision about tables.

mod check;
mod step;

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use super::flush;
use super::policy::queue::Request;
use super::schedule::{Job, JobFilter, Situation};
use super::store::Store;
use crate::base::entry::KeyspaceId;
use crate::base::error::Result;

/// Runs jobs while `wanted` says so and any is due. If other threads have all the jobs, it waits for those.
pub(super) fn run_while(store: &Store, filter: JobFilter, wanted: impl Fn() -> bool) -> Result<()> {
    loop {
        let jobs_ended = store.schedule.lock().jobs_ended;
        if !wanted() {
            break;
        }
        if run_next_merge(store, filter)? {
            continue;
        }
        // A job that has ended since may have done what was wanted, or made another job due.
        let mut schedule = store.schedule.lock();
        if schedule.jobs_ended == jobs_ended {
            if !schedule.is_busy(filter) {
                break;
            }
            store.job_ended.wait(&mut schedule);
        }
    }
    store.health.check_writable()
}

/// Runs jobs up to the first merge, and says whether there was one for this thread to take.
pub(crate) fn run_next_merge(store: &Store, filter: JobFilter) -> Result<bool> {
    let mut after_check = false;
    while !store.is_closing() {
        store.health.check_writable()?;
        let mut schedule = store.schedule.lock();
        let state = store.state();
        let situation = Situation {
            manifest: &state.manifest,
            snapshots: store.timeline.snapshots(),
            now: store.clock.safe_now(),
            disk: store
                .disk_budget(&state)
                .while_compacting(schedule.compacting()),
            auto_compaction: store.options.auto_compaction,
        };
        let compacting = schedule.compacting().count();
        let job = schedule.next_job(&situation, filter, after_check);
        let (sizes, may_sample) = (situation.disk.sizes, situation.may_sample(filter));
        drop(state);
        let Some(mut job) = job else {
            // Room was set aside for compactions that turned out to be over, and others may fit in it.
            if schedule.compacting().count() < compacting {
                continue;
            }
            break;
        };
        drop(schedule);

        after_check = matches!(job, Job::Check(_));
        let result = store.health.run_job("a compaction", || match &mut job {
            Job::Check(checks) => check::run(store, checks, may_sample),
            Job::Merge(steps) => step::run(store, steps, &sizes),
        });
        // A thread that waits for the job may look for its inputs to be gone.
        job.release_tables();
        store.delete_obsolete();
        let mut schedule = store.schedule.lock();
        schedule.finish(job, result.is_ok(), &store.state().manifest);
        store.job_ended.notify_all();
        if !after_check || result.is_err() {
            return result.map(|()| true);
        }
    }
    // A reader may have let go of a table since the last job.
    store.delete_obsolete();
    Ok(false)
}

/// Flushes, and then rewrites all runs of the `keyspaces` as one.
pub(crate) fn compact_fully(store: &Store, keyspaces: &[KeyspaceId]) -> Result<()> {
    store.compact_calls.fetch_add(1, SeqCst);
    let compacted =
        flush::flush_as_sync(store).and_then(|()| compact(store, keyspaces, Request::AllRuns));
    store.compact_calls.fetch_sub(1, SeqCst);
    compacted
}

/// Compacts `keyspaces` as `request` says, and returns when that is done.
pub(crate) fn compact(store: &Store, keyspaces: &[KeyspaceId], request: Request) -> Result<()> {
    store.clock.trust_short_closure();
    let requests: Vec<_> = {
        let mut schedule = store.schedule.lock();
        keyspaces
            .iter()
            .map(|&id| schedule.request(id, request))
            .collect()
    };
    let filter = match keyspaces {
        &[only] => JobFilter::only(only),
        _ => JobFilter::ALL,
    };
    let is_queued = |request: &Arc<Request>| Arc::strong_count(request) > 1;
    run_while(store, filter, || requests.iter().any(is_queued))?;
    flush::prune_range_tables(store, keyspaces)?;
    store.wake_workers();

    // The scheduler passes over a keyspace whose range table is damaged.
    let views = store.timeline.views();
    keyspaces
        .iter()
        .filter_map(|&id| views.with_id(id))
        .try_for_each(|view| view.check_sound())
}
