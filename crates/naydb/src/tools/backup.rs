//! A backup: a verified copy on a [shelf], which shares files with the last backup there and none with
//! the live store.

mod shelf;

use std::collections::HashSet;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) use self::shelf::prune;
use self::shelf::{Shelf, Shelved};
use super::copy::{CopyProgress, Method, Original, copy_store};
use super::verify::{verify_log, verify_table};
use crate::base::error::{Error, Result};
use crate::base::options::ReadMode;
use crate::engine::store::Store;
use crate::fs::{Directory, FileName};
use crate::table::{TableCache, TableFile};
use crate::tree::manifest::Manifest;
use crate::wal::LogMeta;

pub(crate) fn backup(
    store: &Store,
    shelf: &Path,
    observe: &mut dyn FnMut(CopyProgress),
) -> Result<PathBuf> {
    let mut shelf = Shelf::open_or_create(store, shelf)?;
    let last = shelf.last.take().map(LastBackup::new);
    shelf.add(|to| copy_store(store, to, &Backup { store, last }, observe))
}

struct Backup<'a> {
    store: &'a Store,
    last: Option<LastBackup>,
}

struct LastBackup {
    dir: Directory,
    /// Its files, each with its id and its length. A store that was restored gives out the same numbers
    /// again, and a log grows, so a name alone proves nothing.
    files: HashSet<(FileName, u64, u64)>,
}

impl LastBackup {
    fn new(Shelved { dir, manifest }: Shelved) -> Self {
        let files = files_of(&manifest).collect();
        Self { dir, files }
    }
}

fn files_of(manifest: &Manifest) -> impl Iterator<Item = (FileName, u64, u64)> {
    let tables = manifest.tables().map(|table| &table.meta);
    let logs = manifest.logs.iter();
    tables
        .map(|it| (FileName::Table(it.number), it.id, it.bytes))
        .chain(logs.map(|it| (FileName::Log(it.number), it.id, it.synced_len)))
}

impl Method for Backup<'_> {
    fn link_from(&self, original: &Original<'_>) -> Option<&Directory> {
        let (LastBackup { dir, files }, name) = (self.last.as_ref()?, original.name());
        let file = match original {
            Original::Table(table) => (name, table.meta.id, table.meta.bytes),
            Original::Log { meta, .. } => (name, meta.id, meta.synced_len),
        };
        // A store that was restored by a move or by links has the shelf's own files.
        if !files.contains(&file) || self.store.dir.shares_with(dir, name) {
            return None;
        }
        // Reading the blocks too would make each backup nearly as slow as the first.
        let checked = self.verify(original, dir, false);
        let warn = |error: &Error| log::warn!("a file of the last backup is not reused: {error}");
        checked.inspect_err(warn).is_ok().then_some(dir)
    }

    fn copied_len(&self, log: LogMeta) -> Option<u64> {
        let mut files = self.last.as_ref()?.files.iter();
        let copy = files.find(|it| (it.0, it.1) == (FileName::Log(log.number), log.id))?;
        Some(copy.2)
    }

    fn check(&self, original: &Original<'_>, to: &Directory) -> Result<()> {
        let damage = match self.verify(original, to, true) {
            Err(damage @ Error::Damaged { .. }) => damage,
            checked => return checked,
        };
        // The error should name the file that is at fault.
        match original {
            Original::Table(table) => {
                let cache = self.uncached(&self.store.dir);
                verify_table(&table.file.read_afresh(&cache)?, &table.meta)?;
            }
            Original::Log { meta, file, .. } => verify_log(*meta, file)?,
        }
        let problem = format!("the original is sound, but {damage}");
        let cause = io::Error::new(ErrorKind::InvalidData, problem);
        Err(Error::io(
            "copy",
            &self.store.dir.path_of(original.name()),
            cause,
        ))
    }
}

impl Backup<'_> {
    /// Verifies the file in `dir` that stands for `original`. Of a table, it reads the blocks only if
    /// `with_blocks`.
    fn verify(&self, original: &Original<'_>, dir: &Directory, with_blocks: bool) -> Result<()> {
        match original {
            Original::Table(table) => {
                let cache = self.uncached(dir);
                let file = TableFile::new(&table.meta, &cache);
                file.pin()?;
                let reader = file.read_afresh(&cache)?;
                if with_blocks {
                    verify_table(&reader, &table.meta)?;
                }
                Ok(())
            }
            Original::Log { meta, .. } => {
                verify_log(*meta, &dir.open_file(original.name(), ReadMode::Pread)?)
            }
        }
    }

    /// A shelf is often on a network or a removable disk, where a mapped file could raise a signal.
    fn uncached(&self, dir: &Directory) -> Arc<TableCache> {
        let options = self.store.options.clone().read_mode(ReadMode::Pread);
        TableCache::new(dir, &options.cache_bytes(0).max_open_files(1))
    }
}
