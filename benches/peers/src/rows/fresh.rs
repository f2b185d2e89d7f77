//! Rows that look at a newly loaded store: its memtable, and its size.

use anyhow::Result;
use naydb_bench::Dataset;
use naydb_bench::format::count;

use super::writing::check_sample;
use super::{Bench, reads};
use crate::data::{VALUE_BYTES, dataset};
use crate::pages::files;
use crate::report::print_sizes;
use crate::rounds::interleave;
use crate::store::{Engine, Tuning};

/// As many as fit in every store's memtable, for every key shape.
const MEMTABLE_KEYS: u64 = 200_000;
/// Value lengths, and the most keys to load at each.
const SIZE_CASES: [(usize, u64); 4] = [
    (8, 500_000),
    (100, 500_000),
    (2_100, 50_000),
    (20_000, 5_000),
];

pub fn memtable(bench: &Bench) -> Result<()> {
    let keys = MEMTABLE_KEYS.min(bench.data.count());
    let data = dataset(bench.shape, keys, VALUE_BYTES);
    let stores = bench.open(Engine::LSM, |engine| {
        let contender = bench.shelf.open_empty(engine, Tuning::Lookups, &data)?;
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

pub fn sizes(bench: &Bench) -> Result<()> {
    let engines = bench.args.engines(Engine::NAYDB_AND_ROCKSDB);
    for &shape in &bench.args.shapes {
        for (value_bytes, most_keys) in SIZE_CASES {
            let data = dataset(shape, most_keys.min(bench.args.keys()), value_bytes);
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
    let store = engine.open(dir.path(), Tuning::Writes, data)?;
    store.load(data)?;
    store.flush()?;
    store.settle()?;
    check_sample(&*store, data, 0..data.count())?;
    drop(store);
    let bytes: u64 = files(dir.path())?.iter().map(|(_, bytes)| bytes).sum();
    Ok(bytes as f64 / data.count() as f64)
}
