//! Times filters against each other in interleaved rounds, so that noise hits all alike.

use std::cell::Cell;
use std::hint::black_box;
use std::time::Instant;

use serde::Serialize;

use crate::keys::{KeyShape, Keys};
use crate::rounds::Rounds;

/// Few enough that a round's keys stay in cache, and only the filter misses it.
const ROUND_LOOKUPS: u64 = 10_000;
/// The fewest that give a median a 95% interval.
const MIN_ROUNDS: u64 = 6;
const LOAD_STEP: u64 = 100_000;

/// The keys that filters are compared on.
pub type Key = [u8; 16];

/// Told the phase and the share of it that is done, many times a second; `false` stops the run.
pub type Progress<'a> = &'a mut dyn FnMut(&str, f64) -> bool;

/// Why the ladder stopped.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LadderError {
    /// A setting is senseless.
    #[error("{0}")]
    Settings(&'static str),
    /// A filter could not be made.
    #[error(transparent)]
    Filter(#[from] ohbf::Error),
    /// The named filter denied a key that it holds.
    #[error("the filter \"{0}\" missed a key that it holds")]
    FalseNegative(&'static str),
    /// The progress callback said stop.
    #[error("interrupted")]
    Interrupted,
}

pub(super) fn report(
    progress: Progress,
    phase: &str,
    done: u64,
    of: u64,
) -> Result<(), LadderError> {
    progress(phase, done as f64 / of as f64)
        .then_some(())
        .ok_or(LadderError::Interrupted)
}

/// Distinct random keys to load, and endless others to look up.
#[derive(Clone, Debug)]
pub struct KeySet {
    keys: Keys,
    seed: u64,
    /// No two draws are alike, or a filter would find its blocks cached by the one before it.
    drawn: Cell<u64>,
}

impl KeySet {
    /// A set of `count` keys, at least one.
    pub fn new(count: u64, seed: u64) -> Self {
        Self {
            keys: Keys::new(KeyShape::Random, count, seed),
            seed,
            drawn: Cell::new(0),
        }
    }

    /// How many keys it has.
    pub fn count(&self) -> u64 {
        self.keys.count()
    }

    /// The set of this one's first `count` keys.
    pub(super) fn first(&self, count: u64) -> Self {
        Self::new(count, self.seed)
    }

    /// The keys at these indexes.
    pub fn at(&self, indexes: impl Iterator<Item = u64>) -> Vec<Key> {
        self.generate(indexes, Keys::present)
    }

    /// Hands all keys to `insert`, some at a time.
    ///
    /// # Errors
    /// If `progress` says stop.
    pub fn load(
        &self,
        progress: Progress,
        mut insert: impl FnMut(&[Key]),
    ) -> Result<(), LadderError> {
        for start in (0..self.count()).step_by(LOAD_STEP as usize) {
            report(progress, "building filters", start, self.count())?;
            insert(&self.at(start..self.count().min(start + LOAD_STEP)));
        }
        Ok(())
    }

    /// A new random sample of the set.
    pub fn present(&self, count: u64) -> Vec<Key> {
        let mut rng = fastrand::Rng::with_seed(self.seed ^ self.draw(count));
        self.at((0..count).map(|_| rng.u64(..self.count())))
    }

    /// Keys that are not in the set and were not drawn before.
    pub fn absent(&self, count: u64) -> Vec<Key> {
        let start = self.draw(count);
        self.generate(start..start + count, Keys::absent)
    }

    fn draw(&self, count: u64) -> u64 {
        self.drawn.replace(self.drawn.get() + count)
    }

    fn generate(
        &self,
        indexes: impl Iterator<Item = u64>,
        write: impl Fn(&Keys, u64, &mut Vec<u8>),
    ) -> Vec<Key> {
        let mut bytes = Vec::new();
        let key = |index| {
            write(&self.keys, index, &mut bytes);
            Key::try_from(&bytes[..]).expect("random keys have 16 bytes")
        };
        indexes.map(key).collect()
    }
}

type CountPositives<'a> = Box<dyn Fn(&[Key]) -> usize + Send + 'a>;

/// A loaded filter of any kind. Only whole rounds go through a dynamic call.
pub struct Contender<'a> {
    /// What reports call it.
    pub name: &'static str,
    bytes: u64,
    count_positives: CountPositives<'a>,
}

impl<'a> Contender<'a> {
    /// A filter of `bytes` bytes that is asked about one key at a time.
    pub fn new(
        name: &'static str,
        bytes: u64,
        contains: impl Fn(&Key) -> bool + Send + 'a,
    ) -> Self {
        Self::batched(name, bytes, move |keys| {
            let mut positives = 0;
            for key in keys {
                positives += usize::from(contains(key));
            }
            positives
        })
    }

    /// A filter of `bytes` bytes that is given many keys, and counts those that test positive.
    pub fn batched(
        name: &'static str,
        bytes: u64,
        count: impl Fn(&[Key]) -> usize + Send + 'a,
    ) -> Self {
        Self {
            name,
            bytes,
            count_positives: Box::new(count),
        }
    }

    /// How many of `keys` test positive.
    pub fn count_positives(&self, keys: &[Key]) -> usize {
        (self.count_positives)(black_box(keys))
    }

    /// The positives among `keys`, and the nanoseconds that each lookup took.
    fn time(&self, keys: &[Key]) -> (u64, f64) {
        let start = Instant::now();
        let positives = self.count_positives(keys);
        (
            positives as u64,
            start.elapsed().as_nanos().max(1) as f64 / keys.len() as f64,
        )
    }
}

/// Plays the `rounds`, and tells `progress` of every turn.
pub(super) fn timed_rounds<T>(
    rivals: usize,
    rounds: u64,
    progress: Progress,
    mut turn: impl FnMut(usize) -> Result<T, LadderError>,
) -> Result<Rounds<T>, LadderError> {
    let mut turns = 0;
    Rounds::run(rivals, rounds, |rival| {
        report(progress, "timing filters", turns, rounds * rivals as u64)?;
        turns += 1;
        turn(rival)
    })
}

/// One filter's lookups, hash included. Times are those of the median round.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct LookupRow {
    /// The filter's name.
    pub filter: &'static str,
    /// How many keys it holds.
    pub keys: u64,
    /// Its real size.
    pub bits_per_key: f64,
    /// How many absent keys were looked up.
    pub lookups: u64,
    /// The share of them that tested positive.
    pub measured_rate: f64,
    /// Nanoseconds for an absent key.
    pub absent_ns: f64,
    /// Nanoseconds for a present key.
    pub present_ns: f64,
    /// How many times as fast as the first filter it is on absent keys, in the median round.
    pub speedup: f64,
    /// The lower end of that ratio's 95% interval.
    pub speedup_low: f64,
    /// The upper end of that interval.
    pub speedup_high: f64,
    /// Nanoseconds for an absent key in each round.
    #[serde(skip)]
    pub absent_rounds_ns: Vec<f64>,
    /// Nanoseconds for a present key in each round.
    #[serde(skip)]
    pub present_rounds_ns: Vec<f64>,
}

/// Times about `lookups` absent and as many present lookups in each filter, all of which hold
/// `keys`.
///
/// # Errors
/// If a filter misses a key, or `progress` says stop.
pub fn compare(
    contenders: &[Contender],
    keys: &KeySet,
    lookups: u64,
    progress: Progress,
) -> Result<Vec<LookupRow>, LadderError> {
    let rounds = lookups.div_ceil(ROUND_LOOKUPS).max(MIN_ROUNDS);
    let each = lookups.div_ceil(rounds);
    // The contender before has pushed this one out of the cache, so warm it up again first.
    let warm = |index: usize| {
        black_box(contenders[index].count_positives(&keys.absent(each)));
        &contenders[index]
    };
    let mut false_positives = vec![0; contenders.len()];
    let absent = timed_rounds(contenders.len(), rounds, progress, |index| {
        let asked = keys.absent(each);
        let (positives, ns) = warm(index).time(&asked);
        false_positives[index] += positives;
        Ok(ns)
    })?;
    let present = timed_rounds(contenders.len(), rounds, progress, |index| {
        let asked = keys.present(each);
        let (positives, ns) = warm(index).time(&asked);
        (positives == each)
            .then_some(ns)
            .ok_or(LadderError::FalseNegative(contenders[index].name))
    })?;
    let row = |(index, contender): (usize, &Contender)| {
        let speedup = absent.ratio(0, index);
        LookupRow {
            filter: contender.name,
            keys: keys.count(),
            bits_per_key: contender.bytes as f64 * 8.0 / keys.count() as f64,
            lookups: rounds * each,
            measured_rate: false_positives[index] as f64 / (rounds * each) as f64,
            absent_ns: absent.median(index),
            present_ns: present.median(index),
            speedup: speedup.median,
            speedup_low: speedup.low,
            speedup_high: speedup.high,
            absent_rounds_ns: absent.of(index).to_vec(),
            present_rounds_ns: present.of(index).to_vec(),
        }
    };
    Ok(contenders.iter().enumerate().map(row).collect())
}
