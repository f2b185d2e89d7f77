//! For every key, the number of the newest of some range tombstones that covers it.

use std::ops::Range;
use std::sync::OnceLock;

use super::RangeTombstone;
use crate::base::entry::SeqNo;
use crate::base::range::KeyRange;
use crate::base::value::Key;
use crate::structures::fences::Fences;

/// What a table adds to each end of a fragment.
const BOUND_OVERHEAD_BYTES: u64 = 8;

#[derive(Default)]
pub(crate) struct Fragments {
    /// Each number holds from its bound up to the next. It is 0 where nothing is covered.
    bounds: Vec<Key>,
    seqs: Vec<SeqNo>,
    /// Built on first use, since most layers are merged into others before any read.
    index: OnceLock<Fences>,
    pub(super) newest: SeqNo,
    pub(super) count: u64,
    pub(super) bytes: u64,
}

impl Fragments {
    pub fn of(tombstones: &[RangeTombstone]) -> Self {
        let mut fragments = Self::default();
        match tombstones {
            [RangeTombstone { range, seq }] if !range.ends_before(&range.start) => {
                fragments.push(&range.start, *seq);
                range.end.iter().for_each(|end| fragments.push(end, 0));
            }
            [] | [_] => {}
            _ => {
                let (first, second) = tombstones.split_at(tombstones.len() / 2);
                fragments = Self::of(first).merge(&Self::of(second));
            }
        }
        fragments
    }

    /// How many bounds it has.
    pub(super) fn len(&self) -> usize {
        self.bounds.len()
    }

    pub(super) fn merge(&self, other: &Self) -> Self {
        let sides = [self, other];
        let (mut merged, mut passed, mut seqs) = (Self::default(), [0; 2], [0; 2]);
        loop {
            let next = [0, 1].map(|side| sides[side].bounds.get(passed[side]));
            let Some(bound) = next.into_iter().flatten().min() else {
                return merged;
            };
            for side in (0..2).filter(|&side| next[side] == Some(bound)) {
                seqs[side] = sides[side].seqs[passed[side]];
                passed[side] += 1;
            }
            merged.push(bound, seqs[0].max(seqs[1]));
        }
    }

    /// The number that covers `key`, or 0.
    #[inline]
    pub(super) fn seq_at(&self, key: &[u8]) -> SeqNo {
        self.rank(key).checked_sub(1).map_or(0, |at| self.seqs[at])
    }

    pub(super) fn stretch_newer_than(&self, key: &[u8], seq: SeqNo) -> Option<KeyRange> {
        let (before, after) = self.seqs.split_at(self.rank(key));
        let start = before.len() - before.iter().rev().take_while(|&&it| it > seq).count();
        let end = || before.len() + after.iter().take_while(|&&it| it > seq).count();
        (start < before.len()).then(|| self.range_of(start..end()))
    }

    pub(super) fn any_newer_than(&self, range: &KeyRange, seq: SeqNo) -> bool {
        self.seqs[self.meeting(range)].iter().any(|&it| it > seq)
    }

    /// Only the fragments that meet one of `data` and are newer than its number, or `None` if all do.
    pub(super) fn pruned(&self, data: &[(KeyRange, SeqNo)]) -> Option<Self> {
        let mut seqs = vec![0; self.len()];
        for (range, applied_seq) in data.iter().filter(|(_, seq)| *seq < self.newest) {
            for at in self
                .meeting(range)
                .filter(|&at| self.seqs[at] > *applied_seq)
            {
                seqs[at] = self.seqs[at];
            }
        }
        (seqs != self.seqs).then(|| {
            let mut pruned = Self::default();
            for (bound, seq) in self.bounds.iter().zip(seqs) {
                pruned.push(bound, seq);
            }
            pruned
        })
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = RangeTombstone> {
        let covered = self.seqs.iter().enumerate().filter(|(_, seq)| **seq > 0);
        covered.map(|(at, &seq)| RangeTombstone {
            range: self.range_of(at..at + 1),
            seq,
        })
    }

    fn push(&mut self, bound: &[u8], seq: SeqNo) {
        if seq != self.seqs.last().map_or(0, |&last| last) {
            self.bounds.push(bound.into());
            self.seqs.push(seq);
            self.newest = self.newest.max(seq);
            self.count += u64::from(seq > 0);
            self.bytes += bound.len() as u64 + BOUND_OVERHEAD_BYTES;
        }
    }

    #[inline]
    fn rank(&self, key: &[u8]) -> usize {
        let index = self.index.get_or_init(|| Fences::new(&self.bounds));
        index.rank(key)
    }

    fn meeting(&self, range: &KeyRange) -> Range<usize> {
        if range.ends_before(&range.start) {
            return 0..0;
        }
        let end = self.bounds.partition_point(|it| !range.ends_before(it));
        self.rank(&range.start).saturating_sub(1)..end
    }

    fn range_of(&self, fragments: Range<usize>) -> KeyRange {
        KeyRange {
            start: self.bounds[fragments.start].to_vec(),
            end: self.bounds.get(fragments.end).map(|end| end.to_vec()),
        }
    }
}
