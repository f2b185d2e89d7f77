//! Bounded caches of data blocks and of open table files.

mod blocks;

use std::sync::Arc;

use quick_cache::sync::Cache;

use self::blocks::BlockCache;
pub(crate) use self::blocks::{CachedBlock, TableBlocks};
use crate::base::error::Result;
use crate::base::options::{Options, ReadMode};
use crate::fs::{Directory, FileName, InFile};

/// How a store's tables reach their bytes.
pub(crate) struct TableCache {
    pub dir: Directory,
    pub read_mode: ReadMode,
    pub blocks: Arc<BlockCache>,
    files: Cache<u64, Arc<InFile>>,
}

impl TableCache {
    pub fn new(dir: Directory, options: &Options) -> Self {
        Self {
            dir,
            read_mode: options.read_mode,
            blocks: BlockCache::new(options.cache_bytes),
            files: Cache::new(options.max_open_files),
        }
    }

    /// A descriptor for a table that is not mapped.
    pub fn file(&self, number: u64) -> Result<Arc<InFile>> {
        self.files.get_or_insert_with(&number, || {
            self.dir
                .open(FileName::Table(number), ReadMode::Pread)
                .map(Arc::new)
        })
    }

    /// Lets go of a table that is about to be deleted.
    pub fn close_file(&self, number: u64) {
        self.files.remove(&number);
    }
}
