//! The job that looks for garbage. It deletes, unread, the tables that are wholly garbage, and brings the
//! estimates for the others up to date.

use std::collections::HashMap;
use std::sync::Arc;

use crate::base::clock::Timestamp;
use crate::base::error::{Error, Result};
use crate::engine::schedule::Check;
use crate::engine::stamp::Stamp;
use crate::engine::store::Store;
use crate::table::{Garbage, Table, TableMeta};
use crate::tree::garbage::{self, sampling::Sampler};
use crate::tree::shape::Tree;
use crate::tree::snapshot_list::SnapshotList;

/// New estimates, by table number.
type Estimates = HashMap<u64, Garbage>;

pub(super) fn run(store: &Store, checks: &mut [Check], may_sample: bool) -> Result<()> {
    let (state, snapshots, now) = (
        store.state(),
        store.timeline.snapshots(),
        store.clock.safe_now(),
    );
    let (mut with_dead_tables, mut estimated, mut failure) = (Vec::new(), Vec::new(), None);
    for check in checks {
        let Some(keyspace) = state.manifest.keyspaces.get(&check.keyspace) else {
            continue;
        };
        let rest = garbage::without_dead_tables(&keyspace.tree, &snapshots, now);
        let tree = rest.as_ref().unwrap_or(&keyspace.tree);
        with_dead_tables.extend(rest.as_ref().map(|_| check.keyspace));
        let mut estimates = Estimates::new();
        // One keyspace's failure must not hold up the others.
        if may_sample && let Err(error) = sample(store, tree, &snapshots, now, &mut estimates) {
            failure = Some(error);
        } else if rest.is_none() && estimates.is_empty() {
            let metas = tree.tables().map(|table| &table.meta);
            let deadlines = metas.flat_map(|meta| [meta.garbage.next_deadline, meta.last_deadline]);
            let next_deadline = deadlines.flatten().filter(|&it| it > now).min();
            check.stamp = Some(Stamp::new(tree, tree.max_seq, &snapshots, next_deadline));
        }
        if !estimates.is_empty() {
            estimated.push((check.keyspace, estimates));
        }
    }
    drop(state);

    if !estimated.is_empty() {
        store.annotate(|manifest| {
            for (id, estimates) in estimated {
                if let Some(keyspace) = manifest.keyspaces.get_mut(&id) {
                    keyspace.tree = with_estimates(&keyspace.tree, estimates);
                }
            }
        })?;
    }
    if !with_dead_tables.is_empty() {
        store.commit_manifest(&[], |manifest| {
            // A flush may have brought range tombstones that are newer than a snapshot taken meanwhile.
            let snapshots = store.timeline.snapshots();
            for id in with_dead_tables {
                if let Some(keyspace) = manifest.keyspaces.get_mut(&id)
                    && let Some(rest) =
                        garbage::without_dead_tables(&keyspace.tree, &snapshots, now)
                {
                    keyspace.tree = rest;
                }
            }
        })?;
    }
    failure.map_or(Ok(()), Err)
}

fn sample(
    store: &Store,
    tree: &Tree,
    snapshots: &SnapshotList,
    now: Timestamp,
    estimates: &mut Estimates,
) -> Result<()> {
    let mut damage = None;
    for (index, run) in tree.runs().iter().enumerate() {
        let sampler = Sampler::new(tree, index, snapshots, now);
        let outdated = run.tables.iter().filter(|it| sampler.is_outdated(&it.meta));
        for table in outdated.take_while(|_| !store.is_closing()) {
            let estimate = match sampler.check(table) {
                // Another try would end the same way, so the table keeps its old estimate.
                Err(error @ Error::Damaged { .. }) => {
                    damage = Some(error);
                    sampler.marked_as_checked(&table.meta)
                }
                estimate => estimate?,
            };
            estimates.insert(table.meta.number, estimate);
        }
    }
    damage.map_or(Ok(()), Err)
}

fn with_estimates(tree: &Tree, mut estimates: Estimates) -> Arc<Tree> {
    let mut runs = tree.runs().to_vec();
    for run in &mut runs {
        let update = |table: &Arc<Table>| match estimates.remove(&table.meta.number) {
            Some(garbage) => table.with_meta(TableMeta {
                garbage,
                ..table.meta.clone()
            }),
            None => table.clone(),
        };
        run.tables = run.tables.iter().map(update).collect();
    }
    tree.with_runs(runs)
}
