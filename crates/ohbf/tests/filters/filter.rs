//! `Filter` and `FilterView`, call by call.

use ohbf::{Error, Filter, FilterView};

use crate::{absent_hashes, hashes};

fn holding(keys: std::ops::Range<u64>) -> Filter {
    let mut filter = Filter::with_rate(10_000, 0.01).unwrap();
    hashes(keys).for_each(|hash| filter.insert_hash(hash));
    filter
}

#[test]
fn senseless_arguments_are_typed_errors() {
    assert_eq!(Filter::with_rate(0, 0.01), Err(Error::ZeroCapacity));
    assert_eq!(Filter::with_bits_per_key(0, 10.0), Err(Error::ZeroCapacity));
    for rate in [0.0, -0.0, 1.0, -0.5, 2.0, f64::NAN, f64::INFINITY] {
        assert!(
            matches!(Filter::with_rate(10, rate), Err(Error::OutOfRange { .. })),
            "{rate}"
        );
    }
    for bits in [0.0, 0.99, 64.01, -8.0, f64::NAN, f64::INFINITY] {
        assert!(matches!(
            Filter::with_bits_per_key(10, bits),
            Err(Error::OutOfRange { .. })
        ));
    }
    assert_eq!(
        Filter::with_rate(10, f64::NAN).unwrap_err().to_string(),
        "the false-positive rate must be above 0 and below 1, not NaN"
    );
}

#[test]
fn impossible_sizes_and_rates_are_typed_errors() {
    for keys in [1 << 40, 1 << 50, u64::MAX] {
        assert!(matches!(
            Filter::with_rate(keys, 0.01),
            Err(Error::TooLarge { .. })
        ));
        assert!(matches!(
            Filter::with_bits_per_key(keys, 10.0),
            Err(Error::TooLarge { .. })
        ));
    }
    // In the last, whole hashes collide too often for any size to help.
    for (keys, rate) in [
        (1, 1e-30),
        (1000, f64::MIN_POSITIVE),
        (10_000_000_000, 1e-10),
    ] {
        assert!(matches!(
            Filter::with_rate(keys, rate),
            Err(Error::RateTooLow { .. })
        ));
    }
}

#[test]
fn batches_of_any_length_equal_single_calls() {
    // Only the larger two outgrow the cache, and so run ahead.
    for (capacity, rate) in [(10_000, 0.01), (500_000, 0.01), (150_000, 1e-7)] {
        assert_batches_equal_single_calls(&Filter::with_rate(capacity, rate).unwrap());
    }
}

fn assert_batches_equal_single_calls(empty: &Filter) {
    for count in (0..200).chain([5000]) {
        let (mut batched, mut one_by_one) = (empty.clone(), empty.clone());
        batched.extend((0..count).map(u64::to_le_bytes));
        hashes(0..count).for_each(|hash| one_by_one.insert_hash(hash));
        assert_eq!(batched, one_by_one);

        let asked = (0..count).map(|n| (n * 7 % (2 * count)).to_le_bytes());
        let singly: Vec<_> = asked.clone().map(|key| batched.contains(key)).collect();
        for skipped in [0, 1, singly.len() / 2] {
            let mut rest = singly.iter().copied().skip(skipped);
            let answers = batched.contains_batch(asked.clone()).skip(skipped);
            answers.for_each(|answer| assert_eq!(Some(answer), rest.next()));
            assert_eq!(rest.next(), None);
        }
        let mut answers = batched.contains_batch(asked);
        for (index, &expected) in singly.iter().enumerate() {
            let left = singly.len() - index;
            assert_eq!(answers.size_hint(), (left, Some(left)));
            assert_eq!(answers.next(), Some(expected));
        }
        assert_eq!(answers.next(), None);
    }
}

#[test]
fn a_seed_changes_the_bits_and_every_call_follows_it() {
    let mut seeded = Filter::with_rate_and_seed(10_000, 0.01, 9).unwrap();
    assert_eq!(seeded.seed(), 9);
    let keys = || (0..100u64).map(u64::to_le_bytes);
    seeded.extend(keys());
    assert_ne!(seeded.as_blocks(), holding(0..100).as_blocks());
    assert!(keys().all(|key| seeded.contains(key) && seeded.contains_hash(seeded.hash(key))));
    assert!(seeded.contains_batch(keys()).all(|maybe| maybe));
}

#[test]
fn the_hash_is_xxh3_at_every_length() {
    assert_eq!(ohbf::hash(b""), 0x2d06_8005_38d3_94c2);
    let filter = holding(0..0);
    for key in (0..2000).map(|length| vec![0xab; length]) {
        assert_eq!(filter.hash(&key), ohbf::hash(&key));
    }
}

#[test]
fn a_union_equals_one_filter_of_both_sets() {
    let mut union = holding(0..6000);
    union.union_with(&holding(4000..10_000)).unwrap();
    assert_eq!(union, holding(0..10_000));

    let same_size = Filter::with_bits_per_key(union.as_blocks().len() as u64, 8.0).unwrap();
    assert_eq!(same_size.as_blocks().len(), union.as_blocks().len());
    for other in [
        same_size,
        Filter::with_rate_and_seed(10_000, 0.01, 1).unwrap(),
        Filter::with_rate(20_000, 0.01).unwrap(),
    ] {
        assert_eq!(union.union_with(&other), Err(Error::Incompatible));
    }
    assert_eq!(union, holding(0..10_000));
}

#[test]
fn fill_and_count_follow_the_bits() {
    for count in [0, 1, 10, 1000, 10_000, 30_000] {
        let filter = holding(0..count);
        let ones: u32 = filter
            .as_blocks()
            .iter()
            .map(|byte| byte.count_ones())
            .sum();
        let fill = f64::from(ones) / (filter.as_blocks().len() * 8) as f64;
        assert!((filter.fill() - fill).abs() < 1e-12);
        assert!(
            filter.estimated_count().abs_diff(count) <= count / 50,
            "{count}"
        );
    }
    let mut saturated = holding(0..500_000);
    assert_eq!((saturated.fill(), saturated.predicted_rate()), (1.0, 1.0));
    assert!((100_000..500_000).contains(&saturated.estimated_count()));
    saturated.clear();
    assert_eq!(saturated, holding(0..0));
}

#[test]
fn a_view_at_any_alignment_answers_and_explains_as_the_filter_does() {
    let filter = holding(0..10_000);
    for offset in 0..64 {
        let stored = [&vec![0; offset], filter.as_blocks()].concat();
        let view = FilterView::new(&stored[offset..], filter.partition_count()).unwrap();
        for hash in hashes(9900..10_000)
            .chain(absent_hashes(400))
            .chain([0, u64::MAX])
        {
            view.prefetch(hash);
            assert_eq!(view.contains_hash(hash), filter.contains_hash(hash));
            assert_eq!(
                view.explain_hash(hash).bits.iter().all(|bit| bit.set),
                filter.contains_hash(hash)
            );
        }
    }
}

#[test]
fn a_view_refuses_partial_blocks_and_unknown_layouts() {
    for (bytes, partition_count) in [(0, 8), (63, 8), (65, 8), (64, 0), (64, 17), (64, 255)] {
        let view = FilterView::new(vec![0; bytes], partition_count);
        assert!(matches!(view, Err(Error::Damaged { .. })));
    }
}
