//! A sorted run: tables in key order that do not overlap.

mod cursor;
mod writer;

use std::ops::Range;
use std::sync::Arc;

pub(crate) use self::cursor::RunCursor;
pub(crate) use self::writer::{NewFiles, Output};
use crate::base::range::KeyRange;
use crate::table::{self, Described, Table, TableMeta};

/// Names a run for as long as the store is open, while its tables and its level change.
pub(crate) type RunId = u64;

#[derive(Clone)]
pub(crate) struct Run<T = Arc<Table>> {
    pub id: RunId,
    pub level: usize,
    /// A compaction has begun to merge it with the run under it. The next open goes on with that.
    pub merges_down: bool,
    pub tables: Arc<[T]>,
}

impl<T: Described> Run<T> {
    /// It takes its first table's number for its id, since no other run starts with that.
    pub fn new(level: usize, tables: Vec<T>) -> Self {
        Self {
            id: tables.first().map_or(0, |table| table.meta().number),
            level,
            merges_down: false,
            tables: tables.into(),
        }
    }

    /// Whether its tables ascend without overlap, as they must.
    pub fn is_in_order(&self) -> bool {
        let mut pairs = self.tables.array_windows();
        pairs.all(|[a, b]| a.meta().largest_key < b.meta().smallest_key)
    }

    pub fn metas(&self) -> impl Iterator<Item = &TableMeta> {
        self.tables.iter().map(T::meta)
    }

    pub fn entries(&self) -> u64 {
        self.entries_around(&KeyRange::default())
    }

    /// The entries of the tables that meet `range`.
    pub fn entries_around(&self, range: &KeyRange) -> u64 {
        let metas = self.tables[self.overlapping(range)].iter().map(T::meta);
        metas.map(|meta| meta.untrimmed(meta.entries)).sum()
    }

    /// The size of its files.
    pub fn bytes(&self) -> u64 {
        table::total_bytes(&self.tables)
    }

    /// The tables whose key ranges meet `range`.
    pub fn overlapping(&self, range: &KeyRange) -> Range<usize> {
        let is_before = |table: &T| range.starts_after(&table.meta().largest_key);
        let is_reached = |table: &T| !range.ends_before(&table.meta().smallest_key);
        let start = self.tables.partition_point(is_before);
        start..start + self.tables[start..].partition_point(is_reached)
    }

    /// The table whose key range holds `key`.
    pub fn table_for(&self, key: &[u8]) -> Option<&T> {
        let before = self
            .tables
            .partition_point(|table| &table.meta().largest_key[..] < key);
        let table = self.tables.get(before)?;
        (&table.meta().smallest_key[..] <= key).then_some(table)
    }
}

/// Whether any table of `runs` meets `range`.
pub(crate) fn any_overlap<T: Described>(runs: &[Run<T>], range: &KeyRange) -> bool {
    runs.iter().any(|run| !run.overlapping(range).is_empty())
}

/// Drops empty runs, and numbers the levels. Only the runs above every merged one are in level 0.
pub(crate) fn renumber<T>(runs: &mut Vec<Run<T>>) {
    runs.retain(|run| !run.tables.is_empty());
    for (run, level) in runs.iter_mut().skip_while(|run| run.level == 0).zip(1..) {
        run.level = level;
    }
}

/// How many of `runs` are in level 0.
pub(crate) fn level0_len<T>(runs: &[Run<T>]) -> usize {
    runs.partition_point(|run| run.level == 0)
}
