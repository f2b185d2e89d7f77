//! What to measure, with the defaults and limits of each experiment.

use std::ffi::OsString;
use std::fmt::{self, Display};
use std::ops::RangeInclusive;
use std::path::PathBuf;

use naydb::{Compression, Options, ReadMode};
use serde::{Serialize, Serializer};

use crate::confined::LEAST_MEMORY_BYTES;
use crate::error::{Error, Result};
use crate::filter::Filter;
use crate::format::size;
use crate::keys::{KeyShape, MIN_KEY_BYTES};
use crate::system;
use crate::values::Values;
use crate::ycsb::{Mix, Workload};

/// Leaves room, under the store's limit, for the suffix that some absent keys take.
pub(crate) const MAX_KEY_BYTES: usize = 65_000;
pub(crate) const MAX_COUNT: u64 = 200_000_000;
pub(crate) const MAX_LOOKUPS: u64 = 10_000_000_000;
const MAX_THREADS: usize = 256;
const MAX_WRITE_RATE: u64 = 10_000_000;
/// The store keeps counts for a few more than these.
pub(crate) const MAX_LEVELS: usize = 20;
const MAX_LIST_LEN: usize = 64;

/// A kind of benchmark.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Experiment {
    /// Each filter in detail, then OHBF at 4 to 20 bits a key.
    Compare,
    /// Every combination of filter, bits, allocation and miss ratio, in brief.
    Sweep,
    /// The listed keys replayed in order as "get, and put if absent".
    Trace,
    /// YCSB workloads, then reads beside a steady writer.
    Ycsb,
    /// An absent key's wasted reads as the tree grows, under each allocation (Dayan et al.).
    Monkey,
    /// Absent keys that repeat, a few of them very often.
    Skew,
    /// Lookups in stores that are larger than the memory which each may use.
    Memory,
}

/// How a budget of filter bits is shared among the levels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Allocation {
    /// The same bits a key in every level.
    Uniform,
    /// More bits for smaller levels at the same average, as the store does by default: this is
    /// [`FilterBits::Average`](naydb::FilterBits::Average).
    PerLevel,
    /// The same rule applied with every level's final size known, so that the average is exact.
    /// Only for [`Experiment::Monkey`].
    Monkey,
}

impl Display for Allocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Uniform => "uniform",
            Self::PerLevel => "per-level",
            Self::Monkey => "monkey",
        })
    }
}

/// Where the keys come from.
#[derive(Clone, Debug)]
pub enum KeySource {
    /// Keys made from the seed.
    Generated {
        /// What they look like.
        shape: KeyShape,
        /// How many to load; by default as many as keep the run short.
        count: Option<u64>,
        /// Their length, if not the shape's own.
        key_bytes: Option<usize>,
    },
    /// The user's keys.
    Listed {
        /// What to call them in the report.
        name: String,
        /// The keys, with any repeats.
        keys: Vec<Vec<u8>>,
    },
}

/// What a trace does with a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Access {
    /// Looks it up, and leaves it absent if it is.
    Get,
    /// Puts it.
    Set,
    /// Deletes it.
    Delete,
}

/// Everything but the keys. Each combination of the lists gives a row of results.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Settings {
    /// What to run.
    pub experiment: Experiment,
    /// The filters to compare.
    pub filters: Vec<Filter>,
    /// Their sizes.
    pub bits_per_key: Vec<f64>,
    /// How those bits are shared among levels.
    pub allocations: Vec<Allocation>,
    /// Shares of reads that ask for an absent key.
    pub miss_ratios: Vec<f64>,
    /// Counts of concurrent clients.
    pub threads: Vec<usize>,
    /// The runs that the keys are loaded into. Only [`Experiment::Monkey`] takes several figures,
    /// or none, when it has as many levels as leave about 1,000 keys in the smallest.
    pub levels: Vec<usize>,
    /// Each level holds this many times the keys of the one above.
    pub level_ratio: f64,
    /// The counts of generated keys that [`Experiment::Monkey`] tries, if the keys set none.
    pub counts: Vec<u64>,
    /// Whether to recommend a filter and its size, as a sweep does.
    #[serde(skip)]
    pub with_advice: bool,
    /// Whether to add stores with OHBF at 4 to 20 bits a key.
    #[serde(skip)]
    pub with_curve: bool,
    /// Where the values come from.
    pub values: Values,
    /// The length of every generated value.
    pub value_bytes: usize,
    /// Operations in each timed measurement; by default as many as keep the run short.
    pub lookups: Option<u64>,
    /// The workloads of [`Experiment::Ycsb`].
    pub workloads: Vec<Workload>,
    /// One more workload for [`Experiment::Ycsb`], which results call `custom`.
    pub mix: Option<Mix>,
    /// What [`Experiment::Trace`] does with each listed key. If empty: get, and put if absent.
    #[serde(skip)]
    pub accesses: Vec<Access>,
    /// How the values are compressed.
    pub compression: Compression,
    /// How the tables are read.
    #[serde(serialize_with = "serialize_read_mode")]
    pub read_mode: ReadMode,
    /// Each store's cache, if not of the default size.
    pub cache_bytes: Option<usize>,
    /// Puts a second by the writer of [`Experiment::Ycsb`]; 0 leaves that part out.
    pub write_rate: u64,
    /// Decides keys and their order.
    pub seed: u64,
    /// What [`Experiment::Memory`] limits each store to: its heap and page cache together.
    pub memory_bytes: Option<u64>,
    /// For [`Experiment::Memory`], a program and its first arguments. It must hand all further
    /// arguments to [`serve_store`](crate::serve_store).
    #[serde(skip)]
    pub server: Vec<OsString>,
    /// Where to make the scratch directory.
    #[serde(skip)]
    pub dir: PathBuf,
}

impl Settings {
    /// The defaults of `experiment`.
    pub fn new(experiment: Experiment) -> Self {
        let mut settings = Self {
            experiment,
            filters: vec![Filter::NONE, Filter::BLOOM, Filter::OHBF],
            bits_per_key: vec![12.0],
            allocations: vec![Allocation::Uniform],
            miss_ratios: vec![0.5],
            threads: vec![1],
            levels: vec![3],
            level_ratio: 10.0,
            counts: Vec::new(),
            with_advice: experiment == Experiment::Sweep,
            with_curve: matches!(experiment, Experiment::Compare | Experiment::Trace),
            values: Values::Compressible,
            value_bytes: 100,
            lookups: None,
            workloads: Vec::new(),
            mix: None,
            accesses: Vec::new(),
            compression: Compression::default(),
            read_mode: ReadMode::Mmap,
            cache_bytes: None,
            write_rate: 0,
            seed: 1,
            memory_bytes: None,
            server: Vec::new(),
            dir: system::temp_dir(),
        };
        match experiment {
            Experiment::Compare | Experiment::Memory => {}
            Experiment::Trace => settings.miss_ratios.clear(),
            Experiment::Sweep => {
                settings.bits_per_key = vec![4.0, 6.0, 8.0, 10.0, 12.0, 16.0, 20.0];
                settings.allocations.push(Allocation::PerLevel);
                settings.miss_ratios = vec![0.1, 0.5, 0.9];
            }
            Experiment::Ycsb => {
                let cores = std::thread::available_parallelism().map_or(2, usize::from);
                settings.threads.push(cores.clamp(2, 4));
                settings.miss_ratios = vec![0.0];
                settings.workloads = Workload::ALL.to_vec();
                settings.write_rate = 100_000;
            }
            Experiment::Monkey => {
                settings.filters = vec![Filter::OHBF];
                settings.bits_per_key = vec![5.0];
                settings
                    .allocations
                    .extend([Allocation::Monkey, Allocation::PerLevel]);
                settings.miss_ratios = vec![1.0];
                (settings.levels, settings.level_ratio) = (Vec::new(), 2.0);
                settings.counts = vec![3_000, 15_000, 63_000, 255_000, 1_023_000];
                settings.lookups = Some(100_000);
            }
            Experiment::Skew => {
                settings.filters = vec![Filter::BLOOM, Filter::OHBF];
                settings.miss_ratios = vec![1.0];
                settings.lookups = Some(2_000_000);
            }
        }
        settings
    }

    /// Adds what the settings imply.
    pub(crate) fn completed(mut self) -> Self {
        let has = |filter| self.filters.contains(&filter);
        let has_rival = self.filters.iter().any(|filter| filter.kind().is_none());
        if has_rival && has(Filter::OHBF) && !has(Filter::OHBF_POLICY) {
            self.filters.push(Filter::OHBF_POLICY);
        }
        // The default cache might not fit.
        let quarter = self.memory_bytes.map(|bytes| (bytes / 4) as usize);
        self.cache_bytes = self.cache_bytes.or(quarter);
        self
    }

    /// The options that all the stores share.
    pub(crate) fn options(&self) -> Options {
        let options = Options::new().read_mode(self.read_mode);
        match self.cache_bytes {
            Some(bytes) => options.cache_bytes(bytes),
            None => options,
        }
    }

    /// Whether lookups go through the store's own cache, and not straight to mapped pages.
    pub(crate) fn uses_cache(&self) -> bool {
        let has_packed_blocks = matches!(self.compression, Compression::Lz4 | Compression::Zstd);
        self.cache_bytes != Some(0) && (self.read_mode == ReadMode::Pread || has_packed_blocks)
    }

    pub(crate) fn check(&self) -> Result<()> {
        distinct("filter", &self.filters)?;
        distinct("allocation", &self.allocations)?;
        all_within("bits a key", &self.bits_per_key, 1.0..=64.0)?;
        all_within("threads", &self.threads, 1..=MAX_THREADS)?;
        if self.experiment != Experiment::Trace {
            all_within("miss ratio", &self.miss_ratios, 0.0..=1.0)?;
        }
        self.check_tree()?;
        self.check_memory()?;
        if self.experiment == Experiment::Skew && (self.threads != [1] || self.miss_ratios != [1.0])
        {
            return Err(Error::Settings(
                "skew asks only for absent keys, on one thread".into(),
            ));
        }
        if let Some(mix) = self.mix {
            for proportion in mix.proportions() {
                within("a proportion", Some(proportion), 0.0..=100.0)?;
            }
            if mix.proportions() == [0.0; 5] {
                return Err(Error::Settings("every proportion is 0".into()));
            }
            within(
                "the longest scan",
                Some(mix.max_scan_rows),
                1..=MAX_COUNT as usize,
            )?;
            within(
                "the shortest scan",
                Some(mix.min_scan_rows),
                1..=mix.max_scan_rows,
            )?;
        } else if self.experiment == Experiment::Ycsb {
            distinct("workload", &self.workloads)?;
        }
        within(
            "value bytes",
            Some(self.value_bytes),
            0..=naydb::MAX_VALUE_BYTES,
        )?;
        within("lookups", self.lookups, 1..=MAX_LOOKUPS)?;
        within("write rate", Some(self.write_rate), 0..=MAX_WRITE_RATE)
    }

    fn check_memory(&self) -> Result<()> {
        let is_known = |filter| Filter::ALL.contains(filter);
        let refusal = match (self.experiment, self.memory_bytes) {
            (Experiment::Memory, Some(..LEAST_MEMORY_BYTES) | None) => {
                format!("the memory must be at least {}", size(LEAST_MEMORY_BYTES))
            }
            (Experiment::Memory, _) if self.threads != [1] => {
                "lookups beyond memory run on one thread".into()
            }
            (Experiment::Memory, _) if !self.filters.iter().all(is_known) => {
                "a store in a process of its own cannot be given a filter of your own".into()
            }
            (Experiment::Memory, _) | (_, None) => return Ok(()),
            (_, Some(_)) => "only the experiment beyond memory limits the memory".into(),
        };
        Err(Error::Settings(refusal))
    }

    fn check_tree(&self) -> Result<()> {
        within("the level ratio", Some(self.level_ratio), 1.0..=1000.0)?;
        if !self.levels.is_empty() {
            all_within("levels", &self.levels, 1..=MAX_LEVELS)?;
        }
        let refusal = if self.experiment == Experiment::Monkey {
            if !self.counts.is_empty() {
                all_within(
                    "the count of keys",
                    &self.counts,
                    KeySource::MIN_COUNT..=MAX_COUNT,
                )?;
            }
            if self.threads.len() == 1 && self.miss_ratios == [1.0] {
                return Ok(());
            }
            "monkey asks only for absent keys, and takes one count of threads"
        } else if self.levels.len() != 1 || !self.counts.is_empty() {
            "only `bench monkey` takes a list of counts or levels; write a thousand as 1000 or 1k"
        } else if self.allocations.contains(&Allocation::Monkey) {
            "only `bench monkey` takes the monkey allocation; the store's own is per-level"
        } else {
            return Ok(());
        };
        Err(Error::Settings(refusal.into()))
    }
}

pub(crate) fn read_mode_name(mode: ReadMode) -> String {
    format!("{mode:?}").to_lowercase()
}

fn serialize_read_mode<S: Serializer>(
    mode: &ReadMode,
    to: S,
) -> std::result::Result<S::Ok, S::Error> {
    to.serialize_str(&read_mode_name(*mode))
}

impl KeySource {
    /// One key for each of three runs and the memtable.
    pub(crate) const MIN_COUNT: u64 = 4;

    pub(crate) fn check(&self) -> Result<()> {
        match *self {
            Self::Generated {
                shape: KeyShape::Url,
                key_bytes: Some(_),
                ..
            } => Err(Error::Settings(
                "URL keys are 60 to 100 bytes; their length cannot be set".into(),
            )),
            Self::Generated {
                count, key_bytes, ..
            } => {
                within("the count of keys", count, Self::MIN_COUNT..=MAX_COUNT)?;
                within("key bytes", key_bytes, MIN_KEY_BYTES..=MAX_KEY_BYTES)
            }
            Self::Listed { .. } => Ok(()),
        }
    }
}

pub(crate) fn within<T: PartialOrd + Display>(
    name: &str,
    value: Option<T>,
    range: RangeInclusive<T>,
) -> Result<()> {
    let Some(value) = value.filter(|value| !range.contains(value)) else {
        return Ok(());
    };
    let (low, high) = range.into_inner();
    Err(Error::Settings(format!(
        "{name} must be from {low} to {high}, not {value}"
    )))
}

fn all_within<T: Copy + PartialOrd + Display>(
    name: &str,
    values: &[T],
    range: RangeInclusive<T>,
) -> Result<()> {
    values
        .iter()
        .try_for_each(|&value| within(name, Some(value), range.clone()))?;
    distinct(name, values)
}

fn distinct<T: PartialEq + Display>(name: &str, values: &[T]) -> Result<()> {
    within(
        &format!("the number of values for {name}"),
        Some(values.len()),
        1..=MAX_LIST_LEN,
    )?;
    match values
        .iter()
        .enumerate()
        .find(|(at, value)| values[..*at].contains(value))
    {
        Some((_, value)) => Err(Error::Settings(format!(
            "{value} is given twice for {name}"
        ))),
        None => Ok(()),
    }
}
