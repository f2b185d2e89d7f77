//! The cursors that a scan merges: some for each memtable, and one for each run.

use std::ops::Range;

use super::Scope;
use crate::base::cursor::{Cursor, Direction, Entries, Merge};
use crate::base::entry::{Entry, InternalKey};
use crate::base::error::Result;
use crate::base::range::KeyRange;
use crate::memtable::ChunkCursor;
use crate::tree::run::{Run, RunCursor};

const TYPICAL_CHUNKS: usize = 4;

pub(super) enum Source {
    Memtable(ChunkCursor),
    Run(RunCursor),
}

impl Entries for Source {
    #[inline]
    fn key(&self) -> Option<InternalKey<'_>> {
        match self {
            Self::Memtable(cursor) => cursor.key(),
            Self::Run(cursor) => cursor.key(),
        }
    }

    #[inline]
    fn entry(&mut self) -> Result<Option<Entry<'_>>> {
        match self {
            Self::Memtable(cursor) => cursor.entry(),
            Self::Run(cursor) => cursor.entry(),
        }
    }

    #[inline]
    fn has_unread_value(&self) -> bool {
        matches!(self, Self::Run(cursor) if cursor.has_unread_value())
    }

    #[inline]
    fn advance(&mut self) -> Result<()> {
        match self {
            Self::Memtable(cursor) => cursor.advance(),
            Self::Run(cursor) => cursor.advance(),
        }
    }
}

impl Cursor for Source {
    fn seek(&mut self, bound: Option<&[u8]>, direction: Direction) -> Result<()> {
        match self {
            Self::Memtable(cursor) => cursor.seek(bound, direction),
            Self::Run(cursor) => cursor.seek(bound, direction),
        }
    }
}

/// A merge of all that may hold the scan's keys in `range`, at its near end.
pub(super) fn open(scope: &Scope, range: &KeyRange, direction: Direction) -> Result<Merge<Source>> {
    let view = &scope.view;
    let mut sources = Vec::with_capacity(
        view.version.runs().len() + TYPICAL_CHUNKS * view.used_memtables().len(),
    );
    for run in view.version.runs() {
        let tables = tables_to_read(run, range, scope)?;
        if !tables.is_empty() {
            let counters = Some(scope.counters.clone());
            sources.push(Source::Run(RunCursor::new(run, tables, counters)));
        }
    }
    let counts = scope.counters.local();
    counts.add(
        &counts.scan_extra_seeks,
        sources.len().saturating_sub(1) as u64,
    );
    for memtable in view.used_memtables() {
        memtable.cursors(range, scope.seq, |cursor| {
            sources.push(Source::Memtable(cursor))
        });
    }

    let mut merge = Merge::new(sources);
    merge.seek(direction.near_end(range), direction)?;
    Ok(merge)
}

fn tables_to_read(run: &Run, range: &KeyRange, scope: &Scope) -> Result<Range<usize>> {
    let span = &scope.span;
    let tables = run.overlapping(range);
    // If several tables meet a prefix, each starts or ends within it, so each has it.
    if span.is_prefix && tables.len() == 1 {
        let table = run.tables[tables.start].file.reader()?;
        if !table.may_contain_prefix(&span.range.start) {
            let counts = scope.counters.local();
            counts.add(&counts.scan_tables_skipped, 1);
            return Ok(0..0);
        }
    }
    Ok(tables)
}
