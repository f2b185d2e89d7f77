//! One interface to the five stores. Each file under `store/` holds one store's settings.

mod fjall;
mod lmdb;
mod naydb;
mod redb;
mod rocksdb;

use std::fmt;
use std::path::Path;

use anyhow::{Context, Result, bail};
use clap::ValueEnum;

pub use self::naydb::open_pread;
pub use self::rocksdb::{linked_version as rocksdb_version, open_small as open_small_rocksdb};
use crate::data::{Answers, Dataset};

/// naydb's defaults, given to the other LSM stores too.
const FILTER_BITS: f32 = 12.0;
const MEMTABLE_BYTES: usize = 64 << 20;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Engine {
    Naydb,
    Rocksdb,
    Fjall,
    Lmdb,
    Redb,
}

impl Engine {
    pub const ALL: &[Self] = &[
        Self::Naydb,
        Self::Rocksdb,
        Self::Fjall,
        Self::Lmdb,
        Self::Redb,
    ];
    /// The stores whose single puts go to a log, and so are equally durable.
    pub const LSM: &[Self] = &[Self::Naydb, Self::Rocksdb, Self::Fjall];
    pub const NAYDB_AND_ROCKSDB: &[Self] = &[Self::Naydb, Self::Rocksdb];

    /// Opens or creates a store in `dir`, with caches that hold all of `data`.
    pub fn open(self, dir: &Path, data: &Dataset) -> Result<Box<dyn Store>> {
        std::fs::create_dir_all(dir)?;
        match self {
            Self::Naydb => naydb::open(dir),
            Self::Rocksdb => rocksdb::open(dir, data.cache_bytes()),
            Self::Fjall => fjall::open(dir, data.cache_bytes()),
            Self::Lmdb => lmdb::open(dir, data.cache_bytes()),
            Self::Redb => redb::open(dir, data.cache_bytes()),
        }
        .with_context(|| format!("opening {self} in {}", dir.display()))
    }
}

impl fmt::Display for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Naydb => "naydb",
            Self::Rocksdb => "RocksDB",
            Self::Fjall => "fjall",
            Self::Lmdb => "LMDB",
            Self::Redb => "redb",
        })
    }
}

pub trait Store: Sync {
    /// One thread's handle, with whatever the store lets a caller reuse between requests.
    fn session(&self) -> Result<Box<dyn Session + '_>>;

    /// Puts all of `data`, one entry at a time, and waits for background work.
    fn load(&self, data: &Dataset) -> Result<()> {
        let mut session = self.session()?;
        data.for_each(|key, value| session.put(key, value))?;
        self.settle()
    }

    /// Waits until no flush or compaction is running or due.
    fn settle(&self) -> Result<()> {
        Ok(())
    }

    /// Moves the memtables, if the store has any, into tables.
    fn flush(&self) -> Result<()> {
        Ok(())
    }
}

/// Reads return digests, so that each store's bytes are read in place, with no copy.
pub trait Session {
    fn get(&mut self, key: &[u8]) -> Result<Option<u64>>;

    /// Reads up to `rows` keys and values from `start` on.
    fn scan(&mut self, start: &[u8], rows: usize) -> Result<Answers>;

    /// The values found, in the order of `keys`.
    fn multi_get(&mut self, _keys: &[&[u8]]) -> Result<Answers> {
        bail!("this store has no batched get")
    }

    fn put(&mut self, _key: &[u8], _value: &[u8]) -> Result<()> {
        bail!("this store has no logged put")
    }
}
