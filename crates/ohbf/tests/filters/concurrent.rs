//! The atomic filters under threads.

use std::panic::RefUnwindSafe;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;

use ohbf::{
    AtomicFilter, AtomicScalableFilter, Error, Filter, FilterView, ScalableFilter, ScalableOptions,
};

use crate::hashes;

const THREADS: u64 = 4;
const KEYS_EACH: u64 = 20_000;
const KEYS: u64 = THREADS * KEYS_EACH;

/// Each thread inserts its own keys, and after each looks up the newest that its neighbour has
/// finished inserting.
fn insert_and_chase(insert: impl Fn(u64) + Sync, contains: impl Fn(u64) -> bool + Sync) {
    let newest = [const { AtomicU64::new(0) }; THREADS as usize];
    let work = |own: u64| {
        for hash in hashes(own * KEYS_EACH..(own + 1) * KEYS_EACH) {
            insert(hash);
            newest[own as usize].store(hash, Ordering::Release);
            let theirs = newest[((own + 1) % THREADS) as usize].load(Ordering::Acquire);
            assert!(theirs == 0 || contains(theirs));
        }
    };
    thread::scope(|scope| (0..THREADS).for_each(|own| _ = scope.spawn(move || work(own))));
    assert!(hashes(0..KEYS).all(&contains));
}

const _: () = {
    const fn crosses_threads<T: Send + Sync + RefUnwindSafe>() {}
    crosses_threads::<(Filter, FilterView<&[u8]>, ScalableFilter, Error)>();
    crosses_threads::<(AtomicFilter, AtomicScalableFilter)>();
};

#[test]
fn threads_build_the_bits_of_a_plain_filter() {
    for bits in [1.0, 10.0, 30.0] {
        let shared = AtomicFilter::with_bits_per_key(KEYS, bits).unwrap();
        insert_and_chase(
            |hash| _ = shared.insert_hash(hash),
            |hash| shared.contains_hash(hash),
        );

        let mut plain = Filter::with_bits_per_key(KEYS, bits).unwrap();
        plain.insert_hashes(hashes(0..KEYS));
        assert_eq!(shared.predicted_rate(), plain.predicted_rate());
        assert_eq!(Filter::from(shared), plain);
    }
}

#[test]
fn a_clone_taken_during_inserts_has_every_finished_one() {
    let shared = AtomicFilter::with_rate(KEYS, 0.01).unwrap();
    let insert = |keys| hashes(keys).for_each(|hash| _ = shared.insert_hash(hash));
    insert(0..KEYS_EACH);
    let copy = thread::scope(|scope| {
        scope.spawn(|| insert(KEYS_EACH..KEYS));
        Filter::from(shared.clone())
    });
    assert!(hashes(0..KEYS_EACH).all(|hash| copy.contains_hash(hash)));
    assert_eq!(Filter::from(shared.clone()), Filter::from(shared));
}

#[test]
fn converting_keeps_keys_and_seed() {
    let mut plain = Filter::with_bits_per_key_and_seed(100, 10.0, 5).unwrap();
    plain.insert("before");
    let shared = AtomicFilter::from(plain);
    assert_eq!(
        ["before", "after", "after"].map(|key| shared.insert(key)),
        [false, true, false]
    );
    assert_eq!(shared.seed(), 5);
    let plain = Filter::from(shared);
    assert!(plain.contains("before") && plain.contains("after") && plain.seed() == 5);
}

#[test]
fn a_chain_that_grows_under_threads_loses_nothing_and_keeps_its_budget() {
    for first_capacity in [1, 100, KEYS] {
        let shared = AtomicScalableFilter::new(first_capacity, 0.01).unwrap();
        let new_keys = AtomicU64::new(0);
        let insert = |hash| {
            shared.prefetch(hash);
            new_keys.fetch_add(shared.insert_hash(hash).unwrap().into(), Ordering::Relaxed);
        };
        insert_and_chase(insert, |hash| shared.contains_hash(hash));

        let info = shared.info();
        assert_eq!([info.count, shared.count()], [new_keys.into_inner(); 2]);
        assert!(info.predicted_rate <= 0.01);
        assert_eq!(info.layers.len() == 1, first_capacity == KEYS);
        assert_eq!(ScalableFilter::from(shared).info(), info);
    }
}

#[test]
fn a_chain_goes_on_growing_alike_after_a_conversion() {
    let mut plain = ScalableFilter::with_options(ScalableOptions::new(10, 0.01).seed(3)).unwrap();
    let keys = |range: std::ops::Range<u64>| range.map(u64::to_le_bytes);
    keys(0..100).for_each(|key| _ = plain.insert(key).unwrap());
    let shared = AtomicScalableFilter::from(plain.clone());
    for key in keys(50..1000) {
        assert_eq!(shared.insert(key), plain.insert(key));
        assert!(shared.contains(key));
    }
    assert_eq!(ScalableFilter::from(shared), plain);
}
