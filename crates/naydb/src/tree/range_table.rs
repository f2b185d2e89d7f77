//! A keyspace's flushed range tombstones. They are kept in memory, and on disk in one table that
//! belongs to no run. Each flush that adds any writes that table afresh.
//!
//! Sequence numbers say what they hide, so runs and their tables never have to be cut to fit them.
//!
//! Fragments in every table would have to be cut at each table's ends, would stop tables from being
//! moved or trimmed, and could be skipped by a filter's "no".

use std::sync::Arc;

use super::filter_bits::{Placement, table_settings};
use super::run::{Output, Run};
use crate::base::entry::{KeyspaceId, Kind, SeqNo};
use crate::base::error::{Malformed, Result};
use crate::base::options::{FilterKind, KeyspaceOptions};
use crate::base::range::KeyRange;
use crate::structures::cursor::{Cursor, Direction, Entries};
use crate::structures::range_tombstones::{RangeTombstone, RangeTombstones};
use crate::table::{Table, TableCursor};

#[derive(Clone, Default)]
pub(crate) struct RangeTable {
    /// No snapshot falls within a layer.
    pub tombstones: RangeTombstones,
    /// It may also hold some that have since been found to hide nothing.
    pub table: Option<Arc<Table>>,
}

impl RangeTable {
    pub fn read(table: Arc<Table>) -> Result<Self> {
        let (mut cursor, mut tombstones) = (TableCursor::new(table.clone(), None), Vec::new());
        cursor.seek(None, Direction::Forward)?;
        while let Some(entry) = cursor.entry()? {
            if entry.kind != Kind::RangeTombstone {
                let problem = Malformed("a table of range tombstones holds something else");
                return Err(table.file.reader()?.damage(0, problem));
            }
            tombstones.push(RangeTombstone::of(entry));
            cursor.advance()?;
        }
        Ok(Self {
            tombstones: RangeTombstones::of(&tombstones),
            table: Some(table),
        })
    }

    pub fn write(
        tombstones: RangeTombstones,
        keyspace: KeyspaceId,
        output: &mut Output<'_>,
    ) -> Result<Self> {
        let options = KeyspaceOptions::new().filter(FilterKind::None);
        let settings = table_settings(keyspace, &options, &Placement::ONLY_RUN);
        let sorted = tombstones.sorted();
        let table = output.one_table(sorted.iter().map(RangeTombstone::entry), &settings)?;
        Ok(Self { tombstones, table })
    }

    pub fn bytes(&self) -> u64 {
        self.table.as_ref().map_or(0, |table| table.meta.bytes)
    }

    /// Without those that hide nothing in `runs`, in as few layers as `snapshots` allow.
    pub fn pruned(&self, runs: &[Run], snapshots: &[SeqNo]) -> Self {
        let metas = runs.iter().flat_map(Run::metas);
        let data: Vec<(KeyRange, _)> = metas.map(|it| (it.range(), it.applied_seq())).collect();
        // A transaction must still find those that are newer than its snapshot.
        let oldest = snapshots.first().map_or(SeqNo::MAX, |&oldest| oldest);
        let tombstones = self.tombstones.merged(snapshots).pruned(oldest, &data);
        Self {
            table: self.table.clone().filter(|_| !tombstones.is_empty()),
            tombstones,
        }
    }
}
