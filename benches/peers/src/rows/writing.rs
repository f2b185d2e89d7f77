//! What the rows that only write have in common: new stores for each turn, and the cost of a turn.

use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::Result;
use naydb_bench::Dataset;
use naydb_bench::script::Script;
use naydb_bench::system::kernel_bytes_written;

use super::Bench;
use crate::contender::Contender;
use crate::play::play;
use crate::results::{Results, Rival};
use crate::rounds::{Contest, Turn};
use crate::store::{Engine, Store, Tuning};

const CHECKED_KEYS: usize = 10_000;

pub fn among_writers(bench: &Bench) -> Contest {
    const RIVALS: &[Rival] = &[Rival::BestLsm, Rival::Store(Engine::Rocksdb)];
    bench.long_contest(Engine::LSM, RIVALS)
}

/// Gives each turn of `contest` an empty store.
pub fn on_empty_stores<T: Turn>(
    bench: &Bench,
    contest: &Contest,
    tuning: Tuning,
    data: &Dataset,
    turn: impl Fn(&Contender) -> Result<T>,
) -> Result<Results<T>> {
    contest.run(
        || (),
        |entrant, ()| turn(&bench.shelf.open_empty(entrant.engine(), tuning, data)?),
    )
}

/// Gets a sample of the entries at `indexes`, and fails if one is wrong.
pub fn check_sample(store: &dyn Store, data: &Dataset, indexes: Range<u64>) -> Result<()> {
    let sample = (0..CHECKED_KEYS).map(|_| fastrand::u64(indexes.clone()));
    play(&Script::present(data, sample), store)?;
    Ok(())
}

/// The clock and the kernel's count of written bytes, from the start of a turn.
pub struct Meter {
    start: Instant,
    bytes_before: u64,
}

/// What a turn cost, with the background work that it caused.
pub struct Cost {
    pub nanos_each: f64,
    /// Bytes written to files, logs included, over those of the keys and values put.
    amplification: f64,
}

impl Turn for Cost {
    fn figure(&self) -> f64 {
        self.nanos_each
    }
}

/// A cost, and what else the turn found.
impl<T> Turn for (Cost, T) {
    fn figure(&self) -> f64 {
        self.0.figure()
    }
}

impl Meter {
    pub fn start() -> Self {
        Self {
            bytes_before: kernel_bytes_written().unwrap_or(0),
            start: Instant::now(),
        }
    }

    pub fn elapsed(&self) -> Duration {
        self.start.elapsed()
    }

    /// Waits for the store to settle after `puts` entries of `data`, and stops.
    pub fn settle(self, store: &dyn Store, puts: u64, data: &Dataset) -> Result<Cost> {
        store.settle()?;
        let nanos_each = self.elapsed().as_nanos() as f64 / puts as f64;
        let written = kernel_bytes_written().unwrap_or(0) - self.bytes_before;
        Ok(Cost {
            nanos_each,
            amplification: written as f64 / (puts * data.entry_bytes()) as f64,
        })
    }
}

/// Prints the time of each `unit` of work, as in "a put", and the bytes written.
pub fn print_costs<T>(
    bench: &Bench,
    label: &str,
    unit: &str,
    turns: &Results<T>,
    cost: fn(&T) -> &Cost,
) {
    bench.print.times(
        &format!("{label} (ns {unit})"),
        &turns.map(|turn| cost(turn).nanos_each),
    );
    let written = turns.map(|turn| cost(turn).amplification);
    // The kernel counts nothing on a file system in memory, and other systems do not tell.
    if written.all().any(|&it| it > 0.0) {
        bench
            .print
            .figures(&format!("{label}: bytes written over data"), &written);
    }
}
