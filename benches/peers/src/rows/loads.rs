//! Single puts into an empty store: their mean time, the slowest of them and the bytes written.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use naydb_bench::Dataset;
use naydb_bench::format::{count, size};
use naydb_bench::keys::KeyShape;

use super::Bench;
use super::writing::{Cost, Meter, check_sample, on_empty_stores, print_costs};
use crate::data::{VALUE_BYTES, dataset};
use crate::report::{print_figures, print_times};
use crate::rounds::Results;
use crate::store::{MEMTABLE_BYTES, Store, Tuning};

/// The keys and values of the tail rows fill this many memtables, so each store flushes as often
/// or more.
const TAIL_MEMTABLES: u64 = 21;
/// Larger than in other rows, or that many flushes at a steady rate would take many minutes.
const TAIL_VALUE_BYTES: usize = 1_000;
/// A paced writer sleeps once it is this far ahead.
const PACE_STEP: Duration = Duration::from_millis(1);

struct Load {
    cost: Cost,
    slowest_put: Duration,
    /// Until the last put, without the wait for compaction.
    puts_per_second: f64,
}

pub fn random(bench: &Bench) -> Result<()> {
    let turns = flat_out(bench, bench.args.long_rounds, &bench.data)?;
    print_loads("Load in random order until compaction settles", &turns);
    Ok(())
}

pub fn ascending(bench: &Bench) -> Result<()> {
    let data = &dataset(KeyShape::Sequential, bench.args.keys(), VALUE_BYTES);
    let turns = on_empty_stores(
        bench,
        bench.args.long_rounds,
        Tuning::Writes,
        data,
        |contender| load(&*contender.store, data, 0..data.count(), None),
    )?;
    print_loads("Load in key order until compaction settles", &turns);
    Ok(())
}

pub fn flat_out_tail(bench: &Bench) -> Result<()> {
    let (data, label) = tail_data(bench);
    let turns = flat_out(bench, bench.args.long_rounds, &data)?;
    print_loads(&format!("{label}, flat out"), &turns);
    Ok(())
}

pub fn steady_tail(bench: &Bench) -> Result<()> {
    let (data, label) = &tail_data(bench);
    let sustained = flat_out(bench, 1, data)?;
    let turns = on_empty_stores(
        bench,
        bench.args.long_rounds,
        Tuning::Writes,
        data,
        |contender| {
            let flat_out = &sustained.of(contender.engine).expect("it had a turn")[0];
            let interval = Duration::from_secs_f64(2.0 * flat_out.cost.nanos_each / 1e9);
            let order = data.load_order().iter().copied();
            load(&*contender.store, data, order, Some(interval))
        },
    )?;
    print_figures(
        &format!("{label}: puts a second that it sustains"),
        &sustained.map(|turn| 1e9 / turn.cost.nanos_each),
    );
    let label = format!("{label}, at half of that rate");
    print_figures(
        &format!("{label}: puts a second reached"),
        &turns.map(|turn| turn.puts_per_second),
    );
    print_slowest(&label, &turns);
    Ok(())
}

fn tail_data(bench: &Bench) -> (Dataset, String) {
    let bytes = bench.args.scaled(TAIL_MEMTABLES * MEMTABLE_BYTES as u64);
    let data = dataset(
        KeyShape::Random,
        bytes / TAIL_VALUE_BYTES as u64,
        TAIL_VALUE_BYTES,
    );
    let label = format!(
        "{} of {}-byte values",
        size(bytes),
        count(TAIL_VALUE_BYTES as u64)
    );
    (data, label)
}

fn flat_out(bench: &Bench, rounds: u64, data: &Dataset) -> Result<Results<Load>> {
    on_empty_stores(bench, rounds, Tuning::Writes, data, |contender| {
        load(
            &*contender.store,
            data,
            data.load_order().iter().copied(),
            None,
        )
    })
}

/// Puts all of `data` in this `order`, one entry every `interval` or else as fast as it can.
fn load(
    store: &dyn Store,
    data: &Dataset,
    order: impl Iterator<Item = u64>,
    interval: Option<Duration>,
) -> Result<Load> {
    let mut session = store.session()?;
    let (mut key, mut value) = (Vec::new(), Vec::new());
    let (mut slowest_put, mut due) = (Duration::ZERO, Instant::now());
    let meter = Meter::start();
    for index in order {
        data.entry(index, &mut key, &mut value);
        let start = Instant::now();
        session.put(&key, &value)?;
        let end = Instant::now();
        slowest_put = slowest_put.max(end - start);
        if let Some(interval) = interval {
            due += interval;
            if due > end + PACE_STEP {
                thread::sleep(due - end);
            }
        }
    }
    let puts_per_second = data.count() as f64 / meter.elapsed().as_secs_f64();
    let cost = meter.settle(store, data.count(), data)?;
    check_sample(store, data, 0..data.count())?;
    Ok(Load {
        cost,
        slowest_put,
        puts_per_second,
    })
}

fn print_loads(label: &str, turns: &Results<Load>) {
    print_costs(label, "a put", turns, |turn| &turn.cost);
    print_slowest(label, turns);
}

fn print_slowest(label: &str, turns: &Results<Load>) {
    let millis = turns.map(|turn| turn.slowest_put.as_secs_f64() * 1e3);
    print_times(&format!("{label}: slowest put (ms)"), &millis);
}
