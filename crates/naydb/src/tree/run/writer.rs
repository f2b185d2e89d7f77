//! Writes sorted entries as a run of new tables.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::base::error::{Malformed, Result};
use crate::base::key::Entry;
use crate::fs::FileName;
use crate::table::cache::TableCache;
use crate::table::{Table, TableBuilder, TableMeta, TableSettings};

/// If it is dropped unfinished, it removes its files.
pub(crate) struct RunWriter<'a> {
    cache: &'a Arc<TableCache>,
    next_file: &'a AtomicU64,
    table_bytes: u64,
    settings: TableSettings,
    builder: Option<TableBuilder>,
    finished: Vec<TableMeta>,
    created: Vec<u64>,
}

impl<'a> RunWriter<'a> {
    pub fn new(
        cache: &'a Arc<TableCache>,
        next_file: &'a AtomicU64,
        table_bytes: usize,
        settings: TableSettings,
    ) -> Self {
        let table_bytes = table_bytes as u64;
        Self {
            cache,
            next_file,
            table_bytes,
            settings,
            builder: None,
            finished: Vec::new(),
            created: Vec::new(),
        }
    }

    pub fn add(&mut self, entry: Entry<'_>) -> Result<()> {
        // An input can be out of order under good checksums, and a table made from it is useless.
        if let (Some(table), Some(&number)) = (&self.builder, self.created.last())
            && table.last_key() > Some(entry.key)
        {
            let path = self.cache.dir.path_of(FileName::Table(number));
            return Err(
                Malformed("the keys to be written are out of order").at(&path, table.size())
            );
        }
        // One key's versions stay in one table, or a compaction could take only the newer.
        let ends_here = |table: &mut TableBuilder| {
            table.size() >= self.table_bytes && table.last_key() != Some(entry.key)
        };
        if let Some(full) = self.builder.take_if(ends_here) {
            self.finished.push(full.finish()?);
        }
        if let Some(builder) = &mut self.builder {
            return builder.add(entry);
        }
        let number = self.next_file.fetch_add(1, Relaxed);
        let builder = self.builder.insert(TableBuilder::create(
            &self.cache.dir,
            number,
            self.settings,
        )?);
        self.created.push(number);
        builder.add(entry)
    }

    /// Returns the tables durable, and already open so that no reader pays for that.
    pub fn finish(mut self) -> Result<Vec<Arc<Table>>> {
        if let Some(last) = self.builder.take() {
            self.finished.push(last.finish()?);
            self.cache.dir.sync()?;
        }
        let tables: Vec<_> = self
            .finished
            .drain(..)
            .map(|meta| Table::new(meta, self.cache))
            .collect();
        tables
            .iter()
            .try_for_each(|table| table.reader().map(drop))?;
        self.created.clear();
        Ok(tables)
    }
}

impl Drop for RunWriter<'_> {
    fn drop(&mut self) {
        self.builder = None;
        self.created
            .iter()
            .for_each(|&number| self.cache.dir.discard(FileName::Table(number)));
    }
}
