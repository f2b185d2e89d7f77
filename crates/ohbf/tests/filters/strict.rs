//! Strict rates, at which a key has several lines.

use ohbf::{AtomicFilter, Filter, FilterView};

use crate::{Measured, absent_hashes, code_paths, hashes, textbook_bits};

fn holding(keys: u64, rate: f64) -> Filter {
    let mut filter = Filter::with_rate(keys, rate).unwrap();
    filter.insert_hashes(hashes(0..keys));
    filter
}

#[test]
fn every_rate_down_to_one_in_a_billion_is_within_1_3_times_a_textbook_filters_memory() {
    for keys in [3000, 10_000, 100_000, 10_000_000] {
        for rate in (10..=90).map(|tenths| 0.1f64.powf(f64::from(tenths) / 10.0)) {
            let bits = Filter::with_rate(keys, rate).unwrap().as_blocks().len() * 8;
            assert!(
                bits as f64 <= 1.3 * textbook_bits(keys, rate),
                "{keys} keys at {rate}"
            );
        }
    }
}

#[test]
fn an_absent_key_nearly_always_fails_in_its_first_line() {
    for rate in [5e-5, 1e-5, 1e-6, 5e-7, 1e-7, 1e-9, 1e-12] {
        let filter = holding(100_000, rate);
        assert!(filter.lines_per_key() > 1);
        let first_line = filter.partition_count() / filter.lines_per_key();
        let view = FilterView::new(filter.as_blocks(), first_line).unwrap();
        let passed = absent_hashes(100_000).map(|hash| view.contains_hash(hash));
        Measured::of(passed).assert_at_most(0.01);
    }
}

/// Looks up enough absent keys to expect `positives` of them to pass.
fn assert_strict_rates_hold(positives: f64) {
    code_paths::announce();
    for rate in [1e-5, 1e-6, 1e-7] {
        let filter = holding(50_000, rate);
        assert!(filter.contains_hashes(hashes(0..50_000)).all(|maybe| maybe));
        assert!((0.8 * rate..=rate).contains(&filter.predicted_rate()));
        let measured =
            Measured::of(filter.contains_hashes(absent_hashes((positives / rate) as u64)));
        println!(
            "{rate:e}: predicted {:e}, {measured:?}",
            filter.predicted_rate()
        );
        measured.assert_at_most(rate);
        measured.assert_near(filter.predicted_rate());
    }
}

#[test]
fn strict_rates_hold() {
    assert_strict_rates_hold(20.0);
}

#[test]
fn strict_rates_hold_on_each_code_path() {
    code_paths::run_on_each("strict::strict_rates_hold");
}

#[test]
#[ignore = "takes four billion lookups"]
fn strict_rates_hold_closely() {
    assert_strict_rates_hold(400.0);
}

#[test]
#[ignore = "takes minutes"]
fn strict_rates_hold_closely_on_each_code_path() {
    code_paths::run_on_each("strict::strict_rates_hold_closely");
}

/// The prediction multiplies the lines' rates. Overfilling brings it within reach of a short test.
#[test]
fn the_lines_of_a_key_err_independently() {
    for (rate, lines) in [(1e-5, 2), (1e-8, 3), (1e-11, 4), (1e-14, 5)] {
        let mut filter = Filter::with_rate(10_000, rate).unwrap();
        assert_eq!(filter.lines_per_key(), lines);
        let mut keys = hashes(0..1 << 20);
        while filter.predicted_rate() < 1e-3 {
            filter.insert_hashes(keys.by_ref().take(1000));
        }
        let measured = Measured::of(filter.contains_hashes(absent_hashes(2_000_000)));
        measured.assert_near(filter.predicted_rate());
    }
}

#[test]
fn each_small_strict_filter_keeps_its_rate() {
    for rate in [1e-5, 1e-7, 1e-9, 1e-15] {
        for keys in (1..=120).chain((130..3000).step_by(97)) {
            assert!(
                holding(keys, rate).predicted_rate() <= rate,
                "{keys} keys at {rate}"
            );
        }
    }
}

#[test]
fn a_view_of_a_strict_filter_answers_and_explains_as_the_filter_does() {
    let mut filter = holding(1000, 1e-8);
    // Overfilled, so that strangers fail in every line.
    filter.insert_hashes(hashes(1000..6000));
    let view = FilterView::new(filter.as_blocks(), filter.partition_count()).unwrap();
    for hash in hashes(5000..8000) {
        let probe = view.explain_hash(hash);
        assert_eq!((probe.bits.len(), probe.bits[0].block), (24, probe.block));
        let answers = [
            view.contains_hash(hash),
            probe.bits.iter().all(|bit| bit.set),
        ];
        assert_eq!(answers, [filter.contains_hash(hash); 2]);
    }
}

#[test]
fn a_predicted_rate_counts_the_floor_that_colliding_hashes_set() {
    let assert_floor = |mut filter: Filter, keys: u64, hash_bits: i32| {
        filter.insert_hashes(hashes(0..keys));
        let floor = keys as f64 / 2f64.powi(hash_bits);
        let rate = filter.predicted_rate();
        assert!(
            (floor..floor * 1.01).contains(&(rate * (1.0 + 1e-9))),
            "{rate:e} for {floor:e}"
        );
        assert_eq!(filter.view().predicted_rate(), rate);
        assert_eq!(AtomicFilter::from(filter).predicted_rate(), rate);
    };
    // One block leaves 48 bits of the hash, and each doubling of the blocks adds one.
    assert_floor(Filter::with_bits_per_key(1, 64.0).unwrap(), 1, 48);
    assert_floor(Filter::with_bits_per_key(1, 20.0).unwrap(), 1, 48);
    assert_floor(Filter::with_bits_per_key(8192, 64.0).unwrap(), 3, 58);
    assert_floor(Filter::with_rate(1000, 1e-9).unwrap(), 2, 64);
}
