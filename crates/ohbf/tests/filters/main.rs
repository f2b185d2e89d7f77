//! The filters through their public interface. Keys are fixed, so every run sees the same figures.
//!
//! The largest cases take 4 GiB and some minutes: `cargo test --release -p ohbf -- --ignored`.

mod code_paths;
mod concurrent;
mod filter;
mod fixtures;
mod live;
mod rates;
mod same_calls;
mod saved;
mod scalable;
mod strict;
mod values;

use std::ops::Range;

/// Keys numbered from here are never inserted.
const ABSENT: u64 = 1 << 62;

fn hashes(keys: Range<u64>) -> impl Iterator<Item = u64> {
    keys.map(|key| ohbf::hash(&key.to_le_bytes()))
}

fn absent_hashes(count: u64) -> impl Iterator<Item = u64> {
    hashes(ABSENT..ABSENT + count)
}

/// The bits that an unblocked Bloom filter with the best number of hashes needs.
fn textbook_bits(keys: u64, rate: f64) -> f64 {
    keys as f64 * -rate.log2() / std::f64::consts::LN_2
}

/// The share of some absent keys that tested positive.
#[derive(Debug, Clone, Copy)]
struct Measured {
    rate: f64,
    lookups: f64,
}

impl Measured {
    fn of(answers: impl Iterator<Item = bool>) -> Self {
        let (positives, lookups) = answers.fold((0u64, 0u64), |(yes, all), maybe| {
            (yes + u64::from(maybe), all + 1)
        });
        Self {
            rate: positives as f64 / lookups as f64,
            lookups: lookups as f64,
        }
    }

    /// Four standard errors of a measurement whose true rate is `rate`.
    fn error(self, rate: f64) -> f64 {
        4.0 * (rate * (1.0 - rate) / self.lookups).sqrt()
    }

    #[track_caller]
    fn assert_at_most(self, rate: f64) {
        assert!(
            self.rate <= rate + self.error(rate),
            "{self:?} is above {rate}"
        );
    }

    #[track_caller]
    fn assert_near(self, rate: f64) {
        assert!(
            (self.rate - rate).abs() <= self.error(rate),
            "{self:?} is not near {rate}"
        );
    }
}
