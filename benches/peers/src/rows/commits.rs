//! Writes that each wait for a commit: synced puts, and small transactions.

use std::time::{Duration, Instant};

use anyhow::Result;
use naydb_bench::Dataset;
use naydb_bench::script::{Script, digest};
use naydb_text::counted;

use super::Bench;
use crate::contender::store_of;
use crate::data::Entries;
use crate::play::{Played, play, play_together};
use crate::results::Rival;
use crate::store::{Engine, Store, Tuning};

const WRITERS: [u64; 2] = [1, 16];
/// Each writer has enough puts to fill a turn at this speed. A faster store finishes early.
const SYNC_NANOS: u64 = 50_000;

const ACCOUNTS: u64 = 100_000;
/// A round has as many transactions as would fill a turn at this speed.
const TRANSACTION_NANOS: u64 = 10_000;

pub fn synced_puts(bench: &Bench) -> Result<()> {
    const RIVALS: &[Rival] = &[Rival::Store(Engine::Rocksdb)];
    let Bench {
        args, shelf, data, ..
    } = bench;
    let stores = bench.open(Engine::LSM, |it| shelf.open_empty(it, Tuning::Synced, data))?;
    let (puts, mut unused) = (args.requests_per_turn(SYNC_NANOS), 0..);
    for writers in WRITERS {
        let new_entries = || -> Vec<_> {
            let entries = |_| Entries::new(data, unused.by_ref().take(puts));
            (0..writers).map(entries).collect()
        };
        let contest = bench.contest(Engine::LSM, RIVALS);
        let times = contest.run_warm(new_entries, |entrant, entries| {
            let store = store_of(&stores, entrant);
            let played = play_together(entries, |it| put_for(store, it, args.turn()))?;
            check_first(store, entries)?;
            Ok(played.nanos_each() / 1e3)
        })?;
        let label = format!("Synced puts, {}", counted(writers, "thread"));
        bench.print.times(&format!("{label} (µs a put)"), &times);
    }
    Ok(())
}

fn put_for(store: &dyn Store, entries: &Entries, limit: Duration) -> Result<Played> {
    let mut session = store.session()?;
    let mut played = Played::default();
    let start = Instant::now();
    for (key, value) in entries.iter() {
        session.put(key, value)?;
        played.requests += 1;
        played.elapsed = start.elapsed();
        if played.elapsed >= limit {
            break;
        }
    }
    Ok(played)
}

/// Every writer gets as far as its first put.
fn check_first(store: &dyn Store, entries: &[Entries]) -> Result<()> {
    let mut script = Script::default();
    for (key, value) in entries.iter().map(|it| it.get(0)) {
        script.get(key, Some(digest(value)));
    }
    play(&script, store)?;
    Ok(())
}

/// Transactions that each swap two values, and the gets that show whether they did.
struct Swaps {
    /// Two keys for each transaction.
    keys: Entries,
    check: Script,
}

pub fn transactions(bench: &Bench) -> Result<()> {
    let engines = &Engine::ours_and(&[Engine::Fjall]);
    let Bench { args, shelf, .. } = bench;
    let data = &bench.at_most(ACCOUNTS, args.value_bytes());
    let stores = bench.open(engines, |engine| {
        let contender = shelf.open_empty(engine, Tuning::Transactions, data)?;
        contender.store.load(data)?;
        Ok(contender)
    })?;
    let entries = Entries::new(data, 0..data.count());
    let mut digests: Vec<_> = entries.iter().map(|(_, value)| digest(value)).collect();
    let count = args.requests_per_turn(TRANSACTION_NANOS);
    let contest = bench.contest(engines, &[Rival::Store(Engine::Fjall)]);
    let times = contest.run_warm(
        || swaps(data, &mut digests, count),
        |entrant, Swaps { keys, check }| {
            let store = store_of(&stores, entrant);
            let start = Instant::now();
            for at in 0..count {
                store.swap(keys.get(2 * at).0, keys.get(2 * at + 1).0)?;
            }
            let elapsed = start.elapsed();
            // Or one store's flush would take a core during the next store's turn.
            store.settle()?;
            play(check, store)?;
            Ok(elapsed.as_nanos() as f64 / count as f64)
        },
    )?;
    bench
        .print
        .times("Transaction of two gets and two puts (ns)", &times);
    Ok(())
}

/// Also applies them to `digests`, those of the value that each key has.
fn swaps(data: &Dataset, digests: &mut [u64], count: usize) -> Swaps {
    let mut indexes = Vec::new();
    for _ in 0..count {
        let first = fastrand::usize(..digests.len());
        let second = (first + fastrand::usize(1..digests.len())) % digests.len();
        digests.swap(first, second);
        indexes.extend([first, second]);
    }
    let keys = Entries::new(data, indexes.iter().map(|&index| index as u64));
    let mut check = Script::default();
    for ((key, _), index) in keys.iter().zip(indexes) {
        check.get(key, Some(digests[index]));
    }
    Swaps { keys, check }
}
