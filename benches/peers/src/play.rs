//! Plays scripts to a store against the clock.

use std::time::{Duration, Instant};

use anyhow::Result;
use naydb_bench::script::Script;

use crate::store::Store;

/// Reading the clock costs about as much as the quickest get.
const STEPS_PER_CLOCK_READ: usize = 256;

/// Plays every step and returns the time taken.
pub fn play(script: &Script, store: &dyn Store) -> Result<Duration> {
    Ok(play_for(script, store, Duration::MAX)?.1)
}

/// Plays until the script or `limit` ends, and returns the steps played and the time taken.
pub fn play_for(script: &Script, store: &dyn Store, limit: Duration) -> Result<(usize, Duration)> {
    let mut session = store.session()?;
    let mut played = 0;
    let start = Instant::now();
    for steps in script.steps().chunks(STEPS_PER_CLOCK_READ) {
        for step in steps {
            script.perform(&mut *session, step)?;
        }
        played += steps.len();
        if start.elapsed() >= limit {
            break;
        }
    }
    Ok((played, start.elapsed()))
}

#[cfg(test)]
mod tests {
    use naydb_bench::keys::KeyShape;

    use super::*;
    use crate::data::{Model, dataset};
    use crate::store::{Engine, Tuning};

    #[test]
    fn every_store_passes_right_scripts_and_fails_wrong_ones() -> Result<()> {
        let data = dataset(KeyShape::Url, 1_000, 100);
        let other_values = dataset(KeyShape::Url, 1_000, 99);
        let scan = |data| {
            let (mut script, start) = (Script::default(), b"https://www.m");
            script.scan(start, 50, Model::new(data).scan(start, 50));
            script
        };
        for &engine in Engine::ALL.iter().filter(|engine| engine.is_built()) {
            let dir = tempfile::tempdir()?;
            let store = engine.open(dir.path(), Tuning::Lookups, &data)?;
            store.load(&data)?;
            play(&Script::present(&data, 0..1_000), &*store)?;
            play(&Script::absent(&data, 0..1_000), &*store)?;
            play(&scan(&data), &*store)?;
            let never_loaded = Script::present(&data, 1_000..1_001);
            for wrong in [
                never_loaded,
                Script::present(&other_values, 0..1),
                scan(&other_values),
            ] {
                let error = play(&wrong, &*store).unwrap_err();
                assert!(
                    error.to_string().starts_with("wrong answer"),
                    "{engine}: {error}"
                );
            }
        }
        Ok(())
    }
}
