//! Finds out which of a table's sampled entries have become garbage.
//!
//! A sample is garbage if [retention](crate::tree::retention) would drop it. Counting it any sooner
//! would start compactions that free nothing, one after another.

use std::ops::Range;
use std::sync::Arc;

use super::is_covered;
use crate::base::clock::Timestamp;
use crate::base::entry::{Found, Kind, Query, SeqNo};
use crate::base::error::Result;
use crate::memtable::Memtable;
use crate::structures::range_tombstones::RangeTombstones;
use crate::table::{Garbage, Sample, Table, TableMeta};
use crate::tree::run::Run;
use crate::tree::shape::Tree;
use crate::tree::snapshot_list::SnapshotList;

/// Checks the samples of the tables in one run of a tree.
pub(crate) struct Sampler<'a> {
    tree: &'a Tree,
    newer: &'a [Run],
    older: &'a [Run],
    snapshots: &'a SnapshotList,
    now: Timestamp,
}

impl<'a> Sampler<'a> {
    pub fn new(tree: &'a Tree, run: usize, snapshots: &'a SnapshotList, now: Timestamp) -> Self {
        Self {
            tree,
            newer: &tree.runs()[..run],
            older: &tree.runs()[run + 1..],
            snapshots,
            now,
        }
    }

    /// Whether the table may have garbage that its description does not show.
    pub fn is_outdated(&self, meta: &TableMeta) -> bool {
        let (checked_seq, tombstones) = (meta.garbage.checked_seq, &self.tree.ranges.tombstones);
        let has_newer = || {
            let range = meta.range();
            let mut over = self
                .newer
                .iter()
                .flat_map(|it| &it.tables[it.overlapping(&range)]);
            over.any(|table| table.meta.max_seq > checked_seq)
                || tombstones.any_newer(&range, checked_seq.max(meta.applied_seq()))
        };
        let may_be_pinned = meta.shadowed_bytes + meta.tombstones > 0
            && checked_seq.max(self.snapshots.oldest()) < meta.max_seq;
        may_be_pinned
            || meta.garbage.next_deadline.is_some_and(|it| it <= self.now)
            || checked_seq < self.tree.max_seq && has_newer()
    }

    pub fn check(&self, table: &Arc<Table>) -> Result<Garbage> {
        let mut garbage = self.marked_as_checked(&table.meta);
        for (bit, sample) in untrimmed_samples(table)? {
            match sample.deadline {
                Some(deadline) if deadline <= self.now => {
                    // A value expires for snapshots too.
                    garbage.pinned.retain(|(pinned, _)| *pinned != bit);
                    garbage.dead |= 1 << bit;
                    garbage.shadowed &= !(1 << bit);
                }
                Some(deadline) => {
                    let next = garbage.next_deadline.get_or_insert(deadline);
                    *next = deadline.min(*next);
                }
                None => {}
            }
            if garbage.known() >> bit & 1 == 0
                && let Some((mask, needed)) = self.judge(table, sample)?
            {
                *mask(&mut garbage) |= 1 << bit;
                if self.snapshots.any_in(&needed) {
                    garbage.pinned.push((bit, needed));
                }
            }
        }
        Ok(garbage)
    }

    /// What is known of the table already, so that it is not checked again for this tree.
    pub fn marked_as_checked(&self, meta: &TableMeta) -> Garbage {
        Garbage {
            checked_seq: self.tree.max_seq,
            next_deadline: None,
            ..meta.garbage.clone()
        }
    }

    /// If only a snapshot can need the sample: which kind of garbage it is, and the sequence numbers at
    /// which a snapshot does need it.
    fn judge(&self, table: &Arc<Table>, sample: &Sample) -> Result<Option<(Mask, Range<SeqNo>)>> {
        let Sample { key, seq, .. } = sample;
        let own_seqs = match table.meta.shadowed_bytes {
            0 => Vec::new(),
            _ => table.seqs_of(key)?,
        };
        let shadowed_at = own_seqs.iter().copied().rfind(|newer| newer > seq);
        if sample.kind == Kind::Tombstone && shadowed_at.is_none() {
            // It stays for as long as a snapshot keeps an older value, which it must hide from others.
            let mut oldest = own_seqs.last().copied();
            if self.snapshots.oldest() < *seq {
                oldest = oldest_seq_in(self.older, key, 0)?.or(oldest);
            }
            return Ok(Some((
                |it| &mut it.tombstones,
                oldest.unwrap_or(*seq)..*seq,
            )));
        }
        let overwritten_at = oldest_seq_in(self.newer, key, table.meta.garbage.checked_seq)?;
        let ends: [(Mask, _); 3] = [
            (|it| &mut it.shadowed, shadowed_at),
            (|it| &mut it.dead, self.range_deleted_at(sample)),
            (|it| &mut it.overwritten, overwritten_at),
        ];
        let ends = ends
            .into_iter()
            .filter_map(|(mask, end)| Some((mask, *seq..end?)));
        Ok(ends.min_by_key(|(_, needed)| needed.end))
    }

    /// A number from which on every reader finds the sample under a range tombstone.
    fn range_deleted_at(&self, Sample { key, seq, .. }: &Sample) -> Option<SeqNo> {
        let tombstones = &self.tree.ranges.tombstones;
        let newest = Some(tombstones.covering(key, SeqNo::MAX)).filter(|newest| newest > seq)?;
        let snapshots = &self.snapshots.seqs;
        let unaware = snapshots.partition_point(|&at| !tombstones.hides(key, *seq, at));
        Some(newest.min(self.snapshots.end_of(unaware)))
    }
}

/// Picks one of the masks of a table's garbage.
type Mask = fn(&mut Garbage) -> &mut u64;

/// The number of the oldest version of `key` in those tables of `runs` that are newer than `after`.
fn oldest_seq_in(runs: &[Run], key: &[u8], after: SeqNo) -> Result<Option<SeqNo>> {
    for table in runs.iter().rev().filter_map(|run| run.table_for(key)) {
        if table.meta.max_seq > after
            && let Some(&oldest) = table.seqs_of(key)?.last()
        {
            return Ok(Some(oldest));
        }
    }
    Ok(None)
}

/// What flushing a memtable would make of the tables under it.
#[derive(Default)]
pub(crate) struct Hidden {
    /// The size of the tables that its range tombstones cover whole.
    pub covered_bytes: u64,
    /// How much more of the other tables would be garbage.
    pub garbage_bytes: u64,
}

/// Unless `has_many_keys`, only the tables under the memtable's range tombstones are sampled.
pub(crate) fn hidden_by(
    memtable: &Memtable,
    has_many_keys: bool,
    tree: &Tree,
    snapshots: &SnapshotList,
) -> Result<Hidden> {
    let (mut tombstones, mut hidden) = (RangeTombstones::default(), Hidden::default());
    memtable.add_range_tombstones_to(&mut tombstones, SeqNo::MAX);
    for table in tree.tables() {
        let meta = &table.meta;
        if is_covered(meta, &tombstones, snapshots) {
            hidden.covered_bytes += meta.bytes;
        } else if has_many_keys || tombstones.any_newer(&meta.range(), 0) {
            let is_hidden = |(_, Sample { key, seq, kind, .. }): &(u32, &Sample)| {
                kind.is_put()
                    && (tombstones.hides(key, *seq, SeqNo::MAX)
                        || memtable.find(&Query::new(key, SeqNo::MAX)) != Found::Nothing)
            };
            let samples = untrimmed_samples(table)?.filter(is_hidden);
            let mask = samples.fold(0, |mask, (bit, _)| mask | 1 << bit);
            hidden.garbage_bytes += meta.sampled_bytes(mask & !meta.garbage.known());
        }
    }
    Ok(hidden)
}

/// Each with its bit in the masks.
fn untrimmed_samples(table: &Table) -> Result<impl Iterator<Item = (u32, &Sample)>> {
    let samples = (0..).zip(table.file.samples(&table.meta)?);
    Ok(samples.filter(|(_, sample)| sample.key[..] >= table.meta.smallest_key[..]))
}
