//! RocksDB, with block-based tables or PlainTable.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use naydb_bench::script::{Answers, Session, Visit, digest};
use rocksdb::perf::{PerfStatsLevel, set_perf_stats};
use rocksdb::{
    BlockBasedOptions, BottommostLevelCompaction, Cache, CompactOptions, DB, DBCompressionType,
    DBRawIterator, DEFAULT_COLUMN_FAMILY_NAME, DataBlockIndexType, KeyEncodingType, Options,
    PlainTableFactoryOptions, ReadOptions, SliceTransform, WaitForCompactOptions, WriteOptions,
};

use super::{
    AnySession, FILTER_BITS, MEMTABLE_BYTES, RESTART_INTERVAL, Setup, Store, Tuning, ZSTD_LEVEL,
};

const BLOCK_BYTES: usize = 4096;
/// Values from this size up go into blob files. It is fjall's default for the same choice.
const MIN_BLOB_BYTES: u64 = 1024;

struct Rocks {
    db: DB,
    is_synced: bool,
}

pub fn open(dir: &Path, setup: Setup) -> Result<Box<dyn Store>> {
    let (tuning, cache_bytes) = (setup.tuning, setup.cache_bytes);
    let mut table = BlockBasedOptions::default();
    table.set_bloom_filter(FILTER_BITS.into(), false);
    table.set_block_cache(&Cache::new_hyper_clock_cache(cache_bytes, BLOCK_BYTES));
    if let Tuning::Zstd { block_bytes } = tuning {
        table.set_block_size(block_bytes as usize);
    }
    let mut options = match tuning.is_for_lookups() {
        true => for_lookups(table, setup)?,
        false => for_writes(&table),
    };
    let compression = match setup.compresses {
        true => DBCompressionType::Lz4,
        false => DBCompressionType::None,
    };
    options.set_compression_type(compression);
    match tuning {
        // Most gets miss the cache, and this saves each of those a system call.
        Tuning::SmallCache => options.set_allow_mmap_reads(true),
        Tuning::Skewed { row_cache_bytes } => {
            options.set_row_cache(&Cache::new_lru_cache(row_cache_bytes));
        }
        Tuning::Size | Tuning::Zstd { .. } => {
            options.set_compression_type(DBCompressionType::Zstd);
            // All but the level are the defaults.
            options.set_compression_options(-14, ZSTD_LEVEL, 0, 0);
        }
        Tuning::LargeValues => {
            options.set_enable_blob_files(true);
            options.set_blob_compression_type(compression);
            options.set_min_blob_size(MIN_BLOB_BYTES);
        }
        _ => {}
    }
    open_with(dir, options, tuning == Tuning::Synced)
}

/// With the whole key as its prefix, each table is a hash table behind a Bloom filter.
pub fn open_plain_table(dir: &Path) -> Result<Box<dyn Store>> {
    let mut options = Options::default();
    options.set_plain_table_factory(&PlainTableFactoryOptions {
        user_key_length: 0,
        bloom_bits_per_key: FILTER_BITS as i32,
        hash_table_ratio: 0.75,
        index_sparseness: 1,
        huge_page_tlb_size: 0,
        encoding_type: KeyEncodingType::Plain,
        full_scan_mode: false,
        store_index_in_file: true,
    });
    options.set_prefix_extractor(SliceTransform::create_noop());
    options.set_allow_mmap_reads(true);
    options.set_compression_type(DBCompressionType::None);
    open_with(dir, options, false)
}

fn open_with(dir: &Path, mut options: Options, is_synced: bool) -> Result<Box<dyn Store>> {
    options.create_if_missing(true);
    options.set_write_buffer_size(MEMTABLE_BYTES);
    options.set_allow_concurrent_memtable_write(false);
    options.increase_parallelism(std::thread::available_parallelism()?.get().max(2) as i32);

    // Batched gets need a handle to the column family, which only opening it by name gives.
    let families = [(DEFAULT_COLUMN_FAMILY_NAME, options.clone())];
    let db = DB::open_cf_with_opts(&options, dir, families)?;
    Ok(Box::new(Rocks { db, is_synced }))
}

fn for_lookups(mut table: BlockBasedOptions, setup: Setup) -> Result<Options> {
    table.set_data_block_index_type(DataBlockIndexType::BinaryAndHash);
    table.set_block_restart_interval(RESTART_INTERVAL.into());
    let mut options = Options::default();
    options.set_block_based_table_factory(&table);
    options.set_memtable_whole_key_filtering(true);
    options.set_memtable_prefix_bloom_ratio(0.02);
    // Aligned blocks make a cold get read one page, not two, but cannot be compressed. Without
    // read-ahead, an iterator over cached blocks leaves the device alone.
    let aligned = !setup.compresses;
    // Interpolation in the indexes whose keys are evenly spread. For random keys it saves a sixth of
    // a hit, and forced on sequential ones it costs over half as much again.
    let search = "index_block_search_type=kAuto;uniform_cv_threshold=0.2";
    Ok(options.get_options_from_string(format!(
        "block_based_table_factory={{block_align={aligned};max_auto_readahead_size=0;{search}}}"
    ))?)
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

/// The version and build of the library in use, which it tells only in a store's own log.
pub fn describe(empty_dir: &Path, crate_version: &str) -> Result<String> {
    drop(DB::open_default(empty_dir)?);
    let log = fs::read_to_string(empty_dir.join("LOG"))?;
    let said = |label| log.lines().find_map(|line| Some(line.split_once(label)?.1));
    let version = said("RocksDB version: ").unwrap_or("of unknown version");
    let build = match said("Fast CRC32 supported: ") {
        Some(answer) if answer.starts_with("Not") => "a portable build, without fast CRC32",
        Some(_) => "built with fast CRC32",
        None => "of unknown build",
    };
    Ok(format!(
        "RocksDB {version} ({build}; crate {crate_version})"
    ))
}

impl Store for Rocks {
    fn session(&self) -> Result<AnySession<'_>> {
        // Each thread counts its own steps unless told not to, which costs it a few percent.
        set_perf_stats(PerfStatsLevel::Disable);
        let mut write = WriteOptions::default();
        write.set_sync(self.is_synced);
        Ok(Box::new(RocksSession {
            db: &self.db,
            read: ReadOptions::default(),
            write,
            cursor: None,
            has_written: false,
        }))
    }

    fn rows(&self) -> Result<u64> {
        // A PlainTable can start at its first key, but not seek to one that it lacks.
        let (mut cursor, mut rows) = (self.db.raw_iterator(), 0);
        cursor.seek_to_first();
        while cursor.valid() {
            rows += 1;
            cursor.next();
        }
        cursor.status()?;
        Ok(rows)
    }

    fn settle(&self) -> Result<()> {
        let options = WaitForCompactOptions::default();
        Ok(self.db.wait_for_compact(&options)?)
    }

    fn flush(&self) -> Result<()> {
        Ok(self.db.flush()?)
    }

    fn compact(&self) -> Result<()> {
        // Rewritten in the last level, keys lose their sequence numbers.
        let mut options = CompactOptions::default();
        options.set_bottommost_level_compaction(BottommostLevelCompaction::Force);
        self.db
            .compact_range_opt(None::<&[u8]>, None::<&[u8]>, &options);
        self.settle()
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
