//! Filling an empty store: the mean time of an entry, the slowest put and the bytes written.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use naydb_bench::Dataset;
use naydb_bench::keys::KeyShape;
use naydb_text::{count, size};

use super::Bench;
use super::writing::{Cost, Meter, among_writers, check_sample, on_empty_stores, print_costs};
use crate::data::{Entries, quick_dataset};
use crate::results::{Results, Rival};
use crate::rounds::{Contest, Turn};
use crate::store::{Engine, MEMTABLE_BYTES, Store, Tuning};

/// The keys and values of the tail rows fill this many memtables, so each store flushes as often
/// or more.
const TAIL_MEMTABLES: u64 = 21;
const TAIL_VALUE_BYTES: [usize; 2] = [100, 1_000];
/// A paced writer sleeps once it is this far ahead.
const PACE_STEP: Duration = Duration::from_millis(1);

struct Load {
    cost: Cost,
    slowest_put: Duration,
    /// Until the last put, without the wait for compaction.
    puts_per_second: f64,
}

impl Turn for Load {
    fn figure(&self) -> f64 {
        self.cost.figure()
    }
}

/// A paced load takes as long as it is told to, so it is judged by its slowest put.
struct PacedLoad(Load);

impl Turn for PacedLoad {
    fn figure(&self) -> f64 {
        self.0.slowest_put.as_secs_f64()
    }
}

pub fn random(bench: &Bench) -> Result<()> {
    let order = bench.data.load_order().iter().copied();
    single_puts(bench, "random", &Entries::new(&bench.data, order))
}

pub fn ascending(bench: &Bench) -> Result<()> {
    single_puts(bench, "ascending", &in_key_order(bench)?)
}

fn in_key_order(bench: &Bench) -> Result<Entries> {
    let sorted = bench.shelf.sorted(&bench.data)?;
    Ok(Entries::new(&bench.data, sorted.indexes()))
}

fn single_puts(bench: &Bench, order: &str, entries: &Entries) -> Result<()> {
    let (data, contest) = (&bench.data, among_writers(bench));
    let entry = |at, key: &mut Vec<u8>, value: &mut Vec<u8>| {
        let entry = entries.get(at);
        entry.0.clone_into(key);
        entry.1.clone_into(value);
    };
    let turns = on_empty_stores(bench, &contest, Tuning::Writes, data, |contender| {
        load(&*contender.store, data, entry, None)
    })?;
    let label = format!("Single puts in {order} order until settled");
    print_loads(bench, &label, &turns);
    Ok(())
}

pub fn ingest(bench: &Bench) -> Result<()> {
    let (data, entries) = (&bench.data, in_key_order(bench)?);
    let engines = Engine::ours_and(&[Engine::Fjall]);
    let contest = bench.long_contest(&engines, &[Rival::Store(Engine::Fjall)]);
    let turns = on_empty_stores(bench, &contest, Tuning::Writes, data, |contender| {
        let store = &*contender.store;
        let meter = Meter::start();
        store.ingest(&entries)?;
        let cost = meter.settle(store, data.count(), data)?;
        check_sample(store, data, 0..data.count())?;
        Ok(cost)
    })?;
    print_costs(bench, "Ingestion", "an entry", &turns, |cost| cost);
    Ok(())
}

pub fn flat_out_tail(bench: &Bench) -> Result<()> {
    for_each_tail_data(bench, |data, label| {
        let turns = flat_out(bench, &among_writers(bench), data)?;
        print_loads(bench, &format!("{label}, flat out"), &turns);
        Ok(())
    })
}

pub fn steady_tail(bench: &Bench) -> Result<()> {
    for_each_tail_data(bench, |data, label| at_half_speed(bench, data, label))
}

fn at_half_speed(bench: &Bench, data: &Dataset, label: &str) -> Result<()> {
    let once = Contest::new(&bench.args.engines(Engine::LSM), &[], 1..=1);
    let sustained = flat_out(bench, &once, data)?;
    let contest = among_writers(bench);
    let turns = on_empty_stores(bench, &contest, Tuning::Writes, data, |contender| {
        let flat_out = &sustained.of(contender.engine).expect("it had a turn")[0];
        let interval = Duration::from_secs_f64(2.0 * flat_out.cost.nanos_each / 1e9);
        load(&*contender.store, data, generated(data), Some(interval)).map(PacedLoad)
    })?;
    bench.print.figures(
        &format!("{label}: puts a second that it sustains"),
        &sustained.map(|turn| 1e9 / turn.cost.nanos_each),
    );
    let label = format!("{label}, at half of that rate");
    bench.print.figures(
        &format!("{label}: puts a second reached"),
        &turns.map(|turn| turn.0.puts_per_second),
    );
    print_slowest(bench, &label, &turns.map(Turn::figure));
    Ok(())
}

fn for_each_tail_data(bench: &Bench, measure: impl Fn(&Dataset, &str) -> Result<()>) -> Result<()> {
    let bytes = bench.args.scaled(TAIL_MEMTABLES * MEMTABLE_BYTES as u64);
    let values = bench.data.values();
    for value_bytes in bench.args.value_lengths(values, &TAIL_VALUE_BYTES) {
        let keys = bytes.div_ceil(value_bytes.max(1) as u64);
        let data = quick_dataset(KeyShape::Random, keys, values, value_bytes)?;
        let label = format!(
            "{} of {}-byte values",
            size(bytes),
            count(value_bytes as u64)
        );
        measure(&data, &label)?;
    }
    Ok(())
}

/// Makes each entry as it is needed, in random order: the tail rows' data may exceed memory.
fn generated(data: &Dataset) -> impl Fn(usize, &mut Vec<u8>, &mut Vec<u8>) {
    |at, key, value| data.entry(data.load_order()[at], key, value)
}

fn flat_out(bench: &Bench, contest: &Contest, data: &Dataset) -> Result<Results<Load>> {
    on_empty_stores(bench, contest, Tuning::Writes, data, |contender| {
        load(&*contender.store, data, generated(data), None)
    })
}

/// Puts all of `data` as `entry` gives it, one entry every `interval` or else as fast as it can.
fn load(
    store: &dyn Store,
    data: &Dataset,
    entry: impl Fn(usize, &mut Vec<u8>, &mut Vec<u8>),
    interval: Option<Duration>,
) -> Result<Load> {
    let mut session = store.session()?;
    let (mut key, mut value) = (Vec::new(), Vec::new());
    let meter = Meter::start();
    let (mut slowest_put, mut due, mut start) = (Duration::ZERO, Instant::now(), Instant::now());
    for at in 0..data.count() as usize {
        entry(at, &mut key, &mut value);
        session.put(&key, &value)?;
        // One reading of the clock ends a put and starts the next.
        let end = Instant::now();
        slowest_put = slowest_put.max(end - start);
        start = end;
        if let Some(interval) = interval {
            due += interval;
            if due > end + PACE_STEP {
                thread::sleep(due - end);
                start = Instant::now();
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

fn print_loads(bench: &Bench, label: &str, turns: &Results<Load>) {
    print_costs(bench, label, "a put", turns, |turn| &turn.cost);
    print_slowest(
        bench,
        label,
        &turns.map(|turn| turn.slowest_put.as_secs_f64()),
    );
}

fn print_slowest(bench: &Bench, label: &str, seconds: &Results) {
    let millis = seconds.map(|seconds| seconds * 1e3);
    bench
        .print
        .times(&format!("{label}: slowest put (ms)"), &millis);
}
