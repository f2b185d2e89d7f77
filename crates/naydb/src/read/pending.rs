//! A transaction's own writes to one keyspace, which its reads see on top of its snapshot.

use std::sync::Arc;

use crate::base::entry::{Found, Query, SeqNo, Stored};
use crate::base::limits::MAX_COUNTER;
use crate::memtable::Memtable;

/// Pending writes are numbered from here, which makes them newer than all that is in the store.
pub(crate) const FIRST_PENDING_SEQ: SeqNo = MAX_COUNTER;

/// The writes are indexed by a memtable of the transaction's own. So an open iterator keeps seeing
/// those that were made before it, by their numbers, and later writes copy nothing.
#[derive(Clone)]
pub(crate) struct Pending {
    pub memtable: Arc<Memtable>,
    /// The number of the last write so far.
    pub seq: SeqNo,
}

impl Pending {
    /// `None` if no write concerns `key`, and `Some(None)` if they have deleted it.
    pub fn find(&self, key: &[u8]) -> Option<Option<Stored<'_>>> {
        let deleted_at = self.memtable.range_deleted_at(key, self.seq);
        match self.memtable.find(&Query::new(key, self.seq)) {
            Found::Entry {
                seq, kind, value, ..
            } if seq > deleted_at => Some(kind.stored(value)),
            _ => (deleted_at > 0).then_some(None),
        }
    }
}
