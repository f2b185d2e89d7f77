//! What the manifest knows of a table, so that opening a store and planning a compaction read none.

use crate::base::clock::Timestamp;
use crate::base::entry::SeqNo;
use crate::base::options::{Compression, FilterKind};
use crate::base::range::KeyRange;

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct TableMeta {
    pub number: u64,
    /// Random, and in the footer too. It tells the table from another store's of the same number.
    pub id: u64,
    pub bytes: u64,
    pub entries: u64,
    pub tombstones: u64,
    /// The most deleted keys in a row.
    pub tombstone_streak: u64,
    /// The size of the tombstones that are their key's newest version.
    pub tombstone_bytes: u64,
    /// The size of the older versions that were kept for snapshots.
    pub shadowed_bytes: u64,
    pub largest_entry_bytes: u64,
    /// The sequence number of every entry that stores none of its own.
    pub base_seq: SeqNo,
    pub max_seq: SeqNo,
    /// The range tombstones up to this number were applied when it was written.
    pub applied_range_seq: SeqNo,
    /// When its last value expires, if any does. It is the highest timestamp if another never does.
    pub last_deadline: Option<Timestamp>,
    /// The file may also hold smaller keys, which a compaction has already written elsewhere.
    pub smallest_key: Vec<u8>,
    pub largest_key: Vec<u8>,
    /// About the size of those. It is 0 only if there are none.
    pub trimmed_bytes: u64,
    pub compression: Compression,
    pub filter: FilterKind,
    pub filter_bytes: u64,
    /// What the filter was sized for, or 0 if there is none.
    pub bits_per_key: f64,
    pub predicted_rate: Option<f64>,
    pub prefix_len: usize,
    pub survey: Survey,
}

/// Which of a table's samples are garbage.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Survey {
    /// A bit for each sample that a newer run has overwritten or deleted.
    pub hidden: u64,
    /// Tables up to this sequence number have been searched for them.
    pub seq: SeqNo,
    /// A bit for each that has expired, or that a range tombstone hides from every snapshot.
    pub lapsed: u64,
    /// Range tombstones up to this number have been looked at, and deadlines before that time.
    pub range_seq: SeqNo,
    pub next_deadline: Option<Timestamp>,
}

impl TableMeta {
    pub fn range(&self) -> KeyRange {
        KeyRange::inclusive(&self.smallest_key, &self.largest_key)
    }

    /// No range tombstone up to this number hides any of its entries.
    pub fn applied_seq(&self) -> SeqNo {
        self.base_seq.max(self.applied_range_seq)
    }

    pub fn is_trimmed(&self) -> bool {
        self.trimmed_bytes > 0
    }

    /// The share of `amount` that falls to the part of the table that is not trimmed.
    pub fn untrimmed(&self, amount: u64) -> u64 {
        let trimmed_share = self.trimmed_bytes as f64 / self.bytes.max(1) as f64;
        amount.saturating_sub((amount as f64 * trimmed_share) as u64)
    }

    /// How many samples stand for the table, each for an equal share of its bytes.
    pub fn samples(&self) -> u64 {
        const MIN_SHARE_BYTES: u64 = 64;
        (self.bytes / MIN_SHARE_BYTES).clamp(1, u64::BITS.into())
    }

    /// The bytes that the samples in `mask` stand for.
    pub fn sampled_bytes(&self, mask: u64) -> u64 {
        self.bytes * u64::from(mask.count_ones()) / self.samples()
    }

    /// About how many of its bytes merging it with all other runs would free.
    pub fn garbage_bytes(&self, oldest_snapshot: SeqNo) -> u64 {
        let hidden_bytes = self.untrimmed_sampled_bytes(self.survey.hidden & !self.survey.lapsed);
        (hidden_bytes + self.own_garbage_bytes(oldest_snapshot, true)).min(self.bytes)
    }

    fn untrimmed_sampled_bytes(&self, mask: u64) -> u64 {
        // Samples are in the order of the file.
        let trimmed_samples = (self.trimmed_bytes * self.samples()).div_ceil(self.bytes.max(1));
        self.sampled_bytes(mask.unbounded_shr(trimmed_samples as u32))
    }

    /// About how many bytes rewriting it alone would free. Tombstones go only if it `is_bottom`,
    /// with nothing older under it.
    pub fn own_garbage_bytes(&self, oldest_snapshot: SeqNo, is_bottom: bool) -> u64 {
        let unneeded = self.trimmed_bytes + self.untrimmed_sampled_bytes(self.survey.lapsed);
        // While a snapshot needs the old versions, a rewrite would keep them.
        if self.max_seq > oldest_snapshot {
            return unneeded;
        }
        let tombstone_bytes = if is_bottom { self.tombstone_bytes } else { 0 };
        unneeded + self.untrimmed(self.shadowed_bytes + tombstone_bytes)
    }
}
