//! A chain stays within its budget, and never forgets.

use ohbf::{AtomicScalableFilter, Error, ScalableFilter, ScalableOptions};

use crate::{Measured, absent_hashes, hashes, textbook_bits};

/// Inserts keys from `next` until the last layer is full, having added one if it already was.
fn fill_a_layer(chain: &mut ScalableFilter, next: &mut u64) {
    let mut add = |chain: &mut ScalableFilter, count| {
        for _ in 0..count {
            while !chain
                .insert(std::mem::replace(next, *next + 1).to_le_bytes())
                .unwrap()
            {}
        }
    };
    add(chain, 1);
    let info = chain.info();
    add(chain, info.capacity - info.count);
}

/// Checks the chain and its newest layer just before each growth, when they are at their worst.
fn grow_checked(options: ScalableOptions, keys: u64) -> (ScalableFilter, u64) {
    let (mut chain, mut inserted) = (ScalableFilter::with_options(options).unwrap(), 0);
    while inserted < keys {
        fill_a_layer(&mut chain, &mut inserted);
        let info = chain.info();
        assert_eq!([info.count, chain.count()], [info.capacity; 2]);
        assert!(info.predicted_rate <= info.budget, "{info:?}");
        assert!(
            info.layers
                .iter()
                .all(|layer| layer.predicted_rate <= layer.budget),
            "{info:?}"
        );
    }
    (chain, inserted)
}

fn assert_grows_within_budget(options: ScalableOptions, keys: u64) {
    let (chain, inserted) = grow_checked(options, keys);
    assert!(hashes(0..inserted).all(|hash| chain.contains_hash(hash)));
    let measured = Measured::of(absent_hashes(300_000).map(|hash| chain.contains_hash(hash)));
    measured.assert_at_most(chain.info().budget);
    measured.assert_near(chain.info().predicted_rate);
}

#[test]
fn budgets_halve_at_a_ratio_of_one_half() {
    let options = ScalableOptions::new(100, 0.01).tightening(0.5).expansion(3);
    let layers = grow_checked(options, 1000).0.info().layers;
    let plan: Vec<_> = layers
        .iter()
        .map(|layer| (layer.capacity, layer.budget))
        .collect();
    assert_eq!(plan, [(100, 0.005), (300, 0.0025), (900, 0.00125)]);
    let later: f64 = (3..2000).map(|layer| options.budget(layer)).sum();
    assert!((later - 0.00125).abs() < 1e-15);
}

#[test]
fn a_chain_stays_within_budget_while_growing_a_million_fold() {
    assert_grows_within_budget(ScalableOptions::new(1, 0.01), 1_000_000);
}

#[test]
fn a_chain_stays_within_budget_under_other_options() {
    for (rate, expansion, tightening) in [(0.01, 2, 0.5), (0.3, 4, 0.1), (0.001, 8, 0.99)] {
        let options = ScalableOptions::new(10, rate)
            .expansion(expansion)
            .tightening(tightening);
        assert_grows_within_budget(options, 100_000);
    }
    assert_grows_within_budget(ScalableOptions::new(500, 0.05).expansion(1), 10_000);
}

#[test]
#[ignore = "takes a minute"]
fn a_chain_stays_within_budget_up_to_a_hundred_million_keys() {
    assert_grows_within_budget(ScalableOptions::new(100, 0.01), 100_000_000);
}

#[test]
fn a_chain_of_equal_layers_takes_keys_until_it_has_all_its_layers() {
    let plain = ScalableOptions::new(1000, 0.01).expansion(1);
    let mut chain = ScalableFilter::with_options(plain).unwrap();
    chain.insert_hashes(hashes(0..300_000)).unwrap();
    assert!(
        hashes(0..300_000)
            .step_by(7)
            .all(|hash| chain.contains_hash(hash))
    );
    assert!(chain.info().bytes * 8 < 36 * 300_000);
    Measured::of(chain.contains_hashes(absent_hashes(30_000))).assert_at_most(0.01);

    for (rate, tightening) in [
        (0.01, 0.9),
        (0.01, 0.5),
        (0.1, 1e-9),
        (1e-9, 0.5),
        (0.01, 0.997),
    ] {
        let options = ScalableOptions::new(5, rate)
            .expansion(1)
            .tightening(tightening);
        let spent: f64 = (0..2000).map(|layer| options.budget(layer)).sum();
        assert!(spent <= rate * (1.0 + 1e-12), "{options:?}");

        let mut chain = ScalableFilter::with_options(options).unwrap();
        let refusal = chain.insert_hashes(hashes(0..10_000));
        assert!(
            matches!(refusal, Err(Error::Full { capacity: 5120, .. })),
            "{options:?}"
        );
        let layers = chain.info().layers;
        assert!(
            layers
                .iter()
                .all(|layer| layer.predicted_rate <= layer.budget),
            "{options:?}"
        );
    }
}

#[test]
fn a_chain_that_grows_strict_stays_within_1_3_times_a_textbook_chains_memory() {
    for (options, keys) in [
        (ScalableOptions::new(100, 0.01), 3_000_000),
        (ScalableOptions::new(100, 0.01).expansion(4), 2_000_000),
        (ScalableOptions::new(100, 1e-9), 1_000_000),
        (ScalableOptions::new(100, 0.01).tightening(0.5), 3_000_000),
        (
            ScalableOptions::new(100, 1e-4).expansion(4).tightening(0.2),
            100_000,
        ),
        (ScalableOptions::new(3000, 1e-3).expansion(1), 100_000),
    ] {
        let info = grow_checked(options, keys).0.info();
        let layers = info.layers.iter();
        let textbook: f64 = layers
            .map(|layer| textbook_bits(layer.capacity, layer.budget))
            .sum();
        let ratio = info.bytes as f64 * 8.0 / textbook;
        println!(
            "{options:?}: {} keys, {} bytes, {ratio:.2}x",
            info.count, info.bytes
        );
        assert!(ratio <= 1.3);
    }
}

#[test]
fn every_one_of_many_small_chains_stays_within_budget() {
    for seed in 0..600 {
        let rate = [0.2, 0.01, 0.001][seed as usize % 3];
        grow_checked(
            ScalableOptions::new(1 + seed / 3, rate)
                .tightening(0.5)
                .seed(seed),
            2000,
        );
    }
}

#[test]
fn a_key_that_tests_positive_uses_no_capacity() {
    let mut chain = ScalableFilter::new(2, 0.01).unwrap();
    let answers = ["a", "a", "b", "a", "b"].map(|key| chain.insert(key).unwrap());
    assert_eq!(answers, [true, false, true, false, false]);
    assert_eq!((chain.info().count, chain.info().layers.len()), (2, 1));
}

#[test]
fn a_cleared_chain_equals_a_new_one() {
    let options = ScalableOptions::new(10, 0.01).seed(4);
    let (mut chain, _) = grow_checked(options, 1000);
    chain.clear();
    assert_eq!((chain.count(), chain.seed()), (0, 4));
    assert_eq!(chain, ScalableFilter::with_options(options).unwrap());
}

#[test]
fn a_non_scaling_filter_takes_its_capacity_then_refuses_and_keeps_its_keys() {
    for capacity in [1, 2, 50, 777, 30_000] {
        for rate in [0.999_999, 0.5, 0.1, 0.01, 0.0001] {
            let options = ScalableOptions::new(capacity, rate).non_scaling();
            let (mut full, inserted) = grow_checked(options, 1);
            let (before, info) = (full.clone(), full.info());
            assert_eq!((info.count, info.layers[0].budget), (capacity, rate));
            assert!(info.bytes <= 64 + capacity * 6);

            let stranger = absent_hashes(1000)
                .find(|&hash| !full.contains_hash(hash))
                .unwrap();
            let refusal = full.insert_hash(stranger);
            assert!(matches!(refusal, Err(Error::Full { capacity: held, .. }) if held == capacity));
            assert!(hashes(0..inserted).all(|hash| full.insert_hash(hash) == Ok(false)));
            assert_eq!(full, before);
        }
    }
}

#[test]
fn a_layer_that_cannot_be_added_is_an_error_and_nothing_is_lost() {
    let strict = |ratio| ScalableOptions::new(10, 0.01).tightening(ratio);
    let endless = ScalableOptions::new(1, 0.01).expansion(1).tightening(0.999);
    for (options, problem) in [
        (strict(1e-4), "as low as"),
        (strict(f64::MIN_POSITIVE / 1e15), "as low as"),
        (endless, "capacity of 1024 keys"),
    ] {
        let mut chain = ScalableFilter::with_options(options).unwrap();
        let shared = AtomicScalableFilter::with_options(options).unwrap();
        let mut taken = 0;
        let error = hashes(0..2000).find_map(|hash| {
            let result = chain.insert_hash(hash);
            assert_eq!(shared.insert_hash(hash), result);
            taken += u64::from(result.is_ok());
            result.err()
        });
        assert!(error.unwrap().to_string().contains(problem));
        assert!(hashes(0..taken).all(|hash| chain.contains_hash(hash)));
        assert!(chain.info().predicted_rate <= 0.01);
        assert_eq!(shared.info(), chain.info());
        assert_eq!(ScalableFilter::from(shared), chain);
    }
}

#[test]
fn senseless_options_are_typed_errors() {
    let refusal = |options| ScalableFilter::with_options(options).unwrap_err();
    let good = ScalableOptions::new(100, 0.01);
    assert_eq!(refusal(ScalableOptions::new(0, 0.01)), Error::ZeroCapacity);
    assert!(matches!(
        refusal(ScalableOptions::new(u64::MAX, 0.01)),
        Error::TooLarge { .. }
    ));
    let fractions = [0.0, 1.0, -0.1, f64::NAN]
        .into_iter()
        .flat_map(|bad| [ScalableOptions::new(100, bad), good.tightening(bad)]);
    for options in fractions.chain([good.expansion(0), good.expansion(257)]) {
        assert!(
            matches!(refusal(options), Error::OutOfRange { .. }),
            "{options:?}"
        );
    }
}
