//! The new store while a repair writes it.

use std::path::Path;
use std::sync::Arc;

use crate::base::encoding::random_id;
use crate::base::error::Result;
use crate::base::options::Options;
use crate::fs::{Directory, FileLock};
use crate::table::{Table, TableCache, TableMeta};
use crate::tools::destination;
use crate::tree::manifest::Manifest;
use crate::tree::run::{NewFiles, Output, Run};
use crate::wal::Log;

/// If it is dropped before its manifest is written, it removes its files.
pub(super) struct NewStore {
    dir: Directory,
    files: NewFiles,
    is_committed: bool,
    _lock: FileLock,
}

impl NewStore {
    pub fn create(from: &Directory, path: &Path) -> Result<Self> {
        let (dir, _lock) = destination::claim(from, path)?;
        let cache = TableCache::new(&dir, &Options::new().cache_bytes(0));
        Ok(Self {
            _lock,
            files: NewFiles::new(&dir, cache, random_id(), 1),
            dir,
            is_committed: false,
        })
    }

    pub fn new_log(&self) -> Result<Log> {
        Log::create(&self.dir, self.files.take_number(), &Options::new())
    }

    pub fn output(&self) -> Output<'_> {
        self.files.output(Options::new().table_bytes as u64)
    }

    pub fn commit(mut self, manifest: Manifest) -> Result<()> {
        let manifest = Manifest {
            store: Some(self.files.store_id),
            next_file: self.files.next_number(),
            ..manifest
        };
        self.dir.sync()?;
        manifest.write(&self.dir)?;
        self.is_committed = true;
        Ok(())
    }
}

impl Drop for NewStore {
    fn drop(&mut self) {
        if !self.is_committed && Manifest::withdraw(&self.dir).is_ok() {
            let made = self.dir.list().unwrap_or_default().files;
            made.into_iter().for_each(|name| self.dir.discard(name));
        }
    }
}

pub(super) fn run_of(level: usize, tables: &[Arc<Table>]) -> Run {
    // Without its manifest, a store's sequence numbers may start again.
    let renumbered = |table: &Arc<Table>| {
        table.with_meta(TableMeta {
            applied_range_seq: 0,
            ..table.meta.clone()
        })
    };
    Run::new(level, tables.iter().map(renumbered).collect())
}
