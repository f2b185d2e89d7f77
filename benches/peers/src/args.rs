//! The command line.

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::{Parser, ValueEnum, value_parser};
use naydb_bench::keys::KeyShape;

use crate::store::Engine;

/// Measures naydb beside other stores, and prints a Markdown table.
#[derive(Parser)]
pub struct Args {
    /// Rows to measure [default: all]
    #[arg(long, value_delimiter = ',')]
    rows: Vec<Row>,
    /// Stores to measure [default: all that were built]
    #[arg(long, value_delimiter = ',')]
    stores: Vec<Engine>,
    /// Key shapes: the rows from `absent` to `size` run on each, the others on the first
    #[arg(long, value_delimiter = ',', value_parser = shape, default_value = "random,sequential,url")]
    pub shapes: Vec<KeyShape>,
    /// Keys in each store
    #[arg(long, default_value_t = 5_000_000, value_parser = value_parser!(u64).range(1_000..=100_000_000))]
    keys: u64,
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
    /// Length of a store's turn in a round; rows with fixed work scale with it
    #[arg(long, default_value_t = 200, value_parser = value_parser!(u64).range(1..=2_000))]
    turn_ms: u64,
    /// Puts a second beside the reader in `busy`
    #[arg(long, default_value_t = 50_000, value_parser = value_parser!(u64).range(1_000..=500_000))]
    pub write_rate: u64,
    /// Serve `beyond-memory` from the store in `--dir`, within this many bytes
    #[cfg(target_os = "linux")]
    #[arg(long, hide = true, requires = "dir", requires = "stores")]
    pub confined: Option<u64>,
}

/// A row of the table, or a few that belong together.
#[derive(Clone, Copy, PartialEq, PartialOrd, ValueEnum)]
pub enum Row {
    /// Gets of absent keys, warm
    Absent,
    /// Gets of present keys, warm
    Present,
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
    /// Gets from compressed tables, with a cache of a tenth of the data
    Lz4,
    /// Size on disk
    Size,
    /// Lookups in a store of four times its memory
    BeyondMemory,
    /// Gets and seeks before reads or a full compaction have merged the runs
    AsLoaded,
    /// Ingestion of sorted entries
    Ingest,
    /// Transactions of two gets and two puts
    Transactions,
    /// Size on disk of JSON values under zstd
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

    pub fn keys(&self) -> u64 {
        self.scaled(self.keys).max(1_000)
    }

    pub fn scaled(&self, size: u64) -> u64 {
        (size as f64 * self.scale).ceil() as u64
    }

    pub fn wants(&self, row: Row, shape: KeyShape) -> bool {
        (self.rows.is_empty() || self.rows.contains(&row))
            && (row <= Row::Size || shape == self.shapes[0])
    }

    pub fn rounds(&self) -> RangeInclusive<u64> {
        self.rounds..=5 * self.rounds
    }

    pub fn long_rounds(&self) -> RangeInclusive<u64> {
        self.long_rounds..=3 * self.long_rounds
    }

    /// The chosen stores among those to which a row applies.
    pub fn engines(&self, applicable: &[Engine]) -> Vec<Engine> {
        let chosen = |engine: &Engine| {
            engine.is_built() && (self.stores.is_empty() || self.stores.contains(engine))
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
