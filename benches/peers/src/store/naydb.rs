//! naydb, with its default options.
//!
//! `store.rs` compiles this file once for each naydb in the build, which it names `library`.

use std::path::Path;

use anyhow::{Context, Result};
use naydb_bench::script::{Answers, Session, Visit, digest};

use super::library::{
    Compression, Cursor, Db, Durability, Keyspace, KeyspaceOptions, Options, ReadMode,
};
use crate::data::Entries;
use crate::store::{AnySession, Setup, Store, Tuning, ZSTD_LEVEL};

/// `compression` takes the place of the default.
pub fn open(dir: &Path, setup: Setup, compression: Option<Compression>) -> Result<Box<dyn Store>> {
    let options = match compression {
        Some(compression) => Options::new().compression(compression),
        None => Options::new(),
    };
    // Tables that are read in place leave the cache empty.
    let options = options.cache_bytes(setup.cache_bytes);
    let options = match setup.tuning {
        Tuning::Pread => options.read_mode(ReadMode::Pread),
        Tuning::Skewed { row_cache_bytes } => options
            .read_mode(ReadMode::Pread)
            .cache_bytes(row_cache_bytes),
        Tuning::AsLoaded => options.auto_compaction(false),
        Tuning::Synced => options.durability(Durability::Synced),
        Tuning::Zstd { block_bytes } => options.default_keyspace(
            KeyspaceOptions::new()
                .compression(Compression::Zstd)
                .compression_level(ZSTD_LEVEL)
                .block_bytes(block_bytes as usize),
        ),
        _ => options,
    };
    Ok(Box::new(Naydb(options.open(dir)?)))
}

struct Naydb(Db);

impl Store for Naydb {
    fn session(&self) -> Result<AnySession<'_>> {
        Ok(Box::new(NaydbSession(&self.0)))
    }

    fn lending_session(&self) -> Result<AnySession<'_>> {
        Ok(Box::new(LendingSession {
            keyspace: &self.0,
            cursor: None,
        }))
    }

    fn first(&self, visit: Visit) -> Result<()> {
        if let Some((key, value)) = self.0.first_key_value()? {
            visit(&key, &value);
        }
        Ok(())
    }

    fn settle(&self) -> Result<()> {
        Ok(self.0.wait_for_compaction()?)
    }

    fn flush(&self) -> Result<()> {
        Ok(self.0.flush()?)
    }

    fn compact(&self) -> Result<()> {
        Ok(self.0.compact()?)
    }

    fn runs(&self) -> Result<u64> {
        Ok(self.0.stats().total().runs)
    }

    fn preload(&self) -> Result<()> {
        Ok(self.0.preload()?)
    }

    fn delete_range(&self, start: &[u8], end: &[u8]) -> Result<()> {
        Ok(self.0.delete_range(start..end)?)
    }

    fn ingest(&self, entries: &Entries) -> Result<()> {
        Ok(self.0.ingest(entries.iter())?)
    }

    fn swap(&self, first: &[u8], second: &[u8]) -> Result<()> {
        let mut tx = self.0.transaction();
        let was_first = tx.get(&self.0, first)?.context("a key is gone")?;
        let was_second = tx.get(&self.0, second)?.context("a key is gone")?;
        tx.put(&self.0, first, was_second);
        tx.put(&self.0, second, was_first);
        Ok(tx.commit()?)
    }
}

struct NaydbSession<'a>(&'a Keyspace);

impl Session for NaydbSession<'_> {
    type Error = anyhow::Error;

    fn get(&mut self, key: &[u8]) -> Result<Option<u64>> {
        Ok(self.0.get(key)?.map(|value| digest(&value)))
    }

    fn scan(&mut self, start: &[u8], rows: usize, visit: Visit) -> Result<()> {
        for row in self.0.range(start..).take(rows) {
            let (key, value) = row?;
            visit(&key, &value);
        }
        Ok(())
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

    fn delete(&mut self, key: &[u8]) -> Result<()> {
        Ok(self.0.delete(key)?)
    }
}

struct LendingSession<'a> {
    keyspace: &'a Keyspace,
    /// Kept for the turn, as the peers keep an iterator or a transaction.
    cursor: Option<Cursor>,
}

impl Session for LendingSession<'_> {
    type Error = anyhow::Error;

    fn get(&mut self, key: &[u8]) -> Result<Option<u64>> {
        Ok(self.keyspace.get_with(key, digest)?)
    }

    fn scan(&mut self, start: &[u8], rows: usize, visit: Visit) -> Result<()> {
        let cursor = self.cursor.get_or_insert_with(|| self.keyspace.cursor());
        let (mut row, mut left) = (cursor.seek(start)?, rows);
        while let Some((key, value)) = row {
            visit(key, value);
            left -= 1;
            if left == 0 {
                break;
            }
            row = cursor.next()?;
        }
        Ok(())
    }
}
