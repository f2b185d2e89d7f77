//! The command line.

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::{Parser, ValueEnum, value_parser};
use naydb_bench::keys::KeyShape;
use naydb_bench::values::Values;

use crate::store::Engine;

const KEYS: u64 = 5_000_000;
const FEWEST_KEYS: u64 = 1_000;
const VALUE_BYTES: usize = 100;

/// Measures naydb beside other stores, and prints a Markdown table.
#[derive(Parser)]
pub struct Args {
    /// Rows to measure [default: all]
    #[arg(long, value_delimiter = ',')]
    rows: Vec<Row>,
    /// Stores to measure [default: all that were built, but naydb only with its default options]
    #[arg(long, value_delimiter = ',')]
    stores: Vec<Engine>,
    /// Key shapes: the rows from `absent` to `size` run on each, the others on the first
    #[arg(long, value_delimiter = ',', value_parser = shape, default_value = "random,sequential,url")]
    pub shapes: Vec<KeyShape>,
    /// `compressible`, `random`, or files with a value a line (*.bin: u32 length, then bytes). The
    /// rows from `absent` to `skewed` run with each, the others with the first
    #[arg(long, value_delimiter = ',', default_value = "compressible,random")]
    pub values: Vec<Values>,
    /// The length of generated values [default: 100, and several in `size`, `tail` and `flat-out`]
    #[arg(long, value_parser = value_parser!(u32).range(8..=1_000_000))]
    value_bytes: Option<u32>,
    /// Keys in each store [default: 5 million, or one for each value of a file]
    #[arg(long, value_parser = value_parser!(u64).range(FEWEST_KEYS..=100_000_000))]
    keys: Option<u64>,
    /// Multiplies the size of every row: `--keys`, and the work of those with a size of their own
    #[arg(long, default_value_t = 1.0)]
    pub scale: f64,
    /// Where loaded stores are kept for later runs [default: a temporary directory]
    #[arg(long)]
    pub dir: Option<PathBuf>,
    /// Stores to load afresh although `--dir` has them
    #[arg(long, value_delimiter = ',')]
    pub reload: Vec<Engine>,
    /// Load the stores into `--dir` and measure nothing
    #[arg(long, requires = "dir")]
    pub prepare: bool,
    /// Fewest rounds of a row; up to five times as many while a ratio and its medians disagree
    #[arg(long, default_value_t = 7, value_parser = value_parser!(u64).range(1..=1_000))]
    rounds: u64,
    /// The same for `scan`, `busy` and the rows that only write; up to three times as many
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u64).range(1..=1_000))]
    long_rounds: u64,
    /// Play only the fewest rounds, so that a run's length is known beforehand
    #[arg(long)]
    no_extra_rounds: bool,
    /// Length of a store's turn in a round; rows with fixed work scale with it
    #[arg(long, default_value_t = 200, value_parser = value_parser!(u64).range(1..=2_000))]
    turn_ms: u64,
    /// Puts a second beside the reader in `busy`
    #[arg(long, default_value_t = 50_000, value_parser = value_parser!(u64).range(1_000..=500_000))]
    pub write_rate: u64,
    /// The share of the memory that a cache of records gets in `skewed`
    #[arg(long, default_value_t = 50, value_parser = value_parser!(u8).range(1..=90))]
    pub row_cache_percent: u8,
    /// Serve `beyond-memory` or `skewed` from the store in `--dir`, within this many bytes
    #[cfg(target_os = "linux")]
    #[arg(long, hide = true, requires = "dir", requires = "stores")]
    pub confined: Option<usize>,
}

/// A row of the table, or a few that belong together.
#[derive(Clone, Copy, PartialEq, PartialOrd, ValueEnum)]
pub enum Row {
    /// Gets of absent keys, warm
    Absent,
    /// Gets of present keys, warm
    Present,
    /// Gets of present keys, each of which waits for the last
    Chained,
    /// Gets that lend present values, after a preload
    Preloaded,
    /// Absent and present keys, shuffled
    Half,
    /// Batched gets of 64 keys
    MultiGet,
    /// A seek and 50 rows, by iterator and by cursor
    Seek,
    /// A full scan
    Scan,
    /// Loading in random order until compaction settles
    Load,
    /// Loading in key order
    Ascending,
    /// Synced puts from 1 and 16 threads
    Synced,
    /// Gets with a block cache of a tenth of the data
    SmallCache,
    /// Size on disk, beside RocksDB with zstd
    Size,
    /// Lookups in a store of eight times its memory
    BeyondMemory,
    /// The same for Zipfian keys, half of them absent, with caches of records
    Skewed,
    /// Gets and seeks before reads or a full compaction have merged the runs
    AsLoaded,
    /// Ingestion of sorted entries
    Ingest,
    /// Transactions of two gets and two puts
    Transactions,
    /// Size on disk with zstd for naydb too
    Zstd,
    /// Gets beside 10,000 range deletes
    RangeDeletes,
    /// Two reading threads against one
    Threads,
    /// Absent and present keys with naydb in pread mode
    Pread,
    /// Gets of keys still in the memtable
    Memtable,
    /// Gets that go to the device
    Cold,
    /// The 99th percentile of gets beside a writer
    Busy,
    /// YCSB A to F
    Ycsb,
    /// Put at the tail, find the first key, delete it
    Queue,
    /// Append, and delete the oldest
    Retention,
    /// Updates of small records that lie between large values
    MixedSizes,
    /// The slowest put at half of the rate that the store can sustain
    Tail,
    /// The slowest put of the same load with no pauses
    FlatOut,
}

impl Row {
    pub const LAST: Self = Self::FlatOut;
}

impl Args {
    pub fn check(&self) -> Result<()> {
        ensure!(
            (0.001..=20.0).contains(&self.scale),
            "--scale must be from 0.001 to 20"
        );
        for engine in &self.stores {
            ensure!(
                engine.is_built(),
                "{engine} is not in this build; README.md says how to build it"
            );
        }
        Ok(())
    }

    pub fn keys(&self, values: &Values) -> u64 {
        let default = match values {
            Values::Listed(list) => list.count(),
            _ => KEYS,
        };
        self.scaled(self.keys.unwrap_or(default)).max(FEWEST_KEYS)
    }

    pub fn value_bytes(&self) -> usize {
        self.value_bytes.map_or(VALUE_BYTES, |bytes| bytes as usize)
    }

    /// The lengths that a row tries: its `own`, unless the command line or a file sets one.
    pub fn value_lengths(&self, values: &Values, own: &[usize]) -> Vec<usize> {
        match (values, self.value_bytes) {
            (Values::Compressible | Values::Random, None) => own.to_vec(),
            _ => vec![values.mean_bytes(self.value_bytes())],
        }
    }

    pub fn scaled(&self, size: u64) -> u64 {
        (size as f64 * self.scale).ceil() as u64
    }

    pub fn wants(&self, row: Row) -> bool {
        self.rows.is_empty() || self.rows.contains(&row)
    }

    pub fn rounds(&self) -> RangeInclusive<u64> {
        self.up_to(5, self.rounds)
    }

    pub fn long_rounds(&self) -> RangeInclusive<u64> {
        self.up_to(3, self.long_rounds)
    }

    fn up_to(&self, factor: u64, fewest: u64) -> RangeInclusive<u64> {
        match self.no_extra_rounds {
            true => fewest..=fewest,
            false => fewest..=factor * fewest,
        }
    }

    /// The chosen stores among those to which a row applies.
    pub fn engines(&self, applicable: &[Engine]) -> Vec<Engine> {
        let chosen = |engine: &Engine| match self.stores.is_empty() {
            true => engine.is_built() && !matches!(engine, Engine::NaydbNone | Engine::NaydbLz4),
            false => self.stores.contains(engine),
        };
        applicable.iter().copied().filter(chosen).collect()
    }

    pub fn turn(&self) -> Duration {
        Duration::from_millis(self.turn_ms)
    }

    /// How many requests fill a turn at `nanos` each.
    pub fn requests_per_turn(&self, nanos: u64) -> usize {
        (self.turn_ms * 1_000_000).div_ceil(nanos) as usize
    }
}

fn shape(name: &str) -> Result<KeyShape, &'static str> {
    let mut shapes = KeyShape::ALL.iter().copied();
    shapes
        .find(|shape| shape.to_string() == name)
        .ok_or("the shapes are random, sequential and url")
}
