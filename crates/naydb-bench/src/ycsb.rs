//! The YCSB core workloads (Cooper et al., 2010) as seeded streams of operations.
//!
//! Operations name keys by their index in [`Keys`](crate::keys::Keys).
//!
//! ```
//! use naydb_bench::ycsb::{Operation, Operations, Workload};
//!
//! let mut reads = Operations::new(Workload::C, 1_000, 42).take(100);
//! assert!(reads.all(|operation| matches!(operation, Operation::Read(0..1_000))));
//! ```

use std::fmt;

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use rand_distr::Zipf;
use serde::Serialize;

use crate::keys::mix;

const ZIPF_EXPONENT: f64 = 0.99;
/// YCSB draws a rank among this many items and hashes it onto the records.
const SCRAMBLED_ITEMS: u64 = 10_000_000_000;

/// One of YCSB's core workloads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Workload {
    /// 50% reads, 50% updates; Zipfian.
    A,
    /// 95% reads, 5% updates; Zipfian.
    B,
    /// Reads only; Zipfian.
    C,
    /// 95% reads, 5% inserts; the latest records are the most popular.
    D,
    /// 95% scans of 1 to 100 rows, 5% inserts; Zipfian.
    E,
    /// 50% reads, 50% read-modify-writes; Zipfian.
    F,
}

impl Workload {
    /// A to F.
    pub const ALL: &[Self] = &[Self::A, Self::B, Self::C, Self::D, Self::E, Self::F];
}

/// How often each kind of operation comes, and on which keys. The default is YCSB's.
///
/// The proportions are weights, and need not add up to 1.
///
/// ```
/// use naydb_bench::ycsb::{Mix, Operation, Operations};
///
/// let mut mix = Mix::default();
/// (mix.read, mix.update) = (0.0, 1.0);
/// let mut updates = Operations::of_mix(mix, 1_000, 42).take(100);
/// assert!(updates.all(|operation| matches!(operation, Operation::Update(_))));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Mix {
    /// The proportion of gets.
    pub read: f64,
    /// The proportion of overwrites.
    pub update: f64,
    /// The proportion of puts of new keys.
    pub insert: f64,
    /// The proportion of scans.
    pub scan: f64,
    /// The proportion of gets that are followed by an overwrite.
    pub read_modify_write: f64,
    /// Which stored keys are asked for.
    pub distribution: Distribution,
    /// The fewest rows of a scan. Lengths are drawn uniformly.
    pub min_scan_rows: usize,
    /// The most rows of a scan.
    pub max_scan_rows: usize,
}

/// How popular each record is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Distribution {
    /// All loaded records alike.
    Uniform,
    /// A few records, scattered among the loaded ones, get most requests.
    Zipfian,
    /// Zipfian by age: the newest records get most requests.
    Latest,
}

impl Default for Mix {
    fn default() -> Self {
        Self {
            read: 0.95,
            update: 0.05,
            insert: 0.0,
            scan: 0.0,
            read_modify_write: 0.0,
            distribution: Distribution::Uniform,
            min_scan_rows: 1,
            max_scan_rows: 1_000,
        }
    }
}

impl From<Workload> for Mix {
    fn from(workload: Workload) -> Self {
        let zero = Self {
            read: 0.0,
            update: 0.0,
            distribution: Distribution::Zipfian,
            max_scan_rows: 100,
            ..Self::default()
        };
        match workload {
            Workload::A => Self {
                read: 0.5,
                update: 0.5,
                ..zero
            },
            Workload::B => Self {
                read: 0.95,
                update: 0.05,
                ..zero
            },
            Workload::C => Self { read: 1.0, ..zero },
            Workload::D => Self {
                read: 0.95,
                insert: 0.05,
                distribution: Distribution::Latest,
                ..zero
            },
            Workload::E => Self {
                scan: 0.95,
                insert: 0.05,
                ..zero
            },
            Workload::F => Self {
                read: 0.5,
                read_modify_write: 0.5,
                ..zero
            },
        }
    }
}

impl Mix {
    pub(crate) fn proportions(self) -> [f64; 5] {
        [
            self.read,
            self.update,
            self.insert,
            self.scan,
            self.read_modify_write,
        ]
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}"))
    }
}

/// One request to a store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// Get this present key.
    Read(u64),
    /// Get this absent key.
    ReadAbsent(u64),
    /// Overwrite this present key.
    Update(u64),
    /// Put this present key for the first time.
    Insert(u64),
    /// Read rows in key order.
    Scan {
        /// The present key to start at.
        start: u64,
        /// How many rows to read, unless the store ends first.
        rows: usize,
    },
    /// Get this present key, then overwrite it.
    ReadModifyWrite(u64),
}

impl Operation {
    /// The index of its key.
    pub fn index(self) -> u64 {
        match self {
            Self::Read(index)
            | Self::ReadAbsent(index)
            | Self::Update(index)
            | Self::Insert(index)
            | Self::Scan { start: index, .. }
            | Self::ReadModifyWrite(index) => index,
        }
    }
}

/// An endless stream of one client's operations.
#[derive(Clone, Debug)]
pub struct Operations {
    mix: Mix,
    records: u64,
    absent_share: f64,
    client: u64,
    clients: u64,
    inserted: u64,
    rng: SmallRng,
    scrambled: Zipf<f64>,
}

impl Operations {
    /// Operations on a store that holds the present keys `0..records`, of which there must be some.
    pub fn new(workload: Workload, records: u64, seed: u64) -> Self {
        Self::of_mix(workload.into(), records, seed)
    }

    /// As [`new`](Self::new), for any mix.
    pub fn of_mix(mix: Mix, records: u64, seed: u64) -> Self {
        Self {
            mix,
            records: records.max(1),
            absent_share: 0.0,
            client: 0,
            clients: 1,
            inserted: 0,
            rng: SmallRng::seed_from_u64(seed),
            scrambled: zipf(SCRAMBLED_ITEMS),
        }
    }

    /// Turns this share of the plain reads into reads of uniformly chosen absent keys.
    #[must_use]
    pub fn absent_share(mut self, share: f64) -> Self {
        self.absent_share = share;
        self
    }

    /// Makes this the stream of one of several concurrent clients, numbered from 0.
    ///
    /// Clients insert different keys, and each reads only loaded keys and its own.
    #[must_use]
    pub fn client(mut self, client: u64, clients: u64) -> Self {
        self.rng = SmallRng::seed_from_u64(self.rng.random::<u64>() ^ mix(client));
        (self.client, self.clients) = (client, clients);
        self
    }

    /// The first index above every key inserted so far; `records` for a stream that follows.
    pub fn records(&self) -> u64 {
        self.records + self.inserted * self.clients
    }

    /// The key at `position` among the loaded records followed by this client's inserts.
    fn record(&self, position: u64) -> u64 {
        match position.checked_sub(self.records) {
            Some(insert) => self.records + insert * self.clients + self.client,
            None => position,
        }
    }

    fn popular(&mut self) -> u64 {
        match self.mix.distribution {
            Distribution::Uniform => self.rng.random_range(0..self.records),
            Distribution::Zipfian => mix(self.rng.sample(self.scrambled) as u64) % self.records,
            Distribution::Latest => {
                let known = self.records + self.inserted;
                let age = self.rng.sample(zipf(known)) as u64;
                self.record(known.saturating_sub(age))
            }
        }
    }
}

impl Iterator for Operations {
    type Item = Operation;

    fn next(&mut self) -> Option<Operation> {
        let Mix {
            update,
            insert,
            scan,
            read_modify_write,
            min_scan_rows,
            max_scan_rows,
            ..
        } = self.mix;
        let draw = self.rng.random::<f64>() * self.mix.proportions().iter().sum::<f64>();
        Some(if draw < update {
            Operation::Update(self.popular())
        } else if draw < update + insert {
            self.inserted += 1;
            Operation::Insert(self.record(self.records + self.inserted - 1))
        } else if draw < update + insert + read_modify_write {
            Operation::ReadModifyWrite(self.popular())
        } else if draw < update + insert + read_modify_write + scan {
            let rows = self
                .rng
                .random_range(min_scan_rows..=max_scan_rows.max(min_scan_rows));
            Operation::Scan {
                start: self.popular(),
                rows,
            }
        } else if self.rng.random::<f64>() < self.absent_share {
            Operation::ReadAbsent(self.rng.random_range(0..self.records))
        } else {
            Operation::Read(self.popular())
        })
    }
}

/// Endless ranks below `items`, drawn with YCSB's skew. Rank 0 is the most popular.
///
/// ```
/// let firsts = naydb_bench::ycsb::zipfian_ranks(1_000, 42).take(100).filter(|&rank| rank == 0);
/// assert!(firsts.count() > 5);
/// ```
pub fn zipfian_ranks(items: u64, seed: u64) -> impl Iterator<Item = u64> {
    let (mut rng, popularity) = (SmallRng::seed_from_u64(seed), zipf(items.max(1)));
    std::iter::repeat_with(move || rng.sample(popularity) as u64 - 1)
}

fn zipf(items: u64) -> Zipf<f64> {
    Zipf::new(items as f64, ZIPF_EXPONENT).expect("there is at least one item")
}

#[cfg(test)]
mod tests {
    use std::collections::{HashMap, HashSet};

    use super::*;

    const DRAWS: usize = 100_000;

    fn share(stream: Operations, matches: fn(&Operation) -> bool) -> f64 {
        stream.take(DRAWS).filter(matches).count() as f64 / DRAWS as f64
    }

    #[test]
    fn mixes_are_the_published_ones() {
        let check = |workload, expected: f64, matches| {
            let measured = share(Operations::new(workload, 1_000, 1), matches);
            assert!(
                (measured - expected).abs() < 0.005,
                "{workload}: {measured}"
            );
        };
        check(Workload::A, 0.5, |op| matches!(op, Operation::Update(_)));
        check(Workload::B, 0.05, |op| matches!(op, Operation::Update(_)));
        check(Workload::C, 1.0, |op| matches!(op, Operation::Read(_)));
        check(Workload::D, 0.05, |op| matches!(op, Operation::Insert(_)));
        check(Workload::E, 0.95, |op| {
            matches!(op, Operation::Scan { rows: 1..=100, .. })
        });
        check(Workload::F, 0.5, |op| {
            matches!(op, Operation::ReadModifyWrite(_))
        });
    }

    #[test]
    fn the_absent_share_applies_to_reads() {
        let stream = Operations::new(Workload::A, 1_000, 1).absent_share(0.4);
        assert!((share(stream, |op| matches!(op, Operation::ReadAbsent(_))) - 0.2).abs() < 0.005);
    }

    #[test]
    fn the_hottest_key_gets_its_zipfian_share() {
        let mut reads = HashMap::new();
        for operation in Operations::new(Workload::C, 1_000_000, 1).take(DRAWS) {
            let Operation::Read(index) = operation else {
                panic!("{operation:?}")
            };
            *reads.entry(index).or_insert(0) += 1;
        }
        // The weights of 10^10 items sum to 26.47, so the first has 3.78%.
        assert!((3_550..4_000).contains(reads.values().max().unwrap()));
    }

    #[test]
    fn clients_insert_new_keys_and_favour_their_latest() {
        let mut all = HashSet::new();
        for client in 0..3 {
            let (mut own, mut own_reads) = (HashSet::new(), 0);
            for operation in Operations::new(Workload::D, 100_000, 1)
                .client(client, 3)
                .take(DRAWS)
            {
                match operation {
                    Operation::Insert(index) => {
                        assert!(index >= 100_000 && own.insert(index) && all.insert(index));
                    }
                    Operation::Read(index) if own.contains(&index) => own_reads += 1,
                    other => assert!(matches!(other, Operation::Read(0..100_000)), "{other:?}"),
                }
            }
            assert!(own_reads > DRAWS / 2, "{own_reads}");
        }
    }
}
