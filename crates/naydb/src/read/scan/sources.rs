//! The cursors that a scan merges: some for each memtable, one for each run, and some for a
//! transaction's own writes.

use std::ops::Range;

use super::Scope;
use crate::base::clock::Timestamp;
use crate::base::entry::InternalKey;
use crate::base::error::Result;
use crate::base::range::KeyRange;
use crate::memtable::ChunkCursor;
use crate::read::pending::FIRST_PENDING_SEQ;
use crate::structures::cursor::{Cursor, Direction, Entries};
use crate::structures::range_tombstones::RangeTombstones;
use crate::tree::run::{Run, RunCursor};

const TYPICAL_CHUNKS: usize = 4;

/// A plain tag is quicker to test than one that the compiler hides in a field.
#[repr(u8)]
pub(super) enum Source {
    Memtable(ChunkCursor),
    Run(RunCursor),
}

impl Source {
    /// Whether it holds a transaction's own writes.
    pub fn is_pending(&self) -> bool {
        matches!(self, Self::Memtable(cursor) if cursor.seq >= FIRST_PENDING_SEQ)
    }

    /// Jumps over the entries from here on that `tombstones` are known to hide.
    pub fn pass_hidden(&mut self, tombstones: &RangeTombstones) -> Result<()> {
        match self {
            Self::Memtable(cursor) => cursor.pass_hidden(tombstones),
            Self::Run(cursor) => cursor.pass_hidden(tombstones),
        }
    }
}

impl Entries for Source {
    #[inline(always)]
    fn key(&self) -> Option<InternalKey<'_>> {
        match self {
            Self::Memtable(cursor) => cursor.key(),
            Self::Run(cursor) => cursor.key(),
        }
    }

    #[inline(always)]
    fn value(&self) -> Option<&[u8]> {
        match self {
            Self::Memtable(cursor) => cursor.value(),
            Self::Run(cursor) => cursor.value(),
        }
    }

    fn is_value_far(&self) -> bool {
        matches!(self, Self::Run(cursor) if cursor.is_value_far())
    }

    /// A memtable's cursor gives one version of each key.
    #[inline(always)]
    fn advance_to_new_key(&mut self) -> bool {
        match self {
            Self::Memtable(cursor) => cursor.advance().is_ok(),
            Self::Run(cursor) => cursor.advance_to_new_key(),
        }
    }

    fn deadline(&self) -> Option<Timestamp> {
        match self {
            Self::Memtable(cursor) => cursor.deadline(),
            Self::Run(cursor) => cursor.deadline(),
        }
    }

    #[inline(always)]
    fn read_value(&mut self) -> Result<()> {
        match self {
            Self::Run(cursor) => cursor.read_value(),
            Self::Memtable(_) => Ok(()),
        }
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

    fn end(&mut self) {
        match self {
            Self::Memtable(cursor) => cursor.end(),
            Self::Run(cursor) => cursor.end(),
        }
    }
}

/// All that may hold the scan's keys, runs first.
pub(super) fn open(scope: &Scope) -> Result<Vec<Source>> {
    let (view, range) = (&scope.view, &scope.range);
    let mut sources =
        Vec::with_capacity(view.tree().runs().len() + TYPICAL_CHUNKS * view.used_memtables().len());
    for run in view.tree().runs() {
        let tables = tables_to_read(run, range, scope)?;
        if !tables.is_empty() {
            let counters = Some(scope.counters().clone());
            sources.push(Source::Run(RunCursor::new(run, tables, counters)));
        }
    }
    let stored = view.used_memtables().iter().map(|it| (it, scope.seq));
    let pending = scope.pending.iter().map(|it| (&it.memtable, it.seq));
    for (memtable, seq) in stored.chain(pending) {
        // An old snapshot has no use for a memtable whose first write came after it.
        if memtable.min_seq() <= seq {
            memtable.cursors(range, seq, |cursor| sources.push(Source::Memtable(cursor)));
        }
    }
    Ok(sources)
}

fn tables_to_read(run: &Run, range: &KeyRange, scope: &Scope) -> Result<Range<usize>> {
    let (tables, prefix) = (run.overlapping(range), range.common_prefix());
    // If several tables meet a range, each starts or ends within it, so each has its prefix.
    if tables.len() == 1 && !prefix.is_empty() {
        let table = run.tables[tables.start].file.reader()?;
        if !table.may_contain_prefix(prefix) {
            let counts = scope.counters().local();
            counts.add(&counts.scan_tables_skipped, 1);
            return Ok(0..0);
        }
    }
    Ok(tables)
}
