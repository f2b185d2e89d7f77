//! The new store while a repair writes it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::base::error::Result;
use crate::base::options::Options;
use crate::fs::{Directory, FileLock};
use crate::table::cache::TableCache;
use crate::table::{Table, TableMeta};
use crate::tree::filter_bits::{Placement, table_settings};
use crate::tree::manifest::{KeyspaceMeta, Manifest};
use crate::tree::run::RunWriter;
use crate::wal::Log;

/// If it is dropped before its manifest is written, it removes its files.
pub(super) struct Output {
    cache: Arc<TableCache>,
    next_file: AtomicU64,
    is_committed: bool,
    _lock: FileLock,
}

impl Output {
    pub fn create(dir: &Directory) -> Result<Self> {
        dir.create_empty()?;
        Ok(Self {
            _lock: dir.lock(true)?,
            cache: Arc::new(TableCache::new(dir.clone(), &Options::new().cache_bytes(0))),
            next_file: AtomicU64::new(1),
            is_committed: false,
        })
    }

    pub fn new_log(&self) -> Result<Log> {
        Log::create(&self.cache.dir, self.next_file.fetch_add(1, Relaxed))
    }

    pub fn run_writer(&self, keyspace: &KeyspaceMeta, placement: &Placement) -> RunWriter<'_> {
        let settings = table_settings(keyspace.id, &keyspace.options, placement);
        RunWriter::new(
            &self.cache,
            &self.next_file,
            Options::new().table_bytes,
            settings,
        )
    }

    pub fn commit(mut self, manifest: Manifest) -> Result<()> {
        let next_file = self.next_file.load(Relaxed);
        Manifest {
            next_file,
            ..manifest
        }
        .write(&self.cache.dir)?;
        self.is_committed = true;
        Ok(())
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        if !self.is_committed {
            // The manifest sorts before logs and tables, so what is left is never taken for a store.
            let made = self.cache.dir.list().unwrap_or_default().files;
            made.into_iter()
                .for_each(|name| self.cache.dir.discard(name));
        }
    }
}

pub(super) fn metas(tables: &[Arc<Table>]) -> Vec<TableMeta> {
    tables.iter().map(|table| table.meta.clone()).collect()
}
