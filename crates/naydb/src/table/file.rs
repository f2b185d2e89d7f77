//! A table's file, which is opened on first use.

use std::sync::{Arc, OnceLock};

use super::reader::FOREIGN;
use super::samples::{self, Sample};
use super::{TableCache, TableMeta, TableReader};
use crate::base::entry::SeqNo;
use crate::base::error::Result;
use crate::fs::InFile;

pub(crate) struct TableFile {
    reader: OnceLock<TableReader>,
    pub number: u64,
    id: u64,
    bytes: u64,
    base_seq: SeqNo,
    pub(super) cache: Arc<TableCache>,
    /// A follower opens each file at once, since the writer may remove its name at any time.
    pinned: OnceLock<Arc<InFile>>,
    samples: OnceLock<Box<[Sample]>>,
}

impl TableFile {
    pub fn new(meta: &TableMeta, cache: &Arc<TableCache>) -> Self {
        Self {
            reader: OnceLock::new(),
            number: meta.number,
            id: meta.id,
            bytes: meta.bytes,
            base_seq: meta.base_seq,
            cache: cache.clone(),
            pinned: OnceLock::new(),
            samples: OnceLock::new(),
        }
    }

    /// Opens the file now, and keeps it open.
    pub fn pin(&self) -> Result<&InFile> {
        if let Some(file) = self.pinned() {
            return Ok(file);
        }
        let file = self.cache.open_file(self.number)?;
        Ok(self.pinned.get_or_init(|| file))
    }

    pub fn pinned(&self) -> Option<&Arc<InFile>> {
        self.pinned.get()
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
        let reader = self.read_afresh(&self.cache)?;
        Ok(self.reader.get_or_init(|| reader))
    }

    /// A new reader that uses `cache`, if the file is the one that the manifest describes.
    pub fn read_afresh(&self, cache: &Arc<TableCache>) -> Result<TableReader> {
        let mut reader = TableReader::open(cache, self.number, self.bytes, self.pinned().cloned())?;
        if reader.footer.id != self.id {
            return Err(FOREIGN.at(&cache.path_of(self.number), reader.footer.offset));
        }
        // The manifest overrides the footer, since an ingested table is written before it has a
        // sequence number.
        reader.footer.base_seq = self.base_seq;
        Ok(reader)
    }

    pub fn samples(&self, meta: &TableMeta) -> Result<&[Sample]> {
        if let Some(samples) = self.samples.get() {
            return Ok(samples);
        }
        let samples = samples::draw(self.reader()?, meta)?;
        Ok(self.samples.get_or_init(|| samples))
    }

    /// Unmaps the file, then removes it.
    pub fn delete(self) {
        drop(self.reader);
        self.cache.delete_file(self.number);
    }
}
