//! A table: an immutable file of sorted entries that carries its own filter.
//!
//! ```text
//! table  = frame* filter fences footer
//! fences = count:varint (offset_step:varint shared:varint separator_suffix:sized)*
//! ```
//!
//! Zeroes pad frames of small records to page boundaries, and the filter to a cache line. Each
//! block has a fence: its offset, and a short key that sorts after all keys of the blocks before.

pub(crate) mod block;
mod builder;
pub(crate) mod cache;
mod fence_list;
pub(crate) mod fences;
pub(crate) mod filter;
pub(crate) mod footer;
mod reader;

use std::sync::{Arc, OnceLock};

pub(crate) use self::builder::{MAX_PADDING_BYTES, PAGE_BYTES, TableBuilder, TableSettings};
pub(crate) use self::reader::TableReader;
use crate::base::error::{Malformed, Result};
use crate::base::key::SeqNo;
use crate::base::options::FilterKind;
use crate::fs::FileName;
use crate::table::cache::TableCache;

pub(crate) const FOREIGN: Malformed = Malformed("the table belongs to another store");

/// What the manifest knows of a table, so that opening a store reads no table.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct TableMeta {
    pub number: u64,
    /// Random, and in the footer too. It tells the table from another store's of the same number.
    pub id: u64,
    pub bytes: u64,
    pub entries: u64,
    pub tombstones: u64,
    /// The most deleted keys in a row.
    pub tombstone_streak: u64,
    /// Roughly the size of the older versions that were kept for snapshots.
    pub shadowed_bytes: u64,
    pub max_seq: SeqNo,
    pub smallest_key: Vec<u8>,
    pub largest_key: Vec<u8>,
    pub filter: FilterKind,
    pub filter_bytes: u64,
    pub predicted_rate: f64,
    pub prefix_len: usize,
}

impl TableMeta {
    /// Opens the file, if it is the one described.
    pub fn open(&self, cache: &Arc<TableCache>) -> Result<TableReader> {
        let reader = TableReader::open(cache, self.number, self.bytes)?;
        if reader.footer.id != self.id {
            let path = cache.dir.path_of(FileName::Table(self.number));
            return Err(FOREIGN.at(&path, reader.footer.offset));
        }
        Ok(reader)
    }

    pub fn predicted_rate(&self) -> Option<f64> {
        (self.filter != FilterKind::None).then_some(self.predicted_rate)
    }
}

pub(crate) struct Table {
    pub meta: TableMeta,
    cache: Arc<TableCache>,
    reader: OnceLock<TableReader>,
}

impl Table {
    pub fn new(meta: TableMeta, cache: &Arc<TableCache>) -> Arc<Self> {
        Arc::new(Self {
            meta,
            cache: cache.clone(),
            reader: OnceLock::new(),
        })
    }

    /// Opens the file, and verifies its filter and fences, on first use.
    #[inline]
    pub fn reader(&self) -> Result<&TableReader> {
        self.reader.get().map_or_else(|| self.open(), Ok)
    }

    #[inline]
    pub fn reader_if_open(&self) -> Option<&TableReader> {
        self.reader.get()
    }

    #[cold]
    fn open(&self) -> Result<&TableReader> {
        let reader = self.meta.open(&self.cache)?;
        Ok(self.reader.get_or_init(|| reader))
    }

    /// Unmaps the file, then removes it.
    pub fn delete(self) {
        drop(self.reader);
        self.cache.close_file(self.meta.number);
        self.cache.dir.discard(FileName::Table(self.meta.number));
    }
}
