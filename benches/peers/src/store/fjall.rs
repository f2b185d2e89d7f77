//! fjall, tuned for point lookups. Its `lz4` feature is off, so it compresses nothing.

use std::path::Path;
use std::thread;
use std::time::Duration;

use anyhow::Result;
use fjall::config::{
    BloomConstructionPolicy, FilterPolicy, FilterPolicyEntry, HashRatioPolicy, PartitioningPolicy,
    PinningPolicy,
};
use fjall::{Database, Keyspace, KeyspaceCreateOptions};

use super::{FILTER_BITS, MEMTABLE_BYTES, Session, Store};
use crate::data::{Answers, digest};

/// fjall has no call that waits for compaction, so it counts as settled once seen idle this often
/// in a row, a millisecond apart.
const IDLE_POLLS: u32 = 20;

struct Fjall {
    keyspace: Keyspace,
    db: Database,
}

pub fn open(dir: &Path, cache_bytes: usize) -> Result<Box<dyn Store>> {
    let db = Database::builder(dir)
        .cache_size(cache_bytes as u64)
        .open()?;
    let bloom = FilterPolicyEntry::Bloom(BloomConstructionPolicy::BitsPerKey(FILTER_BITS));
    let keyspace = db.keyspace("default", || {
        KeyspaceCreateOptions::default()
            .max_memtable_size(MEMTABLE_BYTES as u64)
            .filter_policy(FilterPolicy::all(bloom))
            .filter_block_pinning_policy(PinningPolicy::all(true))
            .index_block_pinning_policy(PinningPolicy::all(true))
            .filter_block_partitioning_policy(PartitioningPolicy::all(false))
            .index_block_partitioning_policy(PartitioningPolicy::all(false))
            .data_block_hash_ratio_policy(HashRatioPolicy::all(1.33))
    })?;
    Ok(Box::new(Fjall { keyspace, db }))
}

impl Store for Fjall {
    fn session(&self) -> Result<Box<dyn Session + '_>> {
        Ok(Box::new(&self.keyspace))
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

impl Session for &Keyspace {
    fn get(&mut self, key: &[u8]) -> Result<Option<u64>> {
        Ok(Keyspace::get(self, key)?.map(|value| digest(&value)))
    }

    fn scan(&mut self, start: &[u8], rows: usize) -> Result<Answers> {
        let mut answers = Answers::default();
        for row in self.range(start..).take(rows) {
            let (key, value) = row.into_inner()?;
            answers.push_row(&key, &value);
        }
        Ok(answers)
    }

    fn put(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        Ok(self.insert(key, value)?)
    }
}
