//! The filters that a store can be given.

use std::fmt;
use std::hint::black_box;

use naydb::unstable::BloomFilter;
use naydb::{FilterKind, FilterPolicy, Options};
use serde::{Serialize, Serializer};

use crate::error::Result;
use crate::ladder::LadderError;
use crate::rivals::{BinaryFuse, BlockedBloom, OhbfPolicy, Ribbon, SplitBlock};

/// A filter to compare: one of the store's, a rival or your own. It displays as its name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Filter(Source);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Source {
    Store(FilterKind),
    Policy(&'static dyn FilterPolicy),
}

impl Filter {
    /// No filter.
    pub const NONE: Self = Self(Source::Store(FilterKind::None));
    /// The store's standard Bloom filter.
    pub const BLOOM: Self = Self(Source::Store(FilterKind::Bloom));
    /// The store's default.
    pub const OHBF: Self = Self(Source::Store(FilterKind::Ohbf));
    /// OHBF called as the rivals are. A run that has OHBF and a rival gets this too.
    pub const OHBF_POLICY: Self = Self::custom(&OhbfPolicy);
    /// Those that the command knows by name.
    pub const ALL: &[Self] = &[
        Self::NONE,
        Self::BLOOM,
        Self::OHBF,
        Self::custom(&BlockedBloom),
        Self::custom(&SplitBlock),
        Self::custom(&BinaryFuse),
        Self::custom(&Ribbon),
        Self::OHBF_POLICY,
    ];

    /// A filter of your own, for [`Settings::filters`](crate::Settings::filters).
    pub const fn custom(policy: &'static dyn FilterPolicy) -> Self {
        Self(Source::Policy(policy))
    }

    /// `None` if the store does not offer it.
    pub(crate) fn kind(self) -> Option<FilterKind> {
        match self.0 {
            Source::Store(kind) => Some(kind),
            Source::Policy(_) => None,
        }
    }

    /// Lets a store read it.
    pub(crate) fn register(self, options: Options) -> Options {
        match self.0 {
            Source::Store(_) => options,
            Source::Policy(policy) => options.register_filter(policy),
        }
    }

    /// Makes a store write it.
    pub(crate) fn apply(self, options: Options) -> Options {
        match self.0 {
            Source::Store(kind) => options.filter(kind),
            Source::Policy(policy) => options.custom_filter(policy),
        }
    }

    /// Builds one as a table would, and drops it.
    pub(crate) fn build(self, hashes: &[u64], bits_per_key: f64) -> Result<()> {
        let keys = hashes.len() as u64;
        if let Source::Policy(policy) = self.0 {
            black_box(policy.build(hashes, bits_per_key));
        } else if self == Self::BLOOM {
            let mut filter = BloomFilter::new(keys, bits_per_key);
            hashes.iter().for_each(|&hash| filter.insert_hash(hash));
            black_box(filter);
        } else {
            let mut filter =
                ohbf::Filter::with_bits_per_key(keys, bits_per_key).map_err(LadderError::from)?;
            filter.insert_hashes(hashes.iter().copied());
            black_box(filter);
        }
        Ok(())
    }
}

impl fmt::Display for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Source::Store(kind) => kind.fmt(f),
            Source::Policy(policy) => f.pad(policy.name()),
        }
    }
}

impl Serialize for Filter {
    fn serialize<S: Serializer>(&self, to: S) -> std::result::Result<S::Ok, S::Error> {
        to.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::keys::KeyShape;
    use crate::{Experiment, KeySource, Settings};

    /// The sorted top halves of the hashes: 32 bits a key, and next to no false positives.
    struct Fingerprints;

    impl FilterPolicy for Fingerprints {
        fn name(&self) -> &str {
            "fingerprints"
        }

        fn build(&self, hashes: &[u64], _bits_per_key: f64) -> Vec<u8> {
            let mut prints: Vec<_> = hashes.iter().map(|hash| (hash >> 32) as u32).collect();
            prints.sort_unstable();
            prints.into_iter().flat_map(u32::to_be_bytes).collect()
        }

        fn may_contain(&self, filter: &[u8], hash: u64) -> bool {
            let print = ((hash >> 32) as u32).to_be_bytes();
            filter.as_chunks().0.binary_search(&print).is_ok()
        }
    }

    #[test]
    fn a_filter_of_ones_own_is_judged_at_its_real_size_and_not_advised() {
        let mut settings = Settings::new(Experiment::Sweep);
        settings.filters = vec![Filter::custom(&Fingerprints), Filter::OHBF];
        (settings.bits_per_key, settings.miss_ratios) = (vec![4.0], vec![1.0]);
        settings.lookups = Some(1_000);
        let keys = KeySource::Generated {
            shape: KeyShape::Random,
            count: Some(1_000),
            key_bytes: None,
        };
        let json = crate::run(settings, keys, &false.into()).unwrap().json();
        let report: Value = serde_json::from_str(&json).unwrap();
        let row = &report["results"][0];
        assert_eq!(row["filter"], "fingerprints");
        assert_eq!(row["actual_bits_per_key"], 32.0);
        assert_eq!(row["absent"]["blocks_read"], 0.0);
        assert!(row["predicted_rate"].is_null() && row["build_ns"].is_object());
        assert_eq!(report["advice"][0]["filter"], "ohbf");
        assert!(
            !json.contains("rate at its real size"),
            "{}",
            report["findings"]
        );
    }
}
