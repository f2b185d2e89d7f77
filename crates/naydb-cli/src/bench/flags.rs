//! The flags that say what to measure.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use anyhow::ensure;
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use naydb::FilterKind;
use naydb_bench::keys::KeyShape;
use naydb_bench::ladder::LadderSettings;
use naydb_bench::{Allocation, KeySource, Settings};

use crate::input;

const FILTERS: &[FilterKind] = &[FilterKind::None, FilterKind::Bloom, FilterKind::Ohbf];
const ALLOCATIONS: &[Allocation] = &[Allocation::Uniform, Allocation::PerLevel];

#[derive(Args)]
pub struct StoreFlags {
    /// Use these keys, one a line; `-` is standard input
    #[arg(long, value_name = "FILE", conflicts_with_all = ["count", "key_shape", "key_bytes"])]
    keys: Option<PathBuf>,
    /// Keys to load [default: 500000, sweep 250000; fewer if entries are large]
    #[arg(long, short = 'n', value_name = "N")]
    count: Option<u64>,
    /// What the keys look like
    #[arg(long, value_name = "SHAPE", default_value = "random", value_parser = one_of(KeyShape::ALL))]
    key_shape: KeyShape,
    /// Length of a random or sequential key [default: 16]
    #[arg(long, value_name = "N")]
    key_bytes: Option<usize>,
    /// Length of a value [default: 100]
    #[arg(long, value_name = "N")]
    value_bytes: Option<usize>,
    /// Filters to compare [default: all]
    #[arg(long, value_name = "KIND,...", value_delimiter = ',', value_parser = one_of(FILTERS))]
    filter: Option<Vec<FilterKind>>,
    /// Filter size, 1 to 64 [default: 12, sweep 4,6,8,10,12,16,20]
    #[arg(long, value_name = "BITS,...", value_delimiter = ',')]
    bits_per_key: Option<Vec<f64>>,
    /// How levels share the bits [default: uniform, sweep both]
    #[arg(long, value_name = "RULE,...", value_delimiter = ',', value_parser = one_of(ALLOCATIONS))]
    allocation: Option<Vec<Allocation>>,
    /// Share of reads that ask for an absent key, 0 to 1 [default: 0.5, sweep 0.1,0.5,0.9, ycsb 0]
    #[arg(long, value_name = "SHARE,...", value_delimiter = ',')]
    miss_ratio: Option<Vec<f64>>,
    /// Concurrent clients [default: 1, ycsb also one a core up to 4]
    #[arg(long, value_name = "N,...", value_delimiter = ',')]
    threads: Option<Vec<usize>>,
    /// Operations in each measurement [default: follows the count of keys]
    #[arg(long, value_name = "N")]
    lookups: Option<u64>,
    /// Decides the keys and their order [default: 1]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Where to make the scratch directory; cold figures need a disk [default: the temporary one]
    #[arg(long, value_name = "DIR")]
    dir: Option<PathBuf>,
}

impl StoreFlags {
    pub fn key_source(&self) -> anyhow::Result<KeySource> {
        let Self {
            key_shape: shape,
            count,
            key_bytes,
            ..
        } = *self;
        let Some(path) = &self.keys else {
            return Ok(KeySource::Generated {
                shape,
                count,
                key_bytes,
            });
        };
        let is_number = path
            .to_str()
            .is_some_and(|name| name.parse::<u64>().is_ok());
        ensure!(
            !is_number || path.exists(),
            "--keys takes a file; for that many keys, write --count {}",
            path.display()
        );
        Ok(listed_keys(path)?)
    }

    pub fn apply(self, mut settings: Settings) -> Settings {
        settings.value_bytes = self.value_bytes.unwrap_or(settings.value_bytes);
        settings.filters = self.filter.unwrap_or(settings.filters);
        settings.bits_per_key = self.bits_per_key.unwrap_or(settings.bits_per_key);
        settings.allocations = self.allocation.unwrap_or(settings.allocations);
        settings.miss_ratios = self.miss_ratio.unwrap_or(settings.miss_ratios);
        settings.threads = self.threads.unwrap_or(settings.threads);
        settings.lookups = self.lookups;
        settings.seed = self.seed.unwrap_or(settings.seed);
        settings.dir = self.dir.unwrap_or(settings.dir);
        settings
    }
}

#[derive(Args)]
pub struct LadderFlags {
    /// Keys in the filters that fit the cache; 0 leaves them out
    #[arg(long, short = 'n', value_name = "N", default_value_t = LadderSettings::default().cached_keys)]
    count: u64,
    /// Keys in the filters that are far larger than the cache; 0 leaves them out
    #[arg(long, value_name = "N", default_value_t = LadderSettings::default().large_keys)]
    large_count: u64,
    /// Keys that the scalable filters grow to; 0 leaves them out
    #[arg(long, value_name = "N", default_value_t = LadderSettings::default().chain_keys)]
    chain_count: u64,
    /// Filter size, 1 to 64
    #[arg(long, value_name = "BITS", default_value_t = LadderSettings::default().bits_per_key)]
    bits_per_key: f64,
    /// Lookups in each measurement
    #[arg(long, value_name = "N", default_value_t = LadderSettings::default().lookups)]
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

pub fn listed_keys(path: &Path) -> Result<KeySource, input::Error> {
    let name = if path == "-" {
        "standard input".into()
    } else {
        path.display().to_string()
    };
    Ok(KeySource::Listed {
        name,
        keys: input::read_keys(path)?,
    })
}

/// Parses the name of one of `values`, which clap then lists in help, errors and completions.
pub fn one_of<T>(values: &'static [T]) -> impl TypedValueParser<Value = T>
where
    T: Copy + Display + Send + Sync,
{
    PossibleValuesParser::new(values.iter().map(T::to_string)).try_map(|name| {
        let named = values
            .iter()
            .find(|value| value.to_string().eq_ignore_ascii_case(&name));
        named.copied().ok_or("unknown value")
    })
}
