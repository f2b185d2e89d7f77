//! fjall.

use std::path::Path;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use fjall::config::{
    BloomConstructionPolicy, CompressionPolicy, FilterPolicy, FilterPolicyEntry, HashRatioPolicy,
    PartitioningPolicy, PinningPolicy, RestartIntervalPolicy,
};
use fjall::{
    CompressionType, Database, Keyspace, KeyspaceCreateOptions, KvSeparationOptions,
    OptimisticTxDatabase, PersistMode, Readable,
};
use naydb_bench::script::{Session, Visit, digest};

use super::{AnySession, FILTER_BITS, MEMTABLE_BYTES, RESTART_INTERVAL, Setup, Store, Tuning};
use crate::data::Entries;

/// fjall has no call that waits for compaction, so it counts as settled once seen idle this often
/// in a row, a millisecond apart.
const IDLE_POLLS: u32 = 20;

struct Fjall {
    keyspace: Keyspace,
    db: Database,
    /// The same database, if it was opened for transactions.
    transactional: Option<OptimisticTxDatabase>,
    is_synced: bool,
}

pub fn open(dir: &Path, setup: Setup) -> Result<Box<dyn Store>> {
    let (tuning, cache_bytes) = (setup.tuning, setup.cache_bytes);
    let (db, transactional) = if tuning == Tuning::Transactions {
        let builder = OptimisticTxDatabase::builder(dir).cache_size(cache_bytes as u64);
        let db = builder.journal_compression(CompressionType::None).open()?;
        (db.inner().clone(), Some(db))
    } else {
        let builder = Database::builder(dir).cache_size(cache_bytes as u64);
        let db = builder.journal_compression(CompressionType::None).open()?;
        (db, None)
    };
    Ok(Box::new(Fjall {
        keyspace: db.keyspace("default", || keyspace_options(setup))?,
        db,
        transactional,
        is_synced: tuning == Tuning::Synced,
    }))
}

fn keyspace_options(setup: Setup) -> KeyspaceCreateOptions {
    let tuning = setup.tuning;
    let bloom = FilterPolicyEntry::Bloom(BloomConstructionPolicy::BitsPerKey(FILTER_BITS));
    let compression = match setup.compresses {
        true => CompressionType::Lz4,
        false => CompressionType::None,
    };
    let mut options = KeyspaceCreateOptions::default()
        .max_memtable_size(MEMTABLE_BYTES as u64)
        .data_block_compression_policy(CompressionPolicy::all(compression))
        .filter_policy(FilterPolicy::all(bloom))
        .filter_block_pinning_policy(PinningPolicy::all(true))
        .index_block_pinning_policy(PinningPolicy::all(true))
        .filter_block_partitioning_policy(PartitioningPolicy::all(false))
        .index_block_partitioning_policy(PartitioningPolicy::all(false));
    if tuning.is_for_lookups() {
        options = options
            .data_block_hash_ratio_policy(HashRatioPolicy::all(1.33))
            .data_block_restart_interval_policy(RestartIntervalPolicy::all(RESTART_INTERVAL));
    }
    if tuning == Tuning::LargeValues {
        let blobs = KvSeparationOptions::default().compression(compression);
        options = options.with_kv_separation(Some(blobs));
    }
    options
}

impl Store for Fjall {
    fn session(&self) -> Result<AnySession<'_>> {
        Ok(Box::new(self))
    }

    fn settle(&self) -> Result<()> {
        let mut idle_polls = 0;
        while idle_polls < IDLE_POLLS {
            thread::sleep(Duration::from_millis(1));
            let jobs = self.keyspace.sealed_memtable_count() + self.db.active_compactions();
            idle_polls = if jobs == 0 { idle_polls + 1 } else { 0 };
        }
        Ok(())
    }

    fn flush(&self) -> Result<()> {
        Ok(self.keyspace.rotate_memtable_and_wait()?)
    }

    fn compact(&self) -> Result<()> {
        self.keyspace.major_compact()?;
        self.settle()
    }

    fn ingest(&self, entries: &Entries) -> Result<()> {
        let mut ingestion = self.keyspace.start_ingestion()?;
        for (key, value) in entries.iter() {
            ingestion.write(key, value)?;
        }
        Ok(ingestion.finish()?)
    }

    fn swap(&self, first: &[u8], second: &[u8]) -> Result<()> {
        let db = self.transactional.as_ref();
        let mut tx = db.context("it was not opened for that")?.write_tx()?;
        let was_first = tx.get(&self.keyspace, first)?.context("a key is gone")?;
        let was_second = tx.get(&self.keyspace, second)?.context("a key is gone")?;
        tx.insert(&self.keyspace, first, was_second);
        tx.insert(&self.keyspace, second, was_first);
        Ok(tx.commit()??)
    }
}

impl Session for &Fjall {
    type Error = anyhow::Error;

    fn get(&mut self, key: &[u8]) -> Result<Option<u64>> {
        Ok(self.keyspace.get(key)?.map(|value| digest(&value)))
    }

    fn scan(&mut self, start: &[u8], rows: usize, visit: Visit) -> Result<()> {
        for row in self.keyspace.range(start..).take(rows) {
            let (key, value) = row.into_inner()?;
            visit(&key, &value);
        }
        Ok(())
    }

    fn put(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        self.keyspace.insert(key, value)?;
        if self.is_synced {
            self.db.persist(PersistMode::SyncData)?;
        }
        Ok(())
    }

    fn delete(&mut self, key: &[u8]) -> Result<()> {
        Ok(self.keyspace.remove(key)?)
    }
}
