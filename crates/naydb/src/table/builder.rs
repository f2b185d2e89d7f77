//! Writes one table from sorted entries, keeping only their hashes and the fences in memory.

use super::TableMeta;
use super::fence_list::FenceList;
use super::footer::Footer;
use crate::base::encoding::{FORMAT_VERSION, Salt};
use crate::base::error::Result;
use crate::base::key::{Entry, KeyspaceId};
use crate::base::options::{Compression, FilterKind};
use crate::fs::{Directory, FileName, OutFile};
use crate::table::block::{BlockBuilder, frame};
use crate::table::filter;

pub(crate) const PAGE_BYTES: u64 = 4096;
/// Up to a tenth of a page is given up so that the next block starts on a page boundary, and a
/// cold lookup is one device read. Larger records are packed without gaps.
pub(crate) const MAX_PADDING_BYTES: u64 = PAGE_BYTES / 10;
const CACHE_LINE_BYTES: u64 = 64;
/// Aligned writes of this size let Linux cache the file in huge pages.
const WRITE_BYTES: usize = 2 << 20;

#[derive(Debug, Clone, Copy)]
pub(crate) struct TableSettings {
    pub keyspace: KeyspaceId,
    pub filter: FilterKind,
    pub bits_per_key: f64,
    pub prefix_len: usize,
    pub compression: Compression,
}

pub(crate) struct TableBuilder {
    settings: TableSettings,
    meta: TableMeta,
    file: OutFile,
    written: u64,
    unwritten: Vec<u8>,
    block: BlockBuilder,
    block_limit: usize,
    fences: FenceList,
    /// Of each distinct key and prefix.
    hashes: Vec<u64>,
    tombstones_in_a_row: u64,
}

impl TableBuilder {
    pub fn create(dir: &Directory, number: u64, settings: TableSettings) -> Result<Self> {
        Ok(Self {
            settings,
            meta: TableMeta {
                number,
                id: fastrand::u64(..),
                filter: settings.filter,
                prefix_len: settings.prefix_len,
                ..TableMeta::default()
            },
            file: dir.create(FileName::Table(number))?,
            written: 0,
            unwritten: Vec::new(),
            block: BlockBuilder::default(),
            block_limit: 0,
            fences: FenceList::default(),
            hashes: Vec::new(),
            tombstones_in_a_row: 0,
        })
    }

    /// The size of the data so far.
    pub fn size(&self) -> u64 {
        self.offset() + self.block.size() as u64
    }

    pub fn last_key(&self) -> Option<&[u8]> {
        (self.meta.entries > 0).then_some(&self.meta.largest_key)
    }

    /// Entries must come in order.
    pub fn add(&mut self, entry: Entry<'_>) -> Result<()> {
        let hash = ohbf::hash(entry.key);
        let salt = self.salt();
        if self.block.is_empty() || !self.block.try_add(entry, hash, salt, self.block_limit) {
            self.finish_block()?;
            self.start_block(entry, hash);
        }

        if self.last_key() == Some(entry.key) {
            self.meta.shadowed_bytes += self.block.last_record_len() as u64;
        } else {
            self.hashes.push(hash);
            self.count_streak(entry.value.is_none());
        }
        if let Some(prefix) = entry.key.get(..self.settings.prefix_len)
            && !prefix.is_empty()
            && !self.last_key().is_some_and(|last| last.starts_with(prefix))
        {
            self.hashes.push(ohbf::hash(prefix));
        }
        self.count(entry);
        Ok(())
    }

    /// Writes the filter, fences and footer, and syncs the file.
    pub fn finish(mut self) -> Result<TableMeta> {
        self.finish_block()?;
        self.pad_to(CACHE_LINE_BYTES);
        let filter = filter::build(
            self.settings.filter,
            self.settings.bits_per_key,
            &self.hashes,
        )?;
        let (filter_offset, filter_checksum) = self.append_section(&filter.bytes);
        let (fences_offset, fences_checksum) = self.append_section(&self.fences.encode());
        let footer = Footer {
            filter_offset,
            fences_offset,
            offset: self.offset(),
            keyspace: self.settings.keyspace,
            id: self.meta.id,
            filter_checksum,
            fences_checksum,
            prefix_len: self.settings.prefix_len as u32,
            filter: self.settings.filter,
            filter_probes: filter.probes,
            compression: self.settings.compression,
            version: FORMAT_VERSION,
        };
        self.unwritten.extend(footer.encode(self.meta.number));
        self.file.append(&self.unwritten)?;
        self.file.sync()?;
        let (bytes, filter_bytes) = (self.offset(), filter.bytes.len() as u64);
        Ok(TableMeta {
            bytes,
            filter_bytes,
            predicted_rate: filter.predicted_rate,
            ..self.meta
        })
    }

    fn offset(&self) -> u64 {
        self.written + self.unwritten.len() as u64
    }

    fn salt(&self) -> Salt {
        Salt::new(self.meta.number, self.offset())
    }

    fn pad_to(&mut self, boundary: u64) {
        let padding = self.offset().next_multiple_of(boundary) - self.offset();
        self.unwritten
            .resize(self.unwritten.len() + padding as usize, 0);
    }

    fn append_section(&mut self, bytes: &[u8]) -> (u64, u32) {
        let place = (self.offset(), self.salt().checksum(bytes));
        self.unwritten.extend_from_slice(bytes);
        place
    }

    fn start_block(&mut self, first: Entry<'_>, hash: u64) {
        let paged = self.settings.compression == Compression::None;
        if paged && PAGE_BYTES - self.offset() % PAGE_BYTES <= MAX_PADDING_BYTES {
            self.pad_to(PAGE_BYTES);
        }
        let (offset, salt) = (self.offset(), self.salt());
        self.fences.push(
            offset,
            (self.meta.entries > 0).then_some(&self.meta.largest_key),
            first.key,
        );
        self.block.try_add(first, hash, salt, 0);

        // The block may fill the page in which its first record ends; a larger record is alone.
        let (start, first_size) = (
            offset + frame::HEADER_BYTES as u64,
            self.block.size() as u64,
        );
        let rest_of_page = (start + first_size).next_multiple_of(PAGE_BYTES) - start;
        self.block_limit = if paged && first_size < PAGE_BYTES {
            rest_of_page
        } else {
            PAGE_BYTES
        } as usize;
    }

    fn finish_block(&mut self) -> Result<()> {
        if !self.block.is_empty() {
            let salt = self.salt();
            frame::write(
                &mut self.unwritten,
                &mut self.block,
                self.settings.compression,
                salt,
            );
        }
        let ready = self.unwritten.len() / WRITE_BYTES * WRITE_BYTES;
        if ready > 0 {
            self.file.append(&self.unwritten[..ready])?;
            self.unwritten.drain(..ready);
            self.written += ready as u64;
        }
        Ok(())
    }

    fn count(&mut self, entry: Entry<'_>) {
        let meta = &mut self.meta;
        if meta.entries == 0 {
            meta.smallest_key = entry.key.to_vec();
        }
        entry.key.clone_into(&mut meta.largest_key);
        meta.entries += 1;
        meta.max_seq = meta.max_seq.max(entry.seq);
        meta.tombstones += u64::from(entry.value.is_none());
    }

    fn count_streak(&mut self, is_deleted: bool) {
        self.tombstones_in_a_row = if is_deleted {
            self.tombstones_in_a_row + 1
        } else {
            0
        };
        self.meta.tombstone_streak = self.meta.tombstone_streak.max(self.tombstones_in_a_row);
    }
}
