//! Decides how many bits a key the filters of a new run get. A pure function.

use std::f64::consts::LN_2;

use super::run::Run;
use crate::base::entry::KeyspaceId;
use crate::base::options::{FilterBits, FilterKind, KeyspaceOptions};
use crate::base::range::KeyRange;
use crate::table::codec::Codec;
use crate::table::{Described, Prefixes, TableSettings};

/// Past this many above the average, a run's false positives no longer count.
const MAX_EXTRA_BITS: f64 = 12.0;

/// Where a new run will stand in its tree.
#[derive(Clone)]
pub(crate) struct Placement {
    pub level: usize,
    pub is_last_level: bool,
    pub entries: u64,
    /// The entries in each other run.
    pub other_runs: Vec<u64>,
    /// If not, the run leaves memory for the smaller ones that will gather above it.
    pub is_final: bool,
}

impl Placement {
    /// Of a run that is the whole tree.
    pub const ONLY_RUN: Self = Self {
        level: 1,
        is_last_level: true,
        entries: 1,
        other_runs: Vec::new(),
        is_final: true,
    };

    /// Of a new run whose size is not known. It gets the average, so it can be moved to any level.
    pub const NEW_RUN: Self = Self {
        level: 0,
        is_last_level: false,
        entries: 1,
        other_runs: Vec::new(),
        is_final: true,
    };

    /// Of flushed entries in `range`. A filter is asked only about the keys in its table's range,
    /// so only the older entries there count. A table with none under it then gets no more than
    /// the average, and can be moved to the bottom as it is.
    pub fn of_flush<T: Described>(runs: &[Run<T>], range: &KeyRange, entries: u64) -> Self {
        let under = runs.iter().map(|run| run.entries_around(range));
        Self {
            level: 0,
            is_last_level: false,
            entries,
            other_runs: under.collect(),
            is_final: true,
        }
    }
}

pub(crate) fn table_settings(
    keyspace: KeyspaceId,
    options: &KeyspaceOptions,
    placement: &Placement,
) -> TableSettings {
    let unfiltered = placement.is_last_level && !options.filter_last_level;
    TableSettings {
        keyspace,
        filter: if unfiltered {
            FilterKind::None
        } else {
            options.filter
        },
        bits_per_key: match &options.filter_bits {
            FilterBits::Average(average) => monkey(*average, placement),
            FilterBits::Uniform(bits) => *bits,
            FilterBits::PerLevel(bits) => bits[placement.level.min(bits.len() - 1)],
        },
        prefixes: Prefixes {
            len: options.prefix_len,
            delimiter: options.prefix_delimiter,
        },
        compression: options.compression,
        codec: Codec::unsampled(None),
        compression_level: options.compression_level,
        block_bytes: options.block_bytes,
        base_seq: 0,
        applied_seq: 0,
    }
}

/// A false positive costs one read in any run, but a bit a key costs less in a small run. The
/// sum of the rates is least when each is in proportion to its run's size (Dayan et al.,
/// "Monkey"), and a rate falls by a factor of e for every 1 / ln²2 bits.
fn monkey(average: f64, placement: &Placement) -> f64 {
    let own = placement.entries.max(1) as f64;
    let mut sizes: Vec<_> = placement
        .other_runs
        .iter()
        .filter(|&&entries| entries > 0)
        .map(|&entries| entries as f64)
        .collect();
    if !placement.is_final {
        // What gathers above a run, on average, before they are merged.
        sizes.extend([own / 3.0, own / 9.0]);
    }
    sizes.push(own);
    let mean_log_size =
        sizes.iter().map(|size| size * size.ln()).sum::<f64>() / sizes.iter().sum::<f64>();
    let extra = (mean_log_size - own.ln()) / (LN_2 * LN_2);
    (average + extra.min(MAX_EXTRA_BITS)).clamp(FilterBits::MIN, FilterBits::MAX)
}
