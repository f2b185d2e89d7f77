//! RocksDB, tuned for point lookups.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use rocksdb::{
    BlockBasedOptions, Cache, DB, DBCompressionType, DBRawIterator, DEFAULT_COLUMN_FAMILY_NAME,
    DataBlockIndexType, Options, ReadOptions, WaitForCompactOptions, WriteOptions,
};

use super::{FILTER_BITS, MEMTABLE_BYTES, Session, Store};
use crate::data::{Answers, digest};

const BLOCK_BYTES: usize = 4096;

pub fn open(dir: &Path, cache_bytes: usize) -> Result<Box<dyn Store>> {
    let mut table = BlockBasedOptions::default();
    table.set_block_cache(&Cache::new_hyper_clock_cache(cache_bytes, BLOCK_BYTES));
    table.set_data_block_index_type(DataBlockIndexType::BinaryAndHash);
    table.set_block_restart_interval(4);

    // Aligned blocks make a cold get read one page, not two. Without read-ahead, an iterator
    // over cached blocks leaves the device alone.
    let mut options = common_options(table).get_options_from_string(
        "block_based_table_factory={block_align=true;max_auto_readahead_size=0}",
    )?;
    options.set_memtable_whole_key_filtering(true);
    options.set_memtable_prefix_bloom_ratio(0.02);
    options.set_allow_concurrent_memtable_write(false);
    options.increase_parallelism(std::thread::available_parallelism()?.get().max(2) as i32);

    // Batched gets need a handle to the column family, which only opening it by name gives.
    let families = [(DEFAULT_COLUMN_FAMILY_NAME, options.clone())];
    Ok(Box::new(DB::open_cf_with_opts(&options, dir, families)?))
}

/// Opens RocksDB without the settings that spend disk space on speed.
pub fn open_small(dir: &Path) -> Result<Box<dyn Store>> {
    Ok(Box::new(DB::open(
        &common_options(BlockBasedOptions::default()),
        dir,
    )?))
}

fn common_options(mut table: BlockBasedOptions) -> Options {
    table.set_bloom_filter(FILTER_BITS.into(), false);
    let mut options = Options::default();
    options.create_if_missing(true);
    options.set_block_based_table_factory(&table);
    options.set_compression_type(DBCompressionType::None);
    options.set_write_buffer_size(MEMTABLE_BYTES);
    options
}

/// The version of the library in use, which it tells only in a store's options file.
pub fn linked_version(empty_dir: &Path) -> Result<String> {
    drop(DB::open_default(empty_dir)?);
    for file in fs::read_dir(empty_dir)? {
        let text = fs::read_to_string(file?.path()).unwrap_or_default();
        let mut lines = text.lines();
        if let Some(version) = lines.find_map(|line| line.trim().strip_prefix("rocksdb_version=")) {
            return Ok(version.to_owned());
        }
    }
    Ok("of unknown version".to_owned())
}

impl Store for DB {
    fn session(&self) -> Result<Box<dyn Session + '_>> {
        Ok(Box::new(RocksSession {
            db: self,
            read: ReadOptions::default(),
            write: WriteOptions::default(),
            cursor: None,
        }))
    }

    fn settle(&self) -> Result<()> {
        Ok(self.wait_for_compact(&WaitForCompactOptions::default())?)
    }

    fn flush(&self) -> Result<()> {
        Ok(DB::flush(self)?)
    }
}

struct RocksSession<'a> {
    db: &'a DB,
    read: ReadOptions,
    write: WriteOptions,
    /// Dear to make, so reused until a put leaves it out of date.
    cursor: Option<DBRawIterator<'a>>,
}

impl Session for RocksSession<'_> {
    fn get(&mut self, key: &[u8]) -> Result<Option<u64>> {
        Ok(self
            .db
            .get_pinned_opt(key, &self.read)?
            .map(|value| digest(&value)))
    }

    fn scan(&mut self, start: &[u8], rows: usize) -> Result<Answers> {
        let cursor = self.cursor.get_or_insert_with(|| self.db.raw_iterator());
        let mut answers = Answers::default();
        cursor.seek(start);
        while let Some((key, value)) = cursor.item() {
            answers.push_row(key, value);
            if answers.count == rows as u64 {
                break;
            }
            cursor.next();
        }
        cursor.status()?;
        Ok(answers)
    }

    fn multi_get(&mut self, keys: &[&[u8]]) -> Result<Answers> {
        let family = self
            .db
            .cf_handle(DEFAULT_COLUMN_FAMILY_NAME)
            .context("no default family")?;
        let mut answers = Answers::default();
        for value in self
            .db
            .batched_multi_get_cf_opt(family, keys, false, &self.read)
        {
            if let Some(value) = value? {
                answers.push(digest(&value));
            }
        }
        Ok(answers)
    }

    fn put(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        self.cursor = None;
        Ok(self.db.put_opt(key, value, &self.write)?)
    }
}
