//! One filter shared by threads: behind a mutex, or atomic.

use std::sync::{Barrier, Mutex, PoisonError};
use std::time::Instant;

use ohbf::{AtomicFilter, Filter};
use serde::Serialize;

use super::contest::{Key, KeySet, LadderError, Progress, timed_rounds};

const ROUNDS: u64 = 21;
/// Keeps a round short, and its keys small in memory.
const MAX_KEYS: u64 = 1_000_000;

/// How threads share a filter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sharing {
    /// A `Mutex<Filter>`, with keys hashed outside the lock.
    Mutex,
    /// An `AtomicFilter`.
    Atomic,
}

impl Sharing {
    /// Both ways.
    pub const ALL: [Self; 2] = [Self::Mutex, Self::Atomic];

    /// What reports call it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Mutex => "mutex",
            Self::Atomic => "atomic",
        }
    }

    /// Has `threads` threads insert `keys` into the empty `filter`, and then look them all up.
    /// Returns the wall-clock nanoseconds for each insert and for each lookup.
    ///
    /// # Errors
    /// If a lookup misses its key.
    pub fn time(
        self,
        filter: Filter,
        keys: &[Key],
        threads: usize,
    ) -> Result<[f64; 2], LadderError> {
        let ((_, insert_ns), (found, lookup_ns)) = match self {
            Self::Mutex => {
                let filter = Mutex::new(filter);
                let lock = || filter.lock().unwrap_or_else(PoisonError::into_inner);
                let insert = |hash| {
                    lock().insert_hash(hash);
                    true
                };
                let contains = |hash| lock().contains_hash(hash);
                (
                    together(keys, threads, insert),
                    together(keys, threads, contains),
                )
            }
            Self::Atomic => {
                let filter = AtomicFilter::from(filter);
                let insert = |hash| filter.insert_hash(hash);
                let contains = |hash| filter.contains_hash(hash);
                (
                    together(keys, threads, insert),
                    together(keys, threads, contains),
                )
            }
        };
        (found == keys.len())
            .then_some([insert_ns, lookup_ns])
            .ok_or(LadderError::FalseNegative(self.name()))
    }
}

/// Splits `keys` among threads. Returns how many calls said yes, and the time from the first
/// thread's start to the last one's end, divided by the keys.
fn together(keys: &[Key], threads: usize, call: impl Fn(u64) -> bool + Sync) -> (usize, f64) {
    let shares = keys.chunks(keys.len().div_ceil(threads));
    let (barrier, origin) = (Barrier::new(shares.len()), Instant::now());
    let work = |share: &[Key]| {
        barrier.wait();
        let start = origin.elapsed();
        let yes = share.iter().filter(|key| call(ohbf::hash(*key))).count();
        (yes, start, origin.elapsed())
    };
    let (yes, start, end) = std::thread::scope(|scope| {
        let workers: Vec<_> = shares.map(|share| scope.spawn(|| work(share))).collect();
        let results = workers
            .into_iter()
            .map(|worker| worker.join().expect("probes do not panic"));
        results
            .reduce(|a, b| (a.0 + b.0, a.1.min(b.1), a.2.max(b.2)))
            .expect("there are keys")
    });
    (
        yes,
        (end - start).as_nanos().max(1) as f64 / keys.len() as f64,
    )
}

/// One way of sharing at one count of threads. Times are wall-clock time divided by all threads'
/// operations, in the median round, so they halve when twice the threads do twice the work.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SharingRow {
    /// `mutex` or `atomic`.
    pub sharing: &'static str,
    /// How many threads work at once.
    pub threads: usize,
    /// Nanoseconds for an insert of a new key.
    pub insert_ns: f64,
    /// Nanoseconds for a lookup of a present key.
    pub lookup_ns: f64,
}

pub(super) fn measure(
    keys: &KeySet,
    bits_per_key: f64,
    max_threads: usize,
    progress: Progress,
) -> Result<Vec<SharingRow>, LadderError> {
    let keys = keys.at(0..keys.count().min(MAX_KEYS));
    let empty = Filter::with_bits_per_key(keys.len() as u64, bits_per_key)?;
    let counts = (0..)
        .map(|power| 1 << power)
        .take_while(|&threads| threads < max_threads);
    let cases: Vec<_> = (counts.chain([max_threads]))
        .flat_map(|threads| Sharing::ALL.map(|sharing| (sharing, threads)))
        .collect();

    let times = timed_rounds(cases.len(), ROUNDS, progress, |case| {
        let (sharing, threads) = cases[case];
        sharing.time(empty.clone(), &keys, threads)
    })?;
    let [inserts, lookups] = [0, 1].map(|phase| times.map(|ns| ns[phase]));
    let row = |(case, &(sharing, threads)): (usize, &(Sharing, usize))| SharingRow {
        sharing: sharing.name(),
        threads,
        insert_ns: inserts.median(case),
        lookup_ns: lookups.median(case),
    };
    Ok(cases.iter().enumerate().map(row).collect())
}
