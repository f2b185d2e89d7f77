//! A table: an immutable file of sorted entries that carries its own filter.
//!
//! ```text
//! table = [dictionary_frame] frame* filter fences [large_entries] [dictionary] footer
//! ```
//!
//! A table whose values are [tokens] holds their dictionary at both ends, so that no single damaged
//! place can cost all of its values. Reads use the second copy, and a repair whichever is sound.
//!
//! The first frame of data starts on a 4 KiB page. Unless blocks are compressed, up to 409 zeroes may
//! follow a frame so that the next does too. Zeroes also bring the filter to a multiple of 64. This
//! padding is all that no checksum covers.
//!
//! Each block has a fence: its offset, and a short key that sorts after all keys of the blocks before.

pub(crate) mod block;
mod builder;
mod cache;
pub(crate) mod codec;
mod cursor;
mod fence_list;
mod file;
pub(crate) mod filter;
pub(crate) mod footer;
mod large;
mod meta;
mod prefixes;
mod reader;
mod samples;
pub(crate) mod tokens;

use std::sync::Arc;

pub(crate) use self::builder::{MAX_PADDING_BYTES, TableBuilder, TableSettings};
pub(crate) use self::cache::TableCache;
pub(crate) use self::cursor::TableCursor;
pub(crate) use self::file::TableFile;
pub(crate) use self::meta::{Garbage, TableMeta};
pub(crate) use self::prefixes::Prefixes;
pub(crate) use self::reader::{Copies, FOREIGN, TableReader};
pub(crate) use self::samples::Sample;
use crate::base::entry::SeqNo;
use crate::base::error::Result;
use crate::structures::cursor::{Cursor, Direction, Entries};

pub(crate) const PAGE_BYTES: u64 = 4096;

/// A table as a run holds it. Its description can change, while its file never does.
pub(crate) struct Table {
    pub meta: TableMeta,
    pub file: Arc<TableFile>,
}

impl Table {
    pub fn new(meta: TableMeta, cache: &Arc<TableCache>) -> Arc<Self> {
        let file = Arc::new(TableFile::new(&meta, cache));
        Arc::new(Self { meta, file })
    }

    pub fn with_meta(&self, meta: TableMeta) -> Arc<Self> {
        let file = self.file.clone();
        Arc::new(Self { meta, file })
    }

    /// The sequence numbers of the versions of `key`, newest first. Unlike a lookup, this reads no
    /// large value and is not counted.
    pub fn seqs_of(self: &Arc<Self>, key: &[u8]) -> Result<Vec<SeqNo>> {
        let mut seqs = Vec::new();
        if self.file.reader()?.filter.may_contain(ohbf::hash(key)) {
            let mut cursor = TableCursor::new(self.clone(), None);
            cursor.seek(Some(key), Direction::Forward)?;
            while let Some(version) = cursor.key().filter(|it| it.key == key) {
                seqs.push(version.seq);
                cursor.advance()?;
            }
        }
        Ok(seqs)
    }

    /// Whether lookups do without its filter. This reads no file.
    pub fn has_unknown_filter(&self) -> bool {
        match self.file.reader_if_open() {
            Some(reader) => reader.unknown_filter().is_some(),
            None => self.file.cache.policies.lacks(self.meta.filter),
        }
    }
}

/// A table, or in tests of the compaction policy only its description.
pub(crate) trait Described: Clone {
    fn meta(&self) -> &TableMeta;
}

impl Described for Arc<Table> {
    #[inline]
    fn meta(&self) -> &TableMeta {
        &self.meta
    }
}

/// The size of the files of `tables`.
pub(crate) fn total_bytes<T: Described>(tables: &[T]) -> u64 {
    tables.iter().map(|table| table.meta().bytes).sum()
}
