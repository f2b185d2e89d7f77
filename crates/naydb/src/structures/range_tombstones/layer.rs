//! Range tombstones of neighbouring ages, cut into disjoint fragments that one search can find.
//!
//! ```text
//! tombstones   #5  a-------d            #7      c-------f
//! fragments        a  #5   c    #7     f
//! ```
//!
//! A fragment has the number of the newest tombstone over it. A reader that is too old for that
//! tombstone asks the layer's older and newer half instead. The halves are layers too, and are built
//! when the first such reader comes. A list of all numbers in each fragment would take quadratic
//! memory for nested ranges, which is what deleting the head of a log makes.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::RangeTombstone;
use crate::base::entry::SeqNo;
use crate::base::range::KeyRange;
use crate::structures::fences::Fences;

/// What a table adds to each bound of a fragment.
const BOUND_OVERHEAD_BYTES: u64 = 8;

#[derive(Default)]
pub(super) struct Layer {
    /// Oldest first. There is at least one.
    tombstones: Vec<Arc<RangeTombstone>>,
    /// In key order.
    bounds: Vec<Bound>,
    /// Built on first use, since most layers are merged into others before any read.
    index: OnceLock<Fences>,
    halves: OnceLock<[Arc<Self>; 2]>,
    /// How many fragments there are, and about their size in a table.
    pub count: u64,
    pub bytes: u64,
}

/// Where one fragment ends and the next starts. Its key is the start or end of one of the tombstones.
#[derive(Clone, Copy)]
struct Bound {
    tombstone: u32,
    is_end: bool,
    /// The number that holds from here up to the next bound, or 0 if no tombstone covers those keys.
    seq: SeqNo,
}

impl Layer {
    /// `tombstones` are oldest first. There must be some, and none may have an empty range.
    pub fn new(tombstones: &[Arc<RangeTombstone>]) -> Self {
        let [only] = tombstones else {
            let (older, newer) = tombstones.split_at(tombstones.len() / 2);
            return Self::new(older).merge(&Self::new(newer));
        };
        let mut layer = Self {
            tombstones: tombstones.to_vec(),
            ..Self::default()
        };
        layer.push(0, false, only.seq);
        if only.range.end.is_some() {
            layer.push(0, true, 0);
        }
        layer
    }

    pub fn merge(&self, newer: &Self) -> Self {
        let mut merged = Self {
            tombstones: [&self.tombstones[..], &newer.tombstones].concat(),
            ..Self::default()
        };
        let (sides, first_tombstones) = ([self, newer], [0, self.len() as u32]);
        let (mut passed, mut seqs) = ([0; 2], [0; 2]);
        loop {
            let bounds = [0, 1].map(|side| sides[side].bounds.get(passed[side]));
            let keys = [0, 1].map(|side| bounds[side].map(|bound| sides[side].key_of(bound)));
            let Some(next_key) = keys.into_iter().flatten().min() else {
                return merged;
            };
            let (mut tombstone, mut is_end) = (0, false);
            for side in 0..2 {
                if let Some(bound) = bounds[side].filter(|_| keys[side] == Some(next_key)) {
                    (tombstone, is_end) = (first_tombstones[side] + bound.tombstone, bound.is_end);
                    (seqs[side], passed[side]) = (bound.seq, passed[side] + 1);
                }
            }
            merged.push(tombstone, is_end, seqs[0].max(seqs[1]));
        }
    }

    pub fn len(&self) -> usize {
        self.tombstones.len()
    }

    pub fn tombstones(&self) -> &[Arc<RangeTombstone>] {
        &self.tombstones
    }

    #[inline]
    pub fn newest(&self) -> SeqNo {
        self.tombstones[self.len() - 1].seq
    }

    /// The number of the newest tombstone up to `seq` that covers `key`, or 0.
    pub fn covering(&self, key: &[u8], seq: SeqNo) -> SeqNo {
        let newest = self.bounds[..self.rank(key)].last().map_or(0, |it| it.seq);
        if newest <= seq {
            return newest;
        }
        if self.tombstones[0].seq > seq {
            return 0;
        }
        let [older, newer] = self.halves();
        newer.covering(key, seq).max(older.covering(key, seq))
    }

    /// Adds layers that together hold exactly the tombstones up to `seq`.
    pub fn collect_visible(self: &Arc<Self>, seq: SeqNo, layers: &mut Vec<Arc<Self>>) {
        if self.newest() <= seq {
            layers.push(self.clone());
        } else if self.tombstones[0].seq <= seq {
            for half in self.halves() {
                half.collect_visible(seq, layers);
            }
        }
    }

    /// The longest range around `key` in which every fragment is newer than `seq`.
    pub fn range_newer_than(&self, key: &[u8], seq: SeqNo) -> Option<KeyRange> {
        let (before, after) = self.bounds.split_at(self.rank(key));
        let start = before.len() - before.iter().rev().take_while(|it| it.seq > seq).count();
        let end = || before.len() + after.iter().take_while(|it| it.seq > seq).count();
        (start < before.len()).then(|| self.range_between(start..end()))
    }

    pub fn any_newer(&self, range: &KeyRange, seq: SeqNo) -> bool {
        let from_start = &self.bounds[self.rank(&range.start).saturating_sub(1)..];
        let reached = from_start.partition_point(|it| !range.ends_before(self.key_of(it)));
        !range.is_empty() && from_start[..reached].iter().any(|it| it.seq > seq)
    }

    pub fn fragments(&self) -> impl Iterator<Item = RangeTombstone> {
        let covered = self.bounds.iter().enumerate().filter(|(_, it)| it.seq > 0);
        covered.map(|(at, bound)| RangeTombstone {
            range: self.range_between(at..at + 1),
            seq: bound.seq,
        })
    }

    fn halves(&self) -> &[Arc<Self>; 2] {
        self.halves.get_or_init(|| {
            let (older, newer) = self.tombstones.split_at(self.len() / 2);
            [older, newer].map(|half| Self::new(half).into())
        })
    }

    fn push(&mut self, tombstone: u32, is_end: bool, seq: SeqNo) {
        if seq != self.bounds.last().map_or(0, |last| last.seq) {
            let bound = Bound {
                tombstone,
                is_end,
                seq,
            };
            self.count += u64::from(seq > 0);
            self.bytes += self.key_of(&bound).len() as u64 + BOUND_OVERHEAD_BYTES;
            self.bounds.push(bound);
        }
    }

    fn key_of(&self, bound: &Bound) -> &[u8] {
        let range = &self.tombstones[bound.tombstone as usize].range;
        match &range.end {
            Some(end) if bound.is_end => end,
            _ => &range.start,
        }
    }

    /// How many bounds are at or before `key`.
    #[inline]
    fn rank(&self, key: &[u8]) -> usize {
        let index = self.index.get_or_init(|| {
            let keys: Vec<_> = self.bounds.iter().map(|it| self.key_of(it)).collect();
            Fences::new(&keys)
        });
        index.rank(key)
    }

    fn range_between(&self, Range { start, end }: Range<usize>) -> KeyRange {
        KeyRange {
            start: self.key_of(&self.bounds[start]).to_vec(),
            end: self.bounds.get(end).map(|end| self.key_of(end).to_vec()),
        }
    }
}
