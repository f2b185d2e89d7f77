//! redb: loaded in one transaction, and read in one transaction a turn.

use std::path::Path;

use anyhow::Result;
use redb::{Database, ReadOnlyTable, ReadableDatabase, ReadableTable, TableDefinition};

use super::{Session, Store};
use crate::data::{Answers, Dataset, digest};

const TABLE: TableDefinition<&[u8], &[u8]> = TableDefinition::new("default");

pub fn open(dir: &Path, cache_bytes: usize) -> Result<Box<dyn Store>> {
    let db = Database::builder()
        .set_cache_size(cache_bytes)
        .create(dir.join("data.redb"))?;
    Ok(Box::new(db))
}

impl Store for Database {
    fn session(&self) -> Result<Box<dyn Session + '_>> {
        Ok(Box::new(self.begin_read()?.open_table(TABLE)?))
    }

    fn load(&self, data: &Dataset) -> Result<()> {
        let txn = self.begin_write()?;
        let mut table = txn.open_table(TABLE)?;
        data.for_each(|key, value| Ok(table.insert(key, value).map(drop)?))?;
        drop(table);
        Ok(txn.commit()?)
    }
}

impl Session for ReadOnlyTable<&[u8], &[u8]> {
    fn get(&mut self, key: &[u8]) -> Result<Option<u64>> {
        Ok(ReadableTable::get(self, key)?.map(|value| digest(value.value())))
    }

    fn scan(&mut self, start: &[u8], rows: usize) -> Result<Answers> {
        let mut answers = Answers::default();
        for row in self.range(start..)?.take(rows) {
            let (key, value) = row?;
            answers.push_row(key.value(), value.value());
        }
        Ok(answers)
    }
}
