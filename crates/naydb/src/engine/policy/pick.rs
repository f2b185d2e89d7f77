//! Decides when the newest runs of a keyspace should become one, and how many of them.

use super::Sizes;
use crate::engine::tuning::{
    ANY_LEVEL0_RUNS, LIKE_LEVEL0_RUNS, MANY_RUNS, MIN_GARBAGE_SHARE, MIN_STREAK,
    RANGE_TOMBSTONE_BUFFER_PART, RANGE_TOMBSTONE_KEYSPACE_PART, REWRITES_PER_TOMBSTONE,
    SHALLOW_LEVELS, SIZE_RATIO, UNLIKE_RATIO,
};
use crate::structures::range_tombstones::RangeTombstones;
use crate::table::{Described, TableMeta};
use crate::tree::garbage::GarbageBytes;
use crate::tree::run::{self, Run};
use crate::tree::snapshot_list::SnapshotList;

/// Why a compaction was started.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Reason {
    /// There are too many runs.
    Runs,
    /// At least this share of the bytes is garbage.
    Garbage(f64),
    /// Reads have wasted as much as the merge will cost.
    Reads { cost: u64 },
    /// So many range tombstones have gathered that the tables under them are written afresh.
    RangeTombstones,
    /// The user asked, so every table is written afresh. Unless the result `is_final`, its filters
    /// leave memory for the runs that will gather above it.
    Manual { is_final: bool },
}

/// How many of `runs` to merge if there are too many.
/// The merge goes down to the deepest run that the runs above it outweigh.
pub(crate) fn by_runs<T: Described>(runs: &[Run<T>]) -> Option<usize> {
    let (level0, mut above) = (run::level0_len(runs), 0);
    // A few tiny flushes are no reason to rewrite the large runs under them.
    let like = runs.iter().map(Run::bytes).take_while(|&bytes| {
        let is_like = above == 0 || bytes / UNLIKE_RATIO <= above;
        above += bytes;
        is_like || runs.len() >= MANY_RUNS
    });
    let sizes: Vec<_> = like.collect();
    if level0.min(sizes.len()) < LIKE_LEVEL0_RUNS
        && level0 < ANY_LEVEL0_RUNS
        && runs.len() < MANY_RUNS
    {
        return None;
    }
    let extra_levels = (runs.len() - level0).saturating_sub(SHALLOW_LEVELS);
    let ratio = SIZE_RATIO * 0.5f64.powf(extra_levels as f64 / 2.0);
    let (mut count, mut above) = (2, 0.0);
    for (index, bytes) in sizes.into_iter().map(|bytes| bytes as f64).enumerate() {
        if above >= ratio * bytes {
            count = count.max(index + 1);
        }
        above += bytes;
    }
    Some(count)
}

/// Whether at least `share` of what a compaction of all `runs` would rewrite is garbage, or it
/// would cheaply end long streaks of tombstones, which a seek has to step over.
pub(crate) fn by_garbage<T: Described>(
    runs: &[Run<T>],
    all_garbage: u64,
    snapshots: &SnapshotList,
    share: f64,
) -> bool {
    let total: u64 = runs.iter().map(Run::bytes).sum();
    let least = ((total as f64 * MIN_GARBAGE_SHARE.min(share)) as u64).max(1);
    if all_garbage < least {
        return false;
    }
    let (mut bytes, mut garbage, mut entries, mut streaks) = (0, 0, 0, 0);
    for (meta, overlaps) in with_overlaps(runs) {
        let own = GarbageBytes::of(meta, snapshots);
        if overlaps || !is_tolerated(own.dead + own.tombstones, meta, share) {
            bytes += meta.bytes;
            garbage += own.total;
            entries += meta.entries;
            if meta.max_seq <= snapshots.oldest() {
                streaks += meta.tombstone_streak;
            }
        }
    }
    let ends_streaks = streaks >= MIN_STREAK && REWRITES_PER_TOMBSTONE * streaks >= entries;
    garbage >= least && (garbage as f64 >= share * bytes as f64 || ends_streaks)
}

/// Whether there are too many of the range tombstones that a compaction would leave with nothing to hide,
/// which are those that every snapshot sees.
pub(crate) fn by_range_tombstones<T: Described>(
    runs: &[Run<T>],
    tombstones: &RangeTombstones,
    snapshots: &SnapshotList,
    sizes: &Sizes,
) -> bool {
    let total: u64 = runs.iter().map(Run::bytes).sum();
    let most = (sizes.memtable_bytes / RANGE_TOMBSTONE_BUFFER_PART)
        .max(total / RANGE_TOMBSTONE_KEYSPACE_PART);
    total > 0 && tombstones.count_and_bytes().1 > most && {
        let mut seen_by_all = RangeTombstones::default();
        seen_by_all.extend(tombstones, snapshots.oldest());
        seen_by_all.count_and_bytes().1 > most
    }
}

/// Whether a compaction for `share` of garbage leaves a table with so much alone.
pub(super) fn is_tolerated(garbage_bytes: u64, table: &TableMeta, share: f64) -> bool {
    garbage_bytes as f64 <= share / 2.0 * table.bytes as f64
}

/// The most runs whose merge would have saved reads what it costs, with that cost. `wasted` is what
/// reads have lost to all of `runs`, in bytes that could have been merged instead.
pub(crate) fn by_reads<T: Described>(
    runs: &[Run<T>],
    wasted: u64,
    budget: u64,
) -> Option<(usize, u64)> {
    (2..=runs.len()).rev().find_map(|count| {
        let saved = wasted / (runs.len() as u64 - 1) * (count as u64 - 1);
        let merged = with_overlaps(&runs[..count]).filter(|&(_, overlaps)| overlaps);
        let cost: u64 = merged.map(|(meta, _)| meta.bytes).sum();
        (cost <= saved.min(budget)).then_some((count, cost))
    })
}

/// Each table, and whether it overlaps another, so that a compaction could not just move it.
fn with_overlaps<T: Described>(runs: &[Run<T>]) -> impl Iterator<Item = (&TableMeta, bool)> {
    runs.iter().enumerate().flat_map(|(index, run)| {
        let others = [&runs[..index], &runs[index + 1..]];
        run.metas().map(move |meta| {
            let range = meta.range();
            (
                meta,
                others.iter().any(|runs| run::any_overlap(runs, &range)),
            )
        })
    })
}
