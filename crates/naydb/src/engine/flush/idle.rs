//! Decides whether a write buffer that is not full should be flushed for the space that it holds up.

use crate::base::error::{Error, Result};
use crate::engine::policy::pick::GARBAGE_SHARE;
use crate::engine::state::KeyspaceShape;
use crate::engine::store::Store;
use crate::memtable::Memtable;
use crate::tree::garbage;

/// Less than this is not worth a flush.
const MIN_BYTES: u64 = 256 << 10;
/// Nor is less than this part of the store, or of a keyspace.
const MIN_PART: u64 = 16;

/// Whether a flush would free much of the disk, by itself or through the compaction that follows.
///
/// While writes go on, a memtable saves work by absorbing overwrites, so unless the store `is_idle`
/// the gain must also exceed a full one.
pub(crate) fn frees_space(store: &Store, is_idle: bool) -> Result<bool> {
    if is_idle && logs_are_mostly_dead(store) {
        return Ok(true);
    }
    let (state, mut hidden) = (store.state(), 0);
    for (id, memtable) in &state.active.memtables {
        hidden += hidden_bytes(store, &state.shape.keyspaces[id], memtable)?;
    }
    let least = if is_idle {
        least_bytes(store)
    } else {
        store.options.memtable_bytes as u64
    };
    Ok(hidden >= least)
}

/// Whether much of the disk is logged writes that were since overwritten, deleted or cleared.
pub(crate) fn logs_are_mostly_dead(store: &Store) -> bool {
    let (buffered, state) = {
        let writer = store.lock_writer();
        (writer.buffered_bytes as u64, store.state())
    };
    let live: u64 = state
        .active
        .memtables
        .values()
        .map(|it| it.live_bytes())
        .sum();
    let tolerated = live / 2 + state.shape.table_bytes() / MIN_PART;
    buffered.saturating_sub(live) >= tolerated.max(least_bytes(store))
}

fn least_bytes(store: &Store) -> u64 {
    MIN_BYTES.min(store.options.memtable_bytes as u64 / 4)
}

/// What `memtable` hides in the tables, if flushing it would start a compaction for that.
fn hidden_bytes(store: &Store, keyspace: &KeyspaceShape, memtable: &Memtable) -> Result<u64> {
    let (runs, bytes) = (keyspace.version.runs(), keyspace.version.bytes());
    let known = garbage::estimate(runs, store.snapshots.oldest());
    let needed = ((GARBAGE_SHARE * bytes as f64) as u64).saturating_sub(known);
    let needed = needed.max(bytes / MIN_PART).max(1);
    // This spares most stores from opening any table for its samples.
    let largest = keyspace
        .version
        .tables()
        .map(|it| it.meta.largest_entry_bytes);
    let most_per_key = largest.max().unwrap_or(0).saturating_mul(runs.len() as u64);
    if memtable.keys().saturating_mul(most_per_key) < needed {
        return Ok(0);
    }
    let hidden = match garbage::hidden_by(memtable, runs) {
        // Compaction reports a damaged table, and it must not hold up the other keyspaces.
        Err(Error::Damaged { .. }) => 0,
        hidden => hidden?,
    };
    Ok(if hidden >= needed { hidden } else { 0 })
}
