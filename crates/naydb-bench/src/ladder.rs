//! The filter ladder: what each idea in the filter's design buys, with no store around it.
//!
//! ```
//! use naydb_bench::ladder::{self, LadderSettings};
//!
//! let settings = LadderSettings {
//!     cached_keys: 1_000,
//!     large_keys: 0,
//!     chain_keys: 1_000,
//!     lookups: 1_000,
//!     ..LadderSettings::default()
//! };
//! let report = ladder::run(&settings, &mut |_phase, _share_done| true)?;
//! assert_eq!(report.rungs[0].filter, "k hashes");
//! # Ok::<(), ladder::LadderError>(())
//! ```

mod chain;
mod contest;
pub(crate) mod lu;
mod rungs;
mod sharing;

use serde::Serialize;

pub use self::chain::ChainRow;
pub use self::contest::{Contender, Key, KeySet, LadderError, LookupRow, Progress, compare};
pub use self::rungs::rungs;
pub use self::sharing::{Sharing, SharingRow};

/// What to measure. A count of 0 keys leaves that part out.
#[derive(Clone, Debug, Serialize)]
pub struct LadderSettings {
    /// Keys in the filters that fit the cache. The threads share one of this size.
    pub cached_keys: u64,
    /// Keys in the filters that are far larger than the cache.
    pub large_keys: u64,
    /// How many keys the scalable chains grow to, at most.
    pub chain_keys: u64,
    /// The size of every filter but the chains.
    pub bits_per_key: f64,
    /// Absent lookups behind each row, and as many present ones.
    pub lookups: u64,
    /// The most threads that share a filter.
    pub threads: usize,
    /// Chooses the keys.
    pub seed: u64,
}

impl Default for LadderSettings {
    fn default() -> Self {
        Self {
            cached_keys: 100_000,
            large_keys: 100_000_000,
            chain_keys: 4_000_000,
            bits_per_key: 10.0,
            lookups: 1_000_000,
            threads: std::thread::available_parallelism().map_or(1, usize::from),
            seed: 1,
        }
    }
}

/// The ladder's three tables.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct LadderReport {
    /// Every rung in cache, then every rung beyond it. Speed-ups are over the first rung.
    pub rungs: Vec<LookupRow>,
    /// A mutex against atomics, for 1, 2, 4, ... threads.
    pub sharing: Vec<SharingRow>,
    /// Scalable chains as they grow.
    pub chains: Vec<ChainRow>,
}

/// Climbs the ladder.
///
/// # Errors
/// If a setting is senseless, a filter cannot be made or misses a key, or `progress` says stop.
pub fn run(settings: &LadderSettings, progress: Progress) -> Result<LadderReport, LadderError> {
    if !(1..=1024).contains(&settings.threads) {
        return Err(LadderError::Settings("threads must be from 1 to 1024"));
    }
    if !(1..=1_000_000_000).contains(&settings.lookups) {
        return Err(LadderError::Settings("lookups must be from 1 to a billion"));
    }
    let keys = |count| (count > 0).then(|| KeySet::new(count, settings.seed));
    let mut report = LadderReport::default();
    for keys in [settings.cached_keys, settings.large_keys]
        .into_iter()
        .filter_map(keys)
    {
        let rungs = rungs(&keys, settings.bits_per_key, progress)?;
        report
            .rungs
            .extend(compare(&rungs, &keys, settings.lookups, progress)?);
    }
    if let Some(keys) = keys(settings.cached_keys) {
        report.sharing =
            sharing::measure(&keys, settings.bits_per_key, settings.threads, progress)?;
    }
    if let Some(keys) = keys(settings.chain_keys) {
        report.chains = chain::measure(&keys, settings.lookups, progress)?;
    }
    Ok(report)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn small() -> LadderSettings {
        LadderSettings {
            cached_keys: 20_000,
            large_keys: 0,
            chain_keys: 5_000,
            lookups: 100_000,
            threads: 3,
            ..LadderSettings::default()
        }
    }

    #[test]
    fn every_rung_has_the_same_size_and_the_rate_of_its_kind() {
        let report = run(&small(), &mut |_, _| true).unwrap();
        assert_eq!(report.rungs.len(), 8);
        for (index, row) in report.rungs.iter().enumerate() {
            let expected = if index < 3 { 0.0084 } else { 0.0098 };
            assert!((row.bits_per_key - 10.0).abs() < 0.05, "{row:?}");
            assert!((row.measured_rate - expected).abs() < 0.0012, "{row:?}");
        }
        let threads: Vec<_> = report.sharing.iter().map(|row| row.threads).collect();
        assert_eq!(threads, [1, 1, 2, 2, 3, 3]);
        // 100 + 200 + ... + 1,600 keys fit in 5,000, and so do 100 + 400 + 1,600.
        let layers: Vec<_> = report.chains.iter().map(|row| row.layers).collect();
        assert_eq!(layers, [1, 4, 5, 1, 3, 1, 4, 5]);
        for row in &report.chains {
            assert!(row.predicted_rate <= row.budget, "{row:?}");
            assert!(
                (row.measured_rate - row.predicted_rate).abs() < 0.0012,
                "{row:?}"
            );
        }
    }

    #[test]
    fn the_smallest_settings_run() {
        for bits_per_key in [1.0, 64.0] {
            let ones = LadderSettings {
                cached_keys: 1,
                chain_keys: 1,
                lookups: 1,
                ..small()
            };
            let report = run(
                &LadderSettings {
                    bits_per_key,
                    ..ones
                },
                &mut |_, _| true,
            )
            .unwrap();
            assert_eq!(report.rungs.len(), 8);
        }
    }

    #[test]
    fn senseless_settings_and_a_stop_end_the_run() {
        let refusal = |settings| run(&settings, &mut |_, _| true).unwrap_err().to_string();
        assert!(
            refusal(LadderSettings {
                threads: 0,
                ..small()
            })
            .contains("threads")
        );
        assert!(
            refusal(LadderSettings {
                lookups: 0,
                ..small()
            })
            .contains("lookups")
        );
        assert!(
            refusal(LadderSettings {
                bits_per_key: 0.0,
                ..small()
            })
            .contains("bits per key")
        );
        assert!(
            refusal(LadderSettings {
                cached_keys: u64::MAX,
                ..small()
            })
            .contains("1 TiB")
        );
        assert!(matches!(
            run(&small(), &mut |_, _| false),
            Err(LadderError::Interrupted)
        ));
    }

    #[test]
    fn a_filter_that_misses_a_key_is_reported() {
        let forgetful = [Contender::new("forgetful", 0, |_| false)];
        let result = compare(&forgetful, &KeySet::new(10, 1), 10, &mut |_, _| true);
        assert!(matches!(
            result,
            Err(LadderError::FalseNegative("forgetful"))
        ));
    }
}
