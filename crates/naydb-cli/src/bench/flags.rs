//! The flags that say what to measure.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use naydb::{Compression, ReadMode};
use naydb_bench::keys::KeyShape;
use naydb_bench::ladder::LadderSettings;
use naydb_bench::values::Values;
use naydb_bench::{Allocation, Filter, KeySource, Settings};

use super::listed::FileFlags;
use crate::parse::{amount, one_of, share};

const ALLOCATIONS: &[Allocation] = &[
    Allocation::Uniform,
    Allocation::PerLevel,
    Allocation::Monkey,
];

#[derive(Args)]
pub struct StoreFlags {
    /// Use these keys, one a line or in a --key-column; `-` is standard input
    #[arg(long, value_name = "FILE", conflicts_with_all = ["count", "key_shape", "key_bytes"])]
    pub keys: Option<PathBuf>,
    /// Keys to load; only monkey takes a list [default: 500000, sweep 250000; fewer if entries are large]
    #[arg(long, short = 'n', value_name = "N", value_delimiter = ',', value_parser = amount::<u64>)]
    pub count: Vec<u64>,
    /// Runs to load them into; only monkey takes a list [default: 3, monkey follows the count]
    #[arg(long, value_name = "N", value_delimiter = ',')]
    levels: Option<Vec<usize>>,
    /// Keys in a level over those in the one above [default: 10, monkey 2]
    #[arg(long, value_name = "RATIO")]
    level_ratio: Option<f64>,
    /// What the keys look like
    #[arg(long, value_name = "SHAPE", default_value = "random", value_parser = one_of(KeyShape::ALL))]
    key_shape: KeyShape,
    /// Length of a random or sequential key [default: 16]
    #[arg(long, value_name = "N", value_parser = amount::<usize>)]
    key_bytes: Option<usize>,
    /// `compressible` (JSON events), `random`, or a file with one value a line [default: compressible]
    #[arg(long, value_name = "KIND|FILE")]
    values: Option<PathBuf>,
    /// Length of a generated value [default: 100]
    #[arg(long, value_name = "N", value_parser = amount::<usize>)]
    value_bytes: Option<usize>,
    /// Filters to compare [default: none,bloom,ohbf; monkey ohbf; skew bloom,ohbf]
    #[arg(long, value_name = "KIND,...", value_delimiter = ',', value_parser = one_of(Filter::ALL))]
    filter: Option<Vec<Filter>>,
    /// Filter size, 1 to 64 [default: 12, sweep 4,6,8,10,12,16,20, monkey 5]
    #[arg(long, value_name = "BITS,...", value_delimiter = ',')]
    bits_per_key: Option<Vec<f64>>,
    /// How levels share the bits; per-level is the store's default, FilterBits::Average [default: uniform, sweep also per-level, monkey all]
    #[arg(long, value_name = "RULE,...", value_delimiter = ',', value_parser = one_of(ALLOCATIONS))]
    allocation: Option<Vec<Allocation>>,
    /// Share of reads that ask for an absent key, as 0.9 or 90% [default: 0.5, sweep 0.1,0.5,0.9, ycsb 0]
    #[arg(long, value_name = "SHARE,...", value_delimiter = ',', value_parser = share)]
    miss_ratio: Option<Vec<f64>>,
    /// Concurrent clients [default: 1, ycsb also one a core up to 4]
    #[arg(long, value_name = "N,...", value_delimiter = ',')]
    threads: Option<Vec<usize>>,
    /// Operations in each measurement [default: follows the count of keys]
    #[arg(long, value_name = "N", value_parser = amount::<u64>)]
    lookups: Option<u64>,
    /// Decides the keys and their order [default: 1]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Where to make the scratch directory; cold figures need a disk [default: the temporary one]
    #[arg(long, value_name = "DIR")]
    dir: Option<PathBuf>,
    /// How the values are compressed
    #[arg(long, value_name = "KIND", default_value_t = Compression::default(), value_parser = one_of(&[Compression::Tokens, Compression::None, Compression::Lz4, Compression::Zstd]))]
    compression: Compression,
    /// How the tables are read
    #[arg(long, value_name = "MODE", default_value = "mmap", value_parser = read_mode())]
    read_mode: ReadMode,
    /// Each store's cache, which pread, lz4 and zstd use [default: 64MiB, or a quarter of --memory]
    #[arg(long, value_name = "N", value_parser = amount::<usize>)]
    cache_bytes: Option<usize>,
    #[command(flatten)]
    file: FileFlags,
}

impl StoreFlags {
    /// Reads the keys, from `trace` if there is one, and lets the flags override `settings`.
    pub fn apply(
        self,
        mut settings: Settings,
        trace: Option<&Path>,
    ) -> Result<(Settings, KeySource)> {
        ensure!(
            trace.is_some() || self.file.op_column.is_none(),
            "--op-column needs --trace"
        );
        if let Some(path) = &self.keys {
            let is_number = path
                .to_str()
                .is_some_and(|name| amount::<u64>(name).is_ok());
            ensure!(
                !is_number || path.exists(),
                "--keys takes a file; for that many keys, write --count {}",
                path.display()
            );
        }
        let keys;
        if let Some(path) = trace.or(self.keys.as_deref()) {
            (keys, settings.accesses) = self.file.read(path)?;
            settings.counts.clear();
        } else {
            ensure!(
                self.file == FileFlags::default(),
                "the options for files need --keys or --trace"
            );
            let mut count = None;
            match self.count[..] {
                [] => {}
                [only] => (count, settings.counts) = (Some(only), Vec::new()),
                _ => settings.counts = self.count,
            }
            keys = KeySource::Generated {
                shape: self.key_shape,
                count,
                key_bytes: self.key_bytes,
            };
        }
        if let Some(source) = &self.values {
            settings.values = Values::from_source(source)?;
            ensure!(
                self.value_bytes.is_none() || !matches!(settings.values, Values::Listed(_)),
                "the values of a file keep their own lengths, so leave out --value-bytes"
            );
        }
        // Whoever names the filters or their sizes gets no others.
        settings.with_curve &= self.filter.is_none() && self.bits_per_key.is_none();
        settings.value_bytes = self.value_bytes.unwrap_or(settings.value_bytes);
        settings.filters = self.filter.unwrap_or(settings.filters);
        settings.bits_per_key = self.bits_per_key.unwrap_or(settings.bits_per_key);
        settings.allocations = self.allocation.unwrap_or(settings.allocations);
        settings.miss_ratios = self.miss_ratio.unwrap_or(settings.miss_ratios);
        settings.levels = self.levels.unwrap_or(settings.levels);
        settings.level_ratio = self.level_ratio.unwrap_or(settings.level_ratio);
        settings.threads = self.threads.unwrap_or(settings.threads);
        settings.lookups = self.lookups.or(settings.lookups);
        settings.compression = self.compression;
        settings.read_mode = self.read_mode;
        settings.cache_bytes = self.cache_bytes;
        settings.seed = self.seed.unwrap_or(settings.seed);
        settings.dir = self.dir.unwrap_or(settings.dir);
        Ok((settings, keys))
    }
}

#[derive(Args)]
pub struct LadderFlags {
    /// Keys in the filters that fit the cache; 0 leaves them out
    #[arg(long, short = 'n', value_name = "N", default_value_t = LadderSettings::default().cached_keys, value_parser = amount::<u64>)]
    count: u64,
    /// Keys in the filters that are far larger than the cache; 0 leaves them out
    #[arg(long, value_name = "N", default_value_t = LadderSettings::default().large_keys, value_parser = amount::<u64>)]
    large_count: u64,
    /// Keys that the scalable filters grow to; 0 leaves them out
    #[arg(long, value_name = "N", default_value_t = LadderSettings::default().chain_keys, value_parser = amount::<u64>)]
    chain_count: u64,
    /// Filter size, 1 to 64
    #[arg(long, value_name = "BITS", default_value_t = LadderSettings::default().bits_per_key)]
    bits_per_key: f64,
    /// Lookups in each measurement
    #[arg(long, value_name = "N", default_value_t = LadderSettings::default().lookups, value_parser = amount::<u64>)]
    lookups: u64,
    /// The most threads that share a filter
    #[arg(long, value_name = "N", default_value_t = LadderSettings::default().threads)]
    threads: usize,
    /// Decides the keys
    #[arg(long, value_name = "N", default_value_t = LadderSettings::default().seed)]
    seed: u64,
}

impl LadderFlags {
    pub fn settings(self) -> LadderSettings {
        LadderSettings {
            cached_keys: self.count,
            large_keys: self.large_count,
            chain_keys: self.chain_count,
            bits_per_key: self.bits_per_key,
            lookups: self.lookups,
            threads: self.threads,
            seed: self.seed,
        }
    }
}

fn read_mode() -> impl TypedValueParser<Value = ReadMode> {
    PossibleValuesParser::new(["mmap", "pread"]).map(|name| match name.as_str() {
        "pread" => ReadMode::Pread,
        _ => ReadMode::Mmap,
    })
}
