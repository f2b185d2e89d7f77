//! Decides which versions a flush or compaction keeps. It does no I/O.

use crate::base::clock::Timestamp;
use crate::base::entry::{Entry, InternalKey, Kind, SeqNo};
use crate::structures::range_tombstones::RangeTombstones;

/// Snapshots cut a key's history into stripes. Nobody can tell the versions within one stripe
/// apart, so only the newest of each is kept.
pub(crate) struct Retention {
    /// Oldest first.
    snapshots: Vec<SeqNo>,
    /// Nothing older lies under the run being written.
    is_bottom: bool,
    /// Every reader sees the oldest stripe, so its entries can all take this one number, which a
    /// table then stores only once.
    pub base_seq: SeqNo,
    range_tombstones: RangeTombstones,
    now: Option<Timestamp>,
    key: Option<Vec<u8>>,
    /// Of the last version of `key`.
    stripe: Option<usize>,
}

impl Retention {
    /// `max_seq` is the newest of the input.
    pub fn new(snapshots: Vec<SeqNo>, is_bottom: bool, max_seq: SeqNo) -> Self {
        debug_assert!(snapshots.is_sorted());
        Self {
            base_seq: snapshots
                .first()
                .map_or(max_seq, |&oldest| oldest.min(max_seq)),
            snapshots,
            is_bottom,
            range_tombstones: RangeTombstones::default(),
            now: None,
            key: None,
            stripe: None,
        }
    }

    /// Also drops what `range_tombstones` hide, and what has expired by `now`. All that are older
    /// than `base_seq` and hide any of the input must be there, or its entries would rise above them.
    pub fn dropping(self, range_tombstones: &RangeTombstones, now: Timestamp) -> Self {
        Self {
            range_tombstones: range_tombstones.clone(),
            now: Some(now),
            ..self
        }
    }

    /// No range tombstone up to this number hides anything that is kept.
    pub fn applied_seq(&self) -> SeqNo {
        self.range_tombstones.newest(self.end_of(0))
    }

    fn end_of(&self, stripe: usize) -> SeqNo {
        self.snapshots.get(stripe).map_or(SeqNo::MAX, |&seq| seq)
    }

    /// Takes the key of each entry in order, and says whether it differs from the one before.
    #[inline]
    pub fn starts_key(&mut self, key: &[u8]) -> bool {
        let is_new = self.key.as_deref() != Some(key);
        if is_new {
            key.clone_into(self.key.get_or_insert_default());
            self.stripe = None;
        }
        is_new
    }

    /// Judges the entry whose key was last given to [`starts_key`](Self::starts_key). If it is kept,
    /// this is its new sequence number.
    #[inline]
    pub fn keep(&mut self, InternalKey { key, seq, kind }: InternalKey<'_>) -> Option<SeqNo> {
        let stripe = self.snapshots.partition_point(|&snapshot| snapshot < seq);
        let is_hidden = self.stripe.replace(stripe) == Some(stripe)
            || self.range_tombstones.hides(key, seq, self.end_of(stripe));
        if is_hidden || kind == Kind::Tombstone && self.hides_nothing() {
            return None;
        }
        Some(if stripe == 0 { self.base_seq } else { seq })
    }

    /// An expired value must go on hiding older ones, so it becomes a tombstone.
    #[inline]
    pub fn expire<'a>(&self, entry: Entry<'a>) -> Option<Entry<'a>> {
        if entry.deadline().is_none() || entry.deadline() > self.now {
            return Some(entry);
        }
        let (kind, value) = (Kind::Tombstone, &[][..]);
        (!self.hides_nothing()).then_some(Entry {
            kind,
            value,
            ..entry
        })
    }

    /// No snapshot sees past the entry being judged, and nothing is left under it.
    #[inline]
    fn hides_nothing(&self) -> bool {
        self.is_bottom && self.stripe == Some(0)
    }
}

#[cfg(test)]
mod tests {
    use super::Kind::{Tombstone, Value};
    use super::*;

    fn kept(snapshots: &[SeqNo], is_bottom: bool) -> Vec<(SeqNo, Kind)> {
        let mut retention = Retention::new(snapshots.to_vec(), is_bottom, 10);
        let mut kept = Vec::new();
        for (seq, kind) in [
            (9, Value),
            (8, Value),
            (5, Value),
            (3, Tombstone),
            (2, Value),
        ] {
            let key = b"k";
            assert_eq!(retention.starts_key(key), seq == 9);
            if let Some(seq) = retention.keep(InternalKey { key, seq, kind }) {
                kept.push((seq, kind));
            }
        }
        kept
    }

    #[test]
    fn each_snapshot_keeps_the_version_it_sees_and_the_oldest_takes_the_base() {
        assert_eq!(kept(&[], false), [(10, Value)]);
        assert_eq!(kept(&[2, 5], false), [(9, Value), (5, Value), (2, Value)]);
        assert_eq!(kept(&[4], false), [(9, Value), (4, Tombstone)]);
    }

    #[test]
    fn a_tombstone_goes_only_when_it_hides_nothing() {
        assert_eq!(kept(&[4], true), [(9, Value)]);
        assert_eq!(
            kept(&[2, 4], true),
            [(9, Value), (3, Tombstone), (2, Value)]
        );
    }
}
