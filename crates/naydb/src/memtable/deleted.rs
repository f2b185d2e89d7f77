//! Ranges in which scans have found only deleted keys, so that later scans can jump over them.
//!
//! A queue leaves a tombstone at its head for every item taken, and each look at the head would
//! otherwise step over them all. A range speaks of the whole keyspace, tables included. It is kept
//! in the memtable that takes the writes, since that knows which keys have been put since.
//! Puts do nothing for this: the next scan to ask cuts those keys out of the ranges.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::mem;
use std::ops::Bound::{self, Excluded, Included, Unbounded};
use std::sync::atomic::Ordering::Relaxed;

use super::Memtable;
use super::node::Node;
use crate::base::entry::SeqNo;
use crate::base::key::successor;
use crate::base::range::KeyRange;
use crate::structures::cursor::Direction;
use crate::structures::range_tombstones::RangeTombstone;

/// When the ranges take more memory than this, all are forgotten.
const MAX_BYTES: usize = 8 << 20;
const RANGE_OVERHEAD_BYTES: usize = 128;
/// A note from a scan that is behind makes the next scan look through all later puts again. So it is
/// taken only if that is at most this many batches for each key that it saves stepping over.
const MAX_LAG_PER_KEY: u64 = 16;

#[derive(Default)]
pub(super) struct DeletedRanges {
    /// By their start. They do not overlap.
    ranges: BTreeMap<Vec<u8>, Deleted>,
    /// The puts up to this number have been cut out.
    checked_seq: SeqNo,
    bytes: usize,
}

struct Deleted {
    /// Exclusive, if there is one.
    end: Option<Vec<u8>>,
    /// No key in the range had a value at this number.
    since: SeqNo,
    /// The parts of it that were known sooner, newest first, for scans that are behind.
    sooner: Vec<(KeyRange, SeqNo)>,
}

impl Deleted {
    fn bytes(&self, start: &[u8]) -> usize {
        let own = start.len() + self.end.as_ref().map_or(0, Vec::len) + RANGE_OVERHEAD_BYTES;
        own * (1 + self.sooner.len())
    }
}

impl Memtable {
    /// A range in which no key has a value at `seq`, and in which a seek to `bound` would start. It
    /// never waits for another scan.
    #[inline]
    pub fn deleted_range_at(
        &self,
        bound: Option<&[u8]>,
        direction: Direction,
        seq: SeqNo,
    ) -> Option<KeyRange> {
        if !self.has_deleted_ranges.load(Relaxed) {
            return None;
        }
        let mut deleted = self.deleted.try_lock()?;
        deleted.at(bound, direction)?;
        self.cut_out_puts(&mut deleted, seq);
        let (start, range) = deleted.at(bound, direction)?;
        if range.since <= seq {
            let (start, end) = (start.clone(), range.end.clone());
            return Some(KeyRange { start, end });
        }
        let mut known = range.sooner.iter().filter(|(_, since)| *since <= seq);
        let part =
            known.find(|(part, _)| covers(&part.start, part.end.as_deref(), bound, direction));
        part.map(|(part, _)| part.clone())
    }

    /// Notes that no key in `range` has a value at `seq`, which a scan passed `keys` to find out.
    pub fn note_deleted_range(&self, range: KeyRange, seq: SeqNo, keys: u64) {
        self.note(range, seq, seq, MAX_LAG_PER_KEY * keys);
    }

    /// The rest of its batch may yet put keys in the range, under the same number.
    pub(super) fn note_range_delete(&self, RangeTombstone { range, seq }: &RangeTombstone) {
        self.note(range.clone(), *seq, seq.saturating_sub(1), u64::MAX);
    }

    /// No put up to `checked_seq` has a value in the range at `seq`.
    fn note(
        &self,
        KeyRange { mut start, mut end }: KeyRange,
        seq: SeqNo,
        checked_seq: SeqNo,
        max_lag: u64,
    ) {
        // Puts between an older number and this memtable's first would go unseen.
        if checked_seq < self.base_seq {
            return;
        }
        let Some(mut deleted) = self.deleted.try_lock() else {
            return;
        };
        if deleted.checked_seq.saturating_sub(checked_seq) > max_lag {
            return;
        }
        self.cut_out_puts(&mut deleted, checked_seq);
        let met: Vec<_> = deleted
            .starting_by(end.as_deref().map_or(Unbounded, Included))
            .take_while(|(_, other)| other.end.as_ref().is_none_or(|end| *end >= start))
            .map(|(start, other)| (start.clone(), other.since))
            .collect();
        // What newer scans have found is worth more.
        if met.iter().any(|(_, since)| *since > seq) {
            return;
        }
        let mut sooner = Vec::new();
        for (other_start, since) in met {
            let other = deleted.remove(&other_start);
            let part = KeyRange {
                start: other_start,
                end: other.end,
            };
            if part.start < start {
                start.clone_from(&part.start);
            }
            if end.as_ref().is_some_and(|end| !part.ends_before(end)) {
                end.clone_from(&part.end);
            }
            sooner.extend([(part, since)].into_iter().chain(other.sooner));
        }
        thin_out(&mut sooner, seq);
        deleted.insert(
            start,
            Deleted {
                end,
                since: seq,
                sooner,
            },
        );
        deleted.checked_seq = checked_seq;
        self.has_deleted_ranges.store(true, Relaxed);
    }

    fn cut_out_puts(&self, deleted: &mut DeletedRanges, seq: SeqNo) {
        let checked_seq = deleted.checked_seq;
        if seq <= checked_seq || deleted.ranges.is_empty() {
            return;
        }
        let added = Node::back_from(self.newest.get()).map(Node::oldest);
        for entry in added.take_while(|entry| entry.seq > checked_seq) {
            if entry.kind.is_put() {
                deleted.cut_out(entry.key, entry.seq);
            }
        }
        // A copy, so that the writer does not wait for the cutting.
        let revived = {
            let all = self.revivals.lock();
            all[all.partition_point(|&(seq, _)| seq <= checked_seq)..].to_vec()
        };
        for (seq, node) in revived {
            deleted.cut_out(node.key(), seq);
        }
        deleted.checked_seq = seq;
    }
}

impl DeletedRanges {
    /// Last first.
    fn starting_by(
        &self,
        bound: Bound<&[u8]>,
    ) -> impl Iterator<Item = (&Vec<u8>, &Deleted)> + use<'_> {
        self.ranges.range::<[u8], _>((Unbounded, bound)).rev()
    }

    fn at(&self, bound: Option<&[u8]>, direction: Direction) -> Option<(&Vec<u8>, &Deleted)> {
        let (start, range) = match direction {
            Direction::Forward => self
                .starting_by(Included(bound.unwrap_or_default()))
                .next()?,
            Direction::Backward => self.starting_by(bound.map_or(Unbounded, Excluded)).next()?,
        };
        covers(start, range.end.as_deref(), bound, direction).then_some((start, range))
    }

    fn cut_out(&mut self, key: &[u8], put_at: SeqNo) {
        if let Some((start, range)) = self.at(Some(key), Direction::Forward)
            && range.since <= put_at
        {
            let start = start.clone();
            let mut range = self.remove(&start);
            let mut sooner = mem::take(&mut range.sooner);
            sooner.retain(|(part, _)| !part.contains(key));
            range.sooner = sooner
                .extract_if(.., |(part, _)| part.starts_after(key))
                .collect();
            let (end, since) = (Some(key.to_vec()), range.since);
            self.insert(start, Deleted { end, since, sooner });
            self.insert(successor(key), range);
        }
    }

    fn insert(&mut self, start: Vec<u8>, range: Deleted) {
        if self.bytes > MAX_BYTES {
            (self.ranges, self.bytes) = (BTreeMap::new(), 0);
        }
        if range.end.as_ref().is_none_or(|end| start < *end) {
            debug_assert!(self.at(Some(&start), Direction::Forward).is_none());
            debug_assert!(self.at(range.end.as_deref(), Direction::Backward).is_none());
            self.bytes += range.bytes(&start);
            self.ranges.insert(start, range);
        }
    }

    fn remove(&mut self, start: &[u8]) -> Deleted {
        let range = self.ranges.remove(start).expect("it was just found");
        self.bytes -= range.bytes(start);
        range
    }
}

/// Whether a seek to `bound` would start between `start` and `end`.
fn covers(start: &[u8], end: Option<&[u8]>, bound: Option<&[u8]>, direction: Direction) -> bool {
    match (direction, bound) {
        (Direction::Forward, bound) => {
            let bound = bound.unwrap_or_default();
            start <= bound && end.is_none_or(|end| bound < end)
        }
        (Direction::Backward, Some(bound)) => start < bound && end.is_none_or(|end| bound <= end),
        (Direction::Backward, None) => end.is_none(),
    }
}

/// Keeps a few parts, whose ages grow geometrically. A scan that is some writes behind then finds
/// one that is only a few times as old.
fn thin_out(parts: &mut Vec<(KeyRange, SeqNo)>, now: SeqNo) {
    const GROWTH: u64 = 4;
    parts.sort_by_key(|(_, since)| Reverse(*since));
    let mut index = 1;
    while index + 1 < parts.len() {
        let [newer_age, older_age] = [index - 1, index + 1].map(|at| now - parts[at].1);
        if older_age <= GROWTH * newer_age {
            parts.remove(index);
        } else {
            index += 1;
        }
    }
}
