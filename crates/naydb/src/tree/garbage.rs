//! **Garbage** is the bytes of a keyspace's tables that no reader needs any more. This module says how
//! much there is, from the tables' descriptions alone. [`sampling`] keeps those descriptions true.

pub(crate) mod sampling;

use std::sync::Arc;

use super::run::{self, Run};
use super::shape::Tree;
use super::snapshot_list::SnapshotList;
use crate::base::clock::Timestamp;
use crate::structures::range_tombstones::RangeTombstones;
use crate::table::{Described, Table, TableMeta};

/// One table's garbage, by what it takes to free it.
pub(crate) struct GarbageBytes {
    /// Any rewrite of the table frees these.
    pub dead: u64,
    /// A rewrite frees these if no older run overlaps the table.
    pub tombstones: u64,
    /// All of it, which a merge with every other run frees.
    pub total: u64,
}

impl GarbageBytes {
    pub fn of(meta: &TableMeta, snapshots: &SnapshotList) -> Self {
        let garbage = &meta.garbage;
        let pinned = garbage.pinned.iter().filter(|it| snapshots.any_in(&it.1));
        let pinned = pinned.fold(0u64, |mask, (bit, _)| mask | 1 << bit);
        let sampled = |mask: u64| meta.sampled_bytes(mask & !pinned);
        // The table knows the exact size of its old versions and tombstones, but only the samples show
        // which of them an older snapshot needs.
        let (shadowed, tombstones) = if meta.max_seq <= snapshots.oldest() {
            let exact = |bytes| meta.untrimmed(bytes);
            (exact(meta.shadowed_bytes), exact(meta.tombstone_bytes))
        } else if meta.max_seq <= snapshots.oldest_transaction {
            (sampled(garbage.shadowed), sampled(garbage.tombstones))
        } else {
            (sampled(garbage.shadowed), 0)
        };
        let dead = meta.trimmed_bytes + sampled(garbage.dead) + shadowed;
        let overwritten = sampled(garbage.overwritten & !garbage.dead);
        Self {
            dead,
            tombstones,
            total: (dead + tombstones + overwritten).min(meta.bytes),
        }
    }
}

/// What merging all of `runs` would free.
pub(crate) fn total_bytes<T: Described>(runs: &[Run<T>], snapshots: &SnapshotList) -> u64 {
    let metas = runs.iter().flat_map(Run::metas);
    metas.map(|it| GarbageBytes::of(it, snapshots).total).sum()
}

/// `tree` without the tables that are wholly garbage and the range tombstones that hide nothing,
/// or `None` if it has neither. This reads no table.
pub(crate) fn without_dead_tables(
    tree: &Tree,
    snapshots: &SnapshotList,
    now: Timestamp,
) -> Option<Arc<Tree>> {
    let (mut runs, mut has_dropped) = (tree.runs().to_vec(), false);
    // From the bottom up, since an expired value must stay while there may be an older one under it.
    for index in (0..runs.len()).rev() {
        let is_dead = |table: &Arc<Table>| {
            let meta = &table.meta;
            let has_expired = meta.last_deadline.is_some_and(|last| last <= now)
                && meta.max_seq <= snapshots.oldest_transaction
                && !run::any_overlap(&runs[index + 1..], &meta.range());
            has_expired || is_covered(meta, &tree.ranges.tombstones, snapshots)
        };
        if runs[index].tables.iter().any(is_dead) {
            let live = runs[index].tables.iter().filter(|it| !is_dead(it));
            (runs[index].tables, has_dropped) = (live.cloned().collect(), true);
        }
    }
    let pruned = tree.ranges.pruned(&runs, snapshots);
    (has_dropped || pruned.is_some())
        .then(|| Tree::new(runs, pruned.unwrap_or_else(|| tree.ranges.clone())))
}

/// Whether `tombstones` hide the whole table from every reader that could see any of it.
fn is_covered(meta: &TableMeta, tombstones: &RangeTombstones, snapshots: &SnapshotList) -> bool {
    let ends = [&meta.smallest_key[..], &meta.largest_key];
    tombstones.hides_all(ends, meta.max_seq) && {
        let oldest_reader = snapshots.end_of(snapshots.stripe_of(meta.min_seq));
        let mut visible = RangeTombstones::default();
        visible.extend(tombstones, oldest_reader);
        visible.hides_all(ends, meta.max_seq)
    }
}
