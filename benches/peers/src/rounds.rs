//! Who plays the rounds of a row, and when there have been enough.

use std::ops::RangeInclusive;

use anyhow::{Context, Result};
use naydb_bench::system::kernel_bytes_read_by_thread;

use crate::results::{Entrant, Results, Rival};
use crate::store::Engine;

/// About 1% of a turn's time, in single pages.
const TOLERATED_DEVICE_BYTES: u64 = 128 << 10;

/// What a turn returns.
pub trait Turn {
    /// The figure whose ratios must agree before the rounds end. Less is better.
    fn figure(&self) -> f64;
}

impl Turn for f64 {
    fn figure(&self) -> f64 {
        *self
    }
}

/// Who takes part in a row, whom naydb is held against, and for how many rounds.
pub struct Contest {
    entrants: Vec<Entrant>,
    rivals: &'static [Rival],
    rounds: RangeInclusive<u64>,
}

impl Contest {
    pub fn new(engines: &[Engine], rivals: &'static [Rival], rounds: RangeInclusive<u64>) -> Self {
        let mut entrants: Vec<_> = engines.iter().copied().map(Entrant::Store).collect();
        let has_baseline = rivals.iter().any(|it| matches!(it, Rival::Baseline(_)));
        if has_baseline && engines.contains(&Engine::Naydb) {
            entrants.push(Entrant::Baseline);
        }
        Self {
            entrants,
            rivals,
            rounds,
        }
    }

    /// In each round, `prepare` makes fresh work and every entrant takes a `turn` at it. After the
    /// fewest rounds, they go on while a ratio disagrees with its medians.
    pub fn run<W, T: Turn>(
        &self,
        mut prepare: impl FnMut() -> W,
        mut turn: impl FnMut(Entrant, &W) -> Result<T>,
    ) -> Result<Results<T>> {
        let mut results = Results::new(&self.entrants, self.rivals);
        if self.entrants.is_empty() {
            return Ok(results);
        }
        for round in 1..=*self.rounds.end() {
            let work = prepare();
            results.rounds.play(|at| {
                let entrant = self.entrants[at];
                turn(entrant, &work).with_context(|| format!("measuring {}", entrant.engine()))
            })?;
            let comparisons = results.map(T::figure).comparisons();
            if round >= *self.rounds.start() && comparisons.iter().all(|it| it.agrees) {
                break;
            }
        }
        Ok(results)
    }

    /// As [`run`](Self::run) for warm stores, after one more round whose results are dropped.
    pub fn run_warm<W, T: Turn>(
        &self,
        mut prepare: impl FnMut() -> W,
        mut turn: impl FnMut(Entrant, &W) -> Result<T>,
    ) -> Result<Results<T>> {
        let once = Self {
            entrants: self.entrants.clone(),
            rounds: 1..=1,
            ..*self
        };
        once.run(&mut prepare, &mut turn)?;
        self.run(prepare, |entrant, work| {
            let before = kernel_bytes_read_by_thread().unwrap_or(0);
            let result = turn(entrant, work);
            let bytes = kernel_bytes_read_by_thread().unwrap_or(0) - before;
            if bytes > TOLERATED_DEVICE_BYTES {
                let engine = entrant.engine();
                eprintln!(
                    "warning: {engine} was not warm: a turn read {bytes} bytes from the device"
                );
            }
            result
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The rounds that are run, of 3 to 5, if naydb and LMDB take these times.
    fn rounds_run(naydb: [f64; 5], lmdb: [f64; 5]) -> usize {
        let rivals = &[Rival::Store(Engine::Lmdb)];
        let mut rounds = 0..;
        let results = Contest::new(&[Engine::Naydb, Engine::Lmdb], rivals, 3..=5).run(
            || rounds.next().unwrap(),
            |entrant, &round: &usize| match entrant.engine() {
                Engine::Naydb => Ok(naydb[round]),
                _ => Ok(lmdb[round]),
            },
        );
        results.unwrap().rounds.count()
    }

    #[test]
    fn rounds_go_on_until_the_two_ratios_agree_or_the_cap() {
        assert_eq!(rounds_run([1.0; 5], [2.0; 5]), 3);
        // After three rounds the medians give 2 and the rounds 4. After four, they give 2.3 and 2.5.
        let (naydb, lmdb) = ([1.0, 2.0, 3.0, 1.0, 1.0], [4.0, 8.0, 3.0, 1.0, 1.0]);
        assert_eq!(rounds_run(naydb, lmdb), 4);
        let (naydb, lmdb) = ([1.0, 2.0, 3.0, 1.0, 3.0], [4.0, 8.0, 3.0, 4.0, 3.0]);
        assert_eq!(rounds_run(naydb, lmdb), 5);
    }
}
