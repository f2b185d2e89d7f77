//! fjall. Its `lz4` feature is off, so it compresses nothing.

use std::path::Path;
use std::thread;
use std::time::Duration;

use anyhow::Result;
use fjall::config::{
    BloomConstructionPolicy, FilterPolicy, FilterPolicyEntry, HashRatioPolicy, PartitioningPolicy,
    PinningPolicy,
};
use fjall::{Database, Keyspace, KeyspaceCreateOptions, KvSeparationOptions};
use naydb_bench::script::{Session, Visit, digest};

use super::{AnySession, FILTER_BITS, MEMTABLE_BYTES, Store, Tuning};

/// fjall has no call that waits for compaction, so it counts as settled once seen idle this often
/// in a row, a millisecond apart.
const IDLE_POLLS: u32 = 20;

struct Fjall {
    keyspace: Keyspace,
    db: Database,
}

pub fn open(dir: &Path, tuning: Tuning, cache_bytes: usize) -> Result<Box<dyn Store>> {
    let db = Database::builder(dir)
        .cache_size(cache_bytes as u64)
        .open()?;
    let bloom = FilterPolicyEntry::Bloom(BloomConstructionPolicy::BitsPerKey(FILTER_BITS));
    let keyspace = db.keyspace("default", || {
        let options = KeyspaceCreateOptions::default()
            .max_memtable_size(MEMTABLE_BYTES as u64)
            .filter_policy(FilterPolicy::all(bloom))
            .filter_block_pinning_policy(PinningPolicy::all(true))
            .index_block_pinning_policy(PinningPolicy::all(true))
            .filter_block_partitioning_policy(PartitioningPolicy::all(false))
            .index_block_partitioning_policy(PartitioningPolicy::all(false));
        match tuning {
            Tuning::Lookups | Tuning::Pread => {
                options.data_block_hash_ratio_policy(HashRatioPolicy::all(1.33))
            }
            Tuning::Writes => options,
            Tuning::LargeValues => options.with_kv_separation(Some(KvSeparationOptions::default())),
        }
    })?;
    Ok(Box::new(Fjall { keyspace, db }))
}

impl Store for Fjall {
    fn session(&self) -> Result<AnySession<'_>> {
        Ok(Box::new(FjallSession(&self.keyspace)))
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
}

struct FjallSession<'a>(&'a Keyspace);

impl Session for FjallSession<'_> {
    type Error = anyhow::Error;

    fn get(&mut self, key: &[u8]) -> Result<Option<u64>> {
        Ok(self.0.get(key)?.map(|value| digest(&value)))
    }

    fn scan(&mut self, start: &[u8], rows: usize, visit: Visit) -> Result<()> {
        for row in self.0.range(start..).take(rows) {
            let (key, value) = row.into_inner()?;
            visit(&key, &value);
        }
        Ok(())
    }

    fn put(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        Ok(self.0.insert(key, value)?)
    }

    fn delete(&mut self, key: &[u8]) -> Result<()> {
        Ok(self.0.remove(key)?)
    }
}
