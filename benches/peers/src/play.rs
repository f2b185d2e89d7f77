//! Plays scripts to a store against the clock.

use std::sync::Barrier;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use naydb_bench::script::{Answers, Script, Step};

use crate::data::Entries;
use crate::store::{AnySession, Store};

pub const BATCH_KEYS: usize = 64;
/// Reading the clock costs about as much as the quickest get.
const STEPS_PER_CLOCK_READ: usize = 256;

/// How far a turn got, and how long it took.
#[derive(Default)]
pub struct Played {
    pub requests: usize,
    pub elapsed: Duration,
}

impl Played {
    pub fn nanos_each(&self) -> f64 {
        self.elapsed.as_nanos() as f64 / self.requests as f64
    }
}

/// Plays every step and returns the time taken.
pub fn play(script: &Script, store: &dyn Store) -> Result<Duration> {
    Ok(play_for(script, store.session()?, Duration::MAX)?.elapsed)
}

/// Plays until the script or `limit` ends.
pub fn play_for(script: &Script, mut session: AnySession, limit: Duration) -> Result<Played> {
    time_steps(script, limit, |steps| {
        let mut steps = steps.iter();
        steps.try_for_each(|step| script.perform(&mut *session, step))
    })
}

/// As [`play_for`], but each get waits for the answer to the last.
pub fn play_in_chain(script: &Script, mut session: AnySession, limit: Duration) -> Result<Played> {
    time_steps(script, limit, |steps| {
        script.perform_in_chain(&mut *session, steps)
    })
}

fn time_steps(
    script: &Script,
    limit: Duration,
    mut perform: impl FnMut(&[Step]) -> Result<()>,
) -> Result<Played> {
    let mut played = Played::default();
    let start = Instant::now();
    for steps in script.steps().chunks(STEPS_PER_CLOCK_READ) {
        perform(steps)?;
        played.requests += steps.len();
        played.elapsed = start.elapsed();
        if played.elapsed >= limit {
            break;
        }
    }
    Ok(played)
}

/// Plays each of the `parts` on a thread of its own, timed from the first start to the last finish.
pub fn play_together<P: Sync>(
    parts: &[P],
    play: impl Fn(&P) -> Result<Played> + Sync,
) -> Result<Played> {
    let ready = Barrier::new(parts.len());
    let play = |part| {
        ready.wait();
        let start = Instant::now();
        Ok((play(part)?.requests, start, Instant::now()))
    };
    let runs: Result<Vec<_>> = thread::scope(|scope| {
        let threads: Vec<_> = parts.iter().map(|it| scope.spawn(|| play(it))).collect();
        threads
            .into_iter()
            .map(|thread| thread.join().expect("a thread panicked"))
            .collect()
    });
    let together = runs?
        .into_iter()
        .reduce(|a, b| (a.0 + b.0, a.1.min(b.1), a.2.max(b.2)));
    let (requests, start, end) = together.expect("there is a part");
    let elapsed = end - start;
    Ok(Played { requests, elapsed })
}

/// Gets of present or absent keys, made [`BATCH_KEYS`] at a time.
#[derive(Default)]
pub struct Batches {
    keys: Entries,
    expected: Vec<Answers>,
}

impl Batches {
    /// Adds a key that must have a value with the `expected` digest, or none.
    pub fn get(&mut self, key: &[u8], expected: Option<u64>) {
        let batch = self.keys.iter().len() / BATCH_KEYS;
        self.keys.push(key, &[]);
        self.expected.resize(batch + 1, Answers::default());
        if let Some(digest) = expected {
            self.expected[batch].push(digest);
        }
    }

    /// Plays until the batches or `limit` end. Each key counts as a request.
    pub fn play_for(&self, store: &dyn Store, limit: Duration) -> Result<Played> {
        let keys: Vec<_> = self.keys.iter().map(|(key, _)| key).collect();
        let (mut session, mut played) = (store.session()?, Played::default());
        let start = Instant::now();
        for (batch, expected) in keys.chunks(BATCH_KEYS).zip(&self.expected) {
            let found = session.multi_get(batch)?;
            ensure!(found == *expected, "wrong answer to a batch of gets");
            played.requests += batch.len();
            played.elapsed = start.elapsed();
            if played.elapsed >= limit {
                break;
            }
        }
        Ok(played)
    }
}

#[cfg(test)]
mod tests {
    use naydb_bench::keys::KeyShape;
    use naydb_bench::script::digest;
    use naydb_bench::values::Values;

    use super::*;
    use crate::data::{Model, Sorted, dataset};
    use crate::store::{Engine, Tuning};

    #[test]
    fn every_store_passes_right_scripts_and_fails_wrong_ones() -> Result<()> {
        let data = dataset(KeyShape::Url, 1_000, &Values::Compressible, 100);
        let other_values = dataset(KeyShape::Url, 1_000, &Values::Compressible, 99);
        let scan = |data| {
            let (mut script, start) = (Script::default(), b"https://www.m");
            script.scan(start, 50, Model::new(data).scan(start, 50));
            script.scan(&[], usize::MAX, Sorted::new(data).scan(0, usize::MAX));
            script
        };
        let batches = |data| {
            let mut batches = Batches::default();
            for (key, value) in Entries::new(data, 0..100).iter() {
                batches.get(key, Some(digest(value)));
                batches.get(&key[1..], None);
            }
            batches
        };
        for &engine in Engine::ALL.iter().filter(|engine| engine.is_built()) {
            let dir = tempfile::tempdir()?;
            engine.create(dir.path(), Tuning::Lookups, &data)?;
            let store = &*engine.open(dir.path(), Tuning::Lookups.setup(&data))?;
            assert_eq!(store.rows()?, 1_000, "{engine}");
            let mut right = vec![
                Script::present(&data, 0..1_000),
                Script::absent(&data, 0..1_000),
            ];
            let mut wrong = vec![
                Script::present(&data, 1_000..1_001),
                Script::present(&other_values, 0..1),
            ];
            if Engine::ORDERED.contains(&engine) {
                right.push(scan(&data));
                wrong.push(scan(&other_values));
            }
            let lend = |script| play_for(script, store.lending_session()?, Duration::MAX);
            let chain = |script| play_in_chain(script, store.session()?, Duration::MAX);
            for script in &right {
                chain(script)?;
                play(script, store)?;
                lend(script)?;
            }
            let mut errors = Vec::new();
            for script in &wrong {
                errors.extend([
                    play(script, store).err(),
                    lend(script).err(),
                    chain(script).err(),
                ]);
            }
            if Engine::BATCHING.contains(&engine) {
                assert_eq!(batches(&data).play_for(store, Duration::MAX)?.requests, 200);
                errors.push(batches(&other_values).play_for(store, Duration::MAX).err());
            }
            for error in errors {
                let error = error.expect("a wrong answer passed").to_string();
                assert!(error.starts_with("wrong answer"), "{engine}: {error}");
            }
        }
        Ok(())
    }
}
