//! Loads that keep deleting or overwriting: a queue, a retention window and small updates.

use std::time::Duration;

use anyhow::{Result, ensure};
use naydb_bench::Dataset;
use naydb_bench::keys::KeyShape;
use naydb_bench::script::{Script, Visit, digest};
use naydb_bench::values::Values;
use naydb_text::{count, size};

use super::Bench;
use super::writing::{Cost, Meter, among_writers, check_sample, on_empty_stores, print_costs};
use crate::contender::Contender;
use crate::data::quick_dataset;
use crate::pages::disk_bytes;
use crate::play::play;
use crate::store::Tuning;

/// Enough to fill a few memtables, so that tombstones reach the tables.
const QUEUE_ITEMS: u64 = 1_000_000;
const QUEUE_BACKLOG: u64 = 1_000;
/// A store whose queue is quadratic would take hours, so its turn ends here.
const QUEUE_TURN_SECONDS: u64 = 40;

const WINDOW_ENTRIES: u64 = 250_000;
const WINDOW_VALUE_BYTES: usize = 1_000;
/// The appends of a turn fill the window this many times.
const WINDOWS: u64 = 4;
const APPENDS_PER_DISK_READING: u64 = 2_000;

const RECORDS: u64 = 4_000;
const RECORD_BYTES: usize = 32;
const LARGE_VALUE_BYTES: usize = 100_000;
const UPDATES: u64 = 1_000_000;
const UPDATES_PER_FLUSH: u64 = 100_000;

/// These rows set their own lengths, which a file's values do not take.
fn sequential(bench: &Bench, count: u64, value_bytes: usize) -> Result<Dataset> {
    let values = match bench.data.values() {
        Values::Listed(_) => &Values::Compressible,
        values => values,
    };
    quick_dataset(KeyShape::Sequential, count, values, value_bytes)
}

pub fn queue(bench: &Bench) -> Result<()> {
    let data = &sequential(
        bench,
        bench.args.scaled(QUEUE_ITEMS),
        bench.args.value_bytes(),
    )?;
    let limit = Duration::from_secs(bench.args.scaled(QUEUE_TURN_SECONDS));
    let turns = on_empty_stores(
        bench,
        &among_writers(bench),
        Tuning::Writes,
        data,
        |contender| queue_turn(contender, data, limit),
    )?;
    let label = format!("Queue of {} items", count(data.count()));
    print_costs(bench, &label, "an item", &turns, |cost| cost);
    Ok(())
}

fn queue_turn(contender: &Contender, data: &Dataset, limit: Duration) -> Result<Cost> {
    let (engine, store) = (contender.engine, &*contender.store);
    play(&Script::puts(data, 0..QUEUE_BACKLOG), store)?;
    let mut session = store.session()?;
    let (mut key, mut value, mut after_head) = (Vec::new(), Vec::new(), Vec::new());
    let (meter, mut taken) = (Meter::start(), 0);
    while taken < data.count() {
        data.entry(taken + QUEUE_BACKLOG, &mut key, &mut value);
        session.put(&key, &value)?;

        data.entry(taken, &mut key, &mut value);
        let mut is_right = false;
        let check: Visit =
            &mut |found_key, found_value| is_right = found_key == key && found_value == value;
        if engine.is_naydb() {
            store.first(check)?;
        } else {
            // The usual advice for a queue in an LSM tree: seek past the tombstones, to just after
            // the last key taken.
            session.scan(&after_head, 1, check)?;
        }
        ensure!(is_right, "wrong answer: item {taken} was not at the head");
        session.delete(&key)?;
        after_head.clone_from(&key);
        after_head.push(0);

        taken += 1;
        if taken % 256 == 0 && meter.elapsed() > limit {
            let done = count(taken);
            eprintln!(
                "warning: {engine} was stopped after {done} items, so its figure is for those"
            );
            break;
        }
    }
    drop(session);
    meter.settle(store, taken, data)
}

pub fn retention(bench: &Bench) -> Result<()> {
    let window = bench.args.scaled(WINDOW_ENTRIES);
    let data = &sequential(bench, WINDOWS * window, WINDOW_VALUE_BYTES)?;
    let turns = on_empty_stores(
        bench,
        &among_writers(bench),
        Tuning::Writes,
        data,
        |contender| retention_turn(contender, data, window),
    )?;
    let window_bytes = window * data.entry_bytes();
    let label = format!("Retention window of {}", size(window_bytes));
    print_costs(bench, &label, "an append", &turns, |(cost, _)| cost);
    bench.print.figures(
        &format!("{label}: peak disk space over the window, logs included"),
        &turns.map(|&(_, peak)| peak as f64 / window_bytes as f64),
    );
    Ok(())
}

/// Also returns the most disk space seen.
fn retention_turn(contender: &Contender, data: &Dataset, window: u64) -> Result<(Cost, u64)> {
    let store = &*contender.store;
    let mut session = store.session()?;
    let (mut key, mut value, mut peak) = (Vec::new(), Vec::new(), 0);
    let meter = Meter::start();
    for index in 0..data.count() {
        data.entry(index, &mut key, &mut value);
        session.put(&key, &value)?;
        if let Some(oldest) = index.checked_sub(window) {
            data.present(oldest, &mut key);
            session.delete(&key)?;
        }
        if (index + 1) % APPENDS_PER_DISK_READING == 0 || index + 1 == data.count() {
            peak = peak.max(disk_bytes(&contender.dir));
        }
    }
    let cost = meter.settle(store, data.count(), data)?;
    let rows = store.rows()?;
    ensure!(
        rows == window,
        "wrong answer: {rows} rows in a window of {window}"
    );
    check_sample(store, data, data.count() - window..data.count())?;
    Ok((cost, peak))
}

pub fn mixed_sizes(bench: &Bench) -> Result<()> {
    let (records, updates) = (bench.args.scaled(RECORDS), bench.args.scaled(UPDATES));
    // The two sets have the same keys. Large values take the even indexes, and records the odd.
    let large = &sequential(bench, 2 * records, LARGE_VALUE_BYTES)?;
    let small = &sequential(bench, 2 * records, RECORD_BYTES)?;
    let turns = on_empty_stores(
        bench,
        &among_writers(bench),
        Tuning::LargeValues,
        small,
        |contender| mixed_sizes_turn(contender, large, small, updates),
    )?;
    let label = format!(
        "{} records of {RECORD_BYTES} bytes between 100 KB values",
        count(records)
    );
    print_costs(bench, &label, "an update", &turns, |cost| cost);
    Ok(())
}

fn mixed_sizes_turn(
    contender: &Contender,
    large: &Dataset,
    small: &Dataset,
    updates: u64,
) -> Result<Cost> {
    let store = &*contender.store;
    let mut session = store.session()?;
    let (mut key, mut value) = (Vec::new(), Vec::new());
    let mut digests = vec![0; small.count() as usize];
    for &index in small.load_order() {
        let data = if index % 2 == 0 { large } else { small };
        data.entry(index, &mut key, &mut value);
        session.put(&key, &value)?;
        digests[index as usize] = digest(&value);
    }
    store.flush()?;
    store.settle()?;

    let mut rng = fastrand::Rng::with_seed(1);
    let meter = Meter::start();
    for update in 1..=updates {
        let index = 2 * rng.u64(..small.count() / 2) + 1;
        small.entry(index, &mut key, &mut value);
        // Each write differs, so that a stale read is a wrong answer.
        value[..8].copy_from_slice(&update.to_le_bytes());
        session.put(&key, &value)?;
        digests[index as usize] = digest(&value);
        if update % UPDATES_PER_FLUSH == 0 {
            store.flush()?;
        }
    }
    let cost = meter.settle(store, updates, small)?;

    let mut check = Script::default();
    for (index, &digest) in (0..).zip(&digests) {
        small.present(index, &mut key);
        check.get(&key, Some(digest));
    }
    play(&check, store)?;
    Ok(cost)
}
