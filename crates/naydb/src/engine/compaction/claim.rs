//! Hands out the right to take the next step of a compaction.

use std::mem;
use std::sync::Arc;

use super::MAX_UNMERGED_RUNS;
use crate::base::entry::KeyspaceId;
use crate::engine::policy::Sizes;
use crate::engine::policy::agenda::{Agenda, Demand, Task};
use crate::engine::policy::pick::GARBAGE_SHARE;
use crate::engine::policy::plan::Compaction;
use crate::engine::review::Review;
use crate::engine::space;
use crate::engine::state::KeyspaceShape;
use crate::engine::store::{Schedule, Store};
use crate::structures::counters::Counters;
use crate::tree::garbage::Horizon;
use crate::tree::version::Version;

/// Who is looking for a step to take.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Caller {
    /// The background thread, which leaves a compaction that has failed alone for a while.
    Worker,
    /// Somebody who waits for all that is due.
    Waiter,
    /// A writer held up by level 0. It takes no step of the long compactions further down.
    Stalled,
    /// A writer that has no room on the disk, and finds this share of garbage worth a compaction.
    Full(f64),
    /// A caller of `compact`, which starts nothing else.
    Compact,
}

impl Caller {
    /// Whether it should look at a keyspace again.
    pub(super) fn may_review(self, last: &Review, version: &Arc<Version>, at: Horizon) -> bool {
        last.is_outdated(version, at) && !(self == Self::Worker && last.backoff.is_waiting())
    }
}

/// Dropping it lets another thread take the next step.
pub(super) struct Claim<'a> {
    store: &'a Store,
    task: u64,
    /// As it was when the claim was made.
    pub keyspace: KeyspaceShape,
    pub compaction: Compaction,
    /// Where the step has got to, which counts only once it is committed.
    pub reached: Vec<u8>,
    succeeded: Option<bool>,
}

/// Each keyspace once, starting after the last to have had a turn.
pub(super) fn turns(store: &Store, only: Option<KeyspaceId>) -> impl Iterator<Item = KeyspaceId> {
    let mut schedule = store.lock_schedule();
    let shape = store.state().shape.clone();
    let mut ids: Vec<_> = match only {
        Some(id) => vec![id],
        None => {
            let exists = |id: &KeyspaceId| shape.keyspaces.contains_key(id);
            schedule
                .agendas
                .retain(|id, it| exists(id) || it.waiting_callers > 0 || it.is_busy());
            schedule.surveys.retain(|id, _| exists(id));
            schedule.discards.retain(|id, _| exists(id));
            shape.keyspaces.keys().copied().collect()
        }
    };
    let had_turns = ids.partition_point(|&id| id <= schedule.turn);
    ids.rotate_left(had_turns);
    ids.into_iter()
}

impl<'a> Claim<'a> {
    /// Claims a step in one keyspace, starting a compaction there if one is due.
    pub fn next(store: &'a Store, id: KeyspaceId, caller: Caller, sizes: &Sizes) -> Option<Self> {
        let mut schedule = store.lock_schedule();
        let keyspace = store.peek().shape.keyspaces.get(&id)?.clone();
        let runs = keyspace.version.runs();
        let agenda = schedule.agendas.entry(id).or_default();
        if agenda.waiting_callers > 0 {
            return None;
        }
        agenda.forget_finished(runs);
        let may_start = match caller {
            Caller::Compact => false,
            Caller::Full(_) => true,
            _ => store.options.auto_compaction || runs.len() >= MAX_UNMERGED_RUNS,
        };
        let was_idle = agenda.tasks.is_empty();
        if may_start {
            agenda.review(runs, &demand(store, &keyspace, caller), sizes);
        }
        let must_wait = was_idle
            && !agenda.tasks.is_empty()
            && caller != Caller::Stalled
            && !has_room(store, &schedule, &keyspace, sizes);
        let agenda = schedule.agendas.entry(id).or_default();
        if must_wait {
            agenda.tasks.clear();
        }
        let top = agenda.tasks.last()?.id;
        let task = agenda.next_turn(|task| {
            !task.is_claimed
                && match caller {
                    Caller::Worker => !task.backoff.is_waiting(),
                    Caller::Stalled => task.id == top,
                    Caller::Compact => task.is_manual(),
                    Caller::Waiter | Caller::Full(_) => true,
                }
        })?;
        task.is_claimed = true;
        let claim = Self {
            store,
            task: task.id,
            compaction: task.compaction.clone(),
            reached: Vec::new(),
            succeeded: None,
            keyspace,
        };
        schedule.turn = id;
        Some(claim)
    }

    /// Gives the step back untaken, and makes its keyspace the next to have a turn.
    pub fn keep_turn(self) {
        self.store.lock_schedule().turn = self.keyspace.tree.id.wrapping_sub(1);
    }

    pub fn set_outcome(&mut self, succeeded: bool) {
        self.succeeded = Some(succeeded);
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        let mut schedule = self.store.lock_schedule();
        let agenda = schedule.agendas.entry(self.keyspace.tree.id).or_default();
        if let Some(task) = agenda.tasks.iter_mut().find(|task| task.id == self.task) {
            task.is_claimed = false;
            if let Some(succeeded) = self.succeeded {
                task.backoff.record(succeeded);
            }
            if self.succeeded == Some(true) {
                task.compaction.from = mem::take(&mut self.reached);
            }
        }
        // Whoever is woken may look for the inputs to be gone.
        self.keyspace.version = Version::empty();
        drop(schedule);
        self.store.notify_step_ended();
    }
}

/// Whether the disk has room for the keyspace's new compaction beside those under way. Taking
/// turns, they could otherwise fill it before any of them has freed its input.
fn has_room(store: &Store, schedule: &Schedule, keyspace: &KeyspaceShape, sizes: &Sizes) -> bool {
    let (Some(free), state) = (store.dir.free_bytes(), store.state()) else {
        return true;
    };
    let needed = space::for_schedule(schedule, &state, sizes);
    needed <= space::for_compaction(keyspace, sizes) || needed + space::for_flush(&state) <= free
}

/// Waits for a step that another thread is taking, and says whether it is worth looking again.
pub(super) fn wait_for_others(store: &Store, only: Option<KeyspaceId>) -> bool {
    let mut schedule = store.lock_schedule();
    let shape = store.state().shape.clone();
    let (mut is_busy, mut has_work) = (false, false);
    for (id, agenda) in &mut schedule.agendas {
        if let Some(keyspace) = shape
            .keyspaces
            .get(id)
            .filter(|_| only.is_none_or(|it| it == *id))
        {
            is_busy |= agenda.is_busy();
            has_work |= !agenda.tasks.is_empty() || agenda.waiting_callers > 0;
            agenda.forget_finished(keyspace.version.runs());
        }
    }
    drop(shape);
    if is_busy {
        store.wait_for_step(&mut schedule);
    }
    has_work
}

/// The id of the keyspace's last finished compaction by request.
pub(super) fn finished_manual(store: &Store, id: KeyspaceId) -> u64 {
    with_agenda(store, id, |agenda| agenda.finished_manual)
}

pub(super) fn has_manual(store: &Store, id: KeyspaceId) -> bool {
    with_agenda(store, id, |agenda| agenda.tasks.iter().any(Task::is_manual))
}

/// A keyspace that has been dropped has no runs left to compact.
fn with_agenda<T>(store: &Store, id: KeyspaceId, ask: fn(&Agenda) -> T) -> T {
    let mut schedule = store.lock_schedule();
    let (agenda, state) = (schedule.agendas.entry(id).or_default(), store.peek());
    let keyspace = state.shape.keyspaces.get(&id);
    agenda.forget_finished(keyspace.map_or(&[], |it| it.version.runs()));
    ask(agenda)
}

fn demand(store: &Store, keyspace: &KeyspaceShape, caller: Caller) -> Demand {
    let oldest_snapshot = store.snapshots.oldest();
    Demand {
        oldest_snapshot,
        range_tombstone_bytes: keyspace.version.ranges.tombstones.size(oldest_snapshot).1,
        garbage_share: match caller {
            Caller::Full(share) => share,
            _ => GARBAGE_SHARE,
        },
        wasted_bytes: wasted_by_reads(&keyspace.tree.counters),
        flushed_bytes: keyspace.written.flush_bytes,
    }
}

/// What reads have spent that one clean run would have saved them, as the bytes that could have
/// been merged in eight times as long. A reader's time is worth more than a background thread's.
fn wasted_by_reads(counters: &Counters) -> u64 {
    const PROBE_BYTES: u64 = 32;
    const ENTRY_BYTES: u64 = 64;
    const BLOCK_BYTES: u64 = 1024;
    let stats = counters.sum();
    let tables = stats.total();
    let reached_tables = stats.lookups.saturating_sub(stats.memtable.hits);
    let extra_seeks = counters.total(|counts| &counts.scan_extra_seeks);
    PROBE_BYTES * tables.filter_probes.saturating_sub(reached_tables)
        + ENTRY_BYTES * stats.scan_entries_skipped
        + BLOCK_BYTES * (tables.blocks_read.saturating_sub(tables.hits) + extra_seeks)
}
