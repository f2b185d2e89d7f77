//! The snapshots that are open at one moment, as flush and compaction must heed them.

use std::ops::Range;

use crate::base::entry::SeqNo;

/// Snapshots cut the sequence numbers into **stripes**: each stripe ends with a snapshot, and the
/// last is open-ended. No reader can tell two versions in one stripe apart.
///
/// A snapshot that is taken later is newer than every table, so a list that was made after the
/// tables were chosen stays good for them.
#[derive(Debug, Clone)]
pub(crate) struct SnapshotList {
    /// Oldest first, those of transactions included.
    pub seqs: Vec<SeqNo>,
    /// A transaction finds its conflicts by looking for newer entries, so the tombstones after this
    /// number must stay even if they hide nothing. It is [`SeqNo::MAX`] if none is open.
    pub oldest_transaction: SeqNo,
}

impl SnapshotList {
    pub const NONE: Self = Self {
        seqs: Vec::new(),
        oldest_transaction: SeqNo::MAX,
    };

    /// [`SeqNo::MAX`] if there is none.
    pub fn oldest(&self) -> SeqNo {
        self.end_of(0)
    }

    /// Which stripe `seq` is in, which is also how many snapshots are older than it.
    #[inline]
    pub fn stripe_of(&self, seq: SeqNo) -> usize {
        self.seqs.partition_point(|&snapshot| snapshot < seq)
    }

    /// The last sequence number in `stripe`.
    #[inline]
    pub fn end_of(&self, stripe: usize) -> SeqNo {
        self.seqs.get(stripe).map_or(SeqNo::MAX, |&seq| seq)
    }

    pub fn any_in(&self, seqs: &Range<SeqNo>) -> bool {
        self.end_of(self.stripe_of(seqs.start)) < seqs.end
    }
}
