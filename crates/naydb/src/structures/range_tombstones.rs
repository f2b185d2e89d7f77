//! Range tombstones, each of which hides every older entry in its range.
//!
//! They may overlap in any way, so they are cut into disjoint fragments that one search can find.

mod fragments;

use std::sync::Arc;

pub(crate) use self::fragments::Fragments;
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
    /// From the key and value of its entry.
    pub fn new(start: &[u8], end: &[u8], seq: SeqNo) -> Self {
        let range = KeyRange {
            start: start.to_vec(),
            end: (!end.is_empty()).then(|| end.to_vec()),
        };
        Self { range, seq }
    }

    pub fn of(entry: Entry<'_>) -> Self {
        Self::new(entry.key, entry.value, entry.seq)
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

/// Layers of fragments, oldest first. A layer forgets what its newer tombstones cover of its older
/// ones, so a reader must see all of a layer or none.
#[derive(Clone, Default)]
pub(crate) struct RangeTombstones {
    layers: Vec<Arc<Fragments>>,
}

impl RangeTombstones {
    /// One layer of all `tombstones`.
    pub fn of(tombstones: &[RangeTombstone]) -> Self {
        let mut all = Self::default();
        all.add_layer(Fragments::of(tombstones));
        all
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.layers.is_empty()
    }

    /// The highest sequence number up to `seq`, or 0.
    pub fn newest(&self, seq: SeqNo) -> SeqNo {
        self.visible(seq).map(|it| it.newest).max().unwrap_or(0)
    }

    /// Whether a reader at `seq` finds the entry numbered `entry_seq` hidden.
    #[inline(always)]
    pub fn hides(&self, key: &[u8], entry_seq: SeqNo, seq: SeqNo) -> bool {
        !self.is_empty() && self.search(key, entry_seq, seq)
    }

    fn search(&self, key: &[u8], entry_seq: SeqNo, seq: SeqNo) -> bool {
        self.visible(seq)
            .any(|layer| layer.newest > entry_seq && layer.seq_at(key) > entry_seq)
    }

    /// The number of the newest tombstone up to `seq` that covers `key`, or 0.
    pub fn covering(&self, key: &[u8], seq: SeqNo) -> SeqNo {
        let seqs = self.visible(seq).map(|layer| layer.seq_at(key));
        seqs.max().unwrap_or(0)
    }

    /// A stretch around `key` in which every entry up to `entry_seq` is hidden.
    pub fn hidden_stretch(&self, key: &[u8], entry_seq: SeqNo, seq: SeqNo) -> Option<KeyRange> {
        self.visible(seq)
            .find_map(|layer| layer.stretch_newer_than(key, entry_seq))
    }

    /// Whether one stretch hides all entries up to `entry_seq` from `first` to `last`.
    pub fn hides_all(&self, [first, last]: [&[u8]; 2], entry_seq: SeqNo, seq: SeqNo) -> bool {
        let stretch = self.hidden_stretch(first, entry_seq, seq);
        stretch.is_some_and(|stretch| stretch.contains(last))
    }

    /// Whether any in `range` has a number in `after + 1..=seq`.
    pub fn any_between(&self, range: &KeyRange, after: SeqNo, seq: SeqNo) -> bool {
        self.visible(seq)
            .any(|layer| layer.newest > after && layer.any_newer_than(range, after))
    }

    /// Adds the newest tombstone.
    pub fn push(&mut self, tombstone: &RangeTombstone) {
        let mut layer = Fragments::of(std::slice::from_ref(tombstone));
        while let Some(older) = self
            .layers
            .pop_if(|it| it.len() < LAYER_RATIO * layer.len())
        {
            layer = older.merge(&layer);
        }
        self.add_layer(layer);
    }

    pub fn add_layer(&mut self, layer: Fragments) {
        if layer.len() > 0 {
            self.layers.push(layer.into());
        }
    }

    /// Adds the layers of `other` that a reader at `seq` sees.
    pub fn extend(&mut self, other: &Self, seq: SeqNo) {
        self.layers.extend(other.visible(seq).cloned());
    }

    /// The same in as few layers as `snapshots` allow, which are oldest first.
    pub fn merged(&self, snapshots: &[SeqNo]) -> Self {
        let stripe = |layer: &Fragments| snapshots.partition_point(|&seq| seq < layer.newest);
        let stripes = self.layers.chunk_by(|a, b| stripe(a) == stripe(b));
        let merge = |newer: Arc<Fragments>, older: Arc<Fragments>| older.merge(&newer).into();
        let layers = stripes.filter_map(|layers| layers.iter().rev().cloned().reduce(merge));
        Self {
            layers: layers.collect(),
        }
    }

    /// Without those up to `seq` that hide nothing. Each of `data` is a range that may hold
    /// entries, with the number up to which tombstones are known to hide none of them.
    pub fn pruned(&self, seq: SeqNo, data: &[(KeyRange, SeqNo)]) -> Self {
        let mut pruned = Self::default();
        for layer in &self.layers {
            match (layer.newest <= seq).then(|| layer.pruned(data)) {
                Some(Some(rest)) => pruned.add_layer(rest),
                _ => pruned.layers.push(layer.clone()),
            }
        }
        pruned
    }

    /// The fragments, in the order of their entries.
    pub fn sorted(&self) -> Vec<RangeTombstone> {
        let mut all: Vec<_> = self.layers.iter().flat_map(|it| it.iter()).collect();
        all.sort_by(|a, b| a.entry().internal_key().compare(&b.entry().internal_key()));
        all
    }

    /// Whether it is `other` or an unchanged copy of it.
    pub fn is(&self, other: &Self) -> bool {
        let others = other.layers.iter().map(Arc::as_ptr);
        self.layers.iter().map(Arc::as_ptr).eq(others)
    }

    /// How many fragments a reader at `seq` sees, and about their size in a table.
    pub fn size(&self, seq: SeqNo) -> (u64, u64) {
        let sizes = self.visible(seq).map(|layer| (layer.count, layer.bytes));
        sizes.fold((0, 0), |sum, size| (sum.0 + size.0, sum.1 + size.1))
    }

    #[inline]
    fn visible(&self, seq: SeqNo) -> impl Iterator<Item = &Arc<Fragments>> {
        self.layers.iter().filter(move |layer| layer.newest <= seq)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn layers_hide_what_the_plain_list_does() {
        let mut rng = fastrand::Rng::with_seed(1);
        for widest in [2, 5, 40, 255] {
            let (mut list, mut layers) = (Vec::new(), RangeTombstones::default());
            for seq in 1..200 {
                let start = rng.u8(..);
                let end = start.checked_add(rng.u8(..=widest)).map(|end| vec![end]);
                let start = vec![start];
                let range = KeyRange { start, end };
                list.push(RangeTombstone { range, seq });
                layers.push(&list[list.len() - 1]);
                assert!(layers.layers.len() <= 3);

                let (key, entry_seq) = ([rng.u8(..)], rng.u64(..seq));
                let hides = |key: &[u8]| {
                    list.iter()
                        .any(|it| it.seq > entry_seq && it.range.contains(key))
                };
                let forms = [layers.merged(&[]), RangeTombstones::of(&layers.sorted())];
                for form in forms.iter().chain([&layers]) {
                    assert_eq!(form.hides(&key, entry_seq, seq), hides(&key));
                    let stretch = form.hidden_stretch(&key, entry_seq, seq);
                    assert_eq!(stretch.is_some(), hides(&key));
                    let stretch = stretch.unwrap_or(KeyRange::empty());
                    assert!((0..=255).all(|key| !stretch.contains(&[key]) || hides(&[key])));
                    let last = key[0].saturating_add(9);
                    assert_eq!(
                        form.any_between(&KeyRange::inclusive(&key, &[last]), entry_seq, seq),
                        (key[0]..=last).any(|key| hides(&[key]))
                    );
                }
            }
        }
    }
}
