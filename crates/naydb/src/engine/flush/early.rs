//! All rules for when a write buffer that is not full is worth a flush: in the background, on a full disk,
//! and before a checkpoint.

use crate::base::error::{Error, Result};
use crate::engine::stamp::Stamp;
use crate::engine::store::Store;
use crate::engine::tuning::{
    FULL_DISK_FLUSH_PART, GARBAGE_SHARE, MIN_FLUSH_GAIN_BUFFER_PART, MIN_FLUSH_GAIN_BYTES,
    MIN_FLUSH_GAIN_PART, MIN_HIDDEN_PART,
};
use crate::memtable::Memtable;
use crate::tree::garbage::{self, sampling};
use crate::tree::shape::Tree;
use crate::tree::snapshot_list::SnapshotList;

/// Flushes if that frees space by itself or through the compaction that follows, and says whether it did.
///
/// While writes go on, a memtable saves work by absorbing overwrites. So unless the store `is_idle`, the
/// gain must exceed a full write buffer.
pub(in crate::engine) fn flush_if_it_frees_space(store: &Store, is_idle: bool) -> Result<bool> {
    if !store.options.auto_compaction {
        return Ok(false);
    }
    let mut flusher = store.flusher.lock();
    let (state, seq) = (store.state(), store.timeline.published());
    let (snapshots, now) = (store.timeline.snapshots(), store.clock.safe_now());
    if flusher
        .idle
        .as_ref()
        .is_some_and(|it| it.is_current(&state, seq, &snapshots, now))
    {
        return Ok(false);
    }
    let is_due = store.health.run_job("a check for garbage", || {
        let least_gain = if is_idle {
            least_gain(store)
        } else {
            store.options.memtable_bytes as u64
        };
        Ok(is_idle && logs_are_mostly_dead(store)
            || hidden_bytes(store, GARBAGE_SHARE)? >= least_gain)
    })?;
    if is_idle && !is_due {
        let deadlines = state
            .active
            .memtables
            .values()
            .filter_map(|it| it.next_deadline(now));
        flusher.idle = Some(Stamp::new(&state, seq, &snapshots, deadlines.min()));
    }
    drop((state, flusher));
    if is_due {
        super::flush_all(store)?;
    }
    Ok(is_due)
}

/// Whether a flush would make room for a put that a full disk has refused. `share` is the garbage that is
/// then worth a compaction.
pub(in crate::engine) fn makes_room_for_puts(store: &Store, share: f64) -> bool {
    let state = store.state();
    state.log_bytes() >= store.disk_budget(&state).for_deletes() / FULL_DISK_FLUSH_PART
        || hidden_bytes(store, share).is_ok_and(|bytes| bytes > 0)
}

/// Whether one more checkpoint's copy of the logs, with the earlier copies, would cost more than a flush.
pub(crate) fn spares_copying_logs(store: &Store) -> bool {
    let state = store.state();
    let copied: u64 = state.open_logs().map(|log| log.count_copy()).sum();
    copied >= MIN_FLUSH_GAIN_BYTES.max(state.manifest.table_bytes() / MIN_FLUSH_GAIN_PART)
}

/// The bytes of tables that a flush of the active memtables would turn into garbage. A keyspace counts if
/// its garbage would then reach about `share`. Tables that a range tombstone wholly covers always count.
fn hidden_bytes(store: &Store, share: f64) -> Result<u64> {
    let (state, snapshots, mut hidden) = (store.state(), store.timeline.snapshots(), 0);
    for (id, memtable) in &state.active.memtables {
        hidden += hidden_in(
            &state.manifest.keyspaces[id].tree,
            memtable,
            &snapshots,
            share,
        )?;
    }
    Ok(hidden)
}

/// Whether much of the disk is logged writes that were since overwritten or deleted, or have expired.
pub(in crate::engine) fn logs_are_mostly_dead(store: &Store) -> bool {
    let (buffered, state) = {
        let writer = store.writer.lock();
        (writer.buffered_bytes as u64, store.state())
    };
    let (memtables, now) = (state.active.memtables.values(), store.clock.safe_now());
    let live: u64 = memtables.map(|it| it.live_bytes(now)).sum();
    let tolerated = live / 2 + state.manifest.table_bytes() / MIN_FLUSH_GAIN_PART;
    buffered.saturating_sub(live) >= tolerated.max(least_gain(store))
}

fn least_gain(store: &Store) -> u64 {
    MIN_FLUSH_GAIN_BYTES.min(store.options.memtable_bytes as u64 / MIN_FLUSH_GAIN_BUFFER_PART)
}

fn hidden_in(
    tree: &Tree,
    memtable: &Memtable,
    snapshots: &SnapshotList,
    share: f64,
) -> Result<u64> {
    let known = garbage::total_bytes(tree.runs(), snapshots);
    let due = (share * tree.bytes() as f64) as u64;
    let needed = due.saturating_sub(known).max(due / MIN_HIDDEN_PART).max(1);
    // This spares most stores from opening any table for its samples.
    let largest = tree.tables().map(|it| it.meta.largest_entry_bytes).max();
    let most_per_key = largest
        .unwrap_or(0)
        .saturating_mul(tree.runs().len() as u64);
    let has_many_keys = memtable.keys().saturating_mul(most_per_key) >= needed;
    if !has_many_keys && !memtable.has_range_tombstones() {
        return Ok(0);
    }
    let hidden = match sampling::hidden_by(memtable, has_many_keys, tree, snapshots) {
        // Compaction reports a damaged table, and it must not hold up the other keyspaces.
        Err(Error::Damaged { .. }) => return Ok(0),
        hidden => hidden?,
    };
    // Covered tables cost nothing to delete, so any share of them counts.
    let all = hidden.covered_bytes + hidden.garbage_bytes;
    Ok(if all >= needed {
        all
    } else {
        hidden.covered_bytes
    })
}
