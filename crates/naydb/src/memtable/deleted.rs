//! Ranges in which scans have found only deleted keys, so that later scans can jump over them.
//!
//! A queue leaves a tombstone at its head for every item taken, and each look at the head would
//! otherwise step over them all. A range speaks of the whole keyspace, tables included. It is kept
//! in the memtable that takes the writes, since that knows which keys have been put since.
//! Writers do nothing for this: the next scan to ask cuts those keys out of the ranges.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included, Unbounded};

use super::Memtable;
use super::node::Node;
use crate::base::entry::{Kind, SeqNo};
use crate::base::key::successor;
use crate::base::range::KeyRange;

/// When the ranges take more memory than this, all are forgotten.
const MAX_BYTES: usize = 8 << 20;
const RANGE_OVERHEAD_BYTES: usize = 128;

#[derive(Default)]
pub(super) struct DeletedRanges {
    /// By their start. They do not overlap.
    ranges: BTreeMap<Vec<u8>, Deleted>,
    /// The puts up to this number have been cut out.
    checked_seq: SeqNo,
    bytes: usize,
}

struct Deleted {
    /// Exclusive.
    end: Vec<u8>,
    /// No key in the range had a value at this number.
    since: SeqNo,
}

impl Memtable {
    /// A range around `key` in which no key has a value at `seq`. It never waits for another scan.
    pub fn deleted_range_around(&self, key: &[u8], seq: SeqNo) -> Option<KeyRange> {
        let mut deleted = self.deleted.try_lock()?;
        deleted.around(key)?;
        self.cut_out_puts(&mut deleted, seq);
        let (start, range) = deleted.around(key)?;
        (range.since <= seq).then(|| KeyRange {
            start: start.clone(),
            end: Some(range.end.clone()),
        })
    }

    /// Notes that no key from `start` up to `end` has a value at `seq`.
    pub fn note_deleted_range(&self, mut start: Vec<u8>, mut end: Vec<u8>, seq: SeqNo) {
        // Puts between an older number and this memtable's first would go unseen.
        if seq < self.base_seq {
            return;
        }
        let Some(mut deleted) = self.deleted.try_lock() else {
            return;
        };
        self.cut_out_puts(&mut deleted, seq);
        let met: Vec<_> = (deleted.ranges)
            .range::<[u8], _>((Unbounded, Included(&end[..])))
            .rev()
            .take_while(|(_, other)| other.end >= start)
            .map(|(start, other)| (start.clone(), other.since))
            .collect();
        // What newer scans have found is worth more.
        if met.iter().any(|(_, since)| *since > seq) {
            return;
        }
        for (other_start, _) in met {
            end = end.max(deleted.remove(&other_start).end);
            start = start.min(other_start);
        }
        deleted.insert(start, Deleted { end, since: seq });
        deleted.checked_seq = seq;
    }

    fn cut_out_puts(&self, deleted: &mut DeletedRanges, seq: SeqNo) {
        let checked_seq = deleted.checked_seq;
        if seq <= checked_seq || deleted.ranges.is_empty() {
            return;
        }
        let added = Node::back_from(self.newest.get()).map(Node::oldest);
        for entry in added.take_while(|entry| entry.seq > checked_seq) {
            if entry.kind != Kind::Tombstone {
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
    fn around(&self, key: &[u8]) -> Option<(&Vec<u8>, &Deleted)> {
        let mut before = self.ranges.range::<[u8], _>((Unbounded, Included(key)));
        before.next_back().filter(|(_, range)| key < &range.end[..])
    }

    fn cut_out(&mut self, key: &[u8], put_at: SeqNo) {
        if let Some((start, range)) = self.around(key)
            && range.since < put_at
        {
            let start = start.clone();
            let range = self.remove(&start);
            let (end, since) = (key.to_vec(), range.since);
            self.insert(start, Deleted { end, since });
            self.insert(successor(key), range);
        }
    }

    fn insert(&mut self, start: Vec<u8>, range: Deleted) {
        if self.bytes > MAX_BYTES {
            (self.ranges, self.bytes) = (BTreeMap::new(), 0);
        }
        if start < range.end {
            debug_assert!(
                (self.ranges)
                    .range::<[u8], _>((Included(&start[..]), Excluded(&range.end[..])))
                    .next()
                    .is_none()
            );
            self.bytes += start.len() + range.end.len() + RANGE_OVERHEAD_BYTES;
            self.ranges.insert(start, range);
        }
    }

    fn remove(&mut self, start: &[u8]) -> Deleted {
        let range = self.ranges.remove(start).expect("it was just found");
        self.bytes -= start.len() + range.end.len() + RANGE_OVERHEAD_BYTES;
        range
    }
}
