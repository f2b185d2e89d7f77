//! Saving and cloning a filter while it takes inserts.

use std::io::{self, Write};
use std::sync::Barrier;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::thread;

use ohbf::{AtomicFilter, AtomicScalableFilter, ScalableOptions};

use crate::{Measured, absent_hashes, hashes};

const BUDGET: f64 = 0.01;

/// Collects bytes, and calls a hook before each write with how many came before.
struct Hooked<F>(Vec<u8>, F);

impl<F: FnMut(usize)> Write for Hooked<F> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        (self.1)(self.0.len());
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Makes 100 rounds of copies while four threads insert, and returns them. Each thread holds back
/// half of a round's keys until the save has begun, so the two overlap however they are scheduled.
fn copy_during_inserts<F: Clone + Sync>(
    filter: &F,
    insert: impl Fn(&F, u64) + Sync,
    save: impl Fn(&F, &mut dyn Write) -> io::Result<()>,
    load: impl Fn(&[u8]) -> F,
    contains: impl Fn(&F, u64) -> bool,
) -> Vec<F> {
    const THREADS: usize = 4;
    const KEYS_A_ROUND: u64 = 100;
    let keys = |thread: usize, from: u64, to: u64| {
        let first = (thread as u64) << 32;
        hashes(first + from..first + to)
    };
    let inserted = [const { AtomicU64::new(0) }; THREADS];
    let progress = || inserted.each_ref().map(|count| count.load(SeqCst));
    let saving = Barrier::new(THREADS + 1);
    let insert_a_round = |thread: usize| {
        let done = inserted[thread].load(SeqCst);
        for (index, hash) in (0..).zip(keys(thread, done, done + KEYS_A_ROUND)) {
            if index == KEYS_A_ROUND / 2 {
                saving.wait();
            }
            insert(filter, hash);
            inserted[thread].fetch_add(1, SeqCst);
        }
    };

    let mut copies = Vec::new();
    for round in 0..100 {
        let taken = thread::scope(|scope| {
            for thread in 0..THREADS {
                scope.spawn(move || insert_a_round(thread));
            }
            let before_save = progress();
            let mut saved = Hooked(Vec::new(), |written| {
                if written == 0 {
                    saving.wait();
                }
            });
            save(filter, &mut saved).unwrap();
            [(progress(), filter.clone()), (before_save, load(&saved.0))]
        });
        for (returned, copy) in taken {
            for (thread, count) in returned.into_iter().enumerate() {
                let whole = keys(thread, 0, count).all(|hash| contains(&copy, hash));
                assert!(whole, "round {round} lost a key of thread {thread}");
            }
            copies.push(copy);
        }
    }
    copies
}

#[test]
fn saving_a_filter_100_times_during_inserts_from_four_threads_never_loses_a_key() {
    copy_during_inserts(
        &AtomicFilter::with_rate(40_000, BUDGET).unwrap(),
        |filter, hash| _ = filter.insert_hash(hash),
        |filter, writer| filter.write_to(writer),
        |bytes| AtomicFilter::read_from(bytes).unwrap(),
        AtomicFilter::contains_hash,
    );
}

#[test]
fn saving_a_chain_100_times_during_inserts_from_four_threads_never_loses_a_key() {
    let copies = copy_during_inserts(
        &AtomicScalableFilter::new(10, BUDGET).unwrap(),
        |chain, hash| _ = chain.insert_hash(hash).unwrap(),
        |chain, writer| chain.write_to(writer),
        |bytes| AtomicScalableFilter::read_from(bytes).unwrap(),
        AtomicScalableFilter::contains_hash,
    );
    assert!(copies.last().unwrap().info().layers.len() > 10);

    // A copy with bits that it had not counted would now overfill its last layer.
    for copy in copies.iter().step_by(7) {
        let (capacity, mut fresh) = (copy.info().capacity, hashes(1 << 40..1 << 41));
        while copy.count() < capacity {
            let room = (capacity - copy.count()) as usize;
            copy.insert_hashes(fresh.by_ref().take(room)).unwrap();
        }
        for layer in copy.info().layers {
            assert!(layer.predicted_rate <= layer.budget, "{layer:?}");
        }
    }
    Measured::of(copies[199].contains_hashes(absent_hashes(100_000))).assert_at_most(BUDGET);
}

#[test]
fn a_slow_save_has_only_the_keys_that_it_counted() {
    [BUDGET, 1e-7].into_iter().for_each(save_slowly);
}

fn save_slowly(budget: f64) {
    let chain = AtomicScalableFilter::new(60_000, budget).unwrap();
    chain.insert_hashes(hashes(0..70_000)).unwrap();
    let before = chain.to_bytes();

    // Between them, the writes fill the last layer and add another.
    let mut fresh = hashes(70_000..1 << 40);
    let mut saved = Hooked(Vec::new(), |_| {
        let room = 300_000u64.saturating_sub(chain.count()).min(15_000);
        chain
            .insert_hashes(fresh.by_ref().take(room as usize))
            .unwrap();
        // A second copy, made and finished within the first, must not disturb it.
        assert_eq!(chain.clone().count(), chain.count());
    });
    chain.write_to(&mut saved).unwrap();

    assert!(saved.0 == before);
    assert_eq!(chain.info().layers.len(), 3);
    let after = AtomicScalableFilter::from_bytes(&chain.to_bytes()).unwrap();
    assert_eq!(after.info(), chain.info());
    assert!(after.contains_hashes(hashes(0..200_000)).all(|maybe| maybe));
}

#[test]
fn a_failed_save_costs_no_capacity() {
    let options = ScalableOptions::new(100, BUDGET).non_scaling();
    let chain = AtomicScalableFilter::with_options(options).unwrap();
    chain.insert_hashes(hashes(0..50)).unwrap();
    assert!(chain.write_to(&mut [0; 70][..]).is_err());
    assert!(chain.insert_hashes(hashes(50..200)).is_err());
    assert_eq!(chain.count(), 100);
    assert_eq!(chain.clone().info(), chain.info());
}
