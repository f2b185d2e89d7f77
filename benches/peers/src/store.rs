//! One interface to the stores. Each file under `store/` holds one store's settings.

#![allow(clippy::duplicate_mod, reason = "each copy calls another naydb")]

mod fjall;
#[cfg(feature = "lkv")]
mod lkv;
mod lmdb;
mod redb;
#[cfg(feature = "rocksdb")]
mod rocksdb;

// Both of these hold `store/naydb.rs`, so the same code drives this naydb and an earlier one.
#[path = "store"]
mod current {
    use ::naydb as library;
    pub mod naydb;
}
#[cfg(feature = "earlier")]
#[path = "store"]
mod earlier {
    use ::earlier as library;
    pub mod naydb;
}

use std::fmt;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use clap::ValueEnum;
use naydb_bench::Dataset;
use naydb_bench::script::{Session, Visit};

use crate::data::{Entries, for_each};

/// naydb's defaults, given to the other LSM stores too.
const FILTER_BITS: f32 = 12.0;
pub const MEMTABLE_BYTES: usize = 64 << 20;
/// For RocksDB and fjall in the rows that look keys up. Their defaults are 10 to 16.
const RESTART_INTERVAL: u8 = 4;
pub const ZSTD_LEVEL: i32 = 3;

/// What a store is set up for.
#[derive(Clone, Copy, PartialEq)]
pub enum Tuning {
    /// Point lookups, with a cache that holds all the data.
    Lookups,
    /// As `Lookups`, but naydb goes without memory maps.
    Pread,
    /// As `Lookups`, in the shape that the load left. naydb then starts no compaction, which reads
    /// would bring about, and which would do away with range deletes.
    AsLoaded,
    /// Point lookups in LZ4 blocks, with a cache of a tenth of the data.
    Lz4,
    /// Writing: none of the settings that spend disk space on lookups.
    Writes,
    /// As `Writes`, and the peers keep large values apart from their keys.
    LargeValues,
    /// As `Writes`, and each put is synced.
    Synced,
    /// As `Writes`, with zstd.
    Zstd { block_bytes: u32 },
    /// As `Lookups`, for optimistic transactions.
    Transactions,
}

impl Tuning {
    fn is_for_lookups(self) -> bool {
        !matches!(
            self,
            Self::Writes | Self::LargeValues | Self::Synced | Self::Zstd { .. }
        )
    }

    pub fn cache_bytes(self, data: &Dataset) -> usize {
        const BASE: u64 = 256 << 20;
        let bytes = match self {
            Self::Lz4 => data.count() * data.entry_bytes() / 10,
            // Generous, since each store adds bytes of its own to an entry.
            _ if self.is_for_lookups() => BASE + 2 * data.count() * (100 + data.entry_bytes()),
            _ => BASE,
        };
        bytes as usize
    }
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Engine {
    Naydb,
    /// naydb at the commit that was given to `against.sh`
    Earlier,
    Rocksdb,
    /// RocksDB with its table format for data in memory
    PlainTable,
    Fjall,
    Lmdb,
    Redb,
    Lkv,
}

impl Engine {
    pub const ALL: &[Self] = &[
        Self::Naydb,
        Self::Earlier,
        Self::Rocksdb,
        Self::PlainTable,
        Self::Fjall,
        Self::Lmdb,
        Self::Redb,
        Self::Lkv,
    ];
    /// The stores that can seek.
    pub const ORDERED: &[Self] = &[
        Self::Naydb,
        Self::Earlier,
        Self::Rocksdb,
        Self::Fjall,
        Self::Lmdb,
        Self::Redb,
    ];
    /// The stores that read through memory maps.
    #[cfg(target_os = "linux")]
    pub const MAPPED: &[Self] = &[
        Self::Naydb,
        Self::Earlier,
        Self::PlainTable,
        Self::Lmdb,
        Self::Lkv,
    ];
    /// Those of the ordered stores whose single puts go to a log, and so are equally durable.
    pub const LSM: &[Self] = &[Self::Naydb, Self::Earlier, Self::Rocksdb, Self::Fjall];
    /// This naydb and the earlier one.
    pub const OURS: &[Self] = &[Self::Naydb, Self::Earlier];
    /// The stores with a batched get.
    pub const BATCHING: &[Self] = &[Self::Naydb, Self::Earlier, Self::Rocksdb, Self::PlainTable];

    /// Whether its feature, if it has one, is on.
    pub fn is_built(self) -> bool {
        (self != Self::Earlier || cfg!(feature = "earlier"))
            && (!matches!(self, Self::Rocksdb | Self::PlainTable) || cfg!(feature = "rocksdb"))
            && (self != Self::Lkv || cfg!(feature = "lkv"))
    }

    pub fn is_naydb(self) -> bool {
        Self::OURS.contains(&self)
    }

    /// Leaves a closed store in `dir` that holds `data`, all of it in tables.
    ///
    /// For lookups it is in the shape that a program which mostly reads would give it. naydb gets
    /// there by being read. The others are compacted by hand.
    pub fn create(self, dir: &Path, tuning: Tuning, data: &Dataset) -> Result<()> {
        std::fs::create_dir_all(dir)?;
        let cache_bytes = tuning.cache_bytes(data);
        match self {
            Self::Lmdb => lmdb::create(dir, cache_bytes, data),
            Self::Redb => redb::create(dir, cache_bytes, data),
            #[cfg(feature = "lkv")]
            Self::Lkv => lkv::create(dir, data),
            _ => {
                let for_loading = match tuning {
                    Tuning::AsLoaded => Tuning::Lookups,
                    _ => tuning,
                };
                let store = self.open(dir, for_loading, cache_bytes)?;
                store.load(data)?;
                store.flush()?;
                store.settle()?;
                match tuning {
                    Tuning::Lookups | Tuning::Lz4 if self.is_naydb() => {
                        read_until_merged(self, &*store, data)
                    }
                    Tuning::Lookups | Tuning::Lz4 => store.compact(),
                    _ => Ok(()),
                }
            }
        }
    }

    /// Opens the store in `dir`. An LSM store is created if there is none.
    pub fn open(self, dir: &Path, tuning: Tuning, cache_bytes: usize) -> Result<Box<dyn Store>> {
        match self {
            Self::Naydb => current::naydb::open(dir, tuning, cache_bytes),
            #[cfg(feature = "earlier")]
            Self::Earlier => earlier::naydb::open(dir, tuning, cache_bytes),
            #[cfg(feature = "rocksdb")]
            Self::Rocksdb => rocksdb::open(dir, tuning, cache_bytes),
            #[cfg(feature = "rocksdb")]
            Self::PlainTable => rocksdb::open_plain_table(dir),
            Self::Fjall => fjall::open(dir, tuning, cache_bytes),
            Self::Lmdb => lmdb::open(dir),
            Self::Redb => redb::open(dir, cache_bytes),
            #[cfg(feature = "lkv")]
            Self::Lkv => lkv::open(dir),
            #[allow(unreachable_patterns, reason = "every feature may be on")]
            _ => Err(anyhow!("it is not in this build")),
        }
        .with_context(|| format!("opening {self} in {}", dir.display()))
    }
}

/// Looks up absent keys until naydb has merged its runs. Otherwise it would do so in the middle of
/// a row, and then have newly written tables.
fn read_until_merged(engine: Engine, store: &dyn Store, data: &Dataset) -> Result<()> {
    const MAX_GETS_A_KEY: u32 = 50;
    let (mut session, mut key) = (store.session()?, Vec::new());
    for gets_a_key in 0..MAX_GETS_A_KEY {
        if store.runs()? == 1 {
            eprintln!("{engine} has one run after {gets_a_key} absent gets a key");
            return Ok(());
        }
        for index in 0..data.count() {
            data.absent(index, &mut key);
            session.get(&key)?;
        }
        store.settle()?;
    }
    // Reads do not start the merge of a small store.
    eprintln!("{engine} has not merged its runs for reads, and is compacted by hand");
    store.compact()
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
        #[cfg(feature = "earlier")]
        format!("the earlier naydb at commit {}", env!("EARLIER_COMMIT")),
        #[cfg(feature = "rocksdb")]
        rocksdb::describe(empty_dir, locked_version("rocksdb"))?,
        format!("fjall {}", locked_version("fjall")),
        format!(
            "LMDB {}.{}.{} (heed {})",
            lmdb.major,
            lmdb.minor,
            lmdb.patch,
            locked_version("heed")
        ),
        format!("redb {}", locked_version("redb")),
        #[cfg(feature = "lkv")]
        format!("lkv {}", locked_version("lkv")),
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
            Self::Earlier => "earlier",
            Self::Rocksdb => "RocksDB",
            Self::PlainTable => "PlainTable",
            Self::Fjall => "fjall",
            Self::Lmdb => "LMDB",
            Self::Redb => "redb",
            Self::Lkv => "lkv",
        })
    }
}

pub type AnySession<'a> = Box<dyn Session<Error = anyhow::Error> + 'a>;

pub trait Store: Sync {
    /// One thread's handle, with whatever the store lets a caller reuse between requests.
    fn session(&self) -> Result<AnySession<'_>>;

    /// As [`session`](Self::session), by the calls that copy nothing if those are others.
    fn lending_session(&self) -> Result<AnySession<'_>> {
        self.session()
    }

    /// Counts the rows, reading them all.
    fn rows(&self) -> Result<u64> {
        let mut rows = 0;
        let mut session = self.session()?;
        session.scan(&[], usize::MAX, &mut |_, _| rows += 1)?;
        Ok(rows)
    }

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

    /// How many sorted runs its tables are in.
    fn runs(&self) -> Result<u64> {
        bail!("its adapter does not count runs")
    }

    /// Merges all tables into one run.
    fn compact(&self) -> Result<()> {
        bail!("its adapter has no full compaction")
    }

    /// Reads all tables into memory.
    fn preload(&self) -> Result<()> {
        bail!("its adapter has no preload")
    }

    /// Deletes from `start` to just before `end`.
    fn delete_range(&self, _start: &[u8], _end: &[u8]) -> Result<()> {
        bail!("its adapter has no range delete")
    }

    /// Writes ascending entries straight into tables, durably.
    fn ingest(&self, _entries: &Entries) -> Result<()> {
        bail!("its adapter has no ingestion")
    }

    /// Gives two keys each other's values in one transaction, which is logged and not synced.
    fn swap(&self, _first: &[u8], _second: &[u8]) -> Result<()> {
        bail!("its adapter has no transactions")
    }
}
