//! Rows that look at a newly loaded store: its memtable, and its size.

use anyhow::Result;
use naydb_bench::Dataset;
use naydb_bench::script::Script;
use naydb_text::{count, size};

use super::writing::check_sample;
use super::{Bench, reads};
use crate::pages::file_bytes;
use crate::results::{Results, Rival};
use crate::rounds::Contest;
use crate::store::{Engine, Tuning, ZSTD_LEVEL};

/// As many as fit in every store's memtable, for every key shape, with values of 100 bytes.
const MEMTABLE_KEYS: u64 = 200_000;
const SIZE_VALUE_BYTES: [usize; 5] = [8, 100, 500, 2_100, 20_000];
const ZSTD_VALUE_BYTES: [usize; 2] = [70, 500];
/// A store whose size is taken has up to this many keys, and up to this many bytes of values.
const SIZE_KEYS: u64 = 500_000;
const SIZE_BYTES: u64 = 100_000_000;
const ZSTD_BLOCK_BYTES: [u32; 2] = [4 << 10, 32 << 10];

pub fn memtable(bench: &Bench) -> Result<()> {
    let value_bytes = bench.data.value_bytes();
    let keys = MEMTABLE_KEYS.min(MEMTABLE_KEYS * 100 / value_bytes.max(1) as u64);
    let data = &bench.at_most(keys, value_bytes);
    let stores = bench.open(Engine::LSM, |engine| {
        let contender = bench.shelf.open_empty(engine, Tuning::Lookups, data)?;
        contender.store.load(data)?;
        Ok(contender)
    })?;
    let contest = bench.contest(Engine::LSM, Rival::USUAL);
    let script = || Script::present(data, reads::random_gets(bench, data));
    let times = reads::time(bench, &contest, &stores, script)?;
    let label = format!("Present key, in a memtable of {}", count(data.count()));
    bench.print.times(&format!("{label} (ns)"), &times);
    Ok(())
}

pub fn sizes(bench: &Bench) -> Result<()> {
    let setting = format!("RocksDB with zstd level {ZSTD_LEVEL}");
    print_sizes(bench, &SIZE_VALUE_BYTES, Tuning::Size, &setting)
}

pub fn zstd_sizes(bench: &Bench) -> Result<()> {
    if !cfg!(feature = "zstd") {
        eprintln!("skipped `zstd`: this build lacks the feature of that name");
        return Ok(());
    }
    for block_bytes in ZSTD_BLOCK_BYTES {
        let blocks = size(block_bytes.into());
        let setting = format!("all with zstd level {ZSTD_LEVEL} and blocks of {blocks}");
        print_sizes(
            bench,
            &ZSTD_VALUE_BYTES,
            Tuning::Zstd { block_bytes },
            &setting,
        )?;
    }
    Ok(())
}

fn print_sizes(bench: &Bench, lengths: &[usize], tuning: Tuning, setting: &str) -> Result<()> {
    for value_bytes in bench.args.value_lengths(bench.data.values(), lengths) {
        let keys = SIZE_KEYS.min(SIZE_BYTES / value_bytes.max(1) as u64);
        let sizes = bytes_per_entry(bench, tuning, &bench.at_most(keys, value_bytes))?;
        let length = count(value_bytes as u64);
        let label = format!("On disk, {length}-byte values, {setting} (bytes an entry)");
        bench.print.sizes(&label, &sizes);
    }
    Ok(())
}

/// The size of each store once it has been loaded with `data`, fully compacted and closed.
fn bytes_per_entry(bench: &Bench, tuning: Tuning, data: &Dataset) -> Result<Results> {
    const RIVALS: &[Rival] = &[Rival::Store(Engine::Rocksdb)];
    let engines = bench.args.engines(&match tuning {
        Tuning::Zstd { .. } => vec![Engine::Naydb, Engine::Earlier, Engine::Rocksdb],
        _ => Engine::ours_and(&[Engine::Rocksdb]),
    });
    // A size has no noise to outlast.
    Contest::new(&engines, RIVALS, 1..=1).run(
        || (),
        |entrant, ()| {
            let dir = bench.shelf.scratch()?;
            let store = entrant.engine().open(dir.path(), tuning.setup(data))?;
            store.load(data)?;
            store.flush()?;
            store.compact()?;
            check_sample(&*store, data, 0..data.count())?;
            drop(store);
            Ok(file_bytes(dir.path())? as f64 / data.count() as f64)
        },
    )
}
