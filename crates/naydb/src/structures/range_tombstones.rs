//! Range tombstones, each of which hides every older entry in its range.
//!
//! A memtable, a tree and a scan all keep theirs in this one form: a few immutable [`Layer`]s.
//! Every tombstone keeps its sequence number, so one set serves readers of any age.

mod layer;

use std::sync::Arc;

use self::layer::Layer;
use crate::base::entry::{Entry, Kind, SeqNo};
use crate::base::range::KeyRange;

/// Each layer is kept this many times as long as the next. Ten thousand tombstones then take at
/// most five searches, and adding one copies a few dozen on average.
const LAYER_RATIO: usize = 8;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct RangeTombstone {
    pub range: KeyRange,
    pub seq: SeqNo,
}

impl RangeTombstone {
    pub fn of(entry: Entry<'_>) -> Self {
        let range = KeyRange {
            start: entry.key.to_vec(),
            end: (!entry.value.is_empty()).then(|| entry.value.to_vec()),
        };
        Self {
            range,
            seq: entry.seq,
        }
    }

    pub fn entry(&self) -> Entry<'_> {
        Entry {
            key: &self.range.start,
            seq: self.seq,
            kind: Kind::RangeTombstone,
            value: self.range.end.as_deref().unwrap_or_default(),
        }
    }
}

#[derive(Clone, Default)]
pub(crate) struct RangeTombstones {
    /// Oldest first.
    layers: Vec<Arc<Layer>>,
}

impl<T: Into<Arc<RangeTombstone>>> FromIterator<T> for RangeTombstones {
    fn from_iter<I: IntoIterator<Item = T>>(tombstones: I) -> Self {
        let mut tombstones: Vec<_> = tombstones.into_iter().map(Into::into).collect();
        tombstones.retain(|it| !it.range.is_empty());
        tombstones.sort_by_key(|it| it.seq);
        let layer = (!tombstones.is_empty()).then(|| Layer::new(&tombstones).into());
        Self {
            layers: layer.into_iter().collect(),
        }
    }
}

impl RangeTombstones {
    /// Adds a tombstone that is newer than all others, and whose range is not empty.
    pub fn push(&mut self, tombstone: RangeTombstone) {
        let mut layer = Layer::new(&[tombstone.into()]);
        while let Some(older) = self
            .layers
            .pop_if(|older| older.len() < LAYER_RATIO * layer.len())
        {
            layer = older.merge(&layer);
        }
        self.layers.push(layer.into());
    }

    /// Adds those of `newer` that a reader at `seq` sees.
    pub fn extend(&mut self, newer: &Self, seq: SeqNo) {
        for layer in &newer.layers {
            layer.collect_visible(seq, &mut self.layers);
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.layers.is_empty()
    }

    /// Oldest first.
    pub fn iter(&self) -> impl Iterator<Item = &Arc<RangeTombstone>> {
        self.layers.iter().flat_map(|layer| layer.tombstones())
    }

    /// How many fragments they come to, and about the size of those in a table.
    pub fn count_and_bytes(&self) -> (u64, u64) {
        let sizes = self.layers.iter().map(|layer| (layer.count, layer.bytes));
        sizes.fold((0, 0), |sum, size| (sum.0 + size.0, sum.1 + size.1))
    }

    /// The highest sequence number up to `seq`, or 0.
    pub fn newest(&self, seq: SeqNo) -> SeqNo {
        let newest_in = |layer: &Arc<Layer>| {
            let all = layer.tombstones();
            Some(all[..all.partition_point(|it| it.seq <= seq)].last()?.seq)
        };
        self.layers.iter().rev().find_map(newest_in).unwrap_or(0)
    }

    /// The number of the newest tombstone up to `seq` that covers `key`, or 0.
    #[inline]
    pub fn covering(&self, key: &[u8], seq: SeqNo) -> SeqNo {
        let seqs = self.layers.iter().map(|layer| layer.covering(key, seq));
        seqs.max().unwrap_or(0)
    }

    /// Whether a reader at `seq` finds the entry numbered `entry_seq` hidden.
    #[inline(always)]
    pub fn hides(&self, key: &[u8], entry_seq: SeqNo, seq: SeqNo) -> bool {
        let hides =
            |layer: &Arc<Layer>| layer.newest() > entry_seq && layer.covering(key, seq) > entry_seq;
        self.layers.iter().any(hides)
    }

    /// A range around `key` in which every entry up to `entry_seq` is hidden.
    pub fn hidden_range(&self, key: &[u8], entry_seq: SeqNo) -> Option<KeyRange> {
        // Each layer's range holds `key`, so they join into one. A newer layer's may reach further.
        let layers = self.layers.iter();
        KeyRange::union(layers.filter_map(|layer| layer.range_newer_than(key, entry_seq))).pop()
    }

    /// Whether every entry up to `entry_seq` is hidden from the key `first` to the key `last`.
    pub fn hides_all(&self, [first, last]: [&[u8]; 2], entry_seq: SeqNo) -> bool {
        // The tombstones that cover the keys together may be in different layers.
        let mut next = self.hidden_range(first, entry_seq);
        while let Some(hidden) = next {
            match hidden.end {
                Some(end) if end[..] <= *last => next = self.hidden_range(&end, entry_seq),
                _ => return true,
            }
        }
        false
    }

    /// Whether any that meets `range` is newer than `seq`.
    pub fn any_newer(&self, range: &KeyRange, seq: SeqNo) -> bool {
        let mut layers = self.layers.iter();
        layers.any(|layer| layer.newest() > seq && layer.any_newer(range, seq))
    }

    /// Cuts them into fragments, and leaves out what a newer tombstone of the same `group` covers.
    /// The fragments of each group come in key order.
    pub fn fragments(&self, group: impl Fn(SeqNo) -> usize) -> Vec<RangeTombstone> {
        let all: Vec<_> = self.iter().cloned().collect();
        let mut fragments = Vec::new();
        for tombstones in all.chunk_by(|a, b| group(a.seq) == group(b.seq)) {
            fragments.extend(Layer::new(tombstones).fragments());
        }
        fragments
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reader_of_any_age_finds_hidden_what_a_plain_list_hides() {
        let mut rng = fastrand::Rng::with_seed(1);
        for widest in [2, 5, 40, 255] {
            let (mut list, mut pushed) = (Vec::new(), RangeTombstones::default());
            for newest in 1..200 {
                let start = rng.u8(..);
                let end = start.checked_add(rng.u8(1..=widest)).map(|end| vec![end]);
                let start = vec![start];
                let range = KeyRange { start, end };
                list.push(RangeTombstone { range, seq: newest });
                pushed.push(list[list.len() - 1].clone());
                assert!(pushed.layers.len() <= 3);

                let (key, seq) = ([rng.u8(..)], rng.u64(1..=newest));
                let entry_seq = rng.u64(..seq);
                let hides = |key: &[u8]| {
                    let mut between = list[entry_seq as usize..seq as usize].iter();
                    between.any(|it| it.range.contains(key))
                };
                let fragments = pushed.fragments(|it| usize::from(it > seq));
                for form in [&pushed, &fragments.into_iter().collect()] {
                    assert_eq!(form.hides(&key, entry_seq, seq), hides(&key));
                    assert_eq!(form.covering(&key, seq) > entry_seq, hides(&key));
                    let mut visible = RangeTombstones::default();
                    visible.extend(form, seq);
                    let hidden = visible.hidden_range(&key, entry_seq);
                    assert_eq!(hidden.is_some(), hides(&key));
                    let hidden = hidden.unwrap_or(KeyRange::empty());
                    assert!((0..=255).all(|key| !hidden.contains(&[key]) || hides(&[key])));
                    let last = key[0].saturating_add(9);
                    assert_eq!(
                        visible.any_newer(&KeyRange::inclusive(&key, &[last]), entry_seq),
                        (key[0]..=last).any(|key| hides(&[key]))
                    );
                }
            }
        }
    }
}
