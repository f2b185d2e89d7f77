//! Interleaved rounds: every store takes a turn at the same work before any takes another.

use anyhow::{Context, Result};
use naydb_bench::system::kernel_bytes_read_by_thread;
use naydb_bench::turns;

use crate::shelf::Contender;
use crate::store::Engine;

/// About 1% of a turn's time, in single pages.
const TOLERATED_DEVICE_BYTES: u64 = 128 << 10;

/// Each store's result in each round.
pub struct Results<T = f64>(pub Vec<(Engine, Vec<T>)>);

impl<T> Results<T> {
    pub fn of(&self, engine: Engine) -> Option<&[T]> {
        let (_, rounds) = self.0.iter().find(|(other, _)| *other == engine)?;
        Some(rounds)
    }

    /// Picks one figure out of each result.
    pub fn map(&self, figure: impl Fn(&T) -> f64) -> Results {
        let each = |(engine, rounds): &(_, Vec<T>)| (*engine, rounds.iter().map(&figure).collect());
        Results(self.0.iter().map(each).collect())
    }
}

/// Runs `rounds` rounds. In each, `prepare` makes fresh work and every engine takes a `turn` at it.
pub fn interleave<W, T>(
    engines: &[Engine],
    rounds: u64,
    mut prepare: impl FnMut() -> W,
    mut turn: impl FnMut(usize, &W) -> Result<T>,
) -> Result<Results<T>> {
    let mut results: Vec<_> = engines.iter().map(|&engine| (engine, Vec::new())).collect();
    for round in 0..rounds {
        let work = prepare();
        for at in turns(engines.len(), round) {
            let result = turn(at, &work).with_context(|| format!("measuring {}", engines[at]))?;
            results[at].1.push(result);
        }
    }
    Ok(Results(results))
}

/// Interleaves warm stores, after one more round whose results are dropped.
pub fn compete<W, T>(
    contenders: &[Contender],
    rounds: u64,
    mut prepare: impl FnMut() -> W,
    mut turn: impl FnMut(&Contender, &W) -> Result<T>,
) -> Result<Results<T>> {
    let engines: Vec<_> = contenders
        .iter()
        .map(|contender| contender.engine)
        .collect();

    interleave(&engines, 1, &mut prepare, |at, work| {
        turn(&contenders[at], work)
    })?;
    interleave(&engines, rounds, prepare, |at, work| {
        let before = kernel_bytes_read_by_thread().unwrap_or(0);
        let result = turn(&contenders[at], work);
        let bytes = kernel_bytes_read_by_thread().unwrap_or(0) - before;
        if bytes > TOLERATED_DEVICE_BYTES {
            eprintln!(
                "warning: {} was not warm: a turn read {bytes} bytes from the device",
                engines[at]
            );
        }
        result
    })
}
