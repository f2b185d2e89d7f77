//! What a store's tables share: the cache of records and blocks, open files, and dictionaries.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use quick_cache::sync::Cache;

use super::filter::Policies;
use super::tokens::Dictionary;
use crate::base::error::Result;
use crate::base::options::{Options, ReadMode};
use crate::fs::{Directory, FileName, InFile};
use crate::structures::byte_cache::ByteCache;

/// How a store's tables reach their bytes, and the code of their filters.
pub(crate) struct TableCache {
    dir: Directory,
    read_mode: ReadMode,
    pub items: ByteCache,
    files: Cache<u64, Arc<InFile>>,
    /// By id.
    dictionaries: Mutex<HashMap<u64, Weak<Dictionary>>>,
    pub policies: Arc<Policies>,
}

impl TableCache {
    pub fn new(dir: &Directory, options: &Options) -> Arc<Self> {
        Arc::new(Self {
            dir: dir.clone(),
            read_mode: options.read_mode,
            items: ByteCache::new(options.cache_bytes),
            files: Cache::new(options.max_open_files),
            dictionaries: Mutex::default(),
            policies: Arc::new(Policies::new(&options.policies)),
        })
    }

    pub(super) fn path_of(&self, number: u64) -> PathBuf {
        self.dir.path_of(FileName::Table(number))
    }

    /// The one copy in memory of a dictionary that a table has just loaded.
    pub(super) fn share(&self, loaded: Dictionary) -> Arc<Dictionary> {
        let mut dictionaries = self.dictionaries.lock();
        dictionaries
            .get(&loaded.id)
            .and_then(Weak::upgrade)
            .unwrap_or_else(|| {
                let loaded = Arc::new(loaded);
                dictionaries.retain(|_, it| it.strong_count() > 0);
                dictionaries.insert(loaded.id, Arc::downgrade(&loaded));
                loaded
            })
    }

    pub(super) fn open_file(&self, number: u64) -> Result<Arc<InFile>> {
        let name = FileName::Table(number);
        self.dir.open_file(name, self.read_mode).map(Arc::new)
    }

    /// A descriptor for a table that is not mapped.
    pub(super) fn cached_file(&self, number: u64) -> Result<Arc<InFile>> {
        self.files.get_or_insert_with(&number, || {
            let name = FileName::Table(number);
            self.dir.open_file(name, ReadMode::Pread).map(Arc::new)
        })
    }

    pub(super) fn delete_file(&self, number: u64) {
        self.files.remove(&number);
        self.dir.discard(FileName::Table(number));
    }
}
