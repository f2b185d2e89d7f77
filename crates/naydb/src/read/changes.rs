//! Whether anything has been written to a key or range since a transaction began.
//!
//! The entries themselves tell. While the transaction is open, flush and compaction keep the newest
//! write of each key after its snapshot, tombstones too, under that write's own sequence number.

use super::view::View;
use crate::base::entry::{Found, Query, SeqNo};
use crate::base::error::Result;
use crate::base::range::KeyRange;
use crate::table::TableCursor;

impl View {
    /// Whether a write to a memtable, a range delete or a clear has changed `key` since `seq`.
    pub fn key_changed_in_memory(&self, key: &[u8], seq: SeqNo) -> bool {
        let query = Query::new(key, SeqNo::MAX);
        self.meta.cleared_at > seq
            || self.range_deleted_at(key, SeqNo::MAX) > seq
            || self.used_memtables().iter().any(|memtable| {
                memtable.max_seq() > seq
                    && memtable.may_contain(query.hash)
                    && matches!(memtable.find(&query), Found::Entry { seq: it, .. } if it > seq)
            })
    }

    /// The same for any key in `range`.
    pub fn range_changed_in_memory(&self, range: &KeyRange, seq: SeqNo) -> bool {
        self.meta.cleared_at > seq
            || self.range_tombstones(SeqNo::MAX).any_newer(range, seq)
            || self
                .memtables
                .iter()
                .any(|it| it.has_write_after(seq, range))
    }

    pub fn key_changed_in_tables(&self, key: &[u8], seq: SeqNo) -> Result<bool> {
        for table in self.tree().runs().iter().flat_map(|it| it.table_for(key)) {
            if table.meta.max_seq > seq && table.seqs_of(key)?.first() > Some(&seq) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub fn range_changed_in_tables(&self, range: &KeyRange, seq: SeqNo) -> Result<bool> {
        let runs = self.tree().runs().iter();
        let tables = runs.flat_map(|run| &run.tables[run.overlapping(range)]);
        for table in tables.filter(|table| table.meta.max_seq > seq) {
            if TableCursor::new(table.clone(), None).any_in(table, range, |it| it > seq)? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
