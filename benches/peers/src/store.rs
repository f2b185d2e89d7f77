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
use naydb::Compression;
use naydb_bench::Dataset;
use naydb_bench::script::{Session, Visit};
use naydb_bench::values::Values;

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
    /// As `Lookups`, with a block cache of a tenth of the data.
    SmallCache,
    /// As `Lookups`, beyond memory, with a cache of records in the stores that have one.
    #[cfg_attr(not(target_os = "linux"), expect(dead_code))]
    Skewed { row_cache_bytes: usize },
    /// Writing: none of the settings that spend disk space on lookups.
    Writes,
    /// As `Writes`, and the peers keep large values apart from their keys.
    LargeValues,
    /// As `Writes`, and each put is synced.
    Synced,
    /// As `Writes`, with zstd for RocksDB.
    Size,
    /// As `Writes`, with zstd for all.
    Zstd { block_bytes: u32 },
    /// As `Lookups`, for optimistic transactions.
    Transactions,
}

impl Tuning {
    fn is_for_lookups(self) -> bool {
        !matches!(
            self,
            Self::Writes | Self::LargeValues | Self::Synced | Self::Size | Self::Zstd { .. }
        )
    }

    pub fn setup(self, data: &Dataset) -> Setup {
        const BASE: u64 = 256 << 20;
        let bytes = match self {
            Self::SmallCache => data.count() * data.entry_bytes() / 10,
            // Generous, since each store adds bytes of its own to an entry.
            _ if self.is_for_lookups() => BASE + 2 * data.count() * (100 + data.entry_bytes()),
            _ => BASE,
        };
        Setup {
            tuning: self,
            cache_bytes: bytes as usize,
            compresses: compresses(data.values()),
        }
    }
}

/// All that a store is opened with.
#[derive(Clone, Copy)]
pub struct Setup {
    pub tuning: Tuning,
    /// For its block cache.
    pub cache_bytes: usize,
    /// Whether the LSM peers use LZ4.
    pub compresses: bool,
}

/// The peers are quickest without compression where it gains nothing.
pub fn compresses(values: &Values) -> bool {
    !matches!(values, Values::Random)
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Engine {
    Naydb,
    /// naydb with `Compression::None`
    NaydbNone,
    /// naydb with `Compression::Lz4`
    NaydbLz4,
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
        Self::NaydbNone,
        Self::NaydbLz4,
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
        Self::NaydbNone,
        Self::NaydbLz4,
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
        Self::NaydbNone,
        Self::NaydbLz4,
        Self::Earlier,
        Self::PlainTable,
        Self::Lmdb,
        Self::Lkv,
    ];
    /// Those of the ordered stores whose single puts go to a log, and so are equally durable.
    pub const LSM: &[Self] = &[
        Self::Naydb,
        Self::NaydbNone,
        Self::NaydbLz4,
        Self::Earlier,
        Self::Rocksdb,
        Self::Fjall,
    ];
    /// This naydb under each compression, and the earlier one.
    pub const OURS: &[Self] = &[Self::Naydb, Self::NaydbNone, Self::NaydbLz4, Self::Earlier];
    /// The stores with a batched get.
    pub const BATCHING: &[Self] = &[
        Self::Naydb,
        Self::NaydbNone,
        Self::NaydbLz4,
        Self::Earlier,
        Self::Rocksdb,
        Self::PlainTable,
    ];

    pub fn ours_and(peers: &[Self]) -> Vec<Self> {
        [Self::OURS, peers].concat()
    }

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
        let cache_bytes = tuning.setup(data).cache_bytes;
        match self {
            Self::Lmdb => lmdb::create(dir, cache_bytes, data),
            Self::Redb => redb::create(dir, cache_bytes, data),
            #[cfg(feature = "lkv")]
            Self::Lkv => lkv::create(dir, data),
            _ => {
                let store = self.open(dir, Tuning::Lookups.setup(data))?;
                store.load(data)?;
                store.flush()?;
                store.settle()?;
                match tuning {
                    Tuning::Lookups if self.is_naydb() => read_until_merged(self, &*store, data),
                    Tuning::Lookups => store.compact(),
                    _ => Ok(()),
                }
            }
        }
    }

    /// Opens the store in `dir`. An LSM store is created if there is none.
    pub fn open(self, dir: &Path, setup: Setup) -> Result<Box<dyn Store>> {
        match self {
            Self::Naydb => current::naydb::open(dir, setup, None),
            Self::NaydbNone => current::naydb::open(dir, setup, Some(Compression::None)),
            Self::NaydbLz4 => current::naydb::open(dir, setup, Some(Compression::Lz4)),
            #[cfg(feature = "earlier")]
            Self::Earlier => earlier::naydb::open(dir, setup, None),
            #[cfg(feature = "rocksdb")]
            Self::Rocksdb => rocksdb::open(dir, setup),
            #[cfg(feature = "rocksdb")]
            Self::PlainTable => rocksdb::open_plain_table(dir),
            Self::Fjall => fjall::open(dir, setup),
            Self::Lmdb => lmdb::open(dir),
            Self::Redb => redb::open(dir, setup.cache_bytes),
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

/// Whether RocksDB is linked with io_uring, without which its `MultiGet` reads one block at a time.
#[cfg(target_os = "linux")]
pub fn rocksdb_overlaps_reads() -> bool {
    std::fs::read_to_string("/proc/self/maps").is_ok_and(|maps| maps.contains("liburing"))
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
            Self::NaydbNone => "naydb-none",
            Self::NaydbLz4 => "naydb-lz4",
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
