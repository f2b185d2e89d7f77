//! A sorted run: tables in key order that do not overlap.

mod cursor;
mod writer;

use std::ops::Range;
use std::sync::Arc;

pub(crate) use self::cursor::RunCursor;
pub(crate) use self::writer::RunWriter;
use crate::base::range::KeyRange;
use crate::table::{Table, TableMeta};

#[derive(Clone)]
pub(crate) struct Run {
    pub level: usize,
    pub tables: Arc<[Arc<Table>]>,
}

impl Run {
    pub fn sum(&self, measure: impl Fn(&TableMeta) -> u64) -> u64 {
        self.tables.iter().map(|table| measure(&table.meta)).sum()
    }

    pub fn entries(&self) -> u64 {
        self.sum(|meta| meta.entries)
    }

    pub fn bytes(&self) -> u64 {
        self.sum(|meta| meta.bytes)
    }

    /// The tables whose key ranges meet `range`.
    pub fn overlapping(&self, range: &KeyRange) -> Range<usize> {
        let start = self
            .tables
            .partition_point(|table| range.starts_after(&table.meta.largest_key));
        start
            ..start
                + self.tables[start..]
                    .partition_point(|table| !range.ends_before(&table.meta.smallest_key))
    }

    pub fn slice(&self, tables: Range<usize>) -> Self {
        Self {
            level: self.level,
            tables: self.tables[tables].into(),
        }
    }
}
