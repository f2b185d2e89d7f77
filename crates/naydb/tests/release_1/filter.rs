//! The `ohbf` crate. Its own tests use its `serde` traits.

use std::error;
use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::ops::Deref;

use ohbf::*;

use crate::Auto;

fn functions<K, Hashes, B>()
where
    K: AsRef<[u8]>,
    Hashes: IntoIterator<Item = u64>,
    B: Deref<Target = [u8]>,
{
    let _: fn(&[u8]) -> u64 = hash;
    functions! {
        AtomicFilter {
            with_rate(u64, f64) -> Result<AtomicFilter, Error>;
            with_bits_per_key(u64, f64) -> Result<AtomicFilter, Error>;
            seed(&AtomicFilter) -> u64;
            hash(&AtomicFilter, K) -> u64;
            insert(&AtomicFilter, K) -> bool;
            insert_hash(&AtomicFilter, u64) -> bool;
            contains(&AtomicFilter, K) -> bool;
            contains_hash(&AtomicFilter, u64) -> bool;
            prefetch(&AtomicFilter, u64);
            explain_hash(&AtomicFilter, u64) -> Probe;
            predicted_rate(&AtomicFilter) -> f64;
        }
        AtomicScalableFilter {
            new(u64, f64) -> Result<AtomicScalableFilter, Error>;
            with_options(ScalableOptions) -> Result<AtomicScalableFilter, Error>;
            seed(&AtomicScalableFilter) -> u64;
            hash(&AtomicScalableFilter, K) -> u64;
            insert(&AtomicScalableFilter, K) -> Result<bool, Error>;
            insert_hash(&AtomicScalableFilter, u64) -> Result<bool, Error>;
            contains(&AtomicScalableFilter, K) -> bool;
            contains_hash(&AtomicScalableFilter, u64) -> bool;
            prefetch(&AtomicScalableFilter, u64);
            count(&AtomicScalableFilter) -> u64;
            explain_hash(&AtomicScalableFilter, u64) -> Probe;
            info(&AtomicScalableFilter) -> ScalableInfo;
        }
        CodePath {
            current() -> CodePath;
        }
        Filter {
            with_rate(u64, f64) -> Result<Filter, Error>;
            with_bits_per_key(u64, f64) -> Result<Filter, Error>;
            with_rate_and_seed(u64, f64, u64) -> Result<Filter, Error>;
            with_bits_per_key_and_seed(u64, f64, u64) -> Result<Filter, Error>;
            seed(&Filter) -> u64;
            hash(&Filter, K) -> u64;
            insert(&mut Filter, K);
            insert_hash(&mut Filter, u64);
            insert_hashes(&mut Filter, Hashes);
            contains(&Filter, K) -> bool;
            contains_hash(&Filter, u64) -> bool;
            prefetch(&Filter, u64);
            union_with(&mut Filter, &Filter) -> Result<(), Error>;
            clear(&mut Filter);
            fill(&Filter) -> f64;
            estimated_count(&Filter) -> u64;
            predicted_rate(&Filter) -> f64;
            as_blocks(&Filter) -> &[u8];
            partition_count(&Filter) -> u8;
            view(&Filter) -> FilterView<&[u8]>;
            to_bytes(&Filter) -> Vec<u8>;
            from_bytes(&[u8]) -> Result<Filter, Error>;
        }
        ScalableOptions {
            new(u64, f64) -> ScalableOptions;
            expansion(ScalableOptions, u32) -> ScalableOptions;
            tightening(ScalableOptions, f64) -> ScalableOptions;
            non_scaling(ScalableOptions) -> ScalableOptions;
            seed(ScalableOptions, u64) -> ScalableOptions;
            budget(&ScalableOptions, usize) -> f64;
        }
        ScalableFilter {
            new(u64, f64) -> Result<ScalableFilter, Error>;
            with_options(ScalableOptions) -> Result<ScalableFilter, Error>;
            seed(&ScalableFilter) -> u64;
            hash(&ScalableFilter, K) -> u64;
            insert(&mut ScalableFilter, K) -> Result<bool, Error>;
            insert_hash(&mut ScalableFilter, u64) -> Result<bool, Error>;
            contains(&ScalableFilter, K) -> bool;
            contains_hash(&ScalableFilter, u64) -> bool;
            count(&ScalableFilter) -> u64;
            clear(&mut ScalableFilter);
            info(&ScalableFilter) -> ScalableInfo;
            to_bytes(&ScalableFilter) -> Vec<u8>;
            from_bytes(&[u8]) -> Result<ScalableFilter, Error>;
        }
        FilterView<B> {
            new(B, u8) -> Result<FilterView<B>, Error>;
            contains_hash(&FilterView<B>, u64) -> bool;
            prefetch(&FilterView<B>, u64);
            explain_hash(&FilterView<B>, u64) -> Probe;
            partition_fill(&FilterView<B>) -> Vec<PartitionFill>;
            predicted_rate(&FilterView<B>) -> f64;
        }
    }
}

/// The answers' type has no name, but it too has auto traits.
fn batches(filter: &Filter, keys: &[String], hashes: Vec<u64>) {
    fn answers(_: impl Iterator<Item = bool> + Auto) {}
    answers(filter.contains_batch(keys));
    answers(filter.contains_hashes(hashes));
}

fn generic_batches<Keys, Hashes>(filter: &mut Filter, keys: fn() -> Keys, hashes: Hashes)
where
    Keys: IntoIterator<Item: AsRef<[u8]>>,
    Hashes: IntoIterator<Item = u64>,
{
    let _ = (
        filter.contains_batch(keys()),
        filter.contains_hashes(hashes),
    );
    filter.extend(keys());
}

fn fields_and_variants() {
    fields! {
        LayerInfo { capacity: u64, count: u64, bytes: u64, budget: f64, predicted_rate: f64 }
        ScalableInfo {
            layers: Vec<LayerInfo>, capacity: u64, count: u64, bytes: u64, budget: f64,
            predicted_rate: f64
        }
        PartitionFill { size: u32, fill: f64 }
        Probe { block: u64, blocks: u64, bits: Vec<ProbedBit> }
        ProbedBit { partition_size: u32, bit: u32, set: bool }
    }
    variants! {
        Error::OutOfRange { name: &'static str, allowed: &'static str, value: f64 }
        Error::RateTooLow { keys: u64, rate: f64 }
        Error::TooLarge { keys: u64 }
        Error::OutOfMemory { bytes: u64 }
        Error::Full { capacity: u64 }
        Error::Damaged { problem: &'static str }
        Error::NewerFormat { version: u8 }
    }
    let _ = [CodePath::Portable, CodePath::Avx2, CodePath::Avx512];
    let _ = [Error::ZeroCapacity];
    let _ = [Error::Incompatible];
}

fn traits() {
    implements! {
        AtomicFilter: [Auto + Clone + Debug + From<Filter>]
        AtomicScalableFilter: [Auto + Debug + From<ScalableFilter>]
        CodePath: [Auto + Clone + Copy + Debug + Display + Eq + Hash + PartialEq]
        Error: [Auto + Clone + Debug + Display + PartialEq + error::Error]
        Filter: [Auto + Clone + Debug + Eq + PartialEq + From<AtomicFilter>]
        LayerInfo, ScalableOptions, PartitionFill: [Auto + Clone + Copy + Debug + PartialEq]
        ScalableInfo: [Auto + Clone + Debug + PartialEq]
        ScalableFilter: [Auto + Clone + Debug + Eq + PartialEq + From<AtomicScalableFilter>]
        Probe: [Auto + Clone + Debug + Eq + PartialEq]
        ProbedBit: [Auto + Clone + Copy + Debug + Eq + PartialEq]
        FilterView<&[u8]>: [Auto + Clone + Copy + Debug]
        FilterView<Vec<u8>>: [Auto + Clone + Debug]
    }
}
