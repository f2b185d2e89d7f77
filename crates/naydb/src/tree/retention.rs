//! Decides which versions a flush or compaction keeps. It does no I/O.

use crate::base::entry::{InternalKey, Kind, SeqNo};

/// What becomes of one entry.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Decision {
    Drop,
    /// It is written, with these in place of its own.
    Write {
        seq: SeqNo,
        kind: Kind,
    },
}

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
            key: None,
            stripe: None,
        }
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

    /// Judges the entry whose key was last given to [`starts_key`](Self::starts_key).
    #[inline]
    pub fn decide(&mut self, InternalKey { seq, kind, .. }: InternalKey<'_>) -> Decision {
        let stripe = self.snapshots.partition_point(|&snapshot| snapshot < seq);
        if self.stripe.replace(stripe) == Some(stripe) {
            return Decision::Drop;
        }
        match (stripe, kind) {
            // No snapshot sees past this tombstone, and nothing is left under it to hide.
            (0, Kind::Tombstone) if self.is_bottom => Decision::Drop,
            (0, _) => Decision::Write {
                seq: self.base_seq,
                kind,
            },
            _ => Decision::Write { seq, kind },
        }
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
            if let Decision::Write { seq, kind } = retention.decide(InternalKey { key, seq, kind })
            {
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
