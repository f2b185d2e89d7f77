//! Inserts into one filter that threads share: `ohbf`'s atomic filter against `fastbloom`'s.

use std::hint::black_box;
use std::sync::Barrier;
use std::thread;
use std::time::Instant;

use anyhow::Result;
use fastbloom::AtomicBloomFilter;
use naydb_bench::ladder::{Key, KeySet};
use naydb_bench::rounds::Rounds;
use ohbf::AtomicFilter;

use crate::peers::{BITS_PER_KEY, CACHED_KEYS, FASTBLOOM_HASHES, LARGE_KEYS};
use crate::print_times;

const ROUNDS: u64 = 41;

type Insert<'a> = &'a (dyn Fn(&[Key]) + Sync);

pub fn inserts() -> Result<()> {
    for capacity in [CACHED_KEYS, LARGE_KEYS] {
        for threads in [1, 2] {
            compare(capacity, threads)?;
        }
    }
    Ok(())
}

/// Each turn adds `CACHED_KEYS` new keys. That fills the small filter, which is cleared first. The
/// large one stays nearly empty, where `ohbf` has the most words to write.
fn compare(capacity: u64, threads: usize) -> Result<()> {
    let ours = AtomicFilter::with_bits_per_key(capacity, BITS_PER_KEY as f64)?;
    let theirs =
        AtomicBloomFilter::with_num_bits(capacity as usize * BITS_PER_KEY).hashes(FASTBLOOM_HASHES);
    let entrants: [(_, Insert); 4] = [
        ("ohbf", &|keys| {
            for key in keys {
                black_box(ours.insert(key));
            }
        }),
        ("fastbloom", &|keys| {
            for key in keys {
                theirs.insert_hash(ohbf::hash(key));
            }
        }),
        ("ohbf, batches of 1,000", &|keys| {
            for batch in keys.chunks(1000) {
                ours.insert_batch(batch);
            }
        }),
        ("ohbf, one batch a thread", &|keys| ours.insert_batch(keys)),
    ];

    let (all_keys, mut first) = (KeySet::new(LARGE_KEYS, 1), 0);
    let times = Rounds::run(entrants.len(), ROUNDS, |entrant| {
        let keys = all_keys.at(first..first + CACHED_KEYS);
        // The first clearing also makes the system hand over the pages.
        if first == 0 || capacity == CACHED_KEYS {
            ours.clear();
            theirs.clear();
        }
        first += CACHED_KEYS;
        anyhow::Ok(ns_a_key(entrants[entrant].1, &keys, threads))
    })?;

    let title = format!("insert, room for {capacity} keys, threads: {threads}");
    print_times(&title, entrants.map(|(name, _)| name), &times);
    Ok(())
}

/// From the first thread's start to the last one's end, over all their keys.
fn ns_a_key(insert: Insert, keys: &[Key], threads: usize) -> f64 {
    let barrier = Barrier::new(threads);
    let work = |share| {
        barrier.wait();
        let start = Instant::now();
        insert(share);
        (start, Instant::now())
    };
    let (starts, ends): (Vec<_>, Vec<_>) = thread::scope(|scope| {
        let shares = keys.chunks(keys.len().div_ceil(threads));
        let workers: Vec<_> = shares
            .map(|share| scope.spawn(move || work(share)))
            .collect();
        let spans = workers.into_iter().map(|worker| worker.join());
        spans
            .map(|span| span.expect("inserts do not panic"))
            .unzip()
    });
    let (start, end) = starts
        .iter()
        .min()
        .zip(ends.iter().max())
        .expect("there is a thread");
    end.duration_since(*start).as_nanos() as f64 / keys.len() as f64
}
