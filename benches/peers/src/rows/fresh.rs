//! Rows that start from empty stores.

use std::time::Instant;

use anyhow::Result;

use super::{Bench, reads};
use crate::data::{Dataset, VALUE_BYTES};
use crate::report::{count, print_sizes, print_times};
use crate::rounds::interleave;
use crate::script::{Script, uniform};
use crate::shelf::files;
use crate::store::{Engine, open_small_rocksdb};

/// As many as fit in every store's memtable, for every key shape.
const MEMTABLE_KEYS: u64 = 200_000;
const KEYS_CHECKED_AFTER_LOAD: usize = 10_000;
/// Value lengths, and the most keys to load at each.
const SIZE_CASES: [(usize, u64); 4] = [
    (8, 500_000),
    (100, 500_000),
    (2_100, 50_000),
    (20_000, 5_000),
];

pub fn memtable(bench: &Bench) -> Result<()> {
    let keys = MEMTABLE_KEYS.min(bench.data.count());
    let data = Dataset::new(bench.data.shape, keys, VALUE_BYTES);
    let stores = bench.open(Engine::LSM, |engine| {
        let contender = bench.shelf.open_empty(engine, &data)?;
        contender.store.load(&data)?;
        Ok(contender)
    })?;
    reads::present(
        bench,
        &data,
        &stores,
        &format!("in a memtable of {}", count(keys)),
    )
}

pub fn load(bench: &Bench) -> Result<()> {
    let (data, engines) = (&bench.data, bench.args.engines(Engine::LSM));
    let check = || Script::present(data, uniform(data.count(), KEYS_CHECKED_AFTER_LOAD));
    let times = interleave(&engines, bench.args.long_rounds, check, |at, check| {
        let contender = bench.shelf.open_empty(engines[at], data)?;
        let start = Instant::now();
        contender.store.load(data)?;
        let elapsed = start.elapsed();
        check.play(&*contender.store)?;
        Ok(elapsed.as_nanos() as f64 / data.count() as f64)
    })?;
    print_times(
        "Load in random order until compaction settles (ns a put)",
        &times,
    );
    Ok(())
}

pub fn sizes(bench: &Bench) -> Result<()> {
    let engines = bench.args.engines(Engine::NAYDB_AND_ROCKSDB);
    for &shape in &bench.args.shapes {
        for (value_bytes, most_keys) in SIZE_CASES {
            let data = Dataset::new(shape, most_keys.min(bench.args.keys), value_bytes);
            let sizes = interleave(
                &engines,
                1,
                || (),
                |at, ()| bytes_per_entry(bench, engines[at], &data),
            )?;
            let (keys, value_bytes) = (count(data.count()), count(value_bytes as u64));
            let label =
                format!("On disk, {keys} {shape} keys, {value_bytes}-byte values (bytes an entry)");
            print_sizes(&label, &sizes);
        }
    }
    Ok(())
}

fn bytes_per_entry(bench: &Bench, engine: Engine, data: &Dataset) -> Result<f64> {
    let dir = bench.shelf.scratch()?;
    let store = match engine {
        Engine::Rocksdb => open_small_rocksdb(dir.path())?,
        _ => engine.open(dir.path(), data)?,
    };
    store.load(data)?;
    store.flush()?;
    store.settle()?;
    Script::present(data, uniform(data.count(), KEYS_CHECKED_AFTER_LOAD)).play(&*store)?;
    drop(store);
    let bytes: u64 = files(dir.path())?.iter().map(|(_, bytes)| bytes).sum();
    Ok(bytes as f64 / data.count() as f64)
}
