//! The stated rate holds at every size and for every kind of key.

use ohbf::Filter;

use crate::{Measured, absent_hashes, hashes};

/// The model's rate at ten bits a key.
const RATE_AT_TEN_BITS: f64 = 0.00985;

fn filled(mut filter: Filter, keys: u64) -> Filter {
    filter.insert_hashes(hashes(0..keys));
    assert!(filter.contains_hashes(hashes(0..keys)).all(|maybe| maybe));
    filter
}

fn measure(filter: &Filter, lookups: u64) -> Measured {
    Measured::of(filter.contains_hashes(absent_hashes(lookups)))
}

#[test]
fn the_measured_rate_meets_the_target_and_the_prediction() {
    for rate in [0.1, 0.03, 0.01, 0.003, 0.001, 0.0001] {
        let filter = filled(Filter::with_rate(200_000, rate).unwrap(), 200_000);
        let measured = measure(&filter, (1000.0 / rate) as u64);
        measured.assert_at_most(rate);
        measured.assert_near(filter.predicted_rate());
        assert!((0.9 * rate..=rate).contains(&filter.predicted_rate()));
    }
}

#[test]
fn common_rates_cost_no_more_than_stated() {
    for keys in [100_000, 1_000_000, 100_000_000] {
        for (rate, bits) in [(0.01, 10.1), (0.001, 16.0), (0.0001, 23.0)] {
            let bytes = Filter::with_rate(keys, rate).unwrap().as_blocks().len();
            assert!(
                bytes as f64 * 8.0 <= bits * keys as f64,
                "{keys} keys at {rate}"
            );
        }
    }
}

#[test]
fn each_small_filter_keeps_its_rate() {
    for rate in [0.5, 0.1, 0.01, 0.001, 0.0001] {
        for keys in (1..=120).chain((130..3000).step_by(97)) {
            let mut filter = Filter::with_rate(keys, rate).unwrap();
            for set in 0..5 {
                filter.clear();
                filter.insert_hashes(hashes(set << 32..(set << 32) + keys));
                assert!(
                    filter.predicted_rate() <= rate,
                    "set {set} of {keys} keys at {rate}"
                );
            }
        }
    }
}

#[test]
fn a_single_block_errs_as_predicted() {
    for keys in [1, 20, 50, 100, 512] {
        let filter = filled(Filter::with_bits_per_key(keys, 1.0).unwrap(), keys);
        assert_eq!(filter.as_blocks().len(), 64);
        measure(&filter, 500_000).assert_near(filter.predicted_rate());
    }
}

#[test]
fn structured_keys_have_the_rate_of_random_ones() {
    let shapes: [fn(u64) -> Vec<u8>; _] = [
        |n| n.to_le_bytes()[..3].to_vec(),
        |n| (n as u32).to_be_bytes().to_vec(),
        |n| (n << 40).to_le_bytes().to_vec(),
        |n| (n * 53 * 59 * 61 * 77 * 81).to_le_bytes().to_vec(),
        |n| [n.to_le_bytes(); 2].concat(),
        |n| n.to_string().into_bytes(),
        |n| format!("user{n:020}").into_bytes(),
        |n| [&[b'/'; 300][..], &n.to_be_bytes(), &[0; 20]].concat(),
        |n| (0..20).map(|bit| (n >> bit & 1) as u8).collect(),
    ];
    for (seed, key) in (0..).zip(shapes) {
        let mut filter = Filter::with_rate_and_seed(50_000, 0.01, seed % 2).unwrap();
        filter.extend((0..50_000).map(|n| key(4 * n)));
        let between = (0..200_000).filter(|n| n % 4 != 0).map(key);
        let measured = Measured::of(filter.contains_batch(between));
        measured.assert_at_most(0.01);
        measured.assert_near(filter.predicted_rate());
    }
}

#[test]
fn more_bits_keep_lowering_the_rate() {
    let mut last = 1.0;
    for bits in [8, 10, 12, 16, 20, 24, 28, 32] {
        let filter = filled(
            Filter::with_bits_per_key(100_000, bits.into()).unwrap(),
            100_000,
        );
        let measured = measure(&filter, (150.0 / filter.predicted_rate()).max(1e6) as u64);
        measured.assert_near(filter.predicted_rate());
        assert!(measured.rate < last * 0.6, "{bits} bits a key");
        last = measured.rate;
    }
    assert!(last < 1e-5);
}

fn assert_same_rate_at(keys: u64) {
    let filter = filled(Filter::with_bits_per_key(keys, 10.0).unwrap(), keys);
    // One filter differs from the model's mean by about 2 / sqrt(keys).
    let slack = 0.001 + 8.0 / (keys as f64).sqrt();
    assert!(
        (filter.predicted_rate() / RATE_AT_TEN_BITS - 1.0).abs() < slack,
        "{keys} keys"
    );
    measure(&filter, keys.clamp(1_000_000, 100_000_000)).assert_near(filter.predicted_rate());
}

#[test]
fn the_rate_does_not_rise_with_size() {
    [10_000, 100_000, 1_000_000, 4_000_000]
        .into_iter()
        .for_each(assert_same_rate_at);
}

#[test]
#[ignore = "takes 4 GiB and minutes"]
fn the_rate_does_not_rise_with_billions_of_keys() {
    [100_000_000, 3_000_000_000]
        .into_iter()
        .for_each(assert_same_rate_at);
}

/// Only the last 1/1024 of the filter is used, so only that is ever backed by memory.
#[test]
#[cfg(target_pointer_width = "64")]
fn bits_beyond_the_first_four_billion_are_used_alike() {
    let keys = 1 << 29;
    let mut filter = Filter::with_bits_per_key(keys, 10.0).unwrap();
    let at_the_end = |hash: u64| hash | !0 << 54;
    filter.insert_hashes(hashes(0..keys / 1024).map(at_the_end));

    assert!(filter.view().explain_hash(at_the_end(0)).block * 512 > 1 << 32);
    let bytes = filter.as_blocks();
    assert!(bytes[bytes.len() - 64..].iter().any(|&byte| byte != 0));
    let answers = filter.contains_hashes(absent_hashes(1_000_000).map(at_the_end));
    Measured::of(answers).assert_near(RATE_AT_TEN_BITS);
}

/// Past 2^16 blocks, the bits that choose a block overlap the 48 that choose the bits in it, so
/// the keys of one block agree in them. This gives 4,096 blocks the keys that they would have in
/// a filter of up to the largest size.
#[test]
fn sharing_hash_bits_with_the_block_choice_costs_nothing() {
    for (bits_per_key, lookups) in [(10, 1_000_000), (24, 4_000_000)] {
        for block_bits in [20, 27, 34] {
            let as_if_huge = |hash: u64| {
                let shared = !0 >> 12 & !0 << (64 - block_bits);
                hash & !shared | ohbf::hash(&(hash >> 52).to_le_bytes()) & shared
            };
            let keys = 4096 * 512 / bits_per_key;
            let mut filter = Filter::with_bits_per_key(keys, bits_per_key as f64).unwrap();
            assert_eq!(filter.as_blocks().len(), 4096 * 64);
            let mut ordinary = filter.clone();
            filter.insert_hashes(hashes(0..keys).map(as_if_huge));
            ordinary.insert_hashes(hashes(0..keys));

            let answers = filter.contains_hashes(absent_hashes(lookups).map(as_if_huge));
            Measured::of(answers).assert_near(ordinary.predicted_rate());
        }
    }
}
