//! Walks the entries of a run: record by record, block by block, table by table.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::Run;
use crate::base::counters::Counters;
use crate::base::cursor::{Cursor, Direction, Merge};
use crate::base::error::{Decoded, Result};
use crate::base::key::{Entry, SeqNo};
use crate::base::prefetch;
use crate::base::range::KeyRange;
use crate::table::block::Block;
use crate::table::{PAGE_BYTES, Table};

/// Read-ahead starts after this many blocks, so that a short scan makes no system call. It then
/// doubles up to the maximum.
const MIN_READ_AHEAD_BLOCKS: usize = 8;
const MAX_READ_AHEAD_BLOCKS: usize = 512;

const PREFETCH_BYTES: usize = 192;

pub(crate) struct RunCursor {
    run: Arc<[Arc<Table>]>,
    direction: Direction,
    /// A user's scan is counted and fills the cache; a compaction does neither.
    counters: Option<Arc<Counters>>,
    /// What is still to come: tables of the run, blocks of the table, records of the block.
    tables: Range<usize>,
    blocks: Range<usize>,
    records: Range<usize>,
    table: usize,
    block_index: usize,
    /// `None` past the end.
    block: Option<Block<Bytes>>,
    blocks_read: usize,
    blocks_until_hint: usize,
    /// How much of the next block has been asked for.
    prefetched: usize,
    key: Vec<u8>,
    seq: SeqNo,
    value: Option<Range<usize>>,
}

impl RunCursor {
    /// Walks `tables` of `run` from the near end of `range`. It does not stop at the far end.
    pub fn new(
        run: &Run,
        tables: Range<usize>,
        range: &KeyRange,
        direction: Direction,
        counters: Option<Arc<Counters>>,
    ) -> Result<Self> {
        let mut cursor = Self {
            run: run.tables.clone(),
            direction,
            counters,
            tables,
            blocks: 0..0,
            records: 0..0,
            table: 0,
            block_index: 0,
            block: None,
            blocks_read: 0,
            blocks_until_hint: MIN_READ_AHEAD_BLOCKS,
            prefetched: 0,
            key: Vec::new(),
            seq: 0,
            value: None,
        };
        let bound = match direction {
            Direction::Forward => Some(&range.start[..]),
            Direction::Backward => range.end.as_deref(),
        };
        cursor.next_block(bound)?;
        cursor.advance()?;
        Ok(cursor)
    }

    /// All entries of `runs`, forwards, without filling the cache.
    pub fn merge(runs: &[Run]) -> Result<Merge<Self>> {
        let (all, direction) = (KeyRange::default(), Direction::Forward);
        let open = |run: &Run| Self::new(run, 0..run.tables.len(), &all, direction, None);
        Ok(Merge::new(
            runs.iter().map(open).collect::<Result<_>>()?,
            direction,
        ))
    }

    /// Moves to the next block, passing over whatever lies before `bound` in our direction.
    fn next_block(&mut self, bound: Option<&[u8]>) -> Result<()> {
        self.block = None;
        if self.blocks.is_empty() {
            let Some(table) = take(&mut self.tables, self.direction) else {
                return Ok(());
            };
            let reader = self.run[table].reader()?;
            self.table = table;
            self.blocks = match (bound.map(|key| reader.block_for(key)), self.direction) {
                (None, _) => 0..reader.blocks(),
                (Some(block), Direction::Forward) => block..reader.blocks(),
                (Some(block), Direction::Backward) => 0..block + 1,
            };
        }
        self.hint()?;
        let Some(index) = take(&mut self.blocks, self.direction) else {
            return Ok(());
        };
        let reader = self.run[self.table].reader()?;
        let block = reader.whole_block(index, self.counters.is_some())?;
        let before = bound.map(|key| block.count_before(key)).transpose();
        self.records = match (
            before.map_err(|problem| reader.damage(index, problem))?,
            self.direction,
        ) {
            (None, _) => 0..block.count(),
            (Some(before), Direction::Forward) => before..block.count(),
            (Some(before), Direction::Backward) => 0..before,
        };
        (self.block, self.block_index, self.prefetched) = (Some(block), index, 0);
        if let Some(counters) = &self.counters {
            counters.local().scan_blocks_read.add(1);
        }
        Ok(())
    }

    /// Table files are opened for random access, so a long walk does its own read-ahead.
    fn hint(&mut self) -> Result<()> {
        if self.blocks_until_hint == 0 {
            let count = self
                .blocks_read
                .min(MAX_READ_AHEAD_BLOCKS)
                .min(self.blocks.len());
            self.run[self.table]
                .reader()?
                .read_ahead(match self.direction {
                    Direction::Forward => self.blocks.start..self.blocks.start + count,
                    Direction::Backward => self.blocks.end - count..self.blocks.end,
                });
            self.blocks_until_hint = count;
        }
        self.blocks_until_hint -= 1;
        self.blocks_read += 1;
        Ok(())
    }

    #[inline]
    fn load(&mut self, index: usize) -> Decoded<()> {
        if let Some(block) = &self.block {
            let record = block.record(index)?;
            self.key.clear();
            self.key.extend_from_slice(record.head);
            self.key.extend_from_slice(record.suffix);
            (self.seq, self.value) = (record.seq, record.value);
            // In a mapped file the next block follows this one, but on another page, where the
            // CPU's own prefetcher stops. So each record fetches its share of that page.
            if self.direction == Direction::Forward && self.prefetched < PAGE_BYTES as usize {
                let next_block = block.bytes().as_ptr_range().end;
                prefetch::lines(next_block.wrapping_add(self.prefetched), PREFETCH_BYTES);
                self.prefetched += PREFETCH_BYTES;
            }
        }
        Ok(())
    }
}

impl Cursor for RunCursor {
    #[inline]
    fn entry(&self) -> Option<Entry<'_>> {
        let block = self.block.as_ref()?.bytes();
        Some(Entry {
            key: &self.key,
            seq: self.seq,
            value: self.value.clone().map(|value| &block[value]),
        })
    }

    #[inline]
    fn advance(&mut self) -> Result<()> {
        while self.block.is_some() {
            match take(&mut self.records, self.direction).map(|index| self.load(index)) {
                Some(Ok(())) => break,
                Some(Err(problem)) => {
                    return Err(self.run[self.table]
                        .reader()?
                        .damage(self.block_index, problem));
                }
                None => self.next_block(None)?,
            }
        }
        Ok(())
    }
}

#[inline]
fn take(remaining: &mut Range<usize>, direction: Direction) -> Option<usize> {
    match direction {
        Direction::Forward => remaining.next(),
        Direction::Backward => remaining.next_back(),
    }
}
