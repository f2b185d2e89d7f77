//! Rows that only read warm stores.

use std::sync::Barrier;
use std::time::{Duration, Instant};
use std::{iter, thread};

use anyhow::Result;
use naydb_bench::Dataset;
use naydb_bench::script::Script;

use super::Bench;
use crate::data::{Model, uniform};
use crate::play::{play, play_for};
use crate::report::{print_ratios, print_times};
use crate::rounds::{Results, compete};
use crate::shelf::Contender;
use crate::store::Store;

/// Scripts are long enough to fill a turn at these speeds. A faster store finishes early.
const GET_NANOS: u64 = 200;
const SEEK_NANOS: u64 = 5_000;

const BATCH_KEYS: usize = 64;
const SEEK_ROWS: usize = 50;

/// Nanoseconds a request, with a new script each round.
fn time(bench: &Bench, stores: &[Contender], script: impl FnMut() -> Script) -> Result<Results> {
    compete(stores, bench.args.rounds, script, |contender, script| {
        let (played, elapsed) = play_for(script, &*contender.store, bench.args.turn())?;
        Ok(elapsed.as_nanos() as f64 / played as f64)
    })
}

fn random_gets(bench: &Bench, data: &Dataset) -> impl Iterator<Item = u64> {
    uniform(data.count(), bench.args.requests_per_turn(GET_NANOS))
}

pub fn absent(bench: &Bench, stores: &[Contender], setting: &str) -> Result<()> {
    let data = &bench.data;
    let times = time(bench, stores, || {
        Script::absent(data, random_gets(bench, data))
    })?;
    print_times(&format!("Absent key, {setting} (ns)"), &times);
    Ok(())
}

pub fn present(bench: &Bench, data: &Dataset, stores: &[Contender], setting: &str) -> Result<()> {
    let times = time(bench, stores, || {
        Script::present(data, random_gets(bench, data))
    })?;
    print_times(&format!("Present key, {setting} (ns)"), &times);
    Ok(())
}

pub fn multi_get(bench: &Bench, stores: &[Contender]) -> Result<()> {
    let times = time(bench, stores, || {
        let mut script = Script::default();
        for _ in 0..bench.args.requests_per_turn(GET_NANOS * BATCH_KEYS as u64) {
            script.multi_get(&bench.data, uniform(bench.data.count(), BATCH_KEYS));
        }
        script
    })?;
    let label = format!("`multi_get` of {BATCH_KEYS} present keys (ns a key)");
    print_times(&label, &times.map(|nanos| nanos / BATCH_KEYS as f64));
    Ok(())
}

pub fn seek(bench: &Bench, stores: &[Contender], model: &Model) -> Result<()> {
    let mut key = Vec::new();
    let times = time(bench, stores, || {
        let mut script = Script::default();
        for index in uniform(bench.data.count(), bench.args.requests_per_turn(SEEK_NANOS)) {
            bench.data.present(index, &mut key);
            script.scan(&key, SEEK_ROWS, model.scan(&key, SEEK_ROWS));
        }
        script
    })?;
    print_times(&format!("Seek and {SEEK_ROWS} rows (ns)"), &times);
    Ok(())
}

pub fn full_scan(bench: &Bench, stores: &[Contender], model: &Model) -> Result<()> {
    let mut script = Script::default();
    script.scan(&[], usize::MAX, model.scan(&[], usize::MAX));
    let times = compete(
        stores,
        bench.args.long_rounds,
        || (),
        |contender, ()| {
            Ok(play(&script, &*contender.store)?.as_nanos() as f64 / bench.data.count() as f64)
        },
    )?;
    print_times("Full scan (ns a row)", &times);
    Ok(())
}

pub fn two_threads(bench: &Bench, stores: &[Contender]) -> Result<()> {
    let data = &bench.data;
    let uniform_keys = || [(); 3].map(|()| Script::present(data, random_gets(bench, data)));
    let hot_key = || {
        let gets = bench.args.requests_per_turn(GET_NANOS);
        let hot = iter::repeat_n(fastrand::u64(..data.count()), gets);
        [(); 3].map(|()| Script::present(data, hot.clone()))
    };
    let rows: [(_, &dyn Fn() -> _); 2] =
        [("uniform keys", &uniform_keys), ("one hot key", &hot_key)];
    for (keys, scripts) in rows {
        let gains = compete(stores, bench.args.rounds, scripts, |contender, scripts| {
            let rate = |scripts| throughput(&*contender.store, scripts, bench.args.turn() / 2);
            let (one, two) = scripts.split_at(1);
            Ok(rate(two)? / rate(one)?)
        })?;
        print_ratios(
            &format!("Throughput of two threads over one, {keys}"),
            &gains,
        );
    }
    Ok(())
}

/// Requests a second with a thread for each script, from the first start to the last finish.
fn throughput(store: &dyn Store, scripts: &[Script], limit: Duration) -> Result<f64> {
    let ready = Barrier::new(scripts.len());
    let play = |script: &Script| {
        ready.wait();
        let start = Instant::now();
        let (played, _) = play_for(script, store, limit)?;
        Ok((played, start, Instant::now()))
    };
    let runs: Result<Vec<_>> = thread::scope(|scope| {
        let threads: Vec<_> = scripts
            .iter()
            .map(|script| scope.spawn(|| play(script)))
            .collect();
        threads
            .into_iter()
            .map(|thread| thread.join().expect("a reader panicked"))
            .collect()
    });
    let together = runs?
        .into_iter()
        .reduce(|a, b| (a.0 + b.0, a.1.min(b.1), a.2.max(b.2)));
    let (played, start, end) = together.expect("there is a script");
    Ok(played as f64 / (end - start).as_secs_f64())
}
