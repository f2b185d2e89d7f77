//! Rows that look at a newly loaded store: its memtable, and its size.

use anyhow::Result;
use naydb_bench::Dataset;
use naydb_bench::format::{count, size};
use naydb_bench::keys::KeyShape;
use naydb_bench::script::{Script, digest};

use super::writing::check_sample;
use super::{Bench, reads};
use crate::data::{VALUE_BYTES, dataset};
use crate::json;
use crate::pages::file_bytes;
use crate::play::play;
use crate::report::{print_sizes, print_times};
use crate::results::{Results, Rival};
use crate::rounds::Contest;
use crate::store::{Engine, Store, Tuning, ZSTD_LEVEL};

/// As many as fit in every store's memtable, for every key shape.
const MEMTABLE_KEYS: u64 = 200_000;
/// Value lengths, and the most keys to load at each.
const SIZE_CASES: [(usize, u64); 4] = [
    (8, 500_000),
    (100, 500_000),
    (2_100, 50_000),
    (20_000, 5_000),
];
const JSON_VALUES: u64 = 200_000;
const ZSTD_BLOCK_BYTES: [u32; 2] = [4 << 10, 32 << 10];

pub fn memtable(bench: &Bench) -> Result<()> {
    let keys = MEMTABLE_KEYS.min(bench.data.count());
    let data = &dataset(bench.shape, keys, VALUE_BYTES);
    let stores = bench.open(Engine::LSM, |engine| {
        let contender = bench.shelf.open_empty(engine, Tuning::Lookups, data)?;
        contender.store.load(data)?;
        Ok(contender)
    })?;
    let contest = bench.contest(Engine::LSM, Rival::USUAL);
    let script = || Script::present(data, reads::random_gets(bench, data));
    let times = reads::time(bench, &contest, &stores, script)?;
    let label = bench.label(&format!("Present key, in a memtable of {}", count(keys)));
    print_times(&format!("{label} (ns)"), &times);
    Ok(())
}

pub fn sizes(bench: &Bench) -> Result<()> {
    let engines = [Engine::Naydb, Engine::Earlier, Engine::Rocksdb];
    for (value_bytes, most_keys) in SIZE_CASES {
        let data = &dataset(bench.shape, most_keys.min(bench.args.keys()), value_bytes);
        let sizes = bytes_per_entry(bench, &engines, Tuning::Writes, data, |store| {
            store.load(data)?;
            store.flush()?;
            store.settle()?;
            check_sample(store, data, 0..data.count())
        })?;
        let row = format!("On disk, {}-byte values", count(value_bytes as u64));
        print_sizes(&(bench.label(&row) + " (bytes an entry)"), &sizes);
    }
    Ok(())
}

pub fn zstd_sizes(bench: &Bench) -> Result<()> {
    if !cfg!(feature = "zstd") {
        eprintln!("skipped `zstd`: this build lacks the feature of that name");
        return Ok(());
    }
    json_sizes(bench, json::event)?;
    json_sizes(bench, json::brief_event)
}

fn json_sizes(bench: &Bench, event: fn(u64) -> Vec<u8>) -> Result<()> {
    let data = &dataset(KeyShape::Sequential, JSON_VALUES.min(bench.args.keys()), 0);
    let (mut script, mut check) = (Script::default(), Script::default());
    let (mut key, mut json_bytes) = (Vec::new(), 0);
    for index in 0..data.count() {
        data.present(index, &mut key);
        let value = event(index);
        script.put(&key, &value);
        check.get(&key, Some(digest(&value)));
        json_bytes += value.len() as u64;
    }
    let engines = [Engine::Naydb, Engine::Earlier, Engine::Rocksdb];
    for block_bytes in ZSTD_BLOCK_BYTES {
        let tuning = Tuning::Zstd { block_bytes };
        let sizes = bytes_per_entry(bench, &engines, tuning, data, |store| {
            play(&script, store)?;
            store.flush()?;
            store.compact()?;
            play(&check, store).map(drop)
        })?;
        let label = format!(
            "On disk, JSON values of {} bytes, zstd level {ZSTD_LEVEL}, blocks of {} (bytes an entry)",
            json_bytes / data.count(),
            size(block_bytes.into()),
        );
        print_sizes(&label, &sizes);
    }
    Ok(())
}

/// The size of each store once it has been given the keys of `data` by `fill`, and closed.
fn bytes_per_entry(
    bench: &Bench,
    engines: &[Engine],
    tuning: Tuning,
    data: &Dataset,
    fill: impl Fn(&dyn Store) -> Result<()>,
) -> Result<Results> {
    const RIVALS: &[Rival] = &[Rival::EARLIER, Rival::Store(Engine::Rocksdb)];
    // A size has no noise to outlast.
    Contest::new(&bench.args.engines(engines), RIVALS, 1..=1).run(
        || (),
        |entrant, ()| {
            let (engine, dir) = (entrant.engine(), bench.shelf.scratch()?);
            fill(&*engine.open(dir.path(), tuning, tuning.cache_bytes(data))?)?;
            Ok(file_bytes(dir.path())? as f64 / data.count() as f64)
        },
    )
}
