//! RocksDB.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use naydb_bench::script::{Answers, Session, Visit, digest};
use rocksdb::perf::{PerfStatsLevel, set_perf_stats};
use rocksdb::{
    BlockBasedOptions, Cache, DB, DBCompressionType, DBRawIterator, DEFAULT_COLUMN_FAMILY_NAME,
    DataBlockIndexType, Options, ReadOptions, WaitForCompactOptions, WriteOptions,
};

use super::{AnySession, FILTER_BITS, MEMTABLE_BYTES, Store, Tuning};

const BLOCK_BYTES: usize = 4096;
/// Values from this size up go into blob files. It is fjall's default for the same choice.
const MIN_BLOB_BYTES: u64 = 1024;

pub fn open(dir: &Path, tuning: Tuning, cache_bytes: usize) -> Result<Box<dyn Store>> {
    let mut table = BlockBasedOptions::default();
    table.set_bloom_filter(FILTER_BITS.into(), false);
    table.set_block_cache(&Cache::new_hyper_clock_cache(cache_bytes, BLOCK_BYTES));
    let mut options = match tuning {
        Tuning::Lookups | Tuning::Pread => for_lookups(table)?,
        Tuning::Writes | Tuning::LargeValues => for_writes(&table),
    };
    if tuning == Tuning::LargeValues {
        options.set_enable_blob_files(true);
        options.set_min_blob_size(MIN_BLOB_BYTES);
    }
    options.create_if_missing(true);
    options.set_compression_type(DBCompressionType::None);
    options.set_write_buffer_size(MEMTABLE_BYTES);
    options.set_allow_concurrent_memtable_write(false);
    options.increase_parallelism(std::thread::available_parallelism()?.get().max(2) as i32);

    // Batched gets need a handle to the column family, which only opening it by name gives.
    let families = [(DEFAULT_COLUMN_FAMILY_NAME, options.clone())];
    Ok(Box::new(DB::open_cf_with_opts(&options, dir, families)?))
}

fn for_lookups(mut table: BlockBasedOptions) -> Result<Options> {
    table.set_data_block_index_type(DataBlockIndexType::BinaryAndHash);
    table.set_block_restart_interval(4);
    let mut options = Options::default();
    options.set_block_based_table_factory(&table);
    options.set_memtable_whole_key_filtering(true);
    options.set_memtable_prefix_bloom_ratio(0.02);
    // Aligned blocks make a cold get read one page, not two. Without read-ahead, an iterator
    // over cached blocks leaves the device alone.
    Ok(options.get_options_from_string(
        "block_based_table_factory={block_align=true;max_auto_readahead_size=0}",
    )?)
}

fn for_writes(table: &BlockBasedOptions) -> Options {
    let mut options = Options::default();
    options.set_block_based_table_factory(table);
    // With the default of two memtables, one slow flush stops the writer.
    options.set_max_write_buffer_number(4);
    // Compacts a table early if half of any 10,000 entries in a row are tombstones.
    options.add_compact_on_deletion_collector_factory(10_000, 5_000, 0.0);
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
    fn session(&self) -> Result<AnySession<'_>> {
        // Each thread counts its own steps unless told not to, which costs it a few percent.
        set_perf_stats(PerfStatsLevel::Disable);
        Ok(Box::new(RocksSession {
            db: self,
            read: ReadOptions::default(),
            write: WriteOptions::default(),
            cursor: None,
            has_written: false,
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
    /// Dear to make, so it is kept, and refreshed after a write.
    cursor: Option<DBRawIterator<'a>>,
    has_written: bool,
}

impl Session for RocksSession<'_> {
    type Error = anyhow::Error;

    fn get(&mut self, key: &[u8]) -> Result<Option<u64>> {
        Ok(self
            .db
            .get_pinned_opt(key, &self.read)?
            .map(|value| digest(&value)))
    }

    fn scan(&mut self, start: &[u8], rows: usize, visit: Visit) -> Result<()> {
        let cursor = match &mut self.cursor {
            Some(cursor) if self.has_written => {
                cursor.refresh()?;
                cursor
            }
            cursor => cursor.get_or_insert_with(|| self.db.raw_iterator()),
        };
        self.has_written = false;
        cursor.seek(start);
        let mut left = rows;
        while let Some((key, value)) = cursor.item() {
            visit(key, value);
            left -= 1;
            if left == 0 {
                break;
            }
            cursor.next();
        }
        Ok(cursor.status()?)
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
        self.has_written = true;
        Ok(self.db.put_opt(key, value, &self.write)?)
    }

    fn delete(&mut self, key: &[u8]) -> Result<()> {
        self.has_written = true;
        Ok(self.db.delete_opt(key, &self.write)?)
    }
}
