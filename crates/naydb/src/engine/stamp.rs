//! Remembers that a check for garbage found nothing to do, so that an idle store does not repeat it.

use std::sync::{Arc, Weak};

use crate::base::clock::Timestamp;
use crate::base::entry::SeqNo;
use crate::tree::snapshot_list::SnapshotList;

/// The inputs of the last check that found nothing: the tables or memtables, the snapshots that are older than their
/// newest entry, and the time.
pub(super) struct Stamp<T> {
    subject: Weak<T>,
    readers: Readers,
    next_deadline: Option<Timestamp>,
}

/// The snapshots and transactions that are older than `seq`. Those can only become fewer, so counting
/// them is enough.
#[derive(PartialEq)]
struct Readers {
    seq: SeqNo,
    older_snapshots: usize,
    oldest_transaction: SeqNo,
}

impl Readers {
    fn before(seq: SeqNo, snapshots: &SnapshotList) -> Self {
        Self {
            seq,
            older_snapshots: snapshots.stripe_of(seq),
            oldest_transaction: snapshots.oldest_transaction.min(seq),
        }
    }
}

impl<T> Stamp<T> {
    /// `subject` holds entries up to `seq`, of which none expires before `next_deadline`.
    pub fn new(
        subject: &Arc<T>,
        seq: SeqNo,
        snapshots: &SnapshotList,
        next_deadline: Option<Timestamp>,
    ) -> Self {
        Self {
            subject: Arc::downgrade(subject),
            readers: Readers::before(seq, snapshots),
            next_deadline,
        }
    }

    pub fn is_current(
        &self,
        subject: &Arc<T>,
        seq: SeqNo,
        snapshots: &SnapshotList,
        now: Timestamp,
    ) -> bool {
        self.subject.as_ptr() == Arc::as_ptr(subject)
            && self.readers == Readers::before(seq, snapshots)
            && self.next_deadline.is_none_or(|next| now < next)
    }
}
