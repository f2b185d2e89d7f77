//! Whether anything has been written to a key or range since a snapshot was taken.
//!
//! The entries themselves tell. While the snapshot lives, flush and compaction keep the newest
//! write of each key after it, tombstones too, under that write's own sequence number.

use super::Reader;
use crate::base::entry::{Found, Query, SeqNo};
use crate::base::error::Result;
use crate::base::range::KeyRange;
use crate::structures::cursor::{Cursor, Direction, Entries};
use crate::table::TableCursor;

impl Reader<'_> {
    pub fn key_changed_since(&self, key: &[u8], snapshot: SeqNo) -> Result<bool> {
        let (view, query) = (&self.view, Query::new(key, self.seq));
        if view.cleared_at > snapshot || view.range_deleted_at(key, self.seq) > snapshot {
            return Ok(true);
        }
        for memtable in view.used_memtables() {
            if memtable.may_contain(query.hash)
                && let Found::Entry { seq, .. } = memtable.find(&query)
            {
                return Ok(seq > snapshot);
            }
        }
        for table in view.version.runs().iter().flat_map(|it| it.table_for(key)) {
            if table.meta.max_seq > snapshot
                && table.newest_seq_of(key)?.is_some_and(|seq| seq > snapshot)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The caller holds the writer's lock.
    pub fn range_changed_since(&self, range: &KeyRange, snapshot: SeqNo) -> Result<bool> {
        let (view, tombstones) = (&self.view, self.view.range_tombstones(self.seq));
        if view.cleared_at > snapshot || tombstones.any_between(range, snapshot, self.seq) {
            return Ok(true);
        }
        let mut memtables = view.memtables.iter();
        if memtables.any(|memtable| memtable.has_write_after(snapshot, range)) {
            return Ok(true);
        }
        let runs = view.version.runs().iter();
        let tables = runs.flat_map(|run| &run.tables[run.overlapping(range)]);
        for table in tables.filter(|table| table.meta.max_seq > snapshot) {
            let mut cursor = TableCursor::new(table.clone(), None);
            cursor.seek(Some(&range.start), Direction::Forward)?;
            while let Some(here) = cursor.key().filter(|here| !range.ends_before(here.key)) {
                if here.seq > snapshot {
                    return Ok(true);
                }
                cursor.advance()?;
            }
        }
        Ok(false)
    }
}
