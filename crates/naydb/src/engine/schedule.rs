//! The scheduler: which job of compaction runs next. It does no I/O.
//!
//! Any thread may ask for a job: the background one, a stalled writer, or a caller of `compact`. Jobs
//! of different compactions run side by side, so nobody waits behind another keyspace.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::backoff::Backoff;
use super::disk::DiskBudget;
use super::policy::plan::Compaction;
use super::policy::queue::{Demand, Queue, Request, Task};
use super::stamp::Stamp;
use super::tuning::{
    GARBAGE_SHARE, MAX_UNMERGED_RUNS, SMALL_KEYSPACE_PART, WASTED_BLOCK_BYTES, WASTED_ENTRY_BYTES,
    WASTED_PROBE_BYTES,
};
use crate::base::clock::Timestamp;
use crate::base::entry::KeyspaceId;
use crate::base::stats::UpkeepStats;
use crate::structures::counters::Counters;
use crate::tree::keyspace::KeyspaceMeta;
use crate::tree::manifest::Manifest;
use crate::tree::shape::Tree;
use crate::tree::snapshot_list::SnapshotList;

/// Which jobs a thread will take. A **job** is what one thread does at a time: a check of some keyspaces,
/// or one **step** each of some compactions. A compaction under way is a [`Task`] in its keyspace's queue.
#[derive(Debug, Clone, Copy)]
pub(crate) struct JobFilter {
    /// Only this keyspace's, and of those only the compaction of its newest runs. The long compactions
    /// further down would not relieve a stalled writer.
    pub keyspace: Option<KeyspaceId>,
    /// On a full disk, the share of garbage that is worth a compaction, even without automatic ones.
    pub garbage_share: Option<f64>,
    /// The background thread leaves a job that has failed alone for a while. A caller tries it at once.
    pub is_background: bool,
}

impl JobFilter {
    pub const ALL: Self = Self {
        keyspace: None,
        garbage_share: None,
        is_background: false,
    };

    pub fn only(keyspace: KeyspaceId) -> Self {
        let keyspace = Some(keyspace);
        Self {
            keyspace,
            ..Self::ALL
        }
    }

    fn takes(&self, id: KeyspaceId) -> bool {
        self.keyspace.is_none_or(|only| only == id)
    }

    fn retries(&self, backoff: &Backoff) -> bool {
        !self.is_background || !backoff.is_waiting()
    }
}

/// The store, as the scheduler needs to know it. `snapshots` must be listed after `manifest` was taken.
pub(super) struct Situation<'a> {
    pub manifest: &'a Manifest,
    pub snapshots: SnapshotList,
    pub now: Timestamp,
    pub disk: DiskBudget<'a>,
    pub auto_compaction: bool,
}

pub(super) enum Job {
    /// Look for garbage in these keyspaces, whose tables, snapshots or deadlines have changed.
    Check(Vec<Check>),
    /// Take one step of each of these compactions, and commit them together.
    Merge(Vec<Step>),
}

impl Job {
    /// Lets go of the tables that the job has read, so that those which it replaced can be deleted.
    pub fn release_tables(&mut self) {
        if let Self::Merge(steps) = self {
            steps
                .iter_mut()
                .for_each(|step| step.keyspace.tree = Tree::empty());
        }
    }
}

pub(super) struct Check {
    pub keyspace: KeyspaceId,
    /// Set by the job, if it found nothing to change.
    pub stamp: Option<Stamp<Tree>>,
}

pub(super) struct Step {
    /// As it was when the job was given out.
    pub keyspace: KeyspaceMeta,
    pub compaction: Compaction,
    task: u64,
    /// Set by the job: where the next step starts, or that this one failed.
    pub outcome: Option<Result<Vec<u8>, ()>>,
}

#[derive(Default)]
pub(super) struct Schedule {
    keyspaces: BTreeMap<KeyspaceId, KeyspaceSchedule>,
    /// The keyspace that last had a step.
    turn: KeyspaceId,
    pub jobs_ended: u64,
}

/// One keyspace's part of the schedule.
#[derive(Default)]
struct KeyspaceSchedule {
    queue: Queue,
    checked: Option<Stamp<Tree>>,
    /// Whether the last check sampled the tables.
    is_sampled: bool,
    is_checking: bool,
    check_backoff: Backoff,
}

impl Schedule {
    /// Gives out a job, which must come back to [`finish`](Self::finish). Checks go first, so that
    /// compactions are chosen by what is true now, but `after_check` they go last, so that they cannot
    /// keep the merges waiting.
    pub fn next_job(
        &mut self,
        at: &Situation<'_>,
        filter: JobFilter,
        after_check: bool,
    ) -> Option<Job> {
        let exists = |id: &KeyspaceId| at.manifest.keyspaces.contains_key(id);
        self.keyspaces.retain(|id, _| exists(id));
        if after_check {
            self.next_merge(at, filter)
                .or_else(|| self.next_check(at, filter))
        } else {
            self.next_check(at, filter)
                .or_else(|| self.next_merge(at, filter))
        }
    }

    pub fn finish(&mut self, job: Job, succeeded: bool, manifest: &Manifest) {
        self.jobs_ended += 1;
        match job {
            Job::Check(checks) => {
                for Check { keyspace, stamp } in checks {
                    let jobs = self.keyspaces.entry(keyspace).or_default();
                    jobs.check_backoff.record(succeeded || stamp.is_some());
                    (jobs.checked, jobs.is_checking) = (stamp, false);
                    jobs.queue.has_new_garbage = true;
                }
            }
            Job::Merge(steps) => {
                for step in steps {
                    let id = step.keyspace.identity.id;
                    let queue = &mut self.keyspaces.entry(id).or_default().queue;
                    queue.end_step(step.task, step.outcome);
                    queue.forget_finished(
                        manifest.keyspaces.get(&id).map_or(&[], |it| it.tree.runs()),
                    );
                }
            }
        }
    }

    /// Queues a manual compaction. It is over once the schedule has dropped its copy of the result.
    pub fn request(&mut self, keyspace: KeyspaceId, request: Request) -> Arc<Request> {
        let request = Arc::new(request);
        let queue = &mut self.keyspaces.entry(keyspace).or_default().queue;
        queue.requests.push(request.clone());
        request
    }

    /// Whether another thread has a job of the kind that `filter` takes.
    pub fn is_busy(&self, filter: JobFilter) -> bool {
        let mut keyspaces = self.keyspaces.iter().filter(|(id, _)| filter.takes(**id));
        keyspaces.any(|(_, jobs)| jobs.is_checking || jobs.queue.is_busy())
    }

    /// The keyspaces with a compaction under way, other than one that is failing.
    pub fn compacting(&self) -> impl Iterator<Item = KeyspaceId> {
        let is_sound = |task: &Task| !task.backoff.has_failed();
        let keyspaces = self.keyspaces.iter();
        keyspaces.filter_map(move |(&id, jobs)| jobs.queue.tasks.iter().any(is_sound).then_some(id))
    }

    /// Fills in the gauges of compaction for `keyspace`.
    pub fn add_to(&self, keyspace: &KeyspaceMeta, stats: &mut UpkeepStats) {
        let (jobs, idle) = (self.keyspaces.get(&keyspace.identity.id), Queue::default());
        let queue = jobs.map_or(&idle, |jobs| &jobs.queue);
        queue.add_to(keyspace.tree.runs(), stats);
    }

    fn next_check(&mut self, at: &Situation<'_>, filter: JobFilter) -> Option<Job> {
        let mut checks = Vec::new();
        for (&keyspace, meta) in at
            .manifest
            .keyspaces
            .iter()
            .filter(|it| filter.takes(*it.0))
        {
            let (jobs, tree) = (self.keyspaces.entry(keyspace).or_default(), &meta.tree);
            let is_current =
                |stamp: &Stamp<_>| stamp.is_current(tree, tree.max_seq, &at.snapshots, at.now);
            let lacks_samples = at.may_sample(filter) && !jobs.is_sampled;
            if !jobs.is_checking
                && filter.retries(&jobs.check_backoff)
                && (lacks_samples || !jobs.checked.as_ref().is_some_and(is_current))
            {
                (jobs.is_checking, jobs.is_sampled) = (true, at.may_sample(filter));
                checks.push(Check {
                    keyspace,
                    stamp: None,
                });
            }
        }
        (!checks.is_empty()).then_some(Job::Check(checks))
    }

    /// One step of a large keyspace, or as many of small ones as come to about as much.
    fn next_merge(&mut self, at: &Situation<'_>, filter: JobFilter) -> Option<Job> {
        let (keyspaces, step_bytes) = (&at.manifest.keyspaces, at.disk.sizes.step_bytes);
        let in_turn = keyspaces
            .range(self.turn + 1..)
            .chain(keyspaces.range(..=self.turn));
        let (mut steps, mut bytes) = (Vec::new(), 0);
        for (&id, keyspace) in in_turn.filter(|it| filter.takes(*it.0)) {
            let queue = &mut self.keyspaces.entry(id).or_default().queue;
            let Some(task) = next_task(queue, keyspace, at, filter) else {
                continue;
            };
            let is_large = keyspace.tree.bytes() > step_bytes / SMALL_KEYSPACE_PART;
            if is_large && !steps.is_empty() {
                break;
            }
            (task.is_running, self.turn) = (true, id);
            steps.push(Step {
                keyspace: keyspace.clone(),
                compaction: task.compaction.clone(),
                task: task.id,
                outcome: None,
            });
            bytes += keyspace.tree.bytes();
            if is_large || bytes >= step_bytes {
                break;
            }
        }
        (!steps.is_empty()).then_some(Job::Merge(steps))
    }
}

impl Situation<'_> {
    /// Sampling opens tables, so it is done only if what it finds could start a compaction.
    pub fn may_sample(&self, filter: JobFilter) -> bool {
        self.auto_compaction || filter.garbage_share.is_some()
    }
}

/// Starts a compaction in the keyspace if one is requested or due, and finds the one whose turn it is.
fn next_task<'a>(
    queue: &'a mut Queue,
    keyspace: &KeyspaceMeta,
    at: &Situation<'_>,
    filter: JobFilter,
) -> Option<&'a mut Task> {
    let (tree, sizes) = (&keyspace.tree, &at.disk.sizes);
    let runs = tree.runs();
    queue.forget_finished(runs);
    // Merging would lift entries above the range tombstones that cannot be read.
    if tree.ranges.damage().is_some() {
        *queue = Queue::default();
        return None;
    }
    let has_room =
        !queue.tasks.is_empty() || filter.keyspace.is_some() || at.disk.admits_compaction(tree);
    if !has_room || !queue.start_requested(runs, sizes) {
        return None;
    }
    if at.may_sample(filter) || runs.len() >= MAX_UNMERGED_RUNS {
        queue.has_new_garbage |= filter.garbage_share.is_some();
        let demand = Demand {
            snapshots: &at.snapshots,
            garbage_share: filter.garbage_share.unwrap_or(GARBAGE_SHARE),
            range_tombstones: &tree.ranges.tombstones,
            wasted_bytes: wasted_by_reads(&keyspace.identity.counters),
            read_credit: keyspace.read_credit,
        };
        queue.start_if_due(runs, &demand, sizes);
    }
    let newest = queue.tasks.last()?.id;
    queue.next_turn(|task| {
        !task.is_running
            && filter.retries(&task.backoff)
            && (filter.keyspace.is_none() || task.id == newest)
    })
}

/// What reads have spent that one clean run would have saved them, in bytes that could be merged instead.
fn wasted_by_reads(counters: &Counters) -> u64 {
    let stats = counters.sum();
    let tables = stats.total();
    let reached_tables = stats.lookups.saturating_sub(stats.memtable.hits);
    let extra_seeks = counters.total(|counts| &counts.scan_extra_seeks);
    WASTED_PROBE_BYTES * tables.filter_probes.saturating_sub(reached_tables)
        + WASTED_ENTRY_BYTES * stats.scan_entries_skipped
        + WASTED_BLOCK_BYTES * (tables.blocks_read.saturating_sub(tables.hits) + extra_seeks)
}
