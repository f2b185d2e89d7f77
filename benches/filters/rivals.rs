//! The filters of other stores at about the default's false-positive rate, alone and in a store.

use std::hint::black_box;
use std::time::Instant;

use anyhow::{Result, ensure};
use naydb::{
    Compression, DEFAULT_KEYSPACE, Db, FilterBits, FilterPolicy, KeyspaceOptions, Options,
};
use naydb_bench::rivals::{BinaryFuse, BlockedBloom, OhbfPolicy, Ribbon, SplitBlock};
use naydb_bench::rounds::Rounds;

use crate::print_times;

/// With the bits a key that bring each nearest to 0.4%. The first is OHBF called as the rivals are,
/// and the second is the store's own.
const FILTERS: [(Option<&dyn FilterPolicy>, f64); 6] = [
    (Some(&OhbfPolicy), 12.0),
    (None, 12.0),
    (Some(&BlockedBloom), 12.0),
    (Some(&SplitBlock), 12.7),
    (Some(&BinaryFuse), 9.2),
    (Some(&Ribbon), 8.3),
];
/// As many as a table of the default size holds, with 100-byte values.
const TABLE_KEYS: u64 = 500_000;
/// Enough that a filter is back in the cache early in its turn.
const ROUND_KEYS: u64 = 500_000;
/// Keys from this number on are never stored.
const ABSENT: u64 = 1 << 40;

pub fn compare() -> Result<()> {
    alone()?;
    in_stores(300_000)?;
    in_stores(5_000_000)
}

fn key(number: u64) -> [u8; 16] {
    let half = u128::from(ohbf::hash(&number.to_le_bytes()));
    (half << 64 | u128::from(number)).to_be_bytes()
}

/// Times `work` on each filter in turn. It returns how many keys it handled.
fn race(title: &str, rounds: u64, mut work: impl FnMut(usize) -> Result<u64>) -> Result<()> {
    let times = Rounds::run(FILTERS.len(), rounds, |index| {
        let start = Instant::now();
        let keys = work(index)?;
        anyhow::Ok(start.elapsed().as_nanos() as f64 / keys as f64)
    })?;
    print_times(title, FILTERS.map(|(policy, _)| name(policy)), &times);
    Ok(())
}

fn name(policy: Option<&dyn FilterPolicy>) -> &str {
    policy.map_or("ohbf", FilterPolicy::name)
}

fn alone() -> Result<()> {
    let hashes_from = |first| (first..first + TABLE_KEYS).map(|number| ohbf::hash(&key(number)));
    let (hashes, strangers): (Vec<_>, Vec<_>) = hashes_from(0).zip(hashes_from(ABSENT)).unzip();
    let build_ohbf = |bits| {
        let mut filter = ohbf::Filter::with_bits_per_key(TABLE_KEYS, bits)?;
        filter.insert_hashes(hashes.iter().copied());
        anyhow::Ok(filter)
    };
    let mut built = FILTERS.map(|_| Vec::new());
    race("building one table's filter", 21, |index| {
        built[index] = match FILTERS[index] {
            (Some(policy), bits) => policy.build(&hashes, bits),
            (None, bits) => build_ohbf(bits)?.as_blocks().to_vec(),
        };
        Ok(TABLE_KEYS)
    })?;

    let probes = build_ohbf(FILTERS[0].1)?.partition_count();
    let filters = built.each_mut().map(|bytes| {
        // Moves the filter to the start of a cache line, where the store keeps it.
        bytes.reserve(64);
        let skip = bytes.as_ptr().addr().wrapping_neg() % 64;
        bytes.splice(..0, vec![0; skip]);
        &bytes[skip..]
    });
    race("probing it with an absent hash", 41, |index| {
        let (filter, strangers) = (filters[index], strangers.iter());
        black_box(match black_box(FILTERS[index].0) {
            Some(policy) => strangers
                .filter(|&&it| policy.may_contain(filter, it))
                .count(),
            None => {
                let view = ohbf::FilterView::new(filter, probes)?;
                strangers.filter(|&&it| view.contains_hash(it)).count()
            }
        });
        Ok(TABLE_KEYS)
    })
}

fn load(db: &Db, numbers: std::ops::Range<u64>) -> Result<()> {
    for first in numbers.clone().step_by(1000) {
        let mut batch = db.batch();
        for number in first..numbers.end.min(first + 1000) {
            batch.put(db, key(number), number.to_le_bytes());
        }
        batch.commit()?;
    }
    Ok(db.flush()?)
}

fn in_stores(count: u64) -> Result<()> {
    let dir = tempfile::tempdir()?;
    // Short values load sooner, so tables are cut to the usual number of keys.
    let options = Options::new()
        .compression(Compression::None)
        .auto_compaction(false)
        .memtable_bytes(512 << 20)
        .table_bytes(TABLE_KEYS as usize * 34);
    let original = options.clone().open(dir.path().join("original"))?;
    load(&original, 0..count)?;
    let mut stores = Vec::new();
    for (index, (policy, bits)) in FILTERS.into_iter().enumerate() {
        let path = dir.path().join(index.to_string());
        original.checkpoint(&path)?;
        let mut options = options.clone().filter_bits(FilterBits::Uniform(bits));
        if let Some(policy) = policy {
            options = options.custom_filter(policy);
        }
        let db = options.open(path)?;
        db.compact()?;
        ensure!(
            db.tables()
                .iter()
                .all(|it| it.filter.name() == name(policy))
        );
        stores.push(db);
    }
    let absent_gets = |index: usize| {
        for number in 0..ROUND_KEYS {
            ensure!(stores[index].get(key(ABSENT + number))?.is_none());
        }
        Ok(ROUND_KEYS)
    };
    // The first false positive in a block pays for a page fault.
    for index in 0..stores.len() {
        absent_gets(index)?;
    }
    race(
        &format!("absent get, {count} keys in one run"),
        15,
        absent_gets,
    )?;
    println!("\nbits a key, measured and predicted rate");
    for ((policy, _), db) in FILTERS.iter().zip(&stores) {
        let total = db.stats().total();
        let [bits, measured, predicted] = [
            total.bits_per_key(),
            total.measured_rate(),
            total.predicted_rate,
        ]
        .map(|figure| figure.unwrap_or(f64::NAN));
        let (measured, predicted) = (100.0 * measured, 100.0 * predicted);
        println!(
            "  {:14} {bits:6.2}  {measured:.3}%  {predicted:.3}%",
            name(*policy)
        );
    }

    for db in &stores {
        db.keyspace_with(DEFAULT_KEYSPACE, KeyspaceOptions::new())?;
        load(db, count..count + count / 5)?;
        load(db, 2 * count..2 * count + count / 25)?;
    }
    race(
        "the same under two smaller runs with an OHBF",
        15,
        absent_gets,
    )
}
