//! Writes sorted entries into new tables.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::base::entry::{Encoding, Entry, SeqNo};
use crate::base::error::{Malformed, Result};
use crate::fs::{Directory, FileName, OutFile};
use crate::table::{Table, TableBuilder, TableCache, TableMeta, TableSettings};

/// Small tables are synced in groups of this many, since the file system then commits its journal
/// once for the group.
const MAX_UNSYNCED_FILES: usize = 16;

/// Where a store's new files go, and their numbers.
pub(crate) struct NewFiles {
    pub store_id: u64,
    dir: Directory,
    pub cache: Arc<TableCache>,
    next_number: AtomicU64,
}

impl NewFiles {
    pub fn new(dir: &Directory, cache: Arc<TableCache>, store_id: u64, next_number: u64) -> Self {
        Self {
            store_id,
            dir: dir.clone(),
            cache,
            next_number: AtomicU64::new(next_number),
        }
    }

    pub fn take_number(&self) -> u64 {
        self.next_number.fetch_add(1, Relaxed)
    }

    pub fn next_number(&self) -> u64 {
        self.next_number.load(Relaxed)
    }

    /// The tables of `run`, with the number `seq` for all their entries.
    pub fn run_at(&self, run: Vec<TableMeta>, seq: SeqNo) -> Vec<Arc<Table>> {
        let mut tables = Vec::new();
        for mut meta in run {
            (meta.base_seq, meta.min_seq, meta.max_seq) = (seq, seq, seq);
            tables.push(Table::new(meta, &self.cache));
        }
        tables
    }

    /// A table ends once it has `table_bytes`.
    pub fn output(&self, table_bytes: u64) -> Output<'_> {
        Output {
            files: self,
            table_bytes,
            builder: None,
            run: Vec::new(),
            unsynced: Vec::new(),
            created: Vec::new(),
            finished_bytes: 0,
        }
    }
}

/// The tables that one job writes, run after run. If it is dropped unfinished, it removes them.
pub(crate) struct Output<'a> {
    files: &'a NewFiles,
    table_bytes: u64,
    builder: Option<TableBuilder>,
    /// The finished tables of the run being written.
    run: Vec<TableMeta>,
    unsynced: Vec<OutFile>,
    created: Vec<u64>,
    finished_bytes: u64,
}

impl Output<'_> {
    /// How much it has been given so far.
    #[inline]
    pub fn bytes(&self) -> u64 {
        self.finished_bytes + self.builder.as_ref().map_or(0, TableBuilder::size)
    }

    /// Whether the next key would start a new table.
    #[inline]
    pub fn is_between_tables(&self) -> bool {
        self.builder
            .as_ref()
            .is_none_or(|table| table.size() >= self.table_bytes)
    }

    /// The last key that it was given, until that table is ended.
    #[inline]
    pub fn last_key(&self) -> Option<&[u8]> {
        self.builder.as_ref()?.last_key()
    }

    /// Adds the next entry of the run. `settings` apply if it starts a table.
    #[inline]
    pub fn add(&mut self, entry: Entry<'_>, settings: &TableSettings) -> Result<()> {
        self.add_encoded(entry, Encoding::Raw, settings)
    }

    /// The same for a value that is stored as a table with the dictionary of `settings` would store it.
    #[inline]
    pub fn add_encoded(
        &mut self,
        entry: Entry<'_>,
        encoding: Encoding,
        settings: &TableSettings,
    ) -> Result<()> {
        if let Some(table) = &mut self.builder {
            let order = table.last_key().cmp(&Some(entry.key));
            // An input can be out of order under good checksums, and would make a useless table.
            if order.is_gt() {
                let name = FileName::Table(self.created[self.created.len() - 1]);
                let problem = Malformed("the keys to be written are out of order");
                return Err(problem.at(&self.files.dir.path_of(name), table.size()));
            }
            // One key's versions stay in one table, or a compaction could take only the newer.
            if table.size() < self.table_bytes || order.is_eq() {
                return table.add(entry, encoding);
            }
        }
        self.end_table()?;
        let number = self.files.take_number();
        let file = self.files.dir.create(FileName::Table(number))?;
        self.created.push(number);
        let policies = self.files.cache.policies.clone();
        let table = TableBuilder::new(
            file,
            self.files.store_id,
            number,
            settings.clone(),
            policies,
        );
        self.builder.insert(table).add(entry, encoding)
    }

    pub fn end_table(&mut self) -> Result<()> {
        if let Some(table) = self.builder.take() {
            let (meta, file) = table.finish()?;
            self.finished_bytes += meta.bytes;
            self.run.push(meta);
            self.unsynced.push(file);
        }
        if self.unsynced.len() >= MAX_UNSYNCED_FILES {
            self.sync()?;
        }
        Ok(())
    }

    /// Returns the run's tables, already open so that no reader pays for that.
    pub fn end_run(&mut self) -> Result<Vec<Arc<Table>>> {
        self.end_table()?;
        let mut tables = Vec::new();
        for meta in self.run.drain(..) {
            let table = Table::new(meta, &self.files.cache);
            table.file.reader()?;
            tables.push(table);
        }
        Ok(tables)
    }

    /// Returns the run's ended tables, for [`NewFiles::run_at`].
    pub fn take_run(&mut self) -> Vec<TableMeta> {
        mem::take(&mut self.run)
    }

    /// Writes `entries` as one table, however many they are, unless there are none.
    pub fn one_table<'e>(
        &mut self,
        mut entries: impl Iterator<Item = Entry<'e>>,
        settings: &TableSettings,
    ) -> Result<Option<Arc<Table>>> {
        let table_bytes = mem::replace(&mut self.table_bytes, u64::MAX);
        let added = entries.try_for_each(|entry| self.add(entry, settings));
        self.table_bytes = table_bytes;
        added?;
        Ok(self.end_run()?.pop())
    }

    /// Makes the tables' bytes durable. From here on, the caller must list or remove the files.
    pub fn finish(mut self) -> Result<()> {
        debug_assert!(self.builder.is_none() && self.run.is_empty());
        self.sync()?;
        self.created.clear();
        Ok(())
    }

    pub fn sync(&mut self) -> Result<()> {
        self.unsynced.drain(..).try_for_each(|file| file.sync())
    }
}

impl Drop for Output<'_> {
    fn drop(&mut self) {
        self.builder = None;
        self.unsynced.clear();
        for &number in &self.created {
            self.files.dir.discard(FileName::Table(number));
        }
    }
}
