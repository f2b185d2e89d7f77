//! Walks the entries of a table: record by record, block by block.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::block::Block;
use super::{PAGE_BYTES, Table, TableMeta, TableReader};
use crate::base::buffer::Buffer;
use crate::base::clock::Timestamp;
use crate::base::entry::{Encoding, InternalKey, Kind, SeqNo};
use crate::base::error::{Decoded, Malformed, Result, ensure};
use crate::base::range::KeyRange;
use crate::structures::counters::Counters;
use crate::structures::cursor::{Cursor, Direction, Entries};
use crate::structures::prefetch;

/// Read-ahead starts after this many blocks, so that a short scan makes no system call. It then
/// doubles up to the maximum.
const MIN_READ_AHEAD_BLOCKS: usize = 8;
const MAX_READ_AHEAD_BLOCKS: usize = 512;

/// How much of the next block each record asks for. See [`prefetch_next_block`].
const PREFETCH_BYTES: usize = 192;

pub(crate) struct TableCursor {
    table: Arc<Table>,
    /// A user's scan is counted and fills the cache; a compaction does neither.
    counters: Option<Arc<Counters>>,
    direction: Direction,
    /// What is still to come: blocks of the table, and records of the block.
    blocks: Range<usize>,
    records: Range<usize>,
    block_index: usize,
    /// `None` at a large entry whose value nobody has asked for.
    block: Option<Block<Bytes>>,
    blocks_read: usize,
    blocks_until_hint: usize,
    /// How much of the next block has been asked for.
    prefetched: usize,
    /// Of the entry here, if there is one.
    seq_and_kind: Option<(SeqNo, Kind)>,
    key: Buffer,
    /// Where its value lies in the block, and in which form.
    stored: Range<usize>,
    encoding: Encoding,
    /// The value, if it is not raw and somebody has asked for it.
    decoded: Buffer,
    is_decoded: bool,
}

impl TableCursor {
    pub fn new(table: Arc<Table>, counters: Option<Arc<Counters>>) -> Self {
        Self {
            table,
            counters,
            direction: Direction::Forward,
            blocks: 0..0,
            records: 0..0,
            block_index: 0,
            block: None,
            blocks_read: 0,
            blocks_until_hint: 0,
            prefetched: 0,
            seq_and_kind: None,
            key: Buffer::default(),
            stored: 0..0,
            encoding: Encoding::Raw,
            decoded: Buffer::default(),
            is_decoded: false,
        }
    }

    /// Goes over to another table, in which it must then seek.
    pub fn set_table(&mut self, table: &Arc<Table>) {
        if !Arc::ptr_eq(&self.table, table) {
            (self.table, self.block) = (table.clone(), None);
        }
    }

    pub fn meta(&self) -> &TableMeta {
        &self.table.meta
    }

    /// Whether `table` has an entry in `range` whose sequence number passes `test`.
    pub fn any_in(
        &mut self,
        table: &Arc<Table>,
        range: &KeyRange,
        test: impl Fn(SeqNo) -> bool,
    ) -> Result<bool> {
        self.set_table(table);
        self.seek(Some(&range.start), Direction::Forward)?;
        while let Some(here) = self.key().filter(|here| !range.ends_before(here.key)) {
            if test(here.seq) {
                return Ok(true);
            }
            self.advance()?;
        }
        Ok(false)
    }

    /// Moves to the entry that `choose` picks, given their count, among those of block `index`.
    /// Returns that count. The cursor has no entry if the one picked lies in a trimmed part.
    pub fn sample(&mut self, index: usize, choose: impl FnOnce(usize) -> usize) -> Result<usize> {
        (self.blocks, self.direction) = (index..index + 1, Direction::Forward);
        self.blocks_until_hint = MIN_READ_AHEAD_BLOCKS;
        self.next_block(None)?;
        let count = self.records.end;
        self.load_record(choose(count))?;
        if self.key.bytes() < &self.table.meta.smallest_key[..] {
            self.end();
        }
        Ok(count)
    }

    /// The key here, or an error if it is outside the range that the manifest gives.
    pub fn checked_key(&self) -> Result<Option<&[u8]>> {
        let key = self.key().map(|here| here.key);
        if key.is_some_and(|key| !self.table.meta.range().contains(key)) {
            let problem = Malformed("a key is out of order");
            return Err(self.reader()?.damage(self.block_index, problem));
        }
        Ok(key)
    }

    fn reader(&self) -> Result<&TableReader> {
        self.table.file.reader()
    }

    /// Moves to the first entry of the next block that has one at or past `bound`.
    fn next_block(&mut self, mut bound: Option<&[u8]>) -> Result<()> {
        self.seq_and_kind = None;
        while let Some(index) = self.direction.take(&mut self.blocks) {
            if self.block_index != index {
                (self.block_index, self.block) = (index, None);
            }
            let large = self.table.file.reader()?.large_entry(index);
            let (count, before) = match large {
                Some(large) => {
                    self.key.set(large.key);
                    self.seq_and_kind = Some((large.seq, large.kind));
                    self.block = None;
                    (1, bound.map(|key| usize::from(large.key < key)))
                }
                None => self.load_block(bound)?,
            };
            self.records = match (before, self.direction) {
                (None, _) => 0..count,
                (Some(before), Direction::Forward) => before..count,
                (Some(before), Direction::Backward) => 0..before,
            };
            if let Some(record) = self.direction.take(&mut self.records) {
                return self.load_record(record);
            }
            (self.seq_and_kind, bound) = (None, None);
        }
        Ok(())
    }

    /// Returns how many records the block has, and how many of them sort before `bound`.
    fn load_block(&mut self, bound: Option<&[u8]>) -> Result<(usize, Option<usize>)> {
        let (reader, index) = (self.table.file.reader()?, self.block_index);
        let block = match self.block.take() {
            Some(block) => block,
            None => {
                let counts = self.counters.as_deref().map(Counters::local);
                if let Some(counts) = counts {
                    counts.add(&counts.scan_blocks_read, 1);
                }
                // Table files are opened for random access, so a long walk reads ahead by itself.
                if self.blocks_until_hint == 0 {
                    let count = self.blocks_read.min(MAX_READ_AHEAD_BLOCKS);
                    let count = count.min(self.blocks.len()) + 1;
                    reader.read_ahead(match self.direction {
                        Direction::Forward => index..index + count,
                        Direction::Backward => index + 1 - count..index + 1,
                    });
                    self.blocks_until_hint = count;
                }
                self.blocks_until_hint -= 1;
                self.blocks_read += 1;
                self.prefetched = 0;
                reader.whole_block(index, counts)?
            }
        };
        let before = bound.map(|key| block.count_before(key)).transpose();
        let before = before.map_err(|problem| reader.damage(index, problem))?;
        Ok((self.block.insert(block).count(), before))
    }

    #[inline]
    fn load_record(&mut self, index: usize) -> Result<()> {
        if let Err(problem) = self.decode(index) {
            return Err(self.reader()?.damage(self.block_index, problem));
        }
        let meta = &self.table.meta;
        if self.direction == Direction::Backward
            && meta.is_trimmed()
            && self.key.bytes() < &meta.smallest_key[..]
        {
            self.end();
        }
        Ok(())
    }

    #[inline]
    fn decode(&mut self, index: usize) -> Decoded<()> {
        if let Some(block) = &self.block {
            let record = block.record(index)?;
            self.key.set(record.head);
            self.key
                .replace_from(record.head.len(), record.suffix, record.suffix.len());
            self.seq_and_kind = Some((record.seq, record.kind));
            (self.stored, self.encoding, self.is_decoded) =
                (record.value_span(), record.encoding, false);
            if self.direction == Direction::Forward {
                prefetch_next_block(block, &mut self.prefetched);
            }
        }
        Ok(())
    }

    fn stored_value(&self) -> Option<&[u8]> {
        self.block.as_ref()?.bytes().get(self.stored.clone())
    }

    #[inline]
    fn decode_value(&mut self) -> Result<()> {
        if let (Some(block), Some((_, kind))) = (&self.block, self.seq_and_kind) {
            let (form, stored) = ((kind, self.encoding), &block.bytes()[self.stored.clone()]);
            let reader = self.table.file.reader()?;
            reader.decode(self.block_index, form, stored, &mut self.decoded)?;
            self.is_decoded = true;
        }
        Ok(())
    }

    #[cold]
    fn load_large_value(&mut self) -> Result<()> {
        self.load_block(None)?;
        self.load_record(0)?;
        let (reader, index) = (self.reader()?, self.block_index);
        ensure(
            reader.large_entry(index).map(|it| it.internal_key()) == self.key(),
            "a large entry is not where it is listed",
        )
        .map_err(|problem| reader.damage(index, problem))
    }
}

/// In a mapped file the next block follows this one, but on another page, where the CPU's own prefetcher
/// stops. So each record fetches its share of that page.
#[inline(always)]
fn prefetch_next_block(block: &Block<Bytes>, prefetched: &mut usize) {
    if *prefetched < PAGE_BYTES as usize {
        let next_block = block.bytes().as_ptr_range().end;
        prefetch::lines(next_block.wrapping_add(*prefetched), PREFETCH_BYTES);
        *prefetched += PREFETCH_BYTES;
    }
}

impl Entries for TableCursor {
    #[inline(always)]
    fn key(&self) -> Option<InternalKey<'_>> {
        let (key, (seq, kind)) = (self.key.bytes(), self.seq_and_kind?);
        Some(InternalKey { key, seq, kind })
    }

    #[inline(always)]
    fn value(&self) -> Option<&[u8]> {
        let block = self.block.as_ref()?;
        match self.encoding {
            Encoding::Raw => block.bytes().get(self.stored.clone()),
            _ => self.is_decoded.then(|| self.decoded.bytes()),
        }
    }

    #[inline(always)]
    fn is_value_far(&self) -> bool {
        self.block.is_none()
    }

    fn encoded_value(&self, dictionary_id: u64) -> Option<(Encoding, &[u8])> {
        let is_shared =
            self.encoding != Encoding::Raw && self.table.meta.dictionary_id == dictionary_id;
        self.stored_value()
            .filter(|_| is_shared)
            .map(|it| (self.encoding, it))
    }

    fn deadline(&self) -> Option<Timestamp> {
        match self.stored_value() {
            Some(value) => self.key()?.with_value(value).deadline(),
            None => self
                .reader()
                .ok()?
                .large_entry(self.block_index)?
                .deadline(),
        }
    }

    #[inline(always)]
    fn read_value(&mut self) -> Result<()> {
        if self.block.is_none() && self.seq_and_kind.is_some() {
            self.load_large_value()?;
        }
        if self.encoding != Encoding::Raw && !self.is_decoded {
            self.decode_value()?;
        }
        Ok(())
    }

    /// It moves only to a record of the short form in this block, since that is the first of its key.
    #[inline(always)]
    fn advance_to_new_key(&mut self) -> bool {
        let Some(block) = self.block.as_ref().filter(|_| !self.records.is_empty()) else {
            return false;
        };
        let Some((fields, start)) = block.short_fields(self.records.start) else {
            return false;
        };
        let (stored, bytes) = (start..start + fields.value_len, block.bytes());
        if stored.end + fields.suffix_len > bytes.len() {
            return false;
        }
        // Keys ascend, so the key before shares at least as much with the block's first key as this one
        // does. The shared bytes are therefore in the buffer already.
        self.key
            .replace_from(fields.shared, &bytes[stored.end..], fields.suffix_len);
        self.seq_and_kind = Some((fields.seq, fields.kind));
        (self.stored, self.encoding, self.is_decoded) = (stored, fields.encoding, false);
        self.records.start += 1;
        prefetch_next_block(block, &mut self.prefetched);
        true
    }

    #[inline]
    fn advance(&mut self) -> Result<()> {
        if self.direction == Direction::Forward && self.advance_to_new_key() {
            return Ok(());
        }
        match self.direction.take(&mut self.records) {
            Some(record) => self.load_record(record),
            None => self.next_block(None),
        }
    }
}

impl Cursor for TableCursor {
    fn seek(&mut self, bound: Option<&[u8]>, direction: Direction) -> Result<()> {
        let trimmed = (self.table.meta.is_trimmed() && direction == Direction::Forward)
            .then(|| self.table.clone());
        let bound = bound.max(trimmed.as_ref().map(|it| &it.meta.smallest_key[..]));
        let reader = self.reader()?;
        self.blocks = match (bound.map(|key| reader.block_for(key)), direction) {
            (None, _) => 0..reader.blocks(),
            (Some(block), Direction::Forward) => block..reader.blocks(),
            (Some(block), Direction::Backward) => 0..block + 1,
        };
        self.direction = direction;
        if bound.is_some() || self.blocks_read == 0 {
            (self.blocks_read, self.blocks_until_hint) = (0, MIN_READ_AHEAD_BLOCKS);
        }
        self.next_block(bound)
    }

    fn end(&mut self) {
        (self.seq_and_kind, self.blocks, self.records) = (None, 0..0, 0..0);
    }
}
