//! Bounded caches of data blocks and of open table files.

use std::sync::Arc;

use quick_cache::Weighter;
use quick_cache::sync::Cache;

use crate::error::Result;
use crate::fs::{Directory, FileName, InFile};
use crate::options::{Options, ReadMode};

/// A table's number and the index of a block in it.
pub(crate) type BlockId = (u64, usize);

/// What the cache spends on each block besides its bytes.
const BLOCK_OVERHEAD_BYTES: u64 = 96;

#[derive(Clone)]
struct ByBytes;

impl Weighter<BlockId, Arc<[u8]>> for ByBytes {
    fn weight(&self, _: &BlockId, block: &Arc<[u8]>) -> u64 {
        block.len() as u64 + BLOCK_OVERHEAD_BYTES
    }
}

/// How a store's tables reach their bytes.
pub(crate) struct TableCache {
    pub dir: Directory,
    pub read_mode: ReadMode,
    blocks: Cache<BlockId, Arc<[u8]>, ByBytes>,
    files: Cache<u64, Arc<InFile>>,
}

impl TableCache {
    pub fn new(dir: Directory, options: &Options) -> Self {
        // The estimate only decides the sharding and how many evicted keys are remembered.
        let expected_blocks = (options.cache_bytes / 4096).clamp(1, 1 << 22);
        Self {
            dir,
            read_mode: options.read_mode,
            blocks: Cache::with_weighter(expected_blocks, options.cache_bytes as u64, ByBytes),
            files: Cache::new(options.max_open_files),
        }
    }

    #[inline]
    pub fn block(&self, id: BlockId) -> Option<Arc<[u8]>> {
        self.blocks.get(&id)
    }

    pub fn keep_block(&self, id: BlockId, block: Arc<[u8]>) {
        self.blocks.insert(id, block);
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
    pub fn forget(&self, number: u64, blocks: usize) {
        self.files.remove(&number);
        if !self.blocks.is_empty() {
            for index in 0..blocks {
                self.blocks.remove(&(number, index));
            }
        }
    }
}
