//! Runs compactions: finds whose turn it is, and commits what their steps have done. The
//! [`policy`](super::policy) makes every decision about tables.
//!
//! Any thread may take a step: the background one, a stalled writer, or a caller of `compact`.
//! Steps of different compactions run side by side, so nobody waits behind another keyspace.

mod claim;
mod discard;
mod step;
mod survey;

use std::time::Instant;

pub(crate) use self::claim::Caller;
use self::claim::Claim;
use super::policy::agenda::Task;
use super::policy::pick::Reason;
use super::policy::plan::Compaction;
use super::store::{Adding, Store};
use crate::base::entry::KeyspaceId;
use crate::base::error::Result;
use crate::table;
use crate::tree::run::Run;
use crate::tree::view::Tree;

/// Even without automatic compaction, a keyspace is compacted at this many runs, since a version's
/// index grows with the square of their number.
pub(super) const MAX_UNMERGED_RUNS: usize = 256;

/// A keyspace of more than this part of a step gets a commit to itself.
const LARGE_STEP_PART: u64 = 4;

/// Compacts while `wanted` says so and a compaction is due, in one keyspace or in any.
pub(super) fn run_while(
    store: &Store,
    caller: Caller,
    only: Option<KeyspaceId>,
    wanted: impl Fn() -> bool,
) -> Result<()> {
    while wanted() && (step(store, caller, only)? || claim::wait_for_others(store, only)) {}
    store.health.check_writable()
}

/// Takes a step of what is due, and says whether there was one for this thread to take.
pub(crate) fn step(store: &Store, caller: Caller, only: Option<KeyspaceId>) -> Result<bool> {
    let stepped = store.health.run_job("a compaction", || {
        // If either fails, as for a damaged table, it must not hold up the merges that can be done.
        let discarded = discard::discard(store, caller, only);
        // A halted store writes nothing more, and a later error would hide the cause.
        if store.health.is_halted() {
            return discarded.map(|()| false);
        }
        let surveyed = survey::survey(store, caller, only);
        let stepped = step_and_commit(store, caller, only)?;
        discarded.and(surveyed).map(|()| stepped)
    });
    store.delete_obsolete();
    stepped
}

/// Small steps of many keyspaces share one commit, which would otherwise cost more than they do.
fn step_and_commit(store: &Store, caller: Caller, only: Option<KeyspaceId>) -> Result<bool> {
    let (start, sizes) = (Instant::now(), store.sizes());
    let mut output = store.files.output(sizes.table_bytes);
    let mut steps = Vec::new();
    let mut turns = claim::turns(store, only);
    while output.bytes() < sizes.step_bytes
        && let Some(mut claim) = turns.find_map(|id| Claim::next(store, id, caller, &sizes))
    {
        // The steps gathered so far must not wait for a large one, nor it for more of them.
        let is_large = claim.keyspace.version.bytes() > sizes.step_bytes / LARGE_STEP_PART;
        if is_large && !steps.is_empty() {
            claim.keep_turn();
            break;
        }
        match step::take(store, &mut claim, &sizes, &mut output) {
            Ok(Some(edit)) => steps.push((claim, edit)),
            Ok(None) => return Ok(false),
            Err(error) => {
                claim.set_outcome(false);
                return Err(error);
            }
        }
        if is_large {
            break;
        }
    }
    if steps.is_empty() {
        return Ok(false);
    }

    let bytes = output.bytes();
    let written: Vec<_> = steps
        .iter()
        .flat_map(|(_, edit)| &edit.written)
        .cloned()
        .collect();
    let committed = output.finish().and_then(|()| {
        store.commit(Adding::Tables(&written), |shape| {
            for (claim, edit) in &mut steps {
                let keyspace = shape.keyspaces.get_mut(&claim.keyspace.tree.id);
                if let Some(keyspace) = keyspace.filter(|it| edit.fits(it.version.runs())) {
                    let runs = edit.apply(&claim.compaction, keyspace.version.runs());
                    keyspace.version = keyspace.version.with_runs(runs);
                    keyspace.written.compaction_bytes += table::total_bytes(&edit.written);
                } else {
                    claim.reached.clone_from(&claim.compaction.from);
                }
            }
        })
    });
    for (claim, _) in &mut steps {
        claim.set_outcome(committed.is_ok());
    }
    committed?;
    let (count, time) = (written.len(), start.elapsed());
    log::info!("compacted into {count} tables of {bytes} bytes in {time:.1?}");
    Ok(true)
}

/// Rewrites all runs of `tree` as one, and returns when that is done.
pub(crate) fn compact(store: &Store, tree: &Tree) -> Result<()> {
    compact_newest(store, tree, <[Run]>::len, true)
}

/// The same for as many of the newest runs as `count` says.
pub(crate) fn compact_newest(
    store: &Store,
    tree: &Tree,
    count: fn(&[Run]) -> usize,
    is_final: bool,
) -> Result<()> {
    // Only one that starts after this call has all that was flushed before it.
    let started_before = store
        .lock_schedule()
        .agendas
        .entry(tree.id)
        .or_default()
        .started;
    let is_served = || claim::finished_manual(store, tree.id) > started_before;
    while !is_served() && start_manual(store, tree, count, is_final)? {
        let current = claim::finished_manual(store, tree.id);
        let compacted = run_while(store, Caller::Compact, Some(tree.id), || {
            claim::finished_manual(store, tree.id) == current && claim::has_manual(store, tree.id)
        });
        if let Err(error) = compacted {
            let mut schedule = store.lock_schedule();
            let tasks = &mut schedule.agendas.entry(tree.id).or_default().tasks;
            tasks.retain(|task| task.is_claimed || !task.is_manual());
            return Err(error);
        }
    }
    // The range tombstones have nothing left to hide.
    let discarded = discard::discard(store, Caller::Compact, Some(tree.id));
    store.delete_obsolete();
    store.wake_workers();
    discarded.and_then(|()| store.health.check_writable())
}

/// Makes sure that a compaction by request is under way, unless there is nothing to compact.
fn start_manual(
    store: &Store,
    tree: &Tree,
    count: fn(&[Run]) -> usize,
    is_final: bool,
) -> Result<bool> {
    let sizes = store.sizes();
    let mut schedule = store.lock_schedule();
    loop {
        let version = tree.live_view()?.version.clone();
        let (agenda, runs) = (schedule.agendas.entry(tree.id).or_default(), version.runs());
        if agenda.tasks.iter().any(Task::is_manual) {
            return Ok(true);
        }
        if count(runs) == 0 {
            return Ok(false);
        }
        // It takes the place of what is under way. No new step starts while the old ones end.
        if !agenda.is_busy() {
            agenda.tasks.clear();
            agenda.start(
                Compaction::new(runs, 0..count(runs), Reason::Manual { is_final }, &sizes),
                0,
            );
            return Ok(true);
        }
        agenda.waiting_callers += 1;
        drop(version);
        store.wait_for_step(&mut schedule);
        schedule.agendas.entry(tree.id).or_default().waiting_callers -= 1;
    }
}
