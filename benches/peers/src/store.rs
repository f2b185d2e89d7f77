//! One interface to the stores. Each file under `store/` holds one store's settings.

mod fjall;
mod lmdb;
mod naydb;
mod redb;
#[cfg(feature = "rocksdb")]
mod rocksdb;

use std::fmt;
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use clap::ValueEnum;
use naydb_bench::Dataset;
use naydb_bench::script::{Session, Visit};

use crate::data::for_each;

/// naydb's defaults, given to the other LSM stores too.
const FILTER_BITS: f32 = 12.0;
pub const MEMTABLE_BYTES: usize = 64 << 20;

/// What a store is set up for.
#[derive(Clone, Copy, PartialEq)]
pub enum Tuning {
    /// Point lookups, with a cache that holds all the data.
    Lookups,
    /// As `Lookups`, but naydb goes without memory maps.
    Pread,
    /// Writing: none of the settings that spend disk space on lookups.
    Writes,
    /// As `Writes`, and the peers keep large values apart from their keys.
    LargeValues,
}

impl Tuning {
    fn cache_bytes(self, data: &Dataset) -> usize {
        const BASE: usize = 256 << 20;
        // Generous, since each store adds bytes of its own to an entry.
        let all_data = 2 * data.count() * (100 + data.entry_bytes());
        match self {
            Self::Lookups | Self::Pread => BASE + all_data as usize,
            Self::Writes | Self::LargeValues => BASE,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Engine {
    Naydb,
    #[value(name = "release-1")]
    Release1,
    Rocksdb,
    Fjall,
    Lmdb,
    Redb,
}

impl Engine {
    pub const ALL: &[Self] = &[
        Self::Naydb,
        Self::Release1,
        Self::Rocksdb,
        Self::Fjall,
        Self::Lmdb,
        Self::Redb,
    ];
    /// The stores whose single puts go to a log, and so are equally durable.
    pub const LSM: &[Self] = &[Self::Naydb, Self::Release1, Self::Rocksdb, Self::Fjall];
    pub const NAYDB_AND_ROCKSDB: &[Self] = &[Self::Naydb, Self::Release1, Self::Rocksdb];

    /// Whether its feature, if it has one, is on.
    pub fn is_built(self) -> bool {
        (self != Self::Release1 || cfg!(feature = "release-1"))
            && (self != Self::Rocksdb || cfg!(feature = "rocksdb"))
    }

    pub fn is_naydb(self) -> bool {
        matches!(self, Self::Naydb | Self::Release1)
    }

    /// Opens or creates a store for `data` in `dir`.
    pub fn open(self, dir: &Path, tuning: Tuning, data: &Dataset) -> Result<Box<dyn Store>> {
        std::fs::create_dir_all(dir)?;
        let cache_bytes = tuning.cache_bytes(data);
        match self {
            Self::Naydb => naydb::current::open(dir, tuning, cache_bytes),
            #[cfg(feature = "release-1")]
            Self::Release1 => naydb::release_1::open(dir, tuning, cache_bytes),
            #[cfg(feature = "rocksdb")]
            Self::Rocksdb => rocksdb::open(dir, tuning, cache_bytes),
            Self::Fjall => fjall::open(dir, tuning, cache_bytes),
            Self::Lmdb => lmdb::open(dir, cache_bytes),
            Self::Redb => redb::open(dir, cache_bytes),
            #[allow(unreachable_patterns, reason = "every feature may be on")]
            _ => Err(anyhow!("it is not in this build")),
        }
        .with_context(|| format!("opening {self} in {}", dir.display()))
    }
}

/// Every store's version, in a sentence.
#[cfg_attr(not(feature = "rocksdb"), expect(unused_variables))]
pub fn versions(empty_dir: &Path) -> Result<String> {
    let lmdb = heed::lmdb_version();
    let versions = [
        format!(
            "naydb {} ({} path)",
            locked_version("naydb"),
            ohbf::CodePath::current()
        ),
        #[cfg(feature = "rocksdb")]
        format!(
            "RocksDB {} (crate {})",
            rocksdb::linked_version(empty_dir)?,
            locked_version("rocksdb")
        ),
        format!("fjall {}", locked_version("fjall")),
        format!(
            "LMDB {}.{}.{} (heed {})",
            lmdb.major,
            lmdb.minor,
            lmdb.patch,
            locked_version("heed")
        ),
        format!("redb {}", locked_version("redb")),
    ];
    Ok(versions.join(", "))
}

fn locked_version(package: &str) -> &'static str {
    include_str!("../Cargo.lock")
        .split_once(&format!("name = \"{package}\""))
        .and_then(|(_, rest)| rest.split('"').nth(1))
        .unwrap_or("of unknown version")
}

impl fmt::Display for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Naydb => "naydb",
            Self::Release1 => "release 1",
            Self::Rocksdb => "RocksDB",
            Self::Fjall => "fjall",
            Self::Lmdb => "LMDB",
            Self::Redb => "redb",
        })
    }
}

pub type AnySession<'a> = Box<dyn Session<Error = anyhow::Error> + 'a>;

pub trait Store: Sync {
    /// One thread's handle, with whatever the store lets a caller reuse between requests.
    fn session(&self) -> Result<AnySession<'_>>;

    /// Puts all of `data`, one entry at a time, and waits for background work.
    fn load(&self, data: &Dataset) -> Result<()> {
        let mut session = self.session()?;
        for_each(data, |key, value| session.put(key, value))?;
        self.settle()
    }

    /// Lends `visit` the first row, if there is one.
    fn first(&self, visit: Visit) -> Result<()> {
        self.session()?.scan(&[], 1, visit)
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
