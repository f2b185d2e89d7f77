//! What the manifest knows of a table, so that opening a store and planning a compaction read none.

use std::ops::Range;

use super::Prefixes;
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
    pub min_seq: SeqNo,
    pub max_seq: SeqNo,
    /// The range tombstones up to this number were applied when it was written.
    pub applied_range_seq: SeqNo,
    /// When its last value expires. It is `None` if no value has a deadline, and the highest timestamp
    /// if some have one and others do not.
    pub last_deadline: Option<Timestamp>,
    /// The file may also hold smaller keys, which a compaction has already written elsewhere.
    pub smallest_key: Vec<u8>,
    pub largest_key: Vec<u8>,
    /// About the size of the entries before `smallest_key`. It is 0 only if there are none.
    pub trimmed_bytes: u64,
    pub compression: Compression,
    /// How much larger it would be without compression. A table of format 1 or 2 says 0.
    pub saved_bytes: u64,
    /// 0 if it has no dictionary.
    pub dictionary_id: u64,
    pub filter: FilterKind,
    pub filter_bytes: u64,
    /// What the filter was sized for, or 0 if there is none.
    pub bits_per_key: f64,
    pub predicted_rate: Option<f64>,
    pub prefixes: Prefixes,
    pub garbage: Garbage,
}

/// Which of a table's samples are garbage. Each `u64` has a bit for each sample.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Garbage {
    /// The values that a newer run has overwritten or deleted. Only a merge with that run frees them.
    pub overwritten: u64,
    /// The values that have expired or lie under a range tombstone. Any rewrite frees them.
    pub dead: u64,
    /// The entries that are older versions of a key in this table, and those that are tombstones.
    pub shadowed: u64,
    pub tombstones: u64,
    /// The samples that a snapshot still needed when they were found to be garbage, each with the
    /// sequence numbers at which a reader needs it.
    pub pinned: Vec<(u32, Range<SeqNo>)>,
    /// Entries and range tombstones up to this number have been taken into account.
    pub checked_seq: SeqNo,
    /// When the next sample expires.
    pub next_deadline: Option<Timestamp>,
}

impl Garbage {
    /// The samples that are garbage, or will be once no snapshot needs them.
    pub fn known(&self) -> u64 {
        self.overwritten | self.dead | self.shadowed | self.tombstones
    }
}

impl TableMeta {
    pub fn range(&self) -> KeyRange {
        KeyRange::inclusive(&self.smallest_key, &self.largest_key)
    }

    /// No range tombstone up to this number hides any of its entries.
    pub fn applied_seq(&self) -> SeqNo {
        self.min_seq.max(self.applied_range_seq)
    }

    /// About the size that the part which is not trimmed would have without compression.
    pub fn uncompressed_bytes(&self) -> u64 {
        self.untrimmed(self.bytes + self.saved_bytes)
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

    /// The bytes that the samples in `mask` stand for, other than those in a trimmed part.
    pub fn sampled_bytes(&self, mask: u64) -> u64 {
        // Samples are in the order of the file.
        let trimmed_samples = (self.trimmed_bytes * self.samples()).div_ceil(self.bytes.max(1));
        let count = mask.unbounded_shr(trimmed_samples as u32).count_ones();
        self.bytes * u64::from(count) / self.samples()
    }
}
