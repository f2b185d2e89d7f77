//! The figures of a run. Field names here are the JSON and CSV formats.

use std::fmt;

use naydb::Stats;
use serde::Serialize;

use crate::filter::Filter;
use crate::interval::Interval;
use crate::settings::Allocation;

/// The filter settings of one store.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(crate) struct Variant {
    pub(crate) filter: Filter,
    /// As asked for; 0 with no filter.
    pub(crate) bits_per_key: f64,
    pub(crate) allocation: Allocation,
}

impl Variant {
    /// The filter kind, and the allocation where it is not uniform.
    pub(crate) fn family(self) -> String {
        match self.allocation {
            _ if self.filter == Filter::NONE => "no filter".into(),
            Allocation::Uniform => self.filter.to_string(),
            allocation => format!("{} {allocation}", self.filter),
        }
    }
}

impl fmt::Display for Variant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.family())?;
        if self.filter != Filter::NONE {
            write!(f, ", {} bits", self.bits_per_key)?;
        }
        Ok(())
    }
}

/// One store under one load.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Row {
    #[serde(flatten)]
    pub(crate) variant: Variant,
    pub(crate) workload: Option<String>,
    pub(crate) miss_ratio: f64,
    pub(crate) threads: usize,
    pub(crate) writes_per_second: Option<f64>,
    pub(crate) filter_bytes: u64,
    pub(crate) actual_bits_per_key: f64,
    #[serde(flatten)]
    pub(crate) rates: Rates,
    #[serde(flatten)]
    pub(crate) warm: Passes,
    pub(crate) cold: Option<Passes>,
    pub(crate) entries: u64,
    pub(crate) runs: u64,
    /// The runs and the entries in each level.
    #[serde(skip)]
    pub(crate) shape: Vec<(u64, u64)>,
    /// What building the filter takes for each key.
    pub(crate) build_ns: Option<Interval>,
    #[serde(skip)]
    pub(crate) build_rounds_ns: Vec<f64>,
}

impl Row {
    pub(crate) fn new(variant: Variant, stats: &Stats, warm: Passes) -> Self {
        let tables = stats.total();
        Self {
            variant,
            workload: None,
            miss_ratio: 0.0,
            threads: 1,
            writes_per_second: None,
            filter_bytes: tables.filter_bytes,
            actual_bits_per_key: tables.bits_per_key().unwrap_or(0.0),
            rates: Rates::new(variant, &warm),
            warm,
            cold: None,
            entries: tables.entries + stats.memtable.entries,
            runs: tables.runs,
            shape: stats
                .levels
                .iter()
                .map(|it| (it.runs, it.entries))
                .collect(),
            build_ns: None,
            build_rounds_ns: Vec::new(),
        }
    }
}

/// One store at one miss ratio, with less memory than it has data.
#[derive(Debug, Serialize)]
pub(crate) struct ConfinedRow {
    #[serde(flatten)]
    pub(crate) variant: Variant,
    pub(crate) miss_ratio: f64,
    pub(crate) filter_bytes: u64,
    pub(crate) table_bytes: u64,
    pub(crate) operations: u64,
    /// Of a lookup in the median round.
    pub(crate) mean_ns: f64,
    /// What the kernel read from the device for a lookup, over all rounds.
    pub(crate) device_pages: f64,
    #[serde(skip)]
    pub(crate) rounds_ns: Vec<f64>,
}

/// What the filters did for keys that their tables lack.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Rates {
    pub(crate) skipped_share: Option<f64>,
    pub(crate) predicted_rate: Option<f64>,
    pub(crate) measured_rate: Option<f64>,
    pub(crate) rate_low: Option<f64>,
    pub(crate) rate_high: Option<f64>,
    pub(crate) ideal_rate: Option<f64>,
}

impl Rates {
    fn new(variant: Variant, passes: &Passes) -> Self {
        let mut rates = Self::default();
        if variant.filter == Filter::NONE {
            // No filter is a filter that lets everything through.
            rates.skipped_share = Some(0.0);
            (rates.predicted_rate, rates.measured_rate) = (Some(1.0), Some(1.0));
        } else if let Some(pass) = passes.absent.as_ref().or(passes.mixed.as_ref()) {
            (rates.skipped_share, rates.ideal_rate) = (pass.skipped_share, pass.ideal_rate);
            (rates.predicted_rate, rates.measured_rate) = (pass.predicted_rate, pass.measured_rate);
            // Other passes repeat keys, so their probes are not independent trials.
            let trials = passes
                .absent
                .as_ref()
                .map(|p| p.false_positives + p.filter_negatives);
            let interval = pass
                .measured_rate
                .zip(trials)
                .map(|(rate, n)| Interval::of_share(rate, n as f64));
            (rates.rate_low, rates.rate_high) =
                interval.map(|rate| (rate.low, rate.high.min(1.0))).unzip();
        }
        rates
    }
}

#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Passes {
    pub(crate) absent: Option<Pass>,
    pub(crate) present: Option<Pass>,
    /// Lookups at the row's miss ratio, or the row's workload.
    pub(crate) mixed: Option<Pass>,
}

/// One kind of operation, over all rounds. Reads and skips are per operation.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Pass {
    pub(crate) operations: u64,
    pub(crate) mean_ns: f64,
    /// The quartiles of the rounds' means.
    pub(crate) mean_low_ns: f64,
    pub(crate) mean_high_ns: f64,
    pub(crate) p50_ns: Option<u64>,
    pub(crate) p99_ns: Option<u64>,
    pub(crate) p999_ns: Option<u64>,
    pub(crate) per_second: f64,
    pub(crate) blocks_read: f64,
    pub(crate) bytes_read: f64,
    pub(crate) kernel_bytes_read: Option<f64>,
    pub(crate) range_skips: f64,
    pub(crate) filter_negatives: u64,
    pub(crate) false_positives: u64,
    pub(crate) skipped_share: Option<f64>,
    pub(crate) predicted_rate: Option<f64>,
    pub(crate) measured_rate: Option<f64>,
    pub(crate) ideal_rate: Option<f64>,
    pub(crate) ended: Ended,
    /// The calls that only read and those that write, apart, in a pass that writes.
    pub(crate) reads: Option<Latency>,
    pub(crate) writes: Option<Latency>,
    /// The block reads that found nothing: over all rounds, in the median one and in the worst.
    pub(crate) wasted_reads: f64,
    pub(crate) wasted_reads_median: f64,
    pub(crate) wasted_reads_max: f64,
    /// The same in each round, fewest first.
    #[serde(skip)]
    pub(crate) rounds_wasted: Vec<f64>,
    /// Those of p50, p99 and p99.9 that there are.
    #[serde(skip)]
    pub(crate) percentiles_ns: Vec<Interval>,
    /// Each round's mean, in the order that they ran.
    #[serde(skip)]
    pub(crate) rounds_ns: Vec<f64>,
}

/// Calls that were timed one by one.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Latency {
    pub(crate) operations: u64,
    pub(crate) mean_ns: f64,
    pub(crate) p50_ns: Option<u64>,
    pub(crate) p99_ns: Option<u64>,
    pub(crate) p999_ns: Option<u64>,
}

pub(crate) const PAGE_BYTES: u64 = 4096;

impl Pass {
    pub(crate) fn wasted(&self) -> Interval {
        Interval::of_events(self.wasted_reads, self.operations as f64)
    }

    pub(crate) fn kernel_pages(&self) -> Option<f64> {
        Some(self.kernel_bytes_read? / PAGE_BYTES as f64)
    }
}

/// The shares of lookups that ended in each place.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Ended {
    #[serde(skip)]
    pub(crate) lookups: u64,
    pub(crate) memtable: f64,
    pub(crate) levels: Vec<f64>,
    pub(crate) not_found: f64,
}

#[derive(Debug, Serialize)]
pub(crate) struct Tree {
    pub(crate) memtable_entries: u64,
    pub(crate) levels: Vec<Level>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Level {
    pub(crate) level: usize,
    pub(crate) runs: u64,
    pub(crate) tables: u64,
    pub(crate) entries: u64,
    pub(crate) bytes: u64,
}

impl Tree {
    pub(crate) fn new(stats: &Stats) -> Self {
        let filled = stats
            .levels
            .iter()
            .enumerate()
            .filter(|(_, level)| level.tables > 0);
        let levels = filled.map(|(level, stats)| Level {
            level,
            runs: stats.runs,
            tables: stats.tables,
            entries: stats.entries,
            bytes: stats.bytes,
        });
        Self {
            memtable_entries: stats.memtable.entries,
            levels: levels.collect(),
        }
    }
}

/// What an experiment on stores hands back.
pub(crate) struct Measured {
    pub(crate) tree: Tree,
    pub(crate) rows: Vec<Row>,
    /// Why the rows have no cold figures, if they should have had.
    pub(crate) not_cold: Option<&'static str>,
    /// The indexes of the keys that the stores hold at the end, if not all.
    pub(crate) stored: Option<Vec<u64>>,
    /// The size at which the memtable was flushed, in an experiment that writes.
    pub(crate) memtable_bytes: Option<u64>,
}
