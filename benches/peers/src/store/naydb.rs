//! naydb, with its default options.

use std::path::Path;

use anyhow::Result;
use naydb::{Db, Options, ReadMode};

use super::{Session, Store};
use crate::data::{Answers, Dataset, digest};

pub fn open(dir: &Path) -> Result<Box<dyn Store>> {
    Ok(Box::new(Db::open(dir)?))
}

/// Opens naydb without memory maps, with a cache as large as the peers'.
pub fn open_pread(dir: &Path, data: &Dataset) -> Result<Box<dyn Store>> {
    let options = Options::new()
        .read_mode(ReadMode::Pread)
        .cache_bytes(data.cache_bytes());
    Ok(Box::new(options.open(dir)?))
}

impl Store for Db {
    fn session(&self) -> Result<Box<dyn Session + '_>> {
        Ok(Box::new(NaydbSession(self)))
    }

    fn settle(&self) -> Result<()> {
        Ok(self.wait_for_compaction()?)
    }

    fn flush(&self) -> Result<()> {
        Ok(naydb::Keyspace::flush(self)?)
    }
}

struct NaydbSession<'a>(&'a Db);

impl Session for NaydbSession<'_> {
    fn get(&mut self, key: &[u8]) -> Result<Option<u64>> {
        Ok(self.0.get(key)?.map(|value| digest(&value)))
    }

    fn scan(&mut self, start: &[u8], rows: usize) -> Result<Answers> {
        let mut answers = Answers::default();
        for row in self.0.range(start..).take(rows) {
            let (key, value) = row?;
            answers.push_row(&key, &value);
        }
        Ok(answers)
    }

    fn multi_get(&mut self, keys: &[&[u8]]) -> Result<Answers> {
        let mut answers = Answers::default();
        for value in self.0.multi_get(keys)?.iter().flatten() {
            answers.push(digest(value));
        }
        Ok(answers)
    }

    fn put(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        Ok(self.0.put(key, value)?)
    }
}
