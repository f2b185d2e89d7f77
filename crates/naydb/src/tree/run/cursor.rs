//! Walks the entries of a run, table by table.

use std::ops::Range;
use std::sync::Arc;

use super::Run;
use crate::base::clock::Timestamp;
use crate::base::entry::{Encoding, InternalKey};
use crate::base::error::Result;
use crate::base::key::successor;
use crate::base::range::KeyRange;
use crate::structures::counters::Counters;
use crate::structures::cursor::{Cursor, Direction, Entries, Merge};
use crate::structures::range_tombstones::RangeTombstones;
use crate::table::{Table, TableCursor};

pub(crate) struct RunCursor {
    cursor: TableCursor,
    run: Arc<[Arc<Table>]>,
    /// The tables that it may visit, and those still to come.
    tables: Range<usize>,
    ahead: Range<usize>,
    direction: Direction,
}

impl RunCursor {
    /// Walks `tables` of `run`, of which there must be some. A user's scan has `counters`.
    pub fn new(run: &Run, tables: Range<usize>, counters: Option<Arc<Counters>>) -> Self {
        Self {
            cursor: TableCursor::new(run.tables[tables.start].clone(), counters),
            run: run.tables.clone(),
            tables,
            ahead: 0..0,
            direction: Direction::Forward,
        }
    }

    /// The tables of `runs` that meet `range`, merged and at its start. It fills no cache.
    pub fn merge(runs: &[Run], range: &KeyRange) -> Result<Merge<Self>> {
        let mut cursors = Vec::new();
        for run in runs {
            let tables = run.overlapping(range);
            if !tables.is_empty() {
                cursors.push(Self::new(run, tables, None));
            }
        }
        let mut merge = Merge::new(cursors);
        merge.seek(Some(&range.start), Direction::Forward)?;
        Ok(merge)
    }

    /// Whether it walks `run`.
    pub fn walks(&self, run: &Run) -> bool {
        Arc::ptr_eq(&self.run, &run.tables)
    }

    /// The key here, or an error if it is outside its table's range.
    pub fn checked_key(&self) -> Result<Option<&[u8]>> {
        self.cursor.checked_key()
    }

    /// Jumps over the entries from here on that `tombstones` hide, opening no table for that.
    pub fn pass_hidden(&mut self, tombstones: &RangeTombstones) -> Result<()> {
        let (direction, meta) = (self.direction, self.cursor.meta());
        let hidden = |key| tombstones.hidden_range(key, meta.max_seq);
        let Some(mut hidden) = self.key().and_then(|here| hidden(here.key)) else {
            return Ok(());
        };
        // A later table with newer entries ends the jump.
        let mut ahead = self.ahead.clone();
        while let Some(index) = direction.take(&mut ahead) {
            let next = &self.run[index].meta;
            let ends = [&next.smallest_key[..], &next.largest_key[..]];
            let near_end = ends[usize::from(direction == Direction::Backward)];
            if !hidden.contains(near_end) {
                break;
            }
            if next.max_seq > meta.max_seq && !tombstones.hides_all(ends, next.max_seq) {
                match direction {
                    Direction::Forward => hidden.end = Some(near_end.to_vec()),
                    Direction::Backward => hidden.start = successor(near_end),
                }
                break;
            }
        }
        self.seek_past(&hidden, direction)
    }

    /// Moves to the next table that has an entry at or past `bound`.
    fn next_table(&mut self, mut bound: Option<&[u8]>) -> Result<()> {
        while let Some(table) = self.direction.take(&mut self.ahead) {
            self.cursor.set_table(&self.run[table]);
            self.cursor.seek(bound.take(), self.direction)?;
            if self.cursor.key().is_some() {
                break;
            }
        }
        Ok(())
    }
}

impl Entries for RunCursor {
    #[inline(always)]
    fn key(&self) -> Option<InternalKey<'_>> {
        self.cursor.key()
    }

    #[inline(always)]
    fn value(&self) -> Option<&[u8]> {
        self.cursor.value()
    }

    #[inline(always)]
    fn is_value_far(&self) -> bool {
        self.cursor.is_value_far()
    }

    #[inline]
    fn encoded_value(&self, dictionary_id: u64) -> Option<(Encoding, &[u8])> {
        self.cursor.encoded_value(dictionary_id)
    }

    #[inline(always)]
    fn advance_to_new_key(&mut self) -> bool {
        self.cursor.advance_to_new_key()
    }

    fn deadline(&self) -> Option<Timestamp> {
        self.cursor.deadline()
    }

    #[inline(always)]
    fn read_value(&mut self) -> Result<()> {
        self.cursor.read_value()
    }

    #[inline]
    fn advance(&mut self) -> Result<()> {
        self.cursor.advance()?;
        if self.cursor.key().is_none() {
            self.next_table(None)?;
        }
        Ok(())
    }
}

impl Cursor for RunCursor {
    fn seek(&mut self, bound: Option<&[u8]>, direction: Direction) -> Result<()> {
        let Range { start, end } = self.tables;
        let tables = &self.run[start..end];
        self.ahead = match (bound, direction) {
            (None, _) => start..end,
            (Some(key), Direction::Forward) => {
                start + tables.partition_point(|table| &table.meta.largest_key[..] < key)..end
            }
            (Some(key), Direction::Backward) => {
                start..start + tables.partition_point(|table| &table.meta.smallest_key[..] < key)
            }
        };
        self.direction = direction;
        self.cursor.end();
        self.next_table(bound)
    }

    fn end(&mut self) {
        self.ahead = 0..0;
        self.cursor.end();
    }
}
