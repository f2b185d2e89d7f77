//! Writes range tables again when no flush does, to drop the range tombstones that hide nothing.

use std::collections::BTreeMap;

use super::{FlushOutput, commit};
use crate::base::entry::{KeyspaceId, SeqNo};
use crate::base::error::Result;
use crate::engine::store::Store;
use crate::engine::tuning::{
    MIN_FLUSH_GAIN_BYTES, MIN_FLUSH_GAIN_PART, RANGE_TOMBSTONE_KEYSPACE_PART,
};
use crate::structures::range_tombstones::RangeTombstones;

/// Prunes the large range tables under which compactions have since rewritten enough to pay for the search,
/// and says whether there were any. The manifest alone cannot tell that those compactions have applied
/// range tombstones that are newer than a snapshot.
pub(in crate::engine) fn prune_if_due(store: &Store) -> Result<bool> {
    if !store.options.auto_compaction {
        return Ok(false);
    }
    let (mut flusher, state, mut due) = (store.flusher.lock(), store.state(), BTreeMap::new());
    let keyspaces = &state.manifest.keyspaces;
    flusher.pruned_at.retain(|id, _| keyspaces.contains_key(id));
    for (&id, keyspace) in keyspaces {
        let (tree, compacted) = (&keyspace.tree, keyspace.compaction_bytes);
        let least = MIN_FLUSH_GAIN_BYTES.max(tree.bytes() / RANGE_TOMBSTONE_KEYSPACE_PART);
        let since = compacted.saturating_sub(flusher.pruned_at.get(&id).map_or(0, |&it| it));
        // An open transaction needs those that are newer than it, whatever they hide.
        if tree.ranges.bytes() >= least
            && since >= tree.ranges.bytes() / MIN_FLUSH_GAIN_PART
            && tree.ranges.tombstones.newest(SeqNo::MAX)
                <= store.timeline.snapshots().oldest_transaction
        {
            due.insert(id, compacted);
        }
    }
    drop((flusher, state));
    if due.is_empty() {
        return Ok(false);
    }
    prune_range_tables(store, &Vec::from_iter(due.keys().copied()))?;
    store.flusher.lock().pruned_at.append(&mut due);
    Ok(true)
}

/// Searches the tables of `keyspaces` for what each range tombstone hides, and writes the range tables
/// again without those that hide nothing.
pub(in crate::engine) fn prune_range_tables(store: &Store, keyspaces: &[KeyspaceId]) -> Result<()> {
    let flusher = store.flusher.lock();
    let pruned = store.health.run_job("pruning range tombstones", || {
        let (state, snapshots) = (store.state(), store.timeline.snapshots());
        let (mut output, mut flushed) = (store.files.output(u64::MAX), Vec::new());
        for keyspace in keyspaces
            .iter()
            .filter_map(|id| state.manifest.keyspaces.get(id))
        {
            let (old, runs) = (&keyspace.tree.ranges, keyspace.tree.runs());
            if !old.tombstones.is_empty() {
                let (none, place) = (&RangeTombstones::default(), (keyspace.identity.id, runs));
                let ranges = Some(old.rewrite(none, place, &snapshots, true, &mut output)?);
                flushed.push(FlushOutput {
                    keyspace,
                    run: Vec::new(),
                    ranges,
                });
            }
        }
        if flushed.is_empty() {
            return Ok(());
        }
        commit(store, &flusher, output, flushed, |_| ())
    });
    store.delete_obsolete();
    pruned
}
